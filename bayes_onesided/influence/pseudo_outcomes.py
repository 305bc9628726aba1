"""ψ, the stand-in for each row's outcome, in every draw and for any block of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints, Stack, combine, spaced
from bayes_onesided.evidence import formulas, pending
from bayes_onesided.evidence.balance import Approval
from bayes_onesided.evidence.pseudo_values import (
    BookTraits,
    Means,
    PseudoValues,
    influence,
    with_event,
)
from bayes_onesided.evidence.regressions import OpenRows
from bayes_onesided.regression.links import CHANCE, Link
from bayes_onesided.specification.likelihood import Features, Likelihood

type Some = slice | Ints


class Drawn(NamedTuple):
    """Coefficients as (draw, term): the `centre` at the draw's γ, and its `deviation` from that."""

    centre: Floats
    deviation: Floats

    def take(self, draws: Some) -> "Drawn":
        return type(self)(self.centre[draws], self.deviation[draws])

    def linear(self, rows: Features) -> Floats:
        return combine(self.centre + self.deviation, self.terms(rows))

    def terms(self, rows: Features) -> Stack:
        lone = self.centre.shape[1] == 1
        return [np.ones((1, len(rows)))] if lone else rows.outcome_terms


class DrawnHazards(Drawn):
    """The hazards' coefficients less their peak, which shift a running loan's log odds."""

    def terms(self, rows: Any) -> Stack:
        return cast(OpenRows, rows).hazard_terms(rows.slopes)


class DrawnSurprises(Drawn):
    """The same for the hazard of default, which shifts what a loan's surprises carry."""

    def terms(self, rows: Any) -> Stack:
        return cast(OpenRows, rows).hazard_terms(rows.carried_slopes)


