"""What a test cell adds, what counts as support, and what few events leave in doubt."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import bayes_onesided as bo
from bayes_onesided.evidence.shadow import Shadow

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

ROLES = {"outcome": "y", "approved": "approved", "covariates": ["a", "large"], "boost": False}
CELL = {"test_cell": "cell", "test_chance": 0.3}
PAYOFF = {1: 0.25, 0: -1.0}


def book(rows, seed=0, base=0.8, rule=False):
    """Return a table in which only large applications were judged by their outcome."""
    rng = np.random.default_rng(seed)
    a, large = rng.standard_normal(rows), rng.random(rows) < 0.5
    y = 1.0 * (rng.random(rows) < expit(base + a))
    approved = a > -0.3 if rule else rng.random(rows) < expit(0.5 * a + 3 * large * (y - 0.6))
    cell = ~approved & (rng.random(rows) < 0.3)
    table = pd.DataFrame({"a": a, "large": large, "approved": approved, "cell": cell, "truth": y})
    return table.assign(y=np.where(approved | cell, y, np.nan))


def test_a_large_cell_is_right_for_each_kind_of_reject_though_one_selection_is_not(quick_fit):
    table = book(12_000)
    rejects, fit = table[~table.approved], quick_fit(table, **ROLES, **CELL)
    own = rejects.groupby("large")["y"].agg(["mean", "sem"])
    blended, plain = (
        fit.mean(by="large", estimator=name).summary().loc["rejected"]
        for name in ("debiased", "eif")
    )
    assert ((blended["mean"] - own["mean"]).abs() < 1.5 * own["sem"]).all()
    assert ((plain["mean"] - own["mean"]).abs() > 3 * own["sem"]).all()
    np.testing.assert_allclose(blended["sd"], own["sem"], rtol=0.25)


def test_a_fixed_selection_is_not_blended(quick_fit):
    fit = quick_fit(book(3000), 20, **ROLES, **CELL, priors=bo.Priors(selection=0))
    one, other = (
        fit.mean(estimator=e).summary()["mean"] for e in ("debiased", "missing_at_random")
    )
    np.testing.assert_allclose(one, other)


def test_a_weighed_shadow_is_a_mixture_of_its_two_readings():
    selection, t, slope = np.random.default_rng(0).normal(size=(3, 20))
    found = np.exp(
        Shadow(tempering=0.8, prior_sound=1 / 3).weighted_log_evidence(selection, t, slope)
    ).sum(axis=0)
    sound = np.exp(-0.4 * t**2) * np.sqrt(1 + 0.8 * slope**2)
    np.testing.assert_allclose(
        found, sound / 3 + 2 / 3 * stats.norm.cdf(np.sign(selection) * t) ** 0.8
    )


@pytest.mark.parametrize("case", ["reached", "young", "only near the cut-off"])
def test_only_loans_that_were_seen_are_support(case, quick_fit):
    table, options = book(4000, rule=True), CELL
    far = (table.a < -1).mean()
    if case == "young":
        table, options = table.assign(matured=table.approved), CELL | {"matured": "matured"}
    elif case != "reached":
        table["cell"] &= table.a >= -1
        options = CELL | {"test_chance": table.cell.sum() / (~table.approved).sum()}
    fit = quick_fit(table, 20, **ROLES, **options)
    expected = {"reached": 0, "young": (~table.approved).mean()}.get(case, far)
    found = fit.evaluate(1, payoff=PAYOFF).summary().loc["policy", "unsupported"]
    assert found == pytest.approx(expected, abs=0.01)


def test_a_segment_with_no_matured_loan_is_unsupported_in_every_call(quick_fit):
    table = book(2000)
    fit = quick_fit(table.assign(matured=~table.large), 20, **ROLES, **CELL, matured="matured")
    shares = fit.evaluate(1, payoff=PAYOFF).summary()["unsupported"]
    np.testing.assert_allclose(shares, [table.large[table.approved].mean(), table.large.mean()])
    for call in (fit.predict, fit.inferred_sample, lambda: fit.impute(1)):
        with pytest.warns(bo.ReliabilityWarning, match="Poor overlap"):
            call()


def test_vintages_that_are_alike_get_like_values(quick_fit):
    table = book(20_000).query("large").assign(old=lambda d: d.index % 5 < 3, cell=False)
    table = table.assign(y=table.y.where(table.approved & table.old), matured=table.old)
    roles = ROLES | {"covariates": ["a"], "matured": "matured", "priors": bo.Priors(selection=3)}
    found = quick_fit(table, 50, **roles).mean(by="old").summary().loc["all", "mean"]
    np.testing.assert_allclose(found, table.groupby("old")["truth"].mean(), atol=0.025)


def test_no_default_among_many_loans_allows_about_what_an_exact_interval_does(quick_fit):
    table = book(3000, base=4.0)
    top = table.approved & (table.a > table.a[table.y == 0].max())
    fit = quick_fit(table, 500, **ROLES, **CELL)
    found = fit.mean(by=top.rename("top")).summary().loc[("approved", True)]
    jeffreys, exact = (stats.beta(prior, top.sum()).ppf(0.95) for prior in (0.5, 1))
    assert 0.6 * jeffreys < 1 - found["lower"] < 1.3 * exact


def test_predictions_samples_and_imputations_agree_with_the_mean(quick_fit):
    table = book(6000)
    fit, rejected = quick_fit(table, **ROLES, **CELL), ~table.approved
    own, sample = fit.mean(by="large").summary().loc["rejected"], fit.inferred_sample()
    each = (
        fit.predict(given="rejected").summary()["mean"],
        (sample["y"] * sample["weight"]).groupby(level=0).sum(),
        pd.concat([t["y"] for t in fit.impute(40)], axis=1).mean(axis=1),
    )
    for chances in each:
        gaps = chances[rejected].groupby(table.large).mean() - own["mean"]
        assert (gaps.abs() < 0.6 * own["sd"]).all()


def test_the_inferred_sample_names_a_telling_column_that_the_model_lacks(quick_fit):
    table = book(2000).drop(columns="truth")
    fit = quick_fit(table, 20, **ROLES | {"covariates": ["large"]}, **CELL)
    with pytest.warns(bo.ReliabilityWarning, match="know nothing of 'a',"):
        assert fit.inferred_sample().attrs["modelled"] == ["large"]


def test_a_cell_has_its_stated_chance_when_the_other_rejects_are_sampled(quick_fit):
    table = book(6000)
    sampled = ~table.approved & ~table.cell
    table = table.assign(w=np.where(sampled, 5, 1))[~sampled | (table.index % 5 == 0)]
    rows = quick_fit(table, 4, **ROLES, **CELL, weights="w")._influence.model.rows
    np.testing.assert_allclose(rows.cell_chance, 0.3, rtol=0.1)
