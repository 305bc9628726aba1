"""Out-of-fold scores with inferred rejects never see the outcomes of their own fold."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

import bayes_onesided as bo

NOISE = [f"x{i}" for i in range(30)]
ROLES = {"outcome": "bad", "approved": "approved", "test_cell": "cell", "test_chance": 0.2}


@pytest.fixture(scope="module")
def noise():
    rng, n = np.random.default_rng(0), 2400
    table = pd.DataFrame(rng.normal(size=(n, 30)), columns=NOISE)
    bad = rng.random(n) < 0.2
    approved = rng.random(n) < expit(-0.7 * bad)
    cell = ~approved & (rng.random(n) < 0.2)
    return table.assign(approved=approved, cell=cell, bad=np.where(approved | cell, bad, np.nan))


@pytest.fixture(scope="module")
def fit(noise, quick_fit):
    return quick_fit(noise, 30, **ROLES, covariates=NOISE)


def test_noise_ranks_nobody_and_draws_no_warning(fit, noise, recwarn):
    scores = {
        "inferred": fit.out_of_fold(LogisticRegression(), features=NOISE, folds=3),
        "known": bo.out_of_fold(LogisticRegression(), noise, features=NOISE, outcome="bad"),
    }
    table = fit.score_metrics(scores, higher_is_better=False).summary()
    assert (table["auc_lower"] < 0.5).all()
    assert not [w for w in recwarn if "in-sample" in str(w.message)]


def test_an_inferred_sample_is_refused_even_without_its_mark(fit):
    sample = fit.inferred_sample()
    for table in (sample, pd.DataFrame(sample.to_dict("list"))):
        with pytest.raises(bo.DataError, match=r"fit\.out_of_fold"):
            bo.out_of_fold(
                LogisticRegression(), table, features=NOISE, outcome="bad", weights="weight"
            )


@pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")
def test_a_cluster_s_outcomes_reach_only_the_other_folds(noise, quick_fit):
    data, options = noise.assign(who=noise.index // 8), {"features": NOISE[:2], "random_seed": 0}
    before, after = (
        quick_fit(table, 20, **ROLES, covariates=NOISE[:2], cluster="who").out_of_fold(
            LogisticRegression(), **options, folds=2
        )
        for table in (data, data.assign(bad=data["bad"].mask(data["who"] == 0, 1 - data["bad"])))
    )
    moved = before != after
    assert not moved[data["who"] == 0].any() and moved.mean() == 0.5


def test_the_scores_are_chances_of_going_bad_among_all_applicants(lender, known):
    risk = lender.out_of_fold(LogisticRegression(), features=["a", "z"], folds=2)
    truth = expit(-0.8 - 0.8 * known["a"] - 1.2 * known["z"])
    naive = 1 - bo.out_of_fold(
        LogisticRegression(), known, features=["a", "z"], outcome="y", approved="approved"
    )
    assert (risk - truth).abs().mean() < 0.5 * (naive - truth).abs().mean()
    with pytest.raises(TypeError, match="no probabilities"):
        lender.out_of_fold(LinearRegression(), features=["a"])
    with pytest.raises(bo.DataError, match="'approved' records the past decision"):
        lender.out_of_fold(LogisticRegression(), features=["a", "approved"])
