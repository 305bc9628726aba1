"""Automatic decisions, test cells, unbooked offers and young loans, against known truths."""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo
from tests.families.cases import CASES, Binomial

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

OPTIONS = {
    "automatic": {"automatic": "automatic"},
    "cell": {"test_cell": "cell", "test_chance": "chance"},
    "booked": {"booked": "booked"},
    "matured": {"matured": "matured"},
}
ROLES = {"outcome": "y", "approved": "approved", "covariates": ["a"], "shadow": ["z"]}
ROLES["identify"] = "shadow"


def rule(d):
    return d["a"] + 0.5 * d["z"] > -1.2


def book(kinds, rows, family="bernoulli", seed=0):
    """Return a table that still holds every outcome, its options, and the rule's gain on it."""
    table, rng = CASES[family].population(rows, seed), np.random.default_rng(seed + 1)
    table["automatic"] = ((table.a < -1) | (table.a > 0.4)) & ("automatic" in kinds)
    table["approved"] = table.approved.mask(table.automatic, table.a > 0)
    table["chance"] = np.where(table.a > -0.5, 0.2, 0.1) * ("cell" in kinds)
    table["cell"] = ~table.approved & (rng.random(rows) < table.chance)
    takes = rng.random(rows) < (expit(1.2 - 0.6 * table.a) if "booked" in kinds else 1)
    table["booked"] = takes & (table.approved | table.cell)
    table["matured"] = rng.random(rows) < (expit(1 + 0.5 * table.z) if "matured" in kinds else 1)
    gain = ((1 * rule(table) - table.approved) * takes * table.gain).mean()
    options = {key: name for kind in kinds for key, name in OPTIONS[kind].items()}
    return table, ROLES | options | {"family": CASES[family].family}, gain


def gain_of(fit, family="bernoulli", **options):
    values = fit.evaluate(rule, payoff=CASES[family].payoff, **options)
    return values.compare("policy")


@pytest.mark.parametrize(
    "kinds", [c for k in (1, 2, 4) for c in combinations(OPTIONS, k)], ids="+".join
)
def test_each_kind_of_book_gives_the_true_gain(kinds, quick_fit):
    table, roles, truth = book(kinds, 8000)
    fit = quick_fit(table, 40, **roles)
    for estimator in ("debiased", "eif", "plugin"):
        gain = gain_of(fit, estimator=estimator)
        assert abs(gain["mean"] - truth) < 3 * gain["sd"] < 0.06
    means = fit.mean().summary()
    truths = [table.y.mean(), *table.groupby(~table.approved).y.mean()]
    assert (abs(means["mean"] - truths) < 3 * means["sd"]).all()


@pytest.mark.parametrize("family", CASES)
def test_every_family_learns_selection_from_a_real_book_without_a_shadow(family, quick_fit):
    table, roles, truth = book(OPTIONS, 8000, family)
    fit = quick_fit(table, 40, **roles | {"covariates": ["a", "z"], "shadow": []})
    gain, said = gain_of(fit, family), fit.selection().summary()
    assert abs(gain["mean"] - truth) < 3 * gain["sd"]
    assert list(said.index) == ["prior", "jump", "test cell", "posterior"]
    assert (abs(said["mean"] - CASES[family].selection) < 3 * said["sd"])[1:].all()
    assert said.loc["posterior", "sd"] < said.loc["prior", "sd"] / 3
    model = fit.idata["posterior"]["selection"]
    assert abs(model.mean() - CASES[family].selection) < 3.5 * model.std()
    assert "fail" not in fit.diagnose()["verdict"][["shadow relevance", "prior"]].tolist()


def test_the_likelihood_of_each_kind_of_row_is_that_of_enumeration(quick_fit):
    table, roles, _ = book(OPTIONS, 400)
    posterior = quick_fit(table, 4, **roles)._posterior
    spec, coef = posterior.spec, posterior.draws.coef[:1]
    law, logit = spec.likelihood.at(coef, spec.rows)
    shift = coef[0, spec.likelihood.outcome_span][-1] * table.automatic.to_numpy()
    good = expit(np.log(law.p / (1 - law.p)) + shift)[0]
    decided = np.where(table.automatic, 1, expit(np.where(table.approved, logit, -logit)[0]))
    speaks = table.booked & table.matured & (table.approved | table.automatic)
    expected = np.log(decided * np.where(speaks, np.where(table.y == 1, good, 1 - good), 1))
    np.testing.assert_allclose(
        spec.likelihood.pointwise_log_likelihood(coef, spec.rows)[0], expected, atol=1e-10
    )


def test_outcomes_that_a_lender_cannot_know_are_never_read(quick_fit, tmp_path):
    table, roles, _ = book(OPTIONS, 900)
    offered = table.approved | table.cell
    as_exported = table.assign(
        y=table.y.where(table.booked & table.matured, 7),
        approved=np.where(offered, "Yes", " no"),
        booked=table.booked.map({True: "Y", False: "N"}).where(offered),
        matured=table.matured.astype("boolean").where(table.booked),
    )
    fits = [quick_fit(t, 20, **roles) for t in (table, as_exported)]
    fits[1].save(tmp_path / "fit.nc")
    fits.append(bo.load(tmp_path / "fit.nc", families=[Binomial]))
    for fit in fits[1:]:
        pd.testing.assert_series_equal(gain_of(fit), gain_of(fits[0]))
    assert repr(fits[2]) == repr(fits[1])
    assert all(
        word in repr(fits[2]) for word in ("by rule", "test chance in chance", "offers", "loans")
    )
    assert fits[1].evaluate("approved", payoff={0: 0, 1: 1}).summary()["gain"].eq(0).all()


