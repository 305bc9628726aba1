"""Whether the approved, weighted by their odds of rejection, stand in for the rejected.

If the approval model is right, A·o − (1 − A) has mean zero against any function of x.
"""

from dataclasses import replace

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.data.design import Design
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.scan import Evidence


def balanced_sample(
    evidence: Evidence, selection: float, most: int, rng: np.random.Generator
) -> Balanced:
    """Return the paper's balance at a γ, on all rows or on a random `most` of them."""
    whole = evidence.balanced(selection, shadows=False)
    if len(rows := whole.model.rows) <= most:
        return whole
    chosen = rng.choice(len(rows), most, replace=False)
    return replace(whole, model=replace(whole.model, rows=rows[np.sort(chosen)]))


@np.errstate(all="ignore")
def imbalance(at: Balanced, functions: Floats, selection_sd: float) -> Floats:
    """Return the imbalance in each of `functions`, (function, row), in standard errors.

    The errors allow for b and δ having been fitted, and for γ too unless the SD of its prior is
    0. A function that fitting has balanced by construction gets NaN.
    """
    rows = at.model.rows
    fitted = np.vstack([*at.basis, selection_sd * at.direction])
    moved = np.vstack([*at.basis, selection_sd * (rows.encoded[0] - at.anchor_mean)]) * at.curvature
    precision, position = (
        np.append(at.peak.precision, 1),
        np.append(at.peak.point - at.peak.mean, 0),
    )
    jacobian = fitted @ moved.T + np.diag(precision)
    if not np.isfinite(jacobian).all():
        return np.full(len(functions), np.nan)
    through = np.linalg.solve(jacobian.T, moved @ functions.T).T
    left = functions - through @ fitted
    terms = left * at.score
    total = terms.sum(axis=1) + through @ (precision * position)

    # The sample's variance is too small when it lacks the rare large weights, and the model's
    # when the outcome law is wrong. Trust whichever is larger.
    seen = np.array([np.sum(np.bincount(rows.cluster, row) ** 2) for row in terms])
    squared_gap = rows.turned_down + rows.approval_weight**2 * np.exp(-rows.logit) * (
        1 / at.share - 1
    )
    spread = np.nan_to_num((rows.weight * at.share) ** 2 * squared_gap, posinf=0)
    variance = np.maximum(seen, left**2 @ spread)
    testable = variance > 1e-3 * (functions**2 @ spread)
    return np.where(testable, total / np.sqrt(variance + through**2 @ precision), np.nan)


def plain_columns(design: Design, matrix: Floats, most: int) -> dict[str, Floats]:
    """Return a design's first lines and indicators, without its intercept and penalised terms."""
    labels = [(label, piece.penalised) for piece in design.pieces for label in piece.labels]
    pairs = list(zip(labels, matrix, strict=True))[int(design.intercept) :]
    return dict([(label, row) for (label, penalised), row in pairs if not penalised][:most])
