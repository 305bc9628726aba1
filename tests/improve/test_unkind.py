"""Logs on which a careless method recommends harm: rules, products and long episodes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from bayes_onesided.errors import ReliabilityWarning
from bayes_onesided.improve import WhiteBox
from bayes_onesided.improve.stepping import STEP_GRID, largest_probable_step
from case_studies.studies.improve_proxies import Ward
from tests.improve.helpers import GREY, fitted, mean, readings

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.errors.ReliabilityWarning")

ONE_STEP = {"episode": None, "time": None, "draws": 20}
NAMES = list("bcdefg")


def cases(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, 6)), columns=NAMES).assign(
        ward=rng.choice(["east", "west", "north"], n)
    )


def logged(table, chance, effect, risk=0):
    rng = np.random.default_rng(0)
    action = rng.random(len(table)) < chance
    return table.assign(
        action=action.astype(int),
        propensity=np.where(action, chance, 1 - chance),
        reward=risk + action * effect + 0.5 * rng.normal(size=len(table)),
    )


@pytest.mark.parametrize(
    ("rule", "setting"),
    [
        ("b > 1.8", GREY),
        ("0.5 < b < 0.6", WhiteBox("b")),
        ("b > 0.9 and c < -0.9", WhiteBox(["b", "c"])),
        ("b - c > 2.5", WhiteBox(["b", "c"])),
        ("b * c > 1.8", GREY),
        ("ward == 'east' and c > 1.2", GREY),
    ],
)
def test_the_policy_defers_under_a_rule_and_acts_elsewhere(rule, setting):
    table, new = cases(4_000, 1), cases(20_000, 2)
    log = logged(table, np.where(table.eval(rule), 0, 0.5), 0.5)
    with pytest.warns(ReliabilityWarning, match="action 1"):
        fit = fitted(log, setting, observed=["b", "c", "ward"], **ONE_STEP)
    treated = fit.improve().recommend(new).eq(1).fillna(False)
    assert treated[new.eval(rule)].mean() < 0.02
    assert treated[~new.eval(rule)].mean() > 0.85
    assert np.isnan(mean(fit, "average_q")[0]).tolist() == [False, True]


@pytest.mark.parametrize(("setting", "least"), [(GREY, 0), (GREY, 1e-4), (WhiteBox("c"), 0)])
def test_a_rule_on_an_unseen_column_bars_the_action_where_it_may_apply(setting, least):
    table = cases(6_000, 3)
    log = logged(table, np.where(table.eval("ward == 'east' and c > 1.5"), least, 0.5), 0.5)
    with pytest.warns(ReliabilityWarning, match="never takes it in some states"):
        rules = fitted(log, setting, observed="ward", **ONE_STEP).improve().rules()
    assert rules["action"].eq(1).fillna(False).tolist() == [False, True, True]


def test_an_unseen_rule_among_three_actions():
    rng = np.random.default_rng(4)
    possible = np.where(rng.random(6_000) < 0.02, 2, 3)
    action = rng.integers(possible)
    log = pd.DataFrame({"action": action, "propensity": 1 / possible, "reward": action == 2})
    assert fitted(log, observed=[], **ONE_STEP).improve().step == 0
    assert fitted(log[possible == 3], observed=[], **ONE_STEP).improve().step == 1


def test_a_rare_action_is_not_taken_for_a_rule_but_new_extremes_defer():
    table = cases(4_000, 5)
    log = logged(table, np.clip(expit(3 * table["c"]), 0.05, 0.95), 1)
    fit = fitted(log, WhiteBox("c"), observed="b", **ONE_STEP)
    assert fit.diagnose().loc[("unsupported share", "all"), "figure"] == 0
    assert fit.improve().recommend(pd.DataFrame({"b": [0, 9]})).tolist() == [1, pd.NA]


@pytest.mark.parametrize("risk", ["abs(f) - 0.8", "b * c", "b * c * g"])
def test_curves_and_products_among_six_columns(risk):
    table = cases(6_000, 6)
    risk = 1.5 * table.eval(risk)
    log = logged(table, 0.1 + 0.8 * expit(risk), -0.2, risk)
    q = mean(fitted(log, WhiteBox(NAMES), observed=[], **ONE_STEP)).ravel()
    assert abs(q[1] - q[0] + 0.2) < 0.05


def test_the_judge_does_not_share_the_mistake_of_linear_features():
    table = cases(4_000, 7)
    log = logged(table, 0.1 + 0.8 * expit(2 * table.eval("b * c")), -0.2, table.eval("b * c"))
    fit = fitted(log, WhiteBox(["b", "c"]), observed=[], features="linear", **ONE_STEP)
    better = fit.improve()
    assert (better.step, better.rules()["action"].item()) == (0, 1)
    assert_allclose(mean(better, "slope"), -0.1, atol=0.04)


def test_what_trees_leave_unexplained_widens_the_interval():
    table = cases(5_000, 8)
    risk = 2.0 * ((table["b"] > 0.3) ^ (table["c"] + table["d"] > 0.5)) - 1
    log = logged(table, expit(risk), 0, risk)
    fit = fitted(log, WhiteBox(["b", "c", "d"]), observed=[], **ONE_STEP | {"draws": 100})
    q = fit.idata.posterior["q"].to_numpy().reshape(-1, 2)
    lower, upper = np.quantile(q[:, 1] - q[:, 0], [0.05, 0.95])
    assert lower < 0 < upper
    assert fit.improve().step == 0


@pytest.mark.parametrize("steps", [30, 120])
def test_the_walk_stops_while_enough_episodes_count(steps):
    rng, n = np.random.default_rng(9), 600 * steps
    chance = 0.5 if steps == 30 else 0.05
    action = rng.random(n) < chance
    log = pd.DataFrame({"episode": np.arange(n) // steps, "time": np.arange(n) % steps}).assign(
        action=action, propensity=np.where(action, chance, 1 - chance), reward=action
    )
    better = fitted(log, observed=[], draws=20).improve()
    odds = np.array([chance / (1 - chance), (1 - chance) / chance])
    choice = better.rules()["action"].dropna().astype(int)
    effective = 300 / np.prod(1 + better.step**2 * odds[choice])  # n/E[ρ²], exactly
    assert 80 < effective < 250
    truth = better.step * (choice - chance).sum()
    assert_allclose(better.summary()["gain"], truth, rtol=0.3)
    assert np.isnan(mean(better, "gain")[-1])


def test_no_step_is_taken_on_a_draw_that_is_not_finite():
    gain = np.tile(STEP_GRID, (100, 1))
    gain[0, 5] = np.nan
    assert largest_probable_step(STEP_GRID, gain, 0.95) == 0.2


@pytest.mark.parametrize(("law", "covariates"), [("skewed", 1), ("modified", 3)])
def test_observation_proxies_on_unkind_logs(law, covariates):
    log = Ward("readings", law, covariates, 0, 0).sample(5_000, np.random.default_rng(10))
    observed = [*log.filter(regex=r"^x\d"), "reading"]
    q = mean(fitted(log, readings(), observed=observed, draws=20), "average_q")[1]
    assert abs(q[1] - q[0] - log["effect"].mean()) < 0.09
