"""Laws that tie calls to each other. Sums and units are exact, and centres agree within error."""

import re

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from case_studies.studies.unkind_books import BOOKS
from tests.contract.calls import DRAWS, SCORE, Case, baseline, case, has_levels, policy, strategy

RUNNING = [name for name, book in BOOKS.items() if book.has("duration")]
MONEY = ["amount", "gain", "loss"]


@pytest.fixture(params=BOOKS)
def c(request):
    return case(request.param)


@pytest.fixture(params=RUNNING)
def running(request):
    return case(request.param)


def draws(result, name, **labels):
    return result.idata["posterior"][name].sel(**labels).to_numpy()


def assert_equal(first, second):
    np.testing.assert_allclose(first, second, rtol=1e-6, atol=1e-6)


def assert_near(first, second, sd, errors=1.0):
    assert np.all(np.abs(np.subtract(first, second)) <= errors * np.asarray(sd)), (
        first,
        second,
        sd,
    )


def weight_of(c, table):
    return table["count"] * (table["weight"] if c.book.has("weights") else 1)


def numeric(c, table):
    """Return a completed table's outcomes as numbers."""
    return table["y"].replace({"good": 1, "bad": 0, "lost": 0, "late": 1, "paid": 2}).astype(float)


def in_units(table, factor):
    return table.assign(**{name: table[name] * factor for name in MONEY})


@pytest.mark.parametrize("elsewhere", [False, True], ids=["book", "population"])
def test_disjoint_policies_add_up_to_their_union_and_groups_to_the_whole(c, elsewhere):
    population = c.others if elsewhere else None
    parts = {k: lambda d, k=k: policy(d) & (d["channel"] == k) for k in ("shop", "web")}
    members = {f"all of {k}": lambda d, k=k: d["channel"] == k for k in parts}
    whole = c.evaluate({"union": policy} | parts | members, population=population)
    totals = whole._record.totals  # Totals add up before they are clipped to their range.
    _, union, shop, web, *_ = np.moveaxis(totals.approved + totals.rejected, 2, 0)
    assert_equal(shop + web, union)
    grouped = c.evaluate({"union": policy}, by="channel", population=population)
    for k in parts:
        share = draws(whole, "approval_rate", policy=f"all of {k}")
        of_group = share * draws(grouped, "value", policy="union", group=k)
        of_policy = draws(whole, "value", policy=k)
        if elsewhere:  # With by=, the book is also weighted to each group's share of the others.
            assert_near(of_group, of_policy, of_policy.std(), 0.25)
        else:
            assert_equal(of_group, of_policy)


def test_a_gain_is_the_value_of_the_difference_even_for_a_thin_slice(c):
    def thin(table):
        return table["new_score"].between(2.6, 3.2)

    def without(table):
        return policy(table) & ~thin(table)

    values = c.evaluate({"with": policy, "thin": thin}, baseline=without)
    assert_equal(draws(values, "gain", policy="with"), draws(values, "value", policy="thin"))
    long_run = values.forecast(1, bad=c.book.bad)
    assert_equal(draws(long_run, "gain", policy="with"), draws(long_run, "value", policy="thin"))
    row, alone = values.compare("with"), values.summary().loc["thin"]
    assert_equal(row[["mean", "lower", "upper"]], alone[["mean", "lower", "upper"]].astype(float))


@pytest.mark.parametrize(
    "against", [None, baseline, strategy(20)], ids=["past", "rule", "strategy"]
)
def test_a_cutoff_has_the_draws_of_the_same_policy(c, against):
    curve = c.fit.cutoffs(**SCORE, payoff=c.book.payoff, at=[-0.5, 2.8], baseline=against)
    values = c.evaluate({-0.5: policy, 2.8: lambda d: d["new_score"] >= 2.8}, baseline=against)
    for cutoff in (-0.5, 2.8):
        for name in ("value", "gain", "approval_rate"):
            assert_equal(draws(curve, name, cutoff=cutoff), draws(values, name, policy=str(cutoff)))


def test_the_form_of_a_policy_does_not_matter(c):
    def looser(table):
        return table["score"].gt(0.5) | table["new_score"].gt(0)

    series = looser(c.table)
    forms = [looser, series.sample(frac=1, random_state=0), series.tolist(), series * 1.0]
    table = c.evaluate(dict(enumerate(forms))).summary().select_dtypes("number")[1:]
    assert table["gain"].iloc[0] != 0
    assert_equal(table, table.iloc[[0] * len(forms)])


def test_the_swap_sets_add_up_to_the_gain(c):
    sets, row = c.values.swap_set("new"), c.values.summary().loc["new"]
    earned = sets["share"] * sets["payoff"]
    assert_near(earned["swapped in"] - earned["swapped out"], row["gain"], row["sd"], 0.3)
    assert_near(sets["share"][["kept in", "swapped in"]].sum(), row["approval_rate"], 0.01)


