"""How much more than a Poisson count a weighted count of defaults varies, with clusters or not."""

from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.seeds import effective_count
from bayes_onesided.followup.fitting import Hazards
from bayes_onesided.specification.spec import Specification

# The dispersion that the design implies counts as much as this many observed defaults.
_PRIOR_DEFAULTS = 4.0


class Counts(NamedTuple):
    """Each loan's default so far, its `expected` number, its sampling weight and its cluster."""

    defaulted: Bools
    expected: Floats
    weight: Floats
    cluster: Ints

    def take(self, rows: Ints) -> "Counts":
        return Counts(self.defaulted[rows], *(part[rows] for part in self[1:]))  # type: ignore[arg-type]

    def dispersion(
        self, design_effect: float, clustered: bool, draws: int, rng: np.random.Generator
    ) -> Floats:
        """Return draws of the quasi-Poisson dispersion φ, the variance of Σ w·d over its mean.

            φ̂ = Σ_clusters (Σ w·(d − ρ·Λ))² / Σ w·d,        φ₀ = design effect · Σ w²·Λ / Σ w·Λ

        Λ is the expected number, and ρ = Σ w·d / Σ w·Λ, so that a bad vintage does not widen its
        own range. Few defaults or clusters say little, so φ̂ is shrunk towards φ₀. The book's
        `design_effect` also stands in for clusters if these loans are not `clustered` by a column.
        """
        weight, total = self.weight, self.weight @ self.expected
        if not (total and (clustered or np.ptp(weight))):
            return np.full(draws, design_effect * weight.mean())
        implied = design_effect * (weight**2 @ self.expected) / total
        seen, clusters = (
            weight @ self.defaulted,
            effective_count(self.cluster, weight * self.expected),
        )
        information = min(float(seen / implied), clusters - 1)
        if information < 1e-6:
            return np.full(draws, implied)
        residuals = np.bincount(
            self.cluster, weight * (self.defaulted - seen / total * self.expected)
        )
        observed = residuals @ residuals / seen * clusters / (clusters - 1)
        observed *= 1 if clustered else design_effect
        shrunk = np.average([observed, implied], weights=[information, _PRIOR_DEFAULTS])
        freedom = clusters - 1 + _PRIOR_DEFAULTS
        return np.asarray(shrunk * freedom / rng.chisquare(freedom, draws))


def design_effect_of_book(spec: Specification, hazards: Hazards) -> float:
    """Return the factor by which the book's clusters raise the variance of its defaults.

    It is Kish's design effect for the martingale residuals, and at least 1.
    """
    if spec.table.roles.cluster is None:
        return 1.0
    fitted = hazards.fitted
    residuals = spec.table.weight[fitted] * hazards.default.martingale_residuals()[0]
    by_cluster = np.bincount(spec.table.cluster[fitted], residuals)
    return max(1.0, float(by_cluster @ by_cluster / (residuals @ residuals)))
