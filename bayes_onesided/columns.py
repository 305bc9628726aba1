"""Columns as users have them, read into clean arrays or refused with a reason."""

import difflib
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayes_onesided.arrays import Bools, Floats, Ints
from bayes_onesided.errors import DataError

YES = frozenset({"1", "true", "yes", "y", "approved"})
NO = frozenset({"0", "false", "no", "n", "rejected"})

_NUMBER_AS_TEXT = r"[-+(]?\s*[$€£]?\s*[-+]?\.?\d[\d,.'\s]*(e[-+]?\d+)?\s*[%$€£]?\)?"


def as_frame(data: Any) -> pd.DataFrame:
    """Return the user's pandas or Polars table as a pandas frame. The caller must not change it."""
    if not isinstance(data, pd.DataFrame):
        if not (hasattr(data, "to_pandas") and hasattr(data, "columns")):
            raise DataError(
                f"Expected a pandas or Polars DataFrame, not a {type(data).__name__}. "
                "For one row of a pandas table, use table.iloc[[i]]."
            )
        data = data.to_pandas()
    if data.columns.has_duplicates:
        name = data.columns[data.columns.duplicated()][0]
        raise DataError(f"Two columns are named {name!r}. Rename or drop one of them.")
    return data


def names(given: Any) -> tuple[Hashable, ...]:
    """Return column names as a tuple, so that one name need not be wrapped in a list."""
    if given is None:
        return ()
    return (given,) if isinstance(given, str | int) else tuple(given)


def column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """Return a column, or suggest the nearest name."""
    if name in frame.columns:
        return frame[name]
    known = {label(other) or "": other for other in frame.columns}
    near = difflib.get_close_matches(label(name) or "", known, n=1, cutoff=0.5)
    remedy = (
        f"Did you mean {known[near[0]]!r}?"
        if near
        else f"Its columns are {listing(list(frame.columns))}."
    )
    raise DataError(f"The table has no column {name!r}. {remedy}")


