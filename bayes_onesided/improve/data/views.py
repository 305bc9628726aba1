"""A view is the set of the user's columns that someone saw, held as one matrix."""

import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import format_figure
from bayes_onesided.data import columns
from bayes_onesided.data.doubts import merged_labels
from bayes_onesided.data.reader import READER
from bayes_onesided.errors import DataError
from bayes_onesided.improve.data.wild import Fence, column_doubts

# A numeric column with at most this many values is read as discrete.
MAX_DISCRETE_VALUES = 10
# A discrete column with more levels is refused, since it is probably an id.
MAX_LEVELS = 200
_NO_FENCE = Fence()
_NEVER_LOGGED = "a value that the log never had"
_FILL_IN = (
    "Give every row a value (for a category, one such as 'unknown'), or remove rows that are "
    "not logged steps."
)


@dataclass(frozen=True)
class ViewVariable:
    """How to read one column. A discrete column is read as positions in `levels`."""

    name: Hashable
    levels: tuple[Any, ...] = ()  # as the user spelled them; empty for a continuous column
    numeric: bool = True
    fence: Fence = _NO_FENCE

    @classmethod
    def of(cls, series: pd.Series, *, max_discrete: int = MAX_DISCRETE_VALUES) -> Self:
        """Take text, categories and numbers with at most `max_discrete` values as discrete."""
        categorical = isinstance(series.dtype, pd.CategoricalDtype)
        numeric = READER.is_numeric(series)
        keys = READER.numbers(series) if numeric else READER.factorize(series)[0]
        columns.refuse_gaps(series, np.isnan(keys) if numeric else keys < 0, _FILL_IN)
        rows = np.unique(keys, return_index=True)[1]
        if numeric and not categorical and len(rows) > max_discrete:
            return cls(series.name, fence=Fence.of(keys.astype(float)))
        if len(rows) > MAX_LEVELS:
            raise DataError(
                f"Column {series.name!r} has {len(rows):,} different values, such as "
                f"{columns.describe_first_cell(series, np.ones(1, dtype=bool))}, and the limit is "
                f"{MAX_LEVELS}. Merge the rare ones, or leave the column out if it is an id."
            )
        spellings = (columns.as_python(value) for value in series.iloc[rows])
        levels = tuple(value.strip() if isinstance(value, str) else value for value in spellings)
        return cls(series.name, levels, numeric)

    def read(self, series: pd.Series) -> Floats:
        """Return the column's numbers, or its levels' positions."""
        columns.refuse_gaps(series, columns.blanks(series), _FILL_IN)
        if not self.numeric:
            return READER.positions(series, self.levels, _NEVER_LOGGED)
        values = READER.numbers(series)
        if self.levels:
            values = pd.Index(READER.numbers(pd.Series(self.levels))).get_indexer(pd.Index(values))
            columns.refuse_unknown(series, values < 0, self.levels, _NEVER_LOGGED)
        return values.astype(float)

    def doubts(self, series: pd.Series) -> list[Doubt]:
        """Return doubts about the column's wild values, or about labels that were merged."""
        if not self.levels:
            return column_doubts(series, READER.numbers(series), self.fence)
        return [Doubt(message) for message in merged_labels(READER, series)]

    def decode(self, values: Floats | Ints) -> pd.Index:
        """Return the values as the user wrote them. This is the inverse of `read`."""
        return pd.Index(self.levels).take(values.astype(int)) if self.levels else pd.Index(values)


