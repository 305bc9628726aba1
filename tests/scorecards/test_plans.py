"""Test plans, against simulation, Neyman's formula and a refit."""

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from bayes_onesided.scorecards.planning.design import LotteryDesign, value_of_information

pytestmark = pytest.mark.filterwarnings("error::bayes_onesided.ReliabilityWarning")

PLAN_OPTIONS = {"payoff": {1: 0.5, 0: -1.0}, "bands": "band", "volume": 4000}


def rule(d):
    return d["a"] > -1


def test_worth_is_the_simulated_gain_from_deciding_later():
    later = np.random.default_rng(0).normal(-0.3, np.sqrt(1.0 - 0.36), 1_000_000)
    assert value_of_information(-0.3, 1.0, 0.36) == pytest.approx(
        np.maximum(later, 0).mean(), rel=0.01
    )


def test_with_nothing_known_the_plan_is_neymans():
    sizes, payoff_variance, offer_cost = np.array([[1000.0, 3000, 2000], [1, 4, 1], [1, 1, 4]])
    links = np.vstack([np.r_[sizes, 0 * sizes], np.eye(6)])
    design = LotteryDesign(
        np.stack([sizes, 0 * sizes]),
        np.stack([payoff_variance] * 2),
        offer_cost,
        1e4 * links @ links.T,
        1.0,
        0.0,
    )
    loans, shape = design.best(500) * sizes, sizes * np.sqrt(payoff_variance / offer_cost)
    np.testing.assert_allclose(loans, 500 * shape / (shape @ offer_cost))
    assert design.variance(loans / sizes) == pytest.approx(
        sizes**2 @ (payoff_variance / loans), rel=1e-3
    )


def test_a_plan_carried_out_gives_the_width_that_it_forecast(lender, known, applicants, quick_fit):
    plan = lender.plan_test(rule, **PLAN_OPTIONS, budget=40)
    forecast, later = plan.forecast(), applicants(4000, seed=3)
    assert plan.cost == pytest.approx(40) and plan.chances[0] == 0
    assert forecast["width"].is_monotonic_decreasing and "than the cost" in repr(plan)
    later["chance"] = plan.test_chance(later)
    later["cell"] = ~later.approved & (np.random.default_rng(4).random(4000) < later.chance)
    before = known.assign(chance=0.05, cell=lender._posterior.spec.table.funnel.cell)
    roles = {"outcome": "y", "approved": "approved", "covariates": ["a"], "shadow": ["z"]}
    both = pd.concat([before, later], ignore_index=True)
    refit = quick_fit(both, 60, **roles, test_cell="cell", test_chance="chance", boost=False)
    comparison = refit.evaluate(rule, payoff=PLAN_OPTIONS["payoff"]).compare("policy")
    assert comparison["sd"] == pytest.approx(forecast["sd"]["plan"], rel=0.25)
    assert plan.plot().patches and plan.plot(var="width").lines
    with pytest.raises(bo.DataError, match="a band that the plan does not have"):
        plan.test_chance(later.assign(band=9))


def test_a_longer_horizon_is_worth_a_larger_test(lender):
    close = PLAN_OPTIONS | {"payoff": {1: 0.8, 0: -1.0}}
    short, long = (lender.plan_test(rule, **close, horizon=h) for h in (10, 1e12))
    assert short.worth < short.cost < long.cost < long.worth


@pytest.mark.parametrize(
    ("policy", "options", "error", "message"),
    [
        ("approved", {}, bo.DataError, "approves none of the past rejects"),
        (1, {"bands": "a"}, bo.DataError, "bands= takes at most"),
        (1, {"bands": "approved"}, bo.DataError, "cannot be bands="),
        (1, {"volume": 0}, ValueError, "volume must be"),
        (1, {"budget": -5}, ValueError, "budget must be"),
    ],
)
def test_a_pointless_plan_is_refused(lender, policy, options, error, message):
    with pytest.raises(error, match=message):
        lender.plan_test(policy, **PLAN_OPTIONS | options)


@pytest.mark.parametrize("labels", [None, False])
def test_a_plan_cuts_new_applicants_into_its_own_bands(labels, lender, known, applicants):
    bands, edges = pd.qcut(known.a, 4, labels=labels, retbins=True)
    plan, new = (
        lender.plan_test(rule, **PLAN_OPTIONS | {"bands": bands}),
        applicants(500, 1.0, seed=4),
    )
    expected = plan.chances.to_numpy()[np.searchsorted(edges[1:-1], new.a)]
    assert plan.chances.nunique() > 1
    np.testing.assert_array_equal(plan.test_chance(new), expected)
    for table in known, bands, bands.to_frame():
        assert plan.test_chance(table).equals(plan.test_chance())


def test_a_plan_spends_its_budget_on_the_eligible_alone(lender, known):
    plan = lender.plan_test(rule, **PLAN_OPTIONS, budget=20, eligible=lambda d: d.side == "north")
    chance = plan.test_chance(known)
    assert not chance[known.side == "south"].any() and plan.cost == pytest.approx(20)
    loans = chance[~known.approved].sum() * PLAN_OPTIONS["volume"] / len(known)
    assert plan.summary()["loans"].sum() == pytest.approx(loans)
