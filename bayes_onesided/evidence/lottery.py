"""Whom the test cell really reached, which its stated chances may not say."""

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.regression.surface import shared_blocks
from bayes_onesided.specification.likelihood import Rows

_MOST_ROWS = 20_000
_CLEAR = 20.0  # the χ² of a split, beyond what the best of many reaches by chance
_LEAST_LOANS = 10  # expected on each side of a split


def stated_chances(rows: Rows, lines: Floats) -> Floats:
    """Give each approval the chance of the test cell that rejects like it had, if it has none."""
    unknown, rejected = np.isnan(rows.chance), rows.approved == 0
    if not unknown.any():
        return rows.chance
    like = rejected & (rows.judged > 0) if (rejected * rows.judged).any() else rejected
    found = _by_tree(lines, like * 1.0, rows.chance, min_samples_leaf=20)[0]
    return np.where(unknown, found, rows.chance)


def reach(rows: Rows, lines: Floats, stated: Floats, passed: Floats) -> tuple[Floats, Floats]:
    """Return a reject's chance of being seen, and how many loans were seen among its like.

    The `stated` chance is scaled to the number of loans that were seen. That is done apart in any
    stretch of the `lines` where the number is clearly off, as where the lottery never ran.
    A running loan counts among the loans by the share of its risk that has `passed`.
    """
    expected, seen = (1 - rows.approved) * stated, (1 - rows.approved) * rows.seen
    if not seen.any():
        return 0 * stated, 0 * stated
    total = expected.sum() / (1 + np.count_nonzero(expected) // _MOST_ROWS)
    stretch = _by_tree(
        lines,
        expected,
        seen / np.maximum(stated, 1e-12),
        min_impurity_decrease=_CLEAR / total,
        min_weight_fraction_leaf=min(0.5, _LEAST_LOANS / total),
    )[1]
    found, due, loans = (np.bincount(stretch, x)[stretch] for x in (seen, expected, seen * passed))
    return np.minimum(stated * found / np.maximum(due, 1e-12), 1.0), loans * (stated > 0)


def seasoning(rows: Rows, lines: Floats, passed: Floats) -> Floats:
    """Return the share of their risk that has `passed`, among the approved loans like each row."""
    return _by_tree(lines, rows.approved * rows.seen, passed, min_samples_leaf=20)[0]


def _by_tree(
    lines: Floats, weight: Floats, target: Floats, **limits: float
) -> tuple[Floats, np.ndarray]:
    """Return each row's guess and leaf, from a small tree on the rows that have weight."""
    from sklearn.tree import DecisionTreeRegressor

    some = np.flatnonzero(weight)[:: 1 + np.count_nonzero(weight) // _MOST_ROWS]
    tree = DecisionTreeRegressor(max_leaf_nodes=16, random_state=0, **limits)
    tree.fit(lines[:, some].T, target[some], sample_weight=weight[some])
    leaf = np.concatenate([tree.apply(lines[:, block].T) for block in shared_blocks(len(weight))])
    return tree.tree_.value[leaf, 0, 0], leaf
