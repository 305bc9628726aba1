"""The one reader of columns. It turns cells into clean arrays, or says why it cannot."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data import columns, text
from bayes_onesided.data.columns import describe_first_cell, refuse_gaps, refuse_unknown, row_count
from bayes_onesided.errors import DataError

type Code = float | str

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_TIMES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "period")


@dataclass(frozen=True)
class Reader:
    """The rules by which cells are read. Whatever is saved keeps the rules that first read it.

    Attributes
    ----------
    yes, no
        The labels that mean yes and no in any column.
    approving, declining
        Further labels that mean yes and no, but only in a column that must be a flag.
    edition
        The version of the rules that are written as code. A change to what a cell means, or a new
        refusal, needs a new edition.
    special
        Pairs of a column's name and its special codes, which are not amounts.
    """

    yes: tuple[str, ...]
    no: tuple[str, ...]
    approving: tuple[str, ...] = ()
    declining: tuple[str, ...] = ()
    edition: int = 1
    special: tuple[tuple[Hashable, tuple[Code, ...]], ...] = ()

    def with_special_codes(self, special: Any, modelled: Sequence[Hashable]) -> "Reader":
        """Return a reader with the user's `special=`. A list holds for all `modelled` columns."""
        if special is None:
            return self
        by_column = special if isinstance(special, Mapping) else dict.fromkeys(modelled, special)
        pairs = (
            (name, tuple(map(_parse_code, columns.as_names(codes))))
            for name, codes in by_column.items()
        )
        return replace(self, special=tuple((name, codes) for name, codes in pairs if codes))

    def to_record(self) -> dict[str, Any]:
        """Return the rules as plain data, under the names that saved files use."""
        names = ("yes", "no", "approving", "declining", "edition", "special")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Reader":
        """Return the reader that `to_record` described."""
        if record["edition"] not in range(1, READER.edition + 1):
            raise DataError("This was saved with newer rules for labels. Upgrade bayes-onesided.")
        yes, no, approving, declining = (
            tuple(map(str, record[name])) for name in ("yes", "no", "approving", "declining")
        )
        special = tuple((name, tuple(map(_parse_code, codes))) for name, codes in record["special"])
        return cls(yes, no, approving, declining, record["edition"], special)

    def label(self, value: Any) -> str | None:
        """Return the key under which a cell is compared: trimmed, in lower case, None if empty.

        Whole numbers and booleans are spelled as integers, so that 1, 1.0 and True are one level.
        """
        if value is None or (types.is_scalar(value) and pd.isna(value)):
            return None
        if isinstance(value, int | float | np.number | np.bool_) and float(value).is_integer():
            return str(int(value))
        if self.edition == 1:
            return " ".join(str(value).split()).casefold() or None
        if isinstance(value, Decimal) and value.is_finite() and value == int(value):
            return str(int(value))
        return (
            " ".join(text.normalise_unicode(text.normalise_unicode(str(value)).casefold()).split())
            or None
        )

    def level(self, value: Any) -> str | None:
        """Return `label`, except that every way to say yes is "1", and to say no is "0"."""
        key = self.label(value)
        return "1" if key in self.yes else "0" if key in self.no else key

    def factorize(self, series: pd.Series) -> tuple[Ints, list[str]]:
        """Return each row's position in the sorted list of labels, or -1 where it is empty."""
        if series.dtype in (np.float16, np.longdouble) or str(series.dtype) == "halffloat[pyarrow]":
            series = series.astype(float)  # pandas cannot hash these.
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

    def distinct(self, series: pd.Series) -> int:
        """Count the different values, taking every way to say yes, or no, as one."""
        if types.is_numeric_dtype(series):
            return int(series.nunique())
        return len({self.level(key) for key in self.factorize(series)[1]})

    def special_codes(self, name: Hashable) -> tuple[Code, ...]:
        """Return the special codes that were declared for a column."""
        return dict(self.special).get(name, ())

    def special_code_index(self, series: pd.Series) -> Ints:
        """Return each row's position among the column's `special_codes`, or -1 if it has none."""
        code_index = np.full(len(series), -1)
        if not (codes := self.special_codes(series.name)):
            return code_index
        if types.is_numeric_dtype(series):
            rows, labels = np.arange(len(series)), list[str]()
            values = series.to_numpy(dtype=float, na_value=np.nan)
        else:
            rows, labels = self.factorize(series)
            values = np.array([*pd.to_numeric(np.array(labels, dtype=object), "coerce"), np.nan])
        for position, code in reversed(list(enumerate(codes))):
            if not isinstance(code, str):
                # Single precision holds 999999999 as 1000000000.
                single = str(series.dtype).lower() in ("float32", "float[pyarrow]")
                code_index[(values == (float(np.float32(code)) if single else code))[rows]] = (
                    position
                )
            elif (key := self.label(code)) in labels:
                code_index[rows == labels.index(key)] = position
        return code_index

    def without_special_codes(self, series: pd.Series) -> pd.Series:
        """Return a column with its special codes blanked."""
        if not (coded := self.special_code_index(series) >= 0).any():
            return series
        if types.is_numeric_dtype(series):
            values = np.where(coded, np.nan, series.to_numpy(dtype=float, na_value=np.nan))
            return pd.Series(values, series.index, name=series.name)
        if columns.is_categorical(series):
            return series.mask(coded)
        return series.astype(object).mask(coded, "")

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
        if self.edition > 1 and columns.is_categorical(series):
            kind = "categorical"
        if kind in _NUMBERS:
            return True
        if kind in _TIMES:
            raise DataError(
                f"Column {series.name!r} holds dates or durations. Turn it into a number, "
                "such as the days since a fixed date, or into a category, such as the quarter."
            )
        codes, labels = self.factorize(series)
        if set(labels) <= {*self.yes, *self.no}:
            return True
        if self.edition > 1:
            if kind == "categorical":
                return False
            # Blank strings explain why a column of numbers came as text.
            if series[codes < 0].notna().any() and self._spells_numbers(series, codes, labels):
                return True
            text.require_category(series, codes, labels)
            return False
        numeric = pd.Series(labels).str.fullmatch(text.NUMBER).to_numpy(dtype=bool)
        if numeric.mean() >= 0.8 and not isinstance(series.dtype, pd.CategoricalDtype):
            raise DataError(
                f"Column {series.name!r} holds numbers stored as text, such as "
                f"{describe_first_cell(series, np.append(numeric, False)[codes])}. Convert it with "
                "pd.to_numeric after removing separators and signs such as % or $, or, if the "
                "numbers are codes, with .astype('category')."
            )
        return False

    def has_numbers(self, series: pd.Series) -> bool:
        """Tell whether `numbers` can read a column that is known not to be a category."""
        if types.is_numeric_dtype(series):
            return True
        return self._spells_numbers(series, *self.factorize(series)) or self.is_numeric(series)

    def numbers(self, series: pd.Series) -> Floats:
        """Return a column as floats: NaN where it is empty, 1 and 0 for yes and no."""
        if types.is_numeric_dtype(series):
            values = series.to_numpy(dtype=float, na_value=np.nan)
        else:
            codes, labels = self.factorize(series)
            if not self.has_numbers(series):
                words = np.array([*(key not in self.yes + self.no for key in labels), False])
                if (
                    self.edition > 1
                    and (not_numerals := words & ~text.numerals([*labels, ""])).any()
                ):
                    words = not_numerals
                raise DataError(
                    f"Column {series.name!r} must hold numbers or yes/no, but has "
                    f"{describe_first_cell(series, words[codes])}. Convert it to numbers."
                )
            values = np.array([*(float(self.level(key) or "nan") for key in labels), np.nan])[codes]
        if (infinite := np.isinf(values)).any():
            raise DataError(
                f"Column {series.name!r} is infinite in {row_count(infinite)}, first "
                f"{describe_first_cell(series, infinite)}. If it is the log of a zero, use log(1 + "
                "x); if the value is unknown, leave the cell empty."
            )
        return values

    def complete_numbers(self, series: pd.Series, what: str) -> Floats:
        """Return `numbers`, refusing gaps. `what` says what the column is for."""
        values = self.numbers(series)
        refuse_gaps(series, np.isnan(values), "Give every row a value.", what)
        return values

    def flags(self, series: pd.Series, what: str, remedy: str = "") -> Bools:
        """Return a yes/no column as booleans. `what` says what the column is for."""
        codes, labels = self.factorize(series)
        yes, no = (
            np.isin([*labels, ""], words)[codes]
            for words in (self.yes + self.approving, self.no + self.declining)
        )
        if (unreadable := ~(yes | no)).any():
            empty = codes[np.argmax(unreadable)] < 0
            cause, unreadable = (
                ("is empty", codes < 0)
                if empty
                else ("is neither yes nor no", unreadable & (codes >= 0))
            )
            raise DataError(
                f"Column {series.name!r} ({what}) {cause} in {row_count(unreadable)}, first "
                f"{describe_first_cell(series, unreadable)}. Use 0/1, true/false, yes/no or "
                f"approved/rejected in every row{'' if empty else remedy}."
            )
        return yes

    def _spells_numbers(self, series: pd.Series, codes: Ints, labels: list[str]) -> bool:
        """Tell whether every cell that is not empty is a number, or text for exactly one number."""
        if self.edition == 1:
            return False
        if types.infer_dtype(series[codes >= 0]) in _NUMBERS:
            return True
        return bool(text.numerals(labels).all()) and not text.may_be_thousands(labels)


def _parse_code(code: Any) -> Code:
    """Return a special code as a float if it is or spells a number, and otherwise as its text."""
    if isinstance(code, str) and code.strip():
        number = text.numerals([code])[0] or code in ("inf", "-inf")
        return float(code) if number else code
    if isinstance(code, int | float | np.integer | np.floating | Decimal) and code == code:
        return float(code)
    raise DataError(
        f"Cannot use {code!r} as a special code. Give special= a list of numbers or words, or a "
        "mapping from each column to such a list. Empty cells need no code."
    )


# Fits and policies of format 1 are read by these rules, so they must never change.
FIRST_READER = Reader(
    yes=("1", "1.0", "true", "yes", "y", "approved"),
    no=("0", "0.0", "false", "no", "n", "rejected"),
)
READER = replace(
    FIRST_READER,
    approving=("t", "1.00", "approve", "approval", "accept", "accepted", "grant", "granted"),
    declining=(
        *("f", "0.00", "reject", "rejection", "decline", "declined", "deny", "denied", "denial"),
        *("refuse", "refused", "not approved"),
    ),
    edition=3,
)
