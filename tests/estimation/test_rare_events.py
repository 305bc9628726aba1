"""The noise for rare events, against the variance and the skew of independent rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_onesided as bo
from bayes_onesided.estimation.rare_events import LEAST_SHARE_GIVEN_UP, MODEL_SHARE, bundled_gamma

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")


@pytest.mark.parametrize("rows", [500, 6000, 60_000])
def test_bundles_give_any_sum_the_variance_of_independent_rows(rows):
    rng = np.random.default_rng(0)
    shape = np.exp(rng.normal(-5, 0.7, rows))
    gamma, bundle = bundled_gamma(shape, 3000, rng)
    thin = np.arange(rows) < 150
    for effect in (np.ones(rows), rng.gamma(2, size=rows), rng.normal(size=rows), thin):
        total = gamma @ np.bincount(bundle, effect * np.sqrt(shape), gamma.shape[1])
        assert total.var() == pytest.approx(effect**2 @ shape, rel=0.2)
    assert stats.skew(total) == pytest.approx(2 / np.sqrt(shape[thin].sum()), rel=0.35)


def applicants(levels, chances, rows=3000):
    """Everyone is like everyone else, and the first 100 loans all ended at the commonest level."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=rows), "approved": np.arange(rows) < 2700})
    y = np.where(table.index < 100, levels[0], rng.choice(levels, rows, p=chances))
    return table.assign(y=pd.Series(y).where(table.approved), clean=table.index < 100)


ROLES = {"outcome": "y", "approved": "approved", "priors": bo.Priors(selection=0)}


def test_a_slice_with_no_default_has_the_model_s_share_of_variance_as_value_and_as_gain(quick_fit):
    table = applicants([1, 0], [0.98, 0.02])
    fit, rate = quick_fit(table, 2000, **ROLES), 1 - table.y.mean()
    policies = {"slice": table.clean, "book": table.approved}
    values = fit.evaluate(policies, payoff={1: 0, 0: 1}, baseline=table.approved & ~table.clean)
    unclipped = values._record.totals.approved[:, 0, values._question.names.index("slice"), -1]
    assert unclipped.var() == pytest.approx(MODEL_SHARE * 100 * rate * (1 - rate), rel=0.2)
    draws = values.idata["posterior"]
    np.testing.assert_allclose(
        draws["value"].sel(policy="slice"), draws["gain"].sel(policy="book"), atol=1e-12
    )
    assert draws["value"].sel(policy="slice").min() == 0
    assert values.summary().loc["slice", "upper"] * len(table) > 100 * rate * 0.8


def test_three_levels_have_the_multinomial_s_covariance(quick_fit):
    table = applicants(["paid", "late", "lost"], [0.9, 0.07, 0.03])
    family = bo.families.Levels({"lost": 0, "late": 1, "paid": 2})
    fit, payoff = quick_fit(table, 2000, **ROLES, family=family), {"paid": 1, "late": 3, "lost": -2}
    totals = fit.evaluate({"slice": table.clean}, payoff=payoff)._record.totals
    count, earned = totals.approved[:, 0, 1, 0], totals.approved[:, 0, 1, -1]
    chances = table.y.value_counts(normalize=True)
    amounts = table.y.map(payoff).dropna()
    # The clean rows' own residuals are all alike, and the bootstrap keeps part of them.
    from_residuals = (np.sqrt(1 - LEAST_SHARE_GIVEN_UP) - 1) ** 2 * 100 * (1 - amounts.mean()) ** 2
    expected = MODEL_SHARE * 100 * amounts.var() + from_residuals
    assert len(chances) == 3 and (earned - count).var() == pytest.approx(expected, rel=0.2)


def test_a_total_with_many_events_keeps_the_bootstrap_s_variance(quick_fit):
    table = applicants([1, 0], [0.8, 0.2])
    sd = quick_fit(table, 2000, **ROLES).mean().summary().loc["approved", "sd"]
    assert sd == pytest.approx(table.y.sem(), rel=0.06)
