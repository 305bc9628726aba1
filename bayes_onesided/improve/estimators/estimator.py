"""What all settings share at one step: its cells, its features, and the last regression.

A setting turns each action's returns into a `Target` whose regression on the learner's
observation is Q. The same targets, averaged where a policy takes that action, give its slope.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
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
from bayes_onesided.improve.estimators.support import Support, supports

_FEWER = "Use fewer columns or levels, or features='linear'."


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

    def means(self, values: Floats) -> Floats:
        """Average values by (…, episode) within each cell, with the episodes weighted as logged."""
        return (values * self.counts) @ self._mass / self.as_logged.mass

    def by_action(self, target: Target) -> Iterator[Target]:
        """Yield the target restricted to each action's cells."""
        for action in range(len(self.levels)):
            yield Target(target.mass * (self.action == action), target.value)

    @cached_property
    def observed(self) -> list[Support]:
        """Each action's rows in the cells and levels of the learner's observation."""
        return list(supports(self.views["observed"], self.bases["observed"], self._by_action))

    @cached_property
    def _by_action(self) -> Floats:
        return np.vstack([target.mass for target in self.by_action(self.as_logged.logged)])

    def support(self, role: str) -> Check:
        """Check that each action has rows enough, in the learner's cells and in the role's."""
        found = [("observed", own) for own in self.observed]
        found.append((role, Support(self.bases[role].totals(self._by_action))))
        return min((self._thinnest(*pair) for pair in found), key=lambda check: check.figure)

    def _thinnest(self, role: str, support: Support) -> Check:
        view, basis = self.views[role], self.bases[role]
        present = np.flatnonzero(support.rows.sum(axis=0))
        rows = support.rows[:, present] / (1 if support.name else basis.width)
        action, group = np.unravel_index(rows.argmin(), rows.shape)
        names = support.name or [v.name for v in view.variables if v.levels and basis.size > 1]
        example = view.only(names)[
            np.flatnonzero(support.groups(view, basis) == present[group])[:1]
        ]
        place = f" where {example.labels()[0]}" if names else ""
        return judged(
            "rows per coefficient",
            rows.min(),
            rows.min() >= FEW_ROWS,
            f"Action {self.levels[action]!r} has {support.rows[action, present[group]]:,.0f} "
            f"logged rows{place}. Of {rows.size:,} pairs of cell and action, {(rows < 1).sum():,} "
            f"are empty, and so not identified, and {((rows >= 1) & (rows < FEW_ROWS)).sum():,} "
            f"have under {FEW_ROWS} rows a coefficient, so their intervals are too narrow. "
            + ("Merge rare levels." if support.name else _FEWER),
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

    def forecasts(self, target: Target) -> Floats | None:
        """Regress a target on the action and all that the incumbent read, if that is logged.

        Return the fitted values by action, draw and cell.
        """
        return None

    @property
    def chance_groups(self) -> Ints:
        """Each row's position in `chances`."""
        return self.cells.of_row

    def checks(self) -> list[Check]:
        return []
