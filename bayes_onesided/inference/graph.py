"""The PyMC model. Importing this module loads PyMC, which is slow.

    log density = log prior(β, c, γ) + Σ log f₁(y | x; β) + Σ log p(a | x; c) + log evidence(γ)

β are the coefficients of the outcome's law, and c those of the chance of approval. Running loans
add the two hazards, and y is then a loan's chance of an outcome of 1.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_onesided.evidence.regressions import Regressions
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.followup.hazards import Cause
from bayes_onesided.inference.transforms import Quantiles, Standardised, read, table_logp
from bayes_onesided.specification.beliefs import SCORES
from bayes_onesided.specification.likelihood import row_logp
from bayes_onesided.specification.parameters import STRATUM
from bayes_onesided.specification.spec import Specification


def build(spec: Specification, regressions: Regressions, evidence: Sequence[Evidence]) -> Any:
    """Return the `pm.Model`, whose free variables are those of `Fit.idata`."""
    coords = {name: labels for name, labels in spec.parameters.coords.items() if labels}
    rows = regressions.rows[spec.modelled_rows]
    with pm.Model(coords=coords | {"applicant": spec.row_labels[spec.modelled_rows]}) as model:
        # Samplers copy it into their trace, which so tells whose draws it holds.
        pm.Data("table_summary", spec.summary)
        _add_selection(spec, evidence)
        coef, likelihood = _add_coefficients(spec, regressions), spec.likelihood
        pm.CustomDist(
            "row",
            likelihood.approval_logit(coef, rows),
            likelihood.outcome_law(coef, rows).logp(rows.encoded) * rows.typical,
            *(rows.judged, rows.weight, rows.approved),
            logp=lambda value, *given: row_logp(value, *given[:-1]),
            dist=_draw_approval,
            observed=rows.approved,
            dims="applicant",
        )
        for cause in regressions.hazards.causes if regressions.hazards else ():
            _add_hazard(model, cause)
    return model


def _add_selection(spec: Specification, evidence: Sequence[Evidence]) -> None:
    """Give γ its own prior and the scan's evidence, and sample it through their product."""
    dims, group = (STRATUM, slice(None)) if spec.strata else (None, 0)
    if spec.selections.fixed:
        pm.Deterministic("selection", pt.constant(spec.selections.table[group, 0]), dims=dims)
        return
    # A slight tilt gives a density even to a group's fixed value, and to a prior's bounds.
    prior, posterior = (
        table[group] + 1e-8 * spec.unit * SCORES
        for table in (spec.selections.table, np.stack([e.density.belief.table for e in evidence]))
    )
    selection = pm.CustomDist(
        "selection",
        prior,
        dist=lambda table, size: read(SCORES, table, pm.Normal.dist(size=size)),
        logp=table_logp,
        support_point=lambda *_: pt.constant(posterior[..., len(SCORES) // 2]),
        signature="(quantile)->()",
        default_transform=Quantiles(posterior),
        dims=dims,
    )
    pm.Potential("evidence", table_logp(selection, posterior) - table_logp(selection, prior))


def _add_coefficients(spec: Specification, regressions: Regressions) -> Any:
    """Add the coefficients in the user's units, and return them as `Likelihood` reads them."""
    parameters, prior, standardised = spec.parameters, spec.parameters.prior, []
    information, pull = regressions.information
    if parameters.smooths:
        scales = pm.HalfNormal("smooth_scale", prior.smooth_scale, dims="smooth")
    for name, v in parameters.variables.items():
        sd, group = prior.sd[v.index], prior.groups[v.index]
        if (group >= 0).any():
            sd = pt.where(group < 0, sd, scales[group])
        rough = information[v.index] / v.factor**2, pull[v.index] / v.factor
        coef = (pm.LogNormal if v.log else pm.Normal)(
            name,
            v.shift + v.factor * prior.mean[v.index],
            v.factor * sd,
            dims=v.dims or None,
            default_transform=Standardised(*rough, v.log),
        )
        standardised.append((((pt.log(coef) if v.log else coef) - v.shift) / v.factor).ravel())
    order = np.concatenate([np.ravel(v.index) for v in parameters.variables.values()])
    return pt.concatenate(standardised)[np.argsort(order)]


def _add_hazard(model: Any, cause: Cause) -> None:
    """Add a hazard's coefficients, with their scales as they were learned, and its likelihood."""
    peak, (loans, survived, ended, weight) = cause.peak, cause.history
    model.add_coord(dim := f"{cause.name}_term", cause.labels)
    prior = peak.mean / cause.units, peak.precision**-0.5 / cause.units
    coef = cause.units * pm.Normal(f"{cause.name}_coef", *prior, dims=dim)
    cohorts, periods, width = cause.basis.shape
    size = pt.exp(coef[:-width] @ np.vstack(loans.terms))
    curve = pt.exp(cause.basis.reshape(-1, width) @ coef[-width:]).reshape((cohorts, periods))
    total = pt.concatenate([pt.zeros((cohorts, 1)), curve.cumsum(axis=1)], axis=1)
    last = size[ended] * curve[loans.cohort[ended], survived[ended]]
    spent = weight @ (size * total[loans.cohort, survived])
    pm.Potential(cause.name, weight[ended] @ pt.log1mexp(-last) - spent)


def _draw_approval(logit: Any, _: Any, judged: Any, __: Any, decided: Any, size: Any) -> Any:
    """A rule would decide its rows the same way again."""
    chance = judged * pt.sigmoid(logit) + (1 - judged) * decided
    return pm.Bernoulli.dist(chance, size=size).astype("float64")
