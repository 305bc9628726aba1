"""What every call on loans over time needs of a fit."""

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.data.durations import read_horizon
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.followup.fitting import Hazards
from bayes_onesided.followup.running import Running


def hazards_of(influence: InfluenceFunctions | None, what: str) -> Hazards:
    """Return the fit's hazards, or refuse the call named `what` if it has none."""
    if influence is None or not isinstance(influence.model.follow_up, Running):
        raise DataError(
            f"{what} needs to know when loans default and are repaid. Fit bo.OneSidedModel with "
            "duration= and horizon=."
        )
    return influence.model.follow_up.hazards


def new_horizon(book: Table, frame: pd.DataFrame, hazards: Hazards) -> Ints:
    """Return the horizons of loans that are not in the book."""
    everyone: Bools = np.ones(len(frame), dtype=bool)
    horizon = read_horizon(book.reader, frame, book.roles, everyone)
    if (longer := horizon > len(hazards.defaults_to_come)).any():
        raise DataError(
            f"Column {book.roles.horizon!r} (the horizon) has "
            f"{columns.describe_first_cell(frame[book.roles.horizon], longer)}, but no loan in the "
            f"fitted table goes beyond {len(hazards.defaults_to_come)}. Leave out the longer loans."
        )
    return horizon


def systematic_sample(weight: Floats, count: int) -> Ints:
    """Return a systematic sample of `count` positions, with chances proportional to `weight`."""
    total = weight.cumsum()
    return np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
