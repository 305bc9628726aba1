"""Baselines, referrals and one batch, against a lender whose every verdict and outcome is known."""

import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

PAYOFF, COST = {1: 100, 0: -300}, 4


def people(rows, seed, shift=0.0):
    """The referral cut-off rose from 400 to 470. Underwriters' verdicts bend at 470 too."""
    rng = np.random.default_rng(seed)
    x, hidden = rng.normal(size=(2, rows))
    table = pd.DataFrame({"score": (500 + 100 * (x + shift)).round(), "debt": rng.random(rows)})
    x, late = x + shift, rng.random(rows) < 0.6
    table["repaid"] = 1 * (rng.random(rows) < expit(1.6 + 0.7 * x + 1.2 * hidden))
    table["verdict"] = rng.random(rows) < expit(0.3 + 0.4 * x + 2 * hidden - (table.score < 470))
    table["automatic"] = (table.score < np.where(late, 470, 400)) | (table.score >= 600)
    table["approved"] = np.where(table.automatic, table.score >= 600, table.verdict)
    return table.assign(side=np.where(table.debt < 0.5, "north", "south"), low=table.debt < 0.8)


def strategy(low, high=600, cost=COST):
    approve, refer = bo.Rule(f"score >= {high}"), bo.Rule(f"score >= {low}")
    return bo.Strategy(approve=approve, refer=refer, refer_cost=cost)


def loans(table, low, high=600):
    return (table.score >= high) | (table.score >= low) & table.verdict


def earned(table, low, high=600):
    referred = table.score.between(low, high - 1)
    return loans(table, low, high) * table.repaid.map(PAYOFF) - COST * referred


@pytest.fixture(scope="module")
def world():
    return people(400_000, 0)


@pytest.fixture(scope="module")
def book():
    return people(8000, 1)


@pytest.fixture(scope="module")
def fit(book, quick_fit):
    data = book.assign(repaid=book.repaid.where(book.approved)).drop(columns="verdict")
    roles = {"outcome": "repaid", "approved": "approved", "automatic": "automatic"}
    return quick_fit(data, 100, **roles, covariates=["score", "debt"], boost=False)


@pytest.fixture(scope="module")
def values(fit):
    policies = {"lower": strategy(400), "never": strategy(300), "wider": strategy(470, 650)}
    return fit.evaluate(policies, payoff=PAYOFF, baseline=strategy(470))


def test_a_strategy_s_figures_hold_the_truth(values, world):
    table = values.summary()
    for name, zone in {"baseline": [470], "lower": [400], "wider": [470, 650]}.items():
        row, gain = table.loc[name], (earned(world, *zone) - earned(world, 470)).mean()
        assert abs(row["mean"] - earned(world, *zone).mean()) < 3 * row["sd"]
        assert abs(row["gain"] - gain) <= 0.9 * (row["gain_upper"] - row["gain_lower"])
        assert row["approval_rate"] == pytest.approx(loans(world, *zone).mean(), abs=0.02)
    referred = world.score.between(400, 599).mean()
    assert table.loc["lower", "referral_rate"] == pytest.approx(referred, abs=0.02)
    assert values.compare("lower")["mean"] == pytest.approx(table.loc["lower", "gain"])


def test_a_band_once_judged_is_measured_by_the_rows_that_were(values, book):
    """The plain estimate scales up the judged rows of the band, and uses no model."""
    band = book.score.between(400, 469)
    plain = (earned(book, 400) - earned(book, 470))[band & ~book.automatic]
    gain = values.compare("lower")
    error = band.mean() * plain.sem()
    assert gain["mean"] == pytest.approx(band.mean() * plain.mean(), abs=0.3 * error)
    assert gain["sd"] == pytest.approx(error, rel=0.25)


def test_referrals_of_a_kind_never_judged_are_flagged(fit, values):
    flagged = values.summary().query("flag != ''").index.tolist()
    assert flagged == ["never", "wider"]
    with pytest.warns(bo.ReliabilityWarning, match="'far' include .* almost never judged"):
        fit.evaluate({"far": strategy(300)}, payoff=PAYOFF)


