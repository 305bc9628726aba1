"""The named scenarios, the simulated officer and the real tables match their descriptions."""

import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit

import bayes_onesided as bo


@pytest.mark.parametrize(
    ("name", "policy", "printed", "within"),
    [
        ("case1", "mix 0.6", 6.89, 0.01),
        ("case2", "mix 0.7", 0.321, 0.001),
        ("learning", "oracle", 4.79, 0.03),
    ],
)
def test_true_values_of_the_papers_cases(name, policy, printed, within):
    world = bo.datasets.simulate(name, 50, random_seed=0)
    assert world.true_value(world.policies[policy]) == pytest.approx(printed, abs=within)


def test_a_true_value_matches_its_closed_form():
    # E[Y; a + z > -0.8] for jointly normal Y and a + z.
    exact = 1.4 / np.sqrt(2) * np.exp(-0.16) / np.sqrt(2 * np.pi)
    world = bo.datasets.simulate("strong", 50, random_seed=0)
    assert world.true_value(world.policies["rule"]) == pytest.approx(exact, abs=0.002)


def test_the_officer_follows_the_stated_odds_and_leaves_the_table_alone():
    loans = bo.datasets.load("credit_data")
    before = loans.copy()
    world = bo.datasets.hide_outcomes(
        loans, outcome="Status", event="good", selection=1.5, effects={"Age": 0.5}, random_seed=0
    )
    good, age = loans.Status == "good", (loans.Age - loans.Age.mean()) / loans.Age.std()
    x, approved = np.c_[np.ones(len(age)), good, age], world.data.approved.to_numpy()
    solution = optimize.root(lambda b: (approved - expit(x @ b)) @ x, np.zeros(3))
    assert solution.x == pytest.approx([0, 1.5, 0.5], abs=0.2)
    assert (world.data.Status.notna() == world.data.approved).all() and loans.equals(before)
    assert world.true_value("approved") == pytest.approx((good & world.data.approved).mean())


def test_real_tables_have_their_documented_sizes():
    sizes = {"credit_data": 4454, "lending_club": 9857, "credit_card": 1319, "mroz": 753}
    sizes |= {"rand_hie": 20_190, "nlswork": 28_534}
    assert {name: len(bo.datasets.load(name)) for name in sizes} == sizes
