"""What each kind of evidence on γ is worth: bounds, conflicts, signs, and a stated prior."""

import warnings

import numpy as np
import pytest

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")


@pytest.fixture(scope="module")
def leaking():
    return bo.datasets.simulate("binary", 8000, leak=0.5, random_seed=0)


def with_cell(world, chance=0.1):
    cell = ~world.data["approved"] & (np.random.default_rng(0).random(len(world.data)) < chance)
    data = world.data.assign(cell=cell, y=world.outcomes.where(cell | world.data["approved"]))
    return data, {**world.roles, "test_cell": "cell", "test_chance": chance}


def test_the_bound_holds_the_truth_that_a_trusted_leak_misses(leaking, quick_fit):
    truth = leaking.outcomes[~leaking.data["approved"]].mean()
    trusted = quick_fit(leaking.data, **leaking.roles | {"identify": "shadow"})
    bounded = quick_fit(leaking.data, **leaking.roles | {"identify": "bound"})
    wrong, wide = (fit.mean().summary().loc["rejected"] for fit in (trusted, bounded))
    assert wrong["upper"] < truth
    assert wide["lower"] < truth < wide["upper"]
    assert "bound" in repr(bounded)
    weighed = quick_fit(leaking.data, **leaking.roles)
    low, high = weighed.mean().summary().loc["rejected", ["lower", "upper"]]
    assert low < wrong["mean"] < truth < high
    assert weighed.selection().summary()["sound"].isna().all()  # Nothing can test it.


def test_a_test_cell_tells_whether_a_shadow_is_sound(leaking, quick_fit):
    for world, sound in (
        (leaking, False),
        (bo.datasets.simulate("binary", 8000, random_seed=0), True),
    ):
        data, roles = with_cell(world)
        table = quick_fit(data, 30, **roles | {"identify": "auto"}).selection().summary()
        assert (table.loc["shadow", "sound"] > 0.5) == sound
        assert (
            abs(table.loc["posterior", "mean"] - world.selection) < 3 * table.loc["posterior", "sd"]
        )


def test_a_leak_conflicts_with_a_test_cell_and_the_warning_says_what_to_do(leaking, quick_fit):
    data, roles = with_cell(leaking)
    with pytest.warns(bo.ReliabilityWarning, match="Believe the test cell.*covariates="):
        quick_fit(data, 30, **roles | {"identify": "shadow"}).mean()
    data, roles = with_cell(bo.datasets.simulate("binary", 8000, random_seed=0))
    assert quick_fit(data, 30, **roles)._examiner.check("sources agree").verdict == "ok"


def test_a_stated_prior_is_mentioned_once_and_not_held_against_the_user(
    loans, loan_roles, quick_fit
):
    roles = loan_roles | {"shadow": [], "priors": bo.Priors.from_odds_ratio(1, 5)}
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = quick_fit(loans, 30, **roles)
        fit.mean(), fit.evaluate(1, payoff={1: 1, 0: -1}), fit.mean()
    (message,) = (str(w.message) for w in caught)
    assert "rests on the prior that you stated" in message
    assert "fail" not in fit.diagnose()["verdict"].tolist()


def test_a_prior_that_favours_default_is_questioned_until_the_level_is_named(quick_fit):
    book = bo.datasets.simulate_book("underwriter", 2500, random_seed=0)
    data = book.data.assign(default=1 - book.data["repaid"])
    roles = {**book.roles, "outcome": "default", "covariates": ["bureau_score"]}
    with pytest.warns(bo.ReliabilityWarning, match="wrong sign"):
        quick_fit(data, 20, **roles, priors=bo.Priors.from_odds_ratio(1, 5))
    with warnings.catch_warnings(action="error"):
        fit = quick_fit(data, 20, **roles, priors=bo.Priors.from_odds_ratio(1, 5, favouring=0))
    ends = fit.selection().summary().loc["prior", ["lower", "upper"]]
    assert ends.tolist() == pytest.approx([-np.log(5), 0], abs=0.02)


def test_a_narrow_prior_far_from_the_table_is_called_a_conflict(quick_fit):
    data, roles = with_cell(bo.datasets.simulate("binary", 4000, random_seed=0))
    fit = quick_fit(data, 30, **roles, priors=bo.Priors.from_odds_ratio(0.30, 0.31))
    with pytest.warns(bo.ReliabilityWarning) as caught:
        fit.mean()
    messages = " ".join(str(warning.message) for warning in caught)
    assert "conflicts with the table" in messages and "rests on the prior" not in messages
