"""The strategy curve: what each cut-off on a score would earn, approve and let through."""

from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats, Ints, ratio
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import SAMPLE, tree
from bayes_onesided.data.alignment import is_name
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation import support
from bayes_onesided.evaluation.bad_counts import with_bad
from bayes_onesided.evaluation.hindsight import hindsight
from bayes_onesided.evaluation.inputs import read_payoff, read_policy
from bayes_onesided.evaluation.population import reading
from bayes_onesided.evaluation.population.record import Population
from bayes_onesided.evaluation.population.totals import in_book
from bayes_onesided.evaluation.question import carried_ledger, draw_totals, make_ledger
from bayes_onesided.evaluation.rounding import exactly, roundest
from bayes_onesided.evaluation.strategy import Score, Strategy
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.ledger import Ledger, Totals

POINTS, MOST_POINTS = 100, 1000


def cutoffs(
    influence: Influence,
    score: Any,
    higher_is_better: bool,
    payoff: Any,
    bad: Any,
    at: Sequence[float] | None,
    estimator: str,
    executor: Executor | None,
    eligible: Any = None,
    population: Population | None = None,
) -> Strategy:
    """Do the work of `Fit.cutoffs`."""
    if not isinstance(higher_is_better, bool | np.bool_):
        raise TypeError(f"higher_is_better must be True or False; got {higher_is_better!r}.")
    posterior, sign = influence.posterior, 1.0 if higher_is_better else -1.0
    table = population.table if population else posterior.spec.table
    # Risk rises down the ranking, whichever way the score runs.
    ranking, scores = _scores(table, score, bool(higher_is_better), population)
    risks = [-sign * values for values in scores]
    limits = (
        _usual_limits(risks[-1], table.weight) if at is None else np.unique(-sign * _read_at(at))
    )
    present, group = np.unique(np.searchsorted(limits, np.concatenate(risks)), return_inverse=True)
    ledger = _ledger(table, payoff, eligible, group, population)
    totals = draw_totals(influence, with_bad(influence, ledger, bad), estimator, executor)
    reached = np.searchsorted(present, np.arange(len(limits)), side="right")

    def within(by_band: Floats) -> Floats:
        """Add up (draw, band, ...) over the bands that each cut-off approves."""
        return np.insert(by_band.cumsum(axis=1), 0, 0.0, axis=1)[:, reached]

    whole = Totals(*(part[:, :, -1:].sum(axis=1, keepdims=True) for part in totals)).held()
    totals = Totals(*(within(part[:, :, :1]) for part in totals)).held()
    new = _figures(
        totals.kept + totals.added, totals.kept_offers + totals.added_offers, whole.weight
    )
    past = _figures(whole.kept, whole.kept_offers, whole.weight)
    new["gain"] = new["value"] - past["value"]

    rare, size = within(np.stack(_unsupported(influence, ledger, estimator)))
    unsupported = np.nan_to_num(ratio(rare, size))
    points = -sign * limits + 0.0
    doubts = (
        *(population.doubts if population else ()),
        *(() if estimator == "missing_at_random" else _imbalance(ranking.name, points, totals)),
        *hindsight(influence, [str(ranking.name)], scores[:1], "score"),
    )

    curve = xr.Dataset(
        {name: ((*SAMPLE, "cutoff"), posterior.by_chain(v)) for name, v in new.items()},
        coords={"cutoff": points},
    ).assign({f"status_quo_{k}": (SAMPLE, posterior.by_chain(v[:, 0])) for k, v in past.items()})
    constant = xr.Dataset({"unsupported": ("cutoff", unsupported)}, coords={"cutoff": points})
    idata = tree(
        posterior=curve.sortby("cutoff").assign_attrs(estimator=estimator),
        constant_data=constant.sortby("cutoff"),
    )
    return Strategy(
        fit=posterior.fingerprint,
        estimator=estimator,
        doubts=doubts,
        idata=idata,
        score=ranking._replace(eligible=eligible),
        population=population,
    )


def _scores(
    table: Table, score: Any, higher_is_better: bool, population: Population | None
) -> tuple[Score, Sequence[Floats]]:
    """Return the score's values in the book and then, if there is one, in the population."""
    if callable(score):
        raise DataError("The score must be a column, a Series or an array, not a function.")
    name = score if is_name(score) else getattr(score, "name", None)
    ranking = Score("score" if name is None else name, higher_is_better, table.reader)
    read = partial(read_score, ranking)
    if population is None:
        return ranking, [read(score, table)]
    return ranking, reading.on_both(population, score, read, f"the score {ranking.name!r}")


