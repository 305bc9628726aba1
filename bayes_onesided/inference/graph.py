"""The PyMC model. Importing this module loads PyMC, which is slow.

    log density = log prior(β, c, γ) + Σ log f₁(y | x; β) + Σ log p(a | x; c) + log evidence(γ)

β are the coefficients of the outcome's law, and c those of the chance of approval.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.regressions import Regressions
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.inference.transforms import Quantiles, Standardised, read, table_logp
from bayes_onesided.specification.beliefs import SCORES
from bayes_onesided.specification.likelihood import row_logp
from bayes_onesided.specification.parameters import STRATUM
from bayes_onesided.specification.spec import Specification

_ROWS = ("covariates", "shadow", "approval", "approved", "encoded", "weight", "seen", "judged")


def structure(spec: Specification) -> Hashable:
    """Return all that shapes the graph. Specifications that agree on it share compiled code."""
    likelihood = spec.likelihood
    return (
        type(spec.family),
        repr(spec.family),
        tuple((p.varies or p.name, p.link) for p in likelihood.predictors),
        tuple((name, np.ndim(value)) for name, value in likelihood.constants.items()),
        likelihood.widths,
        likelihood.shifted,
        len(spec.parameters.smooths),
        spec.selections.fixed,
        len(spec.strata.names) if spec.strata else None,
    )


def model_data(
    spec: Specification, regressions: Regressions, evidence: Sequence[Evidence]
) -> dict[str, Any]:
    """Return every number in the graph that depends on the table or on the priors."""
    likelihood, parameters, rows = spec.likelihood, spec.parameters, spec.rows[spec.modelled_rows]
    prior, peaks = parameters.prior, (regressions.outcome, regressions.approval)
    information = np.concatenate([np.diag(peak.curvature).clip(0) for peak in peaks])
    precision = information + np.concatenate([peak.precision for peak in peaks])
    pull = precision * (np.concatenate([peak.point for peak in peaks]) - prior.mean)
    data: dict[str, Any] = {f"{name}_data": getattr(rows, name) for name in _ROWS}
    data |= {f"family_{name}": value for name, value in likelihood.constants.items()}
    for name, v in parameters.variables.items():
        data |= {
            f"{name}_shift": v.shift,
            f"{name}_factor": v.factor,
            f"{name}_mean": v.shift + v.factor * prior.mean[v.index],
            f"{name}_information": information[v.index] / v.factor**2,
            f"{name}_pull": pull[v.index] / v.factor,
        }
    group = slice(None) if spec.strata else 0
    posterior = np.stack([own.density.belief.table for own in evidence])
    data |= {
        "centres": [p.centre for p in likelihood.predictors],
        "units": [p.unit for p in likelihood.predictors],
        "prior_quantiles": _rising(spec.selections.table, spec.unit)[group],
        "posterior_quantiles": _rising(posterior, spec.unit)[group],
        "plain_sd": prior.sd * (prior.groups < 0),
        "smooth_prior": prior.smooth_scale,
        "membership": np.arange(len(parameters.smooths))[:, None] == prior.groups,
    }
    return {name: np.array(value, dtype=float, order="C") for name, value in data.items()}


def build(
    spec: Specification,
    regressions: Regressions,
    evidence: Sequence[Evidence],
    *,
    reusable: bool = False,
) -> Any:
    """Return the `pm.Model`. If `reusable`, its numbers are `pm.Data`, which can be swapped."""
    parameters = spec.parameters
    coords = {name: labels for name, labels in parameters.coords.items() if labels}
    with pm.Model(coords=coords | {"applicant": spec.row_labels[spec.modelled_rows]}) as model:
        data = {
            name: pm.Data(name, value) if reusable else pt.constant(value)
            for name, value in model_data(spec, regressions, evidence).items()
        }
        if not reusable:  # Samplers copy it into their trace, which so tells whose draws it holds.
            pm.Data("table_summary", spec.summary)
        _add_selection(spec, data)
        coef = _add_coefficients(spec, data)
        rows = replace(spec.rows, **{name: data[f"{name}_data"] for name in _ROWS})
        likelihood = replace(
            spec.likelihood,
            predictors=[
                replace(p, centre=data["centres"][i], unit=data["units"][i])
                for i, p in enumerate(spec.likelihood.predictors)
            ],
            constants={name: data[f"family_{name}"] for name in spec.likelihood.constants},
        )
        law, logit = likelihood.as_decided(coef, rows)
        outcome = law.logp(rows.encoded) * rows.typical
        pm.CustomDist(
            "row",
            *(logit, outcome, rows.judged, rows.weight, rows.approved),
            logp=lambda value, *given: row_logp(value, *given[:-1]),
            dist=_draw_approval,
            observed=rows.approved,
            dims=None if reusable else "applicant",
        )
    return model


def _add_selection(spec: Specification, data: dict[str, Any]) -> None:
    """Give γ its own prior and the scan's evidence, and sample it through their product."""
    prior, posterior = data["prior_quantiles"], data["posterior_quantiles"]
    dims = STRATUM if spec.strata else None
    if spec.selections.fixed:
        pm.Deterministic("selection", prior[..., len(SCORES) // 2], dims=dims)
        return
    selection = pm.CustomDist(
        "selection",
        prior,
        dist=lambda table, size: read(SCORES, table, pm.Normal.dist(size=size)),
        logp=table_logp,
        support_point=lambda rv, size, table: posterior[..., len(SCORES) // 2],
        signature="(quantile)->()",
        default_transform=Quantiles(posterior),
        dims=dims,
    )
    pm.Potential("evidence", table_logp(selection, posterior) - table_logp(selection, prior))


def _add_coefficients(spec: Specification, data: dict[str, Any]) -> Any:
    """Add the coefficients in the user's units, and return them as `Likelihood` reads them."""
    parameters, sd, standardised = spec.parameters, data["plain_sd"], []
    if parameters.smooths:
        scales = pm.HalfNormal("smooth_scale", data["smooth_prior"], dims="smooth")
        sd = sd + (scales[:, None] * data["membership"]).sum(axis=0)
    for name, v in parameters.variables.items():
        factor = data[f"{name}_factor"]
        coef = (pm.LogNormal if v.log else pm.Normal)(
            name,
            data[f"{name}_mean"],
            factor * sd[v.index],
            dims=v.dims or None,
            default_transform=Standardised(
                data[f"{name}_information"], data[f"{name}_pull"], v.log
            ),
        )
        linked = pt.log(coef) if v.log else coef
        standardised.append(((linked - data[f"{name}_shift"]) / factor).ravel())
    order = np.concatenate([np.ravel(v.index) for v in parameters.variables.values()])
    return pt.concatenate(standardised)[np.argsort(order)]


def _draw_approval(logit: Any, _: Any, judged: Any, __: Any, decided: Any, size: Any) -> Any:
    """A rule would decide its rows the same way again."""
    chance = judged * pt.sigmoid(logit) + (1 - judged) * decided
    return pm.Bernoulli.dist(chance, size=size).astype("float64")


def _rising(table: Floats, unit: float) -> Floats:
    """Tilt quantiles by a hair, so that a fixed value or a bound has a density too."""
    return table + 1e-8 * unit * SCORES
