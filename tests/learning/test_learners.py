"""Classifiers from other libraries, on labels that they would refuse as names of columns."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.errors.ReliabilityWarning")

# Each label that gains becomes the same name as one that loses, once both are made safe.
GAINS = {"a<1": 1, "a_1": -1, "b, [x]": -1, "b: {x}": 1, "c d": 1, "c_d": -1}


class Fussy(LogisticRegression):
    """Has the rules of both XGBoost and LightGBM for the names of columns."""

    def fit(self, X, y, sample_weight=None):
        assert not set("".join(X.columns)) & set('[]{}<,:"')
        assert X.columns.str.replace(" ", "_").is_unique
        return super().fit(X, y, sample_weight)


LEARNERS = {
    "fussy": Fussy,
    "pipeline": lambda: make_pipeline(StandardScaler().set_output(transform="pandas"), Fussy()),
    "lightgbm": lambda: pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=20, verbose=-1),
    "xgboost": lambda: pytest.importorskip("xgboost").XGBClassifier(n_estimators=20),
}


@pytest.fixture(scope="module")
def learn():
    world = bo.datasets.simulate("binary", 900, random_seed=1)
    data = world.data.assign(band=np.resize(list(GAINS), 900))
    data["band=a<1"] = np.random.default_rng(1).normal(size=900)
    gain = data["band"].map(GAINS)
    fit = bo.OneSidedModel(data, **world.roles).fit(method="laplace", draws=20, random_seed=1)

    def learned(learner):
        options = {"features": ["band", "band=a<1"], "learner": learner, "draws": 0}
        policy = fit.learn(payoff={0: gain, 1: 2 * gain}, **options)
        assert (policy(data) == (gain > 0)).mean() > 0.98
        return policy

    return learned


@pytest.mark.parametrize("name", LEARNERS)
def test_awkward_labels_stay_apart(learn, name):
    assert learn(LEARNERS[name]()).classifier.n_features_in_ == len(GAINS) + 1


def test_scikit_learn_sees_the_users_spelling(learn):
    assert "band=b, [x]" in learn(LogisticRegression()).classifier.feature_names_in_
