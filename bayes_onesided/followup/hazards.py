"""Default and early repayment as competing hazards, with no row for each loan and period.

In period t, a loan that still runs defaults with chance 1 − exp(−m₁), and if it does not, is
repaid with chance 1 − exp(−m₂). For each cause,

    log m = β·x + α·b(cohort, t)

where x are the loan's terms. A cohort is a vintage's loans in one band of risk, and b holds a
curve over age, how that differs with risk, and shocks by calendar period. Summed over the periods
that a loan survived, m is exp(β·x) times an entry of one small table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bayes_onesided._util.arrays import (
    Bools,
    Floats,
    Ints,
    Stack,
    combine,
    gram,
    group_sums,
    summed,
)
from bayes_onesided.regression.newton import Peak, climb_with_scales
from bayes_onesided.specification.parameters import Prior
from bayes_onesided.specification.targets import at_most

_PILOT_LOANS = 20_000  # The search on a long book starts from the peak on this many.
_MOST_LOG_RATE = 4.0


class Loans(NamedTuple):
    """Loans as the hazards read them: their terms, their row of b, and their last period."""

    terms: Stack
    cohort: Ints
    horizon: Ints

    def take(self, rows: slice | Ints) -> "Loans":
        return Loans([m[:, rows] for m in self.terms], self.cohort[rows], self.horizon[rows])


class History(NamedTuple):
    """For one cause: the periods that each loan `survived`, and whether the next one `ended` it."""

    loans: Loans
    survived: Ints
    ended: Bools
    weight: Floats

    def take(self, rows: slice | Ints) -> "History":
        return History(self.loans.take(rows), *(part[rows] for part in self[1:]))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Cause:
    """One hazard. `basis` is b as (cohort, period, term), and the coefficients are (β, α).

    `pulls` are each sampling unit's part of the gradient. A coefficient over its entry of `units`
    is in the user's units.
    """

    name: str
    labels: list[str]
    units: Floats
    basis: Floats
    history: History
    peak: Peak
    pulls: Floats

    def rates(self, coef: Floats, loans: Loans) -> Floats:
        """Return m as (draw, loan, period). `coef` need not have an axis of draws."""
        width = self.basis.shape[2]
        present, cohort = np.unique(loans.cohort, return_inverse=True)
        curve = np.exp(np.tensordot(coef[..., -width:], self.basis[present], (-1, -1)))
        size = np.exp(combine(coef[..., :-width], loans.terms))
        return np.minimum(size[..., None] * curve[..., cohort, :], np.exp(_MOST_LOG_RATE))

    def surprises(self) -> tuple[Floats, Floats, Floats]:
        """Return each fitted loan's events less those expected, and Σ m with its slopes in α."""
        history, coef = self.history, self.peak.point
        surface = _Surface(history._replace(weight=np.ones(len(history.weight))), self.basis)
        size, _, total, moments = surface.survival(coef)
        surprise = -(expected := size * total[surface.cell])
        surprise[history.ended] += surface.ends(coef)[1]
        return (
            surprise,
            expected,
            moments.astype(np.float32)[surface.cell].T * size.astype(np.float32),
        )


class Paths(NamedTuple):
    """The chances of going `bad`, and of ending `good`, in each period, as (..., loan, period).

    `rates` are the two causes' m, and `alive` is the chance of running at the period's start.
    """

    bad: Floats
    good: Floats
    alive: Floats
    rates: tuple[Floats, Floats]

    @classmethod
    def of(cls, default: Floats, repayment: Floats, horizon: Ints, age: Ints | int = 0) -> "Paths":
        """Follow loans on from an `age` at which they run. All that reach the horizon are good."""
        period, last = np.arange(1, default.shape[-1] + 1), horizon[:, None]
        ahead = (period > np.reshape(age, (-1, 1))) & (period <= last)
        default, repayment = default * ahead, repayment * (ahead & (period < last))
        both = default + repayment
        alive = np.exp(both - both.cumsum(axis=-1)) * ahead
        bad = -alive * np.expm1(-default)
        good = (alive - bad) * np.where(period == last, 1.0, -np.expm1(-repayment))
        return cls(bad, good, alive, (default, repayment))

    def slopes(self) -> tuple[Floats, Floats]:
        """Return how the whole chance of going bad moves with each period's log m, by cause."""
        later = self.bad.sum(axis=-1, keepdims=True) - self.bad.cumsum(axis=-1)
        return self.rates[0] * (self.alive - self.bad - later), -self.rates[1] * later


