"""Does the estimate that trusts the model agree with the debiased one?"""

import numpy as np

from bayes_onesided._util.checks import Check
from bayes_onesided._util.display import figure
from bayes_onesided.evaluation.question import Question, draw_totals, per_applicant
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.influence.totals import LONG

_DRAWS, _LONG_DRAWS = 250, 100


def agreement(influence: InfluenceFunctions, question: Question | None) -> Check:
    """Compare the `plugin` and `debiased` medians, for the question's policies or for the mean."""
    table = influence.spec.table
    asked = question or Question.mean(table)
    influence = influence.thinned(_LONG_DRAWS if len(table) > LONG else _DRAWS)
    before, after = (
        per_applicant(draw_totals(influence, asked.ledger, estimator).held())[:, 0]
        for estimator in ("plugin", "debiased")
    )
    spread = np.subtract(*np.quantile(after, [0.84, 0.16], axis=0)) / 2
    before, after = np.median(before, axis=0), np.median(after, axis=0)
    gaps = np.abs(before - after) / np.where(spread > 0, spread, np.inf)
    worst, measure = int(np.argmax(gaps)), "gap between plugin and debiased, in posterior SDs"
    if gaps[worst] <= 1:
        advice = "Debiasing hardly moves the answer."
        return Check(measure, float(gaps[worst]), "ok", advice)
    what = f"value of {asked.names[worst]!r}" if question else f"mean of {table.outcome_name}"
    advice = (
        f"Debiasing moves the {what} from {figure(before[worst])} to "
        f"{figure(after[worst])}, so the outcome's distribution is wrong enough to matter. Keep "
        "the default estimator, and try another family before you rely on fit.predict()."
    )
    return Check(measure, float(gaps[worst]), "warn", advice)
