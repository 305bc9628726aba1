"""Reading how long each loan was followed, and whether it defaulted, was repaid or still runs."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data import columns, dates, time_units
from bayes_onesided.data.reader import Reader
from bayes_onesided.data.roles import Roles
from bayes_onesided.errors import DataError

# The longest horizon, in periods. A longer one is probably counted in days.
MAX_HORIZON = 600
# Calendar months differ from their mean length by up to this share of one, however many are added.
_CALENDAR_SLACK = 0.1
# Loans end on their anniversaries if this share of at least so many did. Chance gives a fifth.
_NEARLY_ALL, _MIN_ENDED = 0.9, 10


class Durations(NamedTuple):
    """The follow-up of each loan. Every array has one entry for each row.

    Attributes
    ----------
    age
        The loan's age in whole periods when it was last seen, capped at its horizon.
    horizon
        The age up to which a default counts.
    exposure
        The same age, with the fraction of a period for which a running loan has been at risk since.
    defaulted, repaid, running
        Whether at that age it defaulted, was repaid early, or was still running (censored). A loan
        that is none of these reached its horizon, and is good.
    late
        Whether it defaulted after its horizon, and so is good.
    bad
        The position of the outcome's level that means a default.
    months_in_period
        The length of a period, if the table's dates or time spans show it.
    """

    age: Ints
    horizon: Ints
    exposure: Floats
    defaulted: Bools
    repaid: Bools
    running: Bools
    late: Bools
    bad: int
    months_in_period: float | None


def require_consistent_options(roles: Roles) -> None:
    """Refuse options that mean nothing without each other, or that cannot go together."""
    has_horizon = roles.horizon is not None or roles.common_horizon is not None
    if roles.duration is None:
        if has_horizon or roles.bad is not None:
            raise DataError(
                "horizon= and bad= describe loans that are still running. Name the column of how "
                "long each was watched with duration=, or leave them out."
            )
    elif roles.matured is not None:
        raise DataError(
            f"Columns {roles.duration!r} (duration=) and {roles.matured!r} (matured=) both say "
            "how far each loan has come. Leave out matured=, which would discard the young loans."
        )
    elif not has_horizon:
        raise DataError(
            f"Column {roles.duration!r} (the duration) needs horizon=, the age up to which a "
            "default counts. Give a number, such as 36, or a column, such as the term."
        )


def read_durations(
    reader: Reader,
    frame: pd.DataFrame,
    roles: Roles,
    loans: Bools,
    outcome: Floats,
    bad: int,
    opened: Floats | None = None,
) -> Durations:
    """Read the follow-up of the rows that `loans` marks.

    `outcome` is a level's position, or NaN where the loan has not ended. `opened` is the day of
    each row's period, or NaN, if the table has dates. The duration of a loan that ended is rounded
    up to a whole period, and a running loan's keeps its fraction.
    """
    series = frame[roles.duration]
    duration = _numbers_on_loans(reader, as_periods(series), loans, "the duration")
    if (negative := duration < 0).any():
        raise DataError(
            f"Column {series.name!r} (the duration) is negative in {columns.row_count(negative)}, "
            f"first {columns.describe_first_cell(series, negative)}. Count from the start of the "
            "loan to its end, or to the day on which the data were cut."
        )
    duration, horizon = np.nan_to_num(duration).round(6), read_horizon(reader, frame, roles, loans)
    ended, is_bad, unit = loans & ~np.isnan(outcome), loans & (outcome == bad), None
    if reader.edition > 2:
        unit = (
            1.0
            if _holds_spans(series)
            else time_units.months_in_period(duration, loans & ~ended, opened)
        )
        time_units.require_one_unit(series, duration, horizon, loans, unit, roles)
        duration = loans * _by_anniversaries(
            duration, ended, is_bad, opened if unit in (1, None) else None
        )
    else:
        duration = np.where(ended, duration, np.floor(duration))
    exposure = np.where(ended, np.ceil(duration).clip(1), duration)
    return Durations(
        age=np.minimum(exposure, horizon).astype(int),
        horizon=horizon,
        exposure=np.minimum(exposure, horizon),
        defaulted=is_bad & (exposure <= horizon),
        repaid=ended & ~is_bad & (exposure < horizon),
        running=loans & ~ended & (exposure < horizon),
        late=is_bad & (exposure > horizon),
        bad=bad,
        months_in_period=unit,
    )


def as_periods(series: pd.Series) -> pd.Series:
    """Return a column of time spans in months, and any other as it is."""
    if not _holds_spans(series):
        return series
    return pd.to_timedelta(series).astype("timedelta64[s]") / pd.Timedelta(days=dates.DAYS_IN_MONTH)


def _holds_spans(series: pd.Series) -> bool:
    return series.dtype.kind == "m" or types.infer_dtype(series) == "timedelta"


def _by_anniversaries(
    duration: Floats, ended: Bools, is_bad: Bools, opened: Floats | None
) -> Floats:
    """Return whole periods, if defaults are dated only on the anniversaries of their loans.

    A running loan has then not been at risk since its last one. Otherwise the durations stand.
    If loans ended at age 0, as in a difference of calendar months, that age is a part of the first
    period, and a loan that runs at it has had their share of that period's risk.
    Days divided by 30.44 miss an anniversary by a day or two, which the `opened` days can undo.
    """
    telling = is_bad if is_bad.sum() >= _MIN_ENDED else ended

    def share_whole(values: Floats, tolerance: float = 1e-6) -> float:
        return float(np.mean(np.abs(values - values.round())[telling] < tolerance))

    if not telling.any():
        return duration
    if share_whole(duration) >= _NEARLY_ALL:
        whole, first = np.floor(duration), duration[telling & (duration <= 1)]
        # Beside fractions, an age of exactly 0 is a loan that has not been at risk at all.
        begun = duration > 0 if (duration % 1)[~ended].any() else True
        share_at_zero = begun * np.sum(first == 0) / (len(first) + 1)
        return np.where(ended, duration, np.maximum(whole, share_at_zero))
    if telling.sum() < _MIN_ENDED or share_whole(duration, _CALENDAR_SLACK) < _NEARLY_ALL:
        return duration
    if opened is not None:
        start = np.nan_to_num(opened)
        months = dates.months_between(start, start + (duration * dates.DAYS_IN_MONTH).round())
        if share_whole(months) >= _NEARLY_ALL:
            return np.where(ended, months, np.floor(months))
    return np.where(
        ended, np.ceil(duration - _CALENDAR_SLACK), np.floor(duration + _CALENDAR_SLACK)
    )


def read_horizon(reader: Reader, frame: pd.DataFrame, roles: Roles, loans: Bools) -> Ints:
    """Return each row's horizon. A row with no loan and no usable horizon gets the median."""
    remedy = (
        f"Give a whole number of periods from 2 to {MAX_HORIZON}. If it is in days, count it and "
        "the durations in weeks or months."
    )

    if (common := roles.common_horizon) is not None:
        if not _is_horizon(np.array(common)):
            raise DataError(f"horizon cannot be {common:g}. {remedy}")
        return np.full(len(frame), int(common))
    series = columns.column(frame, roles.horizon)
    horizon = _numbers_on_loans(reader, series, loans, "the horizon")
    if (unusable := loans & ~_is_horizon(horizon)).any():
        raise DataError(
            f"Column {series.name!r} (the horizon) has "
            f"{columns.describe_first_cell(series, unusable)}. {remedy}"
        )
    others = stated_horizons(series[~loans])
    if (unknown := np.isnan(others)).any():
        others[unknown] = np.quantile(horizon[loans], 0.5, method="lower")
    horizon[~loans] = others
    return horizon.astype(int)


