"""Weights and seeds reach the user's estimators, however they are nested."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostRegressor, RandomForestRegressor, VotingRegressor
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from bayes_onesided._util.estimators import fit_copy
from bayes_onesided._util.seeds import seeded_copy

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 2)), columns=["a", "b"])
Y = X["a"] + RNG.normal(size=200)
WEIGHT = np.where(Y > 0, 9.0, 1.0)


def piped(last):
    return make_pipeline(FunctionTransformer(), last)


WRAPPERS = {
    "nested pipeline": lambda model: piped(piped(model)),
    "search": lambda model: GridSearchCV(model, {}, cv=2),
    "search over a pipeline": lambda model: GridSearchCV(piped(piped(model)), {}, cv=2),
    "pipeline of a search": lambda model: piped(GridSearchCV(piped(model), {}, cv=2)),
    "placeholder": lambda model: GridSearchCV(
        Pipeline([("model", "passthrough")]), {"model": [model]}, scoring=["r2"], refit="r2", cv=2
    ),
    "elimination": lambda model: RFECV(model, min_features_to_select=2, cv=2, scoring="r2"),
    "vote": lambda model: VotingRegressor([("one", piped(model)), ("two", model)]),
}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "wrap", [*WRAPPERS.values(), lambda m: TransformedTargetRegressor(piped(m))]
)
def test_weights_reach_the_model(wrap, routing):
    given = wrap(Ridge())
    with sklearn.config_context(enable_metadata_routing=routing):
        found = fit_copy(given, X, Y, WEIGHT, "boost=").predict(X)
    np.testing.assert_allclose(found, Ridge().fit(X, Y, WEIGHT).predict(X))
    pipelines = [part for part in given.get_params().values() if isinstance(part, Pipeline)]
    assert {type(part) for part in pipelines} <= {Pipeline}


@pytest.mark.parametrize("wrap", WRAPPERS.values())
def test_a_model_that_takes_no_weights_is_named(wrap):
    with pytest.raises(TypeError, match=r"KNeighborsRegressor.*weight"):
        fit_copy(wrap(KNeighborsRegressor()), X, Y, WEIGHT, "boost=")


@pytest.mark.parametrize(
    "wrap",
    [
        OneVsRestClassifier,
        FixedThresholdClassifier,
        lambda model: TunedThresholdClassifierCV(model, cv=2, thresholds=3),
        lambda model: CalibratedClassifierCV(model, cv=2),
    ],
)
def test_weights_reach_a_wrapped_classifier(wrap):
    bad, given = Y > 0, wrap(make_pipeline(StandardScaler(), LogisticRegression()))
    chances = fit_copy(given, X, bad, WEIGHT, "estimator=").predict_proba(X)[:, 1]
    assert WEIGHT @ chances == pytest.approx(WEIGHT @ bad, rel=0.01)


def test_weights_reach_a_wrapper_that_has_no_routing():
    given = GridSearchCV(piped(AdaBoostRegressor(piped(Ridge()), random_state=0)), {}, cv=2)
    expected = AdaBoostRegressor(Ridge(), random_state=0).fit(X, Y, WEIGHT).predict(X)
    np.testing.assert_allclose(fit_copy(given, X, Y, WEIGHT, "boost=").predict(X), expected)


def test_a_search_is_scored_with_the_weights():
    search = GridSearchCV(Ridge(), {}, cv=[np.split(np.arange(200), 2)], scoring="r2")
    expected = Ridge().fit(X[:100], Y[:100], WEIGHT[:100]).score(X[100:], Y[100:], WEIGHT[100:])
    assert fit_copy(search, X, Y, WEIGHT, "boost=").best_score_ == pytest.approx(expected)


def test_splitters_and_candidates_are_seeded_in_the_copy_alone():
    grid = {"ridge": [RandomForestRegressor(), RandomForestRegressor(random_state=3)]}
    search = GridSearchCV(piped(Ridge()), grid, cv=KFold(3, shuffle=True))
    copy = seeded_copy(search, lambda: 7)
    assert [part.random_state for part in (copy.cv, *copy.param_grid["ridge"])] == [7, 7, 3]
    assert search.cv.random_state is None and grid["ridge"][0].random_state is None
