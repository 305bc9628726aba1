"""Reading when each application was decided, and cutting the times into periods."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data import columns, dates
from bayes_onesided.data.reader import Reader
from bayes_onesided.errors import DataError

# A column with more distinct times than this is taken to be continuous, and is cut into bands.
_MAX_NUMERIC_PERIODS = 240
_CONTINUOUS_TIME_BANDS = 60
# Dates that span fewer months than this are cut into days.
_MIN_MONTHS = 4
# A time is a stray if it lies this many interquartile ranges, and for a date at least a year,
# from the middle half of the rows.
_STRAY_RANGES = 8
# Numbers that spell a date, but do not rise with time: 012025, 31012025, and 2023.1 with 2023.11.
_YEAR_LAST = r"(?:0?[1-9]|1[0-2]|\d{3,4})(?:19[5-9]|20\d)\d"
_YEAR_DOT_MONTH = r"\d{4}\.(?:[1-9]|1[0-2])"


class Clock(NamedTuple):
    """How a column tells the time.

    `kind` is "date", "number" or "label". For labels, `order` lists them from the earliest.
    """

    kind: str
    order: tuple[str, ...] = ()

    @classmethod
    def of(cls, reader: Reader, series: pd.Series) -> "Clock":
        if isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered:
            return cls(
                "label", tuple(str(reader.label(category)) for category in series.dtype.categories)
            )
        if dates.holds_dates(series):
            return cls("date")
        cells = pd.Series(series[~columns.blanks(series)].drop_duplicates().tolist())
        if pd.to_numeric(cells.astype(object), errors="coerce").notna().all():
            if reader.edition > 2:
                _refuse_dates_as_numbers(series, cells.astype(str).str.strip())
            return cls("number")
        raise DataError(
            f"Column {series.name!r} (the period) has labels whose order is not known, such as "
            f"{columns.describe_first_cell(series, ~columns.blanks(series))}. Convert it with "
            "pd.to_datetime, or with pd.Categorical(column, categories=[earliest, ..., latest], "
            "ordered=True)."
        )

    def times(self, reader: Reader, series: pd.Series) -> Floats:
        """Return a number for each row that rises with time. Dates give days since 1970."""
        columns.refuse_gaps(series, columns.blanks(series), "Give every row one.", "the period")
        if self.kind == "label":
            return self._label_times(reader, series)
        if self.kind == "date":
            return dates.read_dates(series, "the period").first
        codes, cells = pd.factorize(series)
        times = np.array([_number_or_nan(cell) for cell in cells.tolist()])[codes]
        if (unreadable := ~np.isfinite(times)).any():
            raise DataError(
                f"Column {series.name!r} (the period) must hold numbers, but has "
                f"{columns.describe_first_cell(series, unreadable)}. Correct it."
            )
        return times

    def _label_times(self, reader: Reader, series: pd.Series) -> Floats:
        """Return each label's position. A new one follows the known label that precedes it."""
        place = {label: float(i) for i, label in enumerate(self.order)}
        if isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered:
            order, time = Clock.of(reader, series).order, -1.0
            for label in order if set(order) & set(place) else ():
                time = place.setdefault(label, np.floor(time) + 0.5)
        codes, labels = reader.factorize(series)
        times = np.array([place.get(label, np.nan) for label in labels])[codes]
        if (unplaced := np.isnan(times)).any():
            raise DataError(
                f"Column {series.name!r} has a period not seen in fitting, first "
                f"{columns.describe_first_cell(series, unplaced)}, and nothing says when it was. "
                f"Convert it with pd.Categorical(column, categories=[..., {self.order[-1]!r}, "
                "..., latest], ordered=True)."
            )
        return times


