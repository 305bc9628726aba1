"""Learned columns: cross-fitted boosted trees for whatever a regression's other features miss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.improve.data.log import FOLDS
from bayes_onesided.improve.estimators.products import Response, WorkingFit
from bayes_onesided.improve.estimators.regression import Basis

# On fewer rows than this, trees seldom find anything that curves and products did not.
_MIN_ROWS_FOR_TREES = 500
# A column is kept if it lowers the loss out of fold by this many standard errors.
_MIN_EVIDENCE = 2
# Rough trees learn from one row in so many. An error that falls as n^(−1/3) is then doubled, so
# the change from rough trees to full ones is about the error that remains.
_THINNING = 8
# Trees are added until the loss stops falling on rows that are set aside.
_BOOSTING = {
    "max_iter": 150,
    "learning_rate": 0.15,
    "early_stopping": True,
    "n_iter_no_change": 5,
    "random_state": 0,
}


@dataclass(frozen=True, eq=False)
class BoostedColumns:
    """Cross-fitted trees (Chernozhukov et al., 2018) for the residuals of regressions on a basis.

    They read the raw columns and each regression's linear predictor, so they can follow a step in
    a score. `coefficients` is (response, stratum, feature). `trees` has a list for each column,
    with a model for each fold that never saw that fold's episodes. `rough_trees` are the same, from
    far fewer rows.
    """

    coefficients: Floats
    trees: list[list[Any]]
    rough_trees: list[list[Any]]

    @classmethod
    def fit(
        cls, basis: Basis, raw: Floats, fold: Ints, responses: Sequence[Response]
    ) -> "BoostedColumns | None":
        """Return the columns that help out of fold, or None. `raw` is (row, column).

        Each response is first regressed on the columns that were kept for those before it.
        """
        responses = [r for r in responses if len(r.rows) >= _MIN_ROWS_FOR_TREES]
        if not responses:
            return None
        fits = [WorkingFit.of(basis, response) for response in responses]
        coefficients = np.stack([fit.coefficients for fit in fits])
        inputs = np.column_stack([raw, basis.predict(coefficients).T])
        trees: list[list[Any]] = []
        rough_trees = []
        for response, first_fit in zip(responses, fits, strict=True):
            fit = WorkingFit.of(basis, response) if trees else first_fit
            x, folds = inputs[response.rows], fold[response.rows]
            if models := _helpful_trees(x, folds, fit):
                trees.append(models)
                rough_trees.append([_boost(x, fit, folds != k, _THINNING) for k in range(FOLDS)])
                basis = basis.beside(_predict([models], inputs, fold))
        return cls(coefficients, trees, rough_trees) if trees else None

    def __call__(self, basis: Basis, raw: Floats, fold: Ints | None) -> Floats:
        """Return the columns, as (row, column). Rows without a `fold` get the folds' mean."""
        inputs = np.column_stack([raw, basis.predict(self.coefficients).T])
        return _predict(self.trees, inputs, fold)


def _predict(trees: list[list[Any]], inputs: Floats, fold: Ints | None) -> Floats:
    columns = np.zeros((len(inputs), len(trees)))
    for k in range(FOLDS):
        share = np.full(len(inputs), 1 / FOLDS) if fold is None else 1.0 * (fold == k)
        if (rows := share > 0).any():
            predictions = [models[k].predict(inputs[rows]) for models in trees]
            columns[rows] += share[rows, None] * np.transpose(predictions)
    return columns


def _boost(inputs: Floats, fit: WorkingFit, training: np.ndarray, thinning: int = 1) -> Any:
    """Fit trees to the working residual, on one in `thinning` of the rows marked `training`."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    rows = np.flatnonzero(training)[::thinning]
    weight = (fit.counts * fit.variance)[rows]
    model = HistGradientBoostingRegressor(**_BOOSTING)
    return model.fit(
        inputs[rows], fit.residual[rows], weight / weight.mean() if np.ptp(weight) else None
    )


def _helpful_trees(inputs: Floats, fold: Ints, fit: WorkingFit) -> list[Any]:
    """Return each fold's trees, or none unless they clearly lower the loss out of fold."""
    if not fit.residual.any() or np.bincount(fold, minlength=FOLDS).min() < len(fold) / FOLDS / 2:
        return []
    saving, models = np.zeros(len(fold)), []
    for k in range(FOLDS):
        out = fold == k
        models.append(_boost(inputs, fit, ~out))
        predicted = models[k].predict(inputs[out])
        saving[out] = fit.variance[out] * predicted * (2 * fit.residual[out] - predicted)
        if fit.counts @ saving <= 0:
            return []
    return models if fit.counts @ saving > _MIN_EVIDENCE * np.sqrt(fit.counts @ saving**2) else []
