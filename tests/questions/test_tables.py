"""Every call reads another table alike, with each role that the model has."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

QUARTERS = ["Q3 2023", "Q4 2023", "Q1 2024", "Q2 2024"]
ROLES = {
    "outcome": "good",
    "approved": "approved",
    "covariates": ["x"],
    "duration": "months",
    "horizon": "term",
    "period": "quarter",
    "priors": bo.Priors(selection=0),
    "boost": False,
}


def loans(rows, seed):
    """Loans of three terms, and each applicant's chance of going bad within the term."""
    rng = np.random.default_rng(seed)
    x, term, age = rng.normal(size=rows), rng.choice([3, 12, 36], rows), rng.integers(1, 60, rows)
    rate, approved = 0.012 * np.exp(-0.5 * x), rng.random(rows) < expit(0.8 + 0.5 * x)
    default = np.ceil(rng.exponential(1 / rate))
    end = np.minimum(default, term)
    table = pd.DataFrame({"x": x, "term": term, "approved": approved})
    return table.assign(
        months=np.where(approved, np.minimum(end, age), np.nan),
        good=np.where(approved & (end <= age), default > term, np.nan),
        quarter=pd.Categorical.from_codes(rng.integers(0, 3, rows), QUARTERS[:3], ordered=True),
    ), 1 - np.exp(-rate * term)


TABLE, CHANCE = loans(8000, 0)
NEW = loans(500, 1)[0]
CALLS = {
    "population": lambda fit, table: fit.mean(population=table).summary(),
    "predict": lambda fit, table: fit.predict(table).summary(),
    "monitor": lambda fit, table: fit.monitor(table).summary(),
}


@pytest.fixture(scope="module")
def fit(quick_fit):
    return quick_fit(TABLE, 25, **ROLES)


def assert_each_term_has_its_own_bad_rate(fit):
    for term in (3, 12, 36):
        coming = TABLE.loc[TABLE["term"] == term, ["x", "term"]]
        answer, truth = fit.mean(population=coming).summary().loc["all"], 1 - CHANCE[coming.index]
        assert abs(answer["mean"] - truth.mean()) < 3 * answer["sd"] < 0.06
        predicted = fit.predict(coming[:300]).summary()["mean"]
        assert predicted.mean() == pytest.approx(truth[:300].mean(), abs=0.035)


def test_a_horizon_that_varies_is_a_term_unasked(fit, quick_fit, tmp_path):
    assert_each_term_has_its_own_bad_rate(fit)
    quick_fit(TABLE, 25, **ROLES, outcome_formula="x").save(tmp_path / "fit.nc")
    assert_each_term_has_its_own_bad_rate(bo.load(tmp_path / "fit.nc"))


def test_rejects_without_a_horizon_are_valued_at_the_book_s_mix(fit, quick_fit):
    table = TABLE.assign(term=TABLE["term"].astype(str).where(TABLE["approved"], " "))
    with pytest.warns(bo.ReliabilityWarning, match="'term'.*gives none.*book's mix"):
        blank = quick_fit(table, 25, **ROLES)
    assert_each_term_has_its_own_bad_rate(blank)
    known, drawn = (f.mean().summary().loc["rejected"] for f in (fit, blank))
    assert abs(drawn["mean"] - known["mean"]) < 1.5 * known["sd"]
    assert (table["term"] == " ").any()


def test_an_absent_horizon_is_averaged_over(fit):
    rows = TABLE[["x"]][:300]
    truth = np.exp(-0.012 * np.exp(-0.5 * rows.to_numpy()) * [3, 12, 36]).mean(axis=1)
    assert np.abs(fit.predict(rows).summary()["mean"] - truth).mean() < 0.025
    answer = fit.mean(population=rows).summary().loc["all", "mean"]
    assert answer == pytest.approx(truth.mean(), abs=0.02)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_an_export_is_read_as_the_clean_table_is(fit, call):
    export = NEW.assign(term=NEW["term"].astype(str)).reindex(range(502))
    with pytest.warns(bo.ReliabilityWarning, match="is empty in 2 rows"):
        pd.testing.assert_frame_equal(call(fit, export), call(fit, NEW))
    with pytest.raises(bo.DataError, match="has no column 'x'"):
        call(fit, NEW.drop(columns="x"))
    with pytest.raises(bo.DataError, match="no loan in the fitted table goes beyond 36"):
        call(fit, NEW.assign(term=60))
    with pytest.raises(bo.DataError, match="If it is in days"):
        call(fit, NEW.assign(term=1095))


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_next_period_is_like_the_latest(fit, call):
    latest, following = (
        NEW.assign(quarter=pd.Categorical([label] * 500, QUARTERS, ordered=True))
        for label in QUARTERS[2:]
    )
    pd.testing.assert_frame_equal(call(fit, following), call(fit, latest))


def test_a_period_that_cannot_be_placed_is_refused(fit):
    with pytest.raises(bo.DataError, match="nothing says when it was"):
        fit.predict(NEW.assign(quarter="Q2 2024"))
