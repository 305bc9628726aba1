"""The made-up book does what its description says, and its truth is that of its rows."""

import doctest

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import bayes_onesided as bo
from bayes_onesided.datasets import simulate_book

PAYOFF = {1: "profit_if_repaid", 0: "profit_if_default"}
EVERYTHING = {"test_chance": 0.1, "take_up": 0.7, "young": 0.25, "shadow": True}


@pytest.fixture(scope="module")
def book():
    return simulate_book("zones", 200_000, selection=1.4, random_seed=1, **EVERYTHING)


def test_the_zones_the_cell_and_the_loans_are_as_described(book):
    d = book.data
    assert d["approved"][d["bureau_score"] >= 690].all()
    assert not d["approved"][d["bureau_score"] < 600].any()
    assert (d["automatic"] != d["bureau_score"].between(600, 689)).all()
    assert d["test_cell"][~d["approved"]].mean() == pytest.approx(0.1, abs=0.005)
    average = d["approved"] & d["bureau_score"].between(660, 680)
    assert d["booked"][average].mean() == pytest.approx(0.7, abs=0.015)
    assert d["matured"][d["booked"]].mean() == pytest.approx(0.75, abs=0.005)
    seen = (d["approved"] | d["test_cell"]) & d["booked"] & (d["months_ago"] >= 12)
    assert (d["repaid"].notna() == seen).all()
    assert (d["repaid"][seen] == book.outcomes[seen]).all()


def test_the_underwriter_has_the_stated_selection_and_ignores_the_shadow(book):
    judged = book.data.assign(repaid=book.outcomes)[~book.data["automatic"]]
    x = judged[["repaid", "phone_tenure", "debt_to_income"]].assign(s=judged["bureau_score"] / 60)
    coef = LogisticRegression(solver="newton-cholesky").fit(x, judged["approved"]).coef_[0]
    assert coef[0] == pytest.approx(book.selection, abs=0.05)
    assert abs(coef[1]) < 0.01


def test_the_truth_is_what_the_loans_would_earn_and_the_new_score_is_better(book):
    d, policy = book.data, book.policies["new score"]
    profit = d["profit_if_repaid"].where(book.outcomes == 1, d["profit_if_default"])
    earned = profit * d["booked"] * d["approved"]
    today = book.true_value("approved", payoff=PAYOFF)
    assert today == pytest.approx(earned.mean(), abs=3.5 * earned.sem())
    assert book.true_value() == pytest.approx(book.outcomes.mean(), abs=0.004)
    assert book.true_value(policy, payoff=PAYOFF) > today
    new, old = (roc_auc_score(book.outcomes, d[name]) for name in ("new_score", "bureau_score"))
    assert new > old + 0.03


def test_the_model_finds_the_true_gain(book, quick_fit):
    values = quick_fit(book.data[:20_000], **book.roles, boost=False).evaluate(
        book.policies, payoff=PAYOFF
    )
    new, old = (book.true_value(p, payoff=PAYOFF) for p in (book.policies["new score"], "approved"))
    gain = values.compare("new score", "status quo")
    assert abs(gain["mean"] - (new - old)) < 3 * gain["sd"]


@pytest.mark.parametrize("process", ["zones", "cutoff", "underwriter"])
def test_each_process_decides_the_same_applicants_and_is_read_without_a_doubt(process, recwarn):
    plain, full = (simulate_book(process, 2000, random_seed=2, **o) for o in ({}, EVERYTHING))
    shared = plain.data.columns.drop("repaid")
    pd.testing.assert_frame_equal(plain.data[shared], full.data[shared])
    assert np.all(plain.data.get("automatic", False)) == (process == "cutoff")
    for simulation in (plain, full):
        bo.OneSidedModel(simulation.data, **simulation.roles)
    assert [str(w.message) for w in recwarn if w.category is bo.ReliabilityWarning] == []


@pytest.mark.parametrize(
    "bad",
    [{"process": "rule"}, {"n": 0}, {"test_chance": 3}, {"take_up": 0}, {"young": 1}],
)
def test_a_bad_option_is_named(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must be"):
        simulate_book(**bad)


def test_the_example_runs():
    assert doctest.testmod(bo.datasets.book) == (0, 6)
