"""Telling the unit of the durations from the dates, and refusing a horizon in another."""

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.data.dates import DAYS_IN_MONTH
from bayes_onesided.data.roles import Roles
from bayes_onesided.errors import DataError

_MONTHS_IN = {
    "days": 1 / DAYS_IN_MONTH,
    "weeks": 7 / DAYS_IN_MONTH,
    "fortnights": 14 / DAYS_IN_MONTH,
    "months": 1.0,
    "quarters": 3.0,
    "years": 12.0,
}
_MIN_RUNNING, _MIN_CORRELATION = 10, 0.9  # for the running loans' ages to show a unit
_MAX_HORIZONS = 10  # Durations that run to more horizons than this are in another unit.


def months_in_period(duration: Floats, running: Bools, opened: Floats | None) -> float | None:
    """Return the usual unit in which running loans' ages fall as their dates rise, if any.

    The longest durations are left out, since they may have been capped.
    """
    if opened is None:
        return None
    dated = running & ~np.isnan(opened) & (duration < duration.max())
    day, age = opened[dated], duration[dated]
    if len(day) < _MIN_RUNNING or not (np.ptp(day) and np.ptp(age)):
        return None
    if np.corrcoef(day, age)[0, 1] > -_MIN_CORRELATION:
        return None
    months = day.std() / age.std() / DAYS_IN_MONTH
    return next((unit for unit in _MONTHS_IN.values() if 0.75 < months / unit < 1.33), None)


def unit_name(months: float) -> str:
    return next(name for name, unit in _MONTHS_IN.items() if unit == months)


def require_one_unit(
    series: pd.Series,
    duration: Floats,
    horizon: Ints,
    loans: Bools,
    unit: float | None,
    roles: Roles,
) -> None:
    """Refuse durations whose unit does not seem to be the horizon's.

    Where the dates show a `unit` that is not the month, the horizon must suit the durations in it.
    """
    horizons = np.where(loans, duration / horizon, 0)
    longest, subject = horizons == horizons.max(), f"Column {series.name!r} (the duration)"
    example = (
        f"{columns.describe_first_cell(series, longest)}, where the horizon is "
        f"{horizon[longest][0]}"
    )
    if_meant = (
        "If the horizon is meant, and later defaults are not to count, cap the durations just past "
        "it, as in duration.clip(upper=horizon + 1)."
    )
    if unit is not None and unit < 1 and horizons.max() > 1.5:
        raise DataError(
            f"{subject} counts {unit_name(unit)}, going by the dates in column {roles.period!r}, "
            f"and has {example}. Give the durations and the horizon in one unit, such as months. "
            f"{if_meant}"
        )
    if unit is not None and unit > 1 and horizons.max() < 0.4 < horizons.max() * unit:
        raise DataError(
            f"{subject} counts {unit_name(unit)}, going by the dates in column {roles.period!r}, "
            f"and has at most {example}. Give the durations and the horizon in one unit, such as "
            f"months. If the horizon is meant in {unit_name(unit)}, give period= as numbers."
        )
    if horizons.max() > _MAX_HORIZONS:
        raise DataError(
            f"{subject} runs to over {_MAX_HORIZONS} times the horizon, as if it counted days and "
            f"the horizon months. It has {example}. Give both in one unit. {if_meant}"
        )


def require_same_unit(roles: Roles, book: float | None, new: float | None) -> None:
    """Refuse new loans whose durations are in another unit than the book's."""
    if book and new and book != new:
        raise DataError(
            f"Column {roles.duration!r} (the duration) counts {unit_name(new)} for the new loans, "
            f"but {unit_name(book)} in the fitted table. Give it in {unit_name(book)}."
        )
