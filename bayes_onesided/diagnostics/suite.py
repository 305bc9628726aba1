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
from bayes_onesided.diagnostics.agreement import agreement
from bayes_onesided.diagnostics.assumption import shadow_assumption
from bayes_onesided.diagnostics.computation import sampler, steps
from bayes_onesided.diagnostics.conflict import conflict
from bayes_onesided.diagnostics.direction import direction
from bayes_onesided.diagnostics.groups import silent_groups, unlike_groups
from bayes_onesided.diagnostics.outcome import outcome_fit
from bayes_onesided.diagnostics.overlap import overlap, weights
from bayes_onesided.diagnostics.periods import stability
from bayes_onesided.diagnostics.plausibility import odds_ratio, plausibility
from bayes_onesided.diagnostics.relevance import (
    RESTS_ON_PRIOR,
    prior,
    relevance,
    rests_on_stated_prior,
)
from bayes_onesided.diagnostics.roots import one_root
from bayes_onesided.diagnostics.rules import undeclared
from bayes_onesided.diagnostics.running import young_book
from bayes_onesided.diagnostics.scale import scale_doubts
from bayes_onesided.evaluation.question import Question
from bayes_onesided.families import Gaussian
from bayes_onesided.influence.estimators import InfluenceFunctions

_WORST_FIRST = ("fail", "warn", "ok", "untestable")
_STATED = Doubt(RESTS_ON_PRIOR, mild=True)  # The user made a choice, so it is said only once.


def checks(
    influence: InfluenceFunctions, question: Question | None, estimator: str
) -> dict[str, partial[Check]]:
    """Return each row of `Fit.diagnose`, ready to run. The checks of γ run on each group's."""
    by_group = partial(_worst_group, influence)
    table, timed = influence.spec.table, {}
    if table.period:
        timed["stable approval"] = partial(stability, influence.spec)
    if table.durations:
        timed["young book"] = partial(young_book, influence)
    return {
        "sampler": partial(sampler, influence),
        "debiasing steps": partial(steps, influence, estimator=estimator),
        "shadow relevance": partial(by_group, relevance),
        "prior": partial(by_group, prior),
        "shadow assumption": partial(by_group, shadow_assumption),
        "sources agree": partial(by_group, conflict),
        "direction": partial(by_group, direction),
        "one root": partial(by_group, one_root, question=question),
        "plausibility": partial(plausibility, influence, estimator=estimator),
        "overlap": partial(overlap, influence),
        "undeclared rule": partial(undeclared, influence),
        "weights": partial(by_group, weights),
        "outcome fit": partial(outcome_fit, influence),
        "estimator gap": partial(agreement, influence, question=question),
    } | timed


