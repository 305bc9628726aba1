"""Policies, payoffs and groups line up with the rows and levels that the user meant."""

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from bayes_onesided.evaluation.inputs import group_name, read_groups, read_payoff, read_policy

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
    with pytest.warns(bo.ReliabilityWarning, match="matched by label"):
        found = read_policy(lambda d: d.sort_index().tenure > 6, read(table), "p")
    np.testing.assert_array_equal(found[0], table.tenure > 6)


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
    with pytest.warns(bo.ReliabilityWarning, match="key 1 is read as 'yes'"):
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
    with pytest.warns(bo.ReliabilityWarning, match="differ only in case"):
        read_groups(np.resize(["AAA", "Aaa", "B"], len(loans)).tolist(), table)
