"""One-sided lending is the one-step case, so both halves of the package must agree on it."""

import numpy as np
import pytest

import bayes_onesided as bo
from tests.improve.helpers import GREY, WHITE, fitted, mean


def test_both_halves_find_the_same_gain_on_lending():
    population = bo.datasets.pomdp("lending").enumerate()
    loans = population.loc[population.index.repeat((population["probability"] * 50_000).round())]
    loans = loans[["reading", "action"]].assign(
        repaid=np.where(loans["action"] == 1, loans["reward"] > 0, np.nan)
    )
    model = bo.OneSidedModel(loans, outcome="repaid", approved="action", shadow=["reading"])
    values = model.fit(method="laplace", random_seed=1).evaluate(
        {"rule": lambda d: (d["action"] == 1) & (d["reading"] == 1)}, payoff={1: 0.2, 0: -1.0}
    )
    one_sided = float(values.idata.posterior["gain"].sel(policy="rule").mean())
    assert one_sided == pytest.approx(0.03308, abs=2e-4)
    for setting in (WHITE, GREY):
        better = fitted(population, setting).improve()
        assert better.rules()["action"].fillna(-1).tolist() == [0, -1]
        assert mean(better, "gain")[-1] == pytest.approx(0.03308, abs=1e-6)
