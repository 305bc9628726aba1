"""The coefficients' part of the PyMC model, written so that it compiles quickly and only once.

Until a user ties them, γ is independent of the coefficients and can be drawn exactly, so NUTS
needs only this part of `graph.build`. Every number in it is a `pm.Data`, which can be swapped.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.regressions import Regressions
from bayes_onesided.specification.likelihood import approval_logp
from bayes_onesided.specification.spec import Specification

_SIDES = {
    "typical": ("covariates", "shadow", "judged", "encoded", "weight"),
    "judged": ("approval", "shadow", "approved", "weight"),
}


def structure(spec: Specification) -> Hashable:
    """Return all that shapes the graph. Specifications that agree on it share compiled code."""
    likelihood = spec.likelihood
    return (
        type(spec.family),
        repr(spec.family),
        tuple((p.varies, p.link) for p in likelihood.predictors),
        tuple((name, np.ndim(value)) for name, value in likelihood.constants.items()),
        (likelihood.widths, likelihood.shifted, likelihood.judged),
        len(spec.parameters.smooths),
    )


def model_data(spec: Specification, regressions: Regressions) -> dict[str, Floats]:
    likelihood, prior = spec.likelihood, spec.parameters.prior
    data: dict[str, Any] = {
        **dict(zip(("information", "pull"), regressions.information, strict=True)),
        **{f"family_{name}": value for name, value in likelihood.constants.items()},
        "centres": [p.centre for p in likelihood.predictors],
        "units": [p.unit for p in likelihood.predictors],
        "mean": prior.mean,
        "plain_sd": prior.sd * (prior.groups < 0),
        "membership": prior.smooth_scale
        * (np.arange(len(spec.parameters.smooths))[:, None] == prior.groups),
    }
    for side, names in _SIDES.items():
        rows = regressions.rows[np.flatnonzero(getattr(regressions.rows, side))]
        data |= {f"{side}_{name}": getattr(rows, name) for name in names}
    return {name: np.array(value, dtype=float, order="C") for name, value in data.items()}


def build(spec: Specification, values: dict[str, Floats]) -> Any:
    """Return the `pm.Model`. `size` is each smooth's scale over that of its prior."""
    import pymc as pm

    with pm.Model(check_bounds=False) as model:
        data = {name: pm.Data(name, value) for name, value in values.items()}
        smooths = len(spec.parameters.smooths)
        sd = _spread(data, pm.HalfNormal("size", shape=smooths)) if smooths else data["plain_sd"]
        step = _step(data, sd)
        raw = pm.Normal("raw", -step * data["pull"], sd / step, shape=len(values["mean"]))
        coef = _coefficients(data, sd, raw)
        seen, judged = (
            replace(spec.rows, **{name: data[f"{side}_{name}"] for name in names})
            for side, names in _SIDES.items()
        )
        likelihood = replace(
            spec.likelihood,
            predictors=[
                replace(p, centre=data["centres"][i], unit=data["units"][i])
                for i, p in enumerate(spec.likelihood.predictors)
            ],
            constants={name: data[f"family_{name}"] for name in spec.likelihood.constants},
        )
        pm.Potential(
            "outcomes", seen.weight * likelihood.outcome_law(coef, seen).logp(seen.encoded)
        )
        if likelihood.judged:
            logit = likelihood.approval_logit(coef, judged)
            pm.Potential("approvals", judged.weight * approval_logp(judged.approved, logit))
    return model


def read(spec: Specification, data: dict[str, Floats], trace: Any) -> tuple[Floats, Floats]:
    """Return the coefficients and the smooths' scales in a trace of the model."""
    raw = trace["posterior"]["raw"].to_numpy().reshape(-1, len(data["mean"]))
    size = np.empty((len(raw), len(spec.parameters.smooths)))
    if size.size:
        size = trace["posterior"]["size"].to_numpy().reshape(size.shape)
    return _coefficients(data, _spread(data, size), raw), spec.priors.smooth_scale * size


def _spread(data: dict[str, Any], size: Any) -> Any:
    return data["plain_sd"] + size @ data["membership"]


def _step(data: dict[str, Any], sd: Any) -> Any:
    return sd / (1 + data["information"] * sd**2) ** 0.5


def _coefficients(data: dict[str, Any], sd: Any, raw: Any) -> Any:
    """`raw` is on the scale of `transforms.Standardised`."""
    step = _step(data, sd)
    return data["mean"] + step * (raw + step * data["pull"])
