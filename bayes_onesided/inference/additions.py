"""What a user has added to the PyMC model, and what it says of γ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.added import AddedEvidence
from bayes_onesided.evidence.scan import Evidence, with_added
from bayes_onesided.followup import FOLLOW_UP_COEFFICIENTS, FOLLOW_UP_TERMS
from bayes_onesided.inference.posterior import Run
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.spec import Specification

_MODEL_TERMS = {"row", "evidence", "approved", "outcome", *FOLLOW_UP_TERMS, *FOLLOW_UP_COEFFICIENTS}
_MAX_STANDARD_ERRORS = (
    5.0  # standard errors, within which draws of γ are taken to follow the known evidence
)


@dataclass(frozen=True, eq=False)
class Additions:
    """The user's `model`, or None if it was never built, and their own `terms` in it."""

    model: Any
    terms: tuple[Any, ...]

    @classmethod
    def of(cls, spec: Specification, model: Any) -> "Additions":
        """Find the observations, potentials and free variables that the user added."""
        if model is None:
            return cls(None, ())
        ours = {*_MODEL_TERMS, *spec.parameters.variables, "selection", "smooth_scale"}
        terms = (term for term in (*model.basic_RVs, *model.potentials) if term.name not in ours)
        additions = cls(model, tuple(terms))
        if on_follow_up := [
            term.name
            for term in additions.terms
            if additions._variables(term) & {*FOLLOW_UP_COEFFICIENTS}
        ]:
            raise ValueError(
                f"{', '.join(map(repr, on_follow_up))}, which you added to pymc_model, would not "
                "move the answers: they draw the hazards with the bootstrap's weights. Add terms "
                "in γ or in the other coefficients."
            )
        return additions

    def needs_sampling(self, spec: Specification) -> bool:
        """Tell whether the user added more than a curve over γ, if only a derived quantity."""
        derived = self.model.deterministics if self.model is not None else ()
        return bool(self.beyond_a_curve(spec)) or len(derived) > spec.selection_priors.fixed

    def sampled_in(self, trace: xr.DataTree) -> "Additions":
        """Leave out the observations that a trace lacks, which were added after sampling."""
        if "observed_data" not in trace:
            return self
        known = (*self.model.potentials, *self.model.free_RVs) if self.terms else ()
        sampled = (
            t for t in self.terms if t in known or t.name in trace["observed_data"].data_vars
        )
        return replace(self, terms=tuple(sampled))

    def beyond_a_curve(self, spec: Specification) -> list[str]:
        """Name the terms that are not functions of a single γ alone."""
        alone = set() if spec.strata or spec.selection_priors.fixed else {"selection"}
        return [term.name for term in self.terms if not self._variables(term) <= alone]

    def curve(self, spec: Specification) -> AddedEvidence:
        """Return the terms' log density along γ, if they involve nothing else."""
        import pytensor
        from pymc.model.transform.conditioning import remove_value_transforms

        model = remove_value_transforms(self.model)
        logp = model.logp([model[term.name] for term in self.terms])
        value = model.rvs_to_values[model["selection"]]
        at = pytensor.function([value], logp, mode="FAST_COMPILE", on_unused_input="ignore")
        grid = np.unique(spec.selection_prior.value(np.linspace(-8, 8, 321)))
        log_density = np.array([at(x) for x in grid])
        near = grid[np.clip(np.nanargmax(log_density) + np.array([-2, 2]), 0, len(grid) - 1)]
        grid = np.union1d(grid, np.linspace(near[0], near[1], 162)[1:-1])
        return _as_evidence(grid, np.array([at(x) for x in grid]))

    def evidence_behind(
        self, spec: Specification, evidence: tuple[Evidence, ...], draws: Draws, run: Run
    ) -> tuple[tuple[Evidence, ...], Run]:
        """Return the evidence that is behind some draws, and name what no curve can stand for."""
        if self.terms and not self.beyond_a_curve(spec):
            evidence, self = with_added(evidence, [self.curve(spec)]), replace(self, terms=())
        on_selection = any("selection" in self._variables(term) for term in self.terms)
        pairs = zip(evidence, draws.selection.T, strict=True)
        implied = [_implied_evidence(group, drawn, certain=on_selection) for group, drawn in pairs]
        coefficients = {
            *spec.parameters.variables,
            "smooth_scale",
            *["selection"] * bool(spec.strata),
        }
        uncarried = (t.name for t in self.terms if self._variables(t) & coefficients)
        return with_added(evidence, implied), replace(run, user_terms=tuple(uncarried))

    def _variables(self, term: Any) -> set[str]:
        """Name the free variables that a term involves, short of their own priors' parents."""
        from pytensor.graph.traversal import ancestors

        free = self.model.free_RVs
        inputs = ancestors([term], blockers=[other for other in free if other is not term])
        return {variable.name for variable in inputs if variable in free}


def _implied_evidence(evidence: Evidence, drawn: Floats, *, certain: bool) -> AddedEvidence | None:
    """Return the curve that turns a posterior into the draws, taking their scores to be normal.

    Unless it is `certain` that something was added, a difference within chance counts as none.
    """
    if evidence.prior.fixed or evidence.find(AddedEvidence):
        return None
    known = evidence.density.belief
    mean, sd = (
        known.to_standard_normal(drawn).mean(),
        max(known.to_standard_normal(drawn).std(), 1e-6),
    )
    if not certain and np.hypot(mean, np.log(sd)) < _MAX_STANDARD_ERRORS / np.sqrt(
        _effective_draws(drawn)
    ):
        return None
    scores = np.union1d(np.linspace(-8, 8, 321), mean + sd * np.linspace(-8, 8, 161))
    grid, first = np.unique(known.value(scores), return_index=True)
    return _as_evidence(grid, ((scores**2 - ((scores - mean) / sd) ** 2) / 2)[first])


def _effective_draws(drawn: Sequence[float] | Floats) -> float:
    from arviz_stats.base import array_stats

    return float(min(len(drawn), array_stats.ess(np.array([drawn]), chain_axis=0, draw_axis=1)))


def _as_evidence(grid: Floats, log_density: Floats) -> AddedEvidence:
    log_density = np.nan_to_num(log_density, nan=-np.inf, neginf=-np.inf)
    return AddedEvidence(
        grid=grid, log_likelihood=np.maximum(log_density - log_density.max(), -1e6)
    )
