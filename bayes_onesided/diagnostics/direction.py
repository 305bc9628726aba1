"""Does γ point the way that the covariates show the past decisions to have leaned?"""

import numpy as np

from bayes_onesided._util.arrays import Floats, combine
from bayes_onesided._util.checks import Check
from bayes_onesided.evidence.regressions import Regressions
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.influence.estimators import InfluenceFunctions

_MEASURE = "γ that all the covariates together amount to"
_CLEAR = 4.0  # standard errors
_OPPOSED = 0.9  # the probability of the other sign


def direction(influence: InfluenceFunctions, evidence: Evidence) -> Check:
    """Set the sign of a stated prior, and of a lone shadow's answer, against the covariates'."""
    spec = influence.spec
    recorded = recorded_selection(evidence.model, np.ones(len(evidence.model.rows)))
    if evidence.prior.fixed or not spec.likelihood.judged:
        return Check(
            _MEASURE, np.nan, "untestable", "γ is not learned, so it has no sign to check."
        )
    if not recorded:
        advice = "The covariates do not show which outcome the past decisions favoured."
        return Check(_MEASURE, np.nan, "untestable", advice)
    sign, name = np.sign(recorded), spec.table.outcome_name
    wanted, other = ("higher", "lower") if sign > 0 else ("lower", "higher")
    seen = f"Going by the covariates, past decisions favoured a {wanted} value of {name}"
    if sign * evidence.prior.score(0.0) > 1.28:
        advice = (
            f"The prior on γ may have the wrong sign. {seen}, but the prior says that they "
            f"favoured a {other} one. An odds ratio above 1 always favours the higher value, even "
            "if that is a default. Name the outcome that was preferred, with "
            "Priors.from_odds_ratio(low, high, favouring=...)."
        )
        return Check(_MEASURE, recorded, "fail", advice)
    negative = float(evidence.density.below(np.zeros(1))[0])
    if evidence.rests_on_one_assumption and (negative if sign > 0 else 1 - negative) > _OPPOSED:
        advice = (
            f"{seen}, but the shadow says that, beyond them, they favoured a {other} one. That is "
            "possible, but a leak is more likely. See bo.sensitivity.shadow_leak."
        )
        return Check(_MEASURE, recorded, "warn", advice)
    return Check(_MEASURE, recorded, "ok", f"{seen}, and nothing says the opposite.")


def recorded_selection(model: Regressions, among: Floats) -> float:
    """Return about the γ that hiding all the covariates would create, or 0 if its sign is unclear.

    A tilt of γ moves a mean by γ times the variance, so γ is a gap in means over a variance.
    """
    rows, weight = model.rows, model.rows.weight * among
    seen, sides = weight * rows.seen, (weight * rows.approved, weight * (1 - rows.approved))
    if not all(side.any() for side in (seen, *sides)):
        return 0.0
    fitted = model.likelihood.law(rows.anchors[:, None]).tilted_mean(np.zeros((1, 1)))[0]
    gap = np.subtract(*(np.average(fitted, weights=side) for side in sides))
    # The sign is clear if seen outcomes plainly go with the covariates' part in approval.
    index = combine(model.approval.point[: len(rows.approval)], [rows.approval])
    x, y = (v - np.average(v, weights=seen) for v in (index, rows.encoded[0]))
    parts = np.bincount(rows.cluster, seen * x * y)
    if np.sign(gap) * parts.sum() <= _CLEAR * np.sqrt(np.sum((parts - parts.mean()) ** 2)) + 1e-9:
        return 0.0
    return float(gap / np.average(y**2, weights=seen))