@dataclass(frozen=True, eq=False)
class View:
    """The values of several variables, as (row, variable). Discrete ones are level positions."""

    variables: tuple[ViewVariable, ...]
    values: Floats

    @classmethod
    def read(cls, frame: pd.DataFrame, variables: Iterable[ViewVariable]) -> Self:
        variables = tuple(variables)
        values = [variable.read(columns.column(frame, variable.name)) for variable in variables]
        return cls(variables, np.column_stack([np.empty((len(frame), 0)), *values]))

    @classmethod
    def stacked(cls, views: Sequence["View"]) -> Self:
        """Return the rows of several views of the same variables, end to end."""
        return cls(views[0].variables, np.vstack([view.values for view in views]))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Ints | Bools) -> "View":
        return View(self.variables, self.values[rows])

    def __add__(self, other: "View") -> "View":
        return View(self.variables + other.variables, np.hstack([self.values, other.values]))

    @property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def discrete(self) -> bool:
        return all(variable.levels for variable in self.variables)

    @property
    def cells(self) -> int:
        """The number of combinations of the discrete variables' levels."""
        return math.prod(len(variable.levels) or 1 for variable in self.variables)

    @property
    def clipped(self) -> Floats:
        """The values, with wild ones clipped to the range of their column's ordinary values."""
        clipped = [v.fence.clip(x) for v, x in zip(self.variables, self.values.T, strict=True)]
        return np.column_stack([np.empty((len(self), 0)), *clipped])

    @property
    def continuous(self) -> "View":
        return self.only([variable.name for variable in self.variables if not variable.levels])

    def numeric(self, *, every_level: bool = False) -> Floats:
        """Return the clipped values, with indicators in place of each discrete variable.

        The first level has none, unless `every_level` is asked for and there are more than two.
        """
        blocks = [
            x[:, None] == np.arange(0 if every_level and len(v.levels) > 2 else 1, len(v.levels))
            if v.levels
            else x[:, None]
            for v, x in zip(self.variables, self.clipped.T, strict=True)
        ]
        return np.hstack([np.empty((len(self), 0)), *blocks])

    def only(self, names: Collection[Hashable]) -> "View":
        positions = [i for i, name in enumerate(self.names) if name in names]
        return View(tuple(self.variables[i] for i in positions), self.values[:, positions])

    def without(self, names: Collection[Hashable]) -> "View":
        return self.only([name for name in self.names if name not in names])

    def normal_scores(self, names: Collection[Hashable], counts: Ints) -> "View":
        """Replace the named continuous columns by Φ⁻¹ of their mid-ranks among these rows."""
        variables, values = list(self.variables), self.values.copy()
        for i, variable in enumerate(self.variables):
            if variable.name in names and not variable.levels:
                rank = np.unique(values[:, i], return_inverse=True)[1]
                share = np.bincount(rank, counts) / counts.sum()
                variables[i] = ViewVariable(variable.name)
                values[:, i] = ndtri(share.cumsum() - share / 2)[rank]
        return View(tuple(variables), values)

    def tagged(self, tag: str) -> "View":
        """Rename the variables, to tell another step's values from this one's."""
        return View(tuple(replace(v, name=(tag, v.name)) for v in self.variables), self.values)

    def distinct(self) -> tuple[Ints, Ints]:
        return distinct(len(self), self.values.T)

    def frame(self) -> pd.DataFrame:
        """Return the rows as the user wrote them."""
        spelled = {v.name: v.decode(self.values[:, i]) for i, v in enumerate(self.variables)}
        return pd.DataFrame(spelled, index=range(len(self)))

    def labels(self) -> list[str]:
        """Return a line such as "ward=east, age=71" for each row."""
        labels_by_column = [
            [f"{name}={x:.10g}" if isinstance(x, float) else f"{name}={x}" for x in values]
            for name, values in self.frame().items()
        ]
        return [", ".join(row) for row in zip(*labels_by_column, strict=True)] or ["all"] * len(
            self
        )

    def outline(self, counts: Ints) -> str:
        """Describe all rows in one line, by ranges and commonest levels."""
        descriptions = [
            f"{v.name} most often {v.levels[np.bincount(x.astype(int), counts).argmax()]}"
            if v.levels
            else f"{v.name} from {format_figure(x.min())} to {format_figure(x.max())}"
            for v, x in zip(self.variables, self.values.T, strict=True)
        ]
        return ", ".join(descriptions) or "all"


def distinct(n: int, keys: Iterable[Floats | Ints]) -> tuple[Ints, Ints]:
    """Return one row for each combination of keys, in sorted order, and each row's combination."""
    group = np.zeros(n, dtype=np.int64)
    for key in keys:
        group = pd.factorize(group * n + pd.factorize(key, sort=True)[0], sort=True)[0]
    return np.unique(group, return_index=True)[1], group
