"""Some loans still run, and their chance of going bad follows from their age."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from bayes_onesided._util.arrays import Floats, Ints, Stack, blocks, gram, linear_predictor
from bayes_onesided._util.display import SAMPLE_DIMS
from bayes_onesided.followup.fitting import Hazards, fit_hazards
from bayes_onesided.followup.hazards import Loans, Paths, at_risk
from bayes_onesided.followup.interface import Errors, FollowedRows, Influence
from bayes_onesided.followup.matured import stage_chance
from bayes_onesided.followup.pending import CompactGradient, PendingOutcomes
from bayes_onesided.regression.newton import Mode
from bayes_onesided.regression.small_tree import small_tree
from bayes_onesided.specification.likelihood import Rows
from bayes_onesided.specification.parameters import CoefficientPrior
from bayes_onesided.specification.spec import Specification

# The most by which a martingale residual is scaled up. Beyond it, the noise that the residual
# adds would outweigh the bias that it removes.
_MAX_RESIDUAL_SCALE = 4.0


def follow_running(spec: Specification, prior: CoefficientPrior) -> FollowedRows:
    """Fit the hazards. Every loan then counts as seen, and a running one holds its chance."""
    rows, durations = spec.rows, spec.table.durations
    assert durations is not None
    hazards = fit_hazards(spec, durations, prior)
    loans, exposure = hazards.design.of_book(spec), durations.exposure
    running = np.flatnonzero(durations.running)
    running = running[np.argsort(loans.cohort[running], kind="stable")]
    bad_chance, risk_passed = np.zeros(len(rows)), np.ones(len(rows))
    defaults_to_come, sign = 0 * hazards.defaults_to_come, 2 * durations.bad - 1

    def follow(block: Ints) -> Floats:
        """Fill in the figures of a block of running loans, and return their gradient."""
        block_loans = loans.take(block)
        default, repayment = hazards.rates(hazards.mode, block_loans)
        paths = Paths.of(default, repayment, block_loans.horizon, exposure[block])
        bad_chance[block] = chance = paths.bad.sum(axis=1).clip(1e-9, 1 - 1e-9)
        lifetime = (default * at_risk(block_loans.horizon, default.shape[1])).sum(axis=1)
        risk_passed[block] = (1 - paths.rates[0].sum(axis=1) / lifetime).clip(0)
        defaults_to_come[:] += rows.weight[block] @ paths.bad
        return _bad_chance_gradient(hazards, block_loans, paths) * (sign / (chance * (1 - chance)))

    width = len(hazards.influential) - sum(map(len, rows.outcome_terms)) + 1
    by_block = (follow(running[positions]) for positions in hazards.blocks(len(running)))
    gradient = CompactGradient.of(running, by_block, (width, len(rows)))
    log_odds = np.zeros(len(rows))
    log_odds[running] = sign * logit(bad_chance[running])
    future_exposure = sign * gradient.level * bad_chance * (1 - bad_chance)
    correction = _residual_correction(spec, hazards, future_exposure, sign)
    outcomes = PendingOutcomes(
        durations.running.astype(float), log_odds, risk_passed, gradient, *correction
    )
    expected = np.where(durations.running, expit(log_odds), rows.targets[0])[None]
    booking, take_up = stage_chance(rows, "booked", "offered", prior)
    return FollowedRows(
        replace(rows, seen=rows.booked, targets=expected, encoded=expected),
        booking,
        np.ones(len(rows)),
        take_up,
        outcomes,
        Running(replace(hazards, defaults_to_come=defaults_to_come)),
    )


@dataclass(frozen=True, eq=False)
class Running:
    """The `FollowUp` of a book with running loans. Its rows carry `PendingOutcomes`."""

    hazards: Hazards

    def statistic_errors(self, rows: Any, influence: Influence, clustered: bool) -> Errors:
        """Add to each unit's own error that which reaches the total through the hazards.

        By the delta method that is the unit's influence on the hazards' coefficients, times the
        total's gradient in them.
        """
        assert influence.derivative is not None
        gradient = rows.outcomes.log_odds_gradient.summed(rows, influence.derivative)
        errors = self.hazards.influence[:, self.hazards.influential] @ gradient
        by_unit, by_prior = np.split(errors, [self.hazards.units])
        by_unit = by_unit + np.bincount(rows.resampling_unit, influence.by_row, len(by_unit))
        return Errors(by_unit, np.arange(len(by_unit)), float(by_prior @ by_prior))

    def law_covariance(self, rows: Any, law: Mode) -> Floats:
        """Return the covariance that the law lacks, as it took running loans' chances for outcomes.

            V·(Σ w²·q(1 − q)·xxᵀ + JΣJᵀ)·V

        V is the law's own covariance, q a loan's chance, Σ the hazards' covariance, and J the
        derivative of the law's gradient with respect to the hazards' coefficients.
        """
        bernoulli, jacobian = np.zeros(()), np.zeros(())
        if not len(running := np.flatnonzero(rows.outcomes.running)):
            return np.zeros_like(law.covariance)
        for block in (rows[running[positions]] for positions in blocks(len(running))):
            terms = np.vstack([*block.outcome_terms, 1 - block.judged])[: len(law.point)]
            variance = block.in_outcome_regression * block.targets[0] * (1 - block.targets[0])
            bernoulli = bernoulli + gram([terms], block.weight**2 * variance)
            hazard_terms = np.vstack(log_odds_terms(block))
            jacobian = jacobian + (terms * (block.weight * variance)) @ hazard_terms.T
        errors = jacobian @ self.hazards.influence[:, self.hazards.influential].T
        return law.covariance @ (bernoulli + errors @ errors.T) @ law.covariance

    def follow_up_share(self, spec: Specification, rows: Rows, followed: FollowedRows) -> Floats:
        columns, risk_passed = spec.linear_terms(rows, timed=False), followed.outcomes.risk_passed
        return small_tree(columns, rows.approved * rows.seen, risk_passed, min_samples_leaf=20)[0]

    def draw(
        self, perturbation: Callable[[Floats], Floats], count: int, rng: np.random.Generator
    ) -> Floats:
        """Take one Newton step from the mode under each draw's bootstrap weights.

        The same loans are behind the hazards and ψ, so the two must move together.
        """
        by_unit, by_prior = np.split(self.hazards.influence, [self.hazards.units])
        noise = rng.standard_normal((count, len(by_prior)))
        return self.hazards.mode + perturbation(by_unit) + noise @ by_prior

    def predictors(self, coef: Floats) -> list[tuple[Floats, Callable[[Any], Stack]]]:
        """Return the shift in a running loan's log odds, and that in its residual correction."""
        deviation = (coef - self.hazards.mode)[:, self.hazards.influential]
        of_default = deviation[:, : len(self.hazards.default.labels)]
        return [(deviation, log_odds_terms), (of_default, _correction_terms)]

    def pending_chances(self, rows: Any, coef: Floats, selection: Floats) -> tuple[Ints, Floats]:
        running, deviation = np.flatnonzero(rows.outcomes.running), self.predictors(coef)[0][0]
        chances = np.empty((len(coef), len(running)))
        for positions in blocks(len(running)):
            block = rows[running[positions]]
            shift = linear_predictor(deviation, log_odds_terms(block))
            chances[:, positions] = block.outcomes.chance(block, selection[:, block.stratum], shift)
        return running, chances.clip(0, 1)

    def labelled_draws(self, coef: Floats) -> xr.Dataset:
        draws = xr.Dataset()
        for cause, cause_coef in zip(self.hazards.causes, self.hazards.split(coef), strict=True):
            draws.coords[dim := f"{cause.name}_term"] = cause.labels
            draws[f"{cause.name}_coef"] = (*SAMPLE_DIMS, dim), cause_coef / cause.term_scales
        return draws

    def add_to_model(self, model: Any) -> None:
        for cause in self.hazards.causes:
            cause.add_to(model)


