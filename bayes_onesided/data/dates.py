"""Reading a column of dates, and counting the months between two."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError

DAYS_IN_MONTH = 365.25 / 12
_DATE_TYPES = ("datetime64", "datetime", "date", "period")
_TIME_OF_DAY = r"[ T:]\d{1,2}:\d\d.*$"
_YEAR = r"(?:^|\D)\d{4}(?:\D|$)"
_YEAR_LAST = r"\d{1,2}[-/. ]\d{1,2}[-/. ]\d{4}"
_DIGITS_FROM_YEAR = r"((?:19|2\d|99)\d\d)(0[1-9]|1[0-2])(\d\d)?"  # as in 202412 or 20241231


class Dates(NamedTuple):
    """The `first` and the `last` day that each cell covers, in days since 1970, or NaN if empty.

    The two differ where a cell names a month, a quarter or a year.
    """

    first: Floats
    last: Floats

    def take(self, rows: Bools) -> "Dates":
        return Dates(self.first[rows], self.last[rows])


def holds_dates(series: pd.Series) -> bool:
    """Tell whether a column is of dates, or of text that is written as dates and not as numbers."""
    if types.is_datetime64_any_dtype(series):
        return True
    cells = pd.Series(series[~columns.blanks(series)].drop_duplicates().head(200).tolist())
    if types.infer_dtype(cells) in _DATE_TYPES:
        return True
    text = cells.astype(str).str.strip().str.replace(_TIME_OF_DAY, "", regex=True)
    return any(np.isfinite(_span(cell)[0]) for cell in text[pd.to_numeric(text, "coerce").isna()])


def read_dates(series: pd.Series, what: str) -> Dates:
    """Read datetimes, periods, or text and digits that can be a date in only one way.

    A time of day is dropped, after which a date is that of its own time zone.
    """
    if types.is_datetime64_any_dtype(series) and not isinstance(series.dtype, pd.ArrowDtype):
        days = series.dt.tz_localize(None).to_numpy().astype("datetime64[D]")
        first = np.where(np.isnat(days), np.nan, days.astype(float))
        return Dates(first, first)
    is_period = isinstance(series.dtype, pd.PeriodDtype)
    cells = series if is_period else series.astype(object).mask(columns.blanks(series))
    if types.infer_dtype(cells) == "string":
        cells = cells.astype("str").str.strip().str.replace(_TIME_OF_DAY, "", regex=True)
    codes, distinct = pd.factorize(cells)
    spans = np.array([*map(_span, distinct), (np.nan, np.nan)])
    year_last = pd.Series(distinct, dtype=object).astype(str).str.fullmatch(_YEAR_LAST)
    if len(positions := np.flatnonzero(year_last)):
        example = columns.describe_first_cell(series, np.isin(codes, positions))
        text = pd.Series(distinct[positions], dtype=str)
        spans[positions] = _day_and_month(text, f"Column {series.name!r} ({what})", example)[
            :, None
        ]
    first, last = spans[codes].T
    if (unreadable := np.isnan(first) & (codes >= 0)).any():
        raise DataError(
            f"Column {series.name!r} ({what}) must hold dates, but has "
            f"{columns.describe_first_cell(series, unreadable)}. Correct it, with a year of four "
            "digits, or convert the column with pd.to_datetime(column, format=...)."
        )
    return Dates(first, last)


def read_date(value: Any, name: str) -> float:
    """Return the last day that one date covers, so that a month stands for its end."""
    try:
        day = read_dates(pd.Series([value], dtype=object), name).last[0]
    except (DataError, TypeError):
        day = np.nan
    if np.isnan(day):
        raise DataError(
            f"{name}={value!r} is not one date that can be read in only one way. Write it as "
            "'2024-12-31'."
        )
    return float(day)


def months_between(start: Floats, end: Floats) -> Floats:
    """Return calendar months: whole at each monthly anniversary, and in proportion between them."""
    whole = month_of(end) - month_of(start)
    whole = whole - (months_after(start, whole) > end)
    before, after = months_after(start, whole), months_after(start, whole + 1)
    return np.asarray(whole + (end - before) / (after - before))


def months_after(days: Floats, months: Ints) -> Floats:
    """Return the same day of a later month, or that month's last day if it is too short."""
    month = month_of(days) + months
    return np.minimum(first_day_of(month) + day_of_month(days), first_day_of(month + 1) - 1)


def month_of(days: Any) -> Ints:
    """Return the months since 1970."""
    return np.asarray(days).astype("datetime64[D]").astype("datetime64[M]").astype(int)


def first_day_of(months: Any) -> Floats:
    return np.asarray(months).astype("datetime64[M]").astype("datetime64[D]").astype(float)


def day_of_month(days: Floats) -> Floats:
    """Return the days since the month began, from 0."""
    return days - first_day_of(month_of(days))


def is_month_end(days: Floats) -> Bools:
    return month_of(days + 1) > month_of(days)


def written(day: float) -> str:
    return str(np.datetime64(int(day), "D"))


def _span(cell: Any) -> tuple[float, float]:
    """Return the first and the last day of one cell, or NaN if pandas would have to guess."""
    if types.is_number(cell):
        cell = f"{cell:.15g}"
    if isinstance(cell, str):
        if digits := re.fullmatch(_DIGITS_FROM_YEAR, cell):
            cell = "-".join(filter(None, digits.groups()))
        elif not re.search(_YEAR, cell) or re.fullmatch(r"\d+\.?\d*", cell):
            return np.nan, np.nan
    try:
        period = pd.Period(cell) if isinstance(cell, str | pd.Period) else pd.Period(cell, "D")
        return period.asfreq("D", "start").ordinal, period.asfreq("D", "end").ordinal
    except (TypeError, ValueError):
        return np.nan, np.nan


def _day_and_month(text: pd.Series, subject: str, example: str) -> Floats:
    """Read dates such as 01/02/2024 in the one order of day and month that suits them all."""
    text = text.str.replace(r"\D", "/", regex=True)
    day_first, month_first = (
        pd.to_datetime(text, format=order, errors="coerce") for order in ("%d/%m/%Y", "%m/%d/%Y")
    )
    unread = day_first.isna().sum(), month_first.isna().sum()
    if unread[0] == unread[1] and not day_first.equals(month_first):
        raise DataError(
            f"{subject} has dates that could have the day or the month first, such as {example}. "
            "Say which, with pd.to_datetime(column, format='%d/%m/%Y') or format='%m/%d/%Y'."
        )
    return read_dates(day_first if unread[0] < unread[1] else month_first, subject).first
