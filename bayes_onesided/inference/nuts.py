"""NUTS by nutpie, compiled once for each structure of model."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.parallel import single_threaded
from bayes_onesided._util.seeds import as_seed
from bayes_onesided.evidence.scan import Evidence, draw_selection
from bayes_onesided.inference.posterior import Run, labelled_draws
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.spec import Specification

_MAX_COMPILED = 16
_compiled: dict[Hashable, Any] = {}


def sample(
    spec: Specification,
    regressions: Regressions,
    evidence: Sequence[Evidence],
    run: Run,
    draws: int,
) -> xr.DataTree:
    """Return a trace of the specification's model: the coefficients by NUTS, and γ exactly."""
    import nutpie

    from bayes_onesided.inference import pymc_model, reusable

    data, rng = reusable.model_data(spec, regressions), spec.rng(run.seed, "sampler")
    if (key := reusable.structure(spec)) not in _compiled:
        if len(_compiled) >= _MAX_COMPILED:
            del _compiled[next(iter(_compiled))]
        model = nutpie.compile_pymc_model(
            pymc_model.build(reusable.Reusable(spec, data)), var_names=["size"]
        )
        # PyMC's own start would keep the first table's numbers. On these scales 0 suits any table.
        _compiled[key] = replace(
            model,
            initial_point_func=lambda seed: np.random.default_rng(seed).uniform(-1, 1, model.n_dim),
        )
    used = {variable.name: data[variable.name] for variable in _compiled[key].shared_var_keys}
    trace = _run(_compiled[key].with_data(**used), run, draws, as_seed(rng))
    drawn = Draws(
        *reusable.read(spec, data, trace), draw_selection(evidence, draws * run.chains, rng)
    )
    posterior = labelled_draws(spec, drawn, run.chains)
    return xr.DataTree.from_dict(
        {"posterior": posterior, "sample_stats": trace["sample_stats"].dataset}
    )


def sample_with_additions(spec: Specification, model: Any, run: Run, draws: int) -> xr.DataTree:
    """Return a trace of the PyMC model to which the user has added."""
    import nutpie

    return _run(
        nutpie.compile_pymc_model(model), run, draws, as_seed(spec.rng(run.seed, "sampler"))
    )


def _run(model: Any, run: Run, draws: int, seed: int) -> xr.DataTree:
    import nutpie

    settings = {"tune": 400, "adaptation": "low_rank", "save_warmup": False, **run.settings}
    with single_threaded():
        sampler = nutpie.sample(
            model,
            draws=draws,
            chains=run.chains,
            seed=seed,
            progress_bar=run.progressbar,
            blocking=False,
            **settings,
        )
        # Left to block, nutpie would swallow Ctrl-C and hand back a part of the trace.
        try:
            return sampler.wait()
        except BaseException:
            sampler.cancel()
            raise


@np.errstate(all="ignore")  # A chain that never moved has no variance.
def problems(posterior: xr.Dataset, stats: xr.Dataset) -> list[str]:
    """Describe divergences and chains that disagree."""
    from arviz_stats.base import array_stats

    messages = []
    if "diverging" in stats and (count := int(stats["diverging"].sum())):
        messages.append(f"{count:,} of {stats['diverging'].size:,} draws diverged")
    worst = {}
    for name, draws in posterior.data_vars.items():
        values = draws.to_numpy().reshape(*draws.shape[:2], -1)
        values = values[..., np.ptp(values, axis=(0, 1)) > 0]
        if values.size and len(values) > 1 and values.shape[1] >= 4:
            rhats = array_stats.rhat(values, chain_axis=0, draw_axis=1)
            worst[name] = float(np.where(np.isnan(rhats), np.inf, rhats).max())
    if worst and (rhat := max(worst.values())) > 1.05:
        messages.append(f"R-hat is {rhat:.2f} for {max(worst, key=worst.__getitem__)}")
    return messages
