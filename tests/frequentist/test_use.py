"""Regressors, untidy tables, refusals and warnings."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("error::bayes_onesided.ReliabilityWarning")

STRONG = bo.datasets.simulate("strong", 1500, random_seed=1)


def estimate(data=STRONG.data, **options):
    return bo.frequentist.estimate(data, **{**STRONG.roles, "policies": STRONG.policies, **options})


@pytest.mark.parametrize(
    "regressor",
    [
        KNeighborsRegressor(30),
        make_pipeline(PolynomialFeatures(2), LinearRegression()),
        RandomForestRegressor(10, min_samples_leaf=20),
    ],
    ids=["neighbours", "pipeline", "forest"],
)
def test_any_regressor_serves_and_is_left_as_it_was(regressor):
    before = repr(regressor)
    row = estimate(regressor=regressor, folds=2).summary().loc["rule"]
    assert abs(row["estimate"] - STRONG.true_value(STRONG.policies["rule"])) < 3.5 * row["se"] < 0.2
    assert repr(regressor) == before and not hasattr(regressor, "n_features_in_")


def test_cross_fitting_keeps_a_row_out_of_its_own_prediction():
    options = {"method": "dr", "regressor": KNeighborsRegressor(1), "policies": 1}
    seen = STRONG.data["approved"]
    memorised, held_out = (estimate(folds=k, **options).scores[seen] for k in (1, None))
    np.testing.assert_allclose(memorised, STRONG.data["y"][seen], atol=1e-9)
    assert not np.isclose(held_out, STRONG.data["y"][seen], rtol=0, atol=1e-9).any()


def test_the_seed_decides_the_numbers_and_the_executor_does_not():
    options = {"method": "dr", "regressor": RandomForestRegressor(3, max_depth=3), "folds": 3}
    with ThreadPoolExecutor(2) as executor:
        pseudo_outcomes = estimate(random_seed=1, executor=executor, **options).scores
    assert pseudo_outcomes.equals(estimate(random_seed=1, **options).scores)
    assert not pseudo_outcomes.equals(estimate(random_seed=2, **options).scores)


def test_an_untidy_table_gives_the_same_answer():
    simulation = bo.datasets.simulate("binary", 1500, random_seed=2)
    clean = estimate(simulation.data, payoff={1: 0.2, 0: -1})
    shuffled = simulation.data.sample(frac=1, random_state=0)
    untidy = shuffled.assign(
        y=shuffled["y"].map({1: " Good", 0: "BAD "}),
        approved=shuffled["approved"].map({True: "Yes", False: "no"}),
        b=shuffled["b"] * 1e6 + 5e7,
    )
    before = untidy.copy()
    for table in (pl.from_pandas(untidy), untidy):
        estimates = estimate(table, event="good", payoff={"good": 0.2, "bad": -1})
        pd.testing.assert_frame_equal(estimates.summary(), clean.summary(), atol=1e-5)
    pd.testing.assert_series_equal(estimates.scores.sort_index(), clean.scores, atol=1e-4)
    pd.testing.assert_frame_equal(untidy, before)


def test_the_outcomes_units_carry_through():
    plain, scaled = estimate(), estimate(STRONG.data.assign(y=lambda d: 1e4 * d["y"] + 1e6))
    np.testing.assert_allclose((scaled.scores - 1e6) / 1e4, plain.scores, atol=1e-5)
    np.testing.assert_allclose(scaled.selection * 1e4, plain.selection, rtol=1e-5)


def test_categories_repeated_columns_and_a_level_that_is_always_approved():
    data = STRONG.data.assign(copy=STRONG.data["a"], branch=[f"b{i % 15}" for i in range(1500)])
    data.loc[data.index[data["approved"]][:20], "branch"] = "staff"
    row = estimate(data, covariates=["a", "b", "copy", "branch"]).summary().loc["rule"]
    plain = estimate().summary().loc["rule"]
    assert abs(row["estimate"] - plain["estimate"]) < plain["se"] / 2
    assert row["se"] == pytest.approx(plain["se"], rel=0.15)


@pytest.mark.parametrize("method", ["efficient", "ipw-efficient", "ipw-naive"])
def test_no_root_is_an_error(method):
    # The rejected have higher shadows than any outcome among the approved could explain.
    data = bo.datasets.simulate("binary", 1500, random_seed=3).data
    data = data.assign(z=data["z"] + 3 * ~data["approved"])
    with pytest.raises(bo.DataError, match=r"no root.*'z'"):
        estimate(data, method=method, payoff={1: 1, 0: 0})


def test_a_shadow_that_repeats_a_covariate_has_no_root():
    with pytest.raises(bo.DataError, match="no root"):
        estimate(STRONG.data.assign(z=2 * STRONG.data["a"]), method="ipw-naive")


def test_a_hard_cut_off_is_an_error():
    data = STRONG.data.assign(approved=STRONG.data["a"] > 0, y=STRONG.outcomes)
    with pytest.raises(bo.DataError, match="unlike any approved"):
        estimate(data)
    with pytest.warns(bo.ReliabilityWarning, match="Poor overlap"):
        estimate(data, method="dr")


def test_a_second_root_is_a_warning():
    # The shadow raises the mean and the spread, so some tilt cancels its effect.
    rng = np.random.default_rng(4)
    z = rng.integers(2, size=20_000)
    y = np.where(
        z, rng.choice([-1, 0, 2], len(z)), rng.choice([-1, 0, 2], len(z), p=[0.1, 0.8, 0.1])
    )
    data = pd.DataFrame({"z": z, "y": np.where(rng.random(len(z)) < expit(0.5 + y), y, np.nan)})
    with pytest.warns(bo.ReliabilityWarning, match="more than one root"):
        bo.frequentist.estimate(data, outcome="y", shadow="z", policies=1)


def test_a_weak_shadow_is_a_warning():
    # Every row comes with both signs of the shadow, and a few more give it a faint effect.
    data = bo.datasets.simulate("binary", 1000, selection=0, random_seed=5).data
    data = pd.concat([data, data.assign(z=-data["z"]), data[:300]])
    with pytest.warns(bo.ReliabilityWarning, match="says little"):
        estimate(data, method="ipw-naive", payoff={1: 1, 0: 0})


def test_a_policy_that_knows_what_drove_approval_is_a_warning():
    score = STRONG.data["approved"] + np.random.default_rng(6).normal(0, 0.5, 1500)
    with pytest.warns(bo.ReliabilityWarning, match="'old score' may be biased"):
        estimate(policies={"old score": score > 0.5})


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "best"}, ValueError, "method must be"),
        ({"shadow": []}, bo.DataError, "none is given"),
        ({"folds": 0}, ValueError, "folds must be"),
        ({"regressor": "forest"}, TypeError, "scikit-learn estimator"),
        ({"regressor": LinearRegression}, TypeError, "scikit-learn estimator"),
        ({"regressor": LogisticRegression()}, TypeError, "is a classifier"),
        ({"regressor": KNeighborsRegressor(), "weights": "w"}, TypeError, "sample_weight"),
        ({"approval_formula": "a + z"}, bo.DataError, "Shadow column 'z'"),
        ({"policies": "y"}, bo.DataError, "is the outcome"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        estimate(STRONG.data.assign(w=1), **options)


def test_displays_show_names_as_text():
    estimates = estimate(policies={"<b>all</b>": 1})
    assert "<b>all</b>" in repr(estimates) and "efficient" in repr(estimates)
    assert "&lt;b&gt;all" in estimates._repr_html_()
    with pytest.raises(KeyError, match="No policy"):
        estimates.compare("none")
