"""Loans that still run: their hazards, their money, their curves and their monitor."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime

import bayes_onesided as bo
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.nodes import SOURCES
from bayes_onesided.followup.hazards import _HazardLikelihood
from bayes_onesided.followup.running import log_odds_terms
from bayes_onesided.loans.cash_flows import Contract

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

OPTIONS = {"test_chance": 0.15, "take_up": 0.85, "young": 0.5, "horizon": 24, "shadow": True}
BOOK = bo.datasets.simulate_book("zones", 2900, **OPTIONS, underwriters=4, random_seed=0)
TABLE = BOOK.data.assign(w=np.random.default_rng(0).uniform(0.5, 1.5, 2900))
ROLES = BOOK.roles | {"weights": "w", "covariates": ["bureau_score", "new_score"]}
LOAN = int(TABLE["duration"].first_valid_index())
MONEY = bo.LoanPayoff("amount", 0.2, 24, loss_given_default=0.8, cost=50, discount=0.04)
PLAIN = {"outcome": "repaid", "approved": "approved", "duration": "duration", "horizon": 12}


@pytest.fixture(scope="module")
def fit(quick_fit):
    return quick_fit(TABLE, 50, **ROLES)


def plain_book(rows, seed, oldest=16, default=0.02):
    """Loans with no columns, whose hazard of default peaks in their fifth month."""
    rng, t = np.random.default_rng(seed), np.arange(1, 17)
    bad = rng.random((rows, 16)) < default * np.exp(-((t - 5) ** 2) / 30)
    over = bad | (rng.random((rows, 16)) < 0.004 * t) | (t == 16)
    end, age = over.argmax(axis=1), rng.integers(0, oldest + 1, rows)
    approved = rng.random(rows) < 0.95
    repaid = np.where(approved & (end < age), ~bad[range(rows), end], np.nan)
    duration = np.where(approved, np.minimum(end + 1, age), np.nan)
    return pd.DataFrame({"approved": approved, "repaid": repaid, "duration": duration})


@pytest.fixture(scope="module")
def plain(quick_fit):
    return quick_fit(plain_book(12_000, 0), **PLAIN)


def test_with_no_covariates_the_curve_is_aalen_and_johansen_s(plain):
    loans, alive, total, expected = plain_book(12_000, 0).query("approved"), 1.0, 0.0, []
    for age in range(1, 13):
        at_risk, ended = (loans["duration"] >= age).sum(), loans["repaid"][loans["duration"] == age]
        total += alive * (ended == 0).sum() / at_risk
        alive *= 1 - ended.count() / at_risk
        expected.append(total)
    curve = plain.default_curve().summary()
    assert (np.abs(curve["mean"] - expected) < curve["sd"]).all()
    assert curve["mean"].iloc[-1] == pytest.approx(total, abs=0.001)


def test_the_interval_is_as_wide_as_the_estimate_varies(quick_fit):
    rows = [quick_fit(plain_book(1500, seed), **PLAIN).mean().summary() for seed in range(40)]
    computed = pd.DataFrame([row.loc["approved"] for row in rows])
    assert computed["sd"].mean() / computed["mean"].std() == pytest.approx(1, abs=0.25)


def test_a_policy_gets_credit_for_what_it_knows_beyond_the_hazards(quick_fit):
    """The score is no covariate, so running loans' chances are the same on both sides of it."""
    safe, risky = (plain_book(8000, seed, 12, rate) for seed, rate in ((0, 0.01), (1, 0.04)))
    table = pd.concat([safe.assign(safe=True), risky.assign(safe=False)], ignore_index=True)
    whole = plain_book(200_000, 2, 10**6, 0.04).query("approved")
    truth = 0.95 / 2 * ((whole["repaid"] == 0) & (whole["duration"] <= 12)).mean()
    values = quick_fit(table, **PLAIN).evaluate(
        lambda d: d["approved"] & d["safe"], payoff={1: 0, 0: -1}
    )
    computed = values.idata["posterior"]["gain"].sel(policy="policy")
    assert abs(computed.mean() - truth) < 2 * computed.std() < 0.15 * truth


