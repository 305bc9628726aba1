"""Columns that the user passes as a Series or an array, in place of a name."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided.data import columns
from bayes_onesided.data.alignment import aligned, is_name


def is_array(given: Any) -> bool:
    return hasattr(given, "__array__") and np.ndim(given) > 0


def several(given: Any) -> tuple[Any, ...]:
    """Return names or columns as a tuple. An array of distinct labels is a list of names."""
    if is_array(given) and np.ndim(given) == 1:
        values = pd.Series(np.asarray(given))
        if len(values) and (values.dtype.kind == "f" or not values.is_unique):
            return (given,)
    return tuple(given) if isinstance(given, list | tuple) else columns.names(given)


class Given:
    """The user's table, which gains a column for each Series or array. The original is kept."""

    def __init__(self, data: Any) -> None:
        self.frame = columns.as_frame(data).copy(deep=False)
        self._added: list[Hashable] = []

    def names(self, given: Any, argument: str) -> tuple[Hashable, ...]:
        return tuple(self.name(one, argument) for one in several(given))

    def name(self, given: Any, argument: str) -> Any:
        """Return the name of the column that `argument` stands for."""
        if is_name(given):
            return given
        values = aligned(given, self.frame.index, f"{argument}=")
        own = getattr(given, "name", None)
        for name in ([own] if own in self.frame.columns else []) + self._added:
            if self.frame[name].equals(values):
                return name
        name = argument if own in (None, "") or own in self.frame.columns else own
        while name in self.frame.columns:
            name = f"{name}_"
        self.frame[name] = values.array
        self._added.append(name)
        return name
