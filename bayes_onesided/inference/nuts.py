"""NUTS by nutpie, compiled once for each structure of model."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.evidence.regressions import Regressions
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.specification.spec import Specification

_MOST_COMPILED = 16
_compiled: dict[Hashable, Any] = {}


def compiled(
    spec: Specification, regressions: Regressions, evidence: Sequence[Evidence], own: Any = None
) -> Any:
    """Return the specification's model, or else the user's `own`, ready for `sample`."""
    import nutpie

    from bayes_onesided.inference import graph

    if own is not None:
        return nutpie.compile_pymc_model(own)
    if (key := graph.structure(spec)) not in _compiled:
        if len(_compiled) >= _MOST_COMPILED:
            del _compiled[next(iter(_compiled))]
        model = nutpie.compile_pymc_model(graph.build(spec, regressions, evidence, reusable=True))
        # PyMC's own start would keep the first table's numbers. On our scales, 0 suits any table.
        _compiled[key] = replace(
            model,
            initial_point_func=lambda seed: np.random.default_rng(seed).uniform(-1, 1, model.n_dim),
        )
    used = {variable.name for variable in _compiled[key].shared_var_keys}
    data = graph.model_data(spec, regressions, evidence)
    return _compiled[key].with_data(**{name: data[name] for name in used})


def sample(
    model: Any, *, draws: int, chains: int, seed: int, progressbar: bool, **settings: Any
) -> xr.DataTree:
    """Return nutpie's trace. `settings` are those of `nutpie.sample`."""
    import nutpie

    settings = {"tune": 400, "adaptation": "low_rank", "save_warmup": False} | settings
    with single_threaded():
        sampler = nutpie.sample(
            model,
            draws=draws,
            chains=chains,
            seed=seed,
            progress_bar=progressbar,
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

    found = []
    if "diverging" in stats and (count := int(stats["diverging"].sum())):
        found.append(f"{count:,} of {stats['diverging'].size:,} draws diverged")
    worst = {}
    for name, draws in posterior.data_vars.items():
        values = draws.to_numpy().reshape(*draws.shape[:2], -1)
        values = values[..., np.ptp(values, axis=(0, 1)) > 0]
        if values.size and len(values) > 1 and values.shape[1] >= 4:
            rhats = array_stats.rhat(values, chain_axis=0, draw_axis=1)
            worst[name] = float(np.where(np.isnan(rhats), np.inf, rhats).max())
    if worst and (rhat := max(worst.values())) > 1.05:
        found.append(f"R-hat is {rhat:.2f} for {max(worst, key=worst.__getitem__)}")
    return found