def by_month(cause, coef):
    """The log likelihood with a row for each loan and month."""
    loans, survived, ended, weight = cause.history
    rate, month = cause.rates(coef, loans), np.arange(len(cause.age_terms.ramps))
    last = (month == survived[:, None]) * ended[:, None]
    lived = (survived[:, None] - month).clip(0, 1)
    return weight @ (last * np.log(1 - np.exp(-rate)) - lived * rate).sum(1)


def test_the_likelihood_is_that_of_a_row_for_each_month(fit):
    hazards = fit._posterior.regressions.follow_up.hazards
    assert len(hazards.design.timing.positions) > 1
    for cause in hazards.causes:
        likelihood, at = _HazardLikelihood(cause.history, cause.age_terms), cause.mode.point
        value, gradient, information = likelihood.expand(at)
        assert value == pytest.approx(by_month(cause, at))
        differences = approx_fprime(at, lambda x, cause=cause: by_month(cause, x), 1e-7)
        np.testing.assert_allclose(gradient, differences, atol=1e-3)
        np.testing.assert_allclose(cause.unit_gradients.sum(axis=0), gradient, atol=1e-6)
        hessian = approx_fprime(at, lambda x, likelihood=likelihood: -likelihood.expand(x)[1], 1e-7)
        np.testing.assert_allclose(information(), hessian, atol=1e-3)


def test_the_pymc_model_and_idata_hold_the_hazards(fit):
    model = bo.OneSidedModel(TABLE, **ROLES).pymc_model
    for cause in fit._posterior.regressions.follow_up.hazards.causes:
        drawn = fit.idata["posterior"][name := f"{cause.name}_coef"].to_numpy()[0, 0]
        computed = model[cause.name].eval({model[name]: drawn}, mode="FAST_COMPILE")
        assert computed == pytest.approx(by_month(cause, drawn * cause.term_scales))


def test_a_running_loan_s_slopes_are_those_of_its_chance(fit):
    model, spec = fit._posterior.regressions, fit._posterior.spec
    hazards, running = model.follow_up.hazards, np.flatnonzero(model.rows.outcomes.running)
    step = np.zeros(len(hazards.mode))
    step[hazards.influential] = np.random.default_rng(0).normal(0, 1e-6, len(hazards.influential))
    loans, age = hazards.design.of_book(spec).take(running), spec.table.durations.age[running]
    bad = hazards.paths(hazards.mode + step, loans, age).bad.sum(axis=1)
    rows = model.rows[running]
    moved = np.log((1 - bad) / bad) - rows.outcomes.log_odds
    np.testing.assert_allclose(
        step[hazards.influential] @ np.vstack(log_odds_terms(rows)), moved, atol=1e-9
    )


@pytest.mark.parametrize("kind", SOURCES)
def test_each_statistic_has_its_derivative_in_the_running_loans_log_odds(kind, fit):
    evidence = fit._posterior.evidence[0]
    model, source, computed = evidence.model, evidence.find(kind), []
    for step in (0.0, 0.05, -0.05):
        outcomes = replace(model.rows.outcomes, log_odds=model.rows.outcomes.log_odds + step)
        chance = np.where(
            outcomes.running, 1 / (1 + np.exp(-outcomes.log_odds)), model.rows.targets
        )
        rows = replace(model.rows, outcomes=outcomes, targets=chance, encoded=chance)
        at = Balanced(replace(model, rows=rows), evidence.form, 1.0)
        vars(at)["mode"] = evidence.balanced(1.0).mode  # ψ's slope in b is zero but for noise.
        computed.append(source.statistic(at))
    slope = (computed[1].total - computed[2].total) / 0.1
    assert slope == pytest.approx(
        computed[0].influence.derivative.sum(),
        abs=0.02 * np.abs(computed[0].influence.derivative).sum(),
    )


def test_a_cell_that_has_only_just_begun_does_not_speak_for_no_selection(quick_fit):
    book = bo.datasets.simulate_book(
        "underwriter", 2900, test_chance=0.3, horizon=24, random_seed=0
    )
    new = book.data["test_cell"]
    table = book.data.assign(
        duration=book.data["duration"].mask(new, 0), repaid=book.data["repaid"].mask(new)
    )
    young, old = (
        quick_fit(t, **book.roles).idata["posterior"]["selection"] for t in (table, book.data)
    )
    assert young.std() > 1.2 > 3 * old.std()
    assert abs(old.mean() - book.selection) < 3 * old.std()


