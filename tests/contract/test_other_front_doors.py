"""The laws that apply to the calls which take a table, and not a fit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import bayes_onesided as bo
from case_studies.studies.unkind_books import BOOKS, Book
from tests.contract.calls import case, policy
from tests.contract.test_agreement import assert_equal, in_units
from tests.contract.test_every_call import restyled

BOOK = Book("good", {"weights": "weight", "cluster": "branch", "counts": "count", "event": "good"})
TABLE = BOOK.draw(4000, np.random.default_rng(0))


def estimate(table, method):
    parts = {k: lambda d, k=k: policy(d) & (d["channel"] == k) for k in ("shop", "web")}
    return bo.frequentist.estimate(
        table,
        outcome="y",
        event="good",
        approved="decision",
        approved_as="Accept",
        covariates=["score", "channel", "accounts"],
        special={"accounts": [-999]},
        shadow=["tenure"],
        identify="shadow",
        outcome_formula="score + channel + accounts + tenure",
        approval_formula="score + channel + accounts",
        weights="weight",
        cluster="branch",
        counts="count",
        policies={"union": policy} | parts,
        payoff=BOOK.payoff,
        method=method,
        folds=2,
        random_seed=0,
    )


@pytest.mark.parametrize("method", ["efficient", "dr"])
def test_the_paper_s_estimates_add_up_and_follow_units_but_not_style(method):
    estimates = estimate(TABLE, method)
    table = estimates.summary()[["estimate", "se", "gain"]]
    assert_equal(table.loc[["shop", "web"], "estimate"].sum(), table.loc["union", "estimate"])
    assert_equal(estimates.compare("union", "shop")["estimate"], table.loc["web", "estimate"])
    other = estimate(in_units(restyled(TABLE, BOOK), 5), method).summary()
    np.testing.assert_allclose(other[table.columns], 5 * table, rtol=1e-4)


def test_out_of_fold_scores_do_not_depend_on_a_table_s_style():
    book = Book("good", BOOK.options | {"test_cell": "", "booked": "", "matured": ""})
    table = book.draw(3000, np.random.default_rng(0))
    first, second = (
        bo.out_of_fold(
            LogisticRegression(),
            rows,
            features=["score", "tenure"],
            outcome="y",
            event="good",
            approved="decision",
            approved_as="Accept",
            weights="weight",
            cluster="branch",
            test_cell="cell",
            booked="booked",
            matured="matured",
            folds=3,
            random_seed=0,
        )
        for rows in (table, restyled(table, book))
    )
    assert first.between(0, 1).all()
    np.testing.assert_allclose(first, second, rtol=1e-4)


def test_dates_and_statuses_give_the_durations_and_outcomes_that_they_were_made_from():
    loans, today = case("running").table.query("booked"), pd.Timestamp("2024-12-31")
    days = pd.to_timedelta(np.floor(loans["duration"] * 30.4375) - loans["y"].notna(), unit="D")
    since = np.random.default_rng(0).integers(300, size=len(loans)) * loans["y"].notna()
    closed = today - pd.to_timedelta(since, unit="D")
    status = loans["y"].map({1: "Paid", 0: " written OFF"}).fillna("Current")
    table = pd.DataFrame({"from": closed - days, "to": closed, "status": status})
    followed = bo.follow_up(
        table,
        opened="from",
        closed="to",
        status="status",
        bad="Written off",
        good="paid",
        running="current",
        as_of=today,
    )
    assert (followed["duration"] - loans["duration"]).abs().quantile(0.9) < 0.1
    assert followed["outcome"].map({"good": 1.0, "bad": 0.0}).astype(float).equals(loans["y"])


@pytest.mark.parametrize("name", BOOKS)
def test_the_priors_imply_possible_rates(name):
    model = bo.OneSidedModel(case(name).table, **BOOKS[name].roles | {"boost": False})
    table = model.prior_predictive(draws=50, random_seed=0).summary()
    assert np.isfinite(table).all(axis=None)
    assert 0 <= table.loc["approval_rate", "lower"] <= table.loc["approval_rate", "upper"] <= 1


def improvement(log):
    model = bo.improve.ImprovementModel(
        log,
        action="action",
        reward="reward",
        episode="episode",
        time="time",
        observed="reading",
        setting=bo.improve.GreyBox("propensity"),
    )
    return model.fit(draws=100, random_seed=0, progressbar=False).improve(random_seed=0)


def test_an_improvement_follows_the_reward_s_units_but_not_the_log_s_style():
    log = bo.datasets.pomdp("clinic").sample(2000, random_seed=0)
    other = log.assign(
        reward=5 * log["reward"], time=log["time"].astype("Int16"), unread=np.arange(len(log))
    ).set_axis(pd.RangeIndex(len(log))[::-1])
    first, second = improvement(log), improvement(other)
    assert first.step == second.step
    assert_equal(5 * first.idata["posterior"]["gain"], second.idata["posterior"]["gain"])
