"""One checked log with its setting, and how to read further rows like it."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError
from bayes_onesided.improve.data.log import Log, read_times
from bayes_onesided.improve.data.views import View
from bayes_onesided.improve.estimators.features import FeatureRecipe, StepFeatures
from bayes_onesided.improve.overlap.actions import Positivity
from bayes_onesided.improve.roles import backdoor_features, features_by_role
from bayes_onesided.improve.settings import GreyBox, Setting, WhiteBox
from bayes_onesided.improve.values import Values

# Unless Q is a table, observations are thinned to about this many entries, to keep `idata` small.
_MAX_Q_ENTRIES_PER_DRAW = 10_000


@dataclass(frozen=True, eq=False)
class Problem:
    """A checked log, with its setting and features. `reward` and `time` name the user's columns."""

    log: Log
    setting: Setting
    recipe: FeatureRecipe
    reward: Hashable
    time: Hashable | None

    def __post_init__(self) -> None:
        """Refuse a log that does not suit the setting or the features."""
        self.recipe.forms_strata(self.log.observations(0))
        for t in range(min(2, len(self.log.steps))):
            self.setting._views(self.log, t)

    def values(self, log: Log, rng: np.random.Generator) -> Values:
        """Return the estimators for the whole log, or for a part of it."""
        features = features_by_role(log, self.setting, self.recipe, self._backdoor_features, rng)
        return Values(log, self.setting, features, self.overlap, rng)

    def judging_values(self, log: Log, rng: np.random.Generator) -> Values:
        """Return the estimators with which to judge a policy.

        Whatever features the user chose, a white box's judge searches for what they would miss.
        It needs no rich features of the learner's observation, since it reports no Q.
        """
        setting, recipe, backdoor = self.setting._for_judge(), self.recipe, self._backdoor_features
        if not recipe.products:
            backdoor = backdoor_features(self.log, setting, recipe.for_judge())
        if setting._has_propensities:
            recipe = recipe.narrow(log.observations(0))
        features = features_by_role(log, setting, recipe, backdoor, rng)
        return Values(log, setting, features, self.overlap, rng)

    @cached_property
    def _backdoor_features(self) -> StepFeatures:
        """Both halves of the episodes share these, since a doubly robust estimate allows it."""
        return backdoor_features(self.log, self.setting, self.recipe)

    @cached_property
    def overlap(self) -> Positivity:
        white, grey = (isinstance(self.setting, kind) for kind in (WhiteBox, GreyBox))
        return Positivity(self.log, self.recipe, white=white, grey=grey)

    @cached_property
    def observations(self) -> View:
        """The distinct logged observations, evenly thinned if they are many and not a table."""
        views = [self.log.observations(t) for t in range(len(self.log.steps))]
        all_steps = View.stacked(views)
        rows = all_steps.distinct()[0]
        max_rows = max(20, _MAX_Q_ENTRIES_PER_DRAW // (len(views) * self.log.n_actions))
        if len(rows) > max_rows and not self.recipe.is_table(all_steps):
            rows = rows[np.linspace(0, len(rows) - 1, max_rows).round().astype(int)]
        return all_steps[rows]

    def by_step(self, frame: pd.DataFrame) -> Iterator[tuple[int, Bools, View]]:
        """Yield each step that new rows belong to, those rows, and their observations."""
        view = View.read(frame, self.observations.variables)
        times, t = self.log.times, np.zeros(len(frame), dtype=np.int64)
        if self.time is not None:
            time_column = columns.column(frame, self.time)
            t = read_times(time_column) - times[0]
            if (outside := (t < 0) | (t >= len(times))).any():
                raise DataError(
                    f"Column {self.time!r} has a step that the log never reached, first "
                    f"{columns.describe_first_cell(time_column, outside)}. "
                    f"Use steps from {times[0]} to {times[-1]}."
                )
        for step in np.unique(t):
            yield int(step), t == step, view[t == step]

    def coords(self) -> dict[str, Any]:
        return {"time": self.log.times, "action": list(self.log.action.levels)}
