"""Aligning a Series or an array with the rows of a table."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided.data import columns
from bayes_onesided.errors import DataError


def is_name(argument: Any) -> bool:
    """Tell whether an argument is a column's name, as opposed to a column's values."""
    return isinstance(argument, tuple | str) or (
        isinstance(argument, Hashable) and not hasattr(argument, "__len__")
    )


def as_series(values: Any, what: str, rows: int) -> pd.Series:
    """Return a one-dimensional array of any kind as a Series with its dtype and a fresh index."""
    values = columns.in_pandas(values)
    if np.ndim(values) != 1:
        raise wrong_length(np.shape(values), what, rows)
    return columns.in_pandas(pd.Series(values)).reset_index(drop=True)


def wrong_length(shape: tuple[int, ...], what: str, rows: int) -> DataError:
    return DataError(
        f"The length of {what} is wrong: its shape is {shape}, and the table has {rows:,} rows. "
        "Give one column's name, or one entry for every applicant, the rejected too."
    )


def aligned(values: Any, index: pd.Index, what: str, *, partial: bool = False) -> pd.Series:
    """Return `values` on `index`. A Series is aligned by its labels, and an array by position.

    `what` names the argument in error messages. With `partial`, a Series may lack some rows, which
    become missing values.
    """
    if not isinstance(values, pd.Series):
        series = as_series(values, what, len(index))
        if len(series) != len(index):
            raise wrong_length(series.shape, what, len(index))
        return series.set_axis(index)
    if (values := columns.in_pandas(values)).index.equals(index):
        return values
    if not (values.index.is_unique and index.is_unique):
        raise DataError(
            f"Cannot align {what} with the table: their indexes differ and have repeated "
            "labels. Pass it in the table's order, with .to_numpy()."
        )
    absent = ~index.isin(values.index)
    if absent.any() and not (partial and values.index.isin(index).all()):
        raise DataError(
            f"The index of {what} lacks {absent.sum():,} of the table's {len(index):,} rows, first "
            f"row {columns.first_row(index, absent)}. Give every applicant a value or, "
            "if it is in the table's order, pass it with .to_numpy()."
        )
    return values.reindex(index)
