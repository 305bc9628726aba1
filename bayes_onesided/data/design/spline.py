"""A penalised natural spline, orthogonal to the line and linear beyond its last knots."""

import numpy as np
from scipy.interpolate import CubicSpline

from bayes_onesided._util.arrays import Floats, blocks

# Knots crowd towards the tails, where a natural spline is otherwise too stiff.
_QUANTILES = (0, 0.025, 0.15, 0.38, 0.62, 0.85, 0.975, 1)
_LEAST_GAP = 1e-3
_MOST_POINTS = 20_000


def learn_spline(x: Floats) -> tuple[Floats, Floats]:
    """Return knots, and each basis function's values at them, for standardised `x`.

    The functions are uncorrelated over `x` and run from smooth to rough. Their sizes fall as
    they would under a curvature penalty on evenly spread data, whatever the skew of `x`.
    With standard normal coefficients their sum has variance 1.
    """
    x = np.sort(x)
    knots = _knots(x)
    if len(knots) < 5:
        knots = _knots(np.unique(x))
    if len(knots) < 3:
        return np.empty(0), np.empty((0, 0))
    x = x[np.linspace(0, len(x) - 1, min(len(x), _MOST_POINTS)).round().astype(int)]

    # Start from functions whose integrated squared curvature is the identity matrix.
    gaps = np.diff(knots)
    overlap = np.diag(gaps[1:-1], 1) / 6
    mass = np.diag(gaps[:-1] + gaps[1:]) / 3 + overlap + overlap.T
    curvature = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(knots[1:-1], 2)
    values = np.linalg.pinv(np.linalg.cholesky(mass).T @ curvature)

    line = np.vander(x, 2)
    values -= np.vander(knots, 2) @ np.linalg.lstsq(line, spline_basis(x, knots, values).T)[0]
    _, singular, rotation = np.linalg.svd(spline_basis(x, knots, values).T, full_matrices=False)
    size = (np.arange(len(singular)) + 1.5) ** -2.0
    values = values @ rotation.T * (np.sqrt(len(x)) / singular * size / np.linalg.norm(size))
    return knots, values * np.where(values[-1] < 0, -1, 1)


def spline_basis(x: Floats, knots: Floats, values: Floats) -> Floats:
    """Return the natural splines with these `values` at the knots, as (function, row)."""
    spline = CubicSpline(knots, values, bc_type="natural")
    inside = np.clip(x, knots[0], knots[-1])
    basis, beyond = np.empty((values.shape[1], len(x))), np.flatnonzero(x != inside)
    for block in blocks(len(x)):
        basis[:, block] = spline(inside[block]).T
    basis[:, beyond] += spline(inside[beyond], 1).T * (x - inside)[beyond]
    return basis


def _knots(x: Floats) -> Floats:
    knots = np.quantile(x, _QUANTILES, method="nearest")
    return knots[np.diff(knots, prepend=-np.inf) > _LEAST_GAP]
