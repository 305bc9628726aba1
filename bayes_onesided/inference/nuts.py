"""NUTS by nutpie, compiled once for each structure of model."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.inference import graph
from bayes_onesided.specification.spec import Specification

_MOST_COMPILED = 16
_compiled: dict[Hashable, Any] = {}


def sample(
    spec: Specification, *, draws: int, chains: int, seed: int, progressbar: bool, **settings: Any
) -> xr.DataTree:
    """Return nutpie's trace. `settings` are those of `nutpie.sample`."""
    import nutpie

    compiled = _compile(spec)
    used = {variable.name for variable in compiled.shared_var_keys}
    data = {name: value for name, value in graph.model_data(spec).items() if name in used}
    settings = {"tune": 400, "adaptation": "low_rank", "save_warmup": False} | settings
    with single_threaded():
        sampler = nutpie.sample(
            compiled.with_data(**data),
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


def _compile(spec: Specification) -> Any:
    import nutpie

    key = graph.structure(spec)
    if key not in _compiled:
        if len(_compiled) >= _MOST_COMPILED:
            del _compiled[next(iter(_compiled))]
        _compiled[key] = nutpie.compile_pymc_model(graph.build(spec))
    return _compiled[key]