def test_referring_the_judged_repeats_the_past_less_the_cost(fit, book):
    past = bo.Strategy(
        approve=lambda d: d["score"] >= 600, refer=lambda d: ~d["automatic"], refer_cost=COST
    )
    both = bo.Strategy(approve=lambda d: d["score"] >= 600, refer=book.score >= 600, refer_cost=9)
    policies = {"past": past, "both": both, "plain": both.approve}
    draws = fit.evaluate(policies, payoff=PAYOFF).idata["posterior"].dataset
    cost = COST * draws["referral_rate"].sel(policy="past")
    np.testing.assert_allclose(draws["gain"].sel(policy="past"), -cost, rtol=1e-4)
    np.testing.assert_allclose(*draws["value"].sel(policy=["both", "plain"]).T)


def test_swap_sets_are_against_the_baseline(fit, values, world):
    sets, new = values.swap_set("lower"), loans(world, 400) & ~loans(world, 470)
    assert sets["share"].sum() == pytest.approx(1)
    assert sets.loc["swapped out", "share"] == pytest.approx(0, abs=1e-9)
    assert sets.loc["swapped in", "share"] == pytest.approx(new.mean(), abs=0.012)
    assert abs(sets.loc["swapped in", "mean"] - world.repaid[new].mean()) < 3 * sets["sd"].iloc[2]
    out = values.swap_set("wider").loc["swapped out", "share"]
    assert out == pytest.approx((loans(world, 470) & ~loans(world, 470, 650)).mean(), abs=0.015)


def test_every_call_measures_the_same_gain(fit, values, book):
    today, rule = strategy(470), (lambda d: d["score"] >= 520)
    options = {"payoff": PAYOFF, "baseline": today}
    gain = fit.evaluate({"rule": rule, "today": today}, payoff=PAYOFF, baseline="today")
    gain = gain.summary().loc["rule", "gain"]
    curve = fit.cutoffs("score", higher_is_better=True, at=[520, 600], **options)
    assert curve.summary().loc[520, "gain"] == pytest.approx(gain, abs=1e-3)
    assert curve.best().summary().loc["gain", "baseline"] == 0
    plan = fit.plan_test(rule, bands="side", volume=5000, budget=5000, **options)
    assert float(plan.idata["posterior"]["gain"].mean()) == pytest.approx(gain, abs=1e-3)
    study = bo.sensitivity.priors(fit, {"same": fit.priors}, policies={"rule": rule}, **options)
    assert study.summary().loc[("as fitted", "rule"), "gain"] == pytest.approx(gain)
    learned = fit.learn(depth=1, draws=0, folds=2, **options)
    again = fit.evaluate({"in sample": learned}, **options).summary()["gain"]
    assert learned.value.summary()["gain"]["in sample"] == pytest.approx(again["in sample"])
    with pytest.raises(bo.DataError, match="need no test"):
        fit.plan_test(strategy(400), bands="side", volume=5000, **options)


def test_the_status_quo_is_never_best_beside_a_baseline(fit):
    options = {"policies": {"nobody": 0}, "payoff": PAYOFF, "baseline": strategy(470, cost=500)}
    curve = bo.sensitivity.selection(fit, grid=[0, 1], **options)
    assert curve.summary().query("best").index.unique("policy").tolist() == ["nobody"]
    assert "status quo" not in curve.tipping_points().to_string()


def test_a_strategy_and_a_study_answer_for_other_applicants(fit):
    others = people(30_000, 2, shift=-0.4)
    options = {"payoff": PAYOFF, "baseline": strategy(470), "population": others[["score", "debt"]]}
    row = fit.evaluate({"lower": strategy(400)}, **options).summary().loc["lower"]
    assert abs(row["mean"] - earned(others, 400).mean()) < 3 * row["sd"]
    assert row["approval_rate"] == pytest.approx(loans(others, 400).mean(), abs=0.02)
    assert row["referral_rate"] == pytest.approx(others.score.between(400, 599).mean(), abs=0.002)
    study = bo.sensitivity.selection(fit, grid=[1], policies={"lower": strategy(400)}, **options)
    assert study.summary().loc[(1, "lower"), "mean"] == pytest.approx(row["mean"], abs=0.05)
    assert study.drift().loc["score", "shift"] == pytest.approx(-0.4, abs=0.05)


