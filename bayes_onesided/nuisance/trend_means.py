"""What the trend regresses, and how each target's mean follows from it."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.regression.links import Link


class MeanModel(NamedTuple):
    """How a mean is regressed on the outcome's terms: its link, and its normal prior.

    `input_derivatives` are those of the link's predictor in each input of the outcome's law.
    """

    link: Link
    prior_mean: Floats
    prior_precision: Floats
    input_derivatives: Floats


class TrendMeans(NamedTuple):
    """A regression for each response, which is a row of `combinations` times (1, *targets).

    With more than two levels, the responses say whether the outcome reaches each level in turn, as
    in a cumulative logit model. A middle level's own chance rises and then falls with risk, so no
    line could carry it beyond an edge. Otherwise the response is the one target.
    """

    combinations: Floats
    models: Sequence[MeanModel]

    def responses(self, targets: Floats) -> Floats:
        """Return (response, row), given (target, row)."""
        if len(targets) == 1:
            return targets
        return self.combinations[:, :1] + self.combinations[:, 1:] @ targets

    def targets(self, linear: Iterable[Floats]) -> list[Floats]:
        """Return each target's mean, given each regression's linear predictor."""
        means = [model.link.mean(x) for model, x in zip(self.models, linear, strict=True)]
        if len(means) == 1:
            return means
        reached = np.stack(list(accumulate(means, np.minimum)), axis=-1) - self.combinations[:, 0]
        return list(np.moveaxis(reached @ np.linalg.inv(self.combinations[:, 1:]).T, -1, 0))


def response_combinations(level_values: Sequence[float]) -> Floats:
    """Return the `combinations` of `TrendMeans`, for an outcome with these levels or with none."""
    if len(level_values) <= 2:
        return np.array([[0.0, 1.0]])
    rank = np.argsort(np.argsort(level_values, kind="stable"))
    reaches = 1.0 * (rank >= np.arange(1, len(rank))[:, None])
    return np.c_[reaches[:, 0], reaches[:, 1:] - reaches[:, :1]]
