"""Columns that the user passes as a Series or an array, in place of a name."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided.data import columns
from bayes_onesided.data.alignment import aligned, is_name


def is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and np.ndim(value) > 0


def as_column_tuple(selection: Any) -> tuple[Any, ...]:
    """Return names or columns as a tuple. An array of distinct labels is a list of names."""
    if is_array(selection) and np.ndim(selection) == 1:
        values = pd.Series(np.asarray(selection))
        if len(values) and (values.dtype.kind == "f" or not values.is_unique):
            return (selection,)
    return tuple(selection) if isinstance(selection, list | tuple) else columns.as_names(selection)


class NamedColumns:
    """A shallow copy of the user's table, which gains a column for each Series or array."""

    def __init__(self, data: Any) -> None:
        self.frame = columns.as_frame(data).copy(deep=False)
        self._added: list[Hashable] = []

    def names(self, values: Any, argument: str) -> tuple[Hashable, ...]:
        """Return the names of the columns that were passed as `argument`."""
        return tuple(self.name(column, argument) for column in as_column_tuple(values))

    def name(self, column: Any, argument: str) -> Any:
        """Return the name of the column passed as `argument`, adding the column if it is new."""
        if is_name(column):
            return column
        values = aligned(column, self.frame.index, f"{argument}=")
        series_name = getattr(column, "name", None)
        for name in ([series_name] if series_name in self.frame.columns else []) + self._added:
            if self.frame[name].equals(values):
                return name
        name = (
            argument
            if series_name in (None, "") or series_name in self.frame.columns
            else series_name
        )
        while name in self.frame.columns:
            name = f"{name}_"
        self.frame[name] = values.array
        self._added.append(name)
        return name
