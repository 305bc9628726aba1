"""The warning on overlap says who is extrapolated, once in a call, and only where they count."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo

PAYOFF = {1: 0.3, 0: -1.0}
WHO = r"'score' from 400 to 599 \(.*'bankrupt' of 'yes'"


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), 2000
    table = pd.DataFrame(
        {"score": rng.integers(400, 900, rows), "group": rng.integers(2, size=rows)}
    )
    table["bankrupt"] = np.where(rng.random(rows) < 0.1, "yes", "no")
    table.loc[:1, "score"] = 400, 599
    table["approved"] = (table.score >= 600) & (table.bankrupt == "no")
    good = rng.random(rows) < expit((table.score - 550) / 100)
    return table.assign(y=(1.0 * good).where(table.approved), automatic=True)


@pytest.fixture(scope="module")
def fit(table, quick_fit):
    roles = {"outcome": "y", "approved": "approved", "automatic": "automatic"}
    return quick_fit(table, 30, covariates=["score", "bankrupt"], **roles)


def overlap_warnings(call):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call()
    return [str(w.message) for w in caught if "Poor overlap" in str(w.message)]


def test_it_names_the_columns_the_ranges_and_the_share(fit, table):
    share = f"{1 - table.approved.mean():.0%}"
    for call in (fit.mean, fit.predict, fit.inferred_sample):
        with pytest.warns(bo.ReliabilityWarning, match=f"{share} of .*{WHO}"):
            call()
    assert fit.diagnose()["advice"].str.contains(WHO)["overlap"]


def test_a_policy_is_told_only_of_those_whom_it_approves(fit, table):
    looser = (table.score >= 550) & (table.bankrupt == "no")
    (message,) = overlap_warnings(lambda: fit.evaluate({"looser": looser}, payoff=PAYOFF))
    added = table.score[looser & ~table.approved]
    assert f"{len(added) / looser.sum():.0%} of the approvals of 'looser'" in message
    assert f"'score' from {added.min()} to {added.max()}" in message and "bankrupt" not in message


def test_it_is_silent_where_the_answer_does_not_rest_on_them(fit, table):
    tighter = table.approved & (table.score >= 650)
    assert not overlap_warnings(lambda: fit.evaluate({"tighter": tighter}, payoff=PAYOFF))
    assert not overlap_warnings(lambda: fit.predict(table[tighter]))
    assert "100% of these rows" in overlap_warnings(lambda: fit.predict(table[~table.approved]))[0]


def test_it_warns_once_in_a_call(fit):
    with warnings.catch_warnings(action="ignore"):
        values = fit.evaluate({"everybody": 1}, payoff=PAYOFF, by="group")
    assert len(overlap_warnings(lambda: values.disparity("everybody", bad=0, reference=0))) == 1
