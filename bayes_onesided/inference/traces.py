"""A sampler's trace of the PyMC model, read and checked."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.linalg import block_diag

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.display import SAMPLE_DIMS
from bayes_onesided.errors import DataError
from bayes_onesided.followup import FOLLOW_UP_COEFFICIENTS
from bayes_onesided.inference import nuts
from bayes_onesided.inference.posterior import Run, labelled_draws
from bayes_onesided.inference.predictions import observed_data
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.spec import Specification

_DERIVED = ("eta", "leak", *FOLLOW_UP_COEFFICIENTS)  # They follow from the other variables.
_MAX_SQUARED_DISTANCE = (
    60.0  # a squared distance from the peak, in posterior SDs, beyond one a coefficient
)


def read(spec: Specification, trace: xr.DataTree, run: Run) -> tuple[Draws, Run]:
    """Return the draws, and the run with its chains, statistics, problems and other variables."""
    parameters, named = spec.parameters, trace["posterior"].to_dataset()
    chains, count = named.sizes["chain"], named.sizes["chain"] * named.sizes["draw"]

    def values(name: str, shape: tuple[int, ...]) -> Floats:
        if name not in named or named[name].shape[2:] != shape:
            raise DataError(
                f"The draws have no variable {name!r} of shape {shape}. Sample this model's "
                "pymc_model, and keep all its variables."
            )
        return named[name].to_numpy().reshape(count, *shape).copy()

    coef = np.empty((count, len(parameters.group)))
    for name, variable in parameters.variables.items():
        coef[:, variable.index] = variable.to_internal(values(name, variable.index.shape))
    smooths, priors = len(parameters.smooths), spec.selection_priors
    selection = values("selection", (len(priors),) if spec.strata else ()).reshape(count, -1)
    for i in (i for i, prior in enumerate(priors) if prior.fixed):
        if not np.allclose(
            selection[:, i], priors[i].table[0], atol=1e-6 * spec.default_selection_sd
        ):
            raise _another_model()
        selection[:, i] = priors[i].table[0]
    scales = values("smooth_scale", (smooths,)) if smooths else np.empty((count, 0))
    ours = labelled_draws(spec, draws := Draws(coef, scales, selection), chains)
    stats = trace["sample_stats"].to_dataset() if "sample_stats" in trace else xr.Dataset()
    numeric = [
        name for name, v in stats.items() if v.dims == SAMPLE_DIMS and v.dtype.kind in "biuf"
    ]
    stats = stats[numeric].drop_attrs()
    user_variables = [name for name in named.data_vars if name not in (*ours, *_DERIVED)]
    extras = named[[name for name in user_variables if not str(name).endswith("__")]].drop_attrs()
    problems = tuple(nuts.problems(ours, stats))
    return draws, replace(run, chains=chains, stats=stats, problems=problems, extras=extras)


def require_same_model(
    spec: Specification, model: Regressions, trace: xr.DataTree, draws: Draws, added: Sequence[str]
) -> None:
    """Refuse a trace of another table or model. `added` names the user's own terms."""
    expected = {str(name): values.data for name, values in observed_data(spec).items()}
    expected |= {"row": spec.rows.approved[spec.modelled_rows], "table_summary": spec.checksums}
    in_trace = {
        str(name): values.data
        for group in ("constant_data", "observed_data")
        if group in trace
        for name, values in trace[group].data_vars.items()
        if name in expected and name not in added
    }
    same = all(
        values.shape == expected[name].shape and np.allclose(values, expected[name], rtol=1e-7)
        for name, values in in_trace.items()
    )
    named = trace["posterior"].to_dataset()
    for dim, labels in spec.parameters.coords.items():
        if dim in named.coords and named[dim].dtype.kind not in "iu":
            same &= list(map(str, named[dim].data.tolist())) == list(map(str, labels))
    if same and "table_summary" not in in_trace and not added:
        gap = draws.coef.mean(axis=0) - np.r_[model.outcome.point, model.approval.point]
        whitened = gap @ block_diag(model.outcome.cholesky, model.approval.cholesky)
        same = bool(whitened @ whitened - len(gap) < _MAX_SQUARED_DISTANCE)
    if not same:
        raise _another_model()


def _another_model() -> DataError:
    return DataError(
        "These draws were made for another table or model: its rows, terms or priors differ "
        "from this model's. Sample this model's pymc_model, and pass those draws."
    )
