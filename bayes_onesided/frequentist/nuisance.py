"""Conditional means by any scikit-learn model, and the tilted means that are built from them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.parallel import spread
from bayes_onesided.errors import DataError

LEAST_PROBABILITY = 0.005
_MOST_EXPONENT = 10.0


@dataclass(frozen=True, eq=False)
class Learner:
    """Regresses on `features`, which are (row, column). A `model` of None is a ridge regression.

    If there is more than one `fold`, each row is predicted by a fit to the other folds.
    """

    model: Any
    features: Floats
    fold: Ints
    weight: Floats | None

    def mean(self, target: Floats, among: Bools) -> Floats:
        """Return E[target | x] for every row, learned `among` some."""
        from sklearn.linear_model import RidgeCV

        if self.model is None:
            return self._predict(RidgeCV(np.logspace(-3, 8, 23)), target, among)
        return self._predict(self.model, target, among)

    def probability(self, event: Floats, among: Bools) -> Floats:
        """Return P(event | x), kept away from 0 and 1."""
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(solver="newton-cholesky") if self.model is None else self.model
        return self._predict(model, event, among).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)

    def _predict(self, model: Any, target: Floats, among: Bools) -> Floats:
        held_out = [self.fold == k for k in range(self.fold.max() + 1)]
        tasks = [
            (
                model,
                self.features,
                target,
                self.weight,
                among if rows.all() else among & ~rows,
                rows,
            )
            for rows in held_out
        ]
        predicted = np.empty(len(target))
        for rows, part in zip(held_out, spread(_fit_predict, tasks), strict=True):
            predicted[rows] = part
        if not np.isfinite(predicted).all():
            raise ValueError(f"The regressor {model!r} predicted values that are not finite.")
        return predicted


def _fit_predict(
    model: Any, features: Floats, target: Floats, weight: Floats | None, train: Bools, test: Bools
) -> Floats:
    from sklearn.base import is_classifier

    from bayes_onesided._util.estimators import fitted

    if not train.any():
        raise DataError("One fold holds all the approved applicants. Use folds=1.")
    if not np.ptp(target[train]):
        return np.full(test.sum(), target[train][0])
    weight = None if weight is None else weight[train]
    model = fitted(model, features[train], target[train], weight, "regressor=")
    if is_classifier(model):
        return model.predict_proba(features[test])[:, 1]
    return np.ravel(model.predict(features[test]))


@dataclass(frozen=True, eq=False)
class PseudoOutcomes:
    """K and M of the law among the approved, by regression, with no density: Scenario II.

    The paper's pseudo-outcomes are sums of exp(tY) and Y·exp(tY), times functions of u. Those
    functions, and exp(t·`mean`), are known given x, so they are taken out before regressing.
    What is left varies over far fewer orders of magnitude.
    """

    learner: Learner
    y: Floats
    approved: Bools
    mean: Floats
    _masses: dict[float, Floats] = field(default_factory=dict)

    def log_mgf(self, tilt: float) -> Floats:
        return tilt * self.mean + np.log(self._mass(tilt))

    def tilted_mean(self, tilt: float) -> Floats:
        residual = self._residual
        moment = self.learner.mean(residual * self._tilted(tilt), self.approved)
        return self.mean + np.clip(moment / self._mass(tilt), residual.min(), residual.max())

    @property
    def _residual(self) -> Floats:
        return self.approved * (self.y - self.mean)

    def _tilted(self, tilt: float) -> Floats:
        return np.exp(np.minimum(tilt * self._residual, _MOST_EXPONENT))

    def _mass(self, tilt: float) -> Floats:
        if tilt not in self._masses:
            # By Jensen's inequality it is at least 1, whatever the regressor says.
            self._masses[tilt] = np.maximum(self.learner.mean(self._tilted(tilt), self.approved), 1)
        return self._masses[tilt]
