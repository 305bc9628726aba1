"""Canonical correlation analysis of the two proxies, given X."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from bayes_onesided._util.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class CanonicalCorrelations:
    """The partial canonical correlations of Z and W, strongest first, without the constant.

    `n` is the total count of the analysed rows. `correlations` are ρ₂, ρ₃, …, since the constant
    has ρ₁ = 1. `z` and `w` are the canonical variates, as (row, variate), for every row.
    `dimensions` counts the independent features of Z and of W, the constant included. `covered`
    marks the rows whose W lies in the span of the analysed rows.
    """

    n: float
    correlations: Floats
    z: Floats
    w: Floats
    dimensions: tuple[int, int]
    covered: Bools

    def p_value(self, rank: int) -> float:
        """Return the p-value of the hypothesis that fewer than `rank` correlations are positive.

        This is the asymptotic rank test: n·Σ ρₖ² over k ≥ rank is compared with χ² on (dim Z − rank
        + 1)·(dim W − rank + 1) degrees of freedom.
        """
        if rank > min(self.dimensions):
            return 1.0
        degrees_of_freedom = (self.dimensions[0] - rank + 1) * (self.dimensions[1] - rank + 1)
        return float(
            chi2.sf(self.n * (self.correlations[rank - 2 :] ** 2).sum(), degrees_of_freedom)
        )

    def strength(self, rank: int) -> float:
        """Return n·ρ² for the last of `rank` correlations."""
        return (
            self.n * float(self.correlations[rank - 2]) ** 2 if rank <= min(self.dimensions) else 0
        )


def canonical_correlations(
    x: Floats, z: Floats, w: Floats, counts: Floats
) -> CanonicalCorrelations:
    """Return the canonical correlations of `z` and `w` given `x`, with rows weighted by `counts`.

    They are the singular values of the cross-covariance of the whitened residuals from regressions
    on `x`. All three matrices are (row, feature). Rows with a count of 0 get variates too.
    """
    weight = counts / counts.sum()
    (z_residual, z_axes, _), (w_residual, w_axes, covered) = (_whiten(x, p, weight) for p in (z, w))
    z_rotation, correlations, w_rotation = np.linalg.svd(
        (z_residual @ z_axes).T @ (weight[:, None] * w_residual @ w_axes), full_matrices=False
    )
    return CanonicalCorrelations(
        n=float(counts.sum()),
        correlations=correlations,
        z=(z - weight @ z) @ z_axes @ z_rotation,
        w=(w - weight @ w) @ w_axes @ w_rotation.T,
        dimensions=(z_axes.shape[1] + 1, w_axes.shape[1] + 1),
        covered=covered,
    )


def _whiten(x: Floats, proxy: Floats, weight: Floats) -> tuple[Floats, Floats, Bools]:
    """Return the proxy's residuals on `x`, axes that whiten them, and the rows that those span."""
    root_weight = np.sqrt(weight)[:, None]
    residual = proxy - x @ np.linalg.lstsq(root_weight * x, root_weight * proxy, rcond=1e-8)[0]
    variances, axes = np.linalg.eigh(residual.T @ (weight[:, None] * residual))
    varies = variances > 1e-10
    spanned = (np.abs(residual @ axes[:, ~varies]) < 0.01).all(axis=1)
    return residual, axes[:, varies] / np.sqrt(variances[varies]), spanned