def test_a_test_chance_that_is_given_only_for_rejects_is_carried_over(quick_fit):
    table, roles, _ = book(["cell"], 3000)
    whole, partial = (
        gain_of(quick_fit(t, 40, **roles))
        for t in (table, table.assign(chance=table.chance.mask(table.approved)))
    )
    assert partial["mean"] == pytest.approx(whole["mean"], abs=0.1 * whole["sd"])


def test_everything_else_works_on_a_real_book(quick_fit, tmp_path):
    table, roles, _ = book(OPTIONS, 6000, "gaussian")
    fit, payoff = quick_fit(table, 40, **roles), bo.Payoff(intercept=-4.5)
    curve = fit.cutoffs("a", higher_is_better=True, payoff=payoff, at=[-1.5, 0])
    for cutoff, row in curve.summary().iterrows():
        offers = table[table.a >= cutoff]
        bad = np.average(offers.y < 4.5, weights=expit(1.2 - 0.6 * offers.a))
        assert row["approval_rate"] == pytest.approx(len(offers) / 6000, abs=0.005)
        assert abs(row["bad_rate"] - bad) < row["bad_rate_upper"] - row["bad_rate_lower"] < 0.08
    learned = fit.learn(payoff=payoff, draws=4)
    assert (learned(table) == (0.5 * table.a + 0.9 * table.z > -0.5)).mean() > 0.85
    for given, rows in (("all", table), ("rejected", table[~table.approved])):
        predicted = fit.predict(rows, given=given).summary()
        own = fit.mean().summary().loc[given]
        assert predicted["mean"].mean() == pytest.approx(own["mean"], abs=own["sd"])
        assert abs(own["mean"] - rows.y.mean()) < 3 * own["sd"] < 0.25
    chance = fit.predict(table).summary()["approval_probability"]
    assert chance[table.a < -1.3].mean() < 0.05 and chance[table.a > 0.8].mean() > 0.95
    page = fit.report(tmp_path / "page.html", policy=learned, cutoffs=curve).read_text()
    assert "test cell" in page


def test_a_rule_for_everybody_makes_selection_irrelevant(quick_fit):
    table = CASES["bernoulli"].population(4000, 0).eval("approved = a > -0.5").assign(ruled=True)
    fits = (
        quick_fit(table, 40, **ROLES, automatic="ruled", priors=bo.Priors(selection=g))
        for g in (None, 3)
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        free, fixed = (fit.mean().summary().loc["rejected"] for fit in fits)
    assert free["mean"] == pytest.approx(fixed["mean"], abs=0.3 * free["sd"])
    assert abs(free["mean"] - table.y[~table.approved].mean()) < 3 * free["sd"]
    assert all("overlap" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("declared", [False, True])
def test_rows_under_a_cut_off_are_counted_exactly_and_bounded(declared, quick_fit):
    table = CASES["bernoulli"].population(3000, 0)
    table = table.assign(score=(660 + 48 * table.a).round()).eval(
        "approved = approved & (score >= 612)"
    )
    options = {"automatic": table.score < 612} if declared else {}
    fit = quick_fit(table, **ROLES | {"covariates": ["score"]}, **options)
    row = fit.evaluate(table.score >= 606, payoff={0: 0, 1: 1}).summary().loc["policy"]
    below = table.score.between(606, 611).sum()
    assert row["unsupported"] == pytest.approx(below / (table.score >= 606).sum())
    assert row["worst_case"] < row["mean"] < row["best_case"]
    assert row["best_case"] - row["worst_case"] == pytest.approx(below / 3000)
    check = fit.diagnose().loc["undeclared rule"]
    assert check["verdict"] == "ok"
    if not declared:
        assert "nobody with 'score' under 612 was approved" in check["advice"]
        as_shadow = quick_fit(table, 10, **ROLES | {"covariates": [], "shadow": ["score"]})
        check = as_shadow.diagnose().loc["undeclared rule"]
        code = check["advice"].split("automatic=")[1].removesuffix(".")
        assert eval(code, {"data": table}).equals(table.score < 612)


class BoundedBinomial(Binomial):
    outcome_range = 0, 6


@pytest.mark.parametrize(
    ("case", "family", "high"),
    [("own", BoundedBinomial(6), 6), ("poisson", bo.families.Poisson(), np.inf)],
)
def test_means_behind_a_cut_off_stay_within_the_family_s_range(case, family, high, quick_fit):
    table = CASES[case].population(3000, 0).assign(approved=lambda d: d.a > -0.5, automatic=True)
    fit = quick_fit(table, **ROLES, automatic="automatic", family=family)
    far = pd.DataFrame({"a": [-4.0, 4.0], "z": [-4.0, 4.0]})
    predicted = fit.predict(far).summary()
    assert (predicted["lower"] > 0).all() and (predicted["upper"] < high).all()
    rejects = fit.mean().summary().loc["rejected"]
    assert abs(rejects["mean"] - table.y[~table.approved].mean()) < 3 * rejects["sd"]
