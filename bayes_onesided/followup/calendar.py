"""The terms of a hazard that change as a loan ages: its curve, and the economy's shocks."""

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.data.durations import Durations
from bayes_onesided.data.period import Period

_SHOCKS_PER_LIFE = 6  # A shock lasts about this fraction of a loan's life.
_MAX_SHOCKS = 20
_SHOCK_SCALE = 0.5  # The economy is expected to move the hazard less than age does.
_MIN_CORRELATION = 0.95  # Age must follow the period this closely for the two to give a calendar.


def random_walk_basis(periods: int, count: int) -> Floats:
    """Return the basis of a random walk over age as (period, term), with `count` steps.

    Each term is a ramp from 0 to 1, and the ramps are evenly spaced in the square root of the age.
    The walk stays level where no loan has been.
    """
    root = np.sqrt(np.arange(1, periods + 1))
    knots = np.unique(np.round(np.linspace(1, root[-1], count + 1) ** 2)) ** 0.5
    basis = ((root[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
    return basis - basis[periods // 4]


def shock_basis(period: Period | None, durations: Durations) -> Floats:
    """Return Gaussian bumps in calendar time as (vintage, period, term), the future's too.

    The running loans' ages date each vintage, or else there are no bumps. One more vintage, the
    last, is for new loans, and lives in the average economy of the book's past.
    """
    periods, vintages = int(durations.horizon.max()), len(period.labels) if period else 1
    if period is None or not (dated := durations.running & ~period.stray).any():
        return np.empty((vintages, periods, 0))
    place, age = period.time_index[period.codes[dated]], durations.exposure[dated]
    if not (np.ptp(place) and np.ptp(age)) or np.corrcoef(place, age)[0, 1] > -_MIN_CORRELATION:
        return np.empty((vintages, periods, 0))
    oldest = np.polyval(np.polyfit(place, age, 1), period.time_index)
    times = np.arange(1, periods + 1) - oldest[:, None]
    width = max(periods / _SHOCKS_PER_LIFE, np.ptp(times) / _MAX_SHOCKS)
    centres = np.arange(times.min(), times.max() + width, width)
    bumps = np.exp(-0.5 * ((times[..., None] - centres) / width) ** 2)
    bumps *= _SHOCK_SCALE / np.linalg.norm(bumps, axis=2, keepdims=True)
    exposure = np.bincount(period.codes, durations.age > 0)[:, None] * (times < 0.5)
    average = np.tensordot(exposure, bumps) / (exposure.sum() or 1.0)
    return np.concatenate([bumps, np.broadcast_to(average, bumps[:1].shape)])
