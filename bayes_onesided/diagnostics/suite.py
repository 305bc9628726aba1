"""The checks together: as a table, as plots, and as doubts for those who never ask."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.checks import Answer, Check, Checks, Doubt, warn
from bayes_onesided._util.display import Axes
from bayes_onesided._util.wording import Wording
from bayes_onesided.data import columns
from bayes_onesided.diagnostics.agreement import estimator_gap
from bayes_onesided.diagnostics.assumption import shadow_assumption
from bayes_onesided.diagnostics.computation import balance_convergence, sampler
from bayes_onesided.diagnostics.conflict import conflict
from bayes_onesided.diagnostics.direction import direction
from bayes_onesided.diagnostics.groups import heterogeneity_doubts, uninformed_group_doubts
from bayes_onesided.diagnostics.instrument import instrument_balance, instrument_strength
from bayes_onesided.diagnostics.outcome import outcome_fit
from bayes_onesided.diagnostics.overlap import overlap, weight_concentration
from bayes_onesided.diagnostics.periods import stability
from bayes_onesided.diagnostics.plausibility import odds_ratio, plausibility
from bayes_onesided.diagnostics.relevance import (
    RESTS_ON_PRIOR,
    prior_influence,
    relevance,
    rests_on_stated_prior,
)
from bayes_onesided.diagnostics.roots import one_root
from bayes_onesided.diagnostics.rules import undeclared_rule
from bayes_onesided.diagnostics.running import young_book
from bayes_onesided.diagnostics.scale import scale_doubts
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import Totals
from bayes_onesided.families import Gaussian
from bayes_onesided.questions.question import Question

_WORST_FIRST = ("fail", "warn", "ok", "untestable")
# The user chose the prior, so this doubt is raised as a warning only once.
_STATED_PRIOR_DOUBT = Doubt(RESTS_ON_PRIOR, mild=True)


def checks(
    influence: InfluenceFunctions,
    question: Question | None,
    estimator: str,
    totals: Totals | None = None,
) -> dict[str, partial[Check]]:
    """Return each row of `Fit.diagnose`, ready to run. A check of γ reports its worst group."""
    by_group = partial(_worst_group, influence)
    table, further_checks = influence.spec.table, {}
    if influence.spec.instrument:
        further_checks["instrument strength"] = partial(instrument_strength, influence)
        further_checks["instrument balance"] = partial(instrument_balance, influence)
    if table.period:
        further_checks["stable approval"] = partial(stability, influence.spec)
    if table.durations:
        further_checks["young book"] = partial(young_book, influence)
    return {
        "sampler": partial(sampler, influence),
        "debiasing steps": partial(balance_convergence, influence, estimator=estimator),
        "shadow relevance": partial(by_group, relevance),
        "prior": partial(by_group, prior_influence),
        "shadow assumption": partial(by_group, shadow_assumption),
        "sources agree": partial(by_group, conflict),
        "direction": partial(by_group, direction),
        "one root": partial(by_group, one_root, question=question),
        "plausibility": partial(plausibility, influence, estimator=estimator),
        "overlap": partial(overlap, influence),
        "undeclared rule": partial(undeclared_rule, influence),
        "weights": partial(by_group, weight_concentration),
        "outcome fit": partial(outcome_fit, influence),
        "estimator gap": partial(estimator_gap, influence, question=question, totals=totals),
    } | further_checks


class Examiner:
    """Runs a fit's checks, and caches the results that depend on no policy. Each fit owns one."""

    def __init__(self, influence: InfluenceFunctions) -> None:
        self.influence = influence
        self._cached_doubts: dict[str, tuple[Doubt, ...]] = {}
        self._warned_of_stated_prior = False
        self._cached_checks: dict[tuple[str, str | None], Check] = {}

    def check(
        self,
        name: str,
        question: Question | None = None,
        estimator: str = "debiased",
    ) -> Check:
        """Return one check by name."""
        return self._result(name, checks(self.influence, question, estimator)[name])

    def all(self, question: Question | None, totals: Totals | None = None) -> dict[str, Check]:
        """Return every check by name.

        The question must have no groups. `totals` are its debiased draws, if the caller has them.
        """
        self.influence.draws("debiased")
        runs = checks(self.influence, question, "debiased", totals)
        return {name: self._result(name, run) for name, run in runs.items()}

    def _result(self, name: str, run: partial[Check]) -> Check:
        if run.keywords.get("question"):
            return run()
        if (key := (name, run.keywords.get("estimator"))) not in self._cached_checks:
            self._cached_checks[key] = run()
        return self._cached_checks[key]

    def with_fit_doubts[A: Answer](self, record: A, question: Question | None = None) -> A:
        """Add the doubts about the fit to a record's own, and warn of them all.

        The groups of a `question` are compared in their γ.
        """
        doubts = record.doubts + self.doubts(record.estimator)
        if question and record.estimator != "missing_at_random":
            doubts += tuple(heterogeneity_doubts(self.influence, question))
        warn(
            (d for d in doubts if d != _STATED_PRIOR_DOUBT or not self._warned_of_stated_prior),
            self.influence.spec.words,
        )
        self._warned_of_stated_prior |= _STATED_PRIOR_DOUBT in doubts
        return replace(record, doubts=tuple(dict.fromkeys(doubts)))

    def blended_baseline_doubts(self, baseline: Any) -> list[Doubt]:
        """Return a doubt if the baseline is the status quo and approval changed over time."""
        if baseline is not None or self.influence.spec.table.period is None:
            return []
        stable_approval = self.check("stable approval")
        return [] if stable_approval.verdict == "ok" else [Doubt(stable_approval.advice, mild=True)]

    def doubts(self, estimator: str) -> tuple[Doubt, ...]:
        """Return a doubt for each of the quick checks that fails."""
        young = self.influence.spec.table.durations and self.check("young book")
        young_doubts = (
            [Doubt(young.advice, check="young book")] if young and young.verdict == "fail" else []
        )
        if estimator == "missing_at_random":
            return tuple(young_doubts)
        if estimator not in self._cached_doubts:
            self._cached_doubts[estimator] = self._quick_doubts(estimator)
        return (*self._cached_doubts[estimator], *young_doubts)

    def _quick_doubts(self, estimator: str) -> tuple[Doubt, ...]:
        weak_shadow = self.check("shadow relevance").verdict == "fail"
        names = ["shadow relevance" if weak_shadow else "prior", "shadow assumption", "one root"]
        names += ["plausibility"] * (odds_ratio(self.influence)[1] == "fail")
        names += ["instrument balance"] * self.influence.spec.instrumented
        results = {
            n: self.check(n, estimator=estimator)
            for n in [*names, "sources agree", "direction", "undeclared rule", "debiasing steps"]
        }
        failed = (Doubt(c.advice, check=n) for n, c in results.items() if c.verdict == "fail")
        stated_prior = [_STATED_PRIOR_DOUBT] * any(
            map(rests_on_stated_prior, self.influence.evidence)
        )
        stated_prior *= self.check("prior").verdict != "fail"
        return (
            *failed,
            *stated_prior,
            *uninformed_group_doubts(self.influence),
            *scale_doubts(self.influence),
        )

    def misfit_doubts(self) -> tuple[Doubt, ...]:
        """Return the doubts that call for a refit: a wrong default family, or a prior's sign."""
        spec = self.influence.spec
        names = ["outcome fit"] * (spec.family == Gaussian())
        names += ["direction"] * (
            spec.priors.selection is not None and not spec.selection_priors.fixed
        )
        return tuple(Doubt(c.advice) for c in map(self.check, names) if c.verdict == "fail")

    def plot(self, name: str, ax: Axes | None) -> Axes:
        from bayes_onesided.plots.checks import PLOTS

        if name not in PLOTS:
            raise ValueError(f"check must be one of {list(PLOTS)}; got {name!r}.")
        if (check := self.check(name)).evidence is None:
            raise ValueError(f"The check {name!r} has nothing to draw for this fit. {check.advice}")
        return PLOTS[name](check.evidence, ax)


