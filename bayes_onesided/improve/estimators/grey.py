"""The grey box: weight each return by one over its action's logged probability."""

from collections.abc import Iterator

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.checks import Check
from bayes_onesided.improve.estimators.checks import weight_checks
from bayes_onesided.improve.estimators.estimator import Cells, Draws, Estimator
from bayes_onesided.improve.estimators.regression import Target


class Weighting(Estimator):
    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self._chances, self._groups = np.unique(cells.step.propensity, return_inverse=True)
        self._weight = cells.tally(1 / cells.step.propensity)
        self._weighted_returns = cells.tally(cells.step.returns / cells.step.propensity)

    def targets(self, draws: Draws) -> Iterator[Target]:
        mass = draws.episodes @ self._weight
        return self.cells.by_action(Target(mass, (draws.episodes @ self._weighted_returns) / mass))

    def printed(self, draws: Draws) -> Iterator[Target]:
        """Equation 13, E[Y/p | o, a], which is too large by a factor of 1/P(a | o)."""
        inflated = (draws.episodes @ self._weighted_returns) / draws.mass
        return self.cells.by_action(Target(draws.mass, inflated))

    def chances(self, draws: Draws) -> Floats:
        return np.broadcast_to(self._chances, (len(draws.mass), len(self._chances)))

    @property
    def chance_groups(self) -> Ints:
        return self._groups

    def checks(self) -> list[Check]:
        cells, step = self.cells, self.cells.step
        counts = cells.counts[step.episode].astype(float)
        weights = weight_checks(step.action, step.propensity, counts, cells.levels)
        return [cells.support("observed"), *weights]
