"""Turning a warehouse's dates and status codes into durations and outcomes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools
from bayes_onesided._util.checks import Doubt, warn
from bayes_onesided.data import columns, dates
from bayes_onesided.data.alignment import aligned, is_name
from bayes_onesided.data.dates import Dates
from bayes_onesided.data.durations import MAX_HORIZON
from bayes_onesided.data.exposure import exposure
from bayes_onesided.data.reader import READER
from bayes_onesided.errors import DataError

# A book looks stale if it was quiet for this long before `as_of`, after so many closings.
_MAX_QUIET_DAYS, _MIN_CLOSINGS = 62, 20
_NOT_LOANS = (
    "An offer that was not taken up is no loan: empty its opening date, and give the model the "
    "offers that were as booked=."
)


def follow_up(
    table: Any,
    *,
    opened: Any,
    closed: Any,
    status: Any,
    bad: Any,
    good: Any,
    as_of: Any,
    running: Any = None,
) -> pd.DataFrame:
    """Return each loan's `duration` and `outcome`, from its dates and its status.

    Parameters
    ----------
    table
        A pandas or Polars table. It may also hold rejected applicants, and offers that were not
        taken up. Both must have no opening date, and the model then needs `booked=`.
    opened, closed
        The columns of the dates on which each loan began and ended. They hold datetimes, periods,
        or text that can be read in only one way, such as `Dec-2011` or `1 Dec 2024`. The closing
        date is read only where the status says that the loan has ended.
    status
        The column of each loan's status.
    bad, good
        The status, or statuses, of loans that ended in default, and of those that were repaid.
    as_of
        The last day that the table covers. A month stands for its last day. Whatever happened
        later is hidden, so an earlier date rewinds the book.
    running
        The statuses of loans that still run. With it, any further status is refused. Without it,
        every other status is taken for running, and a warning lists them.

    Returns
    -------
    DataFrame
        On the table's index. `duration` is in months, with their fractions. `outcome` is "good" or
        "bad", and empty while the loan runs. Both are empty where no loan was open by `as_of`.

    Examples
    --------
    >>> loans = pd.DataFrame(
    ...     {
    ...         "opened": ["2024-01-15", "2024-03-01", "2024-06-10"],
    ...         "closed": ["2024-07-15", "2025-02-01", None],
    ...         "status": ["Charged off", "Paid", "Current"],
    ...     }
    ... )
    >>> bo.follow_up(
    ...     loans, opened="opened", closed="closed", status="status",
    ...     bad="Charged off", good="Paid", running="Current", as_of="2024-12-31",
    ... ).round(1)
       duration outcome
    0       6.0     bad
    1      10.0     NaN
    2       6.7     NaN
    """
    frame, cut = columns.as_frame(table), dates.read_date(as_of, "as_of")
    opening, closing, statuses = (
        _column(frame, argument, name)
        for name, argument in (("opened", opened), ("closed", closed), ("status", status))
    )
    start = dates.read_dates(opening, "the opening date")
    is_bad, is_good = _has_status(statuses, bad, "bad"), _has_status(statuses, good, "good")
    ended, loans = is_bad | is_good, ~np.isnan(start.first)
    if (both := is_bad & is_good).any():
        raise DataError(
            f"In column {statuses.name!r} (the status), "
            f"{columns.describe_first_cell(statuses, both)} is listed in both bad= and good=. "
            "Keep it in one."
        )
    remedy = f"Column {statuses.name!r} says that those loans have ended, so fill in their dates."
    columns.refuse_gaps(opening, ended & ~loans, remedy, "the opening date")
    columns.refuse_gaps(closing, ended & columns.blanks(closing), remedy, "the closing date")
    end = Dates(*np.full((2, len(frame)), np.nan))
    end.first[ended], end.last[ended] = dates.read_dates(closing[ended], "the closing date")
    _require_possible_dates(opening, closing, start, end, cut)
    unlisted = loans & ~ended & ~columns.blanks(statuses)
    if running is not None:
        unlisted &= ~_has_status(statuses, running, "running")
        if unlisted.any():
            raise DataError(
                f"Column {statuses.name!r} (the status) has "
                f"{columns.describe_first_cell(statuses, unlisted)}, which is not in bad=, good= "
                f"or running=. If those are loans, add it to one of them. {_NOT_LOANS}"
            )
    # A loan with a closing date and no status may have ended too.
    unlisted |= loans & columns.blanks(statuses) & ~columns.blanks(closing)
    loans = start.first <= cut
    ended = loans & (end.first <= cut)
    if not loans.any():
        raise DataError(
            f"No loan in column {opening.name!r} (the opening date) was open by "
            f"as_of={dates.written(cut)!r}. Give the last day that the table covers."
        )
    doubts = [*_status_doubts(statuses, closing, unlisted)]
    doubts += _stale_doubts(start, end, loans & ~ended, cut)
    duration, closed_by_cut = np.full(len(frame), np.nan), ended.sum()
    duration[loans], ended[loans], last_day = exposure(
        start.take(loans), end.take(loans), is_bad[loans], cut
    )
    if hidden := closed_by_cut - ended.sum():
        doubts.append(
            Doubt(
                f"Column {closing.name!r} dates defaults only once a month, so those since "
                f"{dates.written(last_day)} do not all show yet. The loans are followed to that "
                f"day, and the {hidden:,} that closed since count as running."
            )
        )
    warn(doubts)
    outcome = pd.Series(np.where(is_bad, "bad", "good"), frame.index).where(ended)
    return pd.DataFrame({"duration": duration, "outcome": outcome.array}, frame.index)


def _column(frame: pd.DataFrame, argument: Any, name: str) -> pd.Series:
    if is_name(argument):
        return columns.column(frame, argument)
    series = aligned(argument, frame.index, f"{name}=", partial=True)
    return series.rename(name) if series.name is None else series


def _has_status(statuses: pd.Series, listed: Any, name: str) -> Bools:
    wanted = {READER.level(label) for label in columns.as_names(listed)}
    if None in wanted:
        raise DataError(f"{name}= has an empty status. Give the loans a status that can be named.")
    codes, labels = READER.factorize(statuses)
    return np.array([*(READER.level(label) in wanted for label in labels), False])[codes]


def _require_possible_dates(
    opening: pd.Series, closing: pd.Series, start: Dates, end: Dates, cut: float
) -> None:
    """Refuse a loan that closes before it opens, or whose dates are too far apart to be real."""
    if (reversed_dates := end.last < start.first).any():
        raise DataError(
            f"Column {closing.name!r} (the closing date) is before column {opening.name!r} (the "
            f"opening date) in {columns.row_count(reversed_dates)}, first "
            f"{columns.describe_first_cell(closing, reversed_dates)}. Correct the dates, or swap "
            "the two columns."
        )
    too_long = np.nan_to_num(end.first, nan=cut) - start.first > MAX_HORIZON * dates.DAYS_IN_MONTH
    if too_long.any():
        series = closing if (late := too_long & (end.first > cut)).any() else opening
        raise DataError(
            f"Column {series.name!r} has "
            f"{columns.describe_first_cell(series, late if late.any() else too_long)}, by which "
            f"the loan lasts over {MAX_HORIZON // 12} years. Put the real date in place of that "
            "placeholder."
        )


def _status_doubts(statuses: pd.Series, closing: pd.Series, unlisted: Bools) -> Iterator[Doubt]:
    if not unlisted.any():
        return
    codes, has_date = READER.factorize(statuses)[0], ~columns.blanks(closing)
    counts = pd.Series(codes[unlisted]).value_counts()
    described = []
    for code, count in counts.head(12).items():
        members = unlisted & (codes == code)
        label = columns.as_python(statuses.iloc[int(np.argmax(members))])
        dated = ", each with a closing date" * bool(has_date[members].all())
        described.append(f"{'no status' if code == -1 else repr(label)} ({count:,}{dated})")
    more = f" and {len(counts) - 12:,} more" * (len(counts) > 12)
    yield Doubt(
        f"In column {statuses.name!r}, these were taken for loans that still run: "
        f"{', '.join(described)}{more}. Add any that have ended to bad= or good=, and list the "
        f"rest in running=. {_NOT_LOANS}"
    )


def _stale_doubts(start: Dates, end: Dates, running: Bools, cut: float) -> Iterator[Doubt]:
    """Doubt an `as_of` long after the table's last date, if loans were closing until then."""
    last = np.nanmax(np.r_[start.last, end.last])
    closed_lately = (end.last > last - (cut - last)).sum()
    if running.any() and cut - last > _MAX_QUIET_DAYS and closed_lately >= _MIN_CLOSINGS:
        yield Doubt(
            f"No loan opened or closed after {dates.written(last)}, but as_of is "
            f"{dates.written(cut)}. The running loans count as sound for all that time, which "
            "makes the book look safer. Give the last day that the table covers."
        )
