"""Did the sampler and the solver of the approval model do their jobs?"""

import numpy as np

from bayes_onesided._util.checks import Check, grade, percent
from bayes_onesided.estimation.estimators import InfluenceFunctions

_MIN_ESS = 200  # With fewer effective draws, the ends of an interval are noisy.


def sampler(influence: InfluenceFunctions) -> Check:
    """Check the sampler's own problems and, for NUTS, the effective sample size."""
    if (run := influence.posterior.run).fast:
        measure, value = "the fast path's misfit", run.stats.attrs["misfit"]
        advice = "The coefficients' posterior is close enough to normal for the fast path."
        if run.corrected:
            advice = "The coefficients' posterior is not normal, and the draws were corrected."
    else:
        measure, value = "smallest effective sample size", _smallest_ess(influence)
        advice = "No draw diverged, and nothing suggests that the chains disagree."
    if run.problems:
        return Check(measure, value, "fail", f"{run.problem_message}.")
    if not run.fast and value < _MIN_ESS:
        advice = "The ends of the intervals are noisy with so few draws. Refit with more draws=."
        return Check(measure, value, "warn", advice)
    return Check(measure, value, "ok", advice)


def balance_convergence(influence: InfluenceFunctions, estimator: str = "debiased") -> Check:
    """Check that the approval model was solved at each draw's γ."""
    share = float(1 - influence.draws(estimator).converged.mean())
    verdict = grade(share, warn=0.1, fail=0.25)
    advice = (
        "The weights that match the approved to the rejected were found in nearly every draw."
        if verdict == "ok"
        else f"The search for weights that match the approved to the rejected did not converge in "
        f"{percent(share)} of the draws, so the interval may be misplaced. The usual cause is a "
        "prior on γ that reaches extreme values. Check that it is in the outcome's own units."
    )
    return Check("share of draws that did not converge", share, verdict, advice)


def _smallest_ess(influence: InfluenceFunctions) -> float:
    """Return the smallest effective sample size among the coefficients and γ."""
    from arviz_stats.base import array_stats

    draws = influence.posterior.draws
    values = np.c_[draws.coef, draws.selection]
    values = influence.posterior.by_chain(values[:, np.ptp(values, axis=0) > 0])
    return float(np.min(array_stats.ess(values, chain_axis=0, draw_axis=1)))