@dataclass(frozen=True, eq=False, kw_only=True)
class PseudoOutcome:
    """Arrays have draws on their first axis. `weights` is W, by unit."""

    likelihood: Likelihood
    book: BookTraits
    rows: OpenRows
    weights: Floats
    selection: Floats
    converged: Bools
    booking: Drawn | None

    def __len__(self) -> int:
        return len(self.selection)

    def on(self, rows: Some) -> Self:
        return replace(self, rows=self.rows[rows])

    def only(self, draws: Some) -> Self:
        return replace(
            self,
            weights=self.weights[draws],
            selection=self.selection[draws],
            converged=self.converged[draws],
            booking=self.booking and self.booking.take(draws),
        )

    @cached_property
    def guesses(self) -> Floats:
        """Each target's mean for each row, given its decision, at the centre of the draws."""
        raise NotImplementedError

    def values(self, loans: bool = True, event: Floats | None = None) -> PseudoValues:
        """Return every row's ψ in every draw. With `loans`, only offers that are taken up count."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupOutcome(PseudoOutcome):
    """Takes γ and the outcome's law from each draw, and b from the balance at that γ.

    `law` has the coefficients of each predictor, and `automatic` those of each target's mean
    among automatic rows. `pivots` are the draws, in order of γ, at which b was solved for.
    Unless `weighted`, seen rows stand in for nobody, which gives the plug-in. The test cell has a
    `say` of λ, and totals may be `guarded` against rare events, if the targets are `events`.
    """

    form: Approval
    approval: Drawn
    law: Sequence[Drawn]
    automatic: Sequence[Drawn]
    hazards: Sequence[Drawn]
    links: Sequence[Link]
    pivots: Ints
    events: bool
    weighted: bool = True
    say: float = 0.0
    guarded: bool = False

    def only(self, draws: Some) -> Self:
        return replace(
            PseudoOutcome.only(self, draws),
            approval=self.approval.take(draws),
            law=[part.take(draws) for part in self.law],
            automatic=[part.take(draws) for part in self.automatic],
            hazards=[part.take(draws) for part in self.hazards],
        )

    def centred(self) -> Self:
        """Return one draw, at the middle pivot, with nothing drawn but its γ."""
        one = self.only(self.pivots[[len(self.pivots) // 2]])

        def still(part: Drawn) -> Drawn:
            return part._replace(deviation=0 * part.deviation)

        return replace(
            one,
            weights=np.ones_like(one.weights),
            approval=still(one.approval),
            law=list(map(still, one.law)),
            automatic=list(map(still, one.automatic)),
            hazards=list(map(still, one.hazards)),
            booking=one.booking and still(one.booking),
            pivots=np.zeros(1, dtype=int),
        )

    @cached_property
    def variance(self) -> Floats:
        """Each row's greatest variance among its predictors of the outcome, from a few draws."""
        found, few = np.zeros(len(self.rows)), spaced(len(self), 6)
        for part in [*self.law, *self.automatic] if len(self) > 1 else ():
            linear = combine(part.deviation[few], part.terms(self.rows))
            found = np.maximum(found, np.mean(linear**2, axis=0))
        return found

    @cached_property
    def guesses(self) -> Floats:
        rows, middle = self.rows, self.pivots[[len(self.pivots) // 2]]
        tilt = -self.selection[middle, None] * rows.turned_down
        found = np.vstack(self.likelihood.law(rows.inputs[:, None]).tilted_outcomes(tilt))
        for own, link, part in zip(found, self.links, self.automatic, strict=False):
            ruled = link.mean(combine(part.centre[middle], rows.outcome_terms))[0]
            own[:] = np.where(rows.judged, own, ruled)
        return found

    def regressions(self, loans: bool) -> list[Drawn]:
        """The drawn coefficients, apart from b, that ψ depends on."""
        booking = [self.booking] if loans and self.booking else []
        return [*self.hazards, *self.law, *self.automatic, *booking]

    @np.errstate(all="ignore")
    def values(self, loans: bool = True, event: Floats | None = None) -> PseudoValues:
        anchor, step = self.anchor(), self.approval.deviation
        linear = [part.linear(self.rows) for part in self.regressions(loans)]
        return self.at(anchor, self.in_approval(step, anchor), linear, event)

    def anchor(self) -> Floats:
        return self.form.anchor(self.likelihood, self.rows, self.selection[:, None])

    def in_approval(self, coef: Floats, anchor: Floats) -> Floats:
        """Return coef·B, where the last of B's terms depends on the draw."""
        return combine(coef, self.form.terms(self.rows)) + coef[:, -1:] * anchor

    def at(
        self, anchor: Floats, step: Floats, linear: list[Floats], event: Floats | None
    ) -> PseudoValues:
        """Return ψ, given b's linear `step` and the value of each of `regressions`."""
        rows, gamma, book = self.rows, self.selection[:, None], self.book
        fitted = self.likelihood.law(rows.inputs[:, None])
        share = formulas.share(rows.logit, fitted.log_mgf(-gamma), fitted.log_mgf(-2 * gamma))
        logit = self.in_approval(self.approval.centre, anchor) + self.form.offset(
            rows, anchor, gamma
        )
        odds = formulas.odds(logit) * np.clip(1 - step, 0, 3)
        values = iter(linear)
        shifts = [next(values) for _ in self.hazards]
        law = self.likelihood.law([next(values) for _ in self.law])
        once, twice = (law.tilted_outcomes(-times * gamma) for times in (1, 2))
        nothing = [None] * len(once)
        approved = law.tilted_outcomes(0 * gamma) if book.unseen else nothing
        ruled = [link.mean(next(values)) for link in self.links] if book.automatic else nothing
        means, targets = with_event(list(map(Means, approved, once, twice, ruled)), rows, event)
        booking = next(map(CHANCE.mean, values), None)

        def score(targets: Any, odds: Floats) -> PseudoValues:
            return influence(
                book,
                rows,
                targets,
                means,
                odds,
                share,
                booking,
                weighted=self.weighted,
                say=self.say,
            )

        if not shifts:
            return score(targets, odds)
        levels = pending.at_levels(score, rows, odds, gamma)
        carried = self.weighted * rows.seen * (rows.carried + shifts[1])
        return pending.averaged(levels, pending.chance(rows, gamma, shifts[0]) + carried)


@dataclass(frozen=True, eq=False, kw_only=True)
class JoinedOutcome(PseudoOutcome):
    """Gives each row the ψ of its group. Those `parts` hold no rows or weights."""

    parts: Sequence[GroupOutcome]

    @classmethod
    def of(cls, parts: Sequence[GroupOutcome], rows: OpenRows) -> "JoinedOutcome":
        first = parts[0]
        return cls(
            likelihood=first.likelihood,
            book=first.book,
            rows=rows,
            weights=first.weights,
            selection=np.stack([part.selection for part in parts], axis=1),
            converged=np.logical_and.reduce([part.converged for part in parts]),
            booking=first.booking,
            parts=[replace(p, rows=rows[:0], weights=p.weights[:, :0]) for p in parts],
        )

    def only(self, draws: Some) -> Self:
        return replace(
            PseudoOutcome.only(self, draws), parts=[part.only(draws) for part in self.parts]
        )

    def split(self) -> Iterator[tuple[Ints, GroupOutcome]]:
        """Yield the positions of each group's rows, and its pseudo-outcome on them."""
        for i, part in enumerate(self.parts):
            if len(mine := np.flatnonzero(self.rows.stratum == i)):
                yield (
                    mine,
                    replace(part, rows=self.rows[mine], book=self.book, weights=self.weights),
                )

    @cached_property
    def guesses(self) -> Floats:
        positions, found = zip(*((mine, part.guesses) for mine, part in self.split()), strict=True)
        return np.hstack(found)[:, np.argsort(np.concatenate(positions))]

    def values(self, loans: bool = True, event: Floats | None = None) -> PseudoValues:
        positions, found = [], []
        for mine, part in self.split():
            positions.append(mine)
            found.append(part.values(loans, None if event is None else event[:, mine]))
        order = np.argsort(np.concatenate(positions))

        def joined(parts: Any) -> Any:
            if isinstance(parts[0], list):
                return [joined(same) for same in zip(*parts, strict=True)]
            return np.concatenate(parts, axis=-1)[..., order]

        return PseudoValues(*map(joined, zip(*found, strict=True)))
