"""The fast path: a Laplace approximation for the coefficients, and γ from its quantiles."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from bayes_onesided._util.arrays import Floats, blocks, linear_predictor
from bayes_onesided.evidence.scan import Evidence, draw_selection
from bayes_onesided.inference import slice_sampling
from bayes_onesided.nuisance.regressions import (
    Regressions,
    approval_log_likelihood,
    outcome_log_likelihood,
)
from bayes_onesided.regression.log_likelihood import LogLikelihood
from bayes_onesided.regression.scales import draw_scales
from bayes_onesided.specification.likelihood import Draws, Likelihood, Rows, approval_logp
from bayes_onesided.specification.spec import Specification

_CHECKED_DRAWS, _CHECKED_CELLS = 48, 2_000_000
_MAX_MISFIT = 0.5


class Approximation(NamedTuple):
    """Draws, their misfit, whether they were `corrected`, and any reasons to use NUTS."""

    draws: Draws
    misfit: float
    corrected: bool
    problems: tuple[str, ...]


def approximate(
    spec: Specification,
    regressions: Regressions,
    evidence: Sequence[Evidence],
    count: int,
    rng: np.random.Generator,
    *,
    correct: bool,
) -> Approximation:
    """Draw the coefficients from N(mode, H⁻¹), where H is minus the Hessian of the log posterior.

    The misfit is the root mean square, over a few draws, of the true log posterior less its
    quadratic approximation, divided by the root of the number of coefficients. If it is large and
    we may `correct` the draws, slice sampling moves them, and the misfit is then its density's.
    """
    modes = regressions.outcome, regressions.approval
    centre = np.concatenate([mode.point for mode in modes])
    noise = rng.standard_normal((count, len(centre)))
    coef = centre + solve_triangular(block_diag(*(mode.cholesky for mode in modes)).T, noise.T).T
    draws = Draws(
        coef, draw_scales(spec.parameters, coef, rng), draw_selection(evidence, count, rng)
    )
    misfit, problems = _misfit(spec, regressions, coef, -(noise**2).sum(axis=1) / 2), []
    if corrected := correct and not misfit < _MAX_MISFIT:
        coef, log_density = _corrected(regressions, coef, rng)
        draws = Draws(coef, draw_scales(spec.parameters, coef, rng), draws.selection)
        misfit = _misfit(spec, regressions, coef, log_density)
    if not all(mode.converged for mode in modes):
        problems.append("Newton's method did not settle")
    if not misfit < _MAX_MISFIT:
        problems.append(f"the coefficients' posterior is far from normal (misfit {misfit:.2g})")
    return Approximation(draws, misfit, corrected, tuple(problems))


def _corrected(
    regressions: Regressions, coef: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Correct each regression's coefficients. Return them, with their log density."""
    likelihood, rows = regressions.likelihood, regressions.rows
    outcome, outcome_density = slice_sampling.corrected(
        LogLikelihood(partial(outcome_log_likelihood, likelihood), rows),
        partial(_pointwise_outcome, likelihood),
        regressions.outcome,
        coef[:, likelihood.outcome_span],
        rng,
    )
    approval, approval_density = slice_sampling.corrected(
        LogLikelihood(approval_log_likelihood, rows),
        _pointwise_approval,
        regressions.approval,
        coef[:, likelihood.approval_span],
        rng,
    )
    return np.hstack([outcome, approval]), outcome_density + approval_density


def _pointwise_outcome(likelihood: Likelihood, coef: Floats, rows: Rows) -> Floats:
    logp = likelihood.outcome_law(coef, rows).logp(rows.encoded)
    return np.asarray(logp * (rows.weight * rows.in_outcome_regression))


def _pointwise_approval(coef: Floats, rows: Rows) -> Floats:
    logp = approval_logp(rows.approved, linear_predictor(coef, (rows.approval, rows.shadow)))
    return np.asarray(logp * (rows.weight * rows.in_approval_regression))


def _misfit(
    spec: Specification, regressions: Regressions, coef: Floats, log_density: Floats
) -> float:
    """Compare the log posterior of a few draws with the `log_density` that drew them."""
    modes = regressions.outcome, regressions.approval
    checked = slice(int(np.clip(_CHECKED_CELLS // len(spec.rows), 2, _CHECKED_DRAWS)))
    centre = np.concatenate([mode.point for mode in modes])
    precision = np.concatenate([mode.prior_precision for mode in modes])
    exact = _log_posterior(spec, regressions.rows, np.vstack([centre, coef[checked]]), precision)
    errors = exact[1:] - exact[0] - log_density[checked]
    return float(np.sqrt(np.mean(errors**2) / len(centre)))


@np.errstate(all="ignore")
def _log_posterior(spec: Specification, rows: Rows, coef: Floats, precision: Floats) -> Floats:
    terms = (
        spec.likelihood.pointwise_log_likelihood(coef, rows[b]).sum(axis=1)
        for b in blocks(len(rows))
    )
    return np.asarray(sum(terms) - (coef - spec.parameters.prior.mean) ** 2 @ precision / 2)
