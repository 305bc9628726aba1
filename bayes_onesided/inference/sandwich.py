"""The sandwich correction of the draws, for error that the likelihood cannot see."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag, eigh, solve_triangular

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.seeds import effective_count
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.spec import Specification

_FAR = 100.0  # A standardised coefficient that moves this far changes any term that reads it.


def is_needed(spec: Specification) -> bool:
    roles = spec.table.roles
    return any(role is not None for role in (roles.weights, roles.cluster, roles.duration))


def stretched(
    model: Regressions,
    coef: Floats,
    rng: np.random.Generator,
    added: Callable[[int, Floats], float] | None = None,
) -> Floats:
    """Stretch draws of the coefficients from covariance H⁻¹ to the regressions' sandwich Σ.

    `added` is the log density of the user's terms, as `Additions.on_coefficients` gives it. Their
    precision T is known, as a prior's is, so the stretch is then from (H + T)⁻¹ to

        (H + T)⁻¹·(H·Σ·H + T)·(H + T)⁻¹

    γ needs no stretch, since the statistics behind its evidence have such errors already.
    """
    centre, factor = coef.mean(axis=0), block_diag(model.outcome.cholesky, model.approval.cholesky)
    covariance = block_diag(*model.covariances)
    if added:
        precision = factor @ factor.T
        of_terms = _added_precision(added, coef, np.linalg.inv(precision))
        factor, bread = (
            np.linalg.cholesky(precision + of_terms),
            np.linalg.inv(precision + of_terms),
        )
        covariance = bread @ (precision @ covariance @ precision + of_terms) @ bread
    variances, axes = np.linalg.eigh(factor.T @ covariance @ factor)
    whitened = (coef - centre) @ factor @ (axes * np.sqrt(variances.clip(0))) @ axes.T
    if model.clustered:
        freedom = max(2.0, effective_count(model.rows.resampling_unit, model.rows.weight) - 1)
        whitened *= np.sqrt(freedom / rng.chisquare(freedom, (len(coef), 1)))
    moved = np.asarray(centre + solve_triangular(factor.T, whitened.T).T)
    if added:  # A draw stays where it was if the stretch would take it past a hard bound.
        barred = [added(i, draw) == -np.inf for i, draw in enumerate(moved)]
        moved[barred] = coef[barred]
    return moved


def _added_precision(
    added: Callable[[int, Floats], float], coef: Floats, covariance: Floats
) -> Floats:
    """Return T: how far the draws' precision exceeds that of a posterior without the user's terms.

    It is measured on the coefficients that the terms read, so it serves for a bound as well, whose
    Hessian is zero. `covariance` is H⁻¹.
    """
    at_draw, steps = added(0, coef[0]), _FAR * np.eye(coef.shape[1])
    read = np.flatnonzero(
        [any(added(0, coef[0] + sign * step) != at_draw for sign in (1, -1)) for step in steps]
    )
    precision, block = 0 * covariance, np.ix_(read, read)
    if len(read):
        ratios, axes = eigh(np.atleast_2d(np.cov(coef[:, read].T)), covariance[block])
        precision[block] = (axes * (1 / ratios.clip(1e-10, 1) - 1)) @ axes.T
    return precision
