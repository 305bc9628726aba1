"""One frozen record of a model and its draws."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import SAMPLE_DIMS
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided._util.seeds import stratified_uniforms
from bayes_onesided.evidence.added import AddedEvidence
from bayes_onesided.evidence.scan import Evidence, scan
from bayes_onesided.inference.bootstrap import Bootstrap
from bayes_onesided.inference.coupling import couple_selection
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.parameters import STRATUM
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.spec import Specification


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    """How draws were made. `problems` are what the sampler found wrong with its own run.

    `extras` are the draws of the user's own variables, and `user_terms` the names of the terms
    that the user added and that no curve over γ can stand for. `stored` are the draws of a file
    whose release had another model.
    """

    method: str
    chains: int
    seed: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    progressbar: bool = True
    stats: xr.Dataset = field(default_factory=xr.Dataset)
    problems: tuple[str, ...] = ()
    extras: xr.Dataset = field(default_factory=xr.Dataset)
    user_terms: tuple[str, ...] = ()
    stored: Mapping[str, xr.Dataset] = field(default_factory=dict)

    @property
    def fast(self) -> bool:
        """Tell whether the fast path made the draws."""
        return "misfit" in self.stats.attrs

    @property
    def corrected(self) -> bool:
        """Tell whether slice sampling corrected the fast path's draws."""
        return bool(self.stats.attrs.get("sliced"))

    @property
    def problem_message(self) -> str:
        """The `problems` and their remedy, as one message."""
        problems = " and ".join(self.problems)
        if self.fast:
            return f"The fast path may be inaccurate: {problems}. Refit with method='nuts'"
        return (
            f"The sampler may have missed part of the posterior: {problems}. Refit with "
            "target_accept=0.95 and a larger tune=, or with fewer terms or tighter priors"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Posterior:
    """`evidence` has an entry for each group's γ, and `draws` run through the chains in turn.

    If the sandwich has stretched the coefficients, `unstretched` are those of the likelihood.
    """

    spec: Specification
    regressions: Regressions
    evidence: tuple[Evidence, ...]
    draws: Draws
    bootstrap: Bootstrap
    run: Run
    unstretched: Floats | None = None

    def rng(self, purpose: str) -> np.random.Generator:
        return self.spec.rng(self.run.seed, purpose)

    def under(self, priors: Priors, *, power: float = 1.0) -> "Posterior":
        """Return the posterior under other priors on γ and δ, or with tempered evidence on γ."""
        return self.with_spec(self.spec.with_priors(priors), power)

    def with_spec(self, spec: Specification, power: float = 1.0) -> "Posterior":
        """Return the posterior of a model that differs only in what it believes of γ.

        The draws keep their coefficients, their weights and γ's quantile levels, so they pair up.
        """
        model = replace(self.regressions, rows=replace(self.regressions.rows, leak=spec.rows.leak))
        with single_threaded():
            evidence = scan(spec, model, earlier=self.evidence, power=power)
        even, values = stratified_uniforms(len(self.draws), self.rng("levels")), []
        for old, new, drawn in zip(self.evidence, evidence, self.draws.selection.T, strict=True):
            values.append(new.density.quantile(even if old.prior.fixed else old.density.cdf(drawn)))
        selection = couple_selection(evidence, np.stack(values, axis=1), self.bootstrap)
        return replace(
            self,
            spec=spec,
            regressions=model,
            evidence=evidence,
            draws=replace(self.draws, selection=selection),
            run=replace(self.run, progressbar=False),
        )

    def thinned(self, max_draws: int) -> "Posterior":
        """Return at most so many draws, evenly spaced in the order of γ."""
        if len(self.draws) <= max_draws:
            return self
        order = np.argsort(self.draws.selection.sum(axis=1), kind="stable")
        chosen = np.sort(order[((np.arange(max_draws) + 0.5) / max_draws * len(order)).astype(int)])
        return replace(
            self,
            draws=self.draws[chosen],
            bootstrap=Bootstrap(self.bootstrap.weights[chosen], self.bootstrap.noise[chosen]),
            run=replace(self.run, chains=1),
            unstretched=None,
        )

    @property
    def added_evidence(self) -> tuple[AddedEvidence | None, ...]:
        """What the user added to the evidence on each group's γ."""
        return tuple(group.find(AddedEvidence) for group in self.evidence)

    def by_chain(self, values: np.ndarray) -> np.ndarray:
        """Split a leading axis of draws into (chain, draw)."""
        return values.reshape(self.run.chains, len(values) // self.run.chains, *values.shape[1:])

    def labelled_selection(self, values: Floats) -> xr.DataArray:
        """Label draws of γ, which run over the groups too if each has its own."""
        like = self.dataset["selection"]
        return like.copy(data=values.reshape(like.shape).copy())

    @cached_property
    def follow_up_draws(self) -> Floats:
        """The follow-up's own coefficients, such as those of hazards, as (draw, term)."""
        return self.regressions.follow_up.draw(
            self.bootstrap.perturbation, len(self.draws), self.rng("hazards")
        )

    @cached_property
    def dataset(self) -> xr.Dataset:
        return labelled_draws(self.spec, self.draws, self.run.chains)

    @cached_property
    def fingerprint(self) -> str:
        """What tells these draws from any others. It survives saving."""
        return sha256(self.draws.coef.tobytes() + self.draws.selection.tobytes()).hexdigest()

    @property
    def origin(self) -> str:
        """How many draws there are, and what made them."""
        run, count = self.run, f"{len(self.draws):,}"
        if run.stored:
            return f"{count}, made by laplace from a file that was fitted by {run.method}"
        return f"{count}, by {run.method}" + ", corrected by slice sampling" * run.corrected

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        return (Doubt(f"{self.run.problem_message}."),) if self.run.problems else ()

    def progress_label(self, label: str) -> str | None:
        """Return the label of a progress bar, or None if the user wants none."""
        return label if self.run.progressbar else None


def labelled_draws(spec: Specification, draws: Draws, chains: int) -> xr.Dataset:
    """Return draws under the names of the PyMC model's variables, in the user's units."""
    parameters = spec.parameters
    selection = ((STRATUM,), draws.selection) if spec.strata else ((), draws.selection[:, 0])
    named: dict[str, tuple[tuple[str, ...], Floats]] = {"selection": selection}
    named |= {name: (v.dims, v.to_reported(draws.coef)) for name, v in parameters.variables.items()}
    if parameters.smooths:
        named["smooth_scale"] = (("smooth",), draws.scales)
    return xr.Dataset(
        {
            name: (SAMPLE_DIMS + dims, values.reshape(chains, -1, *values.shape[1:]))
            for name, (dims, values) in named.items()
        },
        coords={dim: labels for dim, labels in parameters.coords.items() if labels},
    )


def draw_priors(spec: Specification, count: int, rng: np.random.Generator) -> Draws:
    """Draw every parameter from its prior."""
    prior, smooths = spec.parameters.prior, len(spec.parameters.smooths)
    scales = prior.smooth_scale * np.abs(rng.standard_normal((count, smooths)))
    coef = prior.mean + prior.standard_deviations(scales) * rng.standard_normal(
        (count, len(prior.mean))
    )
    scores = rng.standard_normal((count, len(spec.selection_priors)))
    return Draws(coef, scales, spec.selection_priors.value(scores))
