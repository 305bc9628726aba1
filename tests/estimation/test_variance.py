"""Each term of variance, against repeated samples or a formula, where that term is the main one."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, ndtri

import bayes_onesided as bo
from bayes_onesided.evidence.balance import ApprovalForm
from bayes_onesided.evidence.nodes import available_sources, node_at
from bayes_onesided.nuisance.regressions import fit_regressions

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

ROLES = {"outcome": "y", "approved": "approved", "covariates": ["x"], "boost": False}
LINES = {"outcome_formula": "x", "approval_formula": "x"}
CELL = {"test_cell": "cell", "test_chance": 0.5}


def book(seed, rows=2000, judged=0.0, zone=0.0, ruled=0.5):
    """Return a table with γ = 1. `judged` is the log odds of approval, and a rule has a `zone`."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    automatic = x > ndtri(1 - ruled)
    y = 1.0 * (rng.random(rows) < expit(0.3 * x + zone * automatic))
    approved = automatic | (rng.random(rows) < expit(judged - 0.5 + y))
    cell = ~approved & (rng.random(rows) < 0.5)
    table = pd.DataFrame({"x": x, "automatic": automatic, "approved": approved, "cell": cell})
    return table.assign(y=np.where(approved | cell, y, np.nan), zone=automatic)


def statistics(table, **roles):
    spec = bo.OneSidedModel(table, **ROLES | roles)._spec
    model = fit_regressions(spec)
    form = ApprovalForm.under(model, spec.leak_prior)
    return node_at(model, form, available_sources(spec, model), 1.0, {}).t


def test_statistics_that_rest_on_the_same_few_approvals_are_uncorrelated():
    tables = (book(seed, judged=-2.5) for seed in range(60))
    t = pd.DataFrame(statistics(table, **LINES, **CELL, automatic="automatic") for table in tables)
    assert abs(t.corr().iloc[0, 1]) < 0.35 and t.std().between(0.7, 1.3).all()


def test_a_step_that_only_the_prior_tells_from_a_covariate_has_the_prior_s_variance():
    table = book(0, 8000, zone=1.0).assign(y=lambda d: d.y.where(d.approved))
    formulas = {"outcome_formula": "x + zone", "approval_formula": "x"}
    t = statistics(table, covariates=["x", "zone"], automatic="automatic", **formulas)["jump"]
    # The zone's effect of 1 is shared between two terms, whose priors have SDs of 2.5 or more.
    assert 0 < t < 0.5


def test_the_law_of_a_young_book_varies_as_it_does_between_samples():
    means, sds = [], []
    for seed in range(40):
        rng, rows = np.random.default_rng(seed), 1500
        x, ends = rng.normal(size=rows), rng.geometric(0.03, rows)
        age = np.where(rng.random(rows) < 0.15, 12, rng.integers(1, 3, rows))
        y = np.where(ends <= age, 0, np.where(age == 12, 1, np.nan))
        approved = rng.random(rows) < 0.9
        table = pd.DataFrame({"x": x, "approved": approved, "duration": np.minimum(ends, age)})
        table["y"] = np.where(approved, y, np.nan)
        options = {"duration": "duration", "horizon": 12}
        model = fit_regressions(bo.OneSidedModel(table, **ROLES, **LINES, **options)._spec)
        terms = np.vstack(model.rows.outcome_terms)[:, approved].mean(axis=1)
        means.append(logit(model.rows.targets[0, approved].mean()))
        sds.append(np.sqrt(terms @ model.covariances[0] @ terms))
    assert np.mean(sds) == pytest.approx(np.std(means), rel=0.3)


def test_a_small_population_has_its_own_sampling_error(quick_fit):
    table = book(0, 4000, ruled=0)
    fit = quick_fit(table, 400, **ROLES, **LINES, **CELL)
    others = book(1, 80)[["x"]]
    values = fit.evaluate(lambda d: d["x"] > 0, payoff={0: 1, 1: 1}, population=others)
    assert values.summary().loc["policy", "sd"] == pytest.approx((others.x > 0).sem(), rel=0.15)


def test_a_draw_s_selection_is_the_one_that_its_weights_would_give(quick_fit):
    table = book(0, 3000, ruled=0)
    posterior = quick_fit(table, 100, **ROLES, **LINES, **CELL)._posterior
    weights = posterior.bootstrap.weights[:, posterior.spec.rows.resampling_unit]
    approved, cell = (
        logit(weights[:, rows] @ table.y[rows] / weights[:, rows].sum(axis=1))
        for rows in (table.approved, table.cell)
    )
    assert np.corrcoef(approved - cell, posterior.draws.selection[:, 0])[0, 1] > 0.9


def test_clusters_widen_the_coefficients_as_repeating_each_row_would_not_narrow_them(quick_fit):
    table = book(0, 600, ruled=0).assign(y=lambda d: d.y.where(d.approved), who=range(600))
    once = quick_fit(table, 500, **ROLES, **LINES).summary()["sd"]
    repeated = quick_fit(table.loc[table.index.repeat(4)], 500, **ROLES, **LINES, cluster="who")
    np.testing.assert_allclose(repeated.summary()["sd"], once, rtol=0.2)