def test_groups_add_up_to_the_whole(fit, values, book):
    grouped = fit.evaluate({"lower": strategy(400)}, payoff=PAYOFF, by="side")
    share = book.side.value_counts(normalize=True)
    whole = (grouped.summary().loc["lower", "mean"] * share).sum()
    assert whole == pytest.approx(values.summary().loc["lower", "mean"], abs=0.05)
    rates = grouped.disparity("lower", reference="north").summary()["approval_rate"]
    np.testing.assert_allclose(rates, grouped.summary().loc["lower", "approval_rate"], atol=1e-3)


@pytest.mark.parametrize("volume", [200, 50_000])
def test_a_batch_adds_the_luck_of_its_applicants(values, world, volume):
    batch, long_run = values.forecast(volume), values.summary().loc["lower"]
    draws, row = batch.idata["predictions"].sel(policy="lower"), batch.summary().loc["lower"]
    for name, amount, sd in (
        ("value", earned(world, 400), long_run["sd"]),
        ("gain", earned(world, 400) - earned(world, 470), values.compare("lower")["sd"]),
    ):
        expected = np.sqrt(volume * amount.var() + (volume * sd) ** 2)
        assert float(draws[name].std()) == pytest.approx(expected, rel=0.12)
    assert row["mean"] == pytest.approx(volume * long_run["mean"], abs=0.06 * row["sd"])
    assert row["loans"] == pytest.approx(volume * long_run["approval_rate"], rel=0.01)
    assert row["bad_loans"] == pytest.approx(
        row["loans"] * (1 - long_run["approved_outcome"]), 0.03
    )


