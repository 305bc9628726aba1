"""Draws of the nuisance functions, from which ψ is computed for any block of rows.

An array of ψ for all draws and rows would not fit in memory. So only the coefficients are kept.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np

from bayes_onesided._util.arrays import (
    Bools,
    Floats,
    Ints,
    Stack,
    blocks,
    evenly_spaced,
    linear_predictor,
)
from bayes_onesided._util.parallel import thread_map
from bayes_onesided.evidence.balance import ApprovalForm
from bayes_onesided.influence import formulas
from bayes_onesided.influence.pseudo_outcomes import (
    BookTraits,
    ConditionalMeans,
    PseudoOutcomes,
    pseudo_outcomes,
    with_event,
)
from bayes_onesided.nuisance.regressions import FittedRows
from bayes_onesided.nuisance.trend_means import TrendMeans
from bayes_onesided.regression.links import LOGIT
from bayes_onesided.specification.likelihood import Features, Likelihood

type Index = slice | Ints

# A draw's step in b multiplies the odds by 1 − step, which is exp(−step) to first order and keeps
# their mean. The factor is kept from turning negative, and from passing this bound.
_MAX_ODDS_FACTOR = 3


class CoefficientDraws(NamedTuple):
    """Coefficients as (draw, term): the `centre` at the draw's γ, and its `deviation` from that.

    `design` gives the terms of some rows. A lone coefficient, such as log σ, is a constant.
    """

    centre: Floats
    deviation: Floats
    design: Callable[[Any], Stack] = attrgetter("outcome_terms")

    def take(self, draws: Index) -> "CoefficientDraws":
        return self._replace(centre=self.centre[draws], deviation=self.deviation[draws])

    def at_centre(self) -> "CoefficientDraws":
        return self._replace(deviation=0 * self.deviation)

    def linear(self, rows: Features) -> Floats:
        """Return the linear predictor as (draw, row)."""
        return linear_predictor(self.centre + self.deviation, self.terms(rows))

    def terms(self, rows: Features) -> Stack:
        return [np.ones((1, len(rows)))] if self.centre.shape[1] == 1 else self.design(rows)


@dataclass(frozen=True, eq=False)
class Predictors[T]:
    """Something for each linear predictor, apart from the approval model's, that ψ depends on.

    They are the `follow_up`'s own, the inputs of the outcome's `law`, each regression of the
    `trend`, and the log odds of `booking` an offer. Any but the law's may be empty.
    """

    follow_up: Sequence[T]
    law: Sequence[T]
    trend: Sequence[T]
    booking: Sequence[T]

    def __iter__(self) -> Iterator[T]:
        return iter((*self.follow_up, *self.law, *self.trend, *self.booking))

    def map[U](self, function: Callable[[T], U]) -> "Predictors[U]":
        return self.with_values([function(item) for item in self])

    def with_values[U](self, values: Sequence[U]) -> "Predictors[U]":
        """Lay out values, which are in the order of iteration, as these are laid out."""
        ends = np.cumsum([0, *map(len, (self.follow_up, self.law, self.trend, self.booking))])
        return Predictors(*(values[part] for part in map(slice, ends[:-1], ends[1:])))


@dataclass(frozen=True, eq=False, kw_only=True)
class NuisanceDraws(ABC):
    """All that ψ needs in each draw. Arrays have draws on their first axis.

    `weights` are the Bayesian bootstrap's, as (draw, unit). `selection` is γ, and `converged` says
    whether the balance was solved there. `booking` is the regression of taking up an offer.
    """

    likelihood: Likelihood
    book: BookTraits
    rows: FittedRows
    weights: Floats
    selection: Floats
    converged: Bools
    booking: CoefficientDraws | None

    def __len__(self) -> int:
        return len(self.selection)

    def on(self, rows: Index) -> Self:
        """Keep some of the rows."""
        return replace(self, rows=self.rows[rows])

    def only(self, draws: Index) -> Self:
        """Keep some of the draws."""
        return replace(
            self,
            weights=self.weights[draws],
            selection=self.selection[draws],
            converged=self.converged[draws],
            booking=self.booking and self.booking.take(draws),
        )

    @abstractmethod
    def centred(self) -> Self:
        """Return one draw, in the middle of each group's γ, with nothing drawn but that."""

    @cached_property
    @abstractmethod
    def fitted_means(self) -> Floats:
        """Each row's mean given its decision, as (target, row), at the centre of the draws."""

    @abstractmethod
    def pseudo_outcomes(self, loans: bool = True, event: Floats | None = None) -> PseudoOutcomes:
        """Return every row's ψ in every draw. With `loans`, only offers that are taken up count."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupDraws(NuisanceDraws):
    """The draws for rows that share one γ.

    `approval` has the coefficients b of the balance at each draw's γ. They were solved for at the
    `pivots`, which are positions among the draws, in order of γ. `law`, `trend` and
    `follow_up` are as in `Predictors`, and `trend_means` turns the trends into means. The last two
    fields choose the estimator.
    """

    form: ApprovalForm
    approval: CoefficientDraws
    law: Sequence[CoefficientDraws]
    trend: Sequence[CoefficientDraws]
    follow_up: Sequence[CoefficientDraws]
    trend_means: TrendMeans
    pivots: Ints
    weighted: bool = True
    cell_weight: float = 0.0

    def only(self, draws: Index) -> Self:
        return NuisanceDraws.only(self, draws)._with_coefficients(lambda coef: coef.take(draws))

    def centred(self) -> Self:
        middle = self.only(self.pivots[[len(self.pivots) // 2]])
        return replace(
            middle._with_coefficients(CoefficientDraws.at_centre),
            weights=np.ones_like(middle.weights),
            booking=middle.booking and middle.booking.at_centre(),
            pivots=np.zeros(1, dtype=int),
        )

    def _with_coefficients(self, change: Callable[[CoefficientDraws], CoefficientDraws]) -> Self:
        return replace(
            self,
            approval=change(self.approval),
            law=list(map(change, self.law)),
            trend=list(map(change, self.trend)),
            follow_up=list(map(change, self.follow_up)),
        )

    @cached_property
    def predictor_variance(self) -> Floats:
        """Each row's greatest posterior variance among its predictors of the outcome, roughly."""
        few = self.only(evenly_spaced(len(self), 6))

        def of_block(rows: FittedRows) -> Floats:
            coefs = [*few.law, *few.trend] if len(self) > 1 else []
            deviations = (linear_predictor(coef.deviation, coef.terms(rows)) for coef in coefs)
            return reduce(
                np.maximum, (np.mean(x**2, axis=0) for x in deviations), np.zeros(len(rows))
            )

        return self._by_blocks(of_block)

    @cached_property
    def fitted_means(self) -> Floats:
        middle = self.pivots[[len(self.pivots) // 2]]

        def of_block(rows: FittedRows) -> Floats:
            tilt = -self.selection[middle, None] * rows.judged_reject
            means = np.vstack(self.likelihood.law(rows.law_inputs[:, None]).tilted_outcomes(tilt))
            if not self.trend:
                return means
            linear = (linear_predictor(c.centre[middle], c.terms(rows)) for c in self.trend)
            trend = np.vstack(self.trend_means.targets(linear))
            return np.where(rows.judged, means + rows.trend_share * (trend - means), trend)

        return self._by_blocks(of_block)

    def _by_blocks(self, function: Callable[[FittedRows], Floats]) -> Floats:
        parts = [self.rows[block] for block in blocks(len(self.rows), 32_768)] or [self.rows]
        return np.concatenate(list(thread_map(function, zip(parts))), axis=-1)

    def predictors(self, loans: bool) -> Predictors[CoefficientDraws]:
        booking = [self.booking] if loans and self.booking else []
        return Predictors(self.follow_up, self.law, self.trend, booking)

    @np.errstate(all="ignore")
    def pseudo_outcomes(self, loans: bool = True, event: Floats | None = None) -> PseudoOutcomes:
        anchor = self.anchor()
        step = self.approval_predictor(self.approval.deviation, anchor)
        linear = self.predictors(loans).map(lambda coef: coef.linear(self.rows))
        return self.pseudo_outcomes_at(anchor, step, linear, event)

    def anchor(self) -> Floats:
        """Return the approval model's last term, K(−γ | u, z̄), as (draw, row)."""
        return self.form.anchor(self.likelihood, self.rows, self.selection[:, None])

    def approval_predictor(self, coef: Floats, anchor: Floats) -> Floats:
        """Return coef·B as (draw, row), where the `anchor` is the last of B's terms."""
        return linear_predictor(coef, self.form.terms(self.rows)) + coef[:, -1:] * anchor

    def pseudo_outcomes_at(
        self, anchor: Floats, step: Floats, linear: Predictors[Floats], event: Floats | None
    ) -> PseudoOutcomes:
        """Return ψ, given the value of every linear predictor as (draw, row).

            o = exp(−b·B − offset)·clip(1 − step, 0, 3)

        are the odds of rejection, where b is the balance's solution at the draw's γ and `step` is
        the draw's deviation from b·B, so that 1 − step is exp(−step) to first order. The `anchor`
        is K(−γ | u, z̄), and `event` is a ledger's. The overlap weight is taken at the regressions'
        modes, and the conditional means at the draw's own coefficients.
        """
        rows, gamma, book = self.rows, self.selection[:, None], self.book
        at_mode = self.likelihood.law(rows.law_inputs[:, None])
        overlap = formulas.overlap(
            rows.approval_logit, at_mode.log_mgf(-gamma), at_mode.log_mgf(-2 * gamma)
        )
        logit = self.approval_predictor(self.approval.centre, anchor)
        logit = logit + self.form.offset(rows, anchor, gamma)
        odds = formulas.rejection_odds(logit) * np.clip(1 - step, 0, _MAX_ODDS_FACTOR)

        law = self.likelihood.law(linear.law)
        tilted, doubly_tilted = law.tilted_outcomes(-gamma), law.tilted_outcomes(-2 * gamma)
        unused = [None] * len(tilted)
        untilted = law.tilted_outcomes(0 * gamma) if book.unseen else unused
        trend = self.trend_means.targets(linear.trend) if book.needs_trend else unused
        target_means = list(map(ConditionalMeans, untilted, tilted, doubly_tilted, trend))
        booking = LOGIT.mean(linear.booking[0]) if linear.booking else None

        def psi(targets: Floats, odds: Floats) -> PseudoOutcomes:
            means, targets = with_event(target_means, targets, event)
            options: Any = {"weighted": self.weighted, "cell_weight": self.cell_weight}
            return pseudo_outcomes(book, rows, targets, means, odds, overlap, booking, **options)

        return rows.outcomes.expectation(psi, rows, odds, gamma, linear.follow_up, self.weighted)


@dataclass(frozen=True, eq=False, kw_only=True)
class JoinedDraws(NuisanceDraws):
    """The draws for a model with a γ for each group. The `groups` hold no rows or weights."""

    groups: Sequence[GroupDraws]

    @classmethod
    def of(cls, groups: Sequence[GroupDraws], rows: FittedRows) -> Self:
        first = groups[0]
        return cls(
            likelihood=first.likelihood,
            book=first.book,
            rows=rows,
            weights=first.weights,
            selection=np.stack([group.selection for group in groups], axis=1),
            converged=np.logical_and.reduce([group.converged for group in groups]),
            booking=first.booking,
            groups=[replace(g, rows=rows[:0], weights=g.weights[:, :0]) for g in groups],
        )

    def only(self, draws: Index) -> Self:
        groups = [group.only(draws) for group in self.groups]
        return replace(NuisanceDraws.only(self, draws), groups=groups)

    def centred(self) -> Self:
        groups = [replace(group, weights=self.weights).centred() for group in self.groups]
        return self.of(groups, self.rows)

    def split(self) -> Iterator[tuple[Ints, GroupDraws]]:
        """Yield the positions of each group's rows, and its draws on them."""
        for i, group in enumerate(self.groups):
            if len(members := np.flatnonzero(self.rows.stratum == i)):
                rows = self.rows[members]
                yield members, replace(group, rows=rows, book=self.book, weights=self.weights)

    @cached_property
    def fitted_means(self) -> Floats:
        positions, groups = zip(*self.split(), strict=True)
        means = np.hstack([group.fitted_means for group in groups])
        return means[:, np.argsort(np.concatenate(positions))]

    def pseudo_outcomes(self, loans: bool = True, event: Floats | None = None) -> PseudoOutcomes:
        positions, by_group = [], []
        for members, group in self.split():
            positions.append(members)
            by_group.append(
                group.pseudo_outcomes(loans, None if event is None else event[:, members])
            )
        order = np.argsort(np.concatenate(positions))

        def joined(parts: Any) -> Any:
            if isinstance(parts[0], list):
                return [joined(target) for target in zip(*parts, strict=True)]
            return np.concatenate(parts, axis=-1)[..., order]

        return PseudoOutcomes(*map(joined, zip(*by_group, strict=True)))
