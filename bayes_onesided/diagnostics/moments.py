"""The moment conditions: the approved, weighted by their odds of rejection, match the rejected.

If the approval model is right, A·o − (1 − A) has mean zero against any function of x.
"""

from dataclasses import replace

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.data.design import Design
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.scan import Evidence


def balanced_subsample(
    evidence: Evidence, selection: float, most_rows: int, rng: np.random.Generator
) -> Balanced:
    """Return the paper's balance at a γ, on all rows or on a random subsample of `most_rows`."""
    balanced = evidence.balanced(selection, shadows=False)
    if len(rows := balanced.model.rows) <= most_rows:
        return balanced
    subsample = rng.choice(len(rows), most_rows, replace=False)
    return replace(balanced, model=replace(balanced.model, rows=rows[np.sort(subsample)]))


@np.errstate(all="ignore")
def imbalance_statistics(balanced: Balanced, functions: Floats, selection_sd: float) -> Floats:
    """Return the z-statistic of the moment condition for each of `functions`, (function, row).

    This is a conditional moment test (Newey, 1985). Let S be each row's efficient score, F the
    functions that the fit has balanced, D the derivatives of −S in the parameters θ, and P the
    precision of their prior, whose mean is θ₀. For a function f,

        a = (F·Dᵀ + P)⁻ᵀ·D·f,    f̃ = f − aᵀF
        z = (Σ f̃·S + aᵀP(θ − θ₀)) / √(Var(Σ f̃·S) + aᵀPa)

    So z allows for b and δ having been fitted, and for γ too unless `selection_sd`, the SD of its
    prior, is 0. A function that the fit has balanced by construction gets NaN.
    """
    rows = balanced.model.rows
    fitted_moments = np.vstack([*balanced.basis, selection_sd * balanced.shadow_direction])
    derivatives = (
        np.vstack([*balanced.basis, selection_sd * (rows.encoded[0] - balanced.anchor_mean)])
        * balanced.information_weight
    )
    precision, from_prior_mean = (
        np.append(balanced.mode.prior_precision, 1),
        np.append(balanced.mode.point - balanced.mode.prior_mean, 0),
    )
    jacobian = fitted_moments @ derivatives.T + np.diag(precision)
    if not np.isfinite(jacobian).all():
        return np.full(len(functions), np.nan)
    projection = np.linalg.solve(jacobian.T, derivatives @ functions.T).T
    residual_functions = functions - projection @ fitted_moments
    contributions = residual_functions * balanced.efficient_score
    total = contributions.sum(axis=1) + projection @ (precision * from_prior_mean)

    # The sample's variance is too small when it lacks the rare large weights, and the model's
    # when the outcome law is wrong. Trust whichever is larger.
    sandwich_variance = np.array(
        [np.sum(np.bincount(rows.cluster, row) ** 2) for row in contributions]
    )
    squared_gap = rows.judged_reject + rows.approval_weight**2 * np.exp(-rows.approval_logit) * (
        1 / balanced.overlap - 1
    )
    model_variances = np.nan_to_num((rows.weight * balanced.overlap) ** 2 * squared_gap, posinf=0)
    variance = np.maximum(sandwich_variance, residual_functions**2 @ model_variances)
    testable = variance > 1e-3 * (functions**2 @ model_variances)
    return np.where(testable, total / np.sqrt(variance + projection**2 @ precision), np.nan)


def linear_columns(design: Design, matrix: Floats, most_columns: int) -> dict[str, Floats]:
    """Return a design's first linear terms and indicators, without intercept or penalised terms."""
    labels = [(label, piece.penalised) for piece in design.pieces for label in piece.labels]
    pairs = list(zip(labels, matrix, strict=True))[int(design.intercept) :]
    return dict([(label, row) for (label, penalised), row in pairs if not penalised][:most_columns])
