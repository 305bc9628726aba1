"""The four estimators. They read the same draws, and differ only in ψ."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayes_onesided._util.parallel import single_threaded
from bayes_onesided._util.seeds import effective_count
from bayes_onesided.evidence.balance import Approval
from bayes_onesided.evidence.pseudo_values import say_of_cell
from bayes_onesided.inference.bootstrap import Bootstrap
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.draws import draw_pseudo_outcome
from bayes_onesided.influence.pseudo_outcomes import GroupOutcome, JoinedOutcome, PseudoOutcome
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.thresholds import Rule, find_rules

ESTIMATORS = ("debiased", "eif", "plugin", "missing_at_random")


class InfluenceFunctions:
    """Gives ψ for a posterior, by any estimator, and keeps what it has solved for."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.spec, self.model = posterior, posterior.spec, posterior.regressions
        self.evidence, self.bootstrap = posterior.evidence, posterior.bootstrap
        self._parts: dict[str, list[GroupOutcome]] = {}

    def under(self, priors: Priors, *, power: float = 1.0) -> "InfluenceFunctions":
        return InfluenceFunctions(self.posterior.under(priors, power=power))

    def thinned(self, most: int) -> "InfluenceFunctions":
        return (
            self
            if len(self.posterior.draws) <= most
            else InfluenceFunctions(self.posterior.thinned(most))
        )

    @cached_property
    def rules(self) -> list[Rule]:
        """The rules that seem to have decided rows which were not declared automatic."""
        return find_rules(self.spec.table)

    def pseudo_outcome(self, estimator: str) -> PseudoOutcome:
        return self._joined(self.parts(estimator))

    def parts(self, estimator: str) -> list[GroupOutcome]:
        """Return an estimator's pseudo-outcome for each group's rows."""
        if estimator not in ESTIMATORS:
            raise ValueError(f"estimator must be one of {ESTIMATORS}; got {estimator!r}.")
        if estimator == "plugin":
            parts = self.parts("debiased")
            return [replace(part, weighted=False, say=0.0, guarded=False) for part in parts]
        if estimator not in self._parts:
            posterior, form = self.posterior, self.evidence[0].form
            if estimator == "eif":
                form = replace(form, shadows=False)
            elif estimator == "missing_at_random":
                draws = replace(posterior.draws, selection=0 * posterior.draws.selection)
                posterior, form = replace(posterior, draws=draws), self._without_leak
            says = [
                self._say * (estimator == "debiased" and not e.prior.fixed) for e in self.evidence
            ]
            self._parts[estimator] = [
                replace(part, say=say, guarded=estimator != "eif")
                for part, say in zip(self._solve(posterior, form), says, strict=True)
            ]
        return self._parts[estimator]

    def point(self, selection: ArrayLike, form: Approval | None = None) -> PseudoOutcome:
        """Return one draw of ψ at a γ, or at one for each group, with nothing else drawn."""
        at = np.broadcast_to(np.asarray(selection, dtype=float), (1, len(self.evidence)))
        coef = np.r_[self.model.outcome.point, self.model.approval.point][None]
        if self.posterior.run.own_terms:
            coef = self.posterior.draws.mean().coef
        still = Bootstrap(np.ones((1, self.bootstrap.weights.shape[1])))
        one = replace(self.posterior, draws=Draws(coef, np.empty((1, 0)), at), bootstrap=still)
        parts = self._solve(one, form or self.evidence[0].form)
        return self._joined([part.centred() for part in parts])

    @cached_property
    def at_random(self) -> PseudoOutcome:
        """The doubly robust estimate that takes outcomes to be missing at random."""
        return self.point(0.0, self._without_leak)

    @property
    def _say(self) -> float:
        rows = self.model.rows
        cell = rows.seen * (1 - rows.approved) > 0
        weight = rows.weight[cell] / rows.reached[cell]
        if not cell.any():
            return 0.0
        return say_of_cell(effective_count(rows.cluster[cell], weight) * rows.passed[cell].mean())

    @property
    def _without_leak(self) -> Approval:
        return replace(self.evidence[0].form, leak=0.0, leak_sd=0.0)

    def _solve(self, posterior: Posterior, form: Approval) -> list[GroupOutcome]:
        with single_threaded():
            return [draw_pseudo_outcome(posterior, own, form) for own in self.evidence]

    def _joined(self, parts: list[GroupOutcome]) -> PseudoOutcome:
        return JoinedOutcome.of(parts, self.model.rows) if self.spec.strata else parts[0]
