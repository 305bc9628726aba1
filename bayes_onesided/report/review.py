"""Everything that a report shows, computed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_onesided._util.checks import Answer, Check, Doubt
from bayes_onesided.diagnostics.leaks import scored_shadows
from bayes_onesided.diagnostics.periods import changes
from bayes_onesided.diagnostics.suite import Examiner
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation import values as values_module
from bayes_onesided.evaluation.forecast import Outlook, forecast
from bayes_onesided.evaluation.inputs import STATUS_QUO
from bayes_onesided.evaluation.question import Question
from bayes_onesided.evaluation.selection import Readings, readings
from bayes_onesided.evaluation.strategy import Curves
from bayes_onesided.evaluation.values import Means, Values, evaluate
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.learning.learned import Learned
from bayes_onesided.report.plausible import Stress, stress
from bayes_onesided.report.swaps import Swaps, swaps
from bayes_onesided.sensitivity.answers import Findings, Study
from bayes_onesided.sensitivity.assumptions import leak_curve, selection_curve

TODAY = "today"
_CURVE_DRAWS, _LEAK_POINTS = 120, 4
_BATCH = 1000  # applications, if the user gives no volume


@dataclass(frozen=True, eq=False)
class Review:
    """`overall` is `values` without their groups. There are `means` if there are no values.

    `own` are the doubts about the fit itself. `outlooks` are for one batch, as it is and under
    stress. `changes` are the periods at which approval changed, or None without periods.
    """

    posterior: Posterior
    values: Values | None
    overall: Values | None
    means: Means | None
    policy: Learned | None
    cutoffs: Curves | None
    studies: Sequence[Findings]
    checks: dict[str, Check]
    others: Sequence[Answer]
    readings: Readings
    own: tuple[Doubt, ...]
    swaps: Swaps | None
    stress: Stress | None
    outlooks: list[Outlook]
    changes: Sequence[Any] | None

    def against(self, baseline: str) -> str:
        """Return what the page calls a record's baseline."""
        stable = self.changes is not None and not self.changes
        return TODAY if baseline != STATUS_QUO or stable else "past decisions"

    @property
    def doubts(self) -> list[Doubt]:
        """The doubts of every record, each once."""
        learned = self.policy and self.policy.evidence
        records = (
            self.posterior.spec,
            self.posterior,
            self.values,
            self.means,
            learned,
            self.cutoffs,
            *self.studies,
            *self.others,
        )
        return list(dict.fromkeys([*(d for r in records if r for d in r.doubts), *self.own]))


def periods(review: Review, labels: Sequence[Any], joint: str) -> str:
    """Write some periods. Unless they are dates, the column's name says what they count."""
    table = review.posterior.spec.table
    dated = table.period is not None and table.period.clock.kind == "date"
    return f"{table.roles.period} " * (not dated) + joint.join(map(str, labels))


def review(
    examiner: Examiner,
    values: Values | None,
    policy: Learned | None,
    cutoffs: Curves | None,
    studies: Sequence[Findings] | None,
    others: Sequence[Answer],
    volume: float | None,
    odds: float,
) -> Review:
    """Complete the user's records with the checks and, if they gave no studies, the usual ones.

    The forecast is for `volume` applications, and its stressed case multiplies the `odds`.
    """
    influence, overall, mean = examiner.influence, values, None
    for record in (values, policy and policy.evidence, cutoffs, *(studies or ()), *others):
        if record and record.fit != influence.posterior.fingerprint:
            raise DataError(
                "One of the results comes from another fit, so this fit's checks would not apply "
                "to it. Make it again with this fit."
            )
    table = influence.spec.table
    if values is None:
        mean = values_module.mean(influence, Question.mean(table), "debiased")
    elif values.question.by is not None:
        overall = evaluate(influence, values.question.ungrouped(), values.estimator)
    checks = examiner.all(overall.question if overall else None)
    moved, outlooks = swaps(overall) if overall else None, []
    if overall and moved:
        stresses = dict.fromkeys([1, odds] if np.nansum(moved.bad_rate) else [1])
        outlooks = forecast(overall, volume or _BATCH, list(stresses))
    return Review(
        posterior=influence.posterior,
        values=values,
        overall=overall,
        means=mean,
        policy=policy,
        cutoffs=cutoffs,
        studies=_curves(influence, overall) if studies is None else studies,
        checks=checks,
        others=others,
        readings=readings(influence),
        own=examiner.doubts("debiased") + examiner.misfit(),
        swaps=moved,
        stress=stress(overall, checks) if overall else None,
        outlooks=outlooks,
        changes=None if table.period is None else changes(influence.spec),
    )


def _curves(influence: InfluenceFunctions, values: Values | None) -> list[Findings]:
    """Return the curves over γ and, if a shadow is used to learn γ, over its leak."""
    spec, fewer = influence.spec, Examiner(influence.thinned(_CURVE_DRAWS))
    asked = values.question if values else Question.mean(spec.table)
    study = Study(fewer, asked, values is not None)
    if values and values.estimator != "missing_at_random":
        study = replace(study, estimator=values.estimator)
    if not spec.likelihood.judged or influence.posterior.run.own_terms:
        return []
    curves = [selection_curve(study)]
    if not (spec.selections.fixed or spec.identify == "bound") and (
        shadows := scored_shadows(spec)
    ):
        name = spec.priors.leaking_shadow
        name = name if name in shadows else next(iter(shadows))
        curves.append(leak_curve(study, shadow=name, about=_LEAK_POINTS))
    return curves
