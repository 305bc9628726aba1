"""For a skewed positive outcome, does it matter whether selection acts on it or on its log?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import figure
from bayes_onesided.evaluation.question import Question, draw_totals, per_applicant
from bayes_onesided.families import Gaussian, LogNormal
from bayes_onesided.inference.posterior import Run
from bayes_onesided.inference.sampling import sample
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.specification.priors import oriented

_SKEWED = 1.0
_MOVES = 1.5  # posterior SDs
_DRAWS = 200


def scale_doubts(influence: InfluenceFunctions) -> Iterator[Doubt]:
    """Refit on the other scale, with the same prior per SD, and warn if the mean moves."""
    spec = influence.spec
    seen, logged = spec.table.outcome[spec.table.course.seen], isinstance(spec.family, LogNormal)
    if not isinstance(spec.family, Gaussian | LogNormal) or seen.min() <= 0:
        return
    skewness = np.mean(((seen - seen.mean()) / seen.std()) ** 3)
    if skewness < _SKEWED or not spec.likelihood.judged or not spec.selections.table.any():
        return
    (mean, sd), (other_mean, _) = map(_mean, (influence.thinned(_DRAWS), _other_scale(influence)))
    if abs(mean - other_mean) > _MOVES * sd:
        name = spec.table.roles.outcome
        scales = [f"{name!r} itself (Gaussian)", f"the logarithm of {name!r} (LogNormal)"]
        yield Doubt(
            f"The answer depends on the scale on which selection acts. On {scales[logged]}, as "
            f"fitted, the mean is {figure(mean)}; on {scales[not logged]} it is "
            f"{figure(other_mean)}. On the logarithm, a doubling changes the odds of approval "
            f"alike "
            "at every level; on the amount, each further unit does. Choose the family whose "
            "account you believe, or report both.",
            mild=True,
        )


def _other_scale(influence: InfluenceFunctions) -> InfluenceFunctions:
    spec = influence.spec
    family = Gaussian() if isinstance(spec.family, LogNormal) else LogNormal()
    calibration = family.calibrate(spec.table.outcome[spec.table.course.seen])
    priors = replace(spec.priors, coefficients={})
    other = replace(spec, family=family, calibration=calibration, priors=priors)
    factor = spec.outcome_step / other.outcome_step

    def scaled(given: Any) -> Any:
        return oriented(given, spec.table).scaled(factor, "rescaled")

    given = priors.selection
    if given is not None:
        given = (
            {k: scaled(v) for k, v in given.items()} if isinstance(given, dict) else scaled(given)
        )
    run = Run(method="laplace", chains=1, seed=influence.posterior.run.seed, progressbar=False)
    other = other.with_priors(replace(priors, selection=given))
    return InfluenceFunctions(sample(other, run, _DRAWS))


def _mean(influence: InfluenceFunctions) -> tuple[float, float]:
    totals = draw_totals(influence, Question.mean(influence.spec.table).ledger, "debiased")
    low, middle, high = np.quantile(per_applicant(totals.held())[:, 0, 1], [0.16, 0.5, 0.84])
    return float(middle), float(high - low) / 2
