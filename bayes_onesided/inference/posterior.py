"""One frozen record of a model and its draws, and how to refit it."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import SAMPLE
from bayes_onesided._util.seeds import as_seed
from bayes_onesided.errors import DataError
from bayes_onesided.inference import laplace, nuts, sandwich
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.parameters import STRATUM
from bayes_onesided.specification.spec import Specification

DEFAULT_DRAWS = {"nuts": 1000, "laplace": 500}
MOST_DRAWS = 200_000


class Added(NamedTuple):
    """The log likelihood of evidence that the user added to the PyMC model, on a grid of γ."""

    selection: Floats
    log_likelihood: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Posterior:
    """`draws` run through the chains in turn. `seed` also sets the bootstrap weights.

    `problems` are what the sampler found wrong with its own run. `extras` are the draws of
    the user's own variables.
    """

    spec: Specification
    draws: Draws
    chains: int
    seed: int
    method: str
    stats: xr.Dataset
    problems: tuple[str, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)
    progressbar: bool = True
    added: Added | None = None
    extras: xr.Dataset = field(default_factory=xr.Dataset)

    def rng(self, purpose: str) -> np.random.Generator:
        return stream(self.spec, self.seed, purpose)

    def by_chain(self, values: np.ndarray) -> np.ndarray:
        """Split a leading axis of draws into (chain, draw)."""
        return values.reshape(self.chains, len(values) // self.chains, *values.shape[1:])

    def labelled_selection(self, values: Floats) -> xr.DataArray:
        """Label draws of γ, which run over the groups too if each has its own."""
        like = self.dataset["selection"]
        return like.copy(data=self.by_chain(values.copy()))

    @cached_property
    def dataset(self) -> xr.Dataset:
        """The draws under their names, in the user's units."""
        parameters, draws = self.spec.parameters, self.draws
        strata = (STRATUM,) * len(self.spec.selection_shape)
        named: dict[str, tuple[tuple[str, ...], Floats]] = {"selection": (strata, draws.selection)}
        if self.spec.priors.leak != 0:
            named["leak"] = ((), draws.leak)
        named |= {name: (v.dims, v.report(draws.coef)) for name, v in parameters.variables.items()}
        if parameters.smooths:
            named["smooth_scale"] = (("smooth",), draws.scales)
        return xr.Dataset(
            {
                name: (SAMPLE + dims, self.by_chain(values))
                for name, (dims, values) in named.items()
            },
            coords={dim: labels for dim, labels in parameters.coords.items() if labels},
        )

    def refit(self, spec: Specification, method: str | None = None) -> "Posterior":
        """Fit another specification with as many draws and the same seed, quietly."""
        method = method or self.method
        found = sample(
            spec,
            method=method,
            draws=len(self.draws) // self.chains,
            chains=self.chains,
            random_seed=self.seed,
            progressbar=False,
            **(self.settings if method == self.method else {}),
        )
        return replace(found, added=self.added)

    @cached_property
    def fingerprint(self) -> str:
        """What tells these draws from any others. It survives saving."""
        return sha256(self.draws.coef.tobytes() + self.draws.selection.tobytes()).hexdigest()

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        return (Doubt(f"{self.trouble}."),) if self.problems else ()

    def bar(self, label: str) -> str | None:
        """Return the label of a progress bar, or None if the user wants none."""
        return label if self.progressbar else None

    @property
    def trouble(self) -> str:
        """The `problems` and their remedy, as one message."""
        found = " and ".join(self.problems)
        if self.method == "laplace":
            return f"The fast path may be inaccurate: {found}. Refit with method='nuts'"
        return (
            f"The sampler may have missed part of the posterior: {found}. Refit with "
            "target_accept=0.95 and a larger tune=, or with fewer terms or tighter priors"
        )


