"""Default and early repayment as competing discrete-time hazards.

In period t, a loan that still runs defaults with chance 1 − exp(−m₁), and if it does not, is
repaid with chance 1 − exp(−m₂). For each cause the rate m follows proportional hazards,

    log m = β·x + α·b(cohort, t)

where x are the loan's terms. A cohort is a vintage's loans in one band of risk, and b holds a
curve over age, how that differs with risk, and shocks by calendar period. Summed over the periods
that a loan survived, m is exp(β·x) times an entry of one small table of cumulative baselines. So
no array has a row for each loan and period.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bayes_onesided._util.arrays import (
    Bools,
    Floats,
    Ints,
    Stack,
    gram,
    group_sums,
    linear_predictor,
    weighted_sums,
)
from bayes_onesided.regression.newton import Mode, newton_with_scales
from bayes_onesided.specification.parameters import CoefficientPrior
from bayes_onesided.specification.targets import subsample_rows

_PILOT_LOANS = 20_000  # The search on a long book starts from the mode on this many.
_MAX_LOG_RATE = 4.0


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
    """One cause's hazard. `basis` is b as (cohort, period, term), and the coefficients are (β, α).

    `unit_gradients` are each bootstrap unit's part of the gradient at the mode, as (unit, term). A
    coefficient over its entry of `term_scales` is in the user's units.
    """

    name: str
    labels: list[str]
    term_scales: Floats
    basis: Floats
    history: History
    mode: Mode
    unit_gradients: Floats

    def rates(self, coef: Floats, loans: Loans) -> Floats:
        """Return m as (draw, loan, period). `coef` need not have an axis of draws."""
        width = self.basis.shape[2]
        present, cohort = np.unique(loans.cohort, return_inverse=True)
        baseline = np.exp(np.tensordot(coef[..., -width:], self.basis[present], (-1, -1)))
        relative_risk = np.exp(linear_predictor(coef[..., :-width], loans.terms))
        return np.minimum(
            relative_risk[..., None] * baseline[..., cohort, :], np.exp(_MAX_LOG_RATE)
        )

    def martingale_residuals(self) -> tuple[Floats, Floats, Floats]:
        """Return each fitted loan's martingale residual, which is its events less those expected.

        Also return the expected number Σ m as (loan,), and its gradient in α as (term, loan).
        """
        history, coef = self.history, self.mode.point
        likelihood = _HazardLikelihood(
            history._replace(weight=np.ones(len(history.weight))), self.basis
        )
        relative_risk, _, cumulative, cumulative_basis = likelihood.survival(coef)
        residual = -(expected := relative_risk * cumulative[likelihood.cell])
        residual[history.ended] += likelihood.event_terms(coef)[1]
        return (
            residual,
            expected,
            cumulative_basis.astype(np.float32)[likelihood.cell].T
            * relative_risk.astype(np.float32),
        )

    def add_to(self, model: Any) -> None:
        """Add the coefficients, at their learned scales, and the likelihood to a PyMC model."""
        import pymc as pm
        import pytensor.tensor as pt

        mode, (loans, survived, ended, weight) = self.mode, self.history
        model.add_coord(dim := f"{self.name}_term", self.labels)
        prior = mode.prior_mean / self.term_scales, mode.prior_precision**-0.5 / self.term_scales
        variable = pm.Normal(f"{self.name}_coef", *prior, dims=dim)
        coef, (cohorts, periods, width) = self.term_scales * variable, self.basis.shape
        relative_risk = pt.exp(coef[:-width] @ np.vstack(loans.terms))
        baseline = pt.exp(self.basis.reshape(-1, width) @ coef[-width:]).reshape((cohorts, periods))
        cumulative = pt.concatenate([pt.zeros((cohorts, 1)), baseline.cumsum(axis=1)], axis=1)
        last_rate = relative_risk[ended] * baseline[loans.cohort[ended], survived[ended]]
        exposure = weight @ (relative_risk * cumulative[loans.cohort, survived])
        pm.Potential(self.name, weight[ended] @ pt.log1mexp(-last_rate) - exposure)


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

    def log_rate_derivatives(self) -> tuple[Floats, Floats]:
        """Return the derivative of the chance of going bad in each period's log m, by cause."""
        later = self.bad.sum(axis=-1, keepdims=True) - self.bad.cumsum(axis=-1)
        return self.rates[0] * (self.alive - self.bad - later), -self.rates[1] * later


