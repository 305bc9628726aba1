"""How much two proxies say about each other: their canonical correlations, given X."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from bayes_onesided._util.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Canonical:
    """The canonical variates of Z and W in every row, strongest first, without the constant."""

    n: float
    correlations: Floats  # ρ₂, ρ₃, …; the constant's ρ₁ is 1
    z: Floats
    w: Floats
    levels: tuple[int, int]  # independent features of Z and of W, the constant included
    covered: Bools  # rows whose W is like some W among the rows that were analysed

    def p_value(self, rank: int) -> float:
        """Test the hypothesis that fewer than `rank` correlations are positive."""
        if rank > min(self.levels):
            return 1.0
        freedom = (self.levels[0] - rank + 1) * (self.levels[1] - rank + 1)
        return float(chi2.sf(self.n * (self.correlations[rank - 2 :] ** 2).sum(), freedom))

    def strength(self, rank: int) -> float:
        """Return n·ρ² for the last of `rank` correlations."""
        return self.n * float(self.correlations[rank - 2]) ** 2 if rank <= min(self.levels) else 0


def canonical(x: Floats, z: Floats, w: Floats, counts: Floats) -> Canonical:
    """Analyse the rows with a positive count."""
    share = counts / counts.sum()
    (z_left, z_axes, _), (w_left, w_axes, covered) = (_whiten(x, p, share) for p in (z, w))
    z_turn, correlations, w_turn = np.linalg.svd(
        (z_left @ z_axes).T @ (share[:, None] * w_left @ w_axes), full_matrices=False
    )
    return Canonical(
        n=float(counts.sum()),
        correlations=correlations,
        z=(z - share @ z) @ z_axes @ z_turn,
        w=(w - share @ w) @ w_axes @ w_turn.T,
        levels=(z_axes.shape[1] + 1, w_axes.shape[1] + 1),
        covered=covered,
    )


def _whiten(x: Floats, proxy: Floats, share: Floats) -> tuple[Floats, Floats, Bools]:
    """Return what X leaves of the proxy, axes of unit variance, and the rows that they span."""
    root = np.sqrt(share)[:, None]
    left = proxy - x @ np.linalg.lstsq(root * x, root * proxy, rcond=1e-8)[0]
    variances, axes = np.linalg.eigh(left.T @ (share[:, None] * left))
    varies = variances > 1e-10
    spanned = (np.abs(left @ axes[:, ~varies]) < 0.01).all(axis=1)
    return left, axes[:, varies] / np.sqrt(variances[varies]), spanned
