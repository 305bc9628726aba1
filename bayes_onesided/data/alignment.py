"""A Series or an array, set beside the rows of a table."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided.data import columns
from bayes_onesided.errors import DataError


def is_name(given: Any) -> bool:
    """Tell a column's name from its values."""
    return isinstance(given, tuple | str) or (
        isinstance(given, Hashable) and not hasattr(given, "__len__")
    )


def as_series(given: Any, what: str, rows: int) -> pd.Series:
    """Return an array of any kind as a Series with the same dtype, and no index of its own."""
    given = columns.in_pandas(given)
    if np.ndim(given) != 1:
        raise wrong_length(np.shape(given), what, rows)
    return columns.in_pandas(pd.Series(given)).reset_index(drop=True)


def wrong_length(shape: tuple[int, ...], what: str, rows: int) -> DataError:
    return DataError(
        f"The length of {what} is wrong: its shape is {shape}, and the table has {rows:,} rows. "
        "Give one column's name, or one entry for every applicant, the rejected too."
    )


def aligned(given: Any, index: pd.Index, what: str, *, partial: bool = False) -> pd.Series:
    """Return a Series by its labels, or an array by position, on `index`.

    With `partial`, the rows that a Series lacks are gaps.
    """
    if not isinstance(given, pd.Series):
        series = as_series(given, what, len(index))
        if len(series) != len(index):
            raise wrong_length(series.shape, what, len(index))
        return series.set_axis(index)
    if (given := columns.in_pandas(given)).index.equals(index):
        return given
    if not (given.index.is_unique and index.is_unique):
        raise DataError(
            f"Cannot align {what} with the table: their indexes differ and have repeated "
            "labels. Pass it in the table's order, with .to_numpy()."
        )
    absent = ~index.isin(given.index)
    if absent.any() and not (partial and given.index.isin(index).all()):
        raise DataError(
            f"The index of {what} lacks {absent.sum():,} of the table's {len(index):,} rows, first "
            f"row {columns.first_row(index, absent)}. Give every applicant a value or, "
            "if it is in the table's order, pass it with .to_numpy()."
        )
    return given.reindex(index)
