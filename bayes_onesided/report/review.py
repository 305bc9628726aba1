"""Everything that a report shows, computed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.checks import Answer, Check, Doubt, distinct
from bayes_onesided._util.parallel import side_by_side
from bayes_onesided.diagnostics.leaks import standardised_shadows
from bayes_onesided.diagnostics.periods import approval_changes
from bayes_onesided.diagnostics.suite import Examiner
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evaluation import values as values_module
from bayes_onesided.evaluation.cutoffs import PROPOSAL, CutoffDraws
from bayes_onesided.evaluation.forecast import ForecastDraws, forecast
from bayes_onesided.evaluation.limits import Choice
from bayes_onesided.evaluation.selection import SelectionEstimates, selection_estimates
from bayes_onesided.evaluation.values import MeanDraws, ValueDraws, evaluate
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.learning.learned import LearnedPolicyRecord
from bayes_onesided.loans.monitor import MonitorDraws
from bayes_onesided.questions.policies import STATUS_QUO
from bayes_onesided.questions.policy_words import stated_words
from bayes_onesided.questions.question import Question
from bayes_onesided.report.plausible import Stress, stress
from bayes_onesided.report.swaps import Swaps, swaps
from bayes_onesided.report.validation import Drift, default_backtest, drifts, is_backtest
from bayes_onesided.results.policy_values import PolicyValues
from bayes_onesided.sensitivity.answers import Findings, Study
from bayes_onesided.sensitivity.assumptions import leak_curve, selection_curve

TODAY = "today"
# The default studies are coarse, to keep a report quick.
_CURVE_DRAWS, _SELECTION_STEPS, _LEAK_STEPS = 120, 6, 4
_DEFAULT_VOLUME = 1000  # A batch has this many applications if the user gives no volume.


@dataclass(frozen=True, eq=False)
class Review:
    """All that a report shows.

    `overall` is what the recommendation concerns: the `choice` of a cut-off or, failing that, the
    `values` without their groups. Beside a choice, those are the `alternatives`. There are `means`
    only if there is neither. A back-test that could not be made is a sentence.
    `others` are the records given as `include=`. `readings` hold what each source says of γ, and
    `fit_doubts` are the doubts about the fit itself. `stress` has the gains over the plausible
    range of γ. `outlooks` are forecasts for one batch, as it is and with raised odds of going bad.
    `changes` are the periods at which approval changed, or None if the table has no periods.
    """

    posterior: Posterior
    values: ValueDraws | None
    overall: ValueDraws | None
    means: MeanDraws | None
    policy: LearnedPolicyRecord | None
    cutoffs: CutoffDraws | None
    choice: Choice | None
    alternatives: tuple[ValueDraws, Swaps] | None
    backtests: Sequence[MonitorDraws | str]
    drifts: Sequence[Drift]
    studies: Sequence[Findings]
    checks: dict[str, Check]
    others: Sequence[Answer]
    readings: SelectionEstimates
    fit_doubts: tuple[Doubt, ...]
    swaps: Swaps | None
    stress: Stress | None
    outlooks: list[ForecastDraws]
    changes: Sequence[Any] | None

    def summary(self, prob: float) -> pd.DataFrame:
        """Return the summary of `overall`, in which a choice's gain allows for the search."""
        assert self.overall is not None
        table = PolicyValues(self.overall).summary(prob=prob)
        if self.choice:
            optimism = self.choice.optimism
            table.loc[PROPOSAL, "gain_lower"] -= optimism
            table.loc[PROPOSAL, "p_better"] = (self.choice.draws["gain"] > optimism).mean().item()
        return table

    def against(self, baseline: str) -> str:
        """Return what the page calls a record's baseline."""
        stable = self.changes is not None and not self.changes
        return TODAY if baseline != STATUS_QUO or stable else "past decisions"

    @property
    def doubts(self) -> list[Doubt]:
        """The doubts of every record, each once."""
        learned = self.policy and self.policy.assessment
        records = (
            self.posterior.spec,
            self.posterior,
            self.overall if self.choice else None,
            self.values,
            self.means,
            learned,
            self.cutoffs,
            *self.studies,
            *self.others,
        )
        return distinct([*(d for r in records if r for d in r.doubts), *self.fit_doubts])


def periods(review: Review, labels: Sequence[Any], separator: str) -> str:
    """Write some periods. Unless they are dates, the column's name says what they count."""
    table = review.posterior.spec.table
    dated = table.period is not None and table.period.clock.kind == "date"
    return f"{table.roles.period} " * (not dated) + separator.join(map(str, labels))