def test_every_way_to_ask_for_the_mean_outcome_agrees(c):
    means, weight = c["mean"], weight_of(c, c.table)
    centre, sd = means.loc["all", ["mean", "sd"]]
    assert_near(np.average(c.fit.predict().summary()["mean"], weights=weight), centre, sd)
    completed = c.fit.impute(10, random_seed=0)
    imputed = [
        np.average(numeric(c, t), weights=weight_of(c, t) if len(t) == len(weight) else t["weight"])
        for t in completed
    ]
    assert_near(np.mean(imputed), centre, sd, 1.5)
    if has_levels(c.book):
        sample = c.fit.inferred_sample(weight="share")
        assert_near(np.average(numeric(c, sample), weights=sample["share"]), centre, sd, 0.5)
    if not c.book.has("booked"):
        everyone = c.evaluate({"all": 1})
        assert_equal(
            draws(everyone, "approved_outcome", policy="all"),
            draws(c.fit.mean(), "mean", applicants="all"),
        )


def test_a_calibration_band_has_the_draws_of_the_same_slice(c):
    if not c.book.has("booked"):  # A band counts every applicant, and a policy only its loans.
        lowest = c.metrics.calibration().loc[("new_score", 4), "lowest"]
        curve = c.fit.cutoffs(**SCORE, payoff=c.book.payoff, bad=c.book.bad, at=[lowest])
        band = draws(c.metrics, "bad_rate", score="new_score", band=4)
        np.testing.assert_allclose(band, draws(curve, "bad_rate", cutoff=lowest), atol=0.003)


def test_a_forecast_is_centred_on_the_value_and_the_bad_rate(c):
    long_run = c.values.forecast(2000, bad=c.book.bad)
    value, loans, bad = (
        draws(long_run, name, policy="new").reshape(2 * DRAWS, -1)[:, 0]
        for name in ("value", "loans", "bad_loans")
    )
    assert_equal(value / 2000, draws(c.values, "value", policy="new").ravel())
    assert_equal(bad / loans, draws(c.curve, "bad_rate", cutoff=-0.5).ravel())
    batch = c["forecast"].loc["new"]
    assert_near(
        batch["mean"] / 2000, c.values.summary().loc["new", "mean"], batch["sd"] / 2000, 0.3
    )
    assert batch["sd"] / 2000 > c.values.summary().loc["new", "sd"]


def test_stress_multiplies_the_odds_of_the_bad_loans_that_were_counted(c):
    # The score knows more than the model, and among its best the odds hardly differ.
    values = c.evaluate({"best": lambda d: d["new_score"] >= 1})
    calm, stressed = (values.forecast(2000, stress=s, bad=c.book.bad) for s in (1, 2))
    bad, loans = (draws(calm, name, policy="best").mean() for name in ("bad_loans", "loans"))
    factor = draws(stressed, "bad_loans", policy="best").mean() / bad
    assert 0.8 * 2 / (1 + bad / loans) < factor <= 1.02 * 2 / (1 + bad / loans)


def test_a_study_under_the_fit_s_own_priors_gives_the_fit_s_answer(c):
    row, study = c.values.summary().loc["new"], c["sensitivity_to_priors"]
    assert_near(study.loc[("again", "new"), "gain"], row["gain"], row["sd"], 0.05)


def test_the_report_prints_the_notebook_s_figures(c):
    row, page = c.values.summary().loc["new"], c["report"]
    printed = [float(x.replace(",", "")) for x in pd.Series([page]).str.findall(r"€([\d,.]*\d)")[0]]
    headline = [row["mean"]]
    if c.book.has("cluster"):  # That page recommends a band, and gives other policies' gains.
        choice = c.band.summary()
        headline = [choice.loc["value", "mean"], *choice.loc["gain", ["mean", "lower", "upper"]]]
    for figure in (*headline, row["gain"], row["gain_lower"], row["gain_upper"]):
        sizes = abs(figure) * np.array([[1], [2000]])
        assert (np.abs(sizes - printed) <= 0.5 * row["sd"] * np.array([[1], [2000]]) / 5).any(), (
            figure
        )


def test_the_book_as_a_population_gives_its_own_centre(c):
    policies = {"new": policy, "band": strategy(20)}
    own, other = (c.evaluate(policies, population=p).summary() for p in (None, c.table))
    assert_near(other["mean"], own["mean"], own["sd"], 0.75)
    assert (other["sd"] / own["sd"]).between(0.6, 1.6).all()
    first, second = (c.fit.predict(rows).summary()[:50] for rows in (None, c.table))
    assert_near(first["mean"], second["mean"], first["sd"], 1.5 if c.book.has("boost") else 1e-6)


def test_new_rows_need_only_the_columns_that_the_model_reads(c):
    roles = c.book.roles
    bare = c.others[[*roles["covariates"], *roles.get("shadow", ())]]
    whole = c.others.drop(columns="month")
    assert_equal(c.fit.predict(bare[:20]).summary(), c.fit.predict(whole[:20]).summary())


def test_money_follows_the_units_of_a_population(c):
    fivefold = Case(c.book, c.table, c.fit, in_units(c.others, 5))
    policies = {"new": policy, "band": strategy(100)}
    ahead = fivefold.evaluate(policies, population=fivefold.others)
    pairs = [(ahead.summary(), c.ahead.summary())]
    pairs += [(ahead.forecast(2000, stress=1.5, bad=c.book.bad).summary(), c["forecast_stressed"])]
    for large, small in pairs:
        assert_near(large["mean"], 5 * small["mean"], 5 * small["sd"], 0.5)
        assert (large["sd"] / small["sd"]).between(3.5, 7).all()


