"""The prior scales of the smooths on the fast path, where the likelihood is taken as quadratic."""

from collections.abc import Iterator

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
    for group, mass, sum_of_squares in _posteriors(groups, grid, scales, mean, covariance):
        matched[group] = np.interp(mass @ sum_of_squares, sum_of_squares, grid)
    return matched


def typical_scales(
    groups: Ints, prior_scale: float, scales: Floats, mean: Floats, covariance: Floats
) -> Floats:
    """Return each scale's posterior geometric mean, which is small for a curve with no evidence."""
    grid, typical = _GRID * prior_scale, scales.copy()
    for group, mass, _ in _posteriors(groups, grid, scales, mean, covariance):
        typical[group] = np.exp(mass @ np.log(grid))
    return typical


def _posteriors(
    groups: Ints, grid: Floats, scales: Floats, mean: Floats, covariance: Floats
) -> Iterator[tuple[int, Floats, Floats]]:
    """Yield each group, its scale's posterior on the grid, and E[Σ coef²] at each grid point.

    Along the eigenvectors of the group's covariance, with the data's precision d and gradient g,
    the log marginal likelihood of a scale s is ½·Σ [g²·v + log(v/s²)], where v = 1/(d + s⁻²).
    """
    for group in np.unique(groups[groups >= 0]).tolist():
        members = np.flatnonzero(groups == group)
        variances, rotation = np.linalg.eigh(covariance[np.ix_(members, members)])
        # What the data alone say, along directions in which it is independent.
        precision = np.maximum(1 / variances - scales[group] ** -2, 0)
        gradient = rotation.T @ mean[members] / variances
        variance = 1 / (precision + grid[:, None] ** -2)
        evidence = 0.5 * (gradient**2 * variance + np.log(variance / grid[:, None] ** 2)).sum(
            axis=1
        )
        yield (
            group,
            softmax(evidence + _log_prior()),
            (variance + (gradient * variance) ** 2).sum(axis=1),
        )


def draw_scales(parameters: Parameters, coef: Floats, rng: np.random.Generator) -> Floats:
    """Draw each scale from its exact posterior given the drawn coefficients."""
    grid = _GRID * parameters.priors.smooth_scale
    scales = np.empty((len(coef), len(parameters.smooths)))
    for group in range(scales.shape[1]):
        members = coef[:, parameters.group == group]
        sum_of_squares = (members**2).sum(axis=1, keepdims=True)
        log_mass = _log_prior() - members.shape[1] * np.log(grid) - 0.5 * sum_of_squares / grid**2
        cdf = softmax(log_mass, axis=1).cumsum(axis=1)
        cell = (rng.random((len(coef), 1)) > cdf[:, :-1]).sum(axis=1)
        scales[:, group] = grid[cell] * (grid[1] / grid[0]) ** rng.uniform(-0.5, 0.5, len(coef))
    return scales


def _log_prior() -> Floats:
    """The half-normal prior's mass at each point of the geometric grid."""
    return np.log(_GRID) - 0.5 * _GRID**2