def test_a_stress_multiplies_the_odds_of_a_bad_loan(quick_fit):
    """With no covariate that matters, every loan has the same odds."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=3000), "y": 1.0 * (rng.random(3000) < 0.8)})
    data["y"] = data["y"].where(rng.random(3000) < 0.7)
    fit = quick_fit(data, 40, outcome="y", covariates=["x"], priors=bo.Priors(selection=0))
    values = fit.evaluate({"all": 1}, payoff=PAYOFF)
    bad = 1 - data["y"].mean()
    worse = 2 * bad / (1 + bad)
    row = values.forecast(1000, stress=2).summary().loc["all"]
    assert row["bad_loans"] == pytest.approx(1000 * worse, rel=0.02)
    assert row["mean"] == pytest.approx(1000 * (100 - 400 * worse), abs=2500)
    with pytest.raises(ValueError, match="stress must be"):
        values.forecast(1000, stress=0)


def test_a_numeric_outcome_s_batch_keeps_its_spread(quick_fit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = 1 + x + np.exp(0.5 * x) * rng.normal(size=3000)
    data = pd.DataFrame({"x": x, "y": np.where(rng.random(3000) < 0.7, y, np.nan)})
    fit = quick_fit(data, 40, outcome="y", covariates=["x"], priors=bo.Priors(selection=0))
    values = fit.evaluate({"high": lambda d: d["x"] > 0})
    usual, worse = (values.forecast(100, stress=s).summary().loc["high"] for s in (1, 3))
    assert usual["sd"] == pytest.approx(np.sqrt(100 * np.var(y * (x > 0))), rel=0.1)
    assert usual["bad_loans"] == pytest.approx(100 * np.mean((x > 0) & (y < 0)), rel=0.2)
    assert worse["bad_loans"] > 2 * usual["bad_loans"] and worse["mean"] < usual["mean"]


def test_a_batch_counts_the_bad_loans_of_several_levels(quick_fit):
    rng = np.random.default_rng(0)
    ends = pd.Series(rng.choice(["paid", "late", "lost"], 1500, p=[0.7, 0.2, 0.1]))
    data = pd.DataFrame({"x": rng.normal(size=1500), "end": ends.where(rng.random(1500) < 0.7)})
    family = bo.families.Levels({"lost": 0, "late": 1, "paid": 2})
    fit = quick_fit(data, 40, outcome="end", covariates=["x"], family=family)
    values = fit.evaluate({"nobody": 0}, payoff={"paid": 1, "late": 0.2, "lost": -5})
    for bad, levels in ((None, ["lost"]), (["late", "lost"], ["late", "lost"])):
        bad_loans = values.forecast(1500, bad=bad).summary().loc["status quo", "bad_loans"]
        assert bad_loans == pytest.approx(data["end"].isin(levels).sum(), rel=0.04)


def test_a_learned_rule_approves_nobody_who_is_not_eligible(fit, book):
    options = {"payoff": PAYOFF, "depth": 1, "features": ["score"], "draws": 4, "folds": 2}
    rule = fit.learn(eligible="low", **options)
    assert rule(book).any() and not rule(book)[~book.low].any()
    assert not rule.approval_probability(book)[~book.low].any()
    value = fit.evaluate({"rule": rule}, payoff=PAYOFF).summary().loc["rule", "mean"]
    assert rule.value.summary().loc["in sample", "mean"] == pytest.approx(value)
    assert bo.LearnedPolicy.from_json(rule.to_json())(book).equals(rule(book))
    by_function = fit.learn(eligible=lambda d: d["debt"] < 0.8, **options)
    assert by_function(book).equals(rule(book))
    assert "the 80% of applicants who pass the analyst's knock-out rules" in repr(by_function)
    by_rule = fit.learn(eligible=bo.Rule("debt <= 0.8"), **options)
    assert "eligible if “debt <= 0.8”" in repr(by_rule)
    with pytest.raises(TypeError, match="column's name"):
        by_function.to_json()


def test_the_page_is_against_today_and_in_words(fit, values, tmp_path):
    curve = fit.cutoffs(
        "score", higher_is_better=True, payoff=PAYOFF, eligible=bo.Rule("debt <= 0.8")
    )
    path = fit.report(tmp_path / "page.html", values=values, cutoffs=curve, sensitivity=[])
    text = " ".join(unescape(re.sub("<[^>]+>", " ", path.read_text(encoding="utf-8"))).split())
    for words in (
        "Gain over today",
        "Today: Approve if “score >= 600”. Of the others, refer to an underwriter if "
        "“score >= 470”. A referral costs 4.",
        "The next 1,000 applications",
        "odds of going bad were 1.5 times",
        "An applicant is eligible if “debt <= 0.8”",
        "gains over past decisions",
    ):
        assert words in text
    assert "lambda" not in text and "d[" not in text


def test_what_cannot_refer_says_so(fit, loans_decided_by_rule):
    with pytest.raises(bo.DataError, match="cannot be policy 'eligible'"):
        fit.cutoffs("score", higher_is_better=True, payoff=PAYOFF, eligible=strategy(400))
    with pytest.raises(bo.DataError, match="cannot be negative"):
        fit.evaluate(strategy(400, cost=-1), payoff=PAYOFF)
    with pytest.raises(bo.DataError, match="kept for that policy"):
        fit.evaluate({"baseline": 1}, payoff=PAYOFF, baseline=0)
    with pytest.raises(bo.DataError, match="no judged approvals"):
        loans_decided_by_rule.evaluate(bo.Strategy(refer=1), payoff=PAYOFF)


@pytest.fixture
def loans_decided_by_rule(quick_fit):
    book = bo.datasets.simulate_book("cutoff", 600, random_seed=0)
    return quick_fit(book.data, 10, **book.roles)


def test_referring_a_rule_s_approvals_clips_nothing_from_the_value(quick_fit):
    """Their terms in the judged rejects' mean must not cancel the range of a few real rejects."""
    book = bo.datasets.simulate_book("zones", 6000, test_chance=0.1, random_seed=0)
    fit = quick_fit(book.data, 50, **book.roles, boost=False)
    few_rejects = bo.Rule("bureau_score >= 590 AND bureau_score < 600")
    policy = bo.Strategy(approve=few_rejects, refer=bo.Rule("bureau_score >= 600"))
    draws = fit.evaluate(policy, payoff={1: 0.2, 0: -1}).idata["posterior"]
    difference = draws["value"] - draws["value"].sel(policy="status quo")
    np.testing.assert_allclose(difference, draws["gain"], atol=0.05 * draws["gain"].std().item())
