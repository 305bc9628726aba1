"""`period=`: however time is written, it gives one walk, and changes in approval are found."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from bayes_onesided.diagnostics.periods import approval_changes

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")
PAYOFF = {1: "profit_if_repaid", 0: "profit_if_default"}


@pytest.fixture(scope="module")
def book():
    return bo.datasets.simulate_book("zones", 2500, cutoffs=(560, 620), random_seed=0)


def spec_of(book, **columns):
    return bo.OneSidedModel(book.data.assign(**columns), **book.roles)._spec


@pytest.mark.parametrize(
    "written",
    [
        lambda month: month.dt.strftime("%Y-%m"),
        lambda month: month.dt.date,
        lambda month: month.dt.strftime("%b-%Y"),
        lambda month: month.dt.strftime(" 1 %B %Y"),
        lambda month: month.dt.strftime("%d%b%Y:00:00:00").str.upper(),
        lambda month: month.dt.strftime("13/%m/%Y"),
        lambda month: month.dt.strftime("%m/13/%Y 10:30"),
        lambda month: month.dt.to_period("M"),
        lambda month: (month + pd.Timedelta(days=20, hours=23)).dt.tz_localize("Asia/Tokyo"),
        lambda month: month.dt.year * 100 + month.dt.month,
        lambda month: pd.Categorical(
            month.dt.strftime("%b %y"), month.sort_values().dt.strftime("%b %y").unique(), True
        ),
    ],
)
def test_every_way_to_write_a_month_gives_the_same_terms(book, written):
    rewritten = spec_of(book, month=written(book.data["month"]))
    np.testing.assert_allclose(rewritten.rows.approval, spec_of(book).rows.approval)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (lambda month: month.dt.strftime("%b"), "order is not known.*row 0.*ordered=True"),
        (lambda month: month.dt.strftime("%b-%y"), "order is not known"),
        (lambda month: month.dt.strftime("01/%m/%Y"), "day or the month first"),
        (lambda month: month.dt.strftime("%m%Y"), "out of order as numbers"),
        (lambda month: month.dt.strftime("%d%m%Y").astype(int), "out of order as numbers"),
        (lambda month: month.dt.strftime("%Y.%-m").astype(float), "out of order as numbers"),
        (lambda month: month.mask(month.index == 7), "'month'.*empty.*row 7"),
        (lambda m: m.astype(str).mask(m.index == 7, "2024-13-01"), "must hold dates.*row 7"),
    ],
)
def test_a_period_that_cannot_be_read_is_refused(book, written, message):
    with pytest.raises(bo.DataError, match=message):
        spec_of(book, month=written(book.data["month"]))


@pytest.mark.parametrize("placeholder", ["1900-01-01", "2099-12-31"])
def test_a_stray_date_is_named_and_leaves_the_walk_alone(book, placeholder):
    month = book.data["month"].mask(book.data.index == 7, pd.Timestamp(placeholder))
    with pytest.warns(bo.ReliabilityWarning, match=f"far from the rest.*{placeholder}.*row 7"):
        stray = spec_of(book, month=month)
    assert stray.designs.covariates.labels == spec_of(book).designs.covariates.labels


def test_a_move_is_dated_and_a_drift_in_who_applies_is_none(book):
    assert approval_changes(spec_of(book)) == ["2024-07"]
    moved_twice = bo.datasets.simulate_book("zones", 6000, cutoffs=(560, 590, 620), random_seed=0)
    assert approval_changes(spec_of(moved_twice)) == ["2024-01", "2025-01"]
    stable = bo.datasets.simulate_book("zones", 2500, cutoffs=[600], random_seed=0)
    noise = np.random.default_rng(0).normal(0, 60, 2500)
    drifting = pd.qcut(stable.data["bureau_score"] + noise, 12, labels=False)
    assert stable.data["approved"].groupby(drifting).mean().diff(11).iloc[-1] > 0.5
    assert approval_changes(spec_of(stable, month=drifting)) == []


def test_drift_is_learned_and_never_extrapolated(quick_fit, tmp_path):
    rng = np.random.default_rng(0)
    year, x = rng.integers(2020, 2024, 4000), rng.normal(size=4000)
    approved = rng.random(4000) < 0.7
    y = np.where(approved, x + (year - 2020) / 2 + rng.normal(size=4000), np.nan)
    data = pd.DataFrame({"year": year, "x": x, "y": y})
    fit = quick_fit(data, outcome="y", covariates=["x"], period="year", boost=False)
    assert "year: 4, from 2020 to 2023" in repr(fit)
    assert fit.diagnose().loc["stable approval", "verdict"] == "ok"
    fit.save(tmp_path / "fit.nc")
    new = pd.DataFrame({"x": 0.0, "year": [2020, 2023, 2050]})
    for candidate in fit, bo.load(tmp_path / "fit.nc"):
        means = candidate.predict(new, given="approved").summary()["mean"].to_numpy()
        assert means == pytest.approx([0, 1.5, means[1]], abs=0.12)
        undated = candidate.predict(new[["x"]], given="approved").summary()["mean"].to_numpy()
        assert undated == pytest.approx(means[2])


def test_a_book_knows_the_truth_of_referrals():
    book = bo.datasets.simulate_book("zones", 10)
    past = SimpleNamespace(
        approve=lambda t: t["bureau_score"] >= 690,
        refer=lambda t: t["bureau_score"] >= 600,
        refer_cost=10,
    )
    referred = 1 - book.true_value("automatic", payoff={1: 1, 0: 1})
    expected = book.true_value("approved", payoff=PAYOFF) - 10 * referred
    assert book.true_value(past, payoff=PAYOFF) == pytest.approx(expected)
