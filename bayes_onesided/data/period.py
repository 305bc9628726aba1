"""Reading when each application was decided, and cutting the times into periods."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.data.reader import Reader
from bayes_onesided.errors import DataError

# A column with more distinct times than this is taken to be continuous, and is cut into bands.
_MAX_NUMERIC_PERIODS = 240
_CONTINUOUS_TIME_BANDS = 60
# Dates that span fewer months than this are cut into days.
_MIN_MONTHS = 4
_YEAR_FIRST = r"\d{4}([-/]\d\d([-/]\d\d([ T].*)?)?|-?[Qq][1-4])"
_DATES = ("datetime64", "datetime", "date", "period")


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
        cells = pd.Series(series[~columns.blanks(series)].drop_duplicates().tolist())
        written_as_dates = cells.astype(str).str.strip().str.fullmatch(_YEAR_FIRST).all()
        if types.infer_dtype(cells) in _DATES or written_as_dates:
            return cls("date")
        if pd.to_numeric(cells.astype(object), errors="coerce").notna().all():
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
        codes, cells = pd.factorize(series)
        read = _days_since_epoch if self.kind == "date" else float
        times = np.array([_read_or_nan(read, cell) for cell in cells.tolist()])[codes]
        if (unreadable := ~np.isfinite(times)).any():
            raise DataError(
                f"Column {series.name!r} (the period) must hold {self.kind}s, but has "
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
    """

    codes: Ints
    labels: tuple[Any, ...]
    starts: Floats
    time_index: Floats
    clock: Clock


def read_period(reader: Reader, series: pd.Series) -> Period:
    """Cut a column into periods.

    Dates are cut into months, or into days if they span few months. Any other distinct value is a
    period, unless there are so many that they are cut into bands.
    """
    clock = Clock.of(reader, series)
    times = clock.times(reader, series)
    if clock.kind == "date":
        days = times.astype("datetime64[D]")
        months = days.astype("datetime64[M]")
        cut = months if np.ptp(months.astype(int)) + 1 >= _MIN_MONTHS else days
        periods, codes = np.unique(cut, return_inverse=True)
        starts, places = periods.astype("datetime64[D]").astype(float), periods.astype(float)
        return Period(codes, tuple(map(str, periods)), starts, places, clock)
    starts, first_rows = np.unique(times, return_index=True)
    if len(starts) > _MAX_NUMERIC_PERIODS:
        band_starts = np.unique(
            np.searchsorted(
                starts, np.linspace(starts[0], starts[-1], _CONTINUOUS_TIME_BANDS + 1)[:-1]
            )
        )
        starts, first_rows = starts[band_starts], first_rows[band_starts]
    labels = (x if isinstance(x, int | float) else str(x) for x in series.iloc[first_rows].tolist())
    codes = np.searchsorted(starts, times, side="right") - 1
    return Period(codes, tuple(labels), starts, np.arange(len(starts), dtype=float), clock)


def _days_since_epoch(cell: Any) -> float:
    """Return a date as days since 1970, or NaN for a bare number."""
    if isinstance(cell, int | float):
        return np.nan
    stamp = cell.start_time if isinstance(cell, pd.Period) else pd.Timestamp(cell)
    return float(stamp.toordinal() - pd.Timestamp(0).toordinal())


def _read_or_nan(read: Any, cell: Any) -> float:
    """Return `read(cell)` as a float, or NaN if the cell cannot be read."""
    try:
        return float(read(cell.strip() if isinstance(cell, str) else cell))
    except (TypeError, ValueError):
        return np.nan
