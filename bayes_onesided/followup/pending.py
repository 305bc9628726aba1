"""A running loan's outcome is not known yet, so what depends on it is averaged over both levels.

The balance and ψ are not linear in the outcome, so its chance is never put in its place there.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats, Ints, Stack, weighted_sums
from bayes_onesided.followup.interface import Influence, OfOutcome
from bayes_onesided.specification.likelihood import Rows


@dataclass(frozen=True, eq=False)
class CompactGradient:
    """Each row's gradient in `Hazards.influential`, stored only for the loans that have one.

    `level` is the entry for the level of the default hazard, and times the outcome's terms it gives
    the entries for those. A row's other entries are `rest[position]`, where the last is all zeros.
    Slicing the rows leaves `rest` where it is.
    """

    level: Floats
    position: Ints
    rest: Floats

    @classmethod
    def of(cls, loans: Ints, blocks: Iterable[Floats], shape: tuple[int, int]) -> "CompactGradient":
        """Gather blocks of (entry, loan), the level first. The whole has `shape` (entry, row)."""
        (width, rows), start = shape, 0
        level, position = np.zeros(rows), np.full(rows, len(loans))
        rest: Any = np.zeros((len(loans) + 1, width - 1), dtype=np.float32)
        for block in blocks:
            span = slice(start, start := start + block.shape[1])
            level[loans[span]], rest[span] = block[0], block[1:].T
        position[loans] = np.arange(len(loans))
        return cls(level, position, rest)

    def __getitem__(self, key: Any) -> "CompactGradient":
        return CompactGradient(self.level[key], self.position[key], self.rest)

    def expanded(self, rows: Rows) -> Stack:
        """Return the whole gradient, as (term, row)."""
        return [*(terms * self.level for terms in rows.outcome_terms), self.rest[self.position].T]

    def summed(self, rows: Rows, weight: Floats) -> Floats:
        """Return Σ weight·gradient over the rows."""
        if len(weight) < len(self.rest):
            of_rest = weight.astype(self.rest.dtype) @ self.rest[self.position]
        else:
            by_position = np.bincount(self.position, weight, len(self.rest))
            of_rest = by_position.astype(self.rest.dtype) @ self.rest
        return np.r_[weighted_sums(rows.outcome_terms, weight * self.level), of_rest]


@dataclass(frozen=True, eq=False)
class PendingOutcomes:
    """The `LoanOutcomes` of a book with running loans. Rows are on the last axis.

    A loan that is `running` has `log_odds` of ending in an outcome of 1, if it was approved.
    `residual_correction` is what a loan's martingale residual adds to its outcome in ψ.
    Each has a gradient in the hazards' coefficients.
    """

    running: Floats
    log_odds: Floats
    risk_passed: Floats
    log_odds_gradient: CompactGradient
    residual_correction: Floats
    correction_gradient: CompactGradient

    def __getitem__(self, key: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[key] for field in fields(self)))

    def chance(self, rows: Rows, selection: Any, shift: Any = 0.0) -> Floats:
        """Return each loan's chance q of an outcome of 1, with a `shift` in the log odds.

            q = expit(log odds − γ·rejected),    and then    q + q(1 − q)·shift

        The hazards are those of approved loans, so a judged reject's chance is tilted by exp(−γy).
        The shift is applied to first order: through the curve, noise in each loan's log odds
        would raise the mean of a rare event. A finished loan has its outcome.
        """
        chance = expit(self.log_odds - selection * rows.judged_reject)
        chance = chance + chance * (1 - chance) * shift
        return np.where(self.running * rows.seen, chance, rows.targets[0])

    def selection_term(self, rows: Rows, selection: Any) -> Floats:
        """Return −log E[exp(−γY)], which is γ·y for a finished loan."""
        return -np.log1p(rows.encoded[0] * np.expm1(-selection))

    def expectation[T](
        self,
        function: OfOutcome[T],
        rows: Rows,
        odds: Floats,
        selection: Any,
        predictors: Sequence[Floats] = (),
        weighted: bool = True,
    ) -> T:
        """Return f(0) + q·(f(1) − f(0)). In a draw, q has the residual correction too."""
        if predictors:
            log_odds_shift, correction_shift = predictors
            correction = weighted * rows.seen * (self.residual_correction + correction_shift)
            chance = self.chance(rows, selection, log_odds_shift) + correction
        else:
            chance = self.chance(rows, selection)
        return _mixed(*self._at_both_levels(function, rows, odds, selection), chance)

    def influence(
        self, function: OfOutcome[Floats], rows: Rows, odds: Floats, selection: float
    ) -> Influence:
        """Return the expectation, and its derivative in the log odds, q(1 − q)·(f(1) − f(0))."""
        at_zero, at_one = self._at_both_levels(function, rows, odds, selection)
        chance, difference = self.chance(rows, selection), at_one - at_zero
        return Influence(at_zero + chance * difference, chance * (1 - chance) * difference)

    def _at_both_levels[T](
        self, function: OfOutcome[T], rows: Rows, odds: Floats, selection: Any
    ) -> tuple[T, T]:
        """Return the function at an outcome of 0 and of 1, given the odds averaged over both."""
        odds_at_zero = odds * np.exp(self.selection_term(rows, selection))
        at_zero, at_one = (
            function(y * rows.seen[None], odds_at_zero * np.exp(-selection * y)) for y in (0.0, 1.0)
        )
        return at_zero, at_one


def _mixed(at_zero: Any, at_one: Any, chance: Floats) -> Any:
    """Mix two arrays, or lists or named tuples of them. What no outcome moves keeps its shape."""
    if isinstance(at_zero, list | tuple):
        parts = [_mixed(*pair, chance) for pair in zip(at_zero, at_one, strict=True)]
        return parts if isinstance(at_zero, list) else type(at_zero)(*parts)
    if at_zero is at_one or (np.ndim(at_zero) < chance.ndim and np.array_equal(at_zero, at_one)):
        return at_zero
    return at_zero + chance * (at_one - at_zero)
