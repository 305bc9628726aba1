"""On samples: continuous views, the posterior's spread, and when to decline."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit

from bayes_onesided.datasets.environments import pomdp
from bayes_onesided.errors import ReliabilityWarning
from bayes_onesided.improve import proxy_effect
from bayes_onesided.improve.estimators.regression import Basis, RegressionTarget, WeightedLogit
from tests.improve.helpers import GREY, RATIO, SOLVERS, WHITE, coin, fitted, mean, model, readings

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.errors.ReliabilityWarning")

ONE_STEP = {"episode": None, "time": None}


def gaussian(n, seed):
    """A normal confounder with normal proxies, where the action adds 1 + x."""
    rng = np.random.default_rng(seed)
    hidden, x, *noise = rng.normal(size=(6, n))
    view = hidden + 0.5 * noise[0]
    chance = 0.1 + 0.8 * expit(2 * view)
    action = rng.random(n) < chance
    return pd.DataFrame(
        {
            "x": x,
            "incumbent_view": view,
            "reading": hidden + noise[1],
            "w": hidden + 0.5 * x + noise[2],
            "action": action,
            "propensity": np.where(action, chance, 1 - chance),
            "reward": action * (1 + x) + 2 * hidden + 0.5 * noise[3],
        }
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("features", [None, "linear"])
def test_each_solver_recovers_a_continuous_effect(solver, features):
    roles = {"outcome": "reward", "action": "action", "z": "reading", "w": "w", "x": "x"}
    effect = proxy_effect(
        gaussian(10_000, 1), **roles, solver=solver, features=features, draws=40, random_seed=1
    )
    row = effect.summary().loc[("effect", True)]
    assert row["naive"] > 2.5
    assert row["sd"] < 0.1
    assert abs(row["mean"] - 1) < 3.5 * row["sd"]
    x, q = effect.idata.constant_data["x"], mean(effect)
    assert np.median(np.abs(q[:, 1] - q[:, 0] - 1 - x)) < 0.2


def test_learned_features_undo_a_scrambled_proxy():
    table = gaussian(9_000, 2)
    sign = np.random.default_rng(3).choice([-1, 1], len(table))
    table["w"] = sign * (table["w"] + 5)  # no straight line in it says anything of the confounder
    roles = {"outcome": "reward", "action": "action", "z": "reading", "w": "w", "n_states": 2}
    options = {"solver": "two_stage", "draws": 40, "random_seed": 1}
    learned = proxy_effect(table, **roles, **options, features="learned")
    assert abs(mean(learned, "effect")[1] - 1) < 0.25
    with pytest.warns(ReliabilityWarning):
        linear = proxy_effect(table, **roles, **options, features="linear")
    assert np.isnan(mean(linear, "effect")[1])


@pytest.mark.parametrize("setting", [WHITE, RATIO, GREY])
def test_two_continuous_views(setting):
    table = gaussian(4_000, 4).assign(reward=lambda d: d["reward"] - d["action"] * d["x"])
    fit = fitted(table, setting, draws=20, **ONE_STEP)
    rows = pd.DataFrame({"reading": [-1.0, 0, 1]})
    q = fit.predict(rows).posterior["q"].mean(("chain", "draw"))
    assert_allclose(q, rows.to_numpy() + np.arange(2), atol=0.25)  # E[2·hidden | reading] + action
    assert abs(fit.improve().summary()["gain"].item() - 0.5) < 0.2  # acting for the other half


def test_a_wrong_outcome_model_is_rescued_by_the_fitted_probabilities():
    rng = np.random.default_rng(16)
    view = rng.uniform(-2, 2, 20_000)
    table = pd.DataFrame({"incumbent_view": view, "action": rng.random(20_000) < expit(1.5 * view)})
    table["reward"] = table["action"] * view**2
    fit = fitted(table, WHITE, observed=[], features="linear", **ONE_STEP)
    treated = fit.as_printed().iloc[1]
    assert abs(treated["corrected"] - 4 / 3) < 0.1 < abs(treated["printed"] - 4 / 3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_action_bridge_with_a_continuous_reading(solver):
    world = replace(pomdp("clinic", continuous=True), horizon=2)
    fit = fitted(world.sample(30_000, random_seed=5), readings(solver), draws=20)
    truth = world.truth.q[1, 400:601:100]
    rows = pd.DataFrame({"time": 1, "reading": truth.reading})
    assert_allclose(fit.predict(rows).posterior["q"].mean(("chain", "draw")), truth, atol=0.07)


def test_the_solvers_agree_on_a_table():
    steps = pomdp("clinic").sample(20_000, random_seed=6)
    game, *others = (fitted(steps, readings(solver)).idata.posterior["q"] for solver in SOLVERS)
    for other in others:
        assert_allclose(other, game, atol=1e-7)


def test_a_transformer_supplies_features():
    from sklearn.preprocessing import PolynomialFeatures

    table = gaussian(2_000, 7)
    fit = fitted(table, features=PolynomialFeatures(2), **ONE_STEP)
    taken = table[table["action"]]
    curve = np.polyfit(taken["reading"], taken["reward"], 2, w=taken["propensity"] ** -0.5)
    expected = np.polyval(curve, fit.idata.constant_data["reading"])
    assert_allclose(fit.as_printed()["corrected"].xs(True, level="action"), expected, atol=1e-6)


def test_regressions_match_scikit_learn():
    from sklearn.linear_model import LinearRegression, LogisticRegression

    rng = np.random.default_rng(8)
    x, strata, mass = (
        rng.normal(size=(4_000, 2)),
        rng.integers(2, size=4_000),
        rng.gamma(1, size=(1, 4_000)),
    )
    y, ones = rng.random(4_000) < expit(x @ [1, -2]), np.ones((1, 4_000))
    basis, in_stratum = Basis(strata, 2, np.column_stack([ones[0], x])), strata == 1
    line = LinearRegression().fit(x[in_stratum], y[in_stratum], mass[0, in_stratum])
    assert_allclose(
        basis.fit(RegressionTarget(mass, y * ones))[0, 1], [line.intercept_, *line.coef_]
    )
    odds = LogisticRegression().fit(x[in_stratum], y[in_stratum], mass[0, in_stratum])
    stepped = WeightedLogit(basis, ones * y, ones * ~y).fit(mass * y, mass * ~y)
    assert_allclose(stepped[0, 1], [*odds.intercept_, *odds.coef_[0]], atol=0.03)


def test_draws_follow_the_conjugate_posterior_of_the_pymc_model():
    counts = np.array([12, 30, 25, 15])
    table = pd.DataFrame(
        {"action": [0, 0, 1, 1], "reward": [0, 1, 0, 1], "propensity": 0.5, "count": counts}
    )
    built = model(table, observed=[], **ONE_STEP)
    q = built.fit(draws=4_000, random_seed=1).idata.posterior["q"].sel(action=0)
    assert stats.kstest(q.to_numpy().ravel(), stats.beta(30.25, 12.25).cdf).pvalue > 0.001

    import pymc as pm

    untransformed = pm.model.transform.conditioning.remove_value_transforms(built.pymc_model)
    logp = untransformed.compile_logp(jacobian=False, mode="FAST_COMPILE")
    shares = np.random.default_rng(9).dirichlet(np.ones(4), 3)
    gaps = [logp({"share": s}) - stats.dirichlet(counts + 0.25).logpdf(s) for s in shares]
    assert np.ptp(gaps) < 1e-6


def test_the_prior_matters_as_it_should_in_a_tiny_log():
    table = pd.DataFrame({"action": [0, 0, 0, 1], "reward": [0, 0, 1, 0], "propensity": 0.5})
    v = fitted(table, observed=[], draws=20_000, **ONE_STEP).idata.posterior["v"]
    assert stats.kstest(v.to_numpy().ravel(), stats.beta(1 + 1 / 3, 3 + 2 / 3).cdf).pvalue > 0.001


def test_whole_episodes_are_weighted():
    one_step = pomdp("lending").sample(500, random_seed=10)
    three_steps = pd.concat([one_step.assign(time=t) for t in range(3)])
    sds = [
        fitted(d, draws=2_000).idata.posterior["v"][0, :, 0].std("draw")
        for d in (one_step, three_steps)
    ]
    assert_allclose(sds[1], 3 * sds[0], rtol=0.1)


def test_intervals_cover():
    world = pomdp("clinic")
    truth, hits = world.truth.q.to_numpy(), []
    for seed in range(40):
        q = fitted(world.sample(1_000, random_seed=seed), draws=200).idata.posterior["q"][0]
        lower, upper = np.quantile(q, [0.05, 0.95], axis=0)
        hits.append((lower < truth) & (truth < upper))
    assert 0.84 < np.mean(hits) < 0.95


def test_gains_are_seldom_claimed_when_actions_do_nothing():
    world = replace(pomdp("drift"), reward=np.array([[0.9, 0.9], [0.2, 0.2]]))
    steps = [fitted(world.sample(600, random_seed=seed)).improve().step for seed in range(40)]
    assert np.count_nonzero(steps) <= 6


@pytest.mark.parametrize("setting", [GREY, WHITE])
def test_an_incumbent_that_never_explores_gets_no_recommendation(setting):
    table = gaussian(4_000, 11).assign(action=lambda d: d["incumbent_view"] > 0, propensity=1.0)
    with pytest.warns(ReliabilityWarning, match="never takes it in some states"):
        fit = fitted(table, setting, **ONE_STEP)
    better = fit.improve()
    assert (better.step, better.probability) == (0, 0)
    assert "not 1" in better.reason or "already does much the same" in better.reason
    assert better.recommend(table).isna().all()


def test_an_empty_cell_is_not_identified_and_spoils_no_other():
    steps = pomdp("lending").sample(4_000, random_seed=12)
    sure = steps["reading"] == 1
    steps = steps[~sure | (steps["action"] == 1)].assign(
        propensity=steps["propensity"].mask(sure, 1)
    )
    with pytest.warns(ReliabilityWarning):
        fit = fitted(steps)
    assert np.isnan(mean(fit)[0]).tolist() == [[False, False], [True, False]]
    assert fit.improve().rules()["action"].tolist() == [0, pd.NA]
    assert fit.improve().step == 1


def test_rare_rewards_are_reported():
    clicks = pd.DataFrame({"action": np.arange(2_000) % 2, "propensity": 0.5})
    with pytest.warns(ReliabilityWarning, match="action 0 has only 3 that differ"):
        fitted(clicks.assign(reward=clicks.index < 6), observed=[], **ONE_STEP)


def test_weak_proxies_are_reported():
    faint = replace(pomdp("clinic"), reading=coin([0.45, 0.55]))
    with pytest.warns(ReliabilityWarning) as caught:
        fit = fitted(faint.sample(2_000, random_seed=13), readings())
    assert any("proxies are weak" in str(warning.message) for warning in caught)
    assert fit.improve().step == 0


@pytest.mark.parametrize("setting", [GREY, WHITE, RATIO, readings()])
@pytest.mark.parametrize("continuous", [False, True])
def test_a_step_that_one_episode_reaches_is_harmless(setting, continuous):
    steps = pomdp("clinic", continuous=continuous).sample(400, random_seed=14)
    fit = fitted(steps[(steps["time"] < 2) | (steps["episode"] == 0)], setting, draws=20)
    better = fit.improve()
    assert np.isfinite(mean(better, "slope"))
    assert better.rules().loc[2, "action"].isna().all()


def test_a_seed_fixes_the_numbers_whatever_the_executor():
    built = model(pomdp("clinic").sample(500, random_seed=15))
    with ThreadPoolExecutor(2) as pool:
        default_fit, pooled_fit = (
            built.fit(draws=600, random_seed=3, executor=e) for e in (None, pool)
        )
    assert_array_equal(default_fit.idata.posterior["q"], pooled_fit.idata.posterior["q"])
    assert_array_equal(mean(default_fit.improve(), "gain"), mean(pooled_fit.improve(), "gain"))
    assert not np.array_equal(mean(default_fit), mean(built.fit(draws=600, random_seed=4)))