def listing(items: list[Any], most: int = 8) -> str:
    """Quote a few items for a message."""
    shown = ", ".join(repr(plain(item)) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def plain(value: Any) -> Any:
    """Turn a NumPy scalar into the Python value that reads well in a message or in JSON."""
    return value.item() if isinstance(value, np.generic) else value


def row_count(where: Bools) -> str:
    """Say how many rows are marked."""
    return f"{where.sum():,} {'row' if where.sum() == 1 else 'rows'}"


def first_row(index: pd.Index, where: Bools) -> str:
    """Quote the label of the first marked row."""
    return repr(plain(index[np.argmax(where)]))


def first(series: pd.Series, where: Bools) -> str:
    """Describe the first offending cell: its value and its row."""
    return f"{plain(series.iloc[int(np.argmax(where))])!r} at row {first_row(series.index, where)}"


def label(value: Any) -> str | None:
    """Return the key under which a cell is compared: trimmed, in lower case, None if empty.

    Whole numbers and booleans are spelled as integers, so that 1, 1.0 and True are one level.
    """
    if value is None or (types.is_scalar(value) and pd.isna(value)):
        return None
    if isinstance(value, bool | int | float | np.number | np.bool_) and float(value).is_integer():
        return str(int(value))
    return " ".join(str(value).split()).casefold() or None


def level(value: Any) -> str | None:
    """Return `label`, except that every way to say yes is "1" and every way to say no is "0"."""
    key = label(value)
    return "1" if key in YES or key == "1.0" else "0" if key in NO or key == "0.0" else key


def factorize(series: pd.Series) -> tuple[Ints, list[str]]:
    """Return each row's position in the sorted list of labels, or -1 where the cell is empty."""
    try:
        codes, values = pd.factorize(series)
    except TypeError as error:
        raise DataError(
            f"Column {series.name!r} holds lists or other containers. Give each cell one value."
        ) from error
    keys = [label(value) for value in values]
    labels = sorted({key for key in keys if key is not None})
    position: dict[str | None, int] = {key: i for i, key in enumerate(labels)}
    return np.array([*(position.get(key, -1) for key in keys), -1])[codes], labels


def is_yes_no(labels: list[str]) -> bool:
    """Tell whether every label is a way to say yes or no."""
    return all(level(key) in ("0", "1") for key in labels)


def is_numeric(series: pd.Series) -> bool:
    """Tell whether a column holds quantities or yes/no answers, as opposed to categories."""
    if types.is_numeric_dtype(series):
        return True
    kind = types.infer_dtype(series, skipna=True)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"):
        return True
    if kind in ("datetime64", "datetime", "date", "timedelta64", "timedelta", "period"):
        raise DataError(
            f"Column {series.name!r} holds dates or durations. Turn it into a number, "
            "such as the days since a fixed date, or into a category, such as the quarter."
        )
    codes, labels = factorize(series)
    if is_yes_no(labels):
        return True
    if not isinstance(series.dtype, pd.CategoricalDtype):
        _refuse_numbers_as_text(series, codes, labels)
    return False


def _refuse_numbers_as_text(series: pd.Series, codes: Ints, labels: list[str]) -> None:
    numeric = pd.Series(labels).str.fullmatch(_NUMBER_AS_TEXT).to_numpy(dtype=bool)
    rows = np.append(numeric, False)[codes]
    if numeric.mean() >= 0.8:
        raise DataError(
            f"Column {series.name!r} holds numbers stored as text, such as {first(series, rows)}. "
            "Convert it with pd.to_numeric after removing separators and signs such as % or $, "
            "or, if the numbers are codes, with .astype('category')."
        )


def numbers(series: pd.Series) -> Floats:
    """Return a column as floats: NaN where it is empty, 1 and 0 for yes and no."""
    if types.is_numeric_dtype(series):
        values = series.to_numpy(dtype=float, na_value=np.nan)
    elif not is_numeric(series):
        codes, labels = factorize(series)
        words = np.array([*(not is_yes_no([key]) for key in labels), False])[codes]
        raise DataError(
            f"Column {series.name!r} must hold numbers or yes/no, but has "
            f"{first(series, words)}. Convert it to numbers."
        )
    else:
        codes, labels = factorize(series)
        values = np.array([*(float(level(key) or "nan") for key in labels), np.nan])[codes]
    if (infinite := np.isinf(values)).any():
        raise DataError(
            f"Column {series.name!r} is infinite in {row_count(infinite)}, first "
            f"{first(series, infinite)}. If it is the log of a zero, use log(1 + x); "
            "if the value is unknown, leave the cell empty."
        )
    return values


def complete(series: pd.Series, what: str) -> Floats:
    """Return `numbers`, refusing gaps. `what` says what the column is for."""
    values = numbers(series)
    if (gaps := np.isnan(values)).any():
        raise DataError(
            f"Column {series.name!r} ({what}) is empty in {row_count(gaps)}, first at row "
            f"{first_row(series.index, gaps)}. Give every row a value."
        )
    return values


def flags(series: pd.Series, what: str) -> Bools:
    """Return a yes/no column as booleans. `what` says what the column is for."""
    codes, labels = factorize(series)
    values = np.array([*(level(key) for key in labels), None], dtype=object)
    yes, no = (values == "1")[codes], (values == "0")[codes]
    if (other := ~(yes | no)).any():
        cause = "is empty" if codes[np.argmax(other)] < 0 else "is neither yes nor no"
        raise DataError(
            f"Column {series.name!r} ({what}) {cause} in {row_count(other)}, first "
            f"{first(series, other)}. Use 0/1, true/false, yes/no or approved/rejected "
            "in every row."
        )
    return yes


def blanks(series: pd.Series) -> Bools:
    """Mark the cells that are missing or hold only spaces."""
    if types.is_numeric_dtype(series):
        return series.isna().to_numpy()
    return series.isna().to_numpy() | (series.astype(str).str.strip() == "").to_numpy(dtype=bool)


def empty_rows(frame: pd.DataFrame) -> Bools:
    """Mark the rows that are blank in every column, as spreadsheets leave them."""
    empty = np.ones(len(frame), dtype=bool)
    for _, series in frame.items():
        empty[empty] = blanks(series[empty])
    return empty
