"""The form of the PyMC model that NUTS samples, which compiles quickly and only once.

Until a user ties them, γ is independent of the coefficients and can be drawn exactly, so this form
leaves it out. Every number in it is a `pm.Data`, which can be swapped for another table's.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

from bayes_onesided._util.arrays import Floats
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.regression.newton import approximate_posterior
from bayes_onesided.specification.likelihood import Likelihood, Rows, approval_logp
from bayes_onesided.specification.spec import Specification

# The rows that each of the two regressions is fitted to, and the fields that it reads.
_REGRESSIONS = {
    "in_outcome_regression": ("covariates", "shadow", "judged", "encoded", "weight"),
    "in_approval_regression": ("approval", "shadow", "approved", "weight"),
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
        **dict(zip(("information", "gradient"), regressions.diagonal_information, strict=True)),
        **{f"family_{name}": value for name, value in likelihood.constants.items()},
        "centres": [p.centre for p in likelihood.predictors],
        "units": [p.unit for p in likelihood.predictors],
        "mean": prior.mean,
        "plain_sd": prior.sd * (prior.groups < 0),
        "membership": prior.smooth_scale
        * (np.arange(len(spec.parameters.smooths))[:, None] == prior.groups),
    }
    for side, names in _REGRESSIONS.items():
        rows = regressions.rows[np.flatnonzero(getattr(regressions.rows, side))]
        data |= {f"{side}_{name}": getattr(rows, name) for name in names}
    return {name: np.array(value, dtype=float, order="C") for name, value in data.items()}


class Reusable:
    """The coefficients' part of the model, with `values` from `model_data`.

    Its variable `size` is each smooth's scale over that of its prior. `raw` is the coefficients,
    standardised as in `transforms.Standardised`.
    """

    def __init__(self, spec: Specification, values: dict[str, Floats]) -> None:
        self.spec, self.values = spec, values
        self.data: dict[str, Any] = {}

    def empty_model(self) -> Any:
        return pm.Model(check_bounds=False)

    def add_data(self) -> tuple[Likelihood, Rows, Rows]:
        self.data = data = {name: pm.Data(name, value) for name, value in self.values.items()}
        likelihood = self.spec.likelihood
        outcome_rows, approval_rows = (
            replace(self.spec.rows, **{name: data[f"{among}_{name}"] for name in names})
            for among, names in _REGRESSIONS.items()
        )
        predictors = [
            replace(predictor, centre=data["centres"][i], unit=data["units"][i])
            for i, predictor in enumerate(likelihood.predictors)
        ]
        constants = {name: data[f"family_{name}"] for name in likelihood.constants}
        likelihood = replace(likelihood, predictors=predictors, constants=constants)
        return likelihood, outcome_rows, approval_rows

    def add_parameters(self) -> Any:
        data, prior_sd = self.data, self.data["plain_sd"]
        if smooths := len(self.spec.parameters.smooths):
            prior_sd = _prior_sd(data, pm.HalfNormal("size", shape=smooths))
        mean, sd = _standardisation(data, prior_sd)
        raw = pm.Normal(
            "raw", -sd * data["gradient"], prior_sd / sd, shape=len(self.values["mean"])
        )
        return mean + sd * raw

    def observe(self, outcome_logp: Any, approval_logit: Any) -> None:
        data = self.data
        pm.Potential("outcomes", data["in_outcome_regression_weight"] * outcome_logp)
        if self.spec.likelihood.judged:
            logp = approval_logp(data["in_approval_regression_approved"], approval_logit)
            pm.Potential("approvals", data["in_approval_regression_weight"] * logp)


def read(spec: Specification, data: dict[str, Floats], trace: Any) -> tuple[Floats, Floats]:
    """Return the coefficients and the smooths' scales in a trace of the model."""
    raw = trace["posterior"]["raw"].to_numpy().reshape(-1, len(data["mean"]))
    size = np.empty((len(raw), len(spec.parameters.smooths)))
    if size.size:
        size = trace["posterior"]["size"].to_numpy().reshape(size.shape)
    mean, sd = _standardisation(data, _prior_sd(data, size))
    return mean + sd * raw, spec.priors.smooth_scale * size


def _prior_sd(data: dict[str, Any], size: Any) -> Any:
    return data["plain_sd"] + size @ data["membership"]


def _standardisation(data: dict[str, Any], prior_sd: Any) -> tuple[Any, Any]:
    return approximate_posterior(data["mean"], prior_sd, data["information"], data["gradient"])
