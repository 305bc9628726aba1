"""Outcomes as events with two levels, and what each event does to ψ."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats, blocks
from bayes_onesided._util.parallel import thread_map
from bayes_onesided.estimation.draws import GroupDraws, JoinedDraws, NuisanceDraws
from bayes_onesided.estimation.rare_events import Event
from bayes_onesided.followup.matured import FinalOutcomes
from bayes_onesided.specification.spec import Specification

_BANDS = 10  # the usual number in a calibration table


def level_events(spec: Specification, nuisance: NuisanceDraws) -> Iterator[Event]:
    """Split an outcome with levels into uncorrelated events, as a continuation-ratio model does.

    With the levels in order from the rarest, event k is that Y = k, among the rows with Y ≥ k:

        h = P(Y = k | Y ≥ k),    r = 1[Y = k] − h·1[Y ≥ k],    v = P(Y ≥ k)·h·(1 − h)

    Its effect is ψ(k) − E[ψ | Y > k], which includes the change in the row's odds of rejection.
    """
    rows, levels = nuisance.rows, len(spec.table.levels)
    seen, centre = np.flatnonzero(rows.seen), _at_centre(nuisance)
    chances = _with_first_level(nuisance.fitted_means[:, seen]).clip(1e-9)
    outcomes = _with_first_level(_effective_targets(nuisance)[:, seen])
    order = np.argsort(chances.sum(axis=1))
    chances, outcomes = chances[order], outcomes[order]
    encoded = spec.family.encode(order.astype(float), spec.calibration.constants)[0]

    counted = (True, False) if nuisance.booking else (True,)

    def at_each_level(block: slice) -> Floats:
        part, parts = rows[seen[block]], []
        part = replace(part, outcomes=FinalOutcomes(part.outcomes.risk_passed))
        for level, code in zip(order, encoded, strict=True):
            targets = np.outer(np.eye(levels)[1:, level], part.seen)
            codes = np.full((1, len(part)), code)
            at_level = replace(centre, rows=replace(part, targets=targets, encoded=codes))
            parts.append([_parts(at_level, loans, None) for loans in counted])
        return np.array(parts)

    # ψ as (level, way of counting, side, target, row)
    psi = np.concatenate(list(thread_map(at_each_level, zip(blocks(len(seen), 32_768)))), axis=-1)
    later = psi[-1]  # E[ψ | Y > k]
    for k in reversed(range(levels - 1)):
        at_risk = chances[k:].sum(axis=0)
        hazard = chances[k] / at_risk
        effect = psi[k] - later
        later = later + hazard * effect
        residual = outcomes[k] - hazard * outcomes[k:].sum(axis=0)
        variance = _at_least_one_event_a_band(at_risk * hazard * (1 - hazard))
        variance *= rows.outcomes.risk_passed[seen]
        effects = dict(zip(counted, effect, strict=True))
        yield _towards_rarer(Event(seen, residual, variance, effects), hazard)


def defined_event(nuisance: NuisanceDraws, event: Floats) -> Event:
    """Return the event of a `Ledger`, such as a loss, where the outcome is a number."""
    seen, centre = np.flatnonzero(nuisance.rows.seen), _at_centre(nuisance)
    chance = expit(event[1] + event[2] * nuisance.fitted_means[0])[seen].clip(1e-9, 1 - 1e-9)
    never, always = (np.vstack([y * nuisance.rows.seen, event[1:]]) for y in (0, 1))
    effect = {
        loans: (_parts(centre, loans, always) - _parts(centre, loans, never))[..., seen]
        for loans in ((True, False) if nuisance.booking else (True,))
    }
    variance = _at_least_one_event_a_band(chance * (1 - chance))
    return _towards_rarer(Event(seen, event[0, seen] - chance, variance, effect), chance)


def _at_least_one_event_a_band(variance: Floats) -> Floats:
    """Give every tenth of the seen rows, as in a calibration band, the variance of one event.

    The model's chance in its safest tail rests on no event there, and may be far too low. With the
    model's share of a half, such a band then has the half event of Jeffreys' prior.
    """
    return np.maximum(variance, min(_BANDS / len(variance), 0.25))


def _towards_rarer(event: Event, chance: Floats) -> Event:
    """Swap the two levels in rows where the event is the likelier, and drop rows with no risk."""
    sign, at_risk = np.where(chance > 0.5, -1.0, 1.0), event.variance > 0
    effect = {loans: (sign * change)[..., at_risk] for loans, change in event.effect.items()}
    effect.setdefault(False, effect[True])
    residual = (sign * event.residual)[at_risk]
    return Event(event.seen[at_risk], residual, event.variance[at_risk], effect)


def _at_centre(nuisance: NuisanceDraws) -> NuisanceDraws:
    """Return one draw in the middle of each group's γ, for rows whose outcomes are all known."""
    groups = [replace(group.centred(), follow_up=[]) for group in _groups(nuisance)]
    return JoinedDraws.of(groups, nuisance.rows) if isinstance(nuisance, JoinedDraws) else groups[0]


def _groups(nuisance: Any) -> Sequence[GroupDraws]:
    return nuisance.groups if isinstance(nuisance, JoinedDraws) else [nuisance]


def _parts(centre: NuisanceDraws, loans: bool, event: Floats | None) -> Floats:
    """Return ψ of a single draw as (side, target, row)."""
    psi = centre.pseudo_outcomes(loans, event)
    return np.array(
        [[np.ravel(target) for target in side] for side in (psi.approved, psi.rejected)]
    )


def _effective_targets(nuisance: NuisanceDraws) -> Floats:
    """Return the targets as ψ reads them, with a running loan's chance and its correction."""
    rows = nuisance.rows
    unmoved = [np.zeros(len(rows))] * len(_groups(nuisance)[0].follow_up)
    selection = np.median(nuisance.selection.reshape(len(nuisance), -1), axis=0)[rows.stratum]
    return rows.outcomes.expectation(lambda y, _: y, rows, np.ones(1), selection, unmoved)


def _with_first_level(others: Floats) -> Floats:
    return np.vstack([1 - others.sum(axis=0), others])