def sample(
    spec: Specification,
    *,
    method: str,
    draws: int | None,
    chains: int,
    random_seed: int | np.random.Generator | None,
    progressbar: bool,
    executor: Executor | None = None,
    **settings: Any,
) -> Posterior:
    """Draw from a specification's posterior."""
    if method not in DEFAULT_DRAWS:
        raise ValueError(f"method must be 'nuts' or 'laplace'; got {method!r}.")
    draws = DEFAULT_DRAWS[method] if draws is None else draws
    if draws < 4 or chains < 1:
        raise ValueError(f"Need at least 4 draws and 1 chain; got {draws} and {chains}.")
    if draws * chains > MOST_DRAWS:
        raise ValueError(
            f"{chains:,} chains of {draws:,} draws pass the limit of {MOST_DRAWS:,} draws in all. "
            "A few thousand are enough for any interval; lower draws=."
        )
    seed = as_seed(random_seed)
    rng = stream(spec, seed, "sampler")
    if method == "nuts":
        if executor is not None:
            raise TypeError("executor= is for method='laplace'. NUTS runs its chains on threads.")
        trace = nuts.sample(
            spec, draws=draws, chains=chains, seed=as_seed(rng), progressbar=progressbar, **settings
        )
        found = from_trace(spec, trace, seed)
        return corrected(replace(found, settings=settings, progressbar=progressbar))
    if settings:
        raise TypeError(f"method='laplace' takes no sampler settings; got {', '.join(settings)}.")
    fast = laplace.approximate(
        spec, draws=draws * chains, rng=rng, progressbar=progressbar, executor=executor
    )
    found = Posterior(
        spec=spec,
        draws=fast.draws,
        chains=chains,
        seed=seed,
        method=method,
        stats=xr.Dataset(attrs={"misfit": fast.misfit}),
        problems=tuple(fast.problems),
        progressbar=progressbar,
    )
    return corrected(found)


def draw_priors(spec: Specification, count: int, rng: np.random.Generator) -> Draws:
    """Draw every parameter from its prior."""
    parameters = spec.parameters
    scales = spec.priors.smooth_scale * np.abs(
        rng.standard_normal((count, len(parameters.smooths)))
    )
    points = rng.standard_normal((count, parameters.parts.size))
    points[:, parameters.parts.coef] *= parameters.prior_sd(scales)
    return spec.draws(points, scales)


def stream(spec: Specification, seed: int, purpose: str) -> np.random.Generator:
    """Return random numbers that depend on the table too, so that two tables' draws are not tied.

    The table enters by who was approved and where the outcome rises or falls from row to row,
    which no name, dtype or unit changes.
    """
    table = spec.table
    changes = np.sign(np.diff(table.outcome[table.course.seen])).astype(np.int8)
    changes *= changes[np.argmax(changes != 0)]
    digest = sha256(table.approved.tobytes() + changes.tobytes() + purpose.encode()).digest()
    return np.random.default_rng([seed, int.from_bytes(digest)])


def corrected(posterior: Posterior) -> Posterior:
    """Give the draws the spread that sampling weights or clusters call for."""
    if not sandwich.is_needed(spec := posterior.spec):
        return posterior
    rng, informed = posterior.rng("sandwich"), posterior.added is not None
    return replace(
        posterior, draws=sandwich.rescaled(spec, posterior.draws, rng, informed=informed)
    )


def from_trace(spec: Specification, trace: xr.DataTree, seed: int) -> Posterior:
    """Read draws of the specification's PyMC model."""
    parameters, named = spec.parameters, trace["posterior"].to_dataset()
    count = named.sizes["chain"] * named.sizes["draw"]

    def read(name: str, shape: tuple[int, ...]) -> Floats:
        if name not in named or named[name].shape[2:] != shape:
            raise DataError(
                f"The draws have no variable {name!r} of shape {shape}. Sample this model's "
                "pymc_model, and keep its deterministic variables."
            )
        return named[name].to_numpy().reshape(count, *shape)

    coef = np.empty((count, len(parameters.group)))
    for name, variable in parameters.variables.items():
        coef[:, variable.index] = variable.internal(read(name, variable.index.shape))
    smooths = len(parameters.smooths)
    draws = Draws(
        coef,
        read("smooth_scale", (smooths,)) if smooths else np.empty((count, 0)),
        read("selection", spec.selection_shape),
        np.zeros(count) if spec.priors.leak == 0 else read("leak", ()),
    )
    stats = trace["sample_stats"].to_dataset() if "sample_stats" in trace else xr.Dataset()
    numeric = [name for name, v in stats.items() if v.dims == SAMPLE and v.dtype.kind in "biuf"]
    stats = stats[numeric].drop_attrs()
    posterior = Posterior(
        spec=spec,
        draws=draws,
        chains=named.sizes["chain"],
        seed=seed,
        method="nuts",
        stats=stats,
        problems=(),
    )
    return replace(posterior, problems=tuple(nuts.problems(posterior.dataset, stats)))
