"""Training and judging scores, against scikit-learn, brute force and the hidden outcomes."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import bayes_onesided as bo
from bayes_onesided.scorecards.ranking import Ranking, separation

pytestmark = pytest.mark.filterwarnings("error::bayes_onesided.ReliabilityWarning")

ROLES = {"features": ["a", "z"], "outcome": "y", "approved": "approved"}


def test_separation_matches_scikit_learn_with_ties_and_weights():
    rng = np.random.default_rng(0)
    score, weight = rng.integers(0, 12, 200), rng.exponential(size=200)
    bad = rng.random(200) < 0.7 - score / 20
    weighted = separation(Ranking.of(score, weight, 4), weight[None], (weight * bad)[None])
    assert weighted.auc.item() == pytest.approx(roc_auc_score(~bad, score, sample_weight=weight))
    unweighted = separation(Ranking.of(score, weight, 4), np.ones((1, 200)), 1.0 * bad[None])
    assert unweighted.ks.item() == pytest.approx(ks_2samp(score[bad], score[~bad]).statistic)


def test_rows_that_are_partly_bad_are_not_paired_with_themselves():
    rng = np.random.default_rng(1)
    score, bad = rng.integers(0, 9, 30), rng.uniform(-0.2, 1.2, 30)
    pairs = np.outer(1 - bad, bad) * (1 - np.eye(30))
    concordant = (np.sign(score[:, None] - score) + 1) / 2
    metrics = separation(Ranking.of(score, np.ones(30), 3), np.ones((1, 30)), bad[None])
    assert metrics.auc.item() == pytest.approx((pairs * concordant).sum() / pairs.sum())


def test_metrics_find_the_figures_of_all_applicants(lender, known):
    scores = {"a": "a", "both": lambda d: d["both"], "risk": 1 / (1 + np.exp(known.both))}
    metrics = lender.score_metrics(
        scores, higher_is_better={"a": True, "both": True, "risk": False}
    )
    table, approved = metrics.summary(prob=0.99), known[known.approved]
    for name in ("a", "both"):
        row = table.loc[name]
        assert row.auc_lower < roc_auc_score(known.y, known[name]) < row.auc_upper
        assert row.auc_upper - row.auc_lower < 0.1
        assert row.approved_auc == pytest.approx(
            roc_auc_score(approved.y, approved[name]), abs=0.004
        )
    assert metrics.compare("both", "a").loc["auc", "lower"] > 0.05
    assert metrics.compare("both", "risk")["sd"].max() < 1e-12
    bands, tenth = metrics.calibration().loc["risk"], pd.qcut(known.both, 10, labels=False)
    posterior_sd = (
        metrics.idata["posterior"]["bad_rate"].sel(score="risk").std(("chain", "draw")).data
    )
    errors = bands["bad_rate"].to_numpy() - (1 - known.y.groupby(tenth).mean()).to_numpy()
    assert (np.abs(errors) < 3 * posterior_sd).all() and np.abs(errors).mean() < 0.04
    np.testing.assert_allclose(bands["predicted"], scores["risk"].groupby(tenth).mean())
    assert "bad is y = 0" in repr(metrics)
    assert metrics.plot(var="calibration").get_legend() and metrics.plot().get_legend()


@pytest.mark.parametrize(
    ("scores", "options", "error", "message"),
    [
        (["y"], {}, bo.DataError, "cannot be a score"),
        ([], {}, bo.DataError, "from 1 to 50 scores"),
        ({"s": lambda d: d.a + d.approved}, {}, bo.DataError, "changes with the past decision"),
        (["a"], {"higher_is_better": {}}, TypeError, "True or False"),
        (["a"], {"bad": [0, 1]}, bo.DataError, "all good or all bad"),
        (["a"], {"bands": 1}, ValueError, "from 2 to 100"),
        (["a"], {"bad": 1}, bo.ReliabilityWarning, "ranks the approved backwards"),
    ],
)
def test_unusable_scores_are_named(lender, scores, options, error, message):
    with pytest.raises(error, match=message):
        lender.score_metrics(scores, **{"higher_is_better": True} | options)


def test_the_inferred_sample_trains_the_scorecard_of_all_applicants(lender, known):
    sample, approved = lender.inferred_sample(), known[known.approved]
    np.testing.assert_allclose(sample["weight"].groupby(level=0).sum(), np.ones(len(known)))
    assert (sample["y"][approved.index] == approved.y).all()
    mean = lender.mean().summary()["mean"]["all"]
    assert np.average(sample["y"], weights=sample["weight"]) == pytest.approx(mean, abs=0.004)
    inferred_intercept, approved_intercept, true_intercept = (
        LogisticRegression().fit(t[["a", "z"]], t["y"], t.get("weight")).intercept_.item()
        for t in (sample, approved, known)
    )
    assert abs(inferred_intercept - true_intercept) < 0.5 * abs(approved_intercept - true_intercept)
    with pytest.raises(bo.DataError, match="already has a column 'band'"):
        lender.inferred_sample(weight="band")


def test_only_a_score_trained_on_the_book_draws_the_warning(lender, known):
    tree, approved = DecisionTreeClassifier(min_samples_leaf=10), known[known.approved]
    honest = bo.out_of_fold(tree, known, **ROLES)
    lender.score_metrics({"tree": honest}, higher_is_better=True)
    fitted = tree.fit(approved[["a", "z"]], approved.y).predict_proba(known[["a", "z"]])[:, 1]
    with pytest.warns(bo.ReliabilityWarning) as caught:
        values = lender.evaluate({"tree": fitted > 0.7, "fair": honest > 0.7}, payoff={1: 1, 0: -2})
    assert "policy 'tree' knows the seen outcomes" in str(caught[-1].message)
    assert {doubt.policies for doubt in values._record.doubts} == {("tree",)}


def test_a_row_never_sees_its_own_outcome_or_its_clusters(known):
    data = known[:300].assign(who=np.arange(300) // 3, count=np.arange(300) % 4 + 1)
    model = make_pipeline(StandardScaler(), LogisticRegression())
    options = ROLES | {"cluster": "who", "weights": "count"}
    before = bo.out_of_fold(model, data, **options)
    changed = data.assign(y=data.y.mask((data.who == 0) | ~data.approved, 1 - data.y))
    moved = bo.out_of_fold(model, changed, **options) != before
    assert not moved[data.who == 0].any() and moved.mean() == pytest.approx(0.8)
    words = data.assign(y=data.y.map({1: "Paid ", 0: "lost"}))
    np.testing.assert_allclose(bo.out_of_fold(model, words, event="lost", **options), 1 - before)
    line = bo.out_of_fold(LinearRegression(), data, features=["a", "z"], outcome="both")
    np.testing.assert_allclose(line, data.both)
    with pytest.raises(bo.DataError, match="as the outcome and again"):
        bo.out_of_fold(model, data, features=["a", "y"], outcome="y")


def test_out_of_fold_trains_on_the_outcomes_that_the_model_reads():
    book = bo.datasets.simulate_book(
        "zones", 900, test_chance=0.2, take_up=0.7, young=0.3, random_seed=0
    )
    options = {k: book.roles[k] for k in ("approved", "test_cell", "booked", "matured")}
    tree, shared = DecisionTreeClassifier(max_depth=3), {"features": "income", "outcome": "repaid"}
    scores = bo.out_of_fold(tree, book.data.fillna({"repaid": 0}), **shared, **options)
    assert scores.equals(bo.out_of_fold(tree, book.data, **shared))
