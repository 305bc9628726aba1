"""`Fit.learn` on tables whose best policy is known."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import bayes_onesided as bo
from bayes_onesided._util.seeds import shuffle_into_folds
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.rare_events import noise_by_row
from bayes_onesided.estimation.rows import drawn_payoffs, mean_payoffs
from bayes_onesided.evaluation.totals import per_applicant
from bayes_onesided.learning.features import Feature
from bayes_onesided.learning.held_out import held_out_decisions
from bayes_onesided.learning.tree.axes import TrainingSample
from bayes_onesided.learning.tree.rules import Tree
from bayes_onesided.questions.payoffs import read_payoff

PAYOFF = {1: 0.5, 0: -1.0}


def fitted(data, **roles):
    model = bo.OneSidedModel(data, **roles)
    return model.fit(method="laplace", draws=50, chains=2, random_seed=1, progressbar=False)


@pytest.fixture(scope="module")
def loans():
    return bo.datasets.simulate("binary", 1500, random_seed=1)


@pytest.fixture(scope="module")
def fit(loans):
    rng = np.random.default_rng(0)
    data = loans.data.assign(
        amount=rng.uniform(1, 3, 1500),
        branch=rng.choice(["<b>$1$", "south", None], 1500),
        patchy=loans.data["z"].mask(rng.random(1500) < 0.1),
        id=[f"loan {i}" for i in range(1500)],
    )
    return fitted(data, **loans.roles)


@pytest.fixture(scope="module")
def policy(fit):
    return fit.learn(payoff=PAYOFF, draws=50)


def test_it_nears_the_best_tree_of_the_papers_case():
    case = bo.datasets.simulate("learning", 2000, random_seed=0)
    policy = fitted(case.data, **case.roles).learn(draws=50)
    assert case.true_value(policy) > 4.4
    assert policy.feature_use().loc["x1", "anywhere"] == 1
    assert policy.regret.summary().loc["regret", "upper"] < 0.15
    clear = pd.DataFrame({"x1": [0.7, 4.0], "x2": -1.0, "x3": 0.0})
    assert policy.approval_probability(clear).tolist() == [1, 0]


def test_the_in_sample_value_is_what_evaluate_gives(fit, policy):
    evaluated = fit.evaluate({"in sample": policy}, payoff=PAYOFF).summary()
    learned = policy.value.summary()
    pd.testing.assert_frame_equal(learned.drop("held out"), evaluated[learned.columns], atol=1e-9)


def test_row_payoffs_add_up_to_the_draws_of_a_value(fit):
    payoff, posterior = {1: "amount", 0: -2.0}, fit._posterior
    pseudo = InfluenceFunctions(posterior).draws("debiased")
    amounts = read_payoff(payoff, posterior.spec.table)
    weights, terms = map(np.vstack, zip(*drawn_payoffs(pseudo, amounts), strict=True))
    payoffs = terms / weights
    value = per_applicant(fit.evaluate({"all": 1}, payoff=payoff)._record.totals)[:, 0, 1]
    noise = noise_by_row(fit._influence.event_noise("debiased"), amounts[1:], loans=True).sum(
        axis=0
    )
    np.testing.assert_allclose(np.average(payoffs + noise / weights, 1, weights), value, atol=1e-6)
    np.testing.assert_allclose(
        mean_payoffs(pseudo, amounts, len(pseudo)), payoffs.mean(axis=0), atol=1e-6
    )


def test_regret_is_the_lead_of_each_draws_best_stump(fit, loans):
    stump = fit.learn(payoff=PAYOFF, depth=1, features="z", min_leaf=1, draws=100)
    posterior, order = fit._posterior, np.argsort(loans.data["z"].to_numpy())
    amounts = read_payoff(PAYOFF, posterior.spec.table)
    tiles = drawn_payoffs(InfluenceFunctions(posterior).draws("debiased"), amounts)
    weights, terms = map(np.vstack, zip(*tiles, strict=True))
    terms = terms / weights.sum(axis=1, keepdims=True)
    below = terms[:, order].cumsum(axis=1)
    best = np.maximum(below, below[:, -1:] - below).max(axis=1)
    regret = stump.regret.idata["posterior"]["regret"].values.ravel()
    np.testing.assert_allclose(regret, best - terms @ stump(loans.data).to_numpy(), atol=1e-6)


def test_each_fold_is_decided_from_earlier_folds_alone():
    cluster = np.random.default_rng(0).permutation(np.arange(200) // 4)
    fold = shuffle_into_folds(cluster, 5, np.random.default_rng(1))
    assert pd.Series(fold).groupby(cluster).nunique().max() == 1
    assert np.bincount(fold).tolist() == [40] * 5
    training_folds = []

    def spy(sample, payoffs):
        training_folds.append(payoffs)
        return Tree(bool(payoffs.max() % 2))

    sample = TrainingSample.of({Feature("x", "number", False): np.arange(200.0)})
    decisions = held_out_decisions(spy, sample, fold.astype(float), fold, None)
    assert sorted(np.unique(folds).tolist() for folds in training_folds) == [
        list(range(k)) for k in range(1, 5)
    ]
    np.testing.assert_array_equal(decisions, np.isin(fold, [2, 4]))


def test_on_noise_only_the_held_out_interval_covers_zero(fit):
    covered = []
    for seed in range(30):
        noise = np.random.default_rng(seed).normal(size=1500)
        value = fit.learn(payoff={1: noise, 0: -noise}, draws=0).value.summary()
        covered.append((value["lower"] <= 0) & (value["upper"] >= 0))
    counts = sum(covered)
    assert counts["held out"] >= 22  # fewer has a chance of 0.002 at the nominal rate
    assert counts["in sample"] <= 5


def test_sampling_weights_steer_the_rule(loans):
    # Half the rows gain 1 and half lose 1 whatever happens, so only the weights can decide.
    gain = np.where(np.arange(1500) % 2, 1.0, -1.0)
    for heavy in (1, -1):
        data = loans.data.assign(
            weight=np.where(gain == heavy, 3, 1), same=0, who=np.arange(1500) // 3
        )
        fit = fitted(data, **loans.roles, weights="weight", cluster="who")
        policy = fit.learn(payoff={0: gain, 1: gain}, features="same", draws=10)
        assert policy.rules().startswith("Approve everyone" if heavy == 1 else "Reject everyone")
        held_out = policy.value.summary().loc["held out", "mean"]
        assert held_out == pytest.approx(0.5 * (heavy == 1), abs=0.05)


def test_units_and_executors_change_nothing(fit, policy):
    class Pickling(ThreadPoolExecutor):
        def submit(self, *task):
            return super().submit(*pickle.loads(pickle.dumps(task)))

    with Pickling(3) as pool:
        cents = fit.learn(payoff={1: 50, 0: -100}, draws=50, executor=pool)
    assert cents.rules() == policy.rules()
    pd.testing.assert_frame_equal(cents.feature_use(), policy.feature_use())
    for attribute in ("value", "regret"):
        in_cents, in_units = (getattr(p, attribute).summary()["mean"] for p in (cents, policy))
        np.testing.assert_allclose(in_cents, 100 * in_units)


def test_features_and_min_leaf_bind(fit, loans):
    blind = fit.learn(payoff=PAYOFF, features=["a", "b"], min_leaf=300, draws=10)
    data = loans.data[["a", "b"]]
    assert blind.approval_probability(data).between(0, 1).all()
    assert sorted(blind.feature_use().index) == ["a", "b"]
    leaf = blind._rule.leaf_of({f: f.read(data) for f in blind._rule.features}, len(data))
    assert len(np.bincount(leaf)) > 1
    assert np.bincount(leaf).min() >= 300


@pytest.mark.parametrize(
    ("payoff", "rules"),
    [
        ({1: -0.001, 0: -1}, "Reject everyone: the payoff is never positive"),
        ({1: "amount", 0: 0}, "Approve everyone: the payoff is never negative"),
    ],
)
def test_a_payoff_of_one_sign_gives_the_trivial_policy(fit, loans, payoff, rules):
    policy = fit.learn(payoff=payoff, draws=10)
    assert policy.rules() == rules
    assert rules in repr(policy)
    assert (policy.approval_probability(loans.data) == rules.startswith("Approve")).all()
    assert policy.regret.summary().loc["regret", "upper"] == 0


def test_a_linear_learner_beats_a_tree_where_the_boundary_is_a_line(fit, loans, policy):
    learner = make_pipeline(StandardScaler(), LogisticRegression())
    linear = fit.learn(payoff=PAYOFF, learner=learner, draws=8)
    assert loans.true_value(linear, payoff=PAYOFF) > loans.true_value(policy, payoff=PAYOFF)
    assert np.sign(linear.classifier[-1].coef_[0]).tolist() == [1, -1, 1]
    assert "LogisticRegression" in repr(linear)
    with pytest.raises(TypeError, match="has no rules"):
        linear.rules()


@pytest.mark.parametrize(
    "learner", [RandomForestClassifier(5, max_depth=3), DecisionTreeClassifier(max_depth=3)]
)
def test_classifiers_take_gaps_and_categories_and_repeat_themselves(fit, learner):
    data = fit._posterior.spec.table.frame
    options = {
        "payoff": PAYOFF,
        "features": ["a", "patchy", "branch"],
        "learner": learner,
        "draws": 4,
    }
    first, second = fit.learn(**options), pickle.loads(pickle.dumps(fit.learn(**options)))
    assert 0.5 < first(data).mean() < 1
    pd.testing.assert_series_equal(
        first.approval_probability(data), second.approval_probability(data)
    )
    assert learner.random_state is None


def test_a_feature_that_drove_approval_from_outside_the_model_warns(loans):
    data = loans.data.assign(old=loans.data["approved"] + np.linspace(0, 1.2, 1500))
    gain = data["old"] - 0.9
    with pytest.warns(bo.ReliabilityWarning, match="may be biased"):
        fitted(data, **loans.roles).learn(payoff={0: gain, 1: gain}, features="old", draws=0)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"depth": 3}, ValueError, "DecisionTreeClassifier"),
        ({"min_leaf": 0}, ValueError, "min_leaf"),
        ({"min_leaf": 751}, ValueError, "750"),
        ({"folds": 1}, ValueError, "folds"),
        ({"folds": 2000}, bo.DataError, "fewer folds"),
        ({"draws": -1}, ValueError, "draws"),
        ({"features": []}, bo.DataError, "features="),
        ({"features": ["y"]}, bo.DataError, "'y' records"),
        ({"features": ["approved"]}, bo.DataError, "'approved' records"),
        ({"features": ["amont"]}, bo.DataError, "Did you mean 'amount'"),
        ({"features": ["id"]}, bo.DataError, "1,500 different labels"),
        ({"learner": KNeighborsClassifier()}, TypeError, "sample_weight"),
        ({"learner": LinearRegression()}, TypeError, "classifier"),
        ({"learner": LogisticRegression(), "depth": 1}, ValueError, "on the classifier"),
        ({"payoff": None}, bo.DataError, "has levels"),
    ],
)
def test_bad_options_are_refused(fit, options, error, message):
    with pytest.raises(error, match=message):
        fit.learn(**{"payoff": PAYOFF} | options)


def test_displays_keep_labels_as_text(fit):
    gain = np.where(fit._posterior.spec.table.frame["branch"] == "<b>$1$", 1.0, -1.0)
    policy = fit.learn(payoff={0: gain, 1: gain}, features="branch", draws=0)
    assert "&lt;b&gt;$1$" in policy._repr_html_()
    assert r"'<b>\$1\$'" in [text.get_text() for text in policy.plot().texts]
    with pytest.raises(AttributeError, match="draws=0"):
        _ = policy.regret
    plt.close("all")


def test_plots_use_the_given_axes(policy):
    for result, ax in zip((policy, policy.value, policy.regret), plt.subplots(3)[1], strict=True):
        assert result.plot(ax=ax) is ax
        assert "<table" in result._repr_html_()
    plt.close("all")
