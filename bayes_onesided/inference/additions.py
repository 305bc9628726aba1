"""What a user has added to the PyMC model, and what it says of γ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.added import Added
from bayes_onesided.evidence.scan import Evidence, with_added
from bayes_onesided.followup.running import CAUSES, COEFFICIENTS
from bayes_onesided.inference.posterior import Run
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.spec import Specification

_OURS = {"row", "evidence", "approved", "outcome", *CAUSES, *COEFFICIENTS}
_CHANCE = 5.0  # standard errors, within which draws of γ are taken to follow the known evidence


@dataclass(frozen=True, eq=False)
class Additions:
    """The user's `model`, or None if it was never built, and their own `terms` in it."""

    model: Any
    terms: tuple[Any, ...]

    @classmethod
    def of(cls, spec: Specification, model: Any) -> "Additions":
        """Find the observations, the potentials, and the variables that lean on the model's."""
        if model is None:
            return cls(None, ())
        ours = {*_OURS, *spec.parameters.variables, "selection", "smooth_scale"}
        terms = (term for term in (*model.basic_RVs, *model.potentials) if term.name not in ours)
        found = cls(model, tuple(terms))
        if tied := [term.name for term in found.terms if found._variables(term) & {*COEFFICIENTS}]:
            raise ValueError(
                f"{', '.join(map(repr, tied))}, which you added to pymc_model, would not move the "
                "answers: they draw the hazards with the bootstrap's weights. Add terms in γ or in "
                "the other coefficients."
            )
        return found

    def needs_sampling(self, spec: Specification) -> bool:
        """Tell whether the user added more than a curve over γ, if only a derived quantity."""
        derived = self.model.deterministics if self.model is not None else ()
        return bool(self.beyond_a_curve(spec)) or len(derived) > spec.selections.fixed

    def sampled_in(self, trace: xr.DataTree) -> "Additions":
        """Leave out the observations that a trace lacks, which were added after sampling."""
        if "observed_data" not in trace:
            return self
        known = (*self.model.potentials, *self.model.free_RVs) if self.terms else ()
        kept = (t for t in self.terms if t in known or t.name in trace["observed_data"].data_vars)
        return replace(self, terms=tuple(kept))

    def beyond_a_curve(self, spec: Specification) -> list[str]:
        """Name the terms that are not functions of a single γ alone."""
        alone = set() if spec.strata or spec.selections.fixed else {"selection"}
        return [term.name for term in self.terms if not self._variables(term) <= alone]

    def curve(self, spec: Specification) -> Added:
        """Return the terms' log density along γ, if they involve nothing else."""
        import pytensor
        from pymc.model.transform.conditioning import remove_value_transforms

        model = remove_value_transforms(self.model)
        logp = model.logp([model[term.name] for term in self.terms])
        value = model.rvs_to_values[model["selection"]]
        at = pytensor.function([value], logp, mode="FAST_COMPILE", on_unused_input="ignore")
        grid = np.unique(spec.selection.value(np.linspace(-8, 8, 321)))
        heights = np.array([at(x) for x in grid])
        near = grid[np.clip(np.nanargmax(heights) + np.array([-2, 2]), 0, len(grid) - 1)]
        grid = np.union1d(grid, np.linspace(near[0], near[1], 162)[1:-1])
        return _added(grid, np.array([at(x) for x in grid]))

    def weighed(
        self, spec: Specification, evidence: tuple[Evidence, ...], draws: Draws, run: Run
    ) -> tuple[tuple[Evidence, ...], Run]:
        """Return the evidence that is behind some draws, and name what no curve can stand for."""
        if self.terms and not self.beyond_a_curve(spec):
            evidence, self = with_added(evidence, [self.curve(spec)]), replace(self, terms=())
        on_selection = any("selection" in self._variables(term) for term in self.terms)
        pairs = zip(evidence, draws.selection.T, strict=True)
        implied = [_implied(own, drawn, certain=on_selection) for own, drawn in pairs]
        coefficients = {
            *spec.parameters.variables,
            "smooth_scale",
            *["selection"] * bool(spec.strata),
        }
        uncarried = (t.name for t in self.terms if self._variables(t) & coefficients)
        return with_added(evidence, implied), replace(run, own_terms=tuple(uncarried))

    def _variables(self, term: Any) -> set[str]:
        """Name the free variables that a term involves, short of their own priors' parents."""
        from pytensor.graph.traversal import ancestors

        free = self.model.free_RVs
        found = ancestors([term], blockers=[other for other in free if other is not term])
        return {variable.name for variable in found if variable in free}


def _implied(evidence: Evidence, drawn: Floats, *, certain: bool) -> Added | None:
    """Return the curve that turns a posterior into the draws, taking their scores to be normal.

    Unless it is `certain` that something was added, a difference within chance counts as none.
    """
    if evidence.prior.fixed or evidence.find(Added):
        return None
    known = evidence.density.belief
    mean, sd = known.score(drawn).mean(), max(known.score(drawn).std(), 1e-6)
    if not certain and np.hypot(mean, np.log(sd)) < _CHANCE / np.sqrt(_effective(drawn)):
        return None
    scores = np.union1d(np.linspace(-8, 8, 321), mean + sd * np.linspace(-8, 8, 161))
    grid, first = np.unique(known.value(scores), return_index=True)
    return _added(grid, ((scores**2 - ((scores - mean) / sd) ** 2) / 2)[first])


def _effective(drawn: Sequence[float] | Floats) -> float:
    from arviz_stats.base import array_stats

    return float(min(len(drawn), array_stats.ess(np.array([drawn]), chain_axis=0, draw_axis=1)))


def _added(grid: Floats, heights: Floats) -> Added:
    heights = np.nan_to_num(heights, nan=-np.inf, neginf=-np.inf)
    return Added(grid=grid, log_likelihood=np.maximum(heights - heights.max(), -1e6))
