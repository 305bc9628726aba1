"""For a skewed positive outcome, does it matter whether selection acts on it or on its log?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import format_figure
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evaluation.totals import mean_totals, per_applicant
from bayes_onesided.families import Gaussian, LogNormal
from bayes_onesided.inference.posterior import Run
from bayes_onesided.inference.sampling import sample
from bayes_onesided.specification.priors import oriented_prior

_MIN_SKEWNESS = 1.0  # With less skew the two scales differ little, so the refit is skipped.
_MATERIAL_SHIFT_SDS = 1.5  # A mean that moves by more posterior SDs nears its interval's end.
_DRAWS = 200  # A median and a rough SD need no more.


def scale_doubts(influence: InfluenceFunctions) -> Iterator[Doubt]:
    """Refit on the other scale, with the same prior per SD, and yield a doubt if the mean moves."""
    spec = influence.spec
    seen, logged = spec.table.outcome[spec.table.funnel.seen], isinstance(spec.family, LogNormal)
    if not isinstance(spec.family, Gaussian | LogNormal) or seen.min() <= 0:
        return
    skewness = np.mean(((seen - seen.mean()) / seen.std()) ** 3)
    if (
        skewness < _MIN_SKEWNESS
        or not spec.likelihood.judged
        or not spec.selection_priors.table.any()
    ):
        return
    (mean, sd), (other_mean, _) = map(
        _mean_outcome_and_sd, (influence.thinned(_DRAWS), _refit_on_other_scale(influence))
    )
    if abs(mean - other_mean) > _MATERIAL_SHIFT_SDS * sd:
        name = spec.table.roles.outcome
        scales = [f"{name!r} itself (Gaussian)", f"the logarithm of {name!r} (LogNormal)"]
        yield Doubt(
            f"The answer depends on the scale on which selection acts. On {scales[logged]}, as "
            f"fitted, the mean is {format_figure(mean)}; on {scales[not logged]} it is "
            f"{format_figure(other_mean)}. On the logarithm, a doubling changes the odds of "
            "approval alike at every level; on the amount, each further unit does. Choose the "
            "family whose "
            "account you believe, or report both.",
            mild=True,
        )


def _refit_on_other_scale(influence: InfluenceFunctions) -> InfluenceFunctions:
    """Refit a Gaussian outcome as LogNormal, or the reverse, by the fast path."""
    spec = influence.spec
    family = Gaussian() if isinstance(spec.family, LogNormal) else LogNormal()
    calibration = family.calibrate(spec.table.outcome[spec.table.funnel.seen])
    priors = replace(spec.priors, coefficients={})
    other_spec = replace(spec, family=family, calibration=calibration, priors=priors)
    factor = spec.outcome_step / other_spec.outcome_step

    def scaled(selection_prior: Any) -> Any:
        return oriented_prior(selection_prior, spec.table).scaled(factor, "rescaled")

    selection_prior = priors.selection
    if selection_prior is not None:
        selection_prior = (
            {k: scaled(v) for k, v in selection_prior.items()}
            if isinstance(selection_prior, dict)
            else scaled(selection_prior)
        )
    run = Run(method="laplace", chains=1, seed=influence.posterior.run.seed, progressbar=False)
    other_spec = other_spec.with_priors(replace(priors, selection=selection_prior))
    return InfluenceFunctions(sample(other_spec, run, _DRAWS))


def _mean_outcome_and_sd(influence: InfluenceFunctions) -> tuple[float, float]:
    """Return the mean outcome's posterior median, and half of its central 68% interval."""
    totals = mean_totals(influence, "debiased")
    low, middle, high = np.quantile(per_applicant(totals)[:, 0, 1], [0.16, 0.5, 0.84])
    return float(middle), float(high - low) / 2