def stated_horizons(series: pd.Series) -> Floats:
    """Return a column's horizons, with NaN where a cell is empty or holds a filler such as 0."""
    values = pd.to_numeric(series.astype(object), errors="coerce").to_numpy(dtype=float)
    return np.where(_is_horizon(values), values, np.nan)


def _is_horizon(values: Floats) -> Bools:
    return (values >= 2) & (values <= MAX_HORIZON) & (values == np.round(values))


def _numbers_on_loans(reader: Reader, series: pd.Series, loans: Bools, what: str) -> Floats:
    """Return a column's numbers on the loans, where none may be missing, and NaN elsewhere."""
    if series.dtype.kind in "mM":
        raise DataError(
            f"Column {series.name!r} ({what}) holds dates or spans of time, such as "
            f"{columns.describe_first_cell(series, loans)}. Give a number of periods, such as "
            "months. bo.follow_up works out durations from dates."
        )
    values = np.full(len(series), np.nan)
    values[loans] = reader.numbers(reader.without_special_codes(series[loans]))
    remedy = (
        "Every loan needs one, whether it has ended or still runs. If those offers were not taken "
        "up, mark the ones that were with booked=. If they were made after the day on which the "
        "data were cut, leave out the applications that came after it."
    )
    columns.refuse_gaps(series, loans & np.isnan(values), remedy, what)
    return values
