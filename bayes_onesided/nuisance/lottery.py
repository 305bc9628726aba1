"""Whom the test cell really reached, which its stated chances may not say."""

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.regression.small_tree import MAX_TREE_ROWS, small_tree
from bayes_onesided.specification.likelihood import Rows

_SPLIT_CHI_SQUARE = 20.0  # the χ² of a split, beyond what the best of many reaches by chance
_MIN_LOANS = 10  # expected on each side of a split


def stated_chances(rows: Rows, columns: Floats) -> Floats:
    """Give each approval the chance of the test cell that rejects like it had, if it has none."""
    unknown, rejected = np.isnan(rows.test_chance), rows.approved == 0
    if not unknown.any():
        return rows.test_chance
    comparable = rejected & (rows.judged > 0) if (rejected * rows.judged).any() else rejected
    predicted = small_tree(columns, comparable * 1.0, rows.test_chance, min_samples_leaf=20)[0]
    return np.where(unknown, predicted, rows.test_chance)


def effective_chances(
    rows: Rows, columns: Floats, stated: Floats, risk_passed: Floats
) -> tuple[Floats, Floats]:
    """Return each reject's chance of being seen, and how many loans were seen among its like.

        chance = stated·(loans seen) / (loans expected)

    The ratio is taken apart in any stretch of the `columns` where it is clearly off, as where the
    lottery never ran. A running loan counts among the loans by its `risk_passed`.
    """
    expected, seen = (1 - rows.approved) * stated, (1 - rows.approved) * rows.seen
    if not seen.any():
        return 0 * stated, 0 * stated
    # A table may keep every test loan and few of the other rejects, so both counts are weighted.
    weight = rows.weight / np.average(rows.weight, weights=seen)
    expected = expected * weight
    total = expected.sum() / (1 + np.count_nonzero(expected) // MAX_TREE_ROWS)
    stretch = small_tree(
        columns,
        expected,
        seen / np.maximum(stated, 1e-12),
        min_impurity_decrease=_SPLIT_CHI_SQUARE / total,
        min_weight_fraction_leaf=min(0.5, _MIN_LOANS / total),
    )[1]
    actual, due, loans = (
        np.bincount(stretch, x)[stretch] for x in (seen * weight, expected, seen * risk_passed)
    )
    return np.minimum(stated * actual / np.maximum(due, 1e-12), 1.0), loans * (stated > 0)