def read_score(ranking: Score, score: Any, table: Table) -> Floats:
    """Return a column, a Series or an array as numbers that rank the applicants."""
    series = table.column(score, "the score")
    if is_name(score) and score in table.roles.after_the_decision:
        raise DataError(
            f"Column {score!r} records the past decision or its result, so it cannot be a score."
        )
    values = ranking.values(series.rename(ranking.name))
    if values.min() == values.max():
        raise DataError(f"Column {ranking.name!r} (the score) is constant, so it ranks nobody.")
    return values


def _ledger(
    table: Table, payoff: Any, eligible: Any, band: Ints, population: Population | None
) -> Ledger:
    """Return a ledger by band. Its first policy is the eligible, and its last is everybody."""
    policies = [1] if eligible is None else [eligible, 1]
    if population is None:
        decisions = np.stack([read_policy(policy, table, "eligible") for policy in policies])
        amounts = read_payoff(payoff, table, decisions=decisions[:1])
        ledger = make_ledger(table, decisions, amounts, band)
    else:
        read = (reading.read_policy(population, policy, "eligible") for policy in policies)
        old, decisions = map(np.stack, zip(*read, strict=True))
        both, bands = reading.read_payoff(population, payoff), np.split(band, [old.shape[2]])
        ledger = carried_ledger(
            population, (old, decisions), both, (bands[0], bands[1]), population.ratio
        )
    if not decisions[0].any():
        raise DataError("Nobody is eligible. Give eligible= as true for those who may be approved.")
    return ledger


def _unsupported(influence: Influence, ledger: Ledger, estimator: str) -> tuple[Floats, Floats]:
    """Return each band's eligible applicants who have no support, and all its eligible."""
    rows = in_book(influence.scorer(estimator), ledger)[0].rows
    weight = rows.weight * np.where(rows.approved, *ledger.decisions[0])
    rare = weight * support.unsupported_rows(influence)
    return np.bincount(ledger.group, rare, ledger.groups), np.bincount(
        ledger.group, weight, ledger.groups
    )


def _read_at(at: Sequence[float]) -> Floats:
    points = np.asarray(at, dtype=float).ravel()
    if not 0 < len(points) <= MOST_POINTS or not np.isfinite(points).all():
        raise ValueError(f"at must hold from 1 to {MOST_POINTS:,} finite cut-offs.")
    return points


def _usual_limits(risk: Floats, weight: Floats) -> Floats:
    """Return a round number near each percentile. The last approves everybody."""
    distinct, position = np.unique(risk, return_inverse=True)
    if len(distinct) <= POINTS:
        return distinct
    share = np.bincount(position, weight).cumsum() / weight.sum()
    windows = (np.arange(1, POINTS)[:, None] + [-0.3, 0.3]) / POINTS
    low, high = np.searchsorted(share, windows).T
    above = np.append(distinct, distinct[-1] + (distinct[-1] - distinct[0]) / POINTS)
    ends = zip(above[np.append(low, -2)], above[np.append(high + 1, -1)], strict=True)
    return np.unique([roundest(float(start), float(end)) for start, end in ends])


def _figures(sums: Floats, offers: Floats, weight: Floats) -> dict[str, Floats]:
    count, _, payoff, bad = np.moveaxis(sums[:, :, 0], -1, 0)
    return {
        "value": payoff / weight,
        "approval_rate": offers[:, :, 0, 0] / weight,
        "bad_rate": np.clip(ratio(bad, count), 0, 1),
    }


def _imbalance(score: Hashable, points: Floats, totals: Totals) -> Iterator[Doubt]:
    as_policies = Totals(*(part.swapaxes(1, 2) for part in totals))
    if off := support.outside_information([exactly(p) for p in points.tolist()], as_policies):
        yield Doubt(
            f"The strategy curve may be biased: at {len(off):,} cut-offs, from {off[0]} to "
            f"{off[-1]}, the weighted past approvals do not stand in for the past rejections. "
            f"If {score!r} or the payoff drove approval, it must be among the covariates; if it "
            "is, overlap may be poor. See also fit.diagnose()."
        )
