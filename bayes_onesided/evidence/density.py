"""A distribution of γ: a prior times some evidence."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from bayes_onesided._util.arrays import Floats
from bayes_onesided.specification.beliefs import Belief, histogram_quantiles

_CELLS, _HEAVY = 1500, 0.004  # A cell with more of the mass is cut up, with its neighbours.


class Density(NamedTuple):
    """The `log_mass` of γ between `edges`."""

    edges: Floats
    log_mass: Floats

    @classmethod
    def of(cls, prior: Belief, log_evidence: Callable[[Floats], Floats], reach: float) -> Self:
        """Multiply a prior by the evidence, on a grid that is refined wherever the mass is.

        The grid is in the prior's normal scores, from −`reach` to `reach`.
        """
        if prior.fixed:
            return cls(prior.table[:2], np.zeros(1))
        scores = np.linspace(-reach, reach, _CELLS + 1)
        for _ in range(4):
            edges, midpoints = scores, (scores[1:] + scores[:-1]) / 2
            log_mass = (
                np.log(np.diff(edges)) - midpoints**2 / 2 + log_evidence(prior.value(midpoints))
            )
            log_mass = log_softmax(log_mass)
            too_coarse = np.convolve(log_mass > np.log(_HEAVY), np.ones(7), "same") > 0
            if not too_coarse.any():
                break
            scores = np.union1d(
                edges, np.linspace(edges[:-1][too_coarse], edges[1:][too_coarse], 9)[1:-1]
            )
        return cls(prior.value(edges), log_mass)

    @property
    def mass(self) -> Floats:
        return np.exp(self.log_mass)

    @property
    def midpoints(self) -> Floats:
        return (self.edges[1:] + self.edges[:-1]) / 2

    @property
    def mean(self) -> float:
        return float(self.mass @ self.midpoints)

    @property
    def sd(self) -> float:
        return float(np.sqrt(self.mass @ (self.midpoints - self.mean) ** 2))

    @property
    def median(self) -> float:
        return float(self.quantile([0.5])[0])

    @property
    def belief(self) -> Belief:
        """The same as a table of quantiles."""
        if len(self.log_mass) == 1:
            return Belief.of(self.edges[0])
        return Belief("posterior", tuple(histogram_quantiles(self.edges, self.log_mass).tolist()))

    def quantile(self, levels: Sequence[float] | Floats) -> Floats:
        return np.interp(levels, np.append(0, self.mass.cumsum()), self.edges)

    def cdf(self, selection: Floats) -> Floats:
        return np.interp(selection, self.edges, np.append(0, self.mass.cumsum()))
