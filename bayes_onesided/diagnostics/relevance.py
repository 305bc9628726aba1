"""How much of what is known about γ comes from the data, and how much from its prior?"""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_onesided._util.checks import Check, grade, percent
from bayes_onesided._util.display import figure
from bayes_onesided.data import columns
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.description import selection_label

_CONFLICT = 2.58  # prior predictive standard deviations
NO_JUDGEMENT = "A rule on recorded columns decided every row, so γ plays no part."
_OWN_THE_PRIOR = (
    "State your own belief with Priors.from_odds_ratio or bo.sensitivity.benchmarks, and show the "
    "range of answers with bo.sensitivity.selection."
)
RESTS_ON_PRIOR = (
    "The answer rests on the prior that you stated for γ, which counts for more than the table. "
    "To see how far the answer moves with γ, use bo.sensitivity.selection."
)


def rests_on_stated_prior(evidence: Evidence) -> bool:
    if not evidence.stated or evidence.prior.fixed or not evidence.model.likelihood.judged:
        return False
    drawn = evidence.density.quantile((np.arange(200) + 0.5) / 200)
    return bool(evidence.prior.score(drawn).var() > 1 / 2)


def relevance(influence: InfluenceFunctions, scan: Evidence) -> Check:
    """Set the shadow's information on γ against the prior's precision."""
    spec, measure = influence.spec, "the data's share of the information on γ"
    shadows = list(spec.table.roles.shadow)
    if scan.prior.fixed:
        return Check(measure, np.nan, "untestable", "γ is fixed, so no shadow is needed.")
    if not spec.rows.judged.any():
        return Check(measure, np.nan, "untestable", NO_JUDGEMENT)
    others = " and the ".join(s.name for s in scan.sources if s is not scan.find(Shadow))
    if not shadows:
        if others:
            return Check(
                measure, np.nan, "untestable", f"No shadow is needed: the {others} can tell of γ."
            )
        if scan.stated:
            return Check(measure, np.nan, "untestable", "No shadow is needed: you stated a prior.")
        shape = " and on the shape of the terms" if spec.identify == "formula" else ""
        advice = f"The model has no shadow, so the answer rests on the prior on γ{shape}."
        return Check(measure, 0.0, "fail", f"{advice} {_OWN_THE_PRIOR}")
    gained = _information(scan) * scan.prior.spread**2
    share = gained / (1 + gained)
    verdict = grade(share, warn=2 / 3, fail=1 / 2)
    source = f"the shadow ({columns.listing(shadows)})"
    if spec.identify == "formula":
        source += ", with the shape of the terms,"
    found = f"{source} supplies {percent(share)} of what is known about γ"
    if others:
        return Check(measure, share, "ok", f"Leaving aside the {others}, {found}.")
    if verdict == "ok":
        return Check(measure, share, verdict, f"T{found[1:]}.")
    if scan.stated:
        return Check(measure, share, "ok", f"Beside your prior, {found}.")
    opening = "The answer is mostly prior" if verdict == "fail" else "The prior still counts"
    advice = f"{opening}: {found}. Look for a shadow that predicts the outcome better."
    return Check(measure, share, verdict, f"{advice} {_OWN_THE_PRIOR}")


def prior(influence: InfluenceFunctions, scan: Evidence) -> Check:
    """Compare γ's draws with its prior, on the scale where that is a standard normal."""
    belief, measure = scan.prior, "γ's posterior SD over its prior SD"
    if belief.fixed:
        advice = f"γ is {belief!r}, an assumption. Vary it with bo.sensitivity.selection."
        return Check(measure, np.nan, "untestable", advice)
    if not influence.spec.rows.judged.any():
        return Check(measure, np.nan, "untestable", NO_JUDGEMENT)
    draws = influence.posterior.draws.selection[:, scan.group]
    scores = belief.score(draws)
    kept, shift = float(scores.std()), float(scores.mean())
    grid = belief.value(np.linspace(-2.8, 2.8, 200))
    evidence = xr.Dataset(
        {"draws": ("sample", draws), "density": ("selection", np.exp(belief.log_density(grid)))},
        coords={"selection": grid},
        attrs={"label": selection_label(influence.spec)},
    )
    before, after = (
        "{} to {}".format(*map(figure, ends))
        for ends in (belief.value([-1.645, 1.645]), np.quantile(draws, [0.05, 0.95]))
    )
    moved = f"γ's 90% interval went from {before} in the prior to {after} in the posterior."
    if kept**2 > 1 / 2 and scan.stated and (own := _contrary(scan)):
        advice = (
            f"The prior that you stated conflicts with the table, and overrules it: {moved} Under "
            f"the default prior it is {own}. Widen yours, or check its units and its sign."
        )
        return Check(measure, kept, "fail", advice, evidence)
    if kept**2 > 1 / 2 and scan.stated and abs(shift) < 1.5:
        return Check(measure, kept, "ok", f"{RESTS_ON_PRIOR} {moved}", evidence)
    if kept**2 > 1 / 2:
        opening = "The answer is mostly prior" if abs(shift) < 1.5 else "Only the prior bounds γ"
        return Check(measure, kept, "fail", f"{opening}: {moved} {_OWN_THE_PRIOR}", evidence)
    if abs(shift) > _CONFLICT * np.sqrt(1 - kept**2):
        advice = (
            f"The data and the prior disagree: {moved} Check that the prior is in the outcome's "
            "own units and has the right sign, and try a wider one with bo.sensitivity.priors."
        )
        return Check(measure, kept, "warn", advice, evidence)
    return Check(measure, kept, "ok", moved, evidence)


def _contrary(scan: Evidence) -> str:
    """Return γ's interval under the default prior, if the table puts it far from the stated one."""
    own = replace(scan, prior=Belief.normal(0, scan.unit)).covering().density
    stated = scan.given([])
    far = abs(own.mean - stated.mean) > _CONFLICT * np.hypot(own.sd, stated.sd)
    informed = own.sd**2 < scan.unit**2 / 2
    return "{} to {}".format(*map(figure, own.quantile([0.05, 0.95]))) if far and informed else ""


def _information(scan: Evidence) -> float:
    """Return the shadow's information on γ: where the posterior lies or, if more, the prior."""
    if (shadow := scan.find(Shadow)) is None:
        return 0.0
    both = scan.given([]), scan.density
    return shadow.trust * max(
        float(d.mass @ scan.statistic(shadow, d.middles)[1] ** 2) for d in both
    )
