"""Do the sources of evidence on γ agree? If not, the one that assumes less is to be believed."""

from dataclasses import replace

import numpy as np

from bayes_onesided._util.checks import Check, grade, percent
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.influence.estimators import InfluenceFunctions

_MEASURE = "largest disagreement between sources, in standard errors"


def conflict(influence: InfluenceFunctions, evidence: Evidence) -> Check:
    """Set each source against those that assume less."""
    sources = [] if evidence.prior.fixed else evidence.measured
    pairs = {source: sources[i + 1 :] for i, source in enumerate(sources[:-1])}
    if not pairs:
        advice = "It takes two of a test cell, automatic decisions and a shadow to compare."
        return Check(_MEASURE, np.nan, "untestable", advice)
    sizes = {source: abs(evidence.conflict(source, better)) for source, better in pairs.items()}
    worst = max(sizes, key=sizes.__getitem__)
    if (verdict := grade(sizes[worst], warn=2.1, fail=2.5)) == "ok":
        advice = f"The {' and the '.join(source.name for source in sources)} agree about γ."
        return Check(_MEASURE, sizes[worst], verdict, advice)
    believed = " and the ".join(source.name for source in pairs[worst])
    own, theirs = (
        "{:.2g} to {:.2g}".format(*evidence.given(some).quantile([0.05, 0.95]))
        for some in ([replace(worst, sound=float(worst.sound > 0))], pairs[worst])
    )
    found = (
        f"The {worst.name} conflicts with the {believed}: it puts γ from {own}, against {theirs}."
    )
    left = abs(evidence.conflict(replace(worst, sound=0.0), pairs[worst]))
    if 0 < worst.sound < 1 and grade(left, warn=2.1, fail=2.5) != "fail":
        chance = percent(evidence.chance_sound(worst))
        advice = (
            f"{found} The answer allows for that, and takes it to be sound with chance {chance}."
        )
        return Check(_MEASURE, sizes[worst], "warn", f"{advice} {worst.advice}")
    advice = (
        f"{found} The answer blends them, so it may be biased. Believe the {believed}. "
        f"{worst.advice}"
    )
    return Check(_MEASURE, sizes[worst], verdict, advice)
