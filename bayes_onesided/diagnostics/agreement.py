"""Does the estimate that trusts the model agree with the debiased one?"""

import numpy as np

from bayes_onesided._util.checks import Check
from bayes_onesided._util.display import format_figure
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.totals import LINEARISED_FROM
from bayes_onesided.evaluation.totals import draw_totals, per_applicant
from bayes_onesided.questions.question import Question

# A median and a rough SD need few draws, and fewer are affordable on a long table.
_MAX_DRAWS, _MAX_DRAWS_IF_LONG = 250, 100


def estimator_gap(influence: InfluenceFunctions, question: Question | None) -> Check:
    """Compare the `plugin` and `debiased` medians, for the question's policies or for the mean.

    The figure is the largest |plugin − debiased| / SD, where the SD is half of the debiased draws'
    central 68% interval.
    """
    table = influence.spec.table
    quantities = question or Question.mean(table)
    influence = influence.thinned(
        _MAX_DRAWS_IF_LONG if len(table) > LINEARISED_FROM else _MAX_DRAWS
    )
    plugin, debiased = (
        per_applicant(draw_totals(influence, quantities.ledger, estimator).clipped())[:, 0]
        for estimator in ("plugin", "debiased")
    )
    sd = np.subtract(*np.quantile(debiased, [0.84, 0.16], axis=0)) / 2
    plugin, debiased = np.median(plugin, axis=0), np.median(debiased, axis=0)
    gaps = np.abs(plugin - debiased) / np.where(sd > 0, sd, np.inf)
    worst, measure = int(np.argmax(gaps)), "gap between plugin and debiased, in posterior SDs"
    if gaps[worst] <= 1:
        advice = "Debiasing hardly moves the answer."
        return Check(measure, float(gaps[worst]), "ok", advice)
    quantity_name = (
        f"value of {quantities.names[worst]!r}" if question else f"mean of {table.outcome_name}"
    )
    advice = (
        f"Debiasing moves the {quantity_name} from {format_figure(plugin[worst])} to "
        f"{format_figure(debiased[worst])}, so the outcome's distribution is wrong enough to "
        "matter. Keep the default estimator, and try another family before you rely on "
        "fit.predict()."
    )
    return Check(measure, float(gaps[worst]), "warn", advice)
