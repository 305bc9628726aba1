"""How far the outcome swings between the book's own periods, which one batch will do too."""

import numpy as np

from bayes_onesided._util.arrays import Floats, gram, linear_predictor, weighted_sums
from bayes_onesided.estimation.estimators import InfluenceFunctions

# A long batch is compared with stretches of the book that are as long, but with at least this
# many of them. It is also the fewest degrees of freedom, which keeps the swings' tails finite.
_MIN_STRETCHES = 4


def draw_swings(
    influence: InfluenceFunctions, volume: float, count: int, rng: np.random.Generator
) -> Floats:
    """Return draws of the tilt ε that a batch's own time gives to the law, by exp(ε·y).

    For two levels ε is a shift in the log odds. The periods are joined into K stretches of about
    the batch's `volume`. Each has the mean residual r of its loans, from a regression that knows
    nothing of time, and its sampling variance s². The variance between stretches is that of
    DerSimonian and Laird (1986), and ε has the predictive law of Higgins and others (2009):

        τ² = (Σ u·(r − r̄)² − K + 1) / (Σ u − Σ u²/Σ u),    u = 1/s²
        ε = τ·√(1 + 1/K)·Student(K − 1) / σ²

    σ² is the variance of a loan's residual. Without `period=` there are no swings.
    """
    table, rows, terms = influence.spec.table, influence.model.rows, influence.model.outcome_terms
    if table.period is None:
        return np.zeros(count)
    size = np.bincount(table.period.codes, table.weight)
    wanted = max(round(table.total_weight / volume), _MIN_STRETCHES)
    stretch = np.arange(len(size))
    if wanted < len(size):
        stretch = (wanted * (size.cumsum() - size / 2) / size.sum()).astype(int)
    stretch, weight = stretch[table.period.codes], rows.weight * rows.seen * rows.approved
    timeless = ~influence.spec.designs.covariates.period_columns
    design = [rows.covariates[timeless], rows.shadow, rows.judged[None]]
    outcome, squares = terms[1:] @ rows.targets, gram(design, weight)
    coef = np.linalg.solve(squares + np.eye(len(squares)), weighted_sums(design, weight * outcome))
    residual = outcome - linear_predictor(coef, design)
    total = np.bincount(stretch, weight)
    mean = np.bincount(stretch, weight * residual) / np.maximum(total, 1e-300)
    within = residual - mean[stretch]
    by_cluster = np.bincount(rows.cluster, weight * within)
    # Pooling keeps a stretch with no default from looking exact.
    dispersion = by_cluster @ by_cluster / (weight @ weight)
    present = total > 0
    if (stretches := int(present.sum())) < 2 or not dispersion:
        return np.zeros(count)
    precision = total[present] ** 2 / (dispersion * np.bincount(stretch, weight**2)[present])
    deviation = mean[present] - np.average(mean[present], weights=precision)
    excess = max(0.0, float(precision @ deviation**2) - stretches + 1)
    variance = excess / (precision.sum() - precision @ precision / precision.sum())
    # A running loan's outcome is its chance q, about which it will still vary by q·(1 − q).
    to_come = rows.targets[0] * (1 - rows.targets[0]) if table.durations else 0.0
    scale = np.sqrt(variance * (1 + 1 / stretches)) / np.average(
        within**2 + to_come, weights=weight
    )
    return np.asarray(scale * rng.standard_t(max(stretches - 1, _MIN_STRETCHES), count))
