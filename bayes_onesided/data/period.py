"""When each application was decided: dates, numbers or ordered labels, cut into periods."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.data.reader import Reader
from bayes_onesided.errors import DataError

_MOST_NUMBERS = 240  # Beyond so many, numbers are a clock, and are cut into periods.
_BANDS = 60
_LEAST_MONTHS = 4  # Dates that span fewer are cut into days.
_YEAR_FIRST = r"\d{4}([-/]\d\d([-/]\d\d([ T].*)?)?|-?[Qq][1-4])"
_DATES = ("datetime64", "datetime", "date", "period")


class Clock(NamedTuple):
    """How a column tells the time: by `"date"`, by `"number"`, or by `"label"` in some `order`."""

    kind: str
    order: tuple[str, ...] = ()

    @classmethod
    def of(cls, reader: Reader, series: pd.Series) -> "Clock":
        if isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered:
            return cls("label", tuple(str(reader.label(each)) for each in series.dtype.categories))
        cells = pd.Series(series[~columns.blanks(series)].drop_duplicates().tolist())
        written = cells.astype(str).str.strip().str.fullmatch(_YEAR_FIRST).all()
        if types.infer_dtype(cells) in _DATES or written:
            return cls("date")
        if pd.to_numeric(cells.astype(object), errors="coerce").notna().all():
            return cls("number")
        raise DataError(
            f"Column {series.name!r} (the period) has labels whose order is not known, such as "
            f"{columns.first(series, ~columns.blanks(series))}. Convert it with pd.to_datetime, "
            "or with pd.Categorical(column, categories=[earliest, ..., latest], ordered=True)."
        )

    def times(self, reader: Reader, series: pd.Series) -> Floats:
        """Return a number for each row that rises with time. Dates give days since 1970."""
        columns.refuse_gaps(series, columns.blanks(series), "Give every row one.", "the period")
        if self.kind == "label":
            return reader.positions(series, self.order, "a period not seen in fitting")
        codes, cells = pd.factorize(series)
        read = _day if self.kind == "date" else float
        times = np.array([_attempt(read, cell) for cell in cells.tolist()])[codes]
        if (odd := ~np.isfinite(times)).any():
            raise DataError(
                f"Column {series.name!r} (the period) must hold {self.kind}s, but has "
                f"{columns.first(series, odd)}. Correct it."
            )
        return times


class Period(NamedTuple):
    """Each row's position among the `labels`, which run from the earliest period to the latest.

    `starts` are the times at which the periods begin, by the `clock`. `places` space them out,
    so that a month with no applications still takes its time.
    """

    codes: Ints
    labels: tuple[Any, ...]
    starts: Floats
    places: Floats
    clock: Clock


def read_period(reader: Reader, series: pd.Series) -> Period:
    """Cut dates into months, and take any other value as a period of its own."""
    clock = Clock.of(reader, series)
    times = clock.times(reader, series)
    if clock.kind == "date":
        days = times.astype("datetime64[D]")
        months = days.astype("datetime64[M]")
        cut = months if np.ptp(months.astype(int)) + 1 >= _LEAST_MONTHS else days
        found, codes = np.unique(cut, return_inverse=True)
        starts, places = found.astype("datetime64[D]").astype(float), found.astype(float)
        return Period(codes, tuple(map(str, found)), starts, places, clock)
    starts, first = np.unique(times, return_index=True)
    if len(starts) > _MOST_NUMBERS:
        kept = np.unique(
            np.searchsorted(starts, np.linspace(starts[0], starts[-1], _BANDS + 1)[:-1])
        )
        starts, first = starts[kept], first[kept]
    labels = (x if isinstance(x, int | float) else str(x) for x in series.iloc[first].tolist())
    codes = np.searchsorted(starts, times, side="right") - 1
    return Period(codes, tuple(labels), starts, np.arange(len(starts), dtype=float), clock)


def _day(cell: Any) -> float:
    if isinstance(cell, int | float):
        return np.nan
    stamp = cell.start_time if isinstance(cell, pd.Period) else pd.Timestamp(cell)
    return float(stamp.toordinal() - pd.Timestamp(0).toordinal())


def _attempt(read: Any, cell: Any) -> float:
    try:
        return float(read(cell.strip() if isinstance(cell, str) else cell))
    except (TypeError, ValueError):
        return np.nan
