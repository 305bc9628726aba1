"""Policies, payoffs and groups line up with the rows and levels that the user meant."""

import warnings

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from bayes_onesided.questions.groups import group_name, read_groups
from bayes_onesided.questions.payoffs import read_payoff
from bayes_onesided.questions.policies import read_policy
from bayes_onesided.questions.question import Question

pytestmark = pytest.mark.filterwarnings("error::bayes_onesided.ReliabilityWarning")


@pytest.fixture
def read(loan_roles):
    return lambda data, **roles: bo.OneSidedModel(data, **loan_roles | roles)._spec.table


def merged(d):
    both = d.merge(pd.DataFrame({"home": ["own", "rent", "other"], "cut": 6}), how="left")
    return both.tenure > both.cut


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize(
    "rule",
    [merged, lambda d: pd.Series(d.tenure.to_numpy() > 6), lambda d: d.tenure.sort_values() > 6],
)
def test_a_function_is_lined_up_on_a_shuffled_table(rule, step, loans, read):
    table = loans[::step].sample(frac=1, random_state=0)
    np.testing.assert_array_equal(read_policy(rule, read(table), "p"), [table.tenure > 6] * 2)


def test_an_answer_that_ignores_the_order_is_matched_by_label_with_a_warning(loans, read):
    table = loans.sample(frac=1, random_state=0)
    decisions = read_policy(lambda d: d.sort_index().tenure > 6, read(table), "p", doubts := [])
    assert "matched by label" in doubts[0].message
    np.testing.assert_array_equal(decisions[0], table.tenure > 6)


@pytest.mark.parametrize(("no", "yes"), [("N", "Y"), (0.0, 1.0), ("declined", "approved")])
@pytest.mark.parametrize("dtype", [None, object, "category"])
def test_a_function_may_take_the_approval_as_a_flag_or_as_spelled(no, yes, dtype, loans, read):
    spelled = pd.Series(np.where(loans.approved, yes, no), dtype=dtype)
    table = read(loans.assign(approved=spelled))
    for rule in (
        lambda d: d.approved | (d.tenure > 6),
        lambda d: (d.tenure > 6) | d.approved,
        lambda d: (d.approved == yes) | (d.tenure > 6),
    ):
        expected = [np.ones(len(loans)), loans.tenure > 6]
        np.testing.assert_array_equal(read_policy(rule, table, "p"), expected)


def test_payoff_keys_that_could_mean_two_things_say_how_they_were_read(loans, read):
    table = read(loans.assign(repaid=loans.repaid.map({1: "no", 0: "yes"})), event="no")
    assert "key 1 is read as 'yes'" in Question.ask(table, 1, {1: 0.5, 0: -1}).doubts[0].message
    coded = read_payoff({1: 0.5, 0: -1}, table)
    np.testing.assert_array_equal(coded, read_payoff({"yes": 0.5, "no": -1}, table))


def test_groups_by_a_series_an_array_or_several_columns(loans, read):
    bands = pd.qcut(loans.income, 3, labels=["low", "middle", "high"])
    table = read(loans.assign(band=bands))
    for by in ("band", ["band"], bands[::-1], bands.array):
        group, labels = read_groups(by, table)
        assert labels == ["low", "middle", "high"] and (group == bands.cat.codes).all()
    group, labels = read_groups(["home", bands], table)
    assert np.array(labels)[group].tolist() == (loans.home + ", " + bands.astype(str)).tolist()
    assert group_name(["home", bands], table) == "home, income"
    with pytest.raises(bo.DataError, match="cannot be by="):
        read_groups(loans.repaid == 1, table)
    asked = Question.mean(table, np.resize(["AAA", "Aaa", "B"], len(loans)).tolist())
    assert "differ only in case" in asked.doubts[0].message


def test_a_tie_to_the_past_decision_that_cannot_be_read_is_refused(loans, read):
    table, outside = read(loans), np.random.default_rng(1).random(len(loans)) < 0.3
    with pytest.raises(bo.DataError, match=r"lambda d: d\['approved'\] \| rule"):
        read_policy((loans.approved == 1) | outside, table, "p")
    with pytest.raises(bo.DataError, match="which others were approved"):
        read_policy(lambda d: d.tenure > d.tenure[d.approved == 1].mean(), table, "p")
    tighter = read_policy((loans.approved == 1) & outside, table, "p")
    assert not tighter[1].any() and (tighter[0] == outside)[table.approved].all()
    rng = np.random.default_rng(0)
    lots = read_policy(lambda d: rng.random(len(d)) < 0.3, table, "p")
    np.testing.assert_allclose(lots.mean(axis=1), 0.3, atol=0.05)


def test_a_pilot_is_not_the_status_quo_but_a_lottery_spelled_as_approved_is(loans, read):
    ok, cell = loans.tenure > 6, loans.tenure.between(5.5, 6)
    data = loans.assign(approved=ok | cell, cell=cell, repaid=np.arange(len(loans)) % 2)
    pilot = read(data, test_cell="cell", test_chance=cell * 1.0)
    np.testing.assert_array_equal(read_policy(ok | cell, pilot, "p")[1], ok | cell)
    drawn = ~ok & (np.arange(len(loans)) % 5 == 0)
    lottery = read(data.assign(approved=ok | drawn, cell=drawn), test_cell="cell", test_chance=0.2)
    for policy, table in ("approved", pilot), (data.approved, pilot), (ok | drawn, lottery):
        assert read_policy(policy, table, "p").mean(axis=1).tolist() == [1, 0]


@pytest.mark.parametrize("cost", [0, 50])
def test_a_payoff_from_the_amount_granted_cannot_value_rejects(cost, loans, loan_fit):
    granted = loans.amount * loans.approved
    payoff = {1: 0.2 * granted - cost, 0: -granted - cost}
    with pytest.raises(bo.DataError, match="amount granted"):
        loan_fit.evaluate(1, payoff=payoff)
    sets = loan_fit.evaluate("approved", payoff=payoff).swap_set("approved")["payoff"]
    assert np.isfinite(sets["kept in"]) and np.isnan(sets["kept out"])


@pytest.mark.parametrize("worked_out", [False, True])
def test_a_special_code_is_not_money(worked_out, loans, read):
    coded = (loans.index % 10 == 0) & (loans.approved == 0)
    data = loans.assign(amount=loans.amount.mask(coded, 999999))
    covariates = ["income", "amount"] if worked_out else ["income"]
    with warnings.catch_warnings(action="ignore"):  # Nobody with the code was approved.
        table = read(data, covariates=covariates, special=[999999])
    payoff = {1: 0.2 * data.amount if worked_out else "amount", 0: -1}
    with pytest.raises(bo.DataError, match=f"special code in {coded.sum()} rows"):
        read_payoff(payoff, table)
    today = read_payoff(payoff, table, decisions=read_policy("approved", table, "p")[None])
    np.testing.assert_array_equal(np.isnan(today[0]), coded)


def test_a_decision_is_never_taken_for_its_columns_code(loans, read):
    table = read(loans.assign(income=loans.income.mask(loans.index < 40, 0)), special=[0])
    decisions = read_policy(lambda d: d.income > 40_000, table, "p")
    np.testing.assert_array_equal(decisions[1], table.frame.income > 40_000)


def test_a_gap_does_not_rename_the_other_groups(loans, read):
    band = (loans.tenure > 6).map({False: 600, True: 640}).mask(loans.index < 9)
    assert read_groups(band, read(loans))[1] == ["600", "640", "(missing)"]
