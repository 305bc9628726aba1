"""`bo.follow_up`: dates and status codes, however a warehouse writes them."""

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo

LOANS = pd.DataFrame(
    {
        "opened": ["2024-01-31", "2024-03-15", "2024-06-10", None, "2025-02-01", "2024-02-20"],
        "closed": ["2024-02-29", "2025-02-01", "9999-12-31", None, None, "2024-08-04"],
        "status": [" charged OFF", "Paid", "Current", "Declined", "Current", "Paid"],
    },
    index=list("abcdef"),
)
NAMES = {name: name for name in LOANS} | {"bad": ["Charged off", "Fraud"], "good": "Paid"}
OPTIONS = NAMES | {"running": "Current", "as_of": "2024-12-31"}


def test_months_run_from_anniversary_to_anniversary_and_the_future_is_hidden():
    before, result = LOANS.copy(), bo.follow_up(LOANS, **OPTIONS)
    expected = [1, 9 + 16 / 31, 6 + 21 / 31, np.nan, np.nan, 5 + 15 / 31]
    np.testing.assert_allclose(result["duration"], expected)
    assert result["outcome"].fillna("").tolist() == ["bad", "", "", "", "", "good"]
    assert result.index.equals(LOANS.index)
    pd.testing.assert_frame_equal(LOANS, before)
    pd.testing.assert_frame_equal(bo.follow_up(LOANS, **OPTIONS | {"as_of": "Dec-2024"}), result)


@pytest.mark.parametrize(
    "written",
    [
        lambda day: day,
        lambda day: (day + pd.Timedelta(hours=23)).dt.tz_localize("America/Lima"),
        lambda day: day.dt.date,
        lambda day: day.dt.to_period("D"),
        lambda day: day.astype("timestamp[s][pyarrow]"),
        lambda day: day.dt.strftime("%-d %b %Y").fillna(" "),
        lambda day: day.dt.strftime("%d/%m/%Y").astype("category"),
        lambda day: day.dt.strftime("%Y%m%d").astype(float),
    ],
)
def test_every_way_to_write_a_date_gives_the_same_table(written):
    columns = {name: written(pd.to_datetime(LOANS[name])) for name in ("opened", "closed")}
    result = bo.follow_up(LOANS.assign(**columns), **OPTIONS)
    pd.testing.assert_frame_equal(result, bo.follow_up(LOANS, **OPTIONS))


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ({"closed": "2024-02-19"}, {}, "'closed'.*before column 'opened'.*row 'f'. Correct"),
        ({"closed": None}, {}, "'closed'.*empty.*row 'f'.*fill in their dates"),
        ({"opened": None}, {}, "'opened'.*empty.*row 'f'"),
        ({"closed": "9999-12-31"}, {}, "'closed'.*row 'f'.*placeholder"),
        ({"opened": "1900-01-01"}, {}, "'opened'.*row 'f'.*placeholder"),
        ({"closed": "04/08/2024"}, {}, "'closed'.*day or the month first.*row 'f'"),
        ({"closed": "Aug-24"}, {}, "'closed'.*must hold dates.*row 'f'.*four digits"),
        ({"status": "Sold"}, {}, "'Sold' at row 'f', which is not in"),
        ({}, {"good": ["Paid", "charged off"]}, "both bad= and good="),
        ({}, {"as_of": "01/12/2024"}, "as_of='01/12/2024' is not one date"),
        ({}, {"as_of": "2020-01-01"}, "No loan.*was open"),
    ],
)
def test_what_cannot_be_read_is_refused(cells, options, message):
    table = LOANS.copy()
    for name, value in cells.items():
        table.loc["f", name] = value
    with pytest.raises(bo.DataError, match=message):
        bo.follow_up(table, **OPTIONS | options)


def test_it_says_which_statuses_it_took_for_running():
    with pytest.warns(bo.ReliabilityWarning, match=r"'Paid' \(2, each with.*'Current' \(2\)"):
        bo.follow_up(LOANS, **NAMES | {"good": [], "as_of": "2025-03-01"})


def test_charge_offs_at_the_month_s_end_give_a_loan_one_chance_at_each():
    opened = pd.Series(pd.date_range("2024-01-01", "2024-04-30"))
    is_bad = opened.dt.month == 1
    table = pd.DataFrame({"opened": opened, "status": np.where(is_bad, "Fraud", "Current")})
    table["closed"] = pd.Series(pd.Timestamp("2024-02-29"), table.index).where(is_bad)
    for as_of, last_batch in (("2024-05-31", 5), ("2024-05-30", 4)):
        duration = bo.follow_up(table, **OPTIONS | {"as_of": as_of})["duration"]
        batches = last_batch - opened.dt.month + ~opened.dt.is_month_end
        np.testing.assert_array_equal(duration[~is_bad], batches[~is_bad])
    with pytest.warns(bo.ReliabilityWarning, match="No loan opened or closed after 2024-04-30"):
        bo.follow_up(table, **OPTIONS)


@pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")
@pytest.mark.parametrize("as_of", ["2025-08-31", "2025-08-10"])
@pytest.mark.parametrize("dating", ["by day", "by month", "at the last working day"])
def test_the_newest_loans_exposure_matches_their_defaults_however_those_are_dated(dating, as_of):
    """The hazard is constant, so the first period's crude rate is alike in old loans and new."""
    rng, rows = np.random.default_rng(0), 100_000
    opened = pd.Series(
        pd.Timestamp("2025-05-01") + pd.to_timedelta(rng.integers(100, size=rows), "D")
    )
    closed = opened + pd.to_timedelta(rng.exponential(20 * 30.4, rows), "D")
    if dating == "at the last working day":
        closed = closed.clip(upper="2026-01-01").dt.normalize() + pd.offsets.BMonthEnd()
    closed = closed.where(closed.dt.normalize() <= as_of)
    table = pd.DataFrame({"opened": opened, "status": np.where(closed.isna(), "Current", "Fraud")})
    table["closed"] = closed.dt.to_period("M") if dating == "by month" else closed
    read = bo.follow_up(table, **OPTIONS | {"as_of": as_of}).assign(approved=table.index > 0)
    roles = {name: name for name in ("outcome", "duration", "approved")}
    durations = bo.OneSidedModel(read, **roles, horizon=2)._spec.table.durations
    early, first_period = durations.defaulted & (durations.age == 1), durations.exposure.clip(max=1)
    old = (opened < "2025-06-01").to_numpy()
    rates = [early[rows].sum() / first_period[rows].sum() for rows in (old, ~old)]
    assert rates[1] == pytest.approx(rates[0], rel=0.08)
