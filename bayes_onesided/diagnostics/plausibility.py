"""Is what the fit implies about the rejected believable?"""

import numpy as np
import xarray as xr

from bayes_onesided._util.checks import Check, Verdict, grade
from bayes_onesided._util.display import format_figure
from bayes_onesided.diagnostics.leaks import explaining_leaks
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evaluation.totals import mean_totals, totals_of
from bayes_onesided.evaluation.values import labelled_means, mean_outcomes
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.questions.question import Question


def plausibility(influence: InfluenceFunctions, estimator: str = "debiased") -> Check:
    """Grade the odds ratio that γ implies, and give the rejects' mean at γ and at 0."""
    spec = influence.spec
    ratio, verdict = odds_ratio(influence)
    question, totals = Question.mean(spec.table), mean_totals(influence, estimator)
    at_random = mean_outcomes(totals_of(influence.missing_at_random, question.ledger).clipped())[
        0, 0
    ]
    _, approved, rejected = np.nanmean(mean_outcomes(totals)[:, 0], axis=0)
    advice = (
        f"The fit puts the mean of {spec.table.outcome_name} among the rejected at "
        f"{format_figure(rejected)}, against {format_figure(at_random[-1])} if outcomes were "
        f"missing at random and {format_figure(approved)} among the approved."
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
        advice += " Unless you know that selection was so strong, " + (
            "suspect the shadow: add what the decision used to the covariates, and run "
            "bo.sensitivity.shadow_leak."
            if spec.table.roles.shadow
            else "see in fit.selection() which evidence says so, and add what the decision used "
            "to the covariates."
        )
    plot_data = xr.Dataset(
        {
            "mean": labelled_means(influence, question, totals),
            "at_random": ("applicants", at_random),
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
