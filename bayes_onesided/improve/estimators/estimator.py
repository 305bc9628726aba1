"""What all settings share at one step: its cells, its features, and the last regression.

A setting turns each action's returns into a `Target` whose regression on the learner's
observation is Q. The same targets, averaged where a policy takes that action, give its slope.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.checks import Check
from bayes_onesided.improve.data.log import Log
from bayes_onesided.improve.data.views import View, distinct
from bayes_onesided.improve.estimators.checks import FEW_ROWS, judged
from bayes_onesided.improve.estimators.features import FeatureMap
from bayes_onesided.improve.estimators.regression import Basis, Target


class Draws(NamedTuple):
    """Weights on episodes, and what they imply for each cell."""

    episodes: Floats
    mass: Floats
    returns: Floats  # the cell's mean

    @property
    def logged(self) -> Target:
        return Target(self.mass, self.returns)


class Cells:
    """One step's rows, merged where they differ only in reward.

    `views` holds a view for each role, such as "observed", and `maps` its features.
    """

    def __init__(
        self, log: Log, t: int, views: Mapping[str, View], maps: Mapping[str, FeatureMap]
    ) -> None:
        self.step, self.counts, self.levels = log.steps[t], log.counts, log.action.levels
        keys = [column for view in views.values() for column in view.values.T]
        rows, self.of_row = distinct(len(self.step.action), [self.step.action, *keys])
        self.action = self.step.action[rows]
        self.views = {role: view[rows] for role, view in views.items()}
        self.maps = maps
        self.bases = {role: maps[role](view) for role, view in self.views.items()}
        self._mass = self.tally(np.ones(len(self.of_row)))
        self._returns = self.tally(self.step.returns)
        self.as_logged = self.weigh(log.counts[None].astype(float))

    def tally(self, values: Floats) -> sparse.csr_array:
        """Return the matrix that takes episodes' weights to each cell's total of `values`."""
        shape = (len(self.counts), len(self.action))
        return sparse.csr_array((values, (self.step.episode, self.of_row)), shape=shape)

    def weigh(self, weights: Floats) -> Draws:
        mass = np.ascontiguousarray(weights @ self._mass)
        return Draws(weights, mass, (weights @ self._returns) / mass)

    def by_action(self, target: Target) -> Iterator[Target]:
        """Yield the target restricted to each action's cells."""
        for action in range(len(self.levels)):
            yield Target(target.mass * (self.action == action), target.value)

    def support(self, role: str) -> Check:
        """Check that each action has rows enough for the role's features, in every stratum."""
        basis = self.bases[role]
        rows = np.vstack([basis.totals(t.mass) for t in self.by_action(self.as_logged.logged)])
        rows = rows[:, rows.sum(axis=0) > 0] / basis.width
        return judged(
            "rows per coefficient",
            rows.min(),
            rows.min() >= FEW_ROWS,
            f"Of {rows.size:,} pairs of cell and action, {(rows < 1).sum():,} are empty, and so "
            f"not identified, and {((rows >= 1) & (rows < FEW_ROWS)).sum():,} have under "
            f"{FEW_ROWS} rows a coefficient, so their intervals are too narrow. Use fewer "
            "columns or levels, or features='linear'.",
        )


@dataclass(eq=False)
class Estimator:
    """Identifies nothing: the estimator for steps out of a setting's reach, and others' base."""

    cells: Cells
    points: View = field(init=False)  # the observation in each row of a target
    basis: Basis = field(init=False)  # and its features

    def __post_init__(self) -> None:
        self.points, self.basis = self.cells.views["observed"], self.cells.bases["observed"]

    def targets(self, draws: Draws) -> Iterator[Target]:
        """Yield a target for each action, NaN where it is not identified."""
        for _ in self.cells.levels:
            yield Target(draws.mass, np.full_like(draws.mass, np.nan))

    def printed(self, draws: Draws) -> Iterator[Target]:
        """Yield the targets that the paper's formulas give."""
        return self.targets(draws)

    def chances(self, draws: Draws) -> Floats:
        """Return the logged action's probability by draw and group; NaN if it is unknown."""
        return np.full((len(draws.mass), len(self.cells.action)), np.nan)

    @property
    def chance_groups(self) -> Ints:
        """Each row's position in `chances`."""
        return self.cells.of_row

    def checks(self) -> list[Check]:
        return []