class Period(NamedTuple):
    """The periods of a table, and the period of each row.

    Attributes
    ----------
    codes
        Each row's position among the `labels`.
    labels
        The periods that have applications, from the earliest to the latest.
    starts
        The time at which each period begins, by the `clock`.
    time_index
        Each period's place on an evenly spaced time axis. For dates it counts the months, or days,
        that had no applications too.
    stray
        A mask of the rows whose time lies far from all the rest, as a placeholder's does. They
        count in the first or the last period.
    days
        For dates, each row's day since 1970, or NaN if it is a stray.
    """

    codes: Ints
    labels: tuple[Any, ...]
    starts: Floats
    time_index: Floats
    clock: Clock
    stray: Bools
    days: Floats | None = None


def read_period(reader: Reader, series: pd.Series) -> Period:
    """Cut a column into periods.

    Dates are cut into months, or into days if they span few months. Any other distinct value is a
    period, unless there are so many that they are cut into bands.
    """
    clock = Clock.of(reader, series)
    times = clock.times(reader, series)
    stray = _strays(times, clock) & (reader.edition > 2)
    times = times.clip(times[~stray].min(), times[~stray].max())
    if clock.kind == "date":
        days = times.astype("datetime64[D]")
        months = days.astype("datetime64[M]")
        cut = months if np.ptp(months.astype(int)) + 1 >= _MIN_MONTHS else days
        periods, codes = np.unique(cut, return_inverse=True)
        starts, places = periods.astype("datetime64[D]").astype(float), periods.astype(float)
        return Period(
            codes,
            tuple(map(str, periods)),
            starts,
            places,
            clock,
            stray,
            np.where(stray, np.nan, times),
        )
    starts, first_rows = np.unique(times[~stray], return_index=True)
    first_rows = np.flatnonzero(~stray)[first_rows]
    if len(starts) > _MAX_NUMERIC_PERIODS:
        band_starts = np.unique(
            np.searchsorted(
                starts, np.linspace(starts[0], starts[-1], _CONTINUOUS_TIME_BANDS + 1)[:-1]
            )
        )
        starts, first_rows = starts[band_starts], first_rows[band_starts]
    labels = (x if isinstance(x, int | float) else str(x) for x in series.iloc[first_rows].tolist())
    codes = np.searchsorted(starts, times, side="right") - 1
    return Period(codes, tuple(labels), starts, np.arange(len(starts), dtype=float), clock, stray)


def _strays(times: Floats, clock: Clock) -> Bools:
    low, high = np.quantile(times, [0.25, 0.75])
    # Numbers such as 202412 jump at each new year, and a few of them are only ranked anyway.
    if clock.kind != "date" and len(np.unique(times)) <= _MAX_NUMERIC_PERIODS:
        return np.zeros(len(times), dtype=bool)
    reach = max(_STRAY_RANGES * (high - low), 365.0 if clock.kind == "date" else 0.01 * abs(high))
    # Rows that trail off step by step are a thin history, so a stray must lie beyond a gap.
    distinct = np.unique(times)
    stretch = np.r_[0, np.diff(distinct) > reach / 2].cumsum()
    near = stretch[(low - reach <= distinct) & (distinct <= high + reach)]
    return np.asarray(~np.isin(stretch, near)[np.searchsorted(distinct, times)])


def _refuse_dates_as_numbers(series: pd.Series, cells: pd.Series) -> None:
    year_last = cells.str.removesuffix(".0").str.fullmatch(_YEAR_LAST).all()
    year_first = cells.str.fullmatch(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])\d*(?:\.0)?").all()
    dotted = cells.str.fullmatch(_YEAR_DOT_MONTH).all() and cells.str.contains(r"\.1\d$").any()
    if (year_last and not year_first) or (dotted and cells.str.contains(r"\.[2-9]$").any()):
        raise DataError(
            f"Column {series.name!r} (the period) has dates that would fall out of order as "
            f"numbers, such as {columns.describe_first_cell(series, ~columns.blanks(series))}. "
            "Convert the text with pd.to_datetime(column, format=...), where '%m%Y' reads 012025 "
            "and '%Y.%m' reads 2025.1."
        )


def _number_or_nan(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan
