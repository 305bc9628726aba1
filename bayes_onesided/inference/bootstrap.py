"""The Bayesian bootstrap (Rubin, 1981), which carries the uncertainty about who applies."""

from dataclasses import dataclass, field

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, Stack, blocks, group_sums
from bayes_onesided._util.seeds import effective_count
from bayes_onesided.regression.newton import Mode


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """W as (draw, unit), with mean 1 in each draw. All rows of a unit share their W.

    `noise` is standard normal, as (draw, group). It moves the part of γ that no weights can.
    """

    weights: Floats
    noise: Floats = field(default_factory=lambda: np.empty((0, 0)))

    @classmethod
    def draw(
        cls, unit: Ints, weight: Floats, count: int, clustered: bool, rng: np.random.Generator
    ) -> "Bootstrap":
        """Draw exponential weights or, for clusters, ones whose spread is itself uncertain.

        Gamma weights of shape a give a mean of G clusters the variance s²/(G·a + 1). Setting
        G·a + 1 to a χ² draw gives it Student's distribution, and no weight turns negative.
        """
        units, shape = int(unit.max()) + 1, np.ones((count, 1))
        if clustered:
            clusters = max(3.0, effective_count(unit, weight))
            shape = np.maximum(rng.chisquare(clusters - 1, (count, 1)) - 1, 0.5) / clusters
        weights = np.empty((count, units), dtype=np.float32)
        for block in blocks(count, 512):
            size = weights[block].shape
            drawn = (
                rng.gamma(shape[block], size=size) + 1e-9
                if clustered
                else rng.exponential(size=size)
            )
            weights[block] = drawn / drawn.mean(axis=1, keepdims=True)
        return cls(weights)  # type: ignore[arg-type]

    def perturbation(self, unit_sums: Floats, draws: Ints | slice = slice(None)) -> Floats:
        """Return Σ (W − 1)·sum over the units as (draw, ...), for sums of shape (unit, ...)."""
        chosen = np.arange(len(self.weights))[draws]
        weights = self.weights[:, : len(unit_sums)]  # One group's rows may lack the last units.
        parts = [weights[chosen[block]] @ unit_sums for block in blocks(len(chosen), 256)]
        return np.concatenate(parts) - unit_sums.sum(axis=0)

    def one_step(
        self, mode: Mode, unit_gradients: Floats, noise: Floats, draws: Ints | slice = slice(None)
    ) -> Floats:
        """Return the one-step change in a mode under each draw's weights, as (draw, term).

            H⁻¹·[Σ (W − 1)·g + √P·noise]

        H is the posterior's precision and P the prior's. The `unit_gradients` g are (unit, term).
        `noise` is standard normal as (draw, term), and stands for a fresh draw of the prior's mean.
        """
        return mode.solve(
            (self.perturbation(unit_gradients, draws) + noise * np.sqrt(mode.prior_precision)).T
        ).T


def unit_sums(terms: Stack, gradient: Floats, unit: Ints) -> Floats:
    """Return Σ gradient·terms over each unit's rows, as (unit, term)."""
    return group_sums(terms, gradient, unit, int(unit.max()) + 1)