def fit_cause(
    history: History, basis: Floats, prior: CoefficientPrior, unit: Ints, units: int
) -> tuple[Mode, Floats]:
    """Return the mode, with its scales learned, and each unit's part of the gradient there."""
    pilot = pilot_mode(history, basis, prior) if len(history.weight) > 4 * _PILOT_LOANS else None
    likelihood = _HazardLikelihood(history, basis)
    mode = newton_with_scales(likelihood.expand, prior, pilot)
    return mode, likelihood.unit_gradients(mode.point, unit, units)


def pilot_mode(history: History, basis: Floats, prior: CoefficientPrior) -> Mode:
    """Return the mode on a sample of the loans, or on all of them if they are few."""
    subsample = history.take(subsample_rows(np.arange(len(history.weight)), _PILOT_LOANS))
    return newton_with_scales(_HazardLikelihood(subsample, basis).expand, prior)


class _HazardLikelihood:
    """The log likelihood Σ w·(ended·log(1 − exp(−m)) − Σ m over the periods survived)."""

    def __init__(self, history: History, basis: Floats) -> None:
        self.history, self.basis = history, basis
        self.cell = history.loans.cohort * (basis.shape[1] + 1) + history.survived
        self.last = history.take(np.flatnonzero(history.ended))
        at_end = basis[self.last.loans.cohort, self.last.survived]
        self.events = [*self.last.loans.terms, at_end.T]

    def expand(self, coef: Floats) -> tuple[float, Floats, Callable[[], Floats]]:
        terms, weight = self.history.loans.terms, self.last.weight
        relative_risk, baseline, cumulative, cumulative_basis = self.survival(coef)
        rate, derivative = self.event_terms(coef)
        exposure, by_cell = (
            relative_risk * cumulative[self.cell],
            np.bincount(self.cell, relative_risk, len(cumulative)),
        )
        value = weight @ np.log(-np.expm1(-rate)) - exposure.sum()
        gradient = weighted_sums(self.events, weight * derivative)
        gradient -= np.r_[weighted_sums(terms, exposure), by_cell @ cumulative_basis]

        def information() -> Floats:
            at_risk = by_cell.reshape(len(baseline), -1)[:, :0:-1].cumsum(axis=1)[:, ::-1]
            flat = self.basis.reshape(baseline.size, -1).T
            matrix = block_diag(gram(terms, exposure), gram([flat], (at_risk * baseline).ravel()))
            cross_terms = (
                group_sums(terms, relative_risk, self.cell, len(cumulative)).T @ cumulative_basis
            )
            (
                matrix[: len(cross_terms), len(cross_terms) :],
                matrix[len(cross_terms) :, : len(cross_terms)],
            ) = (
                cross_terms,
                cross_terms.T,
            )
            return matrix + gram(self.events, weight * derivative * (rate + derivative - 1).clip(0))

        return float(value), gradient, information

    def unit_gradients(self, coef: Floats, unit: Ints, units: int) -> Floats:
        relative_risk, _, cumulative, cumulative_basis = self.survival(coef)
        of_terms = group_sums(
            self.history.loans.terms, relative_risk * cumulative[self.cell], unit, units
        )
        of_basis = [
            np.bincount(unit, relative_risk * column[self.cell], units)
            for column in cumulative_basis.T
        ]
        event_gradient = self.last.weight * self.event_terms(coef)[1]
        of_events = group_sums(self.events, event_gradient, unit[self.history.ended], units)
        return of_events - np.c_[of_terms, np.transpose(of_basis)]

    def survival(self, coef: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return w·exp(β·x) by loan, and the baseline exp(α·b) as (cohort, period).

        Also return the cumulative sums of the baseline, and of b times it, for each cell. A cell is
        a cohort and a number of periods survived.
        """
        width = self.basis.shape[2]
        relative_risk = self.history.weight * np.exp(
            linear_predictor(coef[:-width], self.history.loans.terms)
        )
        baseline = np.exp(self.basis @ coef[-width:])
        cumulative = np.pad(baseline.cumsum(axis=1), ((0, 0), (1, 0)))
        cumulative_basis = np.pad(
            (baseline[..., None] * self.basis).cumsum(axis=1), ((0, 0), (1, 0), (0, 0))
        )
        return relative_risk, baseline, cumulative.ravel(), cumulative_basis.reshape(-1, width)

    def event_terms(self, coef: Floats) -> tuple[Floats, Floats]:
        """Return m in the period in which each loan ended, and d log(1 − exp(−m)) / d log m."""
        rate = np.exp(linear_predictor(coef, self.events).clip(-50, 6))
        return rate, rate / np.expm1(rate)
