"""The regression of everybody's mean outcome, in which the true γ leaves some terms no effect."""

import numpy as np

from bayes_onesided._util.arrays import linear_predictor
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.source import Statistic
from bayes_onesided.followup.interface import Influence
from bayes_onesided.regression.links import WeightedTerms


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
    response, derivative = constant + slopes @ at.responses.by_row, at.responses.derivative
    everybody = WeightedTerms(slice(None), terms, model.rows.response_weight)
    mode, (gradient,) = at.regress_mean("everybody", with_step, [everybody], response)
    covariance = mode.solve(np.eye(len(precision))[position])  # with each coefficient
    leverage, link = linear_predictor(covariance, terms), mean_model.link
    if derivative is not None:
        derivative = (
            leverage * everybody.weight * (slopes @ derivative) / (link.unit * link.dispersion)
        )
    prior_variance = float(precision @ covariance**2)
    return Statistic(
        float(mode.point[position]), Influence(leverage * gradient, derivative), prior_variance
    )
