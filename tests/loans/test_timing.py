"""Timing that differs between applicants: what was seen is counted, and the rest is in doubt."""

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from bayes_onesided.loans.cash_flows import CashFlows, Contract

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

ROLES = {"outcome": "good", "approved": "approved", "duration": "months", "horizon": 12}
CONTRACT = 1000, 0.2, 12, 0.9, 0, 0
PAYOFF = bo.LoanPayoff(*CONTRACT[:3], loss_given_default=0.9)


def book(rows, youngest, seed=0):
    """Both channels have a lifetime bad rate of 20%. Web loans default early, the others late."""
    rng = np.random.default_rng(seed)
    web, bad, approved = (rng.random(rows) < chance for chance in (0.4, 0.2, 0.95))
    share = np.where(web, rng.beta(1, 4, rows), rng.beta(3, 2, rows))
    end = np.ceil(12 * np.where(bad, share, rng.exponential(1.4, rows).clip(0, 1))).astype(int)
    age = rng.integers(youngest, 18, rows)
    table = pd.DataFrame({"web": web, "approved": approved, "months": np.minimum(end, age)})
    return table.assign(
        good=np.where(approved & (end <= age), ~bad, np.nan),
        month=pd.Period("2025-01") - pd.Series(age),
        bad=bad,
        end=end,
        paid=np.array(Contract(*CONTRACT).profits(12))[1 - bad, end - 1],
    )


@pytest.fixture(scope="module")
def young(quick_fit):
    return quick_fit(book(12_000, 1), 100, **ROLES, covariates=["web"], period="month")


def test_groups_of_equal_risk_and_different_timing_get_equal_rates(young):
    rates = young.default_curve(by="web").summary().xs(12, level="age")
    assert (np.abs(rates["mean"] - 0.2) < 2.5 * rates["sd"]).all()
    assert (rates["sd"] < 0.012).all()


def test_a_finished_book_gives_its_counts_and_what_it_paid_whatever_the_model(quick_fit):
    table = book(4000, 12)
    fit, loans = quick_fit(table, 200, **ROLES), table[table["approved"]]
    curve, values = fit.default_curve(by="web"), fit.evaluate({}, payoff=PAYOFF, by="web")
    for web, group in loans.groupby("web"):
        counted = np.array([(group["bad"] & (group["end"] <= age)).mean() for age in range(1, 13)])
        rows = curve.summary().loc[web]
        np.testing.assert_allclose(rows["mean"], counted, atol=0.0015)
        binomial = np.sqrt(counted * (1 - counted) / len(group))
        np.testing.assert_allclose(rows["sd"][counted > 0.01], binomial[counted > 0.01], rtol=0.2)
        paid = (table["paid"] * table["approved"])[table["web"] == web]
        row = values.summary().loc["status quo", web]
        assert abs(row["mean"] - paid.mean()) < 0.15 * paid.sem()
        assert row["sd"] == pytest.approx(paid.sem(), rel=0.15)


def test_an_age_with_no_default_yet_is_not_certain(quick_fit):
    table = book(600, 12).query("not web")
    first = quick_fit(table, 200, **ROLES).default_curve().summary().iloc[0]
    assert not (table["bad"] & (table["end"] == 1)).any()
    assert first["lower"] == 0 < first["upper"] < 0.01


def test_a_payoff_moves_with_the_hazards_as_its_gradient_says(young):
    spec, hazards = young._posterior.spec, young._posterior.regressions.follow_up.hazards
    loans, durations = hazards.design.of_book(spec), spec.table.durations
    flows = CashFlows(hazards, loans, Contract(*np.repeat([CONTRACT], 12_000, axis=0).T), 1.0)
    rows, step = np.flatnonzero(durations.running)[:50], np.cos(np.arange(len(hazards.mode))) / 1e6
    excess = (
        np.array(Contract(*CONTRACT).profits(12))[:, None] - flows.by_outcome(None)[:, rows, None]
    )
    before, after = (
        (np.array(hazards.paths(coef, loans.take(rows), durations.age[rows])[:2]) * excess).sum(
            (0, 2)
        )
        for coef in (hazards.mode, hazards.mode + step)
    )
    gradient = flows.gradient(rows, durations.exposure[rows])
    np.testing.assert_allclose(step @ gradient, after - before, rtol=1e-3, atol=1e-9)


def test_the_doubt_about_timing_reaches_new_applicants(quick_fit):
    """No loss follows a default, so nearly all the doubt about the profit is about timing."""
    table, payoff = book(1500, 12), bo.LoanPayoff(1000, 0.2, 12, loss_given_default=0)
    profit = np.array(Contract(1000, 0.2, 12, 0, 0, 0).profits(12))[
        1 - table["bad"], table["end"] - 1
    ]
    values = quick_fit(table, 200, **ROLES).evaluate(1, payoff=payoff, population=book(20_000, 12))
    error = profit.std() / np.sqrt(table["approved"].sum())
    assert values.summary().loc["policy", "sd"] == pytest.approx(error, rel=0.25)


