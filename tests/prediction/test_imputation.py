"""Completed tables: what they keep, what they may hold, and what they average to."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")


def hidden(outcome, index):
    rng = np.random.default_rng(0)
    z = rng.standard_normal(1500)
    y = outcome(z, rng)
    return pd.DataFrame({"z": z, "y": y.where(rng.random(1500) < expit(0.6 + index(y)))})


def test_a_normal_outcome_is_shifted_by_the_tilt_and_each_table_has_its_own_draw(quick_fit):
    data = hidden(lambda z, rng: pd.Series(z + rng.standard_normal(len(z))), lambda y: 0.7 * y)
    before, gaps = data.copy(), data["y"].isna()
    fit = quick_fit(data, outcome="y", shadow=["z"], priors=bo.Priors(selection=0.7))
    tables = fit.impute(30, random_seed=0)
    pd.testing.assert_frame_equal(data, before)
    pd.testing.assert_frame_equal(tables[0][~gaps], data[~gaps])
    line = np.polyfit(data["z"][~gaps], data["y"][~gaps], 1)
    variance = np.var(data["y"] - np.polyval(line, data["z"]))
    left = np.array([(t["y"] - np.polyval(line, t["z"]))[gaps] for t in tables])
    assert left.mean() == pytest.approx(-0.7 * variance, abs=0.08)
    assert left.var() == pytest.approx(variance, rel=0.1)
    pd.testing.assert_frame_equal(fit.impute(30, random_seed=0)[7], tables[7])

    free = quick_fit(data, outcome="y", shadow=["z"])
    means, answer = [t["y"].mean() for t in free.impute(60)], free.mean().summary().loc["all"]
    assert np.mean(means) == pytest.approx(answer["mean"], abs=0.3 * answer["sd"])
    total = np.var(means) + tables[0]["y"].var() / len(data)
    assert np.sqrt(total) == pytest.approx(answer["sd"], rel=0.25)
    with pytest.raises(ValueError, match="200 draws"):
        free.impute(201)


def coin(z, rng):
    return rng.random(len(z)) < expit(z)


CASES = {
    "labels": (
        lambda z, rng: pd.Series(np.where(coin(z, rng), "Yes", "No"), dtype="category"),
        lambda y: y == "Yes",
        lambda y: set(y) == {"Yes", "No"},
    ),
    "counts": (
        lambda z, rng: pd.Series(rng.poisson(np.exp(0.4 * z)), dtype="Int64"),
        lambda y: -0.3 * y.astype(float),
        lambda y: y.min() == 0,
    ),
    "amounts": (
        lambda z, rng: pd.Series(np.maximum(1 + z + rng.standard_normal(len(z)), 0)),
        lambda y: 0.5 * y,
        lambda y: y.min() >= 0,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_values_keep_the_outcome_s_support_and_agree_with_the_mean(case, quick_fit):
    outcome, index, possible = CASES[case]
    data = hidden(outcome, index)
    fit = quick_fit(data, outcome="y", shadow=["z"])
    filled, answer = pd.concat(fit.impute(30))["y"], fit.mean().summary().loc["all"]
    assert filled.dtype == data["y"].dtype
    assert filled.notna().all()
    assert possible(filled)
    mean = (filled == "Yes" if case == "labels" else filled).mean()
    assert mean == pytest.approx(answer["mean"], abs=0.5 * answer["sd"])


def test_a_small_integer_type_imputes_as_a_wide_one(loans, loan_roles, quick_fit):
    points = (170 + 45 * (loans.tenure - 6) + loans.amount / 200).clip(0, 255).round()
    small, wide = (
        quick_fit(loans.assign(repaid=points.astype(kind)), 20, **loan_roles).impute(1)[0].repaid
        for kind in ("UInt8", "Int64")
    )
    assert small.equals(wide) and small.max() == 255


def test_each_arm_keeps_its_spread_and_its_mean_and_scores_keep_to_their_scale(quick_fit):
    rng, n = np.random.default_rng(0), 3000
    x, treated = rng.standard_normal(n), rng.random(n) < 0.5
    y = np.minimum(np.round(2 * (x + np.where(treated, 2.0, 0.6) * rng.standard_normal(n))) / 2, 3)
    seen = rng.random(n) < expit(0.8 + 0.6 * y - 0.3 * x)
    data = pd.DataFrame({"x": x, "arm": treated, "y": np.where(seen, y, np.nan)})
    fit = quick_fit(data, outcome="y", covariates=["x", "arm"], priors=bo.Priors(selection=0.6))
    filled, estimated = pd.concat(fit.impute(40)), fit.mean(by="arm").summary().loc["all"]
    assert (
        (filled.groupby("arm")["y"].mean() - estimated["mean"]).abs() < 0.5 * estimated["sd"]
    ).all()
    arms, weight = (seen & ~treated, seen & treated), 1 / expit(0.8 + 0.6 * y - 0.3 * x)
    by_true_weights = [np.sqrt(np.cov(y[arm], aweights=weight[arm])) for arm in arms]
    np.testing.assert_allclose(filled.groupby("arm")["y"].std(), by_true_weights, rtol=0.06)
    assert filled["y"].max() == 3 and not (filled["y"][filled["y"] >= y.min()] % 0.5).any()


@pytest.mark.parametrize("levels", [False, True])
def test_clusters_stay_apart(levels, quick_fit):
    rng, site = np.random.default_rng(0), np.repeat(np.arange(60), 40)
    x = rng.standard_normal(len(site))
    y = pd.Series(x + rng.standard_normal(60)[site] + rng.standard_normal(len(site)))
    y = 1.0 * (y > 0) if levels else y
    data = pd.DataFrame({"x": x, "site": site, "y": y.where(rng.random(len(y)) < 0.55)})
    fit = quick_fit(
        data, outcome="y", covariates=["x"], cluster="site", priors=bo.Priors(selection=0)
    )
    between = [table["y"].groupby(site).mean().var() for table in fit.impute(10)]
    assert np.mean(between) == pytest.approx(y.groupby(site).mean().var(), rel=0.2)