def review(
    examiner: Examiner,
    values: ValueDraws | None,
    policy: LearnedPolicyRecord | None,
    cutoffs: CutoffDraws | Choice | None,
    studies: Sequence[Findings] | None,
    others: Sequence[Answer],
    volume: float | None,
    odds: float,
) -> Review:
    """Complete the user's records with the checks and, if they gave no studies, the usual ones.

    The forecast is for `volume` applications, and its stressed case multiplies the `odds`.
    """
    influence, overall, mean = examiner.influence, values, None
    for record in (values, policy and policy.assessment, cutoffs, *(studies or ()), *others):
        if record and record.fit != influence.posterior.fingerprint:
            raise DataError(
                "One of the results comes from another fit, so this fit's checks would not apply "
                "to it. Make it again with this fit."
            )
    table, alternatives = influence.spec.table, None
    choice, curve = (cutoffs, cutoffs.curve) if isinstance(cutoffs, Choice) else (None, cutoffs)
    bad = choice.curve.bad if choice else None
    if values and values.question.by is not None:
        overall = evaluate(influence, values.question.ungrouped(), values.estimator)
        overall = replace(overall, doubts=values.doubts)
    if choice:
        alternatives = (overall, swaps(overall, bad)) if overall else None
        overall = _proposal_values(influence, choice)
    elif values is None:
        mean = values_module.mean(influence, Question.mean(table), "debiased")
    backtests = [r for r in others if isinstance(r, MonitorDraws) and is_backtest(r)]
    studies, backtests, (checks, stressed), (swap_sets, outlooks) = side_by_side(
        lambda: _default_studies(influence, overall, mean) if studies is None else studies,
        lambda: backtests or [default_backtest(influence)],
        lambda: _checks_and_stress(examiner, overall),
        lambda: _swaps_and_outlooks(overall, volume or _DEFAULT_VOLUME, odds, bad),
        rows=len(table),
    )
    return Review(
        posterior=influence.posterior,
        values=values,
        overall=overall,
        means=mean,
        policy=policy,
        cutoffs=curve,
        choice=choice,
        alternatives=alternatives,
        backtests=backtests,
        drifts=drifts(influence, curve, others),
        studies=studies,
        checks=checks,
        others=[record for record in others if not is_backtest(record)],
        readings=selection_estimates(influence),
        fit_doubts=examiner.doubts("debiased") + examiner.misfit_doubts(),
        swaps=swap_sets,
        stress=stressed,
        outlooks=outlooks,
        changes=None if table.period is None else approval_changes(influence.spec),
    )


def _checks_and_stress(
    examiner: Examiner, values: ValueDraws | None
) -> tuple[dict[str, Check], Stress | None]:
    """Return the checks, and the gains over the range of γ that they leave plausible."""
    if values is None:
        return examiner.all(None), None
    checks = examiner.all(
        values.question, values.totals if values.estimator == "debiased" else None
    )
    return checks, stress(values, checks)


def _swaps_and_outlooks(
    values: ValueDraws | None, volume: float, odds: float, bad: Any
) -> tuple[Swaps | None, list[ForecastDraws]]:
    """Return the swap sets, and a batch's forecast, which is also stressed if any loan goes bad."""
    if values is None:
        return None, []
    swap_sets = swaps(values, bad)
    stresses = dict.fromkeys([1, odds] if np.nansum(swap_sets.bad_rate) else [1])
    return swap_sets, forecast(values, volume, list(stresses), bad)


def _proposal_values(influence: InfluenceFunctions, choice: Choice) -> ValueDraws:
    """Value a chosen cut-off as `Fit.evaluate` would, with all that its curve was asked with."""
    curve = choice.curve
    question = curve.ladder.question(
        curve.order[choice.position], PROPOSAL, stated_words(choice.policy)
    )
    values = evaluate(influence, question, curve.estimator)
    return replace(values, doubts=(*values.doubts, *curve.doubts))


def _default_studies(
    influence: InfluenceFunctions, values: ValueDraws | None, mean: MeanDraws | None
) -> list[Findings]:
    """Return the curves over γ and, if a shadow is used to learn γ, over its leak."""
    spec, thinned = influence.spec, Examiner(influence.thinned(_CURVE_DRAWS))
    question = values.question if values else Question.mean(spec.table)
    study = Study(thinned, question, values is not None)
    if (answer := values or mean) and answer.estimator != "missing_at_random":
        study = replace(study, estimator=answer.estimator, question_doubts=answer.doubts)
    if not spec.likelihood.judged or influence.posterior.run.user_terms:
        return []
    curves = [selection_curve(study, steps=_SELECTION_STEPS)]
    if not (spec.selection_priors.fixed or spec.identify == "bound") and (
        shadows := standardised_shadows(spec)
    ):
        name = spec.priors.leaking_shadow
        name = name if name in shadows else next(iter(shadows))
        curves.append(leak_curve(study, shadow=name, steps=_LEAK_STEPS))
    return curves
