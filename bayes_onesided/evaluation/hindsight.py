"""Signs that a score or a policy was trained on the very outcomes that now judge it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.seeds import shuffle_into_folds
from bayes_onesided.data import columns
from bayes_onesided.estimation.estimators import InfluenceFunctions

_MAX_ROWS, _MIN_ROWS = 20_000, 50
_MIN_CORRELATION = 0.15  # with the seen outcomes, once the model's columns are allowed for
_STANDARD_ERRORS = 4.0
_FOLDS = 3


def hindsight_doubts(
    influence: InfluenceFunctions, names: Sequence[str], values: Sequence[Floats], kind: str
) -> Iterator[Doubt]:
    """Doubt each credit score or policy that predicts the seen outcomes too well.

    `kind` is "score" or "policy". One that beats the model's own prediction may only have found
    a step or an interaction, so it must then also beat trees grown on the model's columns.
    """
    model, rows = influence.model, influence.model.rows
    seen = np.flatnonzero(rows.seen * rows.approved)
    seen = seen[:: 1 + len(seen) // _MAX_ROWS]
    varied = [i for i, value in enumerate(values) if np.ptp(value[seen]) > 0]
    if len(seen) < _MIN_ROWS or not varied:
        return
    ranks = np.array([_ranks(values[i][seen]) for i in varied])
    law, slopes = model.likelihood.law(rows.law_inputs[:, None, seen]), model.outcome_terms[1:]
    mean = slopes @ np.array([m[0] for m in law.tilted_outcomes(np.zeros((1, 1)))])
    outcome, cluster, judged = slopes @ rows.targets[:, seen], rows.cluster[seen], rows.judged[seen]
    quantile = _ranks(mean) / len(seen)
    controls = [np.ones(len(seen)), mean, quantile, quantile**2, quantile**3, judged, judged * mean]
    # The model's own mean is in sample, so what an honest score adds to it points the wrong way.
    direction = _correlation_signs(ranks, outcome, controls[:1], cluster, 0.0)
    if not (direction * _correlation_signs(ranks, outcome, controls, cluster) > 0).any():
        return
    terms = np.vstack([*rows[seen].outcome_terms, judged, mean]).T
    trees = _cross_fitted_trees(terms, outcome, cluster)
    controls += [trees, _ranks(trees)]
    correlated = direction * _correlation_signs(ranks, outcome, controls, cluster) > 0
    if flagged := [
        names[i] for i, is_correlated in zip(varied, correlated, strict=True) if is_correlated
    ]:
        yield Doubt(
            f"The {kind} {columns.listing(flagged)} knows the seen outcomes far better than the "
            "model's columns can explain. If it was trained on this book, these in-sample figures "
            "are too good: score the rows with fit.out_of_fold(). If it draws on columns that the "
            "model lacks, add them to the covariates.",
            tuple(flagged) if kind == "policy" else (),
        )


def _correlation_signs(
    values: Floats,
    outcome: Floats,
    controls: list[Floats],
    cluster: Ints,
    least: float = _MIN_CORRELATION,
) -> Floats:
    """Return the sign of each partial correlation with the outcome, or 0 unless it is clear.

    To be clear it must be significant, and at `least` so large.

    `values` is (candidate, row). The correlation is the mean product of the standardised residuals
    on the `controls`, and its standard error is cluster-robust.
    """
    basis, variables = np.transpose(controls), np.vstack([outcome, values]).T
    basis = basis / (np.abs(basis).max(axis=0) + 1e-300)
    residuals = variables - basis @ np.linalg.lstsq(basis, variables, rcond=1e-8)[0]
    residuals /= residuals.std(axis=0) + 1e-6 * variables.std(axis=0) + 1e-300
    products = (residuals[:, 1:] * residuals[:, :1]).T
    correlation = products.mean(axis=1)
    error = [np.linalg.norm(np.bincount(cluster, p - p.mean())) / len(p) for p in products]
    clear = np.abs(correlation) > np.maximum(least, _STANDARD_ERRORS * np.array(error))
    return np.sign(correlation) * clear


def _ranks(values: Floats) -> Floats:
    return pd.Series(values).rank().to_numpy()


def _cross_fitted_trees(terms: Floats, outcome: Floats, cluster: Ints) -> Floats:
    """Return out-of-fold predictions from boosted trees, with each cluster in one fold."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    unit = np.unique(cluster, return_inverse=True)[1]
    fold, predicted = (
        shuffle_into_folds(unit, _FOLDS, np.random.default_rng(0)),
        np.zeros(len(unit)),
    )
    trees = HistGradientBoostingRegressor(
        learning_rate=0.15, max_iter=40, max_leaf_nodes=12, max_bins=32, early_stopping=False
    )
    for k in np.unique(fold) if unit.max() else ():
        trees.fit(terms[fold != k], outcome[fold != k])
        predicted[fold == k] = trees.predict(terms[fold == k])
    return predicted
