"""Reading how long each loan was followed, and whether it defaulted, was repaid or still runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.data.reader import Reader
from bayes_onesided.data.roles import Roles
from bayes_onesided.errors import DataError

# The longest horizon, in periods. A longer one is probably counted in days.
MAX_HORIZON = 600


class Durations(NamedTuple):
    """The follow-up of each loan, in whole periods. Every array has one entry for each row.

    Attributes
    ----------
    age
        The loan's age when it was last seen, capped at its horizon.
    horizon
        The age up to which a default counts.
    defaulted, repaid, running
        Whether at that age it defaulted, was repaid early, or was still running (censored). A loan
        that is none of these reached its horizon, and is good.
    bad
        The position of the outcome's level that means a default.
    """

    age: Ints
    horizon: Ints
    defaulted: Bools
    repaid: Bools
    running: Bools
    bad: int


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


def require_two_levels(reader: Reader, ended: pd.Series) -> None:
    """Refuse the outcomes of ended loans if they have more than two values."""
    codes, labels = reader.factorize(ended)
    level = pd.Series([reader.level(label) for label in labels]).to_numpy()[codes]
    if len(by_frequency := pd.Series(level).value_counts().index) > 2:
        raise DataError(
            f"With duration=, column {ended.name!r} (the outcome) must have two values, but it has "
            f"{len(by_frequency):,}, such as "
            f"{columns.describe_first_cell(ended, level == by_frequency[-1])}. Record each loan "
            "that ended as good or bad, and leave the cell empty where the loan still runs."
        )


def bad_level(reader: Reader, roles: Roles, levels: Sequence[str]) -> int:
    """Return the position of the level that `bad=` names, or of the one that is not the event."""
    if roles.bad is None:
        return 0
    key = str(reader.level(roles.bad))
    names = levels if key in levels or roles.event is None else ("0", "1")
    if key not in names:
        raise DataError(
            f"bad={roles.bad!r} is not a value of column {roles.outcome!r}. Use one of "
            f"{columns.listing(list(levels))}."
        )
    return list(names).index(key)


def read_durations(
    reader: Reader, frame: pd.DataFrame, roles: Roles, loans: Bools, outcome: Floats, bad: int
) -> Durations:
    """Read the follow-up of the rows that `loans` marks.

    `outcome` is a level's position, or NaN where the loan has not ended. The duration of a loan
    that ended is rounded up to a whole period, and that of a running loan is rounded down.
    """
    series = frame[roles.duration]
    duration = _numbers_on_loans(reader, series, loans, "the duration")
    if (negative := duration < 0).any():
        raise DataError(
            f"Column {series.name!r} (the duration) is negative in {columns.row_count(negative)}, "
            f"first {columns.describe_first_cell(series, negative)}. Count from the start of the "
            "loan to its end, or to the day on which the data were cut."
        )
    duration, horizon = np.nan_to_num(duration).round(6), read_horizon(reader, frame, roles, loans)
    ended = loans & ~np.isnan(outcome)
    age = np.where(ended, np.ceil(duration).clip(1), np.floor(duration))
    return Durations(
        age=np.minimum(age, horizon).astype(int),
        horizon=horizon,
        defaulted=ended & (outcome == bad) & (age <= horizon),
        repaid=ended & (outcome != bad) & (age < horizon),
        running=loans & ~ended & (age < horizon),
        bad=bad,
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
            "months."
        )
    values = np.full(len(series), np.nan)
    values[loans] = reader.numbers(reader.without_special_codes(series[loans]))
    remedy = "Every loan needs one, whether it has ended or still runs."
    columns.refuse_gaps(series, loans & np.isnan(values), remedy, what)
    return values
