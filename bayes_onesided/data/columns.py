"""Finding the user's columns, and describing their cells in messages."""

import difflib
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from bayes_onesided._util.arrays import Bools
from bayes_onesided.errors import DataError

NEW_GAPS = "It had no missing values in {}, so nothing says what one means. Fill them in."


def as_frame(data: Any) -> pd.DataFrame:
    """Return the user's pandas or Polars table as a pandas frame. The caller must not change it."""
    if not (isinstance(data, pd.DataFrame) or {"to_pandas", "columns"} <= set(dir(data))):
        kind = type(data)
        steps = [step for step in ("compute", "toPandas", "collect") if hasattr(kind, step)]
        remedy = (
            f"Bring it into memory first, with .{steps[0]}()."
            if steps
            else "For one row of a pandas table, use table.iloc[[i]]."
        )
        name = f"{kind.__module__.partition('.')[0]} {kind.__name__}".removeprefix("builtins ")
        raise DataError(f"Expected a pandas or Polars DataFrame, not a {name}. {remedy}")
    data = in_pandas(data)
    if data.columns.has_duplicates:
        name = data.columns[data.columns.duplicated()][0]
        raise DataError(f"Two columns are named {name!r}. Rename or drop one of them.")
    return data


def in_pandas(data: Any) -> Any:
    """Return a table or a column in pandas, in types that pandas can compute with."""
    if type(data).__module__.startswith("polars."):
        polars_columns = data.get_columns() if hasattr(data, "columns") else [data]
        # Arrow has no such type. What 64 bits cannot hold is an identifier, and becomes text.
        for column in (
            candidate for candidate in polars_columns if str(candidate.dtype).endswith("Int128")
        ):
            fits = column.cast(int, strict=False).null_count() == column.null_count()
            column = column.cast(int if fits else str)
            data = data.with_columns(column) if hasattr(data, "columns") else column
    data = data.to_pandas() if hasattr(type(data), "to_pandas") else data
    if isinstance(data, pd.Series):
        return _computable(data)
    for i, dtype in enumerate(data.dtypes if isinstance(data, pd.DataFrame) else ()):
        if types.is_extension_array_dtype(dtype):
            series = data.iloc[:, i]
            if (computable := _computable(series)) is not series:
                data = data.copy(deep=False)
                data.isetitem(i, computable)
    return data


def _computable(series: pd.Series) -> pd.Series:
    """Return a column with plain strings for Arrow's views, and a gap for each NaN.

    Arrow and nullable floats can hold a NaN that `isna` does not count as missing.
    """
    if str(series.dtype) == "string_view[pyarrow]":
        cells = pa.array(pa.array(series.array).to_pylist(), pa.large_string())
        return pd.Series(pd.arrays.ArrowExtensionArray(cells), series.index, name=series.name)
    if types.is_extension_array_dtype(series.dtype) and series.dtype.kind == "f":
        values = series.to_numpy(dtype=float, na_value=np.nan)
        if (np.isnan(values) > series.isna().to_numpy()).any():
            return pd.Series(values, series.index, name=series.name)
    return series


def as_names(argument: Any) -> tuple[Hashable, ...]:
    """Return column names as a tuple, so that one name need not be wrapped in a list."""
    if argument is None:
        return ()
    if isinstance(argument, str | bytes) or not isinstance(argument, Iterable):
        return (argument,)
    column_names = tuple(argument)
    if not all(isinstance(name, Hashable) for name in column_names):
        raise DataError(
            "A list of columns must hold their names, not their values. Add the values to the "
            "table first, with table.assign(name=values)."
        )
    return column_names


def column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """Return a column by name. If there is none, the error suggests the nearest name."""
    if name in frame.columns:
        return frame[name]
    by_spelling = {str(label).strip().casefold(): label for label in frame.columns}
    closest = difflib.get_close_matches(str(name).strip().casefold(), by_spelling, n=1, cutoff=0.5)
    remedy = (
        f"Did you mean {by_spelling[closest[0]]!r}?"
        if closest
        else f"Its columns are {listing(list(frame.columns))}."
    )
    raise DataError(f"The table has no column {name!r}. {remedy}")


def is_categorical(series: pd.Series) -> bool:
    """Tell whether the user has declared a column to be a category, in pandas or in Arrow."""
    if isinstance(series.dtype, pd.ArrowDtype):
        return bool(pa.types.is_dictionary(series.dtype.pyarrow_dtype))
    return isinstance(series.dtype, pd.CategoricalDtype)


def listing(items: list[Any], limit: int = 8) -> str:
    """Quote the first `limit` items for a message, and count the rest."""
    shown = ", ".join(repr(as_python(item)) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def as_python(value: Any) -> Any:
    """Turn a NumPy scalar into the Python value that reads well in a message or in JSON."""
    return value.item() if isinstance(value, np.generic) else value


def row_count(where: Bools) -> str:
    """Say how many rows are marked."""
    return f"{where.sum():,} {'row' if where.sum() == 1 else 'rows'}"


def first_row(index: pd.Index, where: Bools) -> str:
    """Quote the label of the first marked row."""
    return repr(as_python(index[np.argmax(where)]))


def describe_first_cell(series: pd.Series, where: Bools) -> str:
    """Describe the first offending cell: its value and its row."""
    return (
        f"{as_python(series.iloc[int(np.argmax(where))])!r} at row {first_row(series.index, where)}"
    )


def refuse_gaps(series: pd.Series, gaps: Bools, remedy: str, what: str = "") -> None:
    """Refuse a column that has empty cells. `what` says what the column is for."""
    if gaps.any():
        raise DataError(
            f"Column {series.name!r}{what and f' ({what})'} is empty in {row_count(gaps)}, first "
            f"at row {first_row(series.index, gaps)}. {remedy}"
        )


def refuse_unknown(series: pd.Series, new: Bools, levels: Sequence[Any], cause: str) -> None:
    """Refuse the cells that are none of the known `levels`."""
    if new.any():
        raise DataError(
            f"Column {series.name!r} has {cause}, first {describe_first_cell(series, new)}. Recode "
            f"it as one of {listing(list(levels))}."
        )


def blanks(series: pd.Series) -> Bools:
    """Mark the cells that are missing or hold only spaces."""
    if types.is_numeric_dtype(series):
        return series.isna().to_numpy(dtype=bool)
    return series.isna().to_numpy(dtype=bool) | (series.astype(str).str.strip() == "").to_numpy(
        dtype=bool
    )


def empty_rows(frame: pd.DataFrame) -> Bools:
    """Mark the rows that are blank in every column, as spreadsheets leave them."""
    empty = np.ones(len(frame), dtype=bool)
    for _, series in frame.items():
        empty[empty] = blanks(series[empty]) if empty.any() else False
    return empty
