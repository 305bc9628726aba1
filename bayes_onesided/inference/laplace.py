"""The fast path: a Laplace approximation for the coefficients, and γ from its quantiles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from bayes_onesided._util.arrays import Floats, blocks
from bayes_onesided.evidence.scan import Evidence, draw_selection
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.regression.scales import draw_scales
from bayes_onesided.specification.likelihood import Draws, Rows
from bayes_onesided.specification.spec import Specification

_CHECKED_DRAWS, _CHECKED_CELLS = 48, 2_000_000
_MAX_MISFIT = 0.5


class Approximation(NamedTuple):
    """Draws, how far the coefficients' posterior is from normal, and reasons to use NUTS."""

    draws: Draws
    misfit: float
    problems: tuple[str, ...]


def approximate(
    spec: Specification,
    regressions: Regressions,
    evidence: Sequence[Evidence],
    count: int,
    rng: np.random.Generator,
) -> Approximation:
    """Draw the coefficients from N(mode, H⁻¹), where H is minus the Hessian of the log posterior.

    The misfit is the root mean square, over a few draws, of the true log posterior less its
    quadratic approximation, divided by the root of the number of coefficients.
    """
    modes = regressions.outcome, regressions.approval
    centre = np.concatenate([mode.point for mode in modes])
    noise = rng.standard_normal((count, len(centre)))
    coef = centre + solve_triangular(block_diag(*(mode.cholesky for mode in modes)).T, noise.T).T
    draws = Draws(
        coef, draw_scales(spec.parameters, coef, rng), draw_selection(evidence, count, rng)
    )
    checked = slice(int(np.clip(_CHECKED_CELLS // len(spec.rows), 2, _CHECKED_DRAWS)))
    precision = np.concatenate([mode.prior_precision for mode in modes])
    log_density = _log_posterior(
        spec, regressions.rows, np.vstack([centre, coef[checked]]), precision
    )
    errors = log_density[1:] - log_density[0] + (noise[checked] ** 2).sum(axis=1) / 2
    misfit, problems = float(np.sqrt(np.mean(errors**2) / len(centre))), []
    if not all(mode.converged for mode in modes):
        problems.append("Newton's method did not settle")
    if not misfit < _MAX_MISFIT:
        problems.append(f"the coefficients' posterior is far from normal (misfit {misfit:.2g})")
    return Approximation(draws, misfit, tuple(problems))


@np.errstate(all="ignore")
def _log_posterior(spec: Specification, rows: Rows, coef: Floats, precision: Floats) -> Floats:
    terms = (
        spec.likelihood.pointwise_log_likelihood(coef, rows[b]).sum(axis=1)
        for b in blocks(len(rows))
    )
    return np.asarray(sum(terms) - (coef - spec.parameters.prior.mean) ** 2 @ precision / 2)
