"""Everything that a report shows, computed."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from bayes_onesided._util.checks import Answer, Check, Doubt
from bayes_onesided.diagnostics.leaks import scored_shadows
from bayes_onesided.diagnostics.suite import Examiner
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.question import Question
from bayes_onesided.evaluation.strategy import Strategy
from bayes_onesided.evaluation.values import Means, Values, evaluate, means
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.learning.learned import Learned
from bayes_onesided.sensitivity.answers import Findings, Study
from bayes_onesided.sensitivity.assumptions import leak_curve, selection_curve

_CURVE_DRAWS = 200


@dataclass(frozen=True, eq=False)
class Review:
    """`overall` is `values` without their groups. There are `means` if there are no values."""

    posterior: Posterior
    values: Values | None
    overall: Values | None
    means: Means | None
    policy: Learned | None
    cutoffs: Strategy | None
    studies: Sequence[Findings]
    checks: dict[str, Check]
    others: Sequence[Answer]

    @property
    def doubts(self) -> list[Doubt]:
        """The doubts of every record, each once."""
        learned = self.policy and self.policy.evidence
        records = (
            self.posterior.spec,
            self.posterior,
            self.values,
            learned,
            self.cutoffs,
            *self.studies,
            *self.others,
        )
        return list(dict.fromkeys(doubt for r in records if r for doubt in r.doubts))


def review(
    examiner: Examiner,
    values: Values | None,
    policy: Learned | None,
    cutoffs: Strategy | None,
    studies: Sequence[Findings] | None,
    others: Sequence[Answer],
    executor: Executor | None,
) -> Review:
    """Complete the user's records with the checks and, if they gave no studies, the usual ones."""
    influence, overall, mean = examiner.influence, values, None
    if values is None:
        mean = means(evaluate(influence, Question.mean(influence.spec.table), executor=executor))
    elif values.fit != influence.posterior.fingerprint:
        raise DataError(
            "The values come from another fit, so this fit's checks would not apply to them. "
            "Evaluate the policies with this fit."
        )
    elif (asked := values.question).by is not None:
        ledger = replace(asked.ledger, group=np.zeros_like(asked.ledger.group), groups=1)
        overall = evaluate(influence, Question(asked.names, ledger), values.estimator, executor)
    checks = examiner.all(overall.question if overall else None, executor)
    if studies is None:
        studies = _curves(influence, overall, executor)
    return Review(
        influence.posterior, values, overall, mean, policy, cutoffs, studies, checks, others
    )


def _curves(
    influence: Influence, values: Values | None, executor: Executor | None
) -> list[Findings]:
    """Return the curves over γ and, if a shadow is used to learn γ, over its leak."""
    spec, fewer = influence.spec, Examiner(influence.thinned(_CURVE_DRAWS))
    study = Study(fewer, values.question if values else None, executor=executor)
    if values and values.estimator != "missing_at_random":
        study = replace(study, estimator=values.estimator)
    curves = [selection_curve(study)]
    if not spec.selection.fixed and (shadows := scored_shadows(spec)):
        name = spec.priors.leaking_shadow
        curves.append(leak_curve(study, shadow=name if name in shadows else next(iter(shadows))))
    return curves
