"""Conditional means by any scikit-learn model, and the tilted means that are built from them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.parallel import parallel_map
from bayes_onesided.errors import DataError

# Fitted probabilities are clipped this far from 0 and 1, so that no inverse weight exceeds 200.
MIN_PROBABILITY = 0.005
# The tilt's exponent is capped, so that one outlying residual cannot dominate a regression.
_MAX_EXPONENT = 10.0


@dataclass(frozen=True, eq=False)
class NuisanceRegression:
    """Regresses any target on `features`, which are (row, column), with cross-fitting.

    `model` is a scikit-learn estimator, or None for ridge or logistic regression. If `fold` has
    more than one value, each row is predicted by a fit to the other folds. `weight` holds any
    sampling weights.
    """

    model: Any
    features: Floats
    fold: Ints
    weight: Floats | None

    def mean(self, target: Floats, among: Bools) -> Floats:
        """Return E[target | x] for every row, fitted to the rows that `among` marks."""
        from sklearn.linear_model import RidgeCV

        if self.model is None:
            return self._predict(RidgeCV(np.logspace(-3, 8, 23)), target, among)
        return self._predict(self.model, target, among)

    def probability(self, event: Floats, among: Bools) -> Floats:
        """Return P(event | x), kept away from 0 and 1."""
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(solver="newton-cholesky") if self.model is None else self.model
        return self._predict(model, event, among).clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)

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
        for rows, fold_predictions in zip(held_out, parallel_map(_fit_predict, tasks), strict=True):
            predicted[rows] = fold_predictions
        if not np.isfinite(predicted).all():
            raise ValueError(f"The regressor {model!r} predicted values that are not finite.")
        return predicted


def _fit_predict(
    model: Any, features: Floats, target: Floats, weight: Floats | None, train: Bools, test: Bools
) -> Floats:
    from sklearn.base import is_classifier

    from bayes_onesided._util.estimators import fit_copy

    if not train.any():
        raise DataError("One fold holds all the approved applicants. Use folds=1.")
    if not np.ptp(target[train]):
        return np.full(test.sum(), target[train][0])
    weight = None if weight is None else weight[train]
    model = fit_copy(model, features[train], target[train], weight, "regressor=")
    if is_classifier(model):
        return model.predict_proba(features[test])[:, 1]
    return np.ravel(model.predict(features[test]))


@dataclass(frozen=True, eq=False)
class RegressionLaw:
    """K and M of the outcome among the approved, by regression and with no density: Scenario II.

        K(t) = t·μ + log E[exp(t·r) | x],    M(t) = μ + E[r·exp(t·r) | x] / E[exp(t·r) | x]

    μ is `mean`, and r = Y − μ. The paper regresses sums of exp(tY) and Y·exp(tY), times functions
    of u. Those functions and exp(t·μ) are known given x, so they are taken out before regressing.
    What is left varies over far fewer orders of magnitude. Every array has a value for each row.
    """

    regression: NuisanceRegression
    y: Floats
    approved: Bools
    mean: Floats
    _mgf_by_tilt: dict[float, Floats] = field(default_factory=dict)

    def log_mgf(self, tilt: float) -> Floats:
        return tilt * self.mean + np.log(self._residual_mgf(tilt))

    def tilted_mean(self, tilt: float) -> Floats:
        residual = self._residual
        moment = self.regression.mean(residual * self._exponential_tilt(tilt), self.approved)
        return self.mean + np.clip(
            moment / self._residual_mgf(tilt), residual.min(), residual.max()
        )

    @property
    def _residual(self) -> Floats:
        return self.approved * (self.y - self.mean)

    def _exponential_tilt(self, tilt: float) -> Floats:
        return np.exp(np.minimum(tilt * self._residual, _MAX_EXPONENT))

    def _residual_mgf(self, tilt: float) -> Floats:
        """Return E[exp(tilt·r) | x], the residual's moment generating function."""
        if tilt not in self._mgf_by_tilt:
            # By Jensen's inequality it is at least 1, whatever the regressor says.
            self._mgf_by_tilt[tilt] = np.maximum(
                self.regression.mean(self._exponential_tilt(tilt), self.approved), 1
            )
        return self._mgf_by_tilt[tilt]
