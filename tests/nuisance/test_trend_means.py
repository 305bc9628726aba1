"""Levels beyond a rule's edge, against an ordered logit whose chances are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo


@pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")
@pytest.mark.parametrize("order", [("lost", "late", "paid"), ("late", "paid", "lost")])
def test_a_middle_level_gives_way_to_the_worst_beyond_the_edge(order, quick_fit):
    rng, scores = np.random.default_rng(0), {"lost": 0, "late": 1, "paid": 2}
    x = rng.normal(size=15_000)
    level = np.digitize(2 * x + rng.logistic(size=len(x)), [-1.5, 1.0])
    status = pd.Series(np.array(list(scores))[level]).where(x > -0.2)
    fit = quick_fit(
        pd.DataFrame({"x": x, "status": status, "automatic": True}),
        40,
        outcome="status",
        covariates=["x"],
        automatic="automatic",
        family=bo.families.Levels({name: scores[name] for name in order}),
        boost=False,
    )
    deep, lost = x < -1, expit(-1.5 - 2 * x)
    for name, chance in {"lost": lost, "late": expit(1 - 2 * x) - lost}.items():
        values = fit.evaluate(deep, payoff={level: float(level == name) for level in scores})
        estimate = values.summary().loc["policy", "mean"] / deep.mean()
        assert estimate == pytest.approx(chance[deep].mean(), abs=0.07)
