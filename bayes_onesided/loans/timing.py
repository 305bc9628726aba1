"""What every call on loans over time needs of a fit."""

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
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


def systematic_sample(weight: Floats, count: int) -> Ints:
    """Return a systematic sample of `count` positions, with chances proportional to `weight`."""
    total = weight.cumsum()
    return np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
