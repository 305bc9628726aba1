"""Do the sources of evidence on γ agree? If not, the one that assumes less is to be believed."""

import numpy as np

from bayes_onesided._util.checks import Check, grade
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.nodes import CELL, JUMP, SHADOW

_MEASURE = "largest disagreement between sources, in standard errors"
_BETTER = {SHADOW: (CELL, JUMP), JUMP: (CELL,)}
_REMEDIES = {
    SHADOW: "A shadow misleads if those who decided saw anything that goes with it. Move it from "
    "shadow= to covariates=, and refit.",
    JUMP: "The jump misleads if risk is not smooth across the edge of an automatic zone. Add what "
    "changes there, such as the price or the limit, to the covariates, and refit.",
}


def conflict(influence: Influence) -> Check:
    """Set the shadow against the test cell and the jump, and the jump against the cell."""
    scan, prior = influence.scan, influence.spec.selection
    pairs = {
        name: better
        for name in (() if prior.fixed else scan.sources)
        if (better := [other for other in _BETTER.get(name, ()) if other in scan.sources])
    }
    if not pairs:
        advice = "It takes two of a test cell, automatic decisions and a shadow to compare."
        return Check(_MEASURE, np.nan, "untestable", advice)
    sizes = {name: abs(scan.conflict(prior, name, better)) for name, better in pairs.items()}
    worst = max(sizes, key=sizes.__getitem__)
    if (verdict := grade(sizes[worst], warn=2.1, fail=2.5)) == "ok":
        advice = f"The {' and the '.join(scan.sources)} agree about γ."
        return Check(_MEASURE, sizes[worst], verdict, advice)
    believed = " and the ".join(pairs[worst])
    own, theirs = (
        "{:.2g} to {:.2g}".format(*scan.density(prior, names).quantile([0.05, 0.95]))
        for names in ([worst], pairs[worst])
    )
    advice = (
        f"The {worst} conflicts with the {believed}: it puts γ from {own}, against {theirs}. The "
        f"answer blends them, so it may be biased. Believe the {believed}. {_REMEDIES[worst]}"
    )
    return Check(_MEASURE, sizes[worst], verdict, advice)
