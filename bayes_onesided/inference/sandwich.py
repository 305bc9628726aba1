"""The spread that sampling weights and clusters add, which a weighted likelihood cannot see."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import solve_triangular

from bayes_onesided._util.arrays import Floats, Ints, group_sums
from bayes_onesided._util.seeds import effective_count, sampling_units
from bayes_onesided.inference.derivatives import Surface
from bayes_onesided.inference.newton import factorise
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.spec import Specification


def is_needed(spec: Specification) -> bool:
    return spec.table.roles.weights is not None or spec.table.roles.cluster is not None


def slope_variance(slopes: Iterable[Floats], unit: Ints, clustered: bool) -> Floats:
    """Return the variance of the gradient, from blocks of its rows' parts, (parameter, row).

    Few clusters cannot fill a large matrix. It is then partly that of single rows, scaled to
    the clusters' size.
    """
    count, start, by_row, sums = int(unit.max()) + 1, 0, np.zeros(()), np.zeros(())
    for block in slopes:
        by_row, units = by_row + block @ block.T, unit[start : start + block.shape[1]]
        if clustered:
            sums = sums + group_sums([block], np.ones(1), units, count)
        start += len(units)
    if not clustered:
        return by_row
    by_unit, told = sums.T @ sums * count / (count - 1), np.diag(by_row) > 0
    inflation = np.mean(np.diag(by_unit)[told] / np.diag(by_row)[told])
    trust = count / (count + len(by_row))
    return trust * by_unit + (1 - trust) * inflation * by_row


def rescaled(
    spec: Specification, draws: Draws, rng: np.random.Generator, *, informed: bool = False
) -> Draws:
    """Stretch the draws from covariance H⁻¹ to H⁻¹(V + P)H⁻¹, V being the gradient's variance.

    `informed` says that the draws of γ also had evidence from outside the table.
    """
    parts, surface = spec.parameters.parts, Surface(spec, None)
    points = spec.points(draws)
    centre, scales = points.mean(axis=0), np.sqrt(np.mean(draws.scales**2, axis=0))
    precision = spec.parameters.precision(scales)
    curvature = surface.expand(centre).curvature
    if informed:
        alone = factorise(curvature + np.diag(precision))[parts.selection, parts.selection] ** 2
        precision[parts.selection] += max(0, 1 / points[:, parts.selection].var() - alone)
    factor = factorise(curvature + np.diag(precision))
    unit, clustered = sampling_units(spec.rows.cluster, rng), spec.table.roles.cluster is not None
    middle = slope_variance(surface.slopes(centre), unit, clustered) + np.diag(precision)
    half = solve_triangular(factor, middle, lower=True)
    variances, axes = np.linalg.eigh(solve_triangular(factor, half.T, lower=True))
    whitened = (points - centre) @ factor @ (axes * np.sqrt(variances.clip(0))) @ axes.T
    if clustered:
        freedom = max(2.0, effective_count(unit, spec.rows.weight) - 1)
        whitened *= np.sqrt(freedom / rng.chisquare(freedom, (len(draws), 1)))
    points = centre + solve_triangular(factor.T, whitened.T).T
    return spec.draws(points, draws.scales)
