"""The one reader of columns: cells as users have them, to clean arrays or a reasoned refusal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data.columns import first, refuse_gaps, refuse_unknown, row_count
from bayes_onesided.errors import DataError

_NUMBER_AS_TEXT = r"[-+(]?\s*[$€£]?\s*[-+]?\.?\d[\d,.'\s]*(e[-+]?\d+)?\s*[%$€£]?\)?"


@dataclass(frozen=True)
class Reader:
    """The rules by which cells are read. Whatever is saved keeps the rules that first read it."""

    yes: tuple[str, ...]
    no: tuple[str, ...]

    def label(self, value: Any) -> str | None:
        """Return the key under which a cell is compared: trimmed, in lower case, None if empty.

        Whole numbers and booleans are spelled as integers, so that 1, 1.0 and True are one level.
        """
        if value is None or (types.is_scalar(value) and pd.isna(value)):
            return None
        if isinstance(value, int | float | np.number | np.bool_) and float(value).is_integer():
            return str(int(value))
        return " ".join(str(value).split()).casefold() or None

    def level(self, value: Any) -> str | None:
        """Return `label`, except that every way to say yes is "1", and to say no is "0"."""
        key = self.label(value)
        return "1" if key in self.yes else "0" if key in self.no else key

    def factorize(self, series: pd.Series) -> tuple[Ints, list[str]]:
        """Return each row's position in the sorted list of labels, or -1 where it is empty."""
        try:
            codes, values = pd.factorize(series)
        except TypeError as error:
            raise DataError(
                f"Column {series.name!r} holds lists or other containers. Give each cell one value."
            ) from error
        keys = [self.label(value) for value in values]
        labels = sorted({key for key in keys if key is not None})
        position: dict[str | None, int] = {key: i for i, key in enumerate(labels)}
        return np.array([*(position.get(key, -1) for key in keys), -1])[codes], labels

    def positions(self, series: pd.Series, levels: Sequence[Any], cause: str) -> Floats:
        """Return each row's position among `levels`, or NaN. `cause` describes any other cell."""
        codes, labels = self.factorize(series)
        known = {self.label(level): i for i, level in enumerate(levels)}
        values = np.array([*(known.get(label, -1) for label in labels), np.nan])[codes]
        refuse_unknown(series, values == -1, levels, cause)
        return values

    def is_numeric(self, series: pd.Series) -> bool:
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
        codes, labels = self.factorize(series)
        if set(labels) <= {*self.yes, *self.no}:
            return True
        numeric = pd.Series(labels).str.fullmatch(_NUMBER_AS_TEXT).to_numpy(dtype=bool)
        if numeric.mean() >= 0.8 and not isinstance(series.dtype, pd.CategoricalDtype):
            raise DataError(
                f"Column {series.name!r} holds numbers stored as text, such as "
                f"{first(series, np.append(numeric, False)[codes])}. Convert it with pd.to_numeric "
                "after removing separators and signs such as % or $, or, if the numbers are codes, "
                "with .astype('category')."
            )
        return False

    def numbers(self, series: pd.Series) -> Floats:
        """Return a column as floats: NaN where it is empty, 1 and 0 for yes and no."""
        if types.is_numeric_dtype(series):
            values = series.to_numpy(dtype=float, na_value=np.nan)
        else:
            codes, labels = self.factorize(series)
            if not self.is_numeric(series):
                words = np.array([*(key not in self.yes + self.no for key in labels), False])
                raise DataError(
                    f"Column {series.name!r} must hold numbers or yes/no, but has "
                    f"{first(series, words[codes])}. Convert it to numbers."
                )
            values = np.array([*(float(self.level(key) or "nan") for key in labels), np.nan])[codes]
        if (infinite := np.isinf(values)).any():
            raise DataError(
                f"Column {series.name!r} is infinite in {row_count(infinite)}, first "
                f"{first(series, infinite)}. If it is the log of a zero, use log(1 + x); "
                "if the value is unknown, leave the cell empty."
            )
        return values

    def complete(self, series: pd.Series, what: str) -> Floats:
        """Return `numbers`, refusing gaps. `what` says what the column is for."""
        values = self.numbers(series)
        refuse_gaps(series, np.isnan(values), "Give every row a value.", what)
        return values

    def flags(self, series: pd.Series, what: str) -> Bools:
        """Return a yes/no column as booleans. `what` says what the column is for."""
        codes, labels = self.factorize(series)
        yes, no = (np.isin([*labels, ""], words)[codes] for words in (self.yes, self.no))
        if (other := ~(yes | no)).any():
            cause = "is empty" if codes[np.argmax(other)] < 0 else "is neither yes nor no"
            raise DataError(
                f"Column {series.name!r} ({what}) {cause} in {row_count(other)}, first "
                f"{first(series, other)}. Use 0/1, true/false, yes/no or approved/rejected "
                "in every row."
            )
        return yes


# Fits and policies of format 1 are read by these rules, so they must never change.
FIRST_READER = Reader(
    yes=("1", "1.0", "true", "yes", "y", "approved"),
    no=("0", "0.0", "false", "no", "n", "rejected"),
)
READER = FIRST_READER
