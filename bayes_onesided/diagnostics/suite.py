"""The checks together: as a table, as plots, and as warnings for those who never ask."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayes_onesided._util.checks import Check
from bayes_onesided._util.display import Checks
from bayes_onesided.diagnostics import computation
from bayes_onesided.diagnostics.agreement import agreement
from bayes_onesided.diagnostics.assumption import shadow_assumption
from bayes_onesided.diagnostics.outcome import outcome_fit
from bayes_onesided.diagnostics.overlap import overlap, weights
from bayes_onesided.diagnostics.plausibility import odds_ratio, plausibility
from bayes_onesided.diagnostics.relevance import prior, relevance
from bayes_onesided.diagnostics.roots import one_root
from bayes_onesided.errors import warn
from bayes_onesided.evaluation.question import Question
from bayes_onesided.families import Gaussian
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.sensitivity.answers import read_question

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def diagnose(
    posterior: Posterior,
    *,
    policies: Any = None,
    payoff: Any = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Return a row for each check."""
    checks = run_checks(posterior, read_question(posterior, policies, payoff), executor)
    fields = ("figure", "measure", "verdict", "advice")
    return Checks(
        {field: [getattr(check, field) for check in checks.values()] for field in fields},
        index=pd.Index(list(checks), name="check"),
    )


def plot_check(posterior: Posterior, check: str, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the evidence behind a row of `diagnose`."""
    from bayes_onesided.plots.checks import PLOTS

    if check not in PLOTS:
        raise ValueError(f"check must be one of {list(PLOTS)}; got {check!r}.")
    found = _checks(posterior, None, None)[check]()
    if found.evidence is None:
        raise ValueError(f"The check {check!r} has nothing to draw for this fit. {found.advice}")
    return PLOTS[check](found.evidence, ax)


def run_checks(
    posterior: Posterior, question: Question | None, executor: Executor | None
) -> dict[str, Check]:
    """Return every check by name. The question must have no groups."""
    Influence.of(posterior).scorer("debiased", executor)
    return {name: check() for name, check in _checks(posterior, question, executor).items()}


def warn_cheaply(posterior: Posterior, estimator: str = "debiased") -> None:
    """Give one warning for all the quick checks that fail. Call it after the values are drawn."""
    if estimator == "missing_at_random":
        return
    key = (warn_cheaply.__name__, estimator)
    if key not in posterior.memo:
        learned = relevance(posterior)
        checks = [
            learned if learned.verdict == "fail" else prior(posterior, estimator),
            shadow_assumption(posterior),
            one_root(posterior),
        ]
        if odds_ratio(posterior)[1] == "fail":
            checks.append(plausibility(posterior, estimator))
        checks.append(computation.steps(posterior, estimator))
        posterior.memo[key] = [check.advice for check in checks if check.verdict == "fail"]
    if faults := posterior.memo[key]:
        warn("\n".join([*faults, "See fit.diagnose() for all the checks."]))


def warn_of_misfit(posterior: Posterior) -> None:
    """If the default Gaussian family plainly does not fit, say which family to try."""
    if posterior.spec.family == Gaussian() and outcome_fit(posterior).verdict == "fail":
        warn(outcome_fit(posterior).advice)


def _checks(
    posterior: Posterior, question: Question | None, executor: Executor | None
) -> dict[str, Callable[[], Check]]:
    checks: dict[str, Callable[[Posterior], Check]] = {
        "sampler": computation.sampler,
        "debiasing steps": computation.steps,
        "shadow relevance": relevance,
        "prior": prior,
        "shadow assumption": shadow_assumption,
        "one root": partial(one_root, question=question),
        "plausibility": plausibility,
        "overlap": overlap,
        "weights": weights,
        "outcome fit": outcome_fit,
        "estimator gap": partial(agreement, question=question, executor=executor),
    }
    return {name: partial(check, posterior) for name, check in checks.items()}
