"""Did every kind of applicant have some chance of approval, and do a few rows carry the rest?"""

import numpy as np
import xarray as xr
from scipy.special import expit

from bayes_onesided._util.checks import Check, Verdict, percent
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evaluation.extrapolated import who_is_extrapolated
from bayes_onesided.evaluation.support import NOTABLE_SHARE, WARNING_SHARE, unsupported_rows
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.nuisance.extrapolation import ALMOST_NEVER

_HEAVY_TAIL_K = 0.7  # This is the usual limit of Pareto k for importance weights.
# The check warns if the effective sample size is under this share of the approved rows.
_MIN_EFFECTIVE_SHARE, _MIN_EFFECTIVE_SHARE_IF_HEAVY = 1 / 3, 1 / 2
_MIN_DISTINCT_WEIGHTS = 30  # With fewer, there is no tail to fit.


def overlap(influence: InfluenceFunctions) -> Check:
    """Measure the share of applicants like those who were almost never approved."""
    rows = influence.model.rows
    chance = np.where(rows.in_approval_regression, expit(rows.approval_logit), rows.approved)
    share = float(np.average(unsupported_rows(influence), weights=rows.weight))
    edges = np.linspace(0, 1, 51)
    counts = {
        name: ("chance", np.histogram(chance, edges, weights=rows.weight * side)[0])
        for name, side in (("approved", rows.approved), ("rejected", 1 - rows.approved))
    }
    plot_data = xr.Dataset(counts, {"chance": edges[:-1]}, {"limit": ALMOST_NEVER})
    # The intervals allow for those who were rejected, but not for loans that are too young.
    unallowed = unsupported_rows(influence) * rows.in_approval_regression * (rows.trend_share == 0)
    verdict: Verdict = "warn" if share > NOTABLE_SHARE else "ok"
    if np.average(unallowed, weights=rows.weight) > WARNING_SHARE:
        verdict = "fail"
    advice = "Nearly every kind of applicant had some chance of approval."
    if verdict != "ok":
        advice = (
            f"The outcomes of {percent(share)} of applicants are extrapolated, and no test cell "
            f"covers them. {who_is_extrapolated(influence)} Keep them out of new policies, or read "
            "the worst-case bounds in the values' summary()."
        )
    return Check("share of applicants almost never approved", share, verdict, advice, plot_data)


def weight_concentration(influence: InfluenceFunctions, evidence: Evidence) -> Check:
    """Check the weights w = 1 + o, the number of applicants for whom each approved row stands.

    The figure is the Pareto k of their tail (Vehtari et al., 2024). The verdict rests on Kish's
    effective sample size, (Σ w)² / Σ w², and is stricter if the tail is heavy.
    """
    from arviz_stats.base import array_stats

    rows, measure = evidence.model.rows, "Pareto k of the weights"
    if not (approved := rows.approval_weight > 0).any():
        return Check(
            measure, np.nan, "untestable", "No approval was a judgement, so none is weighted."
        )
    balanced = evidence.balanced(evidence.density.median)
    weight = (rows.weight * rows.approval_weight * (1 + balanced.odds))[approved]
    effective_size = weight.sum() ** 2 / (weight**2).sum()
    # Weights that take a few values, as with categories alone, have no tail to fit.
    if len(np.unique(weight)) < _MIN_DISTINCT_WEIGHTS:
        k = np.nan
    else:
        k = float(array_stats.pareto_khat(weight[None], r_eff=1, tail="right"))
    advice = f"Weighted, the {len(weight):,} approved rows count as {effective_size:,.0f}."
    verdict: Verdict = "ok"
    if effective_size < len(weight) * (
        _MIN_EFFECTIVE_SHARE_IF_HEAVY if k > _HEAVY_TAIL_K else _MIN_EFFECTIVE_SHARE
    ):
        verdict = "warn"
        advice += (
            f" The heaviest carries {percent(weight.max() / weight.sum())} of all the weight, so "
            "a few outcomes steer the answer and the interval may be too narrow. Prefer policies "
            "that stay closer to past approvals, and compare with estimator='plugin'."
        )
    return Check(measure, k, verdict, advice)
