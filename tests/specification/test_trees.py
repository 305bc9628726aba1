"""Trees that are held as an array predict what scikit-learn's own do."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from bayes_onesided.specification import trees


@pytest.mark.parametrize("rows", [30, 150, 3000])  # With few, trees stop short of their depth.
@pytest.mark.parametrize("binary", [False, True])
def test_the_array_predicts_as_the_model_does(rows, binary):
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(rows, 3)).round(1), rng.normal(size=(2000, 3)).round(2)
    y = 1 + x[:, 0] * x[:, 1] + rng.normal(size=rows)
    kind = HistGradientBoostingClassifier if binary else HistGradientBoostingRegressor
    model = kind(max_iter=20, max_depth=4).fit(x, y > 0 if binary else y)
    expected = model.decision_function(new) if binary else model.predict(new)
    np.testing.assert_allclose(trees.predict(trees.as_array(model, x), new), expected, atol=1e-12)


@pytest.mark.parametrize(
    "read", [lambda model, read=trees._read_trees: read(model)[1:], lambda model: model._trees]
)
def test_trees_that_are_held_another_way_are_refused(read, monkeypatch):
    x = np.random.default_rng(0).normal(size=(200, 2))
    model = HistGradientBoostingRegressor(max_iter=5, max_depth=2).fit(x, x[:, 0])
    monkeypatch.setattr(trees, "_read_trees", read)
    with pytest.raises(RuntimeError, match="boost=False"):
        trees.as_array(model, x)
