"""What a user has added to the PyMC model, and what it says of γ."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.added import AddedEvidence
from bayes_onesided.evidence.scan import Evidence, with_added
from bayes_onesided.followup import FOLLOW_UP_COEFFICIENTS
from bayes_onesided.inference.posterior import Run, labelled_draws
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.spec import Specification

# Draws of γ within this many standard errors are taken to follow the known evidence.
_MAX_STANDARD_ERRORS = 5.0
_RESERVED_NAMES = ("eta", "leak", *FOLLOW_UP_COEFFICIENTS)  # `Fit.idata` fills these in.
_GRID_POINTS = 321, 2561, 20_481  # over the prior of γ, in turn, until the terms allow one of them
_EDGE_BISECTIONS = 24
_FLOOR = -1e6  # The log likelihood that stands for impossible


@dataclass(frozen=True, eq=False)
class Additions:
    """The user's `model`, or None if it was never built, and their own `terms` in it."""

    model: Any
    terms: tuple[Any, ...]

    @classmethod
    def of(cls, spec: Specification, model: Any, built: Collection[str]) -> "Additions":
        """Find the observations, potentials and free variables that the user added.

        `built` names the variables that the model had when it was made. PyMC gives no name twice,
        so any other variable is the user's, whatever it is called.
        """
        if model is None:
            return cls(None, ())
        for variable in (*model.free_RVs, *model.deterministics):
            if variable.name in _RESERVED_NAMES and variable.name not in built:
                raise ValueError(
                    f"You added {variable.name!r} to pymc_model, but fit.idata keeps that name for "
                    "a variable of its own. Give yours another."
                )
        terms = (term for term in (*model.basic_RVs, *model.potentials) if term.name not in built)
        additions = cls(model, tuple(terms))
        additions._refuse_terms_in(
            FOLLOW_UP_COEFFICIENTS,
            "they draw the hazards with the bootstrap's weights. Add terms in γ or in outcome_coef",
        )
        additions._refuse_terms_in(
            ["approval_coef"],
            "they solve for approval again at each γ. State a belief about approval_coef as "
            "bo.Priors(coefficients={'approval_coef[NAME]': pz.Normal(mean, sd)})",
        )
        return additions

    def _refuse_terms_in(self, variables: Collection[str], reason: str) -> None:
        if names := [term.name for term in self.terms if self._variables(term) & {*variables}]:
            raise ValueError(
                f"{', '.join(map(repr, names))}, which you added to pymc_model, would not move the "
                f"answers: {reason}."
            )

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
        log_density = self._compiled()

        def along(grid: Floats) -> Floats:
            return np.array([log_density({"selection": x}) for x in grid])

        for points in _GRID_POINTS:
            grid = np.unique(spec.selection_prior.value(np.linspace(-8, 8, points)))
            if (possible := (values := along(grid)) > -np.inf).any():
                break
        else:
            raise ValueError(
                f"{', '.join(repr(term.name) for term in self.terms)}, which you added to "
                "pymc_model, leaves no value of γ that its prior allows, or too few to find. State "
                "a narrow range as bo.Priors(selection=pz.Uniform(low, high))."
            )
        near = grid[np.clip(values.argmax() + np.array([-2, 2]), 0, len(grid) - 1)]
        finer = [*np.linspace(near[0], near[1], 162)[1:-1]]
        for i in np.flatnonzero(np.diff(possible)):
            left, right = grid[i : i + 2]
            for _ in range(_EDGE_BISECTIONS):
                finer.append(middle := (left + right) / 2)
                as_left = (log_density({"selection": middle}) > -np.inf) == possible[i]
                left, right = (middle, right) if as_left else (left, middle)
        grid, first = np.unique(np.r_[grid, finer], return_index=True)
        return _as_evidence(grid, np.r_[values, along(np.array(finer))][first])

    def on_coefficients(
        self, spec: Specification, draws: Draws, run: Run
    ) -> Callable[[int, Floats], float] | None:
        """Return the log density of the terms in the coefficients, if there are any.

        It takes a draw's position, and coefficients to use in the place of that draw's.
        """
        variables = spec.parameters.variables
        terms = tuple(term for term in self.terms if self._variables(term) & {*variables})
        if not terms:
            return None
        log_density = replace(self, terms=terms)._compiled()
        named = {**labelled_draws(spec, draws, run.chains).data_vars, **run.extras.data_vars}
        drawn = {name: x.to_numpy().reshape(len(draws), *x.shape[2:]) for name, x in named.items()}
        return lambda i, coef: log_density(
            {name: values[i] for name, values in drawn.items()}
            | {name: variable.to_reported(coef) for name, variable in variables.items()}
        )

    def _compiled(self) -> Callable[[Mapping[Any, Any]], float]:
        """Return the terms' log density, as a function of the free variables by name.

        It is compiled as PyMC does it, so a parameter outside its support gives −∞.
        """
        from pymc.model.transform.conditioning import remove_value_transforms
        from pymc.pytensorf import compile as compile_graph

        model = remove_value_transforms(self.model)
        names = sorted(set().union(*map(self._variables, self.terms)))
        inputs = [model.rvs_to_values[model[name]] for name in names]
        logp = model.logp([model[term.name] for term in self.terms])
        compiled = compile_graph(inputs, logp, mode="FAST_COMPILE", on_unused_input="ignore")

        @np.errstate(all="ignore")
        def log_density(values: Mapping[Any, Any]) -> float:
            value = float(compiled(*(values[name] for name in names)))
            return -np.inf if np.isnan(value) else value

        return log_density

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
    """Return a curve whose floor slopes up to its peak, so that a coarser grid still finds that."""
    distance = np.abs(grid - grid[log_density.argmax()]) / np.ptp(grid)
    floor = _FLOOR * (1 + distance)
    return AddedEvidence(
        grid=grid, log_likelihood=np.maximum(log_density - log_density.max(), floor)
    )
