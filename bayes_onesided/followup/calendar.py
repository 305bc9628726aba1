"""The terms of a hazard that change as a loan ages: its curve, and the economy's shocks."""

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.data.durations import Durations
from bayes_onesided.data.period import Period

_SHOCKS_A_LIFE, _MOST_SHOCKS, _SHOCK = 6, 20, 0.5
_IN_STEP = 0.95  # the correlation of age with period, from which the two give a calendar


def ramps(periods: int, count: int) -> Floats:
    """Return a random walk over age as (period, term), with steps even in the root of the age.

    It stays level where no loan has been.
    """
    root = np.sqrt(np.arange(1, periods + 1))
    knots = np.unique(np.round(np.linspace(1, root[-1], count + 1) ** 2)) ** 0.5
    found = ((root[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
    return found - found[periods // 4]


def shocks(period: Period | None, watched: Durations) -> Floats:
    """Return overlapping bumps in calendar time as (vintage, period, term), the future's too.

    The running loans' ages date each vintage, or else there are no bumps. One more vintage, the
    last, is for new loans, and lives in the average economy of the book's past.
    """
    periods, vintages = int(watched.horizon.max()), len(period.labels) if period else 1
    if period is None or not watched.running.any():
        return np.empty((vintages, periods, 0))
    place, age = period.places[period.codes[watched.running]], watched.age[watched.running]
    if not (np.ptp(place) and np.ptp(age)) or np.corrcoef(place, age)[0, 1] > -_IN_STEP:
        return np.empty((vintages, periods, 0))
    oldest = np.polyval(np.polyfit(place, age, 1), period.places)
    times = np.arange(1, periods + 1) - oldest[:, None]
    width = max(periods / _SHOCKS_A_LIFE, np.ptp(times) / _MOST_SHOCKS)
    centres = np.arange(times.min(), times.max() + width, width)
    bumps = np.exp(-0.5 * ((times[..., None] - centres) / width) ** 2)
    bumps *= _SHOCK / np.linalg.norm(bumps, axis=2, keepdims=True)
    lived = np.bincount(period.codes, watched.age > 0)[:, None] * (times < 0.5)
    usual = np.tensordot(lived, bumps) / (lived.sum() or 1.0)
    return np.concatenate([bumps, np.broadcast_to(usual, bumps[:1].shape)])
