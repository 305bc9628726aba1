"""The specification as a PyMC model, with every number that depends on the table in `pm.Data`."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from bayes_onesided.specification.beliefs import interpolate
from bayes_onesided.specification.likelihood import joint_logp
from bayes_onesided.specification.parameters import STRATUM
from bayes_onesided.specification.spec import Specification

_ROW_DIMS = {
    "covariates": ("covariate_column", "applicant"),
    "shadow": ("shadow_column", "applicant"),
    "approval": ("approval_column", "applicant"),
    "leak": ("applicant",),
    "approved": ("applicant",),
    "weight": ("applicant",),
    "seen": ("applicant",),
    "judged": ("applicant",),
}


def structure(spec: Specification) -> Hashable:
    """Return all that shapes the graph. Specifications that agree on it share compiled code."""
    likelihood = spec.likelihood
    return (
        type(spec.family),
        repr(spec.family),
        tuple((p.varies or p.name, p.link) for p in likelihood.predictors),
        tuple((name, np.ndim(value)) for name, value in likelihood.constants.items()),
        likelihood.widths,
        len(spec.parameters.smooths),
        spec.identify,
        (likelihood.judged, likelihood.mixed),
        spec.selections.fixed,
        tuple(spec.strata.names) if spec.strata else (),
        bool(spec.priors.coefficients),
        spec.leak.fixed,
        spec.priors.leak == 0,
    )


def model_data(spec: Specification) -> dict[str, Any]:
    """Return the value of each `pm.Data`."""
    rows, likelihood, parameters = spec.rows, spec.likelihood, spec.parameters
    data = {f"{name}_data": getattr(rows, name) for name in (*_ROW_DIMS, "encoded")}
    data |= {f"family_{name}": value for name, value in likelihood.constants.items()}
    for name, variable in parameters.variables.items():
        data |= {f"{name}_shift": variable.shift, f"{name}_factor": variable.factor}
    data |= {
        "centres": [p.centre for p in likelihood.predictors],
        "units": [p.unit for p in likelihood.predictors],
        "selection_quantiles": spec.selections.table,
        "leak_quantiles": spec.leak.table,
        "prior_scales": [spec.priors.coefficient_scale, spec.priors.smooth_scale],
        "information": _rough_information(spec),
    }
    if likelihood.centre is not None:
        linear = parameters.group[likelihood.approval_span] < 0
        projection = np.zeros_like(rows.approval)
        projection[linear] = np.linalg.pinv(rows.approval[linear].T)
        data |= {"outcome_centre": likelihood.centre, "projection": projection}
    if spec.priors.coefficients:
        data |= {
            "prior_mean": parameters.prior_mean,
            "stated_sd": np.nan_to_num(parameters.stated[1]),
        }
    arrays: dict[str, Any] = {name: np.asarray(value, dtype=float) for name, value in data.items()}
    arrays |= {"stratum": rows.stratum} if spec.strata else {}
    return arrays | {"group": parameters.group % (len(parameters.smooths) + 1)}


def build(spec: Specification) -> Any:
    """Return the `pm.Model`."""
    import pymc as pm
    import pytensor.tensor as pt

    parameters, span = spec.parameters, spec.likelihood.approval_span
    outcome_terms, split = parameters.coords["outcome_term"], spec.likelihood.widths[0]
    coords = {k: v for k, v in parameters.coords.items() if v or k != STRATUM} | {
        "applicant": range(len(spec.table)),
        "covariate_column": outcome_terms[:split],
        "approval_column": parameters.coords["approval_term"][: spec.likelihood.widths[2]],
        "shadow_column": outcome_terms[split:],
        "outcome_parameter": parameters.labels[: span.start],
    }
    with pm.Model(coords=coords) as model:
        data = {
            name: pm.Data(name, value, dims=_ROW_DIMS.get(name.removesuffix("_data")))
            for name, value in model_data(spec).items()
        }
        rows = replace(
            spec.rows, **{name: data[f"{name}_data"] for name in (*_ROW_DIMS, "encoded")}
        )
        likelihood = replace(
            spec.likelihood,
            predictors=[
                replace(p, centre=data["centres"][i], unit=data["units"][i])
                for i, p in enumerate(spec.likelihood.predictors)
            ],
            constants={name: data[f"family_{name}"] for name in spec.likelihood.constants},
            centre=data.get("outcome_centre"),
        )

        def believed(name: str, fixed: bool) -> Any:
            score = pt.constant(0.0) if fixed else pm.Normal(f"{name}_score")
            return pm.Deterministic(name, interpolate(data[f"{name}_quantiles"], score, pt))

        if spec.strata:
            count, free = len(spec.strata.names), not spec.selections.fixed
            scores = pm.Normal("selection_score", dims=STRATUM) if free else pt.zeros(count)
            each = [
                interpolate(data["selection_quantiles"][i], scores[i], pt) for i in range(count)
            ]
            selection = pm.Deterministic("selection", pt.stack(each), dims=STRATUM)[data["stratum"]]
        else:
            selection = believed("selection", spec.selection.fixed)
        offset = 0.0 if spec.priors.leak == 0 else believed("leak", spec.leak.fixed) * rows.leak

        sds = [data["prior_scales"][:1]]
        if parameters.smooths:
            sds.insert(0, pm.HalfNormal("smooth_scale", data["prior_scales"][1], dims="smooth"))
        sd = pt.concatenate(sds)[data["group"]]
        mean = data.get("prior_mean", np.zeros(len(parameters.group)))
        if "stated_sd" in data:
            sd = pt.where(data["stated_sd"] > 0, data["stated_sd"], sd)
        # Each coefficient is centred as far as the data inform it, which leaves no funnel
        # at either extreme and gives every raw parameter a posterior spread near 1.
        width = pt.sqrt(1 + data["information"] * sd**2)
        step = sd / width
        raw = pm.Normal("outcome_raw", 0, width[: span.start], dims="outcome_parameter")
        outcome = raw * step[: span.start] + mean[: span.start]

        of_outcome = sum(channel.span.stop <= span.start for channel in likelihood.channels)
        without_b = likelihood.linear(pt.concatenate([outcome, sd[span]]), rows)[:of_outcome]
        people = likelihood.applicants(without_b, offset)
        logit = people.approval_logit(selection)
        # With identify="formula", b and γ trade off along a ridge. Sampling b less the linear
        # part of K removes the ridge, as the anchor does in the default model.
        shift = -(data["projection"] @ logit) if "projection" in data else 0.0
        raw = pm.Normal("approval_raw", -shift / step[span], width[span], dims="approval_term")
        approval = raw * step[span] + shift + mean[span]

        coef = pt.concatenate([outcome, approval])
        for name, variable in parameters.variables.items():
            variable = replace(variable, shift=data[f"{name}_shift"], factor=data[f"{name}_factor"])
            pm.Deterministic(name, variable.report(coef), dims=variable.dims or None)
        logit = sum(likelihood.linear(coef, rows)[of_outcome:], logit)
        pm.CustomDist(
            "row",
            logit,
            likelihood.outcome_logp(people.law, logit, selection, rows),
            rows.judged,
            rows.weight,
            logp=joint_logp,
            random=_draw_approval,
            observed=data["approved_data"],
            dims="applicant",
        )
    return model


def _draw_approval(logit: Any, *_: Any, rng: Any = None, size: Any = None) -> Any:
    return rng.binomial(1, expit(logit), size=size).astype(float)


def _rough_information(spec: Specification) -> Any:
    """Return each column's sum of squares times a Fisher weight that need only be of right size."""
    rows, likelihood = spec.rows, spec.likelihood
    rate = np.average(rows.approved, weights=rows.weight * rows.judged + 1e-12)
    events = len(spec.table.levels) or len(likelihood.predictors)
    judged = rows.weight * rows.judged * rate * (1 - rate)
    seen = rows.weight * rows.seen * (0.3 / events if spec.table.levels or events > 2 else 2)
    return np.concatenate(
        [
            getattr(rows, matrix) ** 2
            @ (seen if span.start < likelihood.approval_span.start else judged)
            if matrix
            else [seen.sum()]
            for matrix, span in likelihood.channels
        ]
    )
