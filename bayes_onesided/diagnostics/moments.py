"""Whether the approved, weighted by their odds of rejection, stand in for the rejected.

If the approval model is right, A·o − (1 − A) has mean zero against any function of x.
"""

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.data.design import Design
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.root import Root
from bayes_onesided.influence.steps import Prior
from bayes_onesided.influence.tile import Tile, weighted_products


def centre(influence: Influence, most: int) -> Tile:
    """Return the posterior mean on all rows, or on a random `most` of them."""
    whole = influence.centre
    if len(whole.rows) <= most:
        return whole
    chosen = np.random.default_rng([influence.posterior.seed, 2]).choice(
        len(whole.rows), most, replace=False
    )
    return Tile(whole.likelihood, whole.rows[np.sort(chosen)], whole.draws)


@np.errstate(all="ignore")
def imbalance(root: Root, prior: Prior, functions: Floats, leak_sd: float) -> Floats:
    """Return the imbalance in each of `functions`, (function, row), in standard errors.

    The errors allow for η having been fitted, for its prior, and for an uncertain leak. A
    function that fitting has balanced by construction gets NaN.
    """
    tile, rows = root.tile, root.tile.rows
    position = prior.position(root.eta)[0]
    slope = prior.selection.slope(position[-1])
    fitted = np.vstack([rows.approval, slope * tile.direction])
    moved = np.vstack([rows.approval, slope * tile.pull(root.eta)])
    share = rows.weight * tile.share[0]
    odds = share * rows.approved * root.gap

    jacobian = weighted_products(fitted, odds, moved) + np.diag(prior.precision)
    if not np.isfinite(jacobian).all():
        return np.full(len(functions), np.nan)
    through = np.linalg.solve(jacobian.T, weighted_products(moved, odds, functions)).T
    left = functions - through @ fitted
    terms = left * (share * root.gap)
    total = terms.sum(axis=1) + through @ (prior.precision * position)

    # The sample's variance is too small when it lacks the rare large weights, and the model's
    # when the outcome law is wrong. Trust whichever is larger.
    seen = np.array([np.sum(np.bincount(rows.cluster, row) ** 2) for row in terms])
    squared_odds = (1 / tile.approval_probability[0] - 1) * (1 / tile.share[0] - 1)
    spread = np.nan_to_num(share**2 * np.where(rows.approved, squared_odds, 1.0), posinf=0)
    variance = np.maximum(seen, left**2 @ spread)
    testable = variance > 1e-3 * (functions**2 @ spread)
    variance += through**2 @ prior.precision + (leak_sd * left @ (odds * rows.leak)) ** 2
    return np.where(testable, total / np.sqrt(variance), np.nan)


def plain_columns(design: Design, matrix: Floats, most: int) -> dict[str, Floats]:
    """Return a design's first lines and indicators, without its intercept and penalised terms."""
    labels = [(label, piece.penalised) for piece in design.pieces for label in piece.labels]
    pairs = list(zip(labels, matrix, strict=True))[int(design.intercept) :]
    return dict([(label, row) for (label, penalised), row in pairs if not penalised][:most])
