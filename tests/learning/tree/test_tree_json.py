"""The saved form of a tree. `policy-v1.json` must load, and decide the same, in every release."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayes_onesided import DataError
from bayes_onesided.data.reader import READER
from bayes_onesided.learning.features import Feature, read_features
from bayes_onesided.learning.learned import LearnedPolicy, LearnedPolicyRecord
from bayes_onesided.learning.learners import ExactTree
from bayes_onesided.learning.tree.axes import TrainingSample

VERSION_1 = (Path(__file__).parent / "policy-v1.json").read_text()


def learned_policy(frame, payoffs):
    sample = TrainingSample.of(read_features([Feature.of(frame[name]) for name in frame], frame))
    return LearnedPolicy(LearnedPolicyRecord(ExactTree(2, 0.01)(sample, payoffs)))


def test_version_1_decides_as_it_did():
    policy = LearnedPolicy.from_json(VERSION_1)
    applicants = pd.DataFrame(
        [
            (None, "own", "C", "no", True),
            (None, None, "C", "no", True),
            (None, "Rent", "A", "yes", False),
            (40_000.5, "Own", "B", "yes", False),
            (40_000.5, "Rent", "A", "no", True),
            (40_001, "Own", "A", "no", False),
            (40_001, "Rent", "C", "yes", True),
        ],
        columns=["income", "home", "grade", 7, "expected"],
    )
    assert policy(applicants).tolist() == applicants["expected"].tolist()
    assert json.loads(policy.to_json()) == json.loads(VERSION_1)
    assert "Approve if income > 40,000.5 and 7 is yes" in repr(policy)
    with pytest.raises(AttributeError, match="only its rules"):
        _ = policy.value


@pytest.mark.parametrize("seed", range(20))
def test_a_tree_comes_back_the_same(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            'größe "x"': rng.normal(size=60) * 10.0 ** rng.integers(-20, 20),
            np.int64(3): pd.Categorical(rng.integers(3, size=60) / 2),
            "__import__('os')": rng.choice(["a b", "Ünï", "c"], 60),
        }
    ).mask(rng.random((60, 3)) < 0.2)
    policy = learned_policy(frame, rng.normal(size=60) - 10 * (seed == 0))
    loaded = LearnedPolicy.from_json(policy.to_json())
    assert loaded.rules() == policy.rules()
    pd.testing.assert_series_equal(loaded(frame), policy(frame))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("policy.json", "not JSON"),
        (Path("policy.json"), "read_text"),
        (VERSION_1[:200], "not JSON"),
        ("[1]", "does not hold"),
        (VERSION_1.replace('"format_version": 1', '"format_version": 3'), "Upgrade"),
        (VERSION_1.replace("40000.5", "NaN"), "damaged"),
        (VERSION_1.replace("40000.5", '"1 + 1"'), "damaged"),
        (VERSION_1.replace('["Own"]', '["Boat"]'), "damaged"),
        (VERSION_1.replace('"or_missing": false', '"or_missing": "false"'), "damaged"),
        (VERSION_1.replace('"approve"', '"refer"'), "damaged"),
        (VERSION_1.replace('"name": "home"', '"name": "house"'), "damaged"),
    ],
    ids=range(11),
)
def test_other_text_is_refused(text, message):
    with pytest.raises(DataError, match=message):
        LearnedPolicy.from_json(text)


def test_a_tree_keeps_its_rules_for_labels_and_codes():
    frame = pd.DataFrame(
        {"town": ["Orl\u00e9ans", "Lyon"] * 30, "income": [1, 1, 9, 9, 99, 99] * 10}
    )
    reader = READER.with_special_codes({"income": [99]}, ())
    features = [Feature.of(frame[name], reader) for name in frame]
    gains = np.where((frame.town != "Lyon") & (frame.income == 9), 1.0, -1.0)
    tree = ExactTree(2, 0.01)(TrainingSample.of(read_features(features, frame)), gains)
    loaded = LearnedPolicy.from_json(LearnedPolicy(LearnedPolicyRecord(tree)).to_json())
    new = pd.DataFrame({"town": "Orle\u0301ans", "income": [1, 9, 98, 99]})
    assert loaded(new).tolist() == [False, True, True, False]
