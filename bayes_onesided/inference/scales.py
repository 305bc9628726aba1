"""The smooths' scales on the fast path, where the likelihood is taken to be quadratic."""

import numpy as np
from scipy.special import softmax

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.specification.parameters import Parameters

_GRID = np.geomspace(1e-3, 20, 160)


def match_scales(
    groups: Ints, prior_scale: float, scales: Floats, mean: Floats, covariance: Floats
) -> Floats:
    """Return the fixed scales that best stand in for averaging over them.

    `mean` and `covariance` are the posterior's under the present `scales`. Each new scale gives
    its term the posterior mean square that it has under the half-normal prior. Unlike the
    scale of greatest evidence, it does not fall to zero when the data say little.
    """
    grid, matched = _GRID * prior_scale, scales.copy()
    for group in np.unique(groups[groups >= 0]):
        scale, members = scales[group], np.flatnonzero(groups == group)
        variances, rotation = np.linalg.eigh(covariance[np.ix_(members, members)])
        # What the data alone say, along directions in which it is independent.
        precision = np.maximum(1 / variances - scale**-2, 0)
        pull = rotation.T @ mean[members] / variances
        variance = 1 / (precision + grid[:, None] ** -2)
        evidence = 0.5 * (pull**2 * variance + np.log(variance / grid[:, None] ** 2)).sum(axis=1)
        square = (variance + (pull * variance) ** 2).sum(axis=1)
        matched[group] = np.interp(softmax(evidence + _log_prior()) @ square, square, grid)
    return matched


def draw_scales(parameters: Parameters, coef: Floats, rng: np.random.Generator) -> Floats:
    """Draw each scale from its exact posterior given the drawn coefficients."""
    grid = _GRID * parameters.priors.smooth_scale
    scales = np.empty((len(coef), len(parameters.smooths)))
    for group in range(scales.shape[1]):
        members = coef[:, parameters.group == group]
        square = (members**2).sum(axis=1, keepdims=True)
        log_mass = _log_prior() - members.shape[1] * np.log(grid) - 0.5 * square / grid**2
        below = softmax(log_mass, axis=1).cumsum(axis=1)
        cell = (rng.random((len(coef), 1)) > below[:, :-1]).sum(axis=1)
        scales[:, group] = grid[cell] * (grid[1] / grid[0]) ** rng.uniform(-0.5, 0.5, len(coef))
    return scales


def _log_prior() -> Floats:
    """The half-normal prior's mass at each point of the geometric grid."""
    return np.log(_GRID) - 0.5 * _GRID**2
