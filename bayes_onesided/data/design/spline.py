"""A penalised natural cubic spline, orthogonal to the linear term and linear beyond its knots."""

import numpy as np
from scipy.interpolate import CubicSpline

from bayes_onesided._util.arrays import Floats, blocks

# Knots crowd towards the tails, where a natural spline is otherwise too stiff.
_KNOT_QUANTILES = (0, 0.025, 0.15, 0.38, 0.62, 0.85, 0.975, 1)
# Knots closer than this, in SDs, are merged, since a spline needs distinct knots.
_MIN_KNOT_GAP = 1e-3
# The basis is made orthogonal on at most this many quantiles of the column, to save time.
_MAX_BASIS_POINTS = 20_000


def learn_spline(x: Floats) -> tuple[Floats, Floats]:
    """Return the knots, and the basis functions' values as (knot, function), for standardised `x`.

    This is a Demmler–Reinsch basis: the functions are uncorrelated over `x`, and run from smooth
    to rough. The k-th, counting from 0, has an SD proportional to (k + 1.5)⁻², as it would under a
    curvature penalty on evenly spread data, whatever the skew of `x`. With standard normal
    coefficients their sum has variance 1. Both arrays are empty if there are under three knots.
    """
    x = np.sort(x)
    knots = _knots(x)
    if len(knots) < 5:
        knots = _knots(np.unique(x))
    if len(knots) < 3:
        return np.empty(0), np.empty((0, 0))
    x = x[np.linspace(0, len(x) - 1, min(len(x), _MAX_BASIS_POINTS)).round().astype(int)]

    # Start from functions whose integrated squared curvature is the identity matrix.
    gaps = np.diff(knots)
    off_diagonal = np.diag(gaps[1:-1], 1) / 6
    mass = np.diag(gaps[:-1] + gaps[1:]) / 3 + off_diagonal + off_diagonal.T
    curvature = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(knots[1:-1], 2)
    values = np.linalg.pinv(np.linalg.cholesky(mass).T @ curvature)

    # R of a QR decomposition holds both the functions' regression on a line, and what is left.
    r = np.linalg.qr(np.vstack([x, np.ones(len(x)), spline_basis(x, knots, values)]).T, "r")
    values -= np.vander(knots, 2) @ np.linalg.solve(r[:2, :2], r[:2, 2:])
    _, singular, rotation = np.linalg.svd(r[2:, 2:], full_matrices=False)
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
    knots = np.quantile(x, _KNOT_QUANTILES, method="nearest")
    return knots[np.diff(knots, prepend=-np.inf) > _MIN_KNOT_GAP]
