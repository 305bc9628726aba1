"""The white box's walk is right if either of its two models is."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from bayes_onesided.improve import WhiteBox
from bayes_onesided.improve.estimators.features import FeatureRecipe
from tests.improve.helpers import fitted, mean

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.errors.ReliabilityWarning")

STATES = list(product((0, 1), repeat=2))
STEPS = np.arange(21) / 20


def population(treats, earns, horizon):
    """Return every episode, and the true gain at each step of treating always.

    The incumbent sees u and v. Treating makes u likelier at the next step.
    """

    def arrives(u, v, last):
        chance = 0.3 + 0.4 * last
        return (chance if u else 1 - chance) / 2

    rows, value = [], np.zeros(len(STEPS))
    for number, path in enumerate(product(product(STATES, (0, 1)), repeat=horizon)):
        chance, last, episode_rows = np.ones(len(STEPS)), 0, []
        for time, ((u, v), action) in enumerate(path):
            p = (1 - STEPS) * treats(u, v) + STEPS
            chance, last = chance * arrives(u, v, last) * (p if action else 1 - p), action
            episode_rows.append((number, time, u, v, action, earns(u, v, action)))
        value += chance * sum(row[-1] for row in episode_rows)
        rows += [(*row, round(chance[0] * 1e14)) for row in episode_rows]
    names = ["episode", "time", "u", "v", "action", "reward", "count"]
    return pd.DataFrame(rows, columns=names), value - value[0]


@pytest.mark.parametrize(
    ("treats", "earns"),
    [
        (lambda u, v: 0.1 + 0.8 * u * v, lambda u, v, a: a * (1 + u) + 2 * u - v),
        (lambda u, v: expit(2 * u - v - 1), lambda u, v, a: a * (1 + 3 * u * v) + u * v),
    ],
    ids=["the incumbent is not additive", "the reward is not additive"],
)
@pytest.mark.parametrize("horizon", [1, 3])
def test_one_wrong_model_leaves_the_gain_exact(treats, earns, horizon, monkeypatch):
    # The judge would otherwise fit a table, and have no wrong model.
    monkeypatch.setattr(FeatureRecipe, "for_judge", lambda recipe: recipe)
    steps, gains = population(treats, earns, horizon)
    fit = fitted(steps, WhiteBox(["u", "v"]), observed=[], features="linear", draws=20)
    better = fit.improve()
    assert (better.rules()["action"] == 1).all()
    assert_allclose(mean(better, "gain"), gains, atol=1e-4)


def test_no_gain_is_invented_where_the_action_does_nothing():
    z_values = []
    for seed in range(100, 112):
        rng = np.random.default_rng(seed)
        u, v, noise = rng.normal(size=(3, 2_000))
        action = rng.random(2_000) < 0.1 + 0.8 * expit(u + v + u * v)
        table = pd.DataFrame({"u": u, "v": v, "action": action, "reward": 0.3 * noise - u - v})
        table["reading"] = rng.integers(4, size=2_000)
        better = fitted(table, WhiteBox(["u", "v"]), episode=None, time=None, draws=20).improve()
        gain = better.idata.posterior["gain"].sel(step=0.05)
        z_values.append(float(gain.mean() / gain.std()) if gain.any() else 0)
    assert abs(np.mean(z_values)) < 3 / np.sqrt(len(z_values))
