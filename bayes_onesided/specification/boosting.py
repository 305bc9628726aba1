"""Predicting one target from the covariates by gradient boosting, on top of an additive fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit
from threadpoolctl import threadpool_limits

from bayes_onesided._util.arrays import Floats, Ints, blocks
from bayes_onesided._util.seeds import seeded_copy
from bayes_onesided.data.design import Design
from bayes_onesided.errors import DataError
from bayes_onesided.specification import trees
from bayes_onesided.specification.targets import Target, fit_additive

# The learner reads at most this many columns, besides the additive prediction.
_MAX_FEATURES = 40
# A regressor's probabilities are clipped this far from 0 and 1, so that their log odds are finite.
_MIN_PROBABILITY = 0.005
# The additive fit's prior SDs for plain, penalised and shrunk columns. They are fixed, where the
# model itself learns the last two.
_LINEAR_SD = 2.5
_PENALISED_SD = 0.3
_SHRUNK_SD = 0.05
# Files of format 2 hold no trees and grow them again, so a change here alters their predictions.
_TREE_SETTINGS = {
    "max_iter": 50,
    "learning_rate": 0.12,
    "max_depth": 4,
    "min_samples_leaf": 30,
    "l2_regularization": 5.0,
    "early_stopping": False,
    "random_state": 0,
}


@dataclass(frozen=True, eq=False)
class BoostedModel:
    """An additive ridge regression, and a learner that is stacked on it.

    Attributes
    ----------
    coef
        The additive fit's coefficients, one for each column of the design matrix.
    features
        The matrix columns that the learner reads, besides the additive prediction.
    learner
        The user's fitted regressor, or the default trees as an array. It is None if the target
        did not vary in training.
    binary
        Whether the target is 0 or 1, in which case predictions are log odds.
    """

    coef: Floats
    features: Ints
    learner: Any
    binary: bool

    def predict(self, matrix: Floats, rows: Ints) -> Floats:
        """Return the additive and then the boosted prediction for `rows`, as (2, row)."""
        predictions = np.empty((2, len(rows)))
        with threadpool_limits(1, "openmp"):
            for block in blocks(len(rows), 32_768):
                terms = matrix[:, rows[block]]
                predictions[:, block] = additive = self.coef @ terms
                if self.learner is not None:
                    predictions[1, block] = self._boosted(np.c_[terms[self.features].T, additive])
        return predictions

    def _boosted(self, inputs: Floats) -> Floats:
        if isinstance(self.learner, np.ndarray):
            return trees.predict(self.learner, inputs)
        if self.binary and hasattr(self.learner, "decision_function"):
            return np.ravel(self.learner.decision_function(inputs))
        prediction = np.ravel(self.learner.predict(inputs))
        if not np.isfinite(prediction).all():
            raise DataError("The regressor in boost= predicted NaN or infinity. Use another.")
        return (
            logit(prediction.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
            if self.binary
            else prediction
        )


def train(
    design: Design, matrix: Floats, target: Target, rows: Ints, regressor: Any
) -> BoostedModel:
    """Learn a target on some rows, with the user's `regressor` or else with boosted trees."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    from bayes_onesided._util.estimators import fit_copy

    sd, readable = prior_sds(design, len(matrix)), []
    for piece in design.pieces:
        readable += [not (piece.penalised and piece.name.startswith("s("))] * len(piece.labels)
    terms = matrix[:, rows]
    coef = fit_additive(terms, sd, target, rows)[0]
    features = np.flatnonzero(readable)[1:]
    if not target.varies(rows):
        return BoostedModel(coef, features, None, target.binary)
    if len(features) > _MAX_FEATURES:
        # The lines with the wide prior come first, and then those with the largest effects.
        effect = np.abs(coef[features]) * terms[features].std(axis=1)
        order = np.lexsort((-effect, sd[features] < _LINEAR_SD))
        features = np.sort(features[order[:_MAX_FEATURES]])
    if regressor is None:
        kind = HistGradientBoostingClassifier if target.binary else HistGradientBoostingRegressor
        learner = kind(**_TREE_SETTINGS)
    else:
        learner = seeded_copy(regressor, lambda: 0)
    inputs = np.c_[terms[features].T, coef @ terms]
    weight = target.weight[rows] if np.ptp(target.weight[rows]) else None
    # One thread gives the same trees on every machine, and is no slower on so few columns.
    with threadpool_limits(1, "openmp"):
        learner = fit_copy(learner, inputs, target.values[rows], weight, "boost=")
        if regressor is None:
            learner = trees.as_array(learner, inputs)
    return BoostedModel(coef, features, learner, target.binary)


def prior_sds(design: Design, count: int) -> Floats:
    """Return the ridge's prior SDs for `count` columns. Those beyond the design's are linear."""
    sd = [
        _SHRUNK_SD if piece.shared else _PENALISED_SD if piece.penalised else _LINEAR_SD
        for piece in design.pieces
        for _ in piece.labels
    ]
    return np.array(sd + [_LINEAR_SD] * (count - len(sd)))


def require_regressor(regressor: Any) -> None:
    """Refuse anything but an instance of a scikit-learn regressor."""
    if (
        not isinstance(regressor, type)
        and hasattr(regressor, "get_params")
        and hasattr(regressor, "predict")
    ):
        from sklearn.base import is_classifier

        if not is_classifier(regressor):
            return
    raise TypeError(
        "boost must be 'auto', True, False or a scikit-learn regressor, such as "
        f"RandomForestRegressor(min_samples_leaf=30); got {regressor!r}."
    )
