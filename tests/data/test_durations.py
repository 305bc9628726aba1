"""Durations as analysts make them: the right reading, or a refusal that names the cause."""

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

CUT = pd.Timestamp("2025-12-31")
ROLES = {"outcome": "good", "approved": "approved", "duration": "months", "horizon": 12}
DATED = ROLES | {"period": "date"}


def book(rows=1500, span=20, default=0.02, prepay=0.02, term=12):
    """Loans in continuous time, with constant hazards, made evenly over `span` months."""
    rng = np.random.default_rng(0)
    bad_at, good_at = (rng.exponential(1 / rate, rows) for rate in (default, prepay))
    end, age = np.minimum(np.minimum(bad_at, good_at), term), rng.uniform(0, span, rows)
    table = pd.DataFrame({"approved": rng.random(rows) < 0.95, "months": np.minimum(end, age)})
    table["good"] = np.where(table["approved"] & (end <= age), bad_at > end, np.nan)
    return table.assign(date=CUT - pd.to_timedelta(age * 30.4375, "D"), ended=end <= age)


def read(table, **roles):
    return bo.OneSidedModel(table, **roles)._spec.table


def bad_rate(fit):
    return fit.default_curve().summary().iloc[-1]


def test_a_fraction_of_a_period_counts_as_exposure(quick_fit):
    table = book(20_000, span=6, default=0.05, term=4)
    rate = bad_rate(quick_fit(table, **DATED | {"horizon": 4}))
    assert abs(rate["mean"] - 5 / 7 * (1 - np.exp(-0.07 * 4))) < 2.5 * rate["sd"] < 0.02


@pytest.mark.parametrize("as_of", ["2025-12-01", "2025-12-16", "2025-12-31"])
@pytest.mark.parametrize("written", [lambda span: span, lambda span: span.dt.days / 30.44])
def test_defaults_that_are_dated_on_anniversaries_give_whole_months(as_of, written):
    table = book()
    opened = table["date"].dt.to_period("M")
    age, end = (pd.Period("2025-12") - opened).map(lambda gap: gap.n), np.ceil(table["months"])
    ended = table["ended"] & (end <= age)
    whole = table.assign(date=opened, months=end.where(ended, age), good=table["good"].where(ended))
    closed = (opened + end.astype(int)).dt.to_timestamp().where(ended, pd.Timestamp(as_of))
    spans = whole.assign(months=written(closed - opened.dt.to_timestamp()))
    loans = table["approved"]
    expected, computed = (read(t, **DATED).durations.exposure[loans] for t in (whole, spans))
    np.testing.assert_array_equal(computed, expected)


@pytest.mark.parametrize(
    ("factor", "roles", "message"),
    [
        (30.4, ROLES, r"over 10 times the horizon.*clip\(upper=horizon \+ 1\)"),
        (30.4, DATED, "counts days, going by the dates in column 'date'"),
        (4.35, DATED, "counts weeks"),
        (1 / 3, DATED, "counts quarters"),
    ],
)
def test_durations_in_another_unit_than_the_horizon_are_refused(factor, roles, message):
    table = book()
    with pytest.raises(bo.DataError, match=message):
        read(table.assign(months=table["months"] * factor), **roles)
    assert read(
        table.assign(months=table["months"] * factor), **roles | {"horizon": round(12 * factor)}
    )


def test_running_loans_that_are_coded_as_good_or_left_out_are_refused():
    table = book()
    for wrong in (table.fillna({"good": 1}), table[table["ended"]]):
        with pytest.raises(bo.DataError, match=r"No loan still runs.*leave its outcome empty"):
            read(wrong, **DATED)
    finished = table[table["date"] < "2024-12"]
    for horizon in (12, 36):
        assert not read(finished, **DATED | {"horizon": horizon}).durations.running.any()


@pytest.mark.parametrize(
    ("name", "good", "bad", "options"),
    [
        ("charged_off", 0, 1, {}),
        ("isDefault", "no", "yes", {}),
        ("never_defaulted", 1, 0, {}),
        ("status", "paid", "Default", {"event": "default"}),
        ("status", "paid", "gone", {"bad": "gone"}),
        ("status", "good", "bad", {}),
    ],
)
def test_a_default_is_known_by_its_name(name, good, bad, options):
    table = book()
    coded = table.assign(**{name: table["good"].map({1: good, 0: bad})})
    computed = read(coded, **ROLES | {"outcome": name} | options).durations.defaulted
    np.testing.assert_array_equal(computed, table["good"] == 0)


@pytest.mark.parametrize("labels", [{1: 1, 0: 0}, {1: "good", 0: "bad"}])
def test_a_book_may_lack_defaults_or_repayments(quick_fit, labels):
    for default, prepay in ((0.02, 1e-9), (1e-9, 0.02), (1e-9, 1e-9)):
        table = book(default=default, prepay=prepay, term=60)
        fit = quick_fit(table.assign(good=table["good"].map(labels)), **ROLES)
        rate = bad_rate(fit)
        assert rate["lower"] - 0.005 < 1 - np.exp(-12 * default) < rate["upper"] + 0.005
        assert 0 < rate["upper"] - rate["lower"] < 0.06
        assert set(fit.inferred_sample()["good"]) <= set(labels.values())
        assert set(fit.impute(1, random_seed=0)[0]["good"]) <= set(labels.values())


def test_a_misspelled_event_does_not_make_the_only_level_bad():
    table = book(default=1e-9)
    with pytest.raises(bo.DataError, match="only the value 'paid'"):
        read(table.assign(good=table["good"].map({1: "paid"})), **ROLES, event="piad")


def test_the_repr_counts_late_defaults_and_says_what_it_guessed(quick_fit, tmp_path):
    table = book()
    quick_fit(table, **DATED | {"horizon": 6}).save(tmp_path / "fit.nc")
    text, late = repr(bo.load(tmp_path / "fit.nc")), (table["good"] == 0) & (table["months"] > 6)
    assert f"{late.sum()} defaulted past the horizon" in text
    assert "'0' is taken for a default, since it is not the event" in text
