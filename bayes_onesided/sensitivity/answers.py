"""One question, answered under several settings."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.checks import Answer, Doubt, warn
from bayes_onesided._util.display import SAMPLE_DIMS, data_tree, format_figure
from bayes_onesided._util.parallel import CURRENT_EXECUTOR, parallel_map, progress_bar
from bayes_onesided.data import columns
from bayes_onesided.diagnostics.suite import Examiner
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.totals import add_up
from bayes_onesided.evaluation.totals import draw_totals
from bayes_onesided.evaluation.values import (
    evaluate,
    labelled_draws,
    labelled_means,
    mean_outcomes,
)
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.inference.sampling import refit
from bayes_onesided.questions.arguments import Arguments
from bayes_onesided.questions.ledgers import population_of
from bayes_onesided.questions.population.record import Population
from bayes_onesided.questions.question import Question, read_question
from bayes_onesided.specification.description import selection_label
from bayes_onesided.specification.parameters import STRATUM
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.spec import Specification

AS_FITTED = "as fitted"

# In outcome SDs. A smaller rise in the rejects' mean along γ is too slight to warn of.
_RISE_TOLERANCE = 0.005


class Fitted(Protocol):
    """A `bo.Fit`."""

    _examiner: Examiner


class Variant(NamedTuple):
    """A fit under one setting. `how` is "as fitted", "reweighted" or "refitted"."""

    influence: InfluenceFunctions
    how: str


type Setting = Callable[["Study"], Variant]  # It must pickle.


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings(Answer):
    """The record of a study, whose `idata` holds draws along the dimension `dim` of its settings.

    `outcome` and `selection_label` name the outcome and γ in plots. Only a curve has an
    `axis_label`, and only a curve over γ has `fitted_selection`, the fit's own draws of γ.
    `diagnosis` is ArviZ's table for power-scaling. `benchmarks` and the fit's `priors` belong to a
    study of benchmarks.
    """

    idata: xr.DataTree
    dim: str
    outcome: str
    selection_label: str
    axis_label: str = ""
    fitted_selection: xr.DataArray | None = None
    diagnosis: pd.DataFrame | None = None
    benchmarks: xr.Dataset | None = None
    priors: Priors | None = None
    population: Population | None = None


@dataclass(frozen=True, eq=False)
class Study:
    """A fit, and the `question` to answer under every setting.

    Unless it `has_policies`, the question is the mean outcome. `method` says how to refit.
    `question_doubts` are those about the policies, if the question has been answered already.
    """

    examiner: Examiner
    question: Question
    has_policies: bool
    estimator: str = "debiased"
    method: str | None = "laplace"
    question_doubts: tuple[Doubt, ...] | None = None

    @classmethod
    def of(
        cls, fit: Fitted, policies: Any, payoff: Any, baseline: Any, population: Any, *options: Any
    ) -> "Study":
        """Read the user's arguments. `options` are the remaining fields."""
        if not isinstance(examiner := getattr(fit, "_examiner", None), Examiner):
            raise TypeError(f"Expected a Fit, made by model.fit(), not a {type(fit).__name__}.")
        if terms := examiner.influence.posterior.run.user_terms:
            raise DataError(
                f"A study cannot carry {columns.listing(list(terms))}, which you added to "
                "pymc_model, to its other settings. It can carry only terms that are about a "
                "single γ. Build each setting's model, add your terms to it, and fit it."
            )
        arguments = Arguments.of(examiner.influence, population)
        arguments.doubts.extend(
            [] if policies is None else examiner.blended_baseline_doubts(baseline)
        )
        question = read_question(arguments, policies, payoff, baseline)
        return cls(examiner, question or Question.mean(arguments), question is not None, *options)

    @property
    def influence(self) -> InfluenceFunctions:
        return self.examiner.influence

    @property
    def posterior(self) -> Posterior:
        return self.influence.posterior

    def run(self, dim: str, settings: Mapping[Any, Setting], **record_fields: Any) -> Findings:
        """Return the draws under every setting, along a new dimension."""
        label = self.posterior.progress_label("Sensitivity")
        # Users draw a curve in response to the checks, so it repeats only doubts about policies.
        if (doubts := self.question_doubts) is None:
            doubts = evaluate(self.influence, self.question, self.estimator).doubts
        doubts += self.examiner.doubts(self.estimator) if AS_FITTED in settings else ()
        if CURRENT_EXECUTOR.get() is None:
            # One at a time: each fills the cores by itself, and holds a copy of the rows.
            answers = []
            with progress_bar(len(settings), label) as bar:
                for setting in settings.values():
                    answers.append(self.answer(setting))
                    bar.update()
        else:
            tasks = [(setting,) for setting in settings.values()]
            answers = list(parallel_map(self.answer, tasks, label=label))
        # Along a dimension of fixed γ, the draws of γ would only repeat its labels.
        answers = [answer.drop_vars(dim, errors="ignore") for answer in answers]
        draws = xr.concat(answers, pd.Index(list(settings), name=dim)).transpose(
            *SAMPLE_DIMS, dim, ...
        )
        problems = draws["trouble"][draws["trouble"] != ""]
        if problems.size:
            names = columns.listing(list(problems[dim].to_numpy()))
            doubts += (Doubt(f"In the refits with {dim} = {names}: {problems[0].item()}."),)
        if dim == "selection":
            doubts += tuple(self._non_monotone_doubts(draws["rejects"]))
        draws = draws.drop_vars("rejects")
        draws.attrs = {"baseline": self.question.baseline} if self.has_policies else {}
        stats = ["converged", "how"]
        return Findings(
            fit=self.posterior.fingerprint,
            estimator=self.estimator,
            doubts=doubts,
            idata=data_tree(
                posterior=draws.drop_vars([*stats, "trouble"]), sample_stats=draws[stats]
            ),
            dim=dim,
            population=population_of(self.question.ledger),
            outcome=self.posterior.spec.table.outcome_name,
            selection_label=selection_label(self.posterior.spec),
            **record_fields,
        )

    def presented[R](self, result_class: Callable[[Findings], R], findings: Findings) -> R:
        """Warn of a study's doubts, and wrap it for the user."""
        warn(findings.doubts, self.influence.spec.words)
        return result_class(findings)

    def _non_monotone_doubts(self, rejects: xr.DataArray) -> Iterator[Doubt]:
        """Yield a doubt if the rejects' mean outcome rises with γ, when it should only fall."""
        means, table = rejects.to_numpy(), self.influence.spec.table
        rises = np.diff(means) > _RISE_TOLERANCE * np.nanstd(
            table.target_coefficients[1:] @ table.targets
        )
        if rises.any():
            yield Doubt(
                "The curve turns round after γ = "
                f"{format_figure(rejects['selection'][rises.argmax()].item())}: the rejects' mean "
                "outcome should fall as γ rises. A few heavily weighted approvals steer the "
                "estimate there, so rely on the curve only where it falls, or compare with "
                "estimator='plugin'."
            )

    def answer(self, setting: Setting) -> xr.Dataset:
        """Return the draws under one setting, with how they were made."""
        influence, how = setting(self)
        posterior, question, rejected_mean = influence.posterior, self.question, np.nan
        totals = draw_totals(influence, question.ledger, self.estimator)
        idata = labelled_draws(influence, question, self.estimator, totals)
        draws = idata["posterior"].to_dataset()
        if not self.has_policies:
            mean = labelled_means(influence, question, totals.clipped()).sel(
                applicants=["all", "rejected"]
            )
            draws = xr.Dataset({"mean": mean, "selection_debiased": draws["selection_debiased"]})
            rejected_mean = mean.sel(applicants="rejected").mean().item()
        elif influence.spec.selection_priors.fixed and self.estimator == "debiased":
            centre, ledger = (
                influence.draws("debiased").centred(),
                Question.mean(influence.spec.table).ledger,
            )
            rejected_mean = mean_outcomes(add_up(centre, ledger).clipped())[0, 0, -1]
        if STRATUM in draws.dims:  # One figure for γ stands beside the values: the groups' mean.
            draws["selection_debiased"] = draws["selection_debiased"].mean(STRATUM)
            draws = draws.drop_vars(STRATUM)
        return draws.assign(
            selection=draws["selection_debiased"],
            rejects=rejected_mean,
            converged=idata["sample_stats"]["converged"],
            how=how,
            trouble=posterior.run.problem_message
            if posterior.run.problems and how == "refitted"
            else "",
        )


def as_fitted(study: Study) -> Variant:
    return Variant(study.influence, AS_FITTED)


def under_priors(priors: Priors, study: Study) -> Variant:
    """Return the fit under other priors.

    A prior on γ or δ only reweights the scan over γ. A change to any other prior needs a refit.
    """
    spec = study.posterior.spec
    scan_priors = {name: getattr(priors, name) for name in ("selection", "leak", "leaking_shadow")}
    if replace(spec.priors, **scan_priors) == priors:
        return Variant(study.influence.under(priors), "reweighted")
    return refitted(spec.with_priors(priors), study)


def refitted(spec: Specification, study: Study) -> Variant:
    return Variant(InfluenceFunctions(refit(study.posterior, spec, study.method)), "refitted")


def by_name[T](settings: list[tuple[Hashable, T]]) -> dict[str, T]:
    """Return settings under their names as text, which must differ."""
    named = {str(name): setting for name, setting in settings}
    if len(named) < len(settings):
        names = columns.listing([name for name, _ in settings])
        raise DataError(f"Two of the settings {names} have the same name. Rename one.")
    return named