def test_money_follows_the_units_of_the_book(c):
    table = in_units(c.table, 5)
    fivefold = Case(c.book, table, c.book.fit(table, DRAWS), in_units(c.others, 5))
    money = ["mean", "sd", "lower", "upper", "gain", "gain_lower", "gain_upper"]
    assert_equal(fivefold["evaluate"][0][money], 5 * c["evaluate"][0][money])
    assert_equal(fivefold["forecast"][money], 5 * c["forecast"][money])
    assert_equal(fivefold["forecast"]["bad_loans"], c["forecast"]["bad_loans"])
    assert_equal(fivefold.curve.summary()["value"], 5 * c.curve.summary()["value"])
    assert_equal(fivefold["learn"][0]["mean"], 5 * c["learn"][0]["mean"])


def test_the_cost_of_a_referral_changes_only_money(c):
    values = c.evaluate({"free": strategy(), "dear": strategy(300)})
    cost = 300 * draws(values, "referral_rate", policy="dear")
    assert_equal(
        draws(values, "value", policy="free") - cost, draws(values, "value", policy="dear")
    )
    batch = values.forecast(2000, stress=1.5, bad=c.book.bad)
    for result, name in (
        (values, "approved_outcome"),
        (values, "approval_rate"),
        (batch, "bad_loans"),
    ):
        assert_equal(draws(result, name, policy="free"), draws(result, name, policy="dear"))
    if c.book.has("duration"):
        assert_equal(c.fit.default_curve(strategy(), by="channel").summary(), c["default_curve"])


def test_a_default_curve_rises_to_the_bad_rate(running):
    curve = running.fit.default_curve(policy).idata["posterior"]["bad_rate"]
    assert_equal(curve.isel(age=-1), draws(running.curve, "bad_rate", cutoff=-0.5))
    assert (curve.mean(["chain", "draw"]).diff("age") >= 0).all()


def test_a_longer_horizon_is_riskier_even_if_it_is_no_covariate(running):
    options = {
        "covariates": ["score", "channel"],
        "outcome_formula": None,
        "approval_formula": None,
    }
    fit = running.book.fit(running.table, DRAWS, **options, special=None, boost=False)
    predicted = fit.predict(running.others).summary()["mean"].groupby(running.others["term"]).mean()
    means = fit.mean(by="term").summary().xs("all", level="applicants")
    assert_near(
        predicted.diff().iloc[-1], means["mean"].diff().iloc[-1], np.hypot(*means["sd"]), 1.5
    )


def test_a_sound_vintage_raises_no_alarm(running):
    vintage = running.book.draw(12_000, np.random.default_rng(1))
    assert running.fit.monitor(vintage).summary()["p_value"].min() > 0.001


def test_a_loan_payoff_follows_its_units(running):
    first, second = (
        running.evaluate(
            policy,
            payoff=bo.LoanPayoff(
                running.table["amount"] * k,
                0.2,
                "term",
                loss_given_default=0.8,
                cost=20 * k,
                discount=0.03,
            ),
        ).summary()[["mean", "sd", "gain"]]
        for k in (1, 5)
    )
    assert_equal(5 * first, second)


def test_a_knock_out_that_was_in_force_may_be_kept_by_every_call():
    c = case("returns")
    options = {"payoff": c.book.payoff, "eligible": lambda d: d["score"] >= -1.4}
    learned = c.fit.learn(**options, depth=1, draws=0, folds=2)
    best = c.fit.cutoffs(**SCORE, **options).best()
    assert not (learned(c.table) | best(c.table))[c.table["score"] < -1.4].any()


def test_the_report_s_range_for_the_rejected_holds_their_interval():
    c = case("running")
    stated = re.search(r"could be anywhere from ([\d.]+)% to ([\d.]+)%", c["report"])
    good = c["mean"].loc["rejected"]
    assert float(stated[1]) - 1 <= 100 * (1 - good["upper"])
    assert float(stated[2]) + 1 >= 100 * (1 - good["lower"])


def test_new_loans_may_be_of_a_new_period(running):
    later = running.others.assign(month=pd.Timestamp("2026-01-01"))
    assert_equal(*(running.fit.monitor(t).summary()["expected"] for t in (later, running.others)))


def test_a_term_added_to_the_pymc_model_has_one_effect_under_any_name():
    import pymc as pm

    c, fits = case("returns"), []
    for name in ("audit", "outcome"):
        model = bo.OneSidedModel(c.table, **c.book.roles)
        with model.pymc_model as graph:
            pm.Normal(name, graph["selection"], 0.01, observed=0.5)
        fits.append(model.fit(method="laplace", draws=DRAWS, random_seed=0, progressbar=False))
    assert_equal(*(fit.mean().summary() for fit in fits))
    assert_near(draws(fits[0], "selection"), 0.5, 0.01, 5)