def test_every_answer_counts_running_loans_alike(fit, tmp_path):
    mean = fit.mean().summary().loc["all"]
    assert abs(mean["mean"] - np.average(BOOK.outcomes, weights=TABLE["w"])) < 2.5 * mean["sd"]
    sample, tables = fit.inferred_sample(), fit.impute(20, random_seed=0)
    assert np.average(sample["repaid"], weights=sample["weight"]) == pytest.approx(
        mean["mean"], abs=0.01
    )
    imputed = np.mean([np.average(table["repaid"], weights=table["w"]) for table in tables])
    assert imputed == pytest.approx(mean["mean"], abs=mean["sd"])
    values = fit.evaluate({"all": 1}, payoff=MONEY)
    rate = 1 - values.idata["posterior"]["approved_outcome"].sel(policy="all").mean()
    assert fit.default_curve(1).summary()["mean"].iloc[-1] == pytest.approx(float(rate), abs=1e-3)
    fit.save(tmp_path / "fit.nc")
    again = bo.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(
        again.evaluate({"all": 1}, payoff=MONEY).summary(), values.summary()
    )
    assert "duration, with horizon 24" in repr(again)
    include = [fit.default_curve(by="home"), fit.monitor(TABLE)]
    page = fit.report(tmp_path / "page.html", include=include, sensitivity=[]).read_text()
    assert "When loans go bad" in page and "How the new loans are doing" in page


def test_the_coding_of_a_default_and_unread_cells_do_not_matter(fit, quick_fit):
    table = TABLE.assign(
        repaid=TABLE["repaid"].map({1: "Paid", 0: "Charged off"}),
        duration=TABLE["duration"].fillna(-9) - 0.5 * TABLE["repaid"].notna(),
        w=TABLE["w"] * 7,
        term=24,
    )
    roles = ROLES | {"event": "Charged off", "bad": "charged off", "horizon": "term"}
    other = quick_fit(table, 50, **roles)
    for ask in (lambda f: f.default_curve(), lambda f: f.evaluate({"all": 1}, payoff=MONEY)):
        first, second = (ask(f).summary() for f in (fit, other))
        assert (np.abs(first["mean"] - second["mean"]) < 0.5 * first["sd"]).all()
    first, second = (f.monitor(t).summary()["expected"] for f, t in ((fit, TABLE), (other, table)))
    np.testing.assert_allclose(7 * first, second, rtol=0.05)


def test_a_default_after_the_horizon_is_good_and_the_caller_s_table_stays():
    table = pd.DataFrame(
        {
            "approved": [1, 1, 1, 1, 1, 1, 0],
            "repaid": [0, 0, 1, np.nan, np.nan, np.nan, 0],
            "duration": [12, 13, 3, 12, 40, 11.9, np.nan],
        }
    )
    before = table.copy()
    outcome = bo.OneSidedModel(table, **PLAIN)._spec.table.outcome
    np.testing.assert_array_equal(outcome, [0, 1, 1, 1, 1, np.nan, np.nan])
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize(
    ("cells", "roles", "message"),
    [
        ({"duration": -1}, {}, f"'duration'.*negative.*row {LOAN}. Count from"),
        ({"duration": np.nan}, {}, f"'duration'.*empty.*row {LOAN}. Every loan needs"),
        ({"repaid": 2}, {}, f"'repaid'.*two values.*row {LOAN}. Record"),
        ({}, {"matured": "automatic", "automatic": None}, "both say.*Leave out matured="),
        ({}, {"horizon": None}, "needs horizon="),
        ({}, {"horizon": 1095}, "in weeks or months"),
        ({}, {"duration": None}, "with duration="),
        ({}, {"bad": "late"}, "not a value of column 'repaid'"),
        ({}, {"family": bo.families.Gaussian()}, "cannot go with the Gaussian"),
    ],
)
def test_bad_input_is_refused(cells, roles, message):
    table = TABLE.copy()
    for name, value in cells.items():
        table.loc[LOAN, name] = value
    with pytest.raises(bo.DataError, match=message):
        bo.OneSidedModel(table, **ROLES | roles)


