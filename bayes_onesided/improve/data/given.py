"""Columns that the user passes as a Series or an array, in place of a name."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided.data import columns
from bayes_onesided.errors import DataError


def is_array(given: Any) -> bool:
    return hasattr(given, "__array__") and np.ndim(given) > 0


def several(given: Any) -> tuple[Any, ...]:
    """Return names or columns as a tuple. An array of distinct labels is a list of names."""
    if is_array(given) and np.ndim(given) == 1:
        values = pd.Series(np.asarray(given))
        if len(values) and (values.dtype.kind == "f" or not values.is_unique):
            return (given,)
    return columns.names(given)


class Given:
    """The user's table, which gains a column for each Series or array. The original is kept."""

    def __init__(self, data: Any) -> None:
        self.frame = columns.as_frame(data).copy(deep=False)
        self._added: list[Hashable] = []

    def names(self, given: Any, argument: str) -> tuple[Hashable, ...]:
        return tuple(self.name(one, argument) for one in several(given))

    def name(self, given: Any, argument: str) -> Any:
        """Return the name of the column that `argument` stands for."""
        if isinstance(given, Hashable) and not is_array(given):
            return given
        values, own = self._aligned(given, argument), getattr(given, "name", None)
        for name in ([own] if own in self.frame.columns else []) + self._added:
            if self.frame[name].equals(values):
                return name
        name = argument if own in (None, "") or own in self.frame.columns else own
        while name in self.frame.columns:
            name = f"{name}_"
        self.frame[name] = values.array
        self._added.append(name)
        return name

    def _aligned(self, given: Any, argument: str) -> pd.Series:
        index = self.frame.index
        if not isinstance(given, pd.Series):
            if np.shape(given) != index.shape:
                raise DataError(
                    f"{argument}= takes one column's name, or a value for each of the table's "
                    f"{len(index):,} rows; got {type(given).__name__} of shape {np.shape(given)}."
                )
            own = isinstance(given, list | pd.api.extensions.ExtensionArray)
            return pd.Series(given if own else np.asarray(given), index=index)
        if given.index.equals(index):
            return given
        if not given.index.is_unique:
            cause = f"repeats the label {columns.first_row(given.index, given.index.duplicated())}"
        elif not index.is_unique:
            cause = f"cannot tell apart the rows {columns.first_row(index, index.duplicated())}"
        elif (absent := ~index.isin(given.index)).any():
            cause = f"has no row {columns.first_row(index, absent)}"
        else:
            return given.reindex(index)
        raise DataError(
            f"The Series given as {argument}= is matched to the table by its index, which {cause}. "
            "Give it the table's index, or pass .to_numpy() if its rows are in the table's order."
        )
