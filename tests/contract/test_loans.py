"""The laws of the calls on loans over time."""

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from tests.contract.calls import DRAWS, case, policy

RUNNING = pytest.mark.parametrize("book", ["running", "running, all options"])
COUNTS = ["loans", "defaults", "expected"]


@RUNNING
def test_segments_and_the_parts_of_a_back_test_add_up(book):
    c = case(book)
    table = c.fit.monitor(c.others, by="channel").summary()[COUNTS]
    np.testing.assert_allclose(table.loc[["shop", "web"]].sum(), table.loc["all"])
    np.testing.assert_allclose(c.fit.monitor(c.others).summary()[COUNTS], table.iloc[:-2])
    parts = c["backtest"][COUNTS]
    np.testing.assert_allclose(parts.iloc[1:].sum(), parts.loc["all"])


@RUNNING
def test_cash_flows_add_up_draw_by_draw(book):
    c, parts = case(book), {"new": policy, "rest": lambda d: ~policy(d), "all": 1}
    payoff = bo.LoanPayoff("amount", 0.3, "term", loss_given_default=0.8)
    value = c.fit.evaluate(parts, payoff=payoff).idata["posterior"]["value"]
    np.testing.assert_allclose(
        value.sel(policy=["new", "rest"]).sum("policy"), value.sel(policy="all")
    )


def test_dates_and_statuses_give_the_fit_that_durations_give():
    c = case("running")
    opened, months = c.table["month"].where(c.table["booked"]), c.table["duration"].fillna(0)
    read = bo.follow_up(
        c.table,
        opened=opened.dt.strftime("%b-%Y"),
        closed=opened.dt.to_period("M") + months.astype(int),
        status=c.table["y"].map({1: "Paid", 0: "Charged off"}).fillna("Current"),
        bad="charged off",
        good="paid",
        running="current",
        as_of="2024-12",
    )
    age = (12 * (2025 - opened.dt.year) - opened.dt.month).where(c.table["booked"])
    ended = c.table["y"].notna() & (months <= age)
    tables = (
        c.table.assign(duration=read["duration"], y=read["outcome"]),
        c.table.assign(duration=months.where(ended, age), y=c.table["y"].where(ended)),
    )
    means = [c.book.fit(table, DRAWS).mean().summary() for table in tables]
    pd.testing.assert_frame_equal(*means, rtol=1e-4)
