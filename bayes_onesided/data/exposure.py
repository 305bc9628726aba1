"""How long loans were at risk, given how finely their ends are dated.

A default that is dated only by its month, or on one day of each, cannot show between those days.
Time in which none could show is no exposure, and would make the latest loans look safe.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.data import dates
from bayes_onesided.data.dates import Dates

_MIN_DATES = 20  # So many show a habit, such as charging loans off at the end of the month.


class Exposure(NamedTuple):
    """Each loan's `months` up to its end, if it has `ended`, or else up to the `last_day`."""

    months: Floats
    ended: Bools
    last_day: float


def exposure(start: Dates, end: Dates, is_bad: Bools, cut: float) -> Exposure:
    """Follow loans to the `cut`, or to the last day before it by which every default shows."""
    opened = start.first
    if (end.last == end.first).any():  # Beside exact days, a month stands for its middle.
        opened = np.floor((start.first + start.last) / 2)
    elif (end.last > end.first).any():  # Closings by month can be counted only in whole months.
        opened, cut = dates.first_day_of(dates.month_of(opened)), _last_whole_month(start, end, cut)
    ended = end.first <= cut
    months = dates.months_between(opened, np.where(ended, end.first, cut))
    batches = _batch_days(end.first[is_bad & ended], opened.min(), cut)
    if batches is not None and (months[is_bad & ended] % 1).any():
        passed = batches[batches <= cut]
        cut, ended = float(passed[-1]), end.first <= passed[-1]
        months[~ended] = len(passed) - np.searchsorted(passed, opened[~ended], "right")
    return Exposure(months.clip(0), ended, cut)


def _last_whole_month(start: Dates, end: Dates, cut: float) -> float:
    """Return the `cut`, or the end of the month before if some of its closings are yet to come.

    Their number says whether the table has them all, or only the share of the month that has
    passed. It is taken for a Poisson count, at the month before's rate for each open loan.
    """
    under_way = (end.first <= cut) & (cut < end.last)
    if not under_way.any() or (end.first > cut).any():
        return cut
    first, last = end.first[under_way][0], end.last[under_way][0]
    previous = dates.first_day_of(dates.month_of(first - 1))
    was_open, is_open = ((start.first < day) & ~(end.last < day) for day in (previous, first))
    expected = is_open.sum() * (was_open & ~is_open).sum() / (was_open.sum() or 1)
    share = (cut + 1 - first) / (last + 1 - first)
    log_likelihood_ratio = (under_way & is_open).sum() * np.log(share) + (1 - share) * expected
    return float(first - 1) if log_likelihood_ratio > 0 else cut


def _batch_days(default_days: Floats, first: float, last: float) -> Floats | None:
    """Return each month's day for dating defaults, if nearly all in a month share one.

    In a month with no default, it is the latest day of the month that any other had.
    """
    counts = pd.Series(default_days).value_counts()
    busiest = counts[~pd.Index(dates.month_of(counts.index.to_numpy())).duplicated()]
    # A month's first default agrees with itself, so only the others are evidence.
    others = len(default_days) - len(busiest)
    if busiest.sum() - len(busiest) < max(_MIN_DATES, 0.9 * others):
        return None
    days, months = (
        busiest.index.to_numpy(),
        np.arange(int(dates.month_of(first)), int(dates.month_of(last)) + 1),
    )
    latest = 30 if dates.is_month_end(days).any() else dates.day_of_month(days).max()
    usual = np.minimum(dates.first_day_of(months) + latest, dates.first_day_of(months + 1) - 1)
    return np.sort(np.r_[days, usual[~np.isin(months, dates.month_of(days))]])
