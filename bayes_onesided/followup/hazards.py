"""Default and early repayment as competing discrete-time hazards.

In period t, a loan that still runs defaults with chance 1 − exp(−m₁), and if it does not, is
repaid with chance 1 − exp(−m₂). For each cause the rate m is log-linear,

    log m = β·x + α·b(cohort, t) + zᵀΘ·r(t)

where x are the loan's terms. A cohort is a vintage's loans in one band of risk, and b holds a
curve over age, how that differs with risk, and shocks by calendar period. z are the few terms
whose effect varies with age, along the ramps r. Arrays with a cell for each loan and period exist
only for a block of loans at a time.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import (
    Bools,
    Floats,
    Ints,
    Stack,
    blocks,
    gram,
    group_sums,
    hessian_dtype,
    linear_predictor,
    take_rows,
    weighted_sums,
)
from bayes_onesided.regression.newton import Mode, newton_with_scales
from bayes_onesided.specification.parameters import CoefficientPrior
from bayes_onesided.specification.targets import subsample_rows

BLOCK_CELLS = 100_000  # loans times periods that are held in memory at once
_PILOT_LOANS = 20_000  # The search on a long book starts from the mode on this many.
_MAX_LOG_RATE = 4.0


class Loans(NamedTuple):
    """Loans as the hazards read them: x and z as (term, loan), a row of b, and a horizon."""

    terms: Stack
    timing_terms: Floats
    cohort: Ints
    horizon: Ints

    def take(self, rows: slice | Ints) -> "Loans":
        terms = [take_rows(m, rows) for m in self.terms]
        return Loans(terms, self.timing_terms[:, rows], self.cohort[rows], self.horizon[rows])

    def runs(self) -> Iterator[tuple[int, slice]]:
        """Yield each run of loans of one cohort. There are few if the loans are sorted by it."""
        edges = np.r_[0, np.flatnonzero(np.diff(self.cohort)) + 1, len(self.cohort)].tolist()
        return ((int(self.cohort[a]), slice(a, b)) for a, b in pairwise(edges) if a < b)


class History(NamedTuple):
    """For one cause: the periods that each loan `survived`, and whether the next one `ended` it.

    A loan that still runs may have survived a fraction of its last period.
    """

    loans: Loans
    survived: Floats
    ended: Bools
    weight: Floats

    def take(self, rows: slice | Ints) -> "History":
        return History(self.loans.take(rows), *(part[rows] for part in self[1:]))  # type: ignore[arg-type]


class AgeTerms(NamedTuple):
    """The terms that change as a loan ages. Their coefficients, α and then Θ, follow β.

    `basis` is b as (cohort, period, term), and `ramps` is r as (period, ramp).
    """

    basis: Floats
    ramps: Floats

    def rates(self, coef: Floats, loans: Loans) -> Floats:
        """Return m as (draw, loan, period). `coef` need not have an axis of draws."""
        z, width = loans.timing_terms, sum(map(len, loans.terms))
        beta, alpha, theta = np.split(coef, [width, width + self.basis.shape[2]], axis=-1)
        present, cohort = np.unique(loans.cohort, return_inverse=True)
        log_baseline = np.tensordot(alpha, self.basis[present], (-1, -1))
        log_risk = linear_predictor(beta, loans.terms)[..., None]
        if not theta.size:
            return np.asarray(np.exp(log_baseline).take(cohort, axis=-2) * np.exp(log_risk))
        log_rate = z.T @ (theta.reshape(*theta.shape[:-1], len(z), -1) @ self.ramps.T)
        log_rate += log_baseline.take(cohort, axis=-2)
        log_rate += log_risk
        return np.asarray(np.exp(log_rate, out=log_rate))

    def sums(self, by_period: Floats, loans: Loans) -> Floats:
        """Return Σₜ `by_period`·∂log m/∂(α, Θ), as (term, loan). `by_period` is (loan, period)."""
        (basis, ramps), z = self.up_to(by_period.shape[1]), loans.timing_terms
        width = basis.shape[2]
        sums = np.empty((width + len(z) * ramps.shape[1], len(by_period)))
        for cohort, run in loans.runs():
            np.matmul(basis[cohort].T, by_period[run].T, out=sums[:width, run])
        sums[width:] = _products(z, ramps.T @ by_period.T)
        return sums

    def up_to(self, periods: int) -> "AgeTerms":
        return AgeTerms(self.basis[:, :periods], self.ramps[:periods])

    def at(self, loans: Loans, period: Ints) -> Floats:
        """Return ∂log m/∂(α, Θ) in one period of each loan, counted from 0, as (term, loan)."""
        of_ramps = _products(loans.timing_terms, self.ramps[period].T)
        return np.vstack([self.basis[loans.cohort, period].T, of_ramps])


@dataclass(frozen=True, eq=False)
class Cause:
    """One cause's hazard, whose coefficients are (β, α, Θ).

    `unit_gradients` are each bootstrap unit's part of the gradient at the mode, as (unit, term). A
    coefficient over its entry of `term_scales` is in the user's units.
    """

    name: str
    labels: list[str]
    term_scales: Floats
    age_terms: AgeTerms
    history: History
    mode: Mode
    unit_gradients: Floats

    def rates(self, coef: Floats, loans: Loans) -> Floats:
        """Return m as (draw, loan, period), capped where an end is certain anyway."""
        return np.minimum(self.age_terms.rates(coef, loans), np.exp(_MAX_LOG_RATE))

    def martingale_residuals(self) -> tuple[Floats, Floats, Floats]:
        """Return each fitted loan's martingale residual, which is its events less those expected.

        Also return the expected number Σ m as (loan,), and its gradient in (α, Θ) as (term, loan).
        """
        history, coef = self.history, self.mode.point
        likelihood = _HazardLikelihood(
            history._replace(weight=np.ones(len(history.weight))), self.age_terms
        )
        expected, gradient = [], []
        for _, loans, exposure in likelihood.exposures(coef):
            expected.append(exposure.sum(axis=1))
            gradient.append(self.age_terms.sums(exposure, loans).astype(np.float32))
        residual = -np.concatenate(expected)
        residual[history.ended] += likelihood.event_terms(coef)[1]
        return residual, np.concatenate(expected), np.hstack(gradient)

    def add_to(self, model: Any) -> None:
        """Add the coefficients, at their learned scales, and the likelihood to a PyMC model."""
        import pymc as pm
        import pytensor.tensor as pt

        mode, (loans, survived, _, weight) = self.mode, self.history
        model.add_coord(dim := f"{self.name}_term", self.labels)
        prior = mode.prior_mean / self.term_scales, mode.prior_precision**-0.5 / self.term_scales
        coef = self.term_scales * pm.Normal(f"{self.name}_coef", *prior, dims=dim)
        (basis, ramps), terms, z = self.age_terms, np.vstack(loans.terms), loans.timing_terms
        (cohorts, periods, width), start = basis.shape, len(terms)
        log_baseline = basis.reshape(-1, width) @ coef[start : start + width]
        log_rate = log_baseline.reshape((cohorts, periods))[loans.cohort]
        if len(z) and ramps.size:
            log_rate += z.T @ (coef[start + width :].reshape((len(z), -1)) @ ramps.T)
        cumulative = (pt.exp(log_rate) * at_risk(survived, periods)).sum(axis=1)
        exposure = weight @ (pt.exp(coef[:start] @ terms) * cumulative)
        likelihood = _HazardLikelihood(self.history, self.age_terms)
        last_rate = pt.exp(coef @ np.vstack(likelihood.events))
        pm.Potential(self.name, likelihood.event_weight @ pt.log1mexp(-last_rate) - exposure)


def at_risk(survived: Floats | Ints | int, periods: int) -> Floats:
    """Return the share of each period that each loan has lived through, as (loan, period)."""
    share = np.reshape(survived, (-1, 1)) - np.arange(periods, dtype=float)
    return np.asarray(share.clip(0, 1, out=share))


class Paths(NamedTuple):
    """The chances of going `bad`, and of ending `good`, in each period, as (..., loan, period).

    `rates` are the two causes' m, and `alive` is the chance of running at the period's start.
    """

    bad: Floats
    good: Floats
    alive: Floats
    rates: tuple[Floats, Floats]

    @classmethod
    def of(
        cls, default: Floats, repayment: Floats, horizon: Ints, age: Floats | Ints | int = 0
    ) -> "Paths":
        """Follow loans on from an `age` at which they run. All that reach the horizon are good."""
        period, last = np.arange(1, default.shape[-1] + 1), horizon[:, None]
        ahead = (1 - at_risk(age, len(period))) * (period <= last)
        default, repayment = default * ahead, repayment * (ahead * (period < last))
        both = default + repayment
        alive = np.exp(both - both.cumsum(axis=-1)) * (ahead > 0)
        bad = -alive * np.expm1(-default)
        good = (alive - bad) * np.where(period == last, 1.0, -np.expm1(-repayment))
        return cls(bad, good, alive, (default, repayment))

    def log_rate_derivatives(self, if_bad: Any = 1.0, if_good: Any = 0.0) -> tuple[Floats, Floats]:
        """Return the derivative of Σₜ (bad·`if_bad` + good·`if_good`) in each log m, by cause.

        By default that sum is the chance of going bad.
        """
        bad, good = self.bad * if_bad, self.good * if_good
        so_far = (bad + good).cumsum(axis=-1)
        later, survived = so_far[..., -1:] - so_far, self.alive - self.bad
        return (
            self.rates[0] * (survived * if_bad - good - later),
            self.rates[1] * ((survived - self.good) * if_good - later),
        )


def fit_cause(
    history: History, age_terms: AgeTerms, prior: CoefficientPrior, unit: Ints, units: int
) -> tuple[Mode, Floats]:
    """Return the mode, with its scales learned, and each unit's part of the gradient there."""
    rows = np.arange(len(history.weight))
    pilot = pilot_mode(history, rows, age_terms, prior) if len(rows) > 4 * _PILOT_LOANS else None
    likelihood = _HazardLikelihood(history, age_terms)
    mode = newton_with_scales(likelihood.expand, prior, pilot)
    return mode, likelihood.unit_gradients(mode.point, unit, units)


