"""Do the sources of evidence on γ agree? If not, the one that assumes less is to be believed."""

from dataclasses import replace

import numpy as np

from bayes_onesided._util.checks import Check, grade, percent
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evidence.scan import Evidence

_WARN_Z, _FAIL_Z = 2.1, 2.5  # A standard normal passes these about 4% and 1% of the time.
_MEASURE = "largest disagreement between sources, in standard errors"


def conflict(influence: InfluenceFunctions, evidence: Evidence) -> Check:
    """Compare each source's γ with that of the sources that assume less, in standard errors."""
    sources = [] if evidence.prior.fixed else evidence.table_sources
    safer_sources = {source: sources[i + 1 :] for i, source in enumerate(sources[:-1])}
    if not safer_sources:
        advice = "It takes two of a test cell, automatic decisions, an instrument and a shadow."
        return Check(_MEASURE, np.nan, "untestable", advice)
    disagreement = {
        source: abs(evidence.conflict(source, safer)) for source, safer in safer_sources.items()
    }
    worst = max(disagreement, key=disagreement.__getitem__)
    if (verdict := grade(disagreement[worst], warn=_WARN_Z, fail=_FAIL_Z)) == "ok":
        advice = f"The {' and the '.join(source.name for source in sources)} agree about γ."
        return Check(_MEASURE, disagreement[worst], verdict, advice)
    believed = " and the ".join(source.name for source in safer_sources[worst])
    source_interval, safer_interval = (
        "{:.2g} to {:.2g}".format(*evidence.posterior_given(subset).quantile([0.05, 0.95]))
        for subset in (
            [replace(worst, prior_sound=float(worst.prior_sound > 0))],
            safer_sources[worst],
        )
    )
    finding = (
        f"The {worst.name} conflicts with the {believed}: "
        f"it puts γ from {source_interval}, against {safer_interval}."
    )
    disagreement_if_unsound = abs(
        evidence.conflict(replace(worst, prior_sound=0.0), safer_sources[worst])
    )
    if (
        0 < worst.prior_sound < 1
        and grade(disagreement_if_unsound, warn=_WARN_Z, fail=_FAIL_Z) != "fail"
    ):
        chance = percent(evidence.chance_sound(worst))
        advice = (
            f"{finding} The answer allows for that, and takes it to be sound with chance {chance}."
        )
        return Check(_MEASURE, disagreement[worst], "warn", f"{advice} {worst.advice}")
    advice = (
        f"{finding} The answer blends them, so it may be biased. Believe the {believed}. "
        f"{worst.advice}"
    )
    return Check(_MEASURE, disagreement[worst], verdict, advice)
