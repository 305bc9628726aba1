"""The monitor's ranges hold sound vintages, however the loans were sampled."""

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from bayes_onesided.loans.dispersion import Counts
from tests.loans.test_running import PLAIN, plain_book

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")


def sampled(borrowers, seed, default=0.02):
    """Three accounts for each borrower, with every default and a quarter of the others."""
    table = plain_book(borrowers, seed, 12, default).rename_axis("borrower").reset_index()
    table["w"] = np.where(table["repaid"] == 0, 1.0, 4.0)
    table = table[np.random.default_rng(seed + 999).random(borrowers) < 1 / table["w"]]
    return table.loc[table.index.repeat(3)]


@pytest.fixture(scope="module")
def fit(quick_fit):
    return quick_fit(sampled(24_000, 0), 25, **PLAIN, weights="w", cluster="borrower")


def test_the_range_is_as_wide_as_sound_vintages_vary(fit):
    rows = pd.DataFrame(fit.monitor(sampled(800, s)).summary().loc["all"] for s in range(1, 41))
    gaps = (rows["defaults"] - rows["expected"]).astype(float)
    assert abs(gaps.mean()) < 0.08 * rows["expected"].mean()
    assert (rows["upper"] - rows["lower"]).mean() / 3.29 / gaps.std() == pytest.approx(1, abs=0.3)
    assert fit.monitor(sampled(4000, 1, default=0.03)).alarm


def test_the_scale_of_the_weights_moves_the_counts_alone(fit):
    new = sampled(800, 1)
    one, ten = (fit.monitor(new.assign(w=k * new["w"])).summary() for k in (1, 10))
    np.testing.assert_allclose(ten.iloc[:, :5], 10 * one.iloc[:, :5])
    np.testing.assert_allclose(ten["p_value"], one["p_value"])


def test_loans_without_the_clusters_column_vary_as_the_book_s_do(fit):
    new = plain_book(800, 1, 12)
    dispersion = fit.monitor(new.loc[new.index.repeat(3)]).idata["posterior"]["dispersion"]
    np.testing.assert_allclose(dispersion, 3)


def test_the_dispersion_is_the_variance_over_the_mean():
    rng, cluster = np.random.default_rng(0), np.arange(4000) // 20
    weight, chance = rng.lognormal(0, 0.5, 4000), np.full(4000, 0.05)
    runs = rng.random((2000, 4000)) < chance * rng.gamma(2, 0.5, (2000, 200))[:, cluster]
    stated = [Counts(d, chance, weight, cluster).dispersion(1.0, True, 20, rng) for d in runs[:100]]
    assert np.mean(stated) == pytest.approx((runs @ weight).var() / (weight @ chance), rel=0.1)


def test_a_referral_s_cost_is_no_part_of_a_default_curve(fit):
    free, costly = (fit.default_curve(bo.Strategy(refer=1, refer_cost=c)) for c in (0, 40))
    pd.testing.assert_frame_equal(free.summary(), costly.summary())
    assert free.summary()["bad_rate"].equals(free.summary()["mean"])