def fit_cause(
    history: History, basis: Floats, prior: Prior, unit: Ints, units: int
) -> tuple[Peak, Floats]:
    """Return the peak, with its scales learned, and each unit's part of the gradient there."""
    pilot = rough_peak(history, basis, prior) if len(history.weight) > 4 * _PILOT_LOANS else None
    surface = _Surface(history, basis)
    peak = climb_with_scales(surface.expand, prior, pilot)
    return peak, surface.pulls(peak.point, unit, units)


def rough_peak(history: History, basis: Floats, prior: Prior) -> Peak:
    """Return the peak on a sample of the loans, if they are many."""
    few = history.take(at_most(np.arange(len(history.weight)), _PILOT_LOANS))
    return climb_with_scales(_Surface(few, basis).expand, prior)


class _Surface:
    """The log likelihood Σ w·(ended·log(1 − exp(−m)) − Σ m over the periods survived)."""

    def __init__(self, history: History, basis: Floats) -> None:
        self.history, self.basis = history, basis
        self.cell = history.loans.cohort * (basis.shape[1] + 1) + history.survived
        self.last = history.take(np.flatnonzero(history.ended))
        at_end = basis[self.last.loans.cohort, self.last.survived]
        self.events = [*self.last.loans.terms, at_end.T]

    def expand(self, coef: Floats) -> tuple[float, Floats, Callable[[], Floats]]:
        terms, weight = self.history.loans.terms, self.last.weight
        size, curve, total, moments = self.survival(coef)
        rate, slope = self.ends(coef)
        spent, by_cell = size * total[self.cell], np.bincount(self.cell, size, len(total))
        value = weight @ np.log(-np.expm1(-rate)) - spent.sum()
        gradient = summed(self.events, weight * slope)
        gradient -= np.r_[summed(terms, spent), by_cell @ moments]

        def bend() -> Floats:
            at_risk = by_cell.reshape(len(curve), -1)[:, :0:-1].cumsum(axis=1)[:, ::-1]
            flat = self.basis.reshape(curve.size, -1).T
            found = block_diag(gram(terms, spent), gram([flat], (at_risk * curve).ravel()))
            across = group_sums(terms, size, self.cell, len(total)).T @ moments
            found[: len(across), len(across) :], found[len(across) :, : len(across)] = (
                across,
                across.T,
            )
            return found + gram(self.events, weight * slope * (rate + slope - 1).clip(0))

        return float(value), gradient, bend

    def pulls(self, coef: Floats, unit: Ints, units: int) -> Floats:
        size, _, total, moments = self.survival(coef)
        own = group_sums(self.history.loans.terms, size * total[self.cell], unit, units)
        timed = [np.bincount(unit, size * column[self.cell], units) for column in moments.T]
        pull = self.last.weight * self.ends(coef)[1]
        ends = group_sums(self.events, pull, unit[self.history.ended], units)
        return ends - np.c_[own, np.transpose(timed)]

    def survival(self, coef: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return w·exp(β·x), exp(α·b), and the running sums of that and of b times it, by cell."""
        width = self.basis.shape[2]
        size = self.history.weight * np.exp(combine(coef[:-width], self.history.loans.terms))
        curve = np.exp(self.basis @ coef[-width:])
        total = np.pad(curve.cumsum(axis=1), ((0, 0), (1, 0)))
        moments = np.pad((curve[..., None] * self.basis).cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
        return size, curve, total.ravel(), moments.reshape(-1, width)

    def ends(self, coef: Floats) -> tuple[Floats, Floats]:
        """Return m in the period in which each loan ended, and its term's slope in log m."""
        rate = np.exp(combine(coef, self.events).clip(-50, 6))
        return rate, rate / np.expm1(rate)
