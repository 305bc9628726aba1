"""The results gathered, and written through the template."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided import __version__
from bayes_onesided._util.display import tails
from bayes_onesided.diagnostics.leaks import scored_shadows
from bayes_onesided.diagnostics.suite import run_checks
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation import support
from bayes_onesided.evaluation.question import Question
from bayes_onesided.evaluation.strategy import StrategyCurve
from bayes_onesided.evaluation.values import MeanOutcome, PolicyValues
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.learning.held_out import HELD_OUT, IN_SAMPLE
from bayes_onesided.learning.learned import LearnedPolicy
from bayes_onesided.report import sections, verdict
from bayes_onesided.report.blocks import Section, amount, quoted
from bayes_onesided.sensitivity.answers import Study
from bayes_onesided.sensitivity.assumptions import leak_curve, selection_curve
from bayes_onesided.sensitivity.results import Comparison, Curve
from bayes_onesided.specification.description import describe

_CURVE_DRAWS = 400


def write_report(
    posterior: Posterior,
    path: str | PathLike[str],
    *,
    values: PolicyValues | None = None,
    policy: LearnedPolicy | None = None,
    cutoffs: StrategyCurve | None = None,
    sensitivity: Sequence[Comparison] | None = None,
    title: str | None = None,
    prob: float = 0.9,
    executor: Executor | None = None,
) -> Path:
    """Write the page, and return its path."""
    tails(prob)
    target = Path(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {str(target)!r}: its folder does not exist.")
    given: Sequence[Comparison] | None = (
        [sensitivity] if isinstance(sensitivity, Comparison) else sensitivity
    )
    _require_kinds(posterior, values, policy, cutoffs, given or ())

    overall = values and _ungrouped(values, executor)
    question = overall._question if overall else None
    checks = run_checks(posterior, question, executor)
    estimator = values._estimator if values else "debiased"
    asked = Study(posterior, question, estimator, executor=executor)
    studies = _curves(asked) if given is None else given

    found, results, doubts = _results(posterior, overall, policy, prob, executor)
    if values and values is not overall:
        results.append(sections.of_values(values, f"Values by {values._question.by}", prob))
    if policy:
        results.append(sections.of_policy(policy, prob))
    if cutoffs:
        results.append(sections.of_cutoffs(cutoffs, prob))
    tipping = [
        sentence
        for study in studies
        if question
        and isinstance(study, Curve)
        and list(study._draws.indexes.get("policy", [])) == question.names
        for sentence in sections.tipping_sentences(study)
    ]
    table = posterior.spec.table
    page = _render(
        title=f"Approval policy report: {table.roles.outcome}" if title is None else title,
        subtitle=f"{len(table):,} applicants, of whom {table.approved.sum():,} were approved",
        verdict=verdict.qualified(found, checks, doubts),
        tipping=tipping,
        results=results,
        studies=[sections.of_study(study, prob) for study in studies],
        checks=checks,
        pictures=sections.check_pictures(checks),
        assumptions=sections.assumptions(posterior.spec),
        model=describe(posterior.spec)
        | {
            "draws": f"{len(posterior.draws):,}, by {posterior.method}, seed {posterior.seed}",
            "estimator": estimator,
        },
    )
    target.write_text(page, encoding="utf-8")
    return target


def _results(
    posterior: Posterior,
    values: PolicyValues | None,
    policy: LearnedPolicy | None,
    prob: float,
    executor: Executor | None,
) -> tuple[verdict.Verdict, list[Section], list[str]]:
    """Return the verdict at face value, the section behind it, and any doubts about policies."""
    if values:
        doubts = [
            f"The value of {quoted(name)} may be biased: it seems to use something that drove past "
            "approvals and is not among the covariates."
            for name in support.outside_information(values._question, values._totals)
        ]
        if values._estimator == "missing_at_random":
            doubts = ["The values take the rejected to be like the approved who look the same."]
        found = verdict.on_policies(values.summary(prob=prob), _value_draws(values), prob)
        return found, [sections.of_values(values, "Values", prob)], doubts
    table = posterior.spec.table
    mean = MeanOutcome(PolicyValues(posterior, Question.mean(table), "debiased", executor=executor))
    if policy and policy._evidence:
        honest = policy.value.summary(prob=prob).drop(index=IN_SAMPLE)
        honest = honest.rename(index={HELD_OUT: "Learned rule"})
        found = verdict.on_policies(honest, _value_draws(policy.value), prob)
    else:
        found = verdict.on_mean(mean.summary(prob=prob), table.outcome_name, prob)
    return found, [sections.of_mean(mean, prob)], []


def _value_draws(result: Any) -> xr.DataArray:
    return result.idata["posterior"].dataset["value"]


def _ungrouped(values: PolicyValues, executor: Executor | None) -> PolicyValues:
    asked = values._question
    if asked.by is None:
        return values
    ledger = replace(asked.ledger, group=np.zeros_like(asked.ledger.group), groups=1)
    question = Question(asked.names, ledger)
    return PolicyValues(values._posterior, question, values._estimator, executor=executor)


def _curves(study: Study) -> list[Comparison]:
    """Return the curves over γ and, if a shadow is used to learn γ, over its leak."""
    posterior, spec = study.posterior, study.posterior.spec
    fewer = replace(posterior, draws=posterior.draws.thinned(_CURVE_DRAWS), chains=1)
    estimator = "debiased" if study.estimator == "missing_at_random" else study.estimator
    study = replace(study, posterior=fewer, estimator=estimator)
    curves: list[Comparison] = [selection_curve(study)]
    if not spec.selection.fixed and (shadows := scored_shadows(spec)):
        name = spec.priors.leaking_shadow
        curves.append(leak_curve(study, shadow=name if name in shadows else next(iter(shadows))))
    return curves


def _require_kinds(
    posterior: Posterior, values: Any, policy: Any, cutoffs: Any, studies: Sequence[Any]
) -> None:
    for name, given, kind, maker in (
        ("values", values, PolicyValues, "fit.evaluate"),
        ("policy", policy, LearnedPolicy, "fit.learn"),
        ("cutoffs", cutoffs, StrategyCurve, "fit.cutoffs"),
        *(("sensitivity", study, Comparison, "bo.sensitivity") for study in studies),
    ):
        if given is not None and not isinstance(given, kind):
            raise TypeError(f"{name}= takes what {maker} returns, not a {type(given).__name__}.")
    if values is not None and values._posterior is not posterior:
        raise DataError(
            "The values come from another fit, so this fit's checks would not apply to them. "
            "Evaluate the policies with this fit."
        )


def _render(**parts: Any) -> str:
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(**parts, amount=amount, version=__version__)
