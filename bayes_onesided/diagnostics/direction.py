"""Does γ point the way that the covariates show the past decisions to have leaned?"""

import numpy as np

from bayes_onesided._util.arrays import Floats, linear_predictor
from bayes_onesided._util.checks import Check
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.nuisance.regressions import Regressions

_MEASURE = "γ that all the covariates together amount to"
_CLEAR_SIGN_Z = 4.0  # The covariates' sign counts only beyond this many standard errors.
_OPPOSITE_SIGN_PROBABILITY = 0.9  # A lone shadow must be this sure of the other sign to warn.
_OPPOSITE_SIGN_Z = 1.28  # A prior fails at the same probability, given here as a normal quantile.


def direction(influence: InfluenceFunctions, evidence: Evidence) -> Check:
    """Compare the sign of a stated prior, and of a lone shadow's γ, with the covariates' sign."""
    spec = influence.spec
    covariate_gamma = covariate_selection(evidence.model, np.ones(len(evidence.model.rows)))
    if evidence.prior.fixed or not spec.likelihood.judged:
        return Check(
            _MEASURE, np.nan, "untestable", "γ is not learned, so it has no sign to check."
        )
    if not covariate_gamma:
        advice = "The covariates do not show which outcome the past decisions favoured."
        return Check(_MEASURE, np.nan, "untestable", advice)
    sign, name = np.sign(covariate_gamma), spec.table.outcome_name
    favoured, opposite = ("higher", "lower") if sign > 0 else ("lower", "higher")
    finding = f"Going by the covariates, past decisions favoured a {favoured} value of {name}"
    if sign * evidence.prior.to_standard_normal(0.0) > _OPPOSITE_SIGN_Z:
        advice = (
            f"The prior on γ may have the wrong sign. {finding}, but the prior says that they "
            f"favoured a {opposite} one. An odds ratio above 1 always favours the higher value, "
            "even if that is a default. Name the outcome that was preferred, with "
            "Priors.from_odds_ratio(low, high, favouring=...)."
        )
        return Check(_MEASURE, covariate_gamma, "fail", advice)
    p_negative = float(evidence.density.cdf(np.zeros(1))[0])
    if (
        evidence.rests_on_one_assumption
        and (p_negative if sign > 0 else 1 - p_negative) > _OPPOSITE_SIGN_PROBABILITY
    ):
        advice = (
            f"{finding}, but the shadow says that, beyond them, they favoured a {opposite} one. "
            "That is possible, but a leak is more likely. See bo.sensitivity.shadow_leak."
        )
        return Check(_MEASURE, covariate_gamma, "warn", advice)
    return Check(_MEASURE, covariate_gamma, "ok", f"{finding}, and nothing says the opposite.")


def covariate_selection(model: Regressions, included: Floats) -> float:
    """Estimate the γ that hiding all the covariates would create, or 0 if its sign is unclear.

    A tilt of γ moves a mean by about γ times the variance, so

        γ ≈ (mean fitted outcome of the approved − that of the rejected) / Var(Y | seen)

    `included`, (row,), is 1 for the rows to use. An instrument is held at its mean.
    """
    rows, weight = model.rows, model.rows.weight * included
    seen_weight, decision_weights = (
        weight * rows.seen,
        (weight * rows.approved, weight * (1 - rows.approved)),
    )
    if not all(side_weight.any() for side_weight in (seen_weight, *decision_weights)):
        return 0.0
    likelihood, inputs, approval = model.likelihood, rows.anchor_inputs.copy(), rows.approval
    if likelihood.instrumented:
        approval, last = approval[:-1], len(rows.covariates) - 1
        for i in (i for i, predictor in enumerate(likelihood.predictors) if predictor.varies):
            coef = model.outcome.point[likelihood.predictor_spans[i]]
            inputs[i] -= coef[last] * rows.covariates[last]
    fitted = likelihood.law(inputs[:, None]).tilted_mean(np.zeros((1, 1)))[0]
    gap = np.subtract(
        *(np.average(fitted, weights=side_weight) for side_weight in decision_weights)
    )
    # The sign is clear if the seen outcomes are significantly correlated with the approval index.
    approval_index = linear_predictor(model.approval.point, [approval])
    x, y = (v - np.average(v, weights=seen_weight) for v in (approval_index, rows.encoded[0]))
    cluster_sums = np.bincount(rows.cluster, seen_weight * x * y)
    if (
        np.sign(gap) * cluster_sums.sum()
        <= _CLEAR_SIGN_Z * np.sqrt(np.sum((cluster_sums - cluster_sums.mean()) ** 2)) + 1e-9
    ):
        return 0.0
    return float(gap / np.average(y**2, weights=seen_weight))
