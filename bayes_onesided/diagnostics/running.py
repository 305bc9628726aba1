"""How many of the book's defaults are expected at ages that few loans have reached?"""

import numpy as np

from bayes_onesided._util.checks import Check, grade, percent
from bayes_onesided.influence.estimators import InfluenceFunctions

_FEW = 0.1  # of the loans


def young_book(influence: InfluenceFunctions) -> Check:
    table, hazards = influence.spec.table, influence.model.hazards
    assert table.durations is not None and hazards is not None
    age, weight = table.durations.age, table.weight * table.course.booked
    reached = np.bincount(age, weight, len(hazards.to_come) + 1)[::-1].cumsum()[::-1]
    thin = reached[1:] < _FEW * reached[0]
    share = hazards.to_come[thin].sum() / (
        hazards.to_come.sum() + weight @ table.durations.defaulted
    )
    measure = "share of the expected defaults at ages that few loans have reached"
    verdict, advice = (
        grade(share, warn=0.05, fail=0.2),
        "Enough loans have lived through the ages at which defaults are expected.",
    )
    if verdict != "ok":
        known = int((~thin).sum())
        advice = (
            f"{percent(share)} of the expected defaults lie beyond age {known}, which under "
            f"{percent(_FEW)} of the loans have passed, so that part of every answer is "
            f"extrapolated from the oldest loans and their times. To rest on what was seen, use "
            f"horizon={max(known, 2)}."
        )
        if table.period is None:
            advice += " Pass period= to let the intervals carry the swings of the economy."
    return Check(measure, float(share), verdict, advice)
