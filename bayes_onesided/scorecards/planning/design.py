"""Sharing a test's budget among bands, and forecasting what it will tell, on bare arrays."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.pseudo_values import say_of_cell

_LEAST_LOANS = 5  # in a band; fewer would each stand for too many rejects
_LEAST_PART = 0.05  # of the largest share of a band's rejects that the policy approves
_SMALLEST_TEST = 50  # loans


@dataclass(frozen=True, eq=False)
class Prospect:
    """What is known of the coming rejects. Arrays of (2, band) part them by the policy's decision.

    `rejects` counts those whom the policy would approve, and the others. `noise` is the variance
    of one offer's payoff, and `charge` the expected loss on one offer in each band.
    `covariance` is that of the policy's gain and then of the (2, band) mean payoffs, as it will
    be once the coming applications are in the book, but with no test. Those are a share
    `fresh` of that book, and number `volume`.
    """

    rejects: Floats
    noise: Floats
    charge: Floats
    covariance: Floats
    volume: float
    fresh: float

    @property
    def sizes(self) -> Floats:
        return self.rejects.sum(axis=0)

    def cost(self, chances: Floats) -> float:
        return float(chances @ (self.sizes * self.charge))

    def variance(self, chances: Floats) -> float:
        """Return the gain's variance after the test.

        A normal update of the bands' means gives the model's variance. The test cell's own
        estimate has a say of λ among the coming rows, and adds λ² of what it has beyond that.
        """
        root = np.sqrt(chances * self.rejects / self.noise).ravel()
        along = root * self.covariance[0, 1:]
        among = root[:, None] * self.covariance[1:, 1:] * root + np.eye(len(root))
        model = max(float(self.covariance[0, 0] - along @ np.linalg.solve(among, along)), 0.0)
        if not (tested := chances * self.sizes > 0).any():
            return model
        sizes, odds = self.sizes[tested], 1 / chances[tested]
        own = float((self.rejects[0] * self.noise[0])[tested] @ odds) / self.volume**2
        say = self.fresh * say_of_cell(float(sizes.sum() ** 2 / (sizes @ odds)))
        return model + say**2 * max(own - model, 0.0)

    def spend(self, shape: Floats, budget: float) -> Floats:
        """Return chances in proportion to `shape`, none above 1, that cost the budget."""
        if self.cost(everybody := (shape > 0).astype(float)) <= budget:
            return everybody
        top = 2 / shape[shape > 0].min()
        scale = brentq(lambda x: self.cost(np.minimum(x * shape, 1)) - budget, 0, top, xtol=1e-300)
        return np.minimum(scale * shape, 1)

    def even(self, budget: float) -> Floats:
        """Return one chance for every reject."""
        return self.spend((self.sizes > 0).astype(float), budget)

    def best(self, budget: float) -> Floats:
        """Return Neyman's allocation, or a step from it towards the even one if that tells more.

        The variance alone would put every loan in the cheapest band, and trust the model for the
        others. Neyman's allocation measures each band that the decision turns on.
        """
        own, even = self.spend(self._neyman(budget), budget), self.even(budget)
        options = [own, *(own + step * (even - own) for step in (0.5, 1.0))]
        return min(options, key=self.variance)

    def budgets(self) -> Floats:
        """Return budgets from that of a small test to that of testing every reject who matters."""
        whole = (self._neyman(np.inf) > 0).astype(float)
        return self.cost(whole) * np.geomspace(
            min(_SMALLEST_TEST / float(whole @ self.sizes), 0.1), 1, 25
        )

    def _neyman(self, budget: float) -> Floats:
        part = self.rejects[0] / np.maximum(self.sizes, 1e-300)
        shape = np.sqrt(part * self.noise[0] / self.charge) * (part >= _LEAST_PART * part.max())
        while np.count_nonzero(shape) > 1:
            chances = self.spend(shape, budget)
            loans = np.where((shape > 0) & (chances < 1), chances * self.sizes, np.inf)
            if loans.min() >= _LEAST_LOANS:
                break
            shape[loans.argmin()] = 0.0
        return shape


def worth(gain: float, now: float, then: float) -> float:
    """Return the gain per applicant from deciding once the variance has fallen from now to then."""
    if then >= now:
        return 0.0
    step = np.sqrt(now - then)
    z = abs(gain) / step
    return float(step * (np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z)))
