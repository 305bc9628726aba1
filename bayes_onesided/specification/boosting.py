"""One boosted guess of one target, from the covariates' additive terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit
from threadpoolctl import threadpool_limits

from bayes_onesided._util.arrays import Floats, Ints, blocks
from bayes_onesided._util.seeds import seeded
from bayes_onesided.data.design import Design
from bayes_onesided.errors import DataError
from bayes_onesided.specification import trees
from bayes_onesided.specification.targets import Target, fit_additive

_MOST_FEATURES = 40
_LEAST_CHANCE = 0.005
_LINEAR_SD, _PENALISED_SD, _SHRUNK_SD = 2.5, 0.3, 0.05
_TREES = {
    "max_iter": 50,
    "learning_rate": 0.12,
    "max_depth": 4,
    "min_samples_leaf": 30,
    "l2_regularization": 5.0,
    "early_stopping": False,
    "random_state": 0,
}


@dataclass(frozen=True, eq=False)
class Guesser:
    """An additive fit, and a learner that reads it beside the matrix's `features`.

    The `learner` is a fitted estimator, or the default trees as an array. There is none if the
    target did not vary in training.
    """

    coef: Floats
    features: Ints
    learner: Any
    binary: bool

    def guess(self, matrix: Floats, rows: Ints) -> Floats:
        """Return the additive and the boosted guess for some rows: log odds, if binary."""
        found = np.empty((2, len(rows)))
        with threadpool_limits(1, "openmp"):
            for block in blocks(len(rows), 32_768):
                some = matrix[:, rows[block]]
                found[:, block] = additive = self.coef @ some
                if self.learner is not None:
                    found[1, block] = self._boosted(np.c_[some[self.features].T, additive])
        return found

    def _boosted(self, inputs: Floats) -> Floats:
        if isinstance(self.learner, np.ndarray):
            return trees.total(self.learner, inputs)
        if self.binary and hasattr(self.learner, "decision_function"):
            return np.ravel(self.learner.decision_function(inputs))
        guess = np.ravel(self.learner.predict(inputs))
        if not np.isfinite(guess).all():
            raise DataError("The regressor in boost= predicted NaN or infinity. Use another.")
        return logit(guess.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)) if self.binary else guess


def train(design: Design, matrix: Floats, target: Target, rows: Ints, regressor: Any) -> Guesser:
    """Learn a target on some rows, with the user's `regressor` or else with boosted trees."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    from bayes_onesided._util.estimators import fitted

    sd, readable = prior_sds(design, len(matrix)), []
    for piece in design.pieces:
        readable += [not (piece.penalised and piece.name.startswith("s("))] * len(piece.labels)
    some = matrix[:, rows]
    coef = fit_additive(some, sd, target, rows)[0]
    features = np.flatnonzero(readable)[1:]
    if not target.varies(rows):
        return Guesser(coef, features, None, target.binary)
    if len(features) > _MOST_FEATURES:
        # The lines with the wide prior come first, and then those with the largest effects.
        effect = np.abs(coef[features]) * some[features].std(axis=1)
        order = np.lexsort((-effect, sd[features] < _LINEAR_SD))
        features = np.sort(features[order[:_MOST_FEATURES]])
    if regressor is None:
        kind = HistGradientBoostingClassifier if target.binary else HistGradientBoostingRegressor
        learner = kind(**_TREES)
    else:
        learner = seeded(regressor, lambda: 0)
    inputs = np.c_[some[features].T, coef @ some]
    weight = target.weight[rows] if np.ptp(target.weight[rows]) else None
    # One thread gives the same trees on every machine, and is no slower on so few columns.
    with threadpool_limits(1, "openmp"):
        learner = fitted(learner, inputs, target.values[rows], weight, "boost=")
    if regressor is None:
        learner = trees.as_array(learner)
    return Guesser(coef, features, learner, target.binary)


def prior_sds(design: Design, count: int) -> Floats:
    """Return the ridge's SDs for `count` terms: the design's, and then any plain lines."""
    sd = [
        _SHRUNK_SD if piece.shared else _PENALISED_SD if piece.penalised else _LINEAR_SD
        for piece in design.pieces
        for _ in piece.labels
    ]
    return np.array(sd + [_LINEAR_SD] * (count - len(sd)))


def require_regressor(given: Any) -> None:
    """Refuse anything but an instance of a scikit-learn regressor."""
    if not isinstance(given, type) and hasattr(given, "get_params") and hasattr(given, "predict"):
        from sklearn.base import is_classifier

        if not is_classifier(given):
            return
    raise TypeError(
        "boost must be 'auto', True, False or a scikit-learn regressor, such as "
        f"RandomForestRegressor(min_samples_leaf=30); got {given!r}."
    )