class Examiner:
    """Runs a fit's checks, and keeps the results that no policy changes. A fit owns one."""

    def __init__(self, influence: InfluenceFunctions) -> None:
        self.influence = influence
        self._doubts: dict[str, tuple[Doubt, ...]] = {}
        self._told = False
        self._found: dict[tuple[str, str | None], Check] = {}

    def check(
        self,
        name: str,
        question: Question | None = None,
        estimator: str = "debiased",
    ) -> Check:
        run = checks(self.influence, question, estimator)[name]
        if run.keywords.get("question"):
            return run()
        if (key := (name, run.keywords.get("estimator"))) not in self._found:
            self._found[key] = run()
        return self._found[key]

    def all(self, question: Question | None) -> dict[str, Check]:
        """Return every check by name. The question must have no groups."""
        self.influence.pseudo_outcome("debiased")
        names = checks(self.influence, question, "debiased")
        return {name: self.check(name, question) for name in names}

    def checked[A: Answer](self, record: A, question: Question | None = None) -> A:
        """Add the doubts about the fit to a record's own, and warn of them all.

        The groups of a `question` are compared in their γ.
        """
        doubts = record.doubts + self.doubts(record.estimator)
        if question and record.estimator != "missing_at_random":
            doubts += tuple(unlike_groups(self.influence, question))
        warn((d for d in doubts if d != _STATED or not self._told), self.influence.spec.words)
        self._told |= _STATED in doubts
        return replace(record, doubts=tuple(dict.fromkeys(doubts)))

    def blended(self, baseline: Any) -> list[Doubt]:
        """Doubt gains over the status quo, if no baseline is given and approval has changed."""
        if baseline is not None or self.influence.spec.table.period is None:
            return []
        found = self.check("stable approval")
        return [] if found.verdict == "ok" else [Doubt(found.advice, mild=True)]

    def doubts(self, estimator: str) -> tuple[Doubt, ...]:
        """Return a doubt for each of the quick checks that fails."""
        young = self.influence.model.hazards and self.check("young book")
        early = (
            [Doubt(young.advice, check="young book")] if young and young.verdict == "fail" else []
        )
        if estimator == "missing_at_random":
            return tuple(early)
        if estimator not in self._doubts:
            self._doubts[estimator] = self._quick(estimator)
        return (*self._doubts[estimator], *early)

    def _quick(self, estimator: str) -> tuple[Doubt, ...]:
        weak = self.check("shadow relevance").verdict == "fail"
        names = ["shadow relevance" if weak else "prior", "shadow assumption", "one root"]
        names += ["plausibility"] * (odds_ratio(self.influence)[1] == "fail")
        found = {
            n: self.check(n, estimator=estimator)
            for n in [*names, "sources agree", "direction", "undeclared rule", "debiasing steps"]
        }
        failed = (Doubt(c.advice, check=n) for n, c in found.items() if c.verdict == "fail")
        stated = [_STATED] * any(map(rests_on_stated_prior, self.influence.evidence))
        stated *= self.check("prior").verdict != "fail"
        return (*failed, *stated, *silent_groups(self.influence), *scale_doubts(self.influence))

    def misfit(self) -> tuple[Doubt, ...]:
        """Return what calls for a refit at once: a wrong default family, or a prior's sign."""
        spec = self.influence.spec
        names = ["outcome fit"] * (spec.family == Gaussian())
        names += ["direction"] * (spec.priors.selection is not None and not spec.selections.fixed)
        return tuple(Doubt(c.advice) for c in map(self.check, names) if c.verdict == "fail")

    def plot(self, name: str, ax: Axes | None) -> Axes:
        from bayes_onesided.plots.checks import PLOTS

        if name not in PLOTS:
            raise ValueError(f"check must be one of {list(PLOTS)}; got {name!r}.")
        if (found := self.check(name)).evidence is None:
            raise ValueError(f"The check {name!r} has nothing to draw for this fit. {found.advice}")
        return PLOTS[name](found.evidence, ax)


def _worst_group(
    influence: InfluenceFunctions, function: Callable[..., Check], **options: object
) -> Check:
    """Return the check of the group that does worst, naming all that do as badly."""
    if (strata := influence.spec.strata) is None:
        return function(influence, influence.evidence[0], **options)
    heard_from = {
        name: function(influence, part, **options)
        for name, part in zip(strata.names, influence.evidence, strict=True)
        if not part.silent
    }
    if not heard_from:
        return Check("", np.nan, "untestable", "Every group is too small to check.")
    worst = min(heard_from.values(), key=lambda check: _WORST_FIRST.index(check.verdict))
    first, *others = (name for name, check in heard_from.items() if check.verdict == worst.verdict)
    also = f" The verdict is the same for {columns.listing(others)}." * bool(others)
    return replace(worst, advice=f"For {strata.column} {first!r}: {worst.advice}{also}")


def as_table(checks: dict[str, Check], words: Wording) -> pd.DataFrame:
    fields = ("figure", "measure", "verdict", "advice")
    table = {field: [getattr(check, field) for check in checks.values()] for field in fields}
    table |= {field: list(map(words.say, table[field])) for field in ("measure", "advice")}
    return Checks(table, index=pd.Index(list(checks), name="check"))
