"""The test of the shadow assumption, in the directions that fitting γ has not used up."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import ndtr, ndtri

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Check, grade
from bayes_onesided.data import columns
from bayes_onesided.diagnostics.moments import balanced_sample, imbalance, plain_columns
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.specification.spec import Specification

_MOST_ROWS = 100_000
_MOST_OF_A_KIND = 24
_WIDENING = 5.0
_WARN, _FAIL = 0.02, 0.002
_BLIND_SPOT = (
    "A straight-line leak of the only shadow looks exactly like γ, so no test can find it. Make "
    "sure that nobody used it in deciding, and see what a leak would do with "
    "bo.sensitivity.shadow_leak."
)


def shadow_assumption(influence: InfluenceFunctions, evidence: Evidence) -> Check:
    """Test the balance of each shadow, of its curves, and of its products with the covariates."""
    spec, measure = influence.spec, "p-value of the largest imbalance"
    shadows = spec.table.roles.shadow
    if not shadows:
        return Check(measure, np.nan, "untestable", "The model has no shadow to test.")
    if (shadow := evidence.find(Shadow)) is None or not shadow.sound:
        return Check(measure, np.nan, "untestable", "The answer does not assume a sound shadow.")
    alone = evidence.given([replace(shadow, sound=1.0)]).median
    at = balanced_sample(evidence, alone, _MOST_ROWS, influence.posterior.rng("checked rows"))
    functions = balanced_functions(spec, at)
    # A wider prior on γ keeps a mere conflict with the prior from passing for a leak.
    wide = 0.0 if evidence.prior.fixed else _WIDENING * max(evidence.prior.spread, spec.unit)
    scores = imbalance(at, np.array(list(functions.values())), wide)
    tested = np.isfinite(scores)
    if not tested.any():
        return Check(measure, np.nan, "untestable", _BLIND_SPOT)
    names, scores = np.array(list(functions))[tested], scores[tested]
    worst = np.argmax(np.abs(scores))
    p = min(1.0, float(2 * len(scores) * ndtr(-abs(scores[worst]))))
    limit = float(-ndtri(_WARN / 2 / len(scores)))
    shown = xr.Dataset({"score": ("term", scores)}, {"term": names}, {"limit": limit})

    verdict = grade(p, warn=_WARN, fail=_FAIL)
    if verdict != "ok":
        cause = (
            f"Either γ is not {evidence.prior!r}, or a shadow leaks into approval"
            if evidence.prior.fixed
            else f"The shadow ({columns.listing(list(shadows))}) may leak into approval"
        )
        advice = (
            f"{cause}: the weighted approvals differ from the rejections in {str(names[worst])!r}, "
            f"by {abs(scores[worst]):.1f} standard errors. A covariate or a product that is "
            "missing from the approval model has the same effect. Add what the decision may have "
            "used to the covariates, a doubtful shadow included, or allow for a leak with "
            "bo.sensitivity.shadow_leak."
        )
        return Check(measure, p, verdict, advice, shown)
    if len(shadows) == 1 and not evidence.prior.fixed:
        advice = f"The part that can be tested shows no fault. {_BLIND_SPOT}"
        return Check(measure, p, "untestable", advice, shown)
    advice = (
        "Nothing contradicts the assumption. Leaks in proportion to each shadow's effect on the "
        "outcome would still pass for γ; see bo.sensitivity.shadow_leak."
    )
    return Check(measure, p, "ok", advice, shown)


def balanced_functions(spec: Specification, at: Balanced) -> dict[str, Floats]:
    """Return the functions of x to test, by name."""
    design, rows = spec.designs.shadow, at.model.rows
    lines = plain_columns(design, rows.shadow, _MOST_OF_A_KIND)
    curves, start = {}, 0
    for piece in design.pieces:
        if piece.name.startswith("s(") and piece.penalised:
            for i, shape in enumerate(("bend", "twist")[: len(piece.labels)]):
                curves[f"{shape} of {piece.name[2:-1]}"] = rows.shadow[start + i]
        start += len(piece.labels)
    covariates = plain_columns(spec.designs.covariates, rows.covariates, _MOST_OF_A_KIND)
    products = {f"shadow × {name}": at.direction * x for name, x in covariates.items()}
    return lines | dict(list(curves.items())[:_MOST_OF_A_KIND]) | products
