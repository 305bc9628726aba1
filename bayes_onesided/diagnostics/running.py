"""How many of the book's defaults are expected at ages that few loans have reached?"""

import numpy as np

from bayes_onesided._util.checks import Check, grade, percent
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.loans.timing import hazards_of

_FEW_LOANS_SHARE = 0.1  # The hazard is poorly known at ages that a smaller share have passed.


def young_book(influence: InfluenceFunctions) -> Check:
    """Grade the share of all defaults, past and to come, at ages that few loans have reached."""
    table, hazards = influence.spec.table, hazards_of(influence, "This check")
    assert table.durations is not None
    age, weight = table.durations.age, table.weight * table.funnel.booked
    reached = np.bincount(age, weight, len(hazards.defaults_to_come) + 1)[::-1].cumsum()[::-1]
    rarely_reached = reached[1:] < _FEW_LOANS_SHARE * reached[0]
    share = hazards.defaults_to_come[rarely_reached].sum() / (
        hazards.defaults_to_come.sum() + weight @ table.durations.defaulted
    )
    measure = "share of the expected defaults at ages that few loans have reached"
    verdict, advice = (
        grade(share, warn=0.05, fail=0.2),
        "Enough loans have lived through the ages at which defaults are expected.",
    )
    if verdict != "ok":
        well_observed_ages = int((~rarely_reached).sum())
        advice = (
            f"{percent(share)} of the expected defaults lie beyond age {well_observed_ages}, "
            f"which under {percent(_FEW_LOANS_SHARE)} of the loans have passed, so that part of "
            "every answer is extrapolated from the oldest loans and their times. To rest on what "
            f"was seen, use horizon={max(well_observed_ages, 2)}."
        )
        if table.period is None:
            advice += " Pass period= to let the intervals carry the swings of the economy."
    return Check(measure, float(share), verdict, advice)
