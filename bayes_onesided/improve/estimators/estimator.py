"""What all settings share at one time step: its cells, their features, and the base estimator.

A setting turns each action's returns into a `RegressionTarget`, whose regression on the learner's
observation is Q. The same targets, averaged where a policy takes that action, give the slope of the
policy's gain.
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
from bayes_onesided.improve.estimators.checks import MIN_ROWS, make_check
from bayes_onesided.improve.estimators.features import FeatureMap
from bayes_onesided.improve.estimators.regression import Basis, RegressionTarget
from bayes_onesided.improve.estimators.support import ActionSupport, supports

_USE_FEWER_FEATURES = "Use fewer columns or levels, or features='linear'."


class CellDraws(NamedTuple):
    """Draws of the episodes' weights, and what they imply for each cell.

    `episode_weights` is (draw, episode). `mass` is each cell's total weight, and `returns` its
    weighted mean return. Both are (draw, cell).
    """

    episode_weights: Floats
    mass: Floats
    returns: Floats

    @property
    def returns_target(self) -> RegressionTarget:
        """The cells' mean returns, as a target to regress."""
        return RegressionTarget(self.mass, self.returns)


class Cells:
    """One time step's rows, merged into a cell where they have the same action and views.

    `views`, `feature_maps` and `bases` hold each role's columns, map to features, and features. A
    role is a key such as "observed". `cell_of_row` is the cell of each row of `step`, and
    `as_logged` is a single draw in which each episode is weighted by its count.
    """

    def __init__(
        self, log: Log, t: int, views: Mapping[str, View], feature_maps: Mapping[str, FeatureMap]
    ) -> None:
        self.step, self.counts, self.action_levels = log.steps[t], log.counts, log.action.levels
        keys = [column for view in views.values() for column in view.values.T]
        cross_fitted = any(feature_map.cross_fitted for feature_map in feature_maps.values())
        fold = log.fold[self.step.episode] if cross_fitted else None
        keys += [] if fold is None else [fold]
        rows, self.cell_of_row = distinct(len(self.step.action), [self.step.action, *keys])
        self.action = self.step.action[rows]
        self.views = {role: view[rows] for role, view in views.items()}
        self.feature_maps = feature_maps
        self.bases = {
            role: feature_maps[role](view, None if fold is None else fold[rows])
            for role, view in self.views.items()
        }
        self._mass_matrix = self.summing_matrix(np.ones(len(self.cell_of_row)))
        self._returns_matrix = self.summing_matrix(self.step.returns)
        self.as_logged = self.reweight(log.counts[None].astype(float))

    def summing_matrix(self, values: Floats) -> sparse.csr_array:
        """Return the matrix that takes episodes' weights to each cell's total of `values`."""
        shape = (len(self.counts), len(self.action))
        return sparse.csr_array((values, (self.step.episode, self.cell_of_row)), shape=shape)

    def reweight(self, weights: Floats) -> CellDraws:
        """Return each cell's mass and mean return under `weights`, which are (draw, episode)."""
        mass = np.ascontiguousarray(weights @ self._mass_matrix)
        return CellDraws(weights, mass, (weights @ self._returns_matrix) / mass)

    def means(self, values: Floats) -> Floats:
        """Average values by (…, episode) within each cell, with the episodes weighted as logged."""
        return (values * self.counts) @ self._mass_matrix / self.as_logged.mass

    def by_action(self, target: RegressionTarget) -> Iterator[RegressionTarget]:
        """Yield the target restricted to each action's cells."""
        for action in range(len(self.action_levels)):
            yield RegressionTarget(target.mass * (self.action == action), target.value)

    @cached_property
    def observed_support(self) -> list[ActionSupport]:
        """Each action's number of rows in the strata and levels of the learner's observation."""
        return list(
            supports(self.views["observed"], self.bases["observed"], self._counts_by_action)
        )

    @cached_property
    def _counts_by_action(self) -> Floats:
        return np.vstack([target.mass for target in self.by_action(self.as_logged.returns_target)])

    def support_check(self, role: str) -> Check:
        """Check that each action has enough rows, in the learner's strata and in the role's."""
        role_supports = [("observed", support) for support in self.observed_support]
        role_supports.append((role, ActionSupport(self.bases[role].totals(self._counts_by_action))))
        return min(
            (self._sparsest_group_check(*pair) for pair in role_supports),
            key=lambda check: check.figure,
        )

    def _sparsest_group_check(self, role: str, support: ActionSupport) -> Check:
        """Check the pair of action and group that has the fewest rows for each coefficient."""
        view, basis = self.views[role], self.bases[role]
        present = np.flatnonzero(support.rows.sum(axis=0))
        rows = support.rows[:, present] / (1 if support.name else basis.width)
        action, group = np.unravel_index(rows.argmin(), rows.shape)
        names = support.name or [v.name for v in view.variables if v.levels and basis.n_strata > 1]
        example = view.only(names)[
            np.flatnonzero(support.groups(view, basis) == present[group])[:1]
        ]
        place = f" where {example.labels()[0]}" if names else ""
        return make_check(
            "rows per coefficient",
            rows.min(),
            rows.min() >= MIN_ROWS,
            f"Action {self.action_levels[action]!r} has "
            f"{support.rows[action, present[group]]:,.0f} "
            f"logged rows{place}. Of {rows.size:,} pairs of cell and action, {(rows < 1).sum():,} "
            f"are empty, and so not identified, and {((rows >= 1) & (rows < MIN_ROWS)).sum():,} "
            f"have under {MIN_ROWS} rows a coefficient, so their intervals are too narrow. "
            + ("Merge rare levels." if support.name else _USE_FEWER_FEATURES),
        )


@dataclass(eq=False)
class Estimator:
    """The base of the estimators. On its own it identifies nothing, and its targets are NaN.

    It serves as it is for the steps that a setting cannot identify. `target_observations` is the
    learner's observation in each row of a target, and `basis` holds its features.
    """

    cells: Cells
    target_observations: View = field(init=False)
    basis: Basis = field(init=False)

    def __post_init__(self) -> None:
        self.target_observations, self.basis = (
            self.cells.views["observed"],
            self.cells.bases["observed"],
        )

    def targets(self, draws: CellDraws) -> Iterator[RegressionTarget]:
        """Yield a target for each action, NaN where it is not identified."""
        for _ in self.cells.action_levels:
            yield RegressionTarget(draws.mass, np.full_like(draws.mass, np.nan))

    def printed_targets(self, draws: CellDraws) -> Iterator[RegressionTarget]:
        """Yield the targets of the paper's formulas as printed, without our corrections."""
        return self.targets(draws)

    def propensities(self, draws: CellDraws) -> Floats:
        """Return the logged action's probability by draw and group; NaN if it is unknown."""
        return np.full((len(draws.mass), len(self.cells.action)), np.nan)

    def fitted_returns(self, target: RegressionTarget) -> Floats | None:
        """Regress a target on the action and all that the incumbent read, if that is logged.

        Return the fitted values by action, draw and cell.
        """
        return None

    @property
    def propensity_index(self) -> Ints:
        """Each row's column in the result of `propensities`."""
        return self.cells.cell_of_row

    def checks(self) -> list[Check]:
        return []
