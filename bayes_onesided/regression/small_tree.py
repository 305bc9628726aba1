"""A small regression tree, for finding stretches of the columns where a rate differs."""

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.regression.log_likelihood import task_blocks

MAX_TREE_ROWS = 20_000  # A longer table is thinned to about this many rows.


def small_tree(
    columns: Floats, weight: Floats, target: Floats, **limits: float
) -> tuple[Floats, np.ndarray]:
    """Return every row's fitted mean and leaf, from a tree on the rows that have weight.

    `columns` is (column, row), and `limits` go to scikit-learn's `DecisionTreeRegressor`.
    """
    from sklearn.tree import DecisionTreeRegressor

    training = np.flatnonzero(weight)[:: 1 + np.count_nonzero(weight) // MAX_TREE_ROWS]
    tree = DecisionTreeRegressor(max_leaf_nodes=16, random_state=0, **limits)
    tree.fit(columns[:, training].T, target[training], sample_weight=weight[training])
    leaf = np.concatenate([tree.apply(columns[:, block].T) for block in task_blocks(len(weight))])
    return tree.tree_.value[leaf, 0, 0], leaf
