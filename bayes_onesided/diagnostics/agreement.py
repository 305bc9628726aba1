"""Does the estimate that trusts the model agree with the debiased one?"""

import numpy as np

from bayes_onesided._util.checks import Check
from bayes_onesided._util.display import format_figure
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import Totals
from bayes_onesided.estimation.totals import LINEARISED_FROM
from bayes_onesided.evaluation.totals import draw_totals, mean_totals, per_applicant, point_values
from bayes_onesided.questions.question import Question

# A rough SD needs few draws, and fewer are affordable on a long table.
_MAX_DRAWS, _MAX_DRAWS_IF_LONG = 250, 100


def estimator_gap(
    influence: InfluenceFunctions, question: Question | None, totals: Totals | None = None
) -> Check:
    """Compare `plugin` with `debiased`, for the question's policies or for the mean.

    The figure is the largest |plugin − debiased| / SD. Both are taken at the centre of the draws,
    and the SD is half of the debiased draws' central 68% interval. `totals` are those draws, if the
    question has been answered already.
    """
    table = influence.spec.table
    quantities = question or Question.mean(table)
    if question is None:
        totals = mean_totals(influence, "debiased")
    elif totals is None:
        few = influence.thinned(_MAX_DRAWS_IF_LONG if len(table) > LINEARISED_FROM else _MAX_DRAWS)
        totals = draw_totals(few, question.ledger, "debiased")
    draws = per_applicant(totals.clipped())[:, 0]
    sd = np.subtract(*np.quantile(draws, [0.84, 0.16], axis=0)) / 2
    plugin, debiased = (
        point_values(influence.draws(estimator).centred(), quantities)
        for estimator in ("plugin", "debiased")
    )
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
