"""One question, answered under several settings."""

from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.display import SAMPLE, tree
from bayes_onesided._util.parallel import progress, spread
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError, warn
from bayes_onesided.evaluation.question import Question
from bayes_onesided.evaluation.values import MeanOutcome, PolicyValues
from bayes_onesided.families import LogNormal
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.spec import Specification

AS_FITTED = "as fitted"


class Variant(NamedTuple):
    """A posterior under one setting, and `how` it was reached."""

    posterior: Posterior
    how: str
    pareto_k: float = np.nan


# Takes the fitted posterior and the method of refitting. It must pickle.
type Setting = Callable[[Posterior, str | None], Variant]


@dataclass(frozen=True, eq=False)
class Study:
    """What every setting is asked. A `question` of None stands for the mean outcome."""

    posterior: Posterior
    question: Question | None
    estimator: str = "debiased"
    method: str | None = "laplace"
    executor: Executor | None = None

    @classmethod
    def of(cls, fit: Any, policies: Any, payoff: Any, *options: Any) -> "Study":
        """Read the user's arguments. `options` are the remaining fields."""
        if not isinstance(posterior := getattr(fit, "_posterior", None), Posterior):
            raise TypeError(f"Expected a Fit, made by model.fit(), not a {type(fit).__name__}.")
        return cls(posterior, read_question(posterior, policies, payoff), *options)

    def run(self, dim: str, settings: Mapping[Any, Setting]) -> xr.DataTree:
        """Return the draws under every setting, along a new dimension."""
        label = "Sensitivity" if self.posterior.progressbar else None
        if self.executor is None:
            # One at a time: each fills the cores by itself, and holds a copy of the rows.
            answers = []
            with progress(len(settings), label) as bar:
                for setting in settings.values():
                    answers.append(self.answer(setting))
                    bar.update()
        else:
            # A copy of the posterior has an empty memo, so it is smaller to send.
            light = replace(self, posterior=replace(self.posterior), executor=None)
            tasks = [(setting,) for setting in settings.values()]
            answers = list(spread(light.answer, tasks, self.executor, label=label))
        # Along a dimension of fixed γ, the draws of γ would only repeat its labels.
        answers = [answer.drop_vars(dim, errors="ignore") for answer in answers]
        whole = xr.concat(answers, pd.Index(list(settings), name=dim)).transpose(*SAMPLE, dim, ...)
        troubled = whole["trouble"][whole["trouble"] != ""]
        if troubled.size:
            names = columns.listing(list(troubled[dim].to_numpy()))
            warn(f"In the refits with {dim} = {names}: {troubled[0].item()}.")
        stats = ["converged", "how", "pareto_k"]
        return tree(posterior=whole.drop_vars([*stats, "trouble"]), sample_stats=whole[stats])

    def answer(self, setting: Setting) -> xr.Dataset:
        """Return the draws under one setting, with how they were made."""
        posterior, how, pareto_k = setting(self.posterior, self.method)
        question = self.question or Question.mean(posterior.spec.table)
        values = PolicyValues(posterior, question, self.estimator)
        idata = values.idata if self.question else MeanOutcome(values).idata
        draws = idata["posterior"].to_dataset()
        if self.question is None:
            draws = draws.sel(applicants=["all", "rejected"])
        return draws.assign(
            selection=(SAMPLE, posterior.by_chain(posterior.draws.selection)),
            converged=idata["sample_stats"]["converged"],
            how=how,
            pareto_k=pareto_k,
            trouble=posterior.trouble if posterior.problems and how == "refitted" else "",
        )


def read_question(posterior: Posterior, policies: Any, payoff: Any) -> Question | None:
    """Read the user's policies and payoff. None stands for the mean outcome."""
    if policies is not None:
        return Question.ask(posterior.spec.table, policies, payoff)
    if payoff is not None:
        raise DataError("A payoff needs policies to value, such as policies={'everyone': 1}.")
    return None


def selection_label(spec: Specification) -> str:
    """Return what γ is called on an axis."""
    name = spec.table.outcome_name
    if spec.table.scores == (0, 1):
        return f"γ: effect of {name} on the log odds of approval"
    unit = f"log {name}" if isinstance(spec.family, LogNormal) else name
    return f"γ: log odds of approval per unit of {unit}"


def as_fitted(posterior: Posterior, method: str | None) -> Variant:
    return Variant(posterior, AS_FITTED)


def refitted(spec: Specification, posterior: Posterior, method: str | None) -> Variant:
    return Variant(posterior.refit(spec, method), "refitted")


def refitted_under(priors: Priors, posterior: Posterior, method: str | None) -> Variant:
    return refitted(posterior.spec.with_priors(priors), posterior, method)


def labelled[T](settings: list[tuple[Hashable, T]]) -> dict[str, T]:
    """Return settings under their names as text, which must differ."""
    named = {str(name): setting for name, setting in settings}
    if len(named) < len(settings):
        names = columns.listing([name for name, _ in settings])
        raise DataError(f"Two of the settings {names} have the same name. Rename one.")
    return named
