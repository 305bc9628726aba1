"""Boosted trees as one array, which predicts the same under any scikit-learn."""

from contextlib import suppress
from importlib.metadata import version
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats

_CHECKED_ROWS = 500


def as_array(boosted: Any, inputs: Floats) -> Floats:
    """Return fitted histogram boosting as an array, having checked it on some of its `inputs`.

    scikit-learn has no public view of these trees, so any release may change how it holds them.
    """
    inputs = inputs[:: -(-len(inputs) // _CHECKED_ROWS)]
    expected = getattr(boosted, "decision_function", boosted.predict)(inputs)
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        trees = _read_trees(boosted)
        if np.allclose(
            predict(trees, inputs), expected, rtol=0, atol=1e-6 * np.abs(expected).max()
        ):
            return trees
    raise RuntimeError(
        f"The boosted trees of scikit-learn {version('scikit-learn')} cannot be read as those of "
        "earlier releases were. Upgrade bayes-onesided or, meanwhile, pass boost=False or "
        "boost=HistGradientBoostingRegressor()."
    )


def _read_trees(boosted: Any) -> Floats:
    """Return the trees as (tree, node, 2), each tree filled out to one depth.

    Node i leads to 2i + 1 if the input `[0]` is at most the threshold `[1]`, and else to 2i + 2.
    In the last layer, `[1]` is the leaf's value. The first tree carries the starting value.
    """
    trees = []
    for (predictor,) in boosted._predictors:
        nodes, node, layers = predictor.nodes, np.zeros(1, dtype=int), []
        for _ in range(boosted.max_depth):
            layer = nodes[node]
            layers.append(np.c_[layer["feature_idx"], layer["num_threshold"]])
            children = np.c_[layer["left"], layer["right"]]
            node = np.where(layer["is_leaf"][:, None], node[:, None], children).ravel()
        trees.append(np.vstack([*layers, np.c_[0 * node, nodes["value"][node]]]))
    trees[0][-len(node) :, 1] += boosted._baseline_prediction.item()
    return np.stack(trees)


def predict(trees: Floats, inputs: Floats) -> Floats:
    """Return the sum of the leaves that each row of `inputs`, as (row, input), falls in."""
    flat, starts = inputs.ravel(), np.arange(len(inputs)) * inputs.shape[1]
    prediction = np.zeros(len(inputs))
    for tree in trees:
        feature, number, node = tree[:, 0].astype(int), tree[:, 1], np.zeros(len(inputs), dtype=int)
        for _ in range(len(tree).bit_length() - 1):
            node = 2 * node + 1 + (flat[starts + feature[node]] > number[node])
        prediction += number[node]
    return prediction
