"""Learning γ from who decided."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo
from bayes_onesided.evidence.instrument import Instrument

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

ROLES = {"outcome": "y", "covariates": ["x"], "instrument": "desk", "boost": False}
ONE_GAMMA = bo.Priors(instrument_doubt=0)


def book(rows=4000, desks=8, spread=1.0, seed=0, number=False, harm=0.0):
    """Return a table whose γ is 1. Lenient desks lower the outcome by `harm`."""
    rng = np.random.default_rng(seed)
    x, desk = rng.normal(size=rows), rng.integers(desks, size=rows)
    leniency = spread * rng.permutation(np.linspace(-1.7, 1.7, desks))[desk]
    mean = 0.3 + 0.6 * x - harm * leniency
    truth = mean + rng.normal(size=rows) if number else 1.0 * (rng.random(rows) < expit(mean))
    approved = rng.random(rows) < expit(-0.3 + 0.5 * x + leniency + truth)
    table = pd.DataFrame({"x": x, "code": 100 + desk, "leniency": leniency, "truth": truth})
    return table.assign(
        desk=[f"Desk {k}" for k in desk], approved=approved, y=table["truth"].where(approved)
    )


def term(table, **roles):
    return bo.OneSidedModel(table, **ROLES | roles)._spec.instrument


@pytest.fixture(scope="module")
def fit(quick_fit):
    return quick_fit(book(), **ROLES)


@pytest.mark.parametrize(("column", "number"), [("desk", False), ("leniency", True)])
def test_it_finds_the_selection_and_the_rejects_mean(column, number, quick_fit):
    table = book(number=number)
    fit = quick_fit(table, **ROLES | {"instrument": column}, priors=ONE_GAMMA)
    selection, rejects = fit.selection().summary().loc["instrument"], fit.mean().summary()
    assert abs(selection["mean"] - 1) < 3 * selection["sd"] and selection["lower"] > 0.5
    error = rejects.loc["rejected", "mean"] - table["truth"][~table["approved"]].mean()
    assert abs(error) < 3 * rejects.loc["rejected", "sd"]


def test_the_doubt_is_a_normal_error_in_the_measured_selection():
    selection, gap = np.linspace(-3, 3, 13), np.linspace(-6, 6, 4001)
    trusted, doubted = Instrument(), Instrument(doubt=0.25)  # τ = 0.5, where σ₀ = 2
    shifted = np.exp(trusted.if_sound(selection, 4 * (selection[:, None] + gap - 1), np.array(8)))
    expected = np.average(shifted, axis=1, weights=np.exp(-((gap / 0.5) ** 2) / 2))
    computed = np.exp(doubted.if_sound(selection, 4 * (selection - 1), np.array(8)))
    np.testing.assert_allclose(computed, expected, rtol=1e-6)


def test_the_default_doubt_adds_its_variance_and_a_stated_one_is_saved(fit, quick_fit, tmp_path):
    trusting = quick_fit(book(), **ROLES, priors=ONE_GAMMA)
    trusting.save(tmp_path / "fit.nc")
    loaded = bo.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.mean().summary(), trusting.mean().summary())
    doubted, trusted = (f.selection().summary().loc["posterior", "sd"] for f in (fit, loaded))
    assert np.sqrt(doubted**2 - trusted**2) == pytest.approx(0.5, abs=0.12)
    with pytest.raises(ValueError, match="instrument_doubt must be 0 or more"):
        bo.Priors(instrument_doubt=-1)


def test_it_is_shown_and_new_applicants_do_not_need_it(fit):
    assert "desk, as the leniency of 8 labels" in repr(bo.OneSidedModel(book(), **ROLES))
    checks = fit.diagnose()["verdict"]
    assert checks["instrument strength"] == checks["instrument balance"] == "ok"
    new = pd.DataFrame({"x": [-1.0, 0.0, 1.0]})
    without, given = (fit.predict(t).summary() for t in (new, new.assign(desk="Desk 1")))
    pd.testing.assert_frame_equal(without, given)


def test_equal_strictness_leaves_the_fit_as_it_was(quick_fit):
    table = book(1500, spread=0)
    weak, without = (quick_fit(table, 30, **ROLES | {"instrument": c}) for c in ("desk", None))
    pd.testing.assert_frame_equal(weak.mean().summary(), without.mean().summary())
    assert weak.diagnose().loc["instrument strength", "verdict"] == "warn"


def test_a_row_s_leniency_does_not_give_its_decision_away():
    for desks in (3, 300):
        assert not any(term(book(1200, desks, 0, seed)).usable for seed in range(8))
    table = book(desks=200)
    values, chance = term(table).values, expit(-0.3 + table.eval("0.5 * x + leniency + truth"))
    assert np.corrcoef(values, table["leniency"])[0, 1] > 0.8
    assert abs(np.corrcoef(values, table["approved"] - chance)[0, 1]) < 0.04


def test_staff_codes_untidy_labels_and_clusters_of_desks_give_the_same_term():
    table = book(1500, desks=12)
    untidy = table["desk"].where(table.index % 2 == 0, " " + table["desk"].str.upper())
    for roles in ({"instrument": "code"}, {"instrument": untidy}):
        np.testing.assert_allclose(term(table, **roles).values, term(table).values)
    clustered = term(table, cluster="desk")  # It has other folds.
    assert clustered.usable and np.corrcoef(clustered.values, table["leniency"])[0, 1] > 0.95


def test_it_may_be_empty_only_where_a_rule_decided():
    lender = bo.datasets.simulate_book("zones", 2500, underwriters=6, random_seed=0)
    automatic = lender.data["automatic"]
    assert lender.data["underwriter"].isna().equals(automatic)
    instrument = bo.OneSidedModel(lender.data, **lender.roles)._spec.instrument
    assert instrument.usable and not instrument.values[automatic].any()
    table = book(500)
    with pytest.raises(bo.DataError, match=r"'desk' \(the instrument\) is empty"):
        term(table.assign(desk=table["desk"].where(table["approved"])))
    with pytest.raises(bo.DataError, match="the instrument and again as a covariate"):
        term(table, covariates=["x", "desk"])


def test_a_column_that_records_who_signed_the_decision_is_not_taken_in_silence(quick_fit):
    table = book(spread=0)
    escalated = ~table["approved"] & (table["x"] + table["code"] % 3 < 1.5)
    fit = quick_fit(table.assign(desk=table["desk"].mask(escalated, "Senior")), 30, **ROLES)
    with pytest.warns(bo.ReliabilityWarning, match="not assigned wholly at random"):
        fit.mean()


def test_it_gives_way_to_a_test_cell(quick_fit):
    table = book(8000, harm=0.6)
    cell = ~table["approved"] & (table.index % 4 == 0)
    table = table.assign(cell=cell, y=table["y"].mask(cell, table["truth"]))
    fit = quick_fit(table, 30, **ROLES, test_cell="cell", test_chance=0.25)
    selection = fit.selection().summary()
    assert selection.loc["instrument", "sound"] < 0.1
    assert abs(selection.loc["posterior", "mean"] - 1) < 3 * selection.loc["posterior", "sd"] < 0.5


def test_it_does_not_set_the_direction_of_the_covariates(quick_fit):
    table = book(spread=1.5).assign(x=np.random.default_rng(1).normal(size=4000))
    fit = quick_fit(table, 30, **ROLES, priors=bo.Priors.from_odds_ratio(2, 5))
    assert fit.diagnose().loc["direction", "verdict"] == "untestable"
