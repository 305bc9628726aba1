"""All that the estimators derive from a posterior, whatever the policy."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.bootstrap import Bootstrap
from bayes_onesided.influence.draws import (
    approval_draws,
    booking_draws,
    law_deviations,
    scan_scorer,
)
from bayes_onesided.influence.nodes import SHADOW, Approval, Balanced
from bayes_onesided.influence.open_model import OpenModel, fit_open
from bayes_onesided.influence.regression import CHANCE
from bayes_onesided.influence.scan import Density, Scan
from bayes_onesided.influence.scorers import ModelScorer, ScanScorer, Scorer, Some, StratifiedScorer
from bayes_onesided.influence.scores import Book
from bayes_onesided.specification.likelihood import Draws, Features
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.thresholds import Rule, find_rules

ESTIMATORS = ("debiased", "eif", "plugin", "missing_at_random")
FROM_THE_SCAN = ("debiased", "missing_at_random")

_CONTRADICTED = 3.0  # the shadow's t, from which its own terms must be balanced too


class Influence:
    """A fit owns one. Each part is made when it is first needed.

    If groups have a γ each, all that concerns γ belongs to the `strata`, each an `Influence` on
    the rows that are its `members`.
    """

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.spec = posterior, posterior.spec
        self._model: OpenModel | None = None
        self._scan: Scan | None = None
        self._scorers: dict[str, Scorer] = {}
        self.members: slice | Ints = slice(None)
        self._strata: list[Influence] | None = None
        self._stratum: int | None = None

    def under(
        self, priors: Priors, *, power: float = 1.0, bound: bool | None = None
    ) -> "Influence":
        """Return the same fit under other priors on γ and δ, for estimators `FROM_THE_SCAN`.

        `power` tempers the evidence on γ, and `bound` reads the shadow as a bound, or does not.
        """
        spec, model = self.spec.with_priors(priors), self.model
        other = self._like(replace(self.posterior, spec=spec, progressbar=False))
        other.bootstrap, other.deviations = self.bootstrap, self.deviations
        other.rules, leak = self.rules, spec.rows.leak
        other._model = replace(model, rows=replace(model.rows, leak=leak[self.members]))
        if self.grouped:
            other._strata = [
                part.under(replace(priors, selection=own), power=power, bound=bound)
                for part, own in zip(self.strata, spec.own_priors, strict=True)
            ]
            return other
        scan = self.scan
        bound = scan.bound if bound is None else bound
        form = Approval.under(model, spec.leak, bound)
        # The shadow's own statistic is the same whether or not its terms are balanced for ψ.
        plain = replace(form, shadows=scan.form.shadows) if scan.sources == [SHADOW] else form
        same = plain == scan.form and np.array_equal(other._model.rows.leak, model.rows.leak)
        scan = replace(scan, model=other._model, form=form, bound=bound, power=power)
        other._scan = (scan if same else replace(scan, nodes=())).covering(spec.selection)
        return other

    def thinned(self, most: int) -> "Influence":
        """Return the same fit with at most so many draws."""
        if len(self.posterior.draws) <= most:
            return self
        draws = self.posterior.draws.thinned(most)
        other = self._like(replace(self.posterior, draws=draws, chains=1))
        other._model, other.rules = self.model, self.rules
        if not self.grouped:
            other._scan = self.scan
            return other
        other._strata = [part.thinned(most) for part in self.strata]
        for part in other._strata:
            part.bootstrap, part.deviations = other.bootstrap, other.deviations
        return other

    @property
    def grouped(self) -> bool:
        """Tell whether this is a whole fit whose groups have a γ each."""
        return bool(self.spec.strata) and self._stratum is None

    @property
    def strata(self) -> list["Influence"]:
        """One for each γ, so just this one unless it is `grouped`."""
        if not self.grouped:
            return [self]
        if self._strata is None:
            self._strata = [self._part(i, own) for i, own in enumerate(self.spec.own_priors)]
        return self._strata

    def _part(self, stratum: int, prior: Any) -> "Influence":
        spec = self.spec.with_priors(replace(self.spec.priors, selection=prior))
        part = Influence(replace(self.posterior, spec=spec))
        part.members, part._stratum = np.flatnonzero(self.spec.rows.stratum == stratum), stratum
        part._model, part.rules = self.model.of_stratum(stratum), self.rules
        part.bootstrap, part.deviations = self.bootstrap, self.deviations
        return part

    def _like(self, posterior: Posterior) -> "Influence":
        other = Influence(posterior)
        other.members, other._stratum = self.members, self._stratum
        return other

    def prepare(self, executor: Executor | None = None, *, scan: bool = True) -> None:
        """Fit the open model and make the scan, unless that is done."""
        spec = self.spec
        with single_threaded():
            if self._model is None:
                self._model = fit_open(self.posterior, executor)
            if self.grouped and scan:
                for part in self.strata:
                    part.prepare(executor)
            elif self._scan is None and scan:
                bound = spec.identify == "bound"
                self._scan = Scan(
                    model=self._model,
                    form=Approval.under(self._model, spec.leak, bound),
                    unit=self.unit,
                    bound=bound,
                    added=self.posterior.added,
                ).covering(spec.selection, executor)

    @property
    def unit(self) -> float:
        """The default prior's SD, which is γ's natural scale."""
        return (2 if len(self.spec.table.levels) == 2 else 1) / self.spec.outcome_step

    @property
    def model(self) -> OpenModel:
        self.prepare(scan=False)
        assert self._model is not None
        return self._model

    @property
    def scan(self) -> Scan:
        self.prepare()
        assert self._scan is not None
        return self._scan

    @cached_property
    def density(self) -> Density:
        """The posterior of the γ that answers use."""
        return self.scan.density(self.spec.selection)

    @cached_property
    def selection(self) -> Floats:
        """A γ from `density` for each draw, as (draw, group) if `grouped`."""
        if self.grouped:
            return np.stack([part.selection for part in self.strata], axis=1)
        rng = self.posterior.rng(f"selection{self._stratum or ''}")
        return self.scan.draw(self.spec.selection, self.bootstrap, rng)

    def selection_behind(self, estimator: str) -> Floats:
        """Return the draws of γ that an estimator uses."""
        if estimator in FROM_THE_SCAN:
            return self.selection * (estimator == "debiased")
        own = self.posterior.draws.selection
        return own if self._stratum is None else own[:, self._stratum]

    @property
    def trusts_shadow_alone(self) -> bool:
        """Tell whether a shadow, taken to be sound, is the only evidence on γ."""
        spec = self.spec
        trusted = spec.table.roles.shadow and spec.identify != "bound" and not spec.selections.fixed
        return bool(trusted) and any(p.scan.all_sources == [SHADOW] for p in self.strata)

    @cached_property
    def bounded(self) -> "Influence":
        """The same fit, with the shadow read as a bound."""
        return self.under(self.spec.priors, bound=True)

    @cached_property
    def rules(self) -> list[Rule]:
        """The rules that seem to have decided rows which were not declared automatic."""
        return find_rules(self.spec.table)

    @cached_property
    def bootstrap(self) -> Bootstrap:
        model, rng = self.model, self.posterior.rng("bootstrap")
        count = len(self.posterior.draws)
        return Bootstrap.draw(model.rows.unit, model.rows.weight, count, model.clustered, rng)

    @cached_property
    def deviations(self) -> Floats:
        return law_deviations(self.posterior)

    @property
    def outcome_draws(self) -> Draws:
        """The model's draws with the scan's γ, and the outcome's coefficients that go with it."""
        coef = self.posterior.draws.coef.copy()
        coef[:, : len(self.model.law)] = self.model.law + self.deviations
        return replace(self.posterior.draws, coef=coef, selection=self.selection)

    def whole_process(self) -> Callable[..., tuple[Floats, Floats]] | None:
        """With automatic rows, return what draws any row's mean outcome and chance of approval."""
        if self.spec.rows.judged.all():
            return None
        model, scorer = self.model, self.scorer("debiased")
        parts = scorer.parts if isinstance(scorer, StratifiedScorer) else [cast(ScanScorer, scorer)]
        approval = approval_draws(model, self.bootstrap, self.posterior.rng("process"))

        def drawn(rows: Features, some: Some = slice(None)) -> tuple[Floats, Floats]:
            means = [
                sum(
                    (rows.stratum == i) * link.mean(d.take(some).linear(rows))
                    for i, d in enumerate(each)
                )
                for link, *each in zip(model.links, *(p.automatic for p in parts), strict=True)
            ]
            outcome = model.outcome_terms[0] + np.tensordot(model.outcome_terms[1:], means, 1)
            return outcome, CHANCE.mean(approval.take(some).linear(rows))

        return drawn

    @cached_property
    def form(self) -> Approval:
        """The terms to balance for ψ: the shadows' too, unless they are what sets γ."""
        scan, free = self.scan, self.spec.selection.fixed or self.scan.bound
        if SHADOW in scan.sources and not free:
            t = scan.statistics(self.density.middles)[0][:, scan.sources.index(SHADOW)]
            free = bool(self.density.mass @ np.abs(t) > _CONTRADICTED)
        return replace(scan.form, shadows=free)

    def balanced(self, selection: float, *, shadows: bool = False) -> Balanced:
        return Balanced(self.model, Approval.under(self.model, self.spec.leak, shadows), selection)

    def point(self, selection: Any, *, shadows: bool = False, leak: bool = True) -> Scorer:
        """Return a scorer of one draw at this γ, or at one for each group, with nothing else drawn.

        With `shadows` their terms are balanced in any case, and without `leak` δ is taken to be 0.
        """
        model, rng = self.model, self.posterior.rng("point")
        still = Bootstrap(np.ones((1, int(model.rows.unit.max()) + 1)))
        law, booking = np.zeros((1, len(model.law))), booking_draws(model, still, rng)
        found = []
        for part, at in zip(self.strata, np.broadcast_to(selection, len(self.strata)), strict=True):
            form = Approval.under(model, self.spec.leak, shadows or part.form.shadows)
            form = form if leak else Approval(model.centre, shadows=form.shadows)
            arguments = np.array([at], dtype=float), 1.0, still, law, booking, rng, None
            with single_threaded():
                found.append(scan_scorer(part.model, Book.of(model.rows), form, *arguments))
        return self._joined([scorer.centred() for scorer in found])

    @cached_property
    def at_random(self) -> Scorer:
        """The doubly robust estimate that takes outcomes to be missing at random."""
        return self.point(0.0, shadows=True, leak=False)

    def scorer(self, estimator: str, executor: Executor | None = None) -> Scorer:
        if estimator not in ESTIMATORS:
            raise ValueError(f"estimator must be one of {ESTIMATORS}; got {estimator!r}.")
        if estimator not in self._scorers:
            self.prepare(executor, scan=estimator == "debiased")
            with single_threaded():
                self._scorers[estimator] = self._make_scorer(estimator, executor)
        return self._scorers[estimator]

    def _make_scorer(self, estimator: str, executor: Executor | None) -> Scorer:
        model, draws, rng = self.model, self.posterior.draws, self.posterior.rng("steps")
        booking = booking_draws(model, self.bootstrap, rng)
        if estimator not in FROM_THE_SCAN:
            return ModelScorer(
                likelihood=model.likelihood,
                book=Book.of(model.rows),
                rows=model.rows,
                weights=self.bootstrap.weights,
                selection=draws.selection,
                converged=np.ones(len(draws), dtype=bool),
                booking=booking,
                draws=draws,
                weighted=estimator == "eif",
            )
        found, book = [], Book.of(model.rows)
        for part in self.strata:
            form, selection = Approval(model.centre, shadows=True), np.zeros(len(draws))
            if estimator == "debiased":
                form, selection = part.form, part.selection
            arguments = self.unit, self.bootstrap, self.deviations, booking, rng, executor
            found.append(scan_scorer(part.model, book, form, selection, *arguments))
        return self._joined(found)

    def _joined(self, parts: list[ScanScorer]) -> Scorer:
        return StratifiedScorer.of(parts, self.model.rows) if self.grouped else parts[0]
