"""The four estimators. They read the same draws, and differ only in ψ."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.memo import memoised
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided._util.seeds import design_effect
from bayes_onesided.estimation.draws import GroupDraws, JoinedDraws, NuisanceDraws
from bayes_onesided.estimation.events import defined_event, level_events
from bayes_onesided.estimation.rare_events import Event, EventNoise
from bayes_onesided.estimation.solve import draw_nuisance
from bayes_onesided.evidence.balance import ApprovalForm
from bayes_onesided.inference.bootstrap import Bootstrap
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.pseudo_outcomes import weight_of_cell
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.thresholds import DetectedRule, find_rules

ESTIMATORS = ("debiased", "eif", "plugin", "missing_at_random")


class InfluenceFunctions:
    """Gives any estimator's `NuisanceDraws` for a posterior, and caches what it has solved for."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.spec, self.model = posterior, posterior.spec, posterior.regressions
        self.evidence, self.bootstrap = posterior.evidence, posterior.bootstrap

    def under(self, priors: Priors, *, power: float = 1.0) -> "InfluenceFunctions":
        return InfluenceFunctions(self.posterior.under(priors, power=power))

    def thinned(self, most: int) -> "InfluenceFunctions":
        return (
            self
            if len(self.posterior.draws) <= most
            else InfluenceFunctions(self.posterior.thinned(most))
        )

    @cached_property
    def rules(self) -> list[DetectedRule]:
        """The rules that seem to have decided rows which were not declared automatic."""
        return find_rules(self.spec.table)

    @memoised
    def draws(self, estimator: str) -> NuisanceDraws:
        return self._joined(self.group_draws(estimator))

    @memoised
    def group_draws(self, estimator: str) -> list[GroupDraws]:
        """Return an estimator's draws for each group that has a γ of its own."""
        if estimator not in ESTIMATORS:
            raise ValueError(f"estimator must be one of {ESTIMATORS}; got {estimator!r}.")
        if estimator == "plugin":
            groups = self.group_draws("debiased")
            return [replace(group, weighted=False, cell_weight=0.0) for group in groups]
        posterior, form = self.posterior, self.evidence[0].form
        if estimator == "eif":
            form = replace(form, shadows=False)
        elif estimator == "missing_at_random":
            draws = replace(posterior.draws, selection=0 * posterior.draws.selection)
            posterior, form = replace(posterior, draws=draws), self._without_leak
        cell_weight = self._cell_weight * (estimator == "debiased")
        return [
            replace(group, cell_weight=0.0 if evidence.prior.fixed else cell_weight)
            for group, evidence in zip(self._solve(posterior, form), self.evidence, strict=True)
        ]

    def event_noise(self, estimator: str, event: Floats | None = None) -> list[EventNoise]:
        """Return the allowance for rare events: for the outcome's levels, or a ledger's `event`.

        The paper's estimator and the plug-in have none, and nor has an outcome that is a number.
        """
        if estimator in ("eif", "plugin") or not (self.spec.table.levels or event is not None):
            return []
        if event is not None:
            return self._noise([defined_event(self.draws(estimator), event)])
        return self._level_noise(estimator)

    @memoised
    def _level_noise(self, estimator: str) -> list[EventNoise]:
        return self._noise(level_events(self.spec, self.draws(estimator)))

    def _noise(self, events: Iterable[Event]) -> list[EventNoise]:
        rows, weights, rng = self.model.rows, self.bootstrap.weights, self.posterior.rng("events")
        with single_threaded():
            return [EventNoise.draw(event, rows, weights, rng) for event in events]

    def point_estimate(
        self, selection: ArrayLike, form: ApprovalForm | None = None
    ) -> NuisanceDraws:
        """Return a single draw at a γ, or at one for each group, with all else at its mode."""
        at = np.broadcast_to(np.asarray(selection, dtype=float), (1, len(self.evidence)))
        coef = np.r_[self.model.outcome.point, self.model.approval.point][None]
        if self.posterior.run.user_terms:
            coef = self.posterior.draws.mean().coef
        unit_weights = Bootstrap(np.ones((1, self.bootstrap.weights.shape[1])))
        single_draw = replace(
            self.posterior, draws=Draws(coef, np.empty((1, 0)), at), bootstrap=unit_weights
        )
        groups = self._solve(single_draw, form or self.evidence[0].form)
        return self._joined([group.centred() for group in groups])

    @cached_property
    def missing_at_random(self) -> NuisanceDraws:
        """The doubly robust estimate that takes outcomes to be missing at random."""
        return self.point_estimate(0.0, self._without_leak)

    @property
    def _cell_weight(self) -> float:
        """λ, from the effective number of test loans times the share of their risk passed.

        That number is Kish's for their weights, over the design effect of their clusters.
        """
        rows, slopes = self.model.rows, self.model.outcome_terms[1:]
        if not (cell := rows.seen * (1 - rows.approved) > 0).any():
            return 0.0
        weight, outcome = rows.weight[cell] / rows.cell_chance[cell], slopes @ rows.targets[:, cell]
        residual = weight * (outcome - np.average(outcome, weights=weight))
        loans = weight.sum() ** 2 / (weight @ weight) / design_effect(rows.cluster[cell], residual)
        return weight_of_cell(float(loans * rows.outcomes.risk_passed[cell].mean()))

    @property
    def _without_leak(self) -> ApprovalForm:
        return replace(self.evidence[0].form, leak=0.0, leak_sd=0.0)

    def _solve(self, posterior: Posterior, form: ApprovalForm) -> list[GroupDraws]:
        with single_threaded():
            return [draw_nuisance(posterior, evidence, form) for evidence in self.evidence]

    def _joined(self, groups: list[GroupDraws]) -> NuisanceDraws:
        return JoinedDraws.of(groups, self.model.rows) if self.spec.strata else groups[0]