def log_odds_terms(rows: Any) -> Stack:
    """Return the gradient of each loan's log odds in `Hazards.influential`, as (term, row)."""
    return list(rows.outcomes.log_odds_gradient.expanded(rows))


def _correction_terms(rows: Any) -> Stack:
    return list(rows.outcomes.correction_gradient.expanded(rows))


def _residual_correction(
    spec: Specification, hazards: Hazards, future_exposure: Floats, sign: int
) -> tuple[Floats, CompactGradient]:
    """Scale each loan's martingale residual so that it stands for the residuals still to come.

    A policy may know what the hazards do not. If its loans default 1 + ε times as often as the
    hazards say, their residuals add up to ε·Σ m, and the forecast lacks ε·Σ `future_exposure`.
    So each residual is scaled by the ratio of those sums, and most in the vintages that have the
    most ahead of them. Returns the correction as (row,), and its gradient.
    """
    rows, period = spec.rows, spec.table.period
    fitted = hazards.fitted
    residual, expected, age_gradient = hazards.default.martingale_residuals()
    vintage = period.codes[fitted] if period else np.zeros(len(fitted), dtype=int)
    past, future = (
        np.bincount(vintage, rows.weight[fitted] * x) for x in (expected, future_exposure[fitted])
    )
    share_ahead = future / (past + future + 1e-300)
    scale = share_ahead * future.sum() / (share_ahead @ past + 1e-300)
    scale = sign * np.minimum(scale, _MAX_RESIDUAL_SCALE)[vintage]
    loan_terms = hazards.default.history.loans.terms[-1]
    by_block = (
        -scale[b] * np.vstack([expected[b], loan_terms[:, b] * expected[b], age_gradient[:, b]])
        for b in blocks(len(fitted))
    )
    shape = 1 + len(loan_terms) + len(age_gradient), len(rows)
    gradient = CompactGradient.of(fitted, by_block, shape)
    return np.bincount(fitted, scale * residual, len(rows)).astype(float), gradient


def _bad_chance_gradient(hazards: Hazards, loans: Loans, paths: Paths) -> Floats:
    """Return the gradient of the chance of going bad, in the order of a `CompactGradient`."""
    parts = []
    for cause, by_period in zip(hazards.causes, paths.log_rate_derivatives(), strict=True):
        level, of_age = by_period.sum(axis=1), cause.age_terms.sums(by_period, loans)
        parts += [level[None], *[loans.terms[-1] * level] * (cause is hazards.default), of_age]
    return np.vstack(parts)
