"""The grey box: inverse-propensity weighting by the logged action's probability."""

from collections.abc import Iterator

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.checks import Check
from bayes_onesided.improve.estimators.checks import weight_checks
from bayes_onesided.improve.estimators.estimator import CellDraws, Cells, Estimator
from bayes_onesided.improve.estimators.regression import RegressionTarget


class Weighting(Estimator):
    """Estimates Q by self-normalised (Hájek) inverse-propensity weighting.

        Q(a, o) = E[1{a}·Y/p | o] / E[1{a}/p | o]

    Y is the return, and p is the logged probability of the action that was taken.
    """

    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self._propensities, self._propensity_index = np.unique(
            cells.step.propensity, return_inverse=True
        )
        self._weight = cells.summing_matrix(1 / cells.step.propensity)
        self._weighted_returns = cells.summing_matrix(cells.step.returns / cells.step.propensity)

    def targets(self, draws: CellDraws) -> Iterator[RegressionTarget]:
        mass = draws.episode_weights @ self._weight
        return self.cells.by_action(
            RegressionTarget(mass, (draws.episode_weights @ self._weighted_returns) / mass)
        )

    def printed_targets(self, draws: CellDraws) -> Iterator[RegressionTarget]:
        """Yield equation 13, E[Y/p | o, a], which is too large by a factor of 1/P(a | o)."""
        inflated = (draws.episode_weights @ self._weighted_returns) / draws.mass
        return self.cells.by_action(RegressionTarget(draws.mass, inflated))

    def propensities(self, draws: CellDraws) -> Floats:
        return np.broadcast_to(self._propensities, (len(draws.mass), len(self._propensities)))

    @property
    def propensity_index(self) -> Ints:
        return self._propensity_index

    def checks(self) -> list[Check]:
        cells, step = self.cells, self.cells.step
        counts = cells.counts[step.episode].astype(float)
        weights = weight_checks(step.action, step.propensity, counts, cells.action_levels)
        return [cells.support_check("observed"), *weights]