def test_good_loans_that_are_read_as_defaults_are_warned_of():
    with pytest.warns(bo.ReliabilityWarning, match="name the other value with bad="):
        bo.OneSidedModel(TABLE, **ROLES, bad=1)


def test_a_book_with_no_old_loans_is_flagged(plain, quick_fit):
    assert plain.diagnose().loc["young book", "verdict"] == "ok"
    young = quick_fit(plain_book(3000, 0, oldest=4), **PLAIN)
    with pytest.warns(bo.ReliabilityWarning, match="expected defaults lie beyond age 4"):
        young.mean()


@pytest.mark.parametrize(("rate", "discount"), [(0.12, 0.06), (0.0, 0.0)])
def test_profits_agree_with_an_amortisation_table(rate, discount):
    payment = {0.12: 340.0221115, 0.0: 1000 / 3}[rate]
    balance, received, bad, good = 1000.0, 0.0, [], []
    for month in (1, 2, 3):
        worth = (1 + discount / 12) ** -month
        bad.append(received + 0.3 * balance * worth - 1025)
        balance += balance * rate / 12 - payment
        received += payment * worth
        good.append(received + balance * worth - 1025)
    computed = Contract(*np.array([1000, rate, 3, 0.7, 25, discount])).profits(4)
    np.testing.assert_allclose(computed, [[*bad, bad[-1]], [*good, good[-1]]], atol=1e-5)


def test_a_loan_s_payoff_is_what_such_loans_earn(plain):
    whole = plain_book(200_000, 1, oldest=10**6).query("approved")
    profits = np.array(Contract(*np.array([1000, 0.3, 12, 0.9, 0, 0])).profits(12))
    good = ((whole["repaid"] == 1) | (whole["duration"] > 12)).astype(int)
    truth = 0.95 * profits[good, whole["duration"].clip(1, 12).astype(int) - 1].mean()
    payoff = bo.LoanPayoff(1000, 0.3, 12, loss_given_default=0.9)
    for population in (None, whole[:500]):
        computed = plain.evaluate({}, payoff=payoff, population=population).summary().iloc[0]
        assert abs(computed["mean"] - truth) < 3 * computed["sd"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"rate": 12.5}, "fraction from 0 to 1"), ({"term": 36}, "passes the fit's horizon")],
)
def test_a_payoff_that_cannot_be_right_is_refused(plain, change, message):
    contract = {"amount": 1000, "rate": 0.1, "term": 12, "loss_given_default": 1} | change
    with pytest.raises(bo.DataError, match=message):
        plain.evaluate({}, payoff=bo.LoanPayoff(**contract))


def test_calls_over_time_ask_for_durations(loan_fit, loans):
    calls = loan_fit.default_curve, lambda: loan_fit.monitor(loans)
    for call in (*calls, lambda: loan_fit.evaluate(1, payoff=MONEY)):
        with pytest.raises(bo.DataError, match="with duration= and horizon="):
            call()


def test_the_monitor_tells_a_worse_vintage_from_a_sound_one(plain):
    sound, worse = (plain.monitor(plain_book(5000, 1, 12, rate)) for rate in (0.02, 0.03))
    assert (sound.alarm, worse.alarm) == (False, True)
    ratio = worse.summary().eval("defaults / expected")["all"]
    assert ratio == pytest.approx(1.5, abs=0.2)
    assert len(worse.plot().collections) == 2


def test_the_monitor_shows_apart_those_whom_the_old_process_rejected(fit):
    new = bo.datasets.simulate_book("zones", 6000, **OPTIONS, random_seed=1).data
    table = fit.monitor(new).summary()
    assert (
        table.loc["would have been rejected", "loans"] >= (new["test_cell"] & new["booked"]).sum()
    )
    assert (table["p_value"].between(0.01, 0.99)).all()
    with pytest.raises(bo.DataError, match="pass judged="):
        fit.monitor(new.drop(columns="automatic"))