def _worst_group(
    influence: InfluenceFunctions, function: Callable[..., Check], **options: object
) -> Check:
    """Return the check of the group that does worst, naming all that do as badly."""
    if (strata := influence.spec.strata) is None:
        return function(influence, influence.evidence[0], **options)
    group_checks = {
        name: function(influence, evidence, **options)
        for name, evidence in zip(strata.names, influence.evidence, strict=True)
        if not evidence.too_few_rows
    }
    if not group_checks:
        return Check("", np.nan, "untestable", "Every group is too small to check.")
    worst = min(group_checks.values(), key=lambda check: _WORST_FIRST.index(check.verdict))
    first, *others = (
        name for name, check in group_checks.items() if check.verdict == worst.verdict
    )
    also = f" The verdict is the same for {columns.listing(others)}." * bool(others)
    return replace(worst, advice=f"For {strata.column} {first!r}: {worst.advice}{also}")


def checks_table(checks: dict[str, Check], words: Wording) -> pd.DataFrame:
    """Return the checks as the table of `Fit.diagnose`, in the fit's wording."""
    fields = ("figure", "measure", "verdict", "advice")
    table = {field: [getattr(check, field) for check in checks.values()] for field in fields}
    table |= {field: list(map(words.reword, table[field])) for field in ("measure", "advice")}
    return Checks(table, index=pd.Index(list(checks), name="check"))
