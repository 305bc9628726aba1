"""A few answers that are saved with a fit, by which loading can tell that its answers have moved.

Loading works out part of the fit again, so a new release can change what an old file says.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayes_onesided import __version__
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import format_figure
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evaluation.totals import mean_totals
from bayes_onesided.evaluation.values import mean_outcomes

_TOLERANCE = 0.01  # in posterior SDs. Rounding on another machine moves an answer by far less.


def reference_answers(influence: InfluenceFunctions) -> dict[str, list[float]]:
    """Return the posterior mean and SD of each γ, and of the mean outcome on each side."""
    _, approved, rejected = mean_outcomes(mean_totals(influence, "debiased"))[:, 0].T
    strata = influence.spec.strata
    names = [f"γ for {name}" for name in strata.names] if strata else ["γ"]
    draws = dict(zip(names, influence.posterior.draws.selection.T, strict=True))
    draws |= {"the approved's mean outcome": approved, "the rejected's mean outcome": rejected}
    return {name: [float(x.mean()), float(x.std())] for name, x in draws.items()}


def attributes(influence: InfluenceFunctions) -> dict[str, str]:
    """Return what a file's header holds for `moved_answers`."""
    return {"package_version": __version__, "answers": json.dumps(reference_answers(influence))}


def moved_answers(
    header: Mapping[Any, Any], influence: InfluenceFunctions, file: str
) -> Iterator[Doubt]:
    """Yield a doubt if a file's answers differ from those that it gave when it was saved."""
    remedy = "The changelog says what was corrected. To keep today's answers, save the fit again."
    if "answers" not in header:
        yield Doubt(
            f"{file} was saved before version 0.4.0, and holds no answers to compare with. Under "
            f"version {__version__} its answers may differ from those that it gave then. {remedy}"
        )
        return
    saved, changes = json.loads(header["answers"]), []
    for name, (mean, sd) in reference_answers(influence).items():
        saved_mean, saved_sd = saved.get(name, (mean, sd))
        tolerance = _TOLERANCE * np.nan_to_num(saved_sd) + 1e-12
        if not np.allclose([mean, sd], [saved_mean, saved_sd], 0, tolerance, equal_nan=True):
            then, now = (
                f"{format_figure(centre)} (SD {format_figure(spread)})"
                for centre, spread in ((saved_mean, saved_sd), (mean, sd))
            )
            changes.append(f"{name} was {then} and is {now}")
    if changes:
        yield Doubt(
            f"The answers of {file} have moved since version {header['package_version']} saved it. "
            f"Under version {__version__}, {'; '.join(changes)}. {remedy}"
        )
