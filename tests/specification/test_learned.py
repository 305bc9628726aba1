"""Learned columns, on tables whose true log odds of approval are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import bayes_onesided as bo
from bayes_onesided import storage
from bayes_onesided.specification.spec import with_covariates

ROLES = {"outcome": "y", "approved": "approved", "covariates": ["a", "b"], "shadow": ["z"]}
ROLES["identify"] = "shadow"
GAMMA = 1.0


def applicants(n, crossed=1.0, seed=0):
    """An interaction of `a` and `b` drives approval and the shadow, and no additive term has it."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n))
    cross = crossed * np.sign(a) * np.sign(b)
    z = 0.3 * a + cross + noise
    y = rng.random(n) < expit(0.3 + 0.4 * a + 1.3 * z)
    odds = -0.2 + 0.8 * a + 0.5 * b + 1.2 * cross
    approved = rng.random(n) < expit(odds + GAMMA * y)
    columns = {"a": a, "b": b, "z": z, "cross": cross, "approved": approved}
    return pd.DataFrame(columns | {"y": np.where(approved, y, np.nan)})


def model(table, **options):
    return bo.OneSidedModel(table, **ROLES | options)


def columns_of(table, **options):
    return model(table, **options)._spec.learned.values


def predicted(fit, rows):
    return fit.predict(rows).summary()


@pytest.fixture(scope="module")
def table():
    return applicants(6000)


@pytest.fixture(scope="module")
def small():
    return applicants(600)


@pytest.fixture(scope="module")
def fit(table, quick_fit):
    return quick_fit(table, **ROLES)


def test_learned_columns_keep_an_interaction_from_passing_for_selection(table, fit, quick_fit):
    oracle = quick_fit(table, **ROLES | {"covariates": ["a", "b", "cross"]}, boost=False)
    additive = quick_fit(table, **ROLES, boost=False)
    learned, right, wrong = (f.idata["posterior"]["selection"] for f in (fit, oracle, additive))
    assert abs(wrong.mean() - GAMMA) > 3 * wrong.std()
    assert abs(learned.mean() - GAMMA) < 3 * learned.std()
    assert abs(learned.mean() - right.mean()) < abs(wrong.mean() - right.mean()) / 4


def test_the_repr_says_whether_columns_were_learned_and_why(table, small):
    assert "learned(approval odds), learned(z), since" in repr(model(table))
    for built, reason in [
        (model(applicants(4000, crossed=0)), "they predict no better"),
        (model(small), "the table has fewer than 3,000 rows"),
        (model(table, approval_formula="a * b"), "a formula was given"),
        (model(table, boost=False), "boost=False"),
    ]:
        assert f"none, since {reason}" in " ".join(repr(built).split())
        assert built._spec.learned.values is None


def test_new_rows_get_the_interaction(fit):
    rows = pd.DataFrame({"a": [0.5, 0.5], "b": [0.5, -0.5], "z": 0.0})
    chance = fit.predict(rows).idata["posterior"]["approval_probability"].mean(["chain", "draw"])
    odds, good = np.array([0.45 + 1.2, -0.05 - 1.2]), expit(0.5)
    truth = good * expit(odds + GAMMA) + (1 - good) * expit(odds)
    np.testing.assert_allclose(chance, truth, atol=0.1)
    pd.testing.assert_frame_equal(predicted(fit, rows[:1]), predicted(fit, rows)[:1])


def test_a_saved_fit_gives_the_same_numbers_for_old_and_new_rows(fit, small, tmp_path, monkeypatch):
    fit.save(tmp_path / "fit.nc")
    monkeypatch.delattr("bayes_onesided.specification.learned.train")  # It must not learn again.
    again = bo.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(again.mean().summary(), fit.mean().summary())
    pd.testing.assert_frame_equal(predicted(again, small[:20]), predicted(fit, small[:20]))
    with pytest.raises(bo.DataError, match="Leave boost= out"):
        storage.load(tmp_path / "fit.nc", (), DecisionTreeRegressor())


@pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")
def test_a_loaded_fit_asks_for_the_users_own_regressor(small, quick_fit, tmp_path):
    regressor = DecisionTreeRegressor(max_depth=3, min_samples_leaf=30, max_features=2)
    fit = quick_fit(small, **ROLES, boost=regressor)
    assert not hasattr(regressor, "tree_")
    fit.save(path := tmp_path / "fit.nc")
    bare = bo.load(path)
    pd.testing.assert_frame_equal(bare.mean().summary(), fit.mean().summary())
    with pytest.raises(bo.DataError, match=r"bo.load\(path, boost=DecisionTreeRegressor"):
        bare.predict(small[:5])
    whole = bo.load(path, boost=regressor)
    pd.testing.assert_frame_equal(predicted(whole, small[:5]), predicted(fit, small[:5]))
    with pytest.raises(bo.DataError, match="Pass its DecisionTreeRegressor"):
        storage.load(path, (), KNeighborsRegressor())
    with pytest.raises(bo.DataError, match="does not reproduce"):
        storage.load(path, (), regressor.set_params(max_depth=2))


def test_no_row_is_guessed_from_itself_or_its_cluster():
    noise = applicants(400).assign(approved=np.arange(400) % 2 == 0, y=np.arange(400) % 4 // 2)
    duplicated, copier = pd.concat([noise, noise]).reset_index(names="who"), KNeighborsRegressor(1)

    def tie(data, **options):
        return np.corrcoef(columns_of(data, boost=copier, **options)[0], data["approved"])[0, 1]

    assert abs(tie(noise)) < 0.2
    assert tie(duplicated) > 0.5
    assert abs(tie(duplicated, cluster="who")) < 0.2


def test_a_grouped_table_learns_the_columns_of_the_ungrouped_one(small):
    grouped = small.assign(count=4 + small.index % 3)
    ungrouped = grouped.loc[grouped.index.repeat(grouped["count"])].reset_index(drop=True)
    np.testing.assert_array_equal(columns_of(grouped, counts="count"), columns_of(ungrouped))


def test_weights_undo_a_sampling_that_hides_the_interaction(table):
    # Thinning both decisions like this leaves the odds of approval nearly free of `cross`.
    chance = np.where(table["approved"] == (table["cross"] > 0), np.exp(-1.2), 1.0)
    sampled = table.assign(w=1 / chance)[np.random.default_rng(1).random(len(table)) < chance]
    weighted, unweighted = (
        np.corrcoef(columns_of(sampled, boost=True, **options)[0], sampled["cross"])[0, 1]
        for options in ({"weights": "w"}, {})
    )
    assert weighted > 0.5 > 0.25 > abs(unweighted)


def test_hiding_a_covariate_learns_the_columns_again(table, fit):
    without = with_covariates(fit._posterior.spec, ["a"])
    expected = columns_of(table, covariates=["a"], boost=True)
    np.testing.assert_array_equal(without.learned.values, expected)
    assert abs(np.corrcoef(expected[0], table["cross"])[0, 1]) < 0.1
    assert with_covariates(model(table, boost=False)._spec, ["a"]).learned.values is None


def test_the_pymc_model_holds_the_same_learned_columns(small):
    built = model(small, boost=True)
    slow = built.fit(draws=150, tune=200, cores=1, random_seed=0, progressbar=False)
    fast = built.fit(method="laplace", draws=200, random_seed=0, progressbar=False)
    by_nuts, by_fast_path = (predicted(f, small[:40]) for f in (slow, fast))
    np.testing.assert_allclose(by_nuts["mean"], by_fast_path["mean"], atol=0.06)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"boost": "yes"}, TypeError, "boost must be"),
        ({"boost": LogisticRegression()}, TypeError, "scikit-learn regressor"),
        ({"boost": DecisionTreeRegressor}, TypeError, "scikit-learn regressor"),
        ({"boost": True, "covariates": []}, bo.DataError, "no covariates"),
        ({"boost": KNeighborsRegressor(), "weights": "w"}, TypeError, "no sample_weight"),
    ],
)
def test_a_boost_that_cannot_work_is_refused(small, options, error, words):
    with pytest.raises(error, match=words):
        model(small.assign(w=1.5 + small["a"].abs()), **options)
