"""Given the whole population, each estimator must return the truth, or its known error."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayes_onesided.datasets.environments import pomdp
from bayes_onesided.errors import ReliabilityWarning
from bayes_onesided.improve import ObservationProxies, proxy_effect
from tests.improve.helpers import GREY, RATIO, SOLVERS, WHITE, actions, coin, fitted, mean, readings


@cache
def population(name):
    return pomdp(name).enumerate()


def step_with_neighbours(name):
    steps = population(name)
    before, now, after = (steps[steps["time"] == t].reset_index() for t in range(3))
    return now.assign(
        returns=now["reward"] + after["reward"],
        last_action=before["action"],
        next_action=after["action"],
        last_reading=before["reading"],
    )


def effect(table, outcome, **roles):
    options = {"action": "action", "weights": "count", "draws": 50, "random_seed": 1}
    return proxy_effect(table, outcome=outcome, **roles, **options)


@pytest.mark.parametrize("name", ["cancer", "lending", "clinic", "drift"])
@pytest.mark.parametrize("setting", [WHITE, RATIO, GREY])
def test_white_and_grey_boxes(name, setting):
    world, fit = pomdp(name), fitted(population(name), setting)
    for variable in ("q", "v", "advantage"):
        assert_allclose(mean(fit, variable), world.truth[variable], atol=1e-6)
    assert_allclose(fit.as_printed()["naive"], world.truth.naive.to_numpy().ravel(), atol=1e-9)
    better = fit.improve()
    assert better.step == (name != "cancer")
    assert_allclose(mean(better, "slope"), world.truth.slope, atol=1e-6)
    gains = [world.gain(world.truth.policy, step=step) for step in np.arange(21) / 20]
    assert_allclose(mean(better, "gain"), gains, atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("name", "setting", "times"),
    [("clinic", readings, [1, 2]), ("drift", readings, [1, 2]), ("drift", actions, [1])],
)
def test_black_boxes(name, setting, times, solver):
    truth, fit = pomdp(name).truth, fitted(population(name), setting(solver))
    reached = truth.time.isin(times)
    assert_allclose(mean(fit), truth.q.where(reached), atol=1e-6)
    slope = (truth.share * truth.advantage.max("action").clip(0)).where(reached).sum()
    assert_allclose(mean(fit.improve(), "slope"), slope, atol=1e-6)


def test_the_last_action_may_join_the_proxy():
    fit = fitted(population("clinic"), readings(last_action=True))
    assert_allclose(mean(fit)[1:], pomdp("clinic").truth.q[1:], atol=1e-6)


def test_the_safe_step():
    better = fitted(population("clinic")).improve(method="bound")
    assert_allclose(better.step, 0.004781, atol=1e-6)
    assert_allclose(pomdp("clinic").gain(better.recommend, step=better.step), 0.000366, atol=1e-6)
    assert_allclose(better.summary()["gain"], 0.004781 * 0.076492 / 2, atol=1e-6)
    assert fitted(population("lending")).improve(method="bound").step == 1


@pytest.mark.parametrize("seed", range(4))
def test_random_environments_with_three_actions_and_spare_levels(seed):
    rng = np.random.default_rng(seed)
    world = replace(
        pomdp("lending"),
        horizon=2,
        reading=rng.dirichlet([1] * 3, 2),
        incumbent=rng.dirichlet([4] * 3, 2),
        transition=coin(rng.uniform(0.05, 0.3, (2, 3)) + np.array([[0], [0.6]])),
        reward=rng.normal(size=(2, 3)),
        readings=np.arange(3),
    )
    steps = world.enumerate()
    for setting in (WHITE, RATIO, GREY, readings(SOLVERS[seed % 3])):
        q = fitted(steps, setting).as_printed().loc[1, "corrected"]
        assert_allclose(q, world.truth.q[1].to_numpy().ravel(), atol=1e-6)


def test_the_incumbent_may_read_part_of_the_observation():
    world = replace(pomdp("clinic"), horizon=2, incumbent=coin([0.4, 0.8]))
    steps, seen = world.enumerate(), ["incumbent_view", "reading"]
    black = fitted(steps, ObservationProxies("reading", n_states=2), observed=seen)
    plain = steps[steps["time"] == 1].assign(total=lambda d: d["reward"] * d["probability"])
    sums = plain.groupby([*seen, "action"])[["total", "probability"]].sum()
    assert_allclose(mean(black)[1].ravel(), sums["total"] / sums["probability"], atol=1e-6)
    assert_allclose(mean(fitted(steps, RATIO, observed=seen))[1], mean(black)[1], atol=1e-6)


def test_episodes_that_end_early_earn_nothing_afterwards():
    steps = population("clinic")
    # A patient who is treated in vain leaves.
    left = ((steps["action"] == 1) & (steps["reward"] == 0)).groupby(steps["episode"]).cummax()
    gone = left.groupby(steps["episode"]).shift(fill_value=False)
    short = steps[~gone]
    padded = steps.assign(
        reward=steps["reward"].mask(gone, 0), reading=steps["reading"].mask(gone, 2)
    )
    for setting in (GREY, WHITE):
        short_fit, padded_fit = fitted(short, setting), fitted(padded, setting)
        assert_allclose(mean(short_fit), mean(padded_fit)[:, :2], atol=1e-6)
        assert short_fit.improve().step > 0
        for variable in ("slope", "gain"):
            assert_allclose(
                mean(short_fit.improve(), variable), mean(padded_fit.improve(), variable), atol=1e-6
            )


def test_the_printed_formulas_are_wrong_by_the_known_amounts():
    cancer = fitted(population("cancer")).as_printed()
    assert_allclose(cancer["printed"], [0.541, 0.769], atol=5e-4)
    assert_allclose(cancer["naive"].iloc[1], 0.692, atol=5e-4)
    printed = fitted(population("clinic"), readings()).as_printed()["printed"]
    assert_allclose(printed[1, "reading=1", 0], -0.357, atol=5e-4)
    truth = pomdp("clinic").truth
    printed_advantage = fitted(population("clinic"), WHITE).as_printed()["printed_advantage"]
    assert_allclose(printed_advantage, (truth.advantage - truth.v).to_numpy().ravel())
    moved = mean(fitted(population("clinic"), actions()))[1]
    assert_allclose(np.abs(moved - truth.q[1]).max(), 0.170, atol=5e-4)


@pytest.mark.parametrize(("name", "error"), [("clinic", 0.134), ("drift", 0.190)])
def test_swapped_proxies_suit_the_reward_but_not_the_return(name, error):
    table, roles = step_with_neighbours(name), {"z": "next_action", "w": "last_action"}
    by_weighting = fitted(table, episode=None, time=None)
    assert_allclose(
        mean(effect(table, "reward", x="reading", **roles)), mean(by_weighting)[0], atol=1e-6
    )
    returns = mean(effect(table, "returns", x="reading", **roles))
    assert_allclose(np.abs(returns - pomdp(name).truth.q[1]).max(), error, atol=5e-4)


def test_the_outcome_bridge_confirms_the_action_bridge():
    table, truth = step_with_neighbours("clinic"), pomdp("clinic").truth.sel(time=1)
    for reading in (0, 1):
        table["part"] = table["returns"] * (table["reading"] == reading)
        partial_mean = mean(effect(table, "part", z="last_reading", w="reading"), "outcome")
        assert_allclose(partial_mean / float(truth.share[reading]), truth.q[reading], atol=1e-6)


def test_strength_is_n_times_the_squared_correlation():
    table = step_with_neighbours("clinic")
    strength = fitted(population("clinic"), readings()).diagnose().loc[("proxy strength (n·ρ²)", 1)]
    expected = (table.groupby("action")["count"].sum() * pd.Series([0.099419, 0.131557]) ** 2).min()
    assert_allclose(strength["figure"], expected, rtol=1e-4)


def test_useless_proxies_identify_nothing():
    redrawn = replace(pomdp("clinic"), transition=coin(np.full((2, 2), 0.5)))
    with pytest.warns(ReliabilityWarning) as caught:
        fit = fitted(redrawn.enumerate(), readings())
    assert "do not tell 2 states apart" in str(caught[0].message)
    assert np.isnan(mean(fit)).all()
    assert "No step is identified" in fit.improve().reason


def test_a_third_state_is_noticed_when_the_proxies_have_room_for_it():
    sticky = 0.1 + 0.7 * np.eye(3)
    world = replace(
        pomdp("clinic"),
        horizon=2,
        start=np.full(3, 1 / 3),
        view=coin([0.1, 0.5, 0.9]),
        reading=sticky,
        transition=np.stack([sticky, sticky], axis=1),
        reward=np.array([[0.9, 0.8], [0.1, 0.7], [0, 0.4]]),
        readings=np.arange(3),
    )
    with pytest.warns(ReliabilityWarning, match="Raise n_states"):
        fitted(world.enumerate(), readings())
    enough = fitted(world.enumerate(), readings(n_states=3))
    assert_allclose(mean(enough)[1], world.truth.q[1], atol=1e-6)
