"""Is what the fit implies about the rejected believable?"""

import numpy as np
import xarray as xr

from bayes_onesided._util.checks import Check, Verdict, grade
from bayes_onesided._util.display import format_figure
from bayes_onesided.diagnostics.leaks import explaining_leaks
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evaluation.values import as_mean_draws, evaluate
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.questions.question import Question
from bayes_onesided.results.mean_outcome import MeanOutcome


def plausibility(influence: InfluenceFunctions, estimator: str = "debiased") -> Check:
    """Grade the odds ratio that γ implies, and give the rejects' mean at γ and at 0."""
    spec = influence.spec
    ratio, verdict = odds_ratio(influence)
    mean = MeanOutcome(as_mean_draws(evaluate(influence, Question.mean(spec.table), estimator)))
    table = mean.summary()
    rejected = table.loc["rejected"]
    advice = (
        f"The fit puts the mean of {spec.table.outcome_name} among the rejected at "
        f"{format_figure(rejected['mean'])}, against "
        f"{format_figure(rejected['missing_at_random'])} if outcomes were missing at random and "
        f"{format_figure(table.loc['approved', 'mean'])} among the approved."
    )
    if verdict != "ok":
        advice = (
            f"The implied outcomes are hard to believe. {advice} The past decisions would have "
            f"had to tell a good outcome from a bad one at odds of {ratio:,.0f} to 1, by means "
            "outside the covariates."
        )
    if not spec.selection_priors.fixed and (leaks := explaining_leaks(influence)):
        leak_sizes = " and ".join(f"{leak:.2g} per SD of {name!r}" for name, leak in leaks.items())
        advice += f" A leak into approval of δ = {leak_sizes} would explain all of γ."
    if verdict != "ok":
        advice += (
            " Unless you know that selection was so strong, suspect the shadow: add what the "
            "decision used to the covariates, and run bo.sensitivity.shadow_leak."
        )
    plot_data = xr.Dataset(
        {
            "mean": mean.idata["posterior"]["mean"],
            "at_random": ("applicants", table["missing_at_random"].to_numpy()),
        },
        attrs={"outcome": spec.table.outcome_name},
    )
    measure = "odds ratio of approval between a good and a bad outcome"
    return Check(measure, ratio, verdict, advice, plot_data)


def odds_ratio(influence: InfluenceFunctions) -> tuple[float, Verdict]:
    """Return the odds ratio of approval between two outcomes, exp(|γ|·Δy), and its verdict.

    The outcomes compared are the two levels, or else one residual SD above and below the mean.
    A ratio that the user's own prior expects is never held against the fit. Of several groups, the
    largest ratio that is not "ok" is returned, or else the largest.
    """
    graded_ratios = (_group_odds_ratio(influence, evidence) for evidence in influence.evidence)
    return max(graded_ratios, key=lambda graded: (graded[1] != "ok", graded[0]))


def _group_odds_ratio(influence: InfluenceFunctions, evidence: Evidence) -> tuple[float, Verdict]:
    spec, selection = influence.spec, evidence.density.median
    step = spec.outcome_step
    if len(spec.table.levels) != 2:
        rows = evidence.model.rows
        fitted = spec.likelihood.law(rows.law_inputs[:, None]).tilted_mean(np.zeros((1, 1)))[0]
        step = 2 * np.sqrt(
            np.average((rows.encoded[0] - fitted) ** 2, weights=rows.weight * rows.seen)
        )
    ratio = float(np.exp(min(abs(selection) * step, 20)))
    expected = evidence.stated and abs(evidence.prior.to_standard_normal(selection)) < 1.645
    return ratio, "ok" if expected else grade(ratio, warn=12, fail=20)