def test_a_rate_over_100_percent_is_taken_if_it_is_meant(young):
    dear = {"amount": 1000, "rate": 3.0, "term": 12, "loss_given_default": 1}
    with pytest.raises(bo.DataError, match="allow more with max_rate="):
        young.evaluate({}, payoff=bo.LoanPayoff(**dear))
    table, row = (
        book(12_000, 1),
        young.evaluate({}, payoff=bo.LoanPayoff(**dear, max_rate=4)).summary().iloc[0],
    )
    paid = np.array(Contract(1000, 3.0, 12, 1, 0, 0).profits(12))[
        1 - table["bad"], table["end"] - 1
    ]
    assert abs(row["mean"] - (paid * table["approved"]).mean()) < 3 * row["sd"]


def test_the_monitor_finds_the_segment_that_went_bad(young):
    new = book(3000, 6, seed=1).assign(dealer=np.arange(3000) % 5)
    struck = (new["dealer"] == 3) & (new.index % 7 == 0)
    worse = new.assign(good=new["good"].mask(struck & new["approved"], 0))
    assert not young.monitor(new, by="dealer").alarm
    watch = young.monitor(worse, by="dealer")
    table = watch.summary()
    assert table["alarm"].iloc[-5:].tolist() == [False, False, False, True, False]
    np.testing.assert_allclose(table.iloc[-5:, :3].sum(), table.iloc[0, :3].astype(float))
    assert len(watch.plot().collections) == 5


def test_the_monitor_counts_apart_the_loans_that_it_cannot_read(young):
    new = book(1000, 6, seed=1).query("approved").reset_index()
    odd = new.assign(web=new["web"].astype(object))
    odd.loc[:19, "web"], odd.loc[20:24, "web"], odd.loc[25:29, "months"] = "kiosk", None, -1
    with pytest.warns(bo.ReliabilityWarning, match="30 of the.*set aside.*'kiosk' at row 0"):
        table = young.monitor(odd).summary()
    assert table.loc["set aside", ["loans", "defaults"]].tolist() == [
        30,
        (new["good"][:30] == 0).sum(),
    ]
    rest = young.monitor(new[30:]).summary()
    pd.testing.assert_frame_equal(table.iloc[:-1], rest)
    with pytest.raises(bo.DataError):
        young.monitor(odd[:20])


def test_a_back_test_knows_nothing_of_what_followed(young, quick_fit):
    table = book(12_000, 1)
    age = (pd.Period("2024-08") - table["month"]).map(lambda gap: gap.n)
    followed = table["approved"] & (table["months"] > age)
    running, later = followed & (age >= 0), followed & (age < 0)
    result = young.backtest("2024-08").summary()
    for name, rows in (("running then", running), ("made later", later)):
        row = result.loc[name]
        assert [row["loans"], row["defaults"]] == [rows.sum(), (table["good"][rows] == 0).sum()]
        assert 0.01 < row["p_value"] < 0.99
    # Every loan that was later repaid defaults in its place, which no earlier fit can foresee.
    crash = table.assign(good=table["good"].mask(followed & (table["good"] == 1), 0))
    test = quick_fit(crash, 100, **ROLES, covariates=["web"], period="month").backtest("2024-08")
    assert test.alarm and "only loans that were made" in repr(test)
    np.testing.assert_allclose(test.summary()["expected"], result["expected"])


def test_a_back_test_needs_dates_and_a_day_within_the_book(young, quick_fit):
    for day in ("2020-01-01", "2030-01-01"):
        with pytest.raises(bo.DataError, match="Choose a day within the book"):
            young.backtest(day)
    with pytest.raises(bo.DataError, match="dates as period="):
        quick_fit(book(500, 1), **ROLES).backtest("2024-08")


@pytest.mark.parametrize("swing", [0.0, 0.3])
def test_a_forecast_s_range_is_as_wide_as_the_book_s_periods_differ(quick_fit, swing):
    rng, quarter = np.random.default_rng(0), np.arange(15_000) // 500
    y, approved = rng.normal(swing * rng.normal(size=30)[quarter]), rng.random(15_000) < 0.9
    table = pd.DataFrame({"y": np.where(approved, y, np.nan), "quarter": quarter})
    values = quick_fit(table, outcome="y", period="quarter").evaluate({})
    drawn = values.forecast(500).idata["predictions"]["value"]
    assert drawn.std() == pytest.approx(np.bincount(quarter, y * approved).std(ddof=1), rel=0.25)
