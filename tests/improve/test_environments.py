"""The simulators against published figures, closed forms and their own samples."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayes_onesided.datasets.environments import pomdp
from bayes_onesided.improve.stepping import curvature, safe_step


@pytest.mark.parametrize(
    ("name", "value", "slope", "gain", "naive_gain"),
    [
        ("cancer", 0.54, 0, 0, -0.34),
        ("lending", 0.0396, 0.03308, 0.03308, 0.0284),
        ("clinic", 1.88375, 0.076492, 0.074421, -0.19045),
        ("drift", 1.815, 0.051, 0.051, -0.465),
    ],
)
def test_values_and_gains(name, value, slope, gain, naive_gain):
    world = pomdp(name)
    truth = world.truth
    exact = [truth.value, truth.slope, world.gain(truth.policy), world.gain(truth.naive_policy)]
    assert_allclose(exact, [value, slope, gain, naive_gain], atol=1e-6)
    steps = world.enumerate()
    assert_allclose(steps["reward"] @ steps["probability"], value, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "time", "rows"),
    [
        ("cancer", 0, [[0.4, 0.2, 0.54]]),
        ("lending", 0, [[0, -0.36, -0.110267], [0, 0.097143, 0.103829]]),
        ("clinic", 0, [[2.045542, 2.066811, 2.104301], [1.297489, 1.697072, 1.614187]]),
        ("clinic", 1, [[1.446939, 1.423090, 1.468677], [0.804845, 1.113224, 1.054287]]),
        ("clinic", 2, [[0.752330, 0.734369, 0.765429], [0.317798, 0.541244, 0.498916]]),
        ("drift", 1, [[1.360273, 1.396636, 1.436636], [0.681889, 0.970778, 0.933000]]),
    ],
)
def test_q_and_v(name, time, rows):
    truth = pomdp(name).truth.sel(time=time)
    assert_allclose(np.column_stack([truth.q, truth.v]), rows, atol=1e-6)


def test_samples_follow_the_enumerated_law():
    world, keys = pomdp("clinic"), ["time", "incumbent_view", "reading", "action", "reward"]
    exact = world.enumerate().groupby(keys)["probability"].sum()
    assert_allclose(
        world.sample(50_000, random_seed=1).groupby(keys).size() / 50_000, exact, atol=0.008
    )


def test_the_sign_of_a_continuous_reading_is_the_discrete_one():
    truth = pomdp("clinic", continuous=True).truth
    high = truth.q.weighted(truth.share * (truth.reading > 0)).mean("reading")
    assert_allclose(high, pomdp("clinic").truth.q.sel(reading=1))


def test_figure_2_matches_its_closed_form():
    for alpha, error in np.random.default_rng(1).uniform(0.001, [0.6, 0.5], (300, 2)):
        world = pomdp("cancer", prevalence=alpha, error=error)
        naive, true = (world.truth[name].to_numpy().argmax() for name in ("naive", "q"))
        edge = alpha * (1 - alpha) / ((1 - 2 * alpha) * (1 + alpha))
        treats_all = alpha < 1 / 3 and error < edge
        treats_none = 1 / 3 < alpha < np.sqrt(2) - 1 and error > edge
        assert (naive != true) == (treats_all or treats_none)
        if naive != true:
            assert (world.gain([[naive]]) < 0) == treats_all
        assert (world.truth.slope > 0) == (error > min(2 * alpha, 1 - alpha) / (1 + alpha))


def test_the_bound_holds_in_random_environments():
    rng = np.random.default_rng(2)
    for horizon in rng.integers(1, 6, 60):
        shapes = {"start": (), "view": (3,), "reading": (3,), "incumbent": (3,)}
        laws = {name: rng.dirichlet([0.3] * 3, shape) for name, shape in shapes.items()}
        world = replace(
            pomdp("clinic"),
            **laws,
            horizon=horizon,
            transition=rng.dirichlet([0.1] * 3, (3, 3)),
            reward=rng.random((3, 3)),
            readings=np.arange(3),
        )
        slope, c = float(world.truth.slope), curvature(1, horizon)
        for step in (0.01, 0.3, 1):
            assert (
                abs(world.gain(world.truth.policy, step=step) - step * slope) <= c * step**2 + 1e-12
            )
        step = safe_step(slope, c)
        assert world.gain(world.truth.policy, step=step) >= step * slope / 2 - 1e-12


def test_bad_requests_are_refused():
    with pytest.raises(ValueError, match="Choose from cancer"):
        pomdp("clinics")
    with pytest.raises(ValueError, match="too many episodes"):
        pomdp("clinic", continuous=True).enumerate()
