"""The regression of everybody's mean outcome, in which the true γ leaves some terms no effect."""

import numpy as np

from bayes_onesided._util.arrays import Floats, linear_predictor
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.source import Statistic


def coefficient(at: Balanced, position: int) -> Statistic:
    """Return one coefficient of a regression of everybody's mean outcome.

        link(E[response]) = β·x + step·automatic

    The response is ψ for a judged row, and the outcome for an automatic one. `position` counts
    through the outcome's terms x, and the step is last.
    """
    model, mean_model = at.model, at.model.outcome_mean
    terms = [*model.rows.outcome_terms, 1 - model.rows.judged[None]]
    constant, slopes = model.outcome_terms[0], model.outcome_terms[1:]
    precision = np.append(mean_model.prior_precision, model.mean_precision[0])
    with_step = mean_model._replace(
        prior_mean=np.append(mean_model.prior_mean, 0), prior_precision=precision
    )
    mode, _ = at.regress_mean("everybody", with_step, terms, constant + slopes @ at.responses)
    covariance = mode.solve(np.eye(len(precision))[position])  # with each coefficient
    fitted = linear_predictor(mode.point, terms)
    leverage = at.response_weight * linear_predictor(covariance, terms)

    def effect(targets: Floats, odds: Floats) -> Floats:
        response = constant + slopes @ at.responses_at(targets, odds)
        return leverage * mean_model.link.gradient(fitted, response)

    prior_variance = float(precision @ covariance**2)
    return Statistic(float(mode.point[position]), at.influence(effect), prior_variance)
