"""Do the estimates before and after the debiasing steps agree?"""

from concurrent.futures import Executor

import numpy as np

from bayes_onesided._util.checks import Check
from bayes_onesided._util.display import figure
from bayes_onesided.evaluation.question import Question, draw_totals, per_applicant
from bayes_onesided.influence.estimators import Influence


def agreement(influence: Influence, question: Question | None, executor: Executor | None) -> Check:
    """Compare the `eif` and `debiased` medians, for the question's policies or for the mean."""
    table = influence.spec.table
    asked = question or Question.mean(table)
    before, after = (
        per_applicant(draw_totals(influence, asked.ledger, estimator, executor))[:, 0]
        for estimator in ("eif", "debiased")
    )
    spread = np.subtract(*np.quantile(after, [0.84, 0.16], axis=0)) / 2
    before, after = np.median(before, axis=0), np.median(after, axis=0)
    gaps = np.abs(before - after) / np.where(spread > 0, spread, np.inf)
    worst, measure = int(np.argmax(gaps)), "gap between eif and debiased, in posterior SDs"
    if gaps[worst] <= 1:
        advice = "The debiasing steps hardly move the answer."
        return Check(measure, float(gaps[worst]), "ok", advice)
    what = f"value of {asked.names[worst]!r}" if question else f"mean of {table.outcome_name}"
    advice = (
        f"The debiasing steps move the {what} from {figure(before[worst])} to "
        f"{figure(after[worst])}, so the outcome law is wrong enough to matter. Keep the default "
        "estimator, and mend the law before you rely on fit.predict() or on γ in fit.idata."
    )
    return Check(measure, float(gaps[worst]), "warn", advice)
