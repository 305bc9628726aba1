"""Draws that users sampled themselves, perhaps after adding to the PyMC model."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats
from bayes_onesided.errors import DataError
from bayes_onesided.inference import graph, laplace
from bayes_onesided.inference.derivatives import Surface
from bayes_onesided.inference.newton import factorise
from bayes_onesided.inference.posterior import Added, Posterior, corrected, from_trace
from bayes_onesided.inference.predictions import observed_data
from bayes_onesided.specification.spec import Specification

_OUR_TERMS = {"row", "approved", "outcome"}
_INTERNAL = {"selection_score", "leak_score", "leak", "outcome_raw", "approval_raw"}
_FARTHEST = 400.0  # a squared distance from the peak, in posterior SDs, beyond one a coefficient


def adopt(spec: Specification, model: Any, trace: xr.DataTree, seed: int) -> Posterior:
    """Read a trace of `model`, which is the specification's PyMC model or None if never built."""
    posterior = from_trace(spec, trace, seed)
    _require_same_model(posterior, trace)
    named = trace["posterior"].to_dataset()
    ours = _INTERNAL | set(posterior.dataset.data_vars)
    extras = named[[name for name in named.data_vars if name not in ours]].drop_attrs()
    posterior = replace(posterior, extras=extras, added=_added(posterior, model, trace))
    return posterior if named.attrs.get("corrected") else corrected(posterior)


def additions(model: Any) -> list[Any]:
    """Return the observations and potentials that the user added."""
    terms = [*model.observed_RVs, *model.potentials] if model is not None else []
    return [term for term in terms if term.name != "row"]


def _require_same_model(posterior: Posterior, trace: xr.DataTree) -> None:
    spec, named = posterior.spec, trace["posterior"].to_dataset()
    expected = graph.model_data(spec) | {"row": spec.rows.approved}
    expected |= {str(name): values.data for name, values in observed_data(spec).items()}
    given = {
        str(name): values.data
        for group in ("constant_data", "observed_data")
        if group in trace
        for name, values in trace[group].data_vars.items()
        if name in expected
    }
    same = all(
        np.shape(values) == np.shape(expected[name]) and np.allclose(values, expected[name])
        for name, values in (
            (n, np.reshape(v, v.shape if np.ndim(expected[n]) else ())) for n, v in given.items()
        )
    )
    for dim, labels in spec.parameters.coords.items():
        if dim in named.coords and named[dim].dtype.kind not in "iu":
            same &= list(map(str, named[dim].data.tolist())) == list(map(str, labels))
    if spec.selections.fixed:
        same &= np.allclose(posterior.draws.selection, spec.selections.table[..., 0])
    if not same or ("covariates_data" not in given and _distance(posterior) > _FARTHEST):
        raise DataError(
            "These draws were made for another table or model: its rows, terms or priors differ "
            "from this model's. Sample this model's pymc_model, and pass those draws."
        )


def _distance(posterior: Posterior) -> float:
    """Return how far the coefficients' mean is from where this table would put it."""
    spec, mean = posterior.spec, posterior.draws.mean()
    point = spec.points(mean)[0]
    local, span = Surface(spec, None).expand(point), spec.parameters.parts.coef
    precision = spec.parameters.prior_sd(mean.scales[0]) ** -2
    factor = factorise(np.nan_to_num(local.curvature[span, span]) + np.diag(precision))
    pull = np.linalg.solve(factor, local.gradient[span] - precision * point[span])
    return float(np.nan_to_num(pull @ pull, nan=np.inf)) - len(pull)


def _added(posterior: Posterior, model: Any, trace: xr.DataTree) -> Added | None:
    """Return what the user's own terms say about γ."""
    belief, terms = posterior.spec.selection, additions(model)
    observed = set(trace["observed_data"].data_vars) if "observed_data" in trace else None
    if observed is not None:  # An observation that the trace lacks was added after sampling.
        terms = [t for t in terms if t.name in observed or t in model.potentials]
    unknown = (observed or set()) - _OUR_TERMS - {term.name for term in terms}
    if posterior.spec.selections.fixed or not (terms or unknown):
        return None
    if posterior.spec.strata:
        raise DataError(
            "Evidence that you add to pymc_model cannot go with selection_by=. State what it says "
            "of each group's γ as that group's prior, with Priors(selection={group: prior})."
        )
    drawn = belief.score(posterior.draws.selection)
    near = drawn.mean() + drawn.std() * np.linspace(-10, 10, 201)
    scores = np.unique(np.r_[np.linspace(-8, 8, 321), near])
    curve = None if unknown else _evaluated(model, terms, scores)
    if curve is None:
        curve = _density_ratio(posterior, drawn, scores)
    grid, first = np.unique(belief.value(scores), return_index=True)
    curve = np.nan_to_num(curve[first], nan=-np.inf, neginf=-np.inf)
    return Added(grid, np.maximum(curve - curve.max(), -1e4))


def _evaluated(model: Any, terms: list[Any], scores: Floats) -> Floats | None:
    """Return the terms' log density at each score of γ, or None if they involve anything else."""
    import pytensor
    from pymc.pytensorf import inputvars

    logp, score = model.logp(terms), model.rvs_to_values[model["selection_score"]]
    if not (inputs := inputvars(logp)) or score not in inputs or len(inputs) > 1:
        return None
    function = pytensor.function([score], logp, mode="FAST_COMPILE")
    return np.array([function(value) for value in scores])


def _density_ratio(posterior: Posterior, drawn: Floats, scores: Floats) -> Floats:
    """Set the draws of γ against those of the model alone, taking both to be normal."""
    spec = posterior.spec
    alone = laplace.approximate(
        spec, draws=2000, rng=posterior.rng("alone"), progressbar=False, executor=None
    )
    before = spec.selection.score(alone.draws.selection)
    gained = max(0.0, 1 / drawn.var() - 1 / before.var())
    pull = drawn.mean() * (gained + 1 / before.var()) - before.mean() / before.var()
    return pull * scores - gained * scores**2 / 2
