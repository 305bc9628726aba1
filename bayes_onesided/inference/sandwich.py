"""The sandwich correction of the draws, for error that the likelihood cannot see."""

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.seeds import effective_count
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.spec import Specification


def is_needed(spec: Specification) -> bool:
    roles = spec.table.roles
    return any(role is not None for role in (roles.weights, roles.cluster, roles.duration))


def stretched(model: Regressions, coef: Floats, rng: np.random.Generator) -> Floats:
    """Stretch draws of the coefficients from covariance H⁻¹ to the regressions' sandwich.

    γ needs no stretch, since the statistics behind its evidence have such errors already.
    """
    centre, factor = coef.mean(axis=0), block_diag(model.outcome.cholesky, model.approval.cholesky)
    variances, axes = np.linalg.eigh(factor.T @ block_diag(*model.covariances) @ factor)
    whitened = (coef - centre) @ factor @ (axes * np.sqrt(variances.clip(0))) @ axes.T
    if model.clustered:
        freedom = max(2.0, effective_count(model.rows.resampling_unit, model.rows.weight) - 1)
        whitened *= np.sqrt(freedom / rng.chisquare(freedom, (len(coef), 1)))
    return np.asarray(centre + solve_triangular(factor.T, whitened.T).T)
