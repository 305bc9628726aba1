"""One question, answered under several settings."""

from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.checks import Answer, Doubt
from bayes_onesided._util.display import SAMPLE, tree
from bayes_onesided._util.parallel import progress, spread
from bayes_onesided.data import columns
from bayes_onesided.diagnostics.suite import Examiner
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.question import Question, read_question
from bayes_onesided.evaluation.values import Values, evaluate, means
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.specification.description import selection_label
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


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings(Answer):
    """Draws along `dim`. A curve has an axis `label`, and over γ the `fitted` draws of γ."""

    idata: xr.DataTree
    dim: str
    outcome: str
    selection_label: str
    label: str = ""
    fitted: xr.DataArray | None = None
    diagnosis: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class Study:
    """What every setting is asked. A `question` of None stands for the mean outcome."""

    examiner: Examiner
    question: Question | None
    estimator: str = "debiased"
    method: str | None = "laplace"
    executor: Executor | None = None

    @classmethod
    def of(cls, fit: Any, policies: Any, payoff: Any, *options: Any) -> "Study":
        """Read the user's arguments. `options` are the remaining fields."""
        if not isinstance(examiner := getattr(fit, "_examiner", None), Examiner):
            raise TypeError(f"Expected a Fit, made by model.fit(), not a {type(fit).__name__}.")
        table = examiner.influence.spec.table
        return cls(examiner, read_question(table, policies, payoff), *options)

    @property
    def posterior(self) -> Posterior:
        return self.examiner.influence.posterior

    def run(self, dim: str, settings: Mapping[Any, Setting], **more: Any) -> Findings:
        """Return the draws under every setting, along a new dimension."""
        label = self.posterior.bar("Sensitivity")
        if self.executor is None:
            # One at a time: each fills the cores by itself, and holds a copy of the rows.
            answers = []
            with progress(len(settings), label) as bar:
                for setting in settings.values():
                    answers.append(self.answer(setting))
                    bar.update()
        else:
            light = replace(self, examiner=Examiner(Influence(self.posterior)), executor=None)
            tasks = [(setting,) for setting in settings.values()]
            answers = list(spread(light.answer, tasks, self.executor, label=label))
        # Along a dimension of fixed γ, the draws of γ would only repeat its labels.
        answers = [answer.drop_vars(dim, errors="ignore") for answer in answers]
        whole = xr.concat(answers, pd.Index(list(settings), name=dim)).transpose(*SAMPLE, dim, ...)
        troubled = whole["trouble"][whole["trouble"] != ""]
        # A curve is how a user answers the checks, so it repeats only the doubts about policies.
        doubts = self.values(self.examiner.influence).doubts
        doubts += self.examiner.doubts(self.estimator) if AS_FITTED in settings else ()
        if troubled.size:
            names = columns.listing(list(troubled[dim].to_numpy()))
            doubts += (Doubt(f"In the refits with {dim} = {names}: {troubled[0].item()}."),)
        stats = ["converged", "how", "pareto_k"]
        return Findings(
            fit=self.posterior.fingerprint,
            estimator=self.estimator,
            doubts=doubts,
            idata=tree(posterior=whole.drop_vars([*stats, "trouble"]), sample_stats=whole[stats]),
            dim=dim,
            outcome=self.posterior.spec.table.outcome_name,
            selection_label=selection_label(self.posterior.spec),
            **more,
        )

    def values(self, influence: Influence) -> Values:
        question = self.question or Question.mean(influence.spec.table)
        return evaluate(influence, question, self.estimator)

    def answer(self, setting: Setting) -> xr.Dataset:
        """Return the draws under one setting, with how they were made."""
        posterior, how, pareto_k = setting(self.posterior, self.method)
        values = self.values(self.examiner.influence if how == AS_FITTED else Influence(posterior))
        idata = values.idata if self.question else means(values).idata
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
