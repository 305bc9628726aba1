"""The overidentification test of the shadow assumption, in the directions that γ leaves free."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import ndtr, ndtri

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Check, grade
from bayes_onesided.data import columns
from bayes_onesided.diagnostics.moments import (
    balanced_subsample,
    imbalance_statistics,
    linear_columns,
)
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.specification.spec import Specification

_MAX_ROWS = 100_000  # A longer table is subsampled, to bound the time.
_MAX_FUNCTIONS_OF_A_KIND = 24  # Each further function costs time and power.
_PRIOR_WIDENING = 5.0  # The test multiplies the prior SD of γ by this; see `shadow_assumption`.
_WARN_P_VALUE, _FAIL_P_VALUE = 0.02, 0.002  # These bound the rates of false alarms.
_BLIND_SPOT = (
    "A straight-line leak of the only shadow looks exactly like γ, so no test can find it. Make "
    "sure that nobody used it in deciding, and see what a leak would do with "
    "bo.sensitivity.shadow_leak."
)


def shadow_assumption(influence: InfluenceFunctions, evidence: Evidence) -> Check:
    """Test the balance of each shadow, of its curves, and of its products with the covariates.

    The balance is taken at the γ that the shadow alone points to. The figure is the Bonferroni
    p-value of the largest of m imbalances z, which is min(1, 2m·Φ(−max |z|)).
    """
    spec, measure = influence.spec, "p-value of the largest imbalance"
    shadows = spec.table.roles.shadow
    if not shadows:
        return Check(measure, np.nan, "untestable", "The model has no shadow to test.")
    if (shadow := evidence.find(Shadow)) is None or not shadow.prior_sound:
        return Check(measure, np.nan, "untestable", "The answer does not assume a sound shadow.")
    shadow_selection = evidence.posterior_given([replace(shadow, prior_sound=1.0)]).median
    balanced = balanced_subsample(
        evidence, shadow_selection, _MAX_ROWS, influence.posterior.rng("checked rows")
    )
    functions = moment_functions(spec, balanced)
    # A wider prior on γ keeps a mere conflict with the prior from passing for a leak.
    selection_sd = (
        0.0
        if evidence.prior.fixed
        else _PRIOR_WIDENING * max(evidence.prior.sd_equivalent, spec.default_selection_sd)
    )
    z = imbalance_statistics(balanced, np.array(list(functions.values())), selection_sd)
    tested = np.isfinite(z)
    if not tested.any():
        return Check(measure, np.nan, "untestable", _BLIND_SPOT)
    names, z = np.array(list(functions))[tested], z[tested]
    worst = np.argmax(np.abs(z))
    p = min(1.0, float(2 * len(z) * ndtr(-abs(z[worst]))))
    limit = float(-ndtri(_WARN_P_VALUE / 2 / len(z)))
    plot_data = xr.Dataset({"score": ("term", z)}, {"term": names}, {"limit": limit})

    verdict = grade(p, warn=_WARN_P_VALUE, fail=_FAIL_P_VALUE)
    if verdict != "ok":
        cause = (
            f"Either γ is not {evidence.prior!r}, or a shadow leaks into approval"
            if evidence.prior.fixed
            else f"The shadow ({columns.listing(list(shadows))}) may leak into approval"
        )
        advice = (
            f"{cause}: the weighted approvals differ from the rejections in {str(names[worst])!r}, "
            f"by {abs(z[worst]):.1f} standard errors. A covariate or a product that is "
            "missing from the approval model has the same effect. Add what the decision may have "
            "used to the covariates, a doubtful shadow included, or allow for a leak with "
            "bo.sensitivity.shadow_leak."
        )
        return Check(measure, p, verdict, advice, plot_data)
    if len(shadows) == 1 and not evidence.prior.fixed:
        advice = f"The part that can be tested shows no fault. {_BLIND_SPOT}"
        return Check(measure, p, "untestable", advice, plot_data)
    advice = (
        "Nothing contradicts the assumption. Leaks in proportion to each shadow's effect on the "
        "outcome would still pass for γ; see bo.sensitivity.shadow_leak."
    )
    return Check(measure, p, "ok", advice, plot_data)


def moment_functions(spec: Specification, balanced: Balanced) -> dict[str, Floats]:
    """Return, by name, the functions of x whose balance is tested. Each is (row,)."""
    design, rows = spec.designs.shadow, balanced.model.rows
    linear_terms = linear_columns(design, rows.shadow, _MAX_FUNCTIONS_OF_A_KIND)
    curves, start = {}, 0
    for piece in design.pieces:
        if piece.name.startswith("s(") and piece.penalised:
            for i, shape in enumerate(("bend", "twist")[: len(piece.labels)]):
                curves[f"{shape} of {piece.name[2:-1]}"] = rows.shadow[start + i]
        start += len(piece.labels)
    covariates = linear_columns(spec.designs.covariates, rows.covariates, _MAX_FUNCTIONS_OF_A_KIND)
    products = {f"shadow × {name}": balanced.shadow_direction * x for name, x in covariates.items()}
    return linear_terms | dict(list(curves.items())[:_MAX_FUNCTIONS_OF_A_KIND]) | products
