"""The checks together: as a table, as plots, and as doubts for those who never ask."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from inspect import signature
from pkgutil import resolve_name
from typing import Any

import pandas as pd

from bayes_onesided._util.checks import Answer, Check, Checks, Doubt, heard, warn
from bayes_onesided._util.display import Axes
from bayes_onesided.diagnostics.plausibility import odds_ratio
from bayes_onesided.evaluation.question import Question
from bayes_onesided.families import Gaussian
from bayes_onesided.influence.estimators import Influence

# Each row of `Fit.diagnose`, and the function of this folder that makes it.
CHECKS = {
    "sampler": "computation:sampler",
    "debiasing steps": "computation:steps",
    "shadow relevance": "relevance:relevance",
    "prior": "relevance:prior",
    "shadow assumption": "assumption:shadow_assumption",
    "one root": "roots:one_root",
    "plausibility": "plausibility:plausibility",
    "overlap": "overlap:overlap",
    "undeclared rule": "rules:undeclared",
    "weights": "overlap:weights",
    "outcome fit": "outcome:outcome_fit",
    "estimator gap": "agreement:agreement",
}


class Examiner:
    """Runs a fit's checks, and keeps the results that no policy changes. A fit owns one."""

    def __init__(self, influence: Influence) -> None:
        self.influence = influence
        self._doubts: dict[str, tuple[Doubt, ...]] = {}
        self._found: dict[tuple[str, str | None], Check] = {}

    def check(
        self,
        name: str,
        question: Question | None = None,
        estimator: str = "debiased",
        executor: Executor | None = None,
    ) -> Check:
        """Run a check, passing it those of the arguments that it names."""
        function = resolve_name(f"{__package__}.{CHECKS[name]}")
        known: dict[str, Any] = {"question": question, "estimator": estimator, "executor": executor}
        wanted = {k: v for k, v in known.items() if k in signature(function).parameters}
        if wanted.get("question"):
            return function(self.influence, **wanted)
        if (key := (name, wanted.get("estimator"))) not in self._found:
            self._found[key] = function(self.influence, **wanted)
        return self._found[key]

    def all(self, question: Question | None, executor: Executor | None) -> dict[str, Check]:
        """Return every check by name. The question must have no groups."""
        self.influence.scorer("debiased", executor)
        return {name: self.check(name, question, executor=executor) for name in CHECKS}

    def answer[A: Answer](self, compute: Callable[..., A], executor: Executor | None) -> A:
        """Compute a record, add the doubts about the fit and the arguments, and warn of them all.

        `compute` takes the influence and `executor=`. It may be called again, later, with the
        shadow read as a bound.
        """
        record = self.checked(compute(self.influence, executor=executor))
        if record.estimator == "debiased" and self.influence.trusts_shadow_alone:
            return replace(record, reread=partial(_bounded, compute, self.influence))
        return record

    def checked[A: Answer](self, record: A) -> A:
        doubts = (*heard(), *record.doubts, *self.doubts(record.estimator))
        warn(doubts)
        return replace(record, doubts=tuple(dict.fromkeys(doubts)))

    def doubts(self, estimator: str) -> tuple[Doubt, ...]:
        """Return a doubt for each of the quick checks that fails."""
        if estimator == "missing_at_random":
            return ()
        if estimator not in self._doubts:
            self._doubts[estimator] = self._quick(estimator)
        return self._doubts[estimator]

    def _quick(self, estimator: str) -> tuple[Doubt, ...]:
        weak = self.check("shadow relevance").verdict == "fail"
        names = ["shadow relevance" if weak else "prior", "shadow assumption", "one root"]
        names += ["plausibility"] * (odds_ratio(self.influence)[1] == "fail")
        checks = {
            n: self.check(n, estimator=estimator)
            for n in [*names, "undeclared rule", "debiasing steps"]
        }
        return tuple(Doubt(c.advice, check=n) for n, c in checks.items() if c.verdict == "fail")

    def misfit(self) -> tuple[Doubt, ...]:
        """If the default Gaussian family plainly does not fit, say which family to try."""
        if self.influence.spec.family != Gaussian() or self.check("outcome fit").verdict != "fail":
            return ()
        return (Doubt(self.check("outcome fit").advice),)

    def plot(self, name: str, ax: Axes | None) -> Axes:
        from bayes_onesided.plots.checks import PLOTS

        if name not in PLOTS:
            raise ValueError(f"check must be one of {list(PLOTS)}; got {name!r}.")
        if (found := self.check(name)).evidence is None:
            raise ValueError(f"The check {name!r} has nothing to draw for this fit. {found.advice}")
        return PLOTS[name](found.evidence, ax)


def _bounded[A](compute: Callable[..., A], influence: Influence) -> A:
    return compute(influence.bounded, executor=None)


def as_table(checks: dict[str, Check]) -> pd.DataFrame:
    fields = ("figure", "measure", "verdict", "advice")
    return Checks(
        {field: [getattr(check, field) for check in checks.values()] for field in fields},
        index=pd.Index(list(checks), name="check"),
    )
