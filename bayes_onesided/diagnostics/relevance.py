"""How much of what is known about γ comes from the data, and how much from its prior?"""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_onesided._util.checks import Check, grade, percent
from bayes_onesided._util.display import format_figure
from bayes_onesided.data import columns
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.description import selection_label

_CONFLICT_Z = 2.58  # This is the two-sided 1% point, in prior predictive SDs.
NO_JUDGEMENT = "A rule on recorded columns decided every row, so γ plays no part."
_STATE_A_PRIOR = (
    "State your own belief with Priors.from_odds_ratio or bo.sensitivity.benchmarks, and show the "
    "range of answers with bo.sensitivity.selection."
)
RESTS_ON_PRIOR = (
    "The answer rests on the prior that you stated for γ, which counts for more than the table. "
    "To see how far the answer moves with γ, use bo.sensitivity.selection."
)


def rests_on_stated_prior(evidence: Evidence) -> bool:
    """Return whether the posterior keeps over half the variance of a prior that the user stated.

    The variance is measured on the scale on which the prior is a standard normal.
    """
    if not evidence.stated or evidence.prior.fixed or not evidence.model.likelihood.judged:
        return False
    quantiles = evidence.density.quantile((np.arange(200) + 0.5) / 200)
    return bool(evidence.prior.to_standard_normal(quantiles).var() > 1 / 2)


def relevance(influence: InfluenceFunctions, evidence: Evidence) -> Check:
    """Grade the shadow's share of the information on γ, which is I·σ² / (1 + I·σ²).

    I is the shadow's information and σ is the prior's spread.
    """
    spec, measure = influence.spec, "the shadow's share of the information on γ"
    shadows = list(spec.table.roles.shadow)
    if evidence.prior.fixed:
        return Check(measure, np.nan, "untestable", "γ is fixed, so no shadow is needed.")
    if not spec.rows.judged.any():
        return Check(measure, np.nan, "untestable", NO_JUDGEMENT)
    others = " and the ".join(s.name for s in evidence.sources if s is not evidence.find(Shadow))
    if not shadows:
        if others:
            return Check(
                measure, np.nan, "untestable", f"No shadow is needed: the {others} can tell of γ."
            )
        if evidence.stated:
            return Check(measure, np.nan, "untestable", "No shadow is needed: you stated a prior.")
        shape = " and on the shape of the terms" if spec.identify == "formula" else ""
        advice = f"The model has no shadow, so the answer rests on the prior on γ{shape}."
        return Check(measure, 0.0, "fail", f"{advice} {_STATE_A_PRIOR}")
    information_ratio = _shadow_information(evidence) * evidence.prior.sd_equivalent**2
    share = information_ratio / (1 + information_ratio)
    verdict = grade(share, warn=2 / 3, fail=1 / 2)
    source = f"the shadow ({columns.listing(shadows)})"
    if spec.identify == "formula":
        source += ", with the shape of the terms,"
    finding = f"{source} supplies {percent(share)} of what is known about γ"
    if others:
        return Check(measure, share, "ok", f"Leaving aside the {others}, {finding}.")
    if verdict == "ok":
        return Check(measure, share, verdict, f"T{finding[1:]}.")
    if evidence.stated:
        return Check(measure, share, "ok", f"Beside your prior, {finding}.")
    opening = "The answer is mostly prior" if verdict == "fail" else "The prior still counts"
    advice = f"{opening}: {finding}. Look for a shadow that predicts the outcome better."
    return Check(measure, share, verdict, f"{advice} {_STATE_A_PRIOR}")


def prior_influence(influence: InfluenceFunctions, evidence: Evidence) -> Check:
    """Compare γ's draws with its prior, on the scale where that is a standard normal."""
    belief, measure = evidence.prior, "γ's posterior SD over its prior SD"
    if belief.fixed:
        advice = f"γ is {belief!r}, an assumption. Vary it with bo.sensitivity.selection."
        return Check(measure, np.nan, "untestable", advice)
    if not influence.spec.rows.judged.any():
        return Check(measure, np.nan, "untestable", NO_JUDGEMENT)
    draws = influence.posterior.draws.selection[:, evidence.group]
    z = belief.to_standard_normal(draws)
    sd_ratio, shift = float(z.std()), float(z.mean())
    grid = belief.value(np.linspace(-2.8, 2.8, 200))
    plot_data = xr.Dataset(
        {"draws": ("sample", draws), "density": ("selection", np.exp(belief.log_density(grid)))},
        coords={"selection": grid},
        attrs={"label": selection_label(influence.spec)},
    )
    prior_interval, posterior_interval = (
        "{} to {}".format(*map(format_figure, ends))
        for ends in (belief.value([-1.645, 1.645]), np.quantile(draws, [0.05, 0.95]))
    )
    finding = (
        f"γ's 90% interval went from {prior_interval} in the prior "
        f"to {posterior_interval} in the posterior."
    )
    if (
        sd_ratio**2 > 1 / 2
        and evidence.stated
        and (default_interval := _conflicting_interval(evidence))
    ):
        advice = (
            f"The prior that you stated conflicts with the table, and overrules it: {finding} "
            f"Under the default prior it is {default_interval}. Widen yours, or check its units "
            "and its sign."
        )
        return Check(measure, sd_ratio, "fail", advice, plot_data)
    if sd_ratio**2 > 1 / 2 and evidence.stated and abs(shift) < 1.5:
        return Check(measure, sd_ratio, "ok", f"{RESTS_ON_PRIOR} {finding}", plot_data)
    if sd_ratio**2 > 1 / 2:
        opening = "The answer is mostly prior" if abs(shift) < 1.5 else "Only the prior bounds γ"
        return Check(measure, sd_ratio, "fail", f"{opening}: {finding} {_STATE_A_PRIOR}", plot_data)
    if abs(shift) > _CONFLICT_Z * np.sqrt(1 - sd_ratio**2):
        advice = (
            f"The data and the prior disagree: {finding} Check that the prior is in the outcome's "
            "own units and has the right sign, and try a wider one with bo.sensitivity.priors."
        )
        return Check(measure, sd_ratio, "warn", advice, plot_data)
    return Check(measure, sd_ratio, "ok", finding, plot_data)


def _conflicting_interval(evidence: Evidence) -> str:
    """Return γ's interval under the default prior, or nothing unless the stated one is far off."""
    under_default = replace(evidence, prior=Belief.normal(0, evidence.default_sd)).refined().density
    stated = evidence.posterior_given([])
    far = abs(under_default.mean - stated.mean) > _CONFLICT_Z * np.hypot(
        under_default.sd, stated.sd
    )
    informed = under_default.sd**2 < evidence.default_sd**2 / 2
    return (
        "{} to {}".format(*map(format_figure, under_default.quantile([0.05, 0.95])))
        if far and informed
        else ""
    )


def _shadow_information(evidence: Evidence) -> float:
    """Return the shadow's information on γ, ρ·E[(dt/dγ)²].

    The mean is over the prior or the posterior, whichever gives more.
    """
    if (shadow := evidence.find(Shadow)) is None:
        return 0.0
    densities = evidence.posterior_given([]), evidence.density
    return shadow.tempering * max(
        float(density.mass @ evidence.statistic(shadow, density.midpoints)[1] ** 2)
        for density in densities
    )