def pilot_mode(history: History, rows: Ints, age_terms: AgeTerms, prior: CoefficientPrior) -> Mode:
    """Return the mode on a sample of the `rows`, or on all of them if they are few."""
    rows = subsample_rows(rows, _PILOT_LOANS)
    subsample = history.take(rows[np.argsort(history.loans.cohort[rows], kind="stable")])
    return newton_with_scales(_HazardLikelihood(subsample, age_terms).expand, prior)


class _HazardLikelihood:
    """The log likelihood Σ w·(ended·log(1 − exp(−m)) − Σ m over the periods survived)."""

    def __init__(self, history: History, age_terms: AgeTerms) -> None:
        self.history, self.age_terms = history, age_terms
        last = history.take(np.flatnonzero(history.ended))
        self.events = [*last.loans.terms, age_terms.at(last.loans, last.survived.astype(int))]
        self.event_weight = last.weight

    def expand(self, coef: Floats) -> tuple[float, Floats, Callable[[], Floats]]:
        (basis, ramps), loans = self.age_terms, self.history.loans
        count = len(loans.timing_terms) * bool(ramps.size)
        expected = np.empty(len(loans.cohort))
        # Σ m and Σ z·m over each cohort's loans, and what the information needs of each loan.
        by_cohort = np.zeros((len(basis), 1 + count, len(ramps)))
        z_squares, cross = np.zeros((count**2, len(ramps))), np.zeros(())
        of_age, kind = np.zeros(()), hessian_dtype(len(expected))
        for block, part, exposure in self.exposures(coef):
            z = np.vstack([np.ones(len(exposure)), part.timing_terms[:count]])
            expected[block], periods = exposure.sum(axis=1), exposure.shape[1]
            for cohort, run in part.runs():
                by_cohort[cohort, :, :periods] += z[:, run] @ exposure[run]
            z_squares[:, :periods] += _products(z[1:], z[1:]) @ exposure
            sums = self.age_terms.sums(exposure, part)
            of_age, sums = of_age + sums.sum(axis=1), sums.astype(kind, copy=False)
            cross = cross + (np.vstack(part.terms, dtype=kind) @ sums.T).astype(float)
        rate, derivative = self.event_terms(coef)
        value = self.event_weight @ np.log(-np.expm1(-rate)) - expected.sum()
        gradient = weighted_sums(self.events, self.event_weight * derivative)
        gradient -= np.r_[weighted_sums(loans.terms, expected), of_age]

        def information() -> Floats:
            flat = basis.reshape(-1, basis.shape[2])
            alpha = gram([flat.T], by_cohort[:, 0].ravel())
            by_period = np.einsum("czt,ctb->ztb", by_cohort[:, 1:], basis, optimize=True)
            theta_alpha = (ramps.T @ by_period).reshape(-1, len(alpha))
            squares = z_squares.reshape(count, count, len(ramps))
            theta = np.einsum("yzt,tq,tr->yqzr", squares, ramps, ramps)
            theta = theta.reshape(len(theta_alpha), len(theta_alpha))
            in_age = np.block([[alpha, theta_alpha.T], [theta_alpha, theta]])
            matrix = np.block([[gram(loans.terms, expected), cross], [cross.T, in_age]])
            curvature = derivative * (rate + derivative - 1).clip(0)
            return matrix + gram(self.events, self.event_weight * curvature)

        return float(value), gradient, information

    def unit_gradients(self, coef: Floats, unit: Ints, units: int) -> Floats:
        event_gradient = self.event_weight * self.event_terms(coef)[1]
        total = group_sums(self.events, event_gradient, unit[self.history.ended], units)
        total = np.array(total.T, dtype=float, order="C")
        for block, loans, exposure in self.exposures(coef):
            expected = exposure.sum(axis=1)
            of_terms = (column * expected for terms in loans.terms for column in terms)
            gradients = chain(of_terms, self.age_terms.sums(exposure, loans))
            for of_units, gradient in zip(total, gradients, strict=True):
                of_units -= np.bincount(unit[block], gradient, units)
        return total.T

    def exposures(self, coef: Floats) -> Iterator[tuple[slice, Loans, Floats]]:
        """Yield blocks of loans, with w·m times the share of each period that was survived."""
        for block in blocks(len(self.history.weight), BLOCK_CELLS // len(self.age_terms.ramps)):
            loans, survived, _, weight = self.history.take(block)
            periods = int(np.ceil(survived.max()))
            exposure = self.age_terms.up_to(periods).rates(coef, loans)
            exposure *= at_risk(survived, periods)
            exposure *= weight[:, None]
            yield block, loans, exposure

    def event_terms(self, coef: Floats) -> tuple[Floats, Floats]:
        """Return m in the period in which each loan ended, and d log(1 − exp(−m)) / d log m."""
        rate = np.exp(linear_predictor(coef, self.events).clip(-50, 6))
        return rate, rate / np.expm1(rate)


def _products(left: Floats, right: Floats) -> Floats:
    """Return each row of `left` times each row of `right`."""
    return (left[:, None] * right).reshape(len(left) * len(right), left.shape[1])
