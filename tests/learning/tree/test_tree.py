"""Trees on real kinds of column: their optimality, and rules that mean what they say."""

import ast
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

from bayes_onesided import DataError
from bayes_onesided.learning.features import Feature, read_features
from bayes_onesided.learning.learned import LearnedPolicy, LearnedPolicyRecord
from bayes_onesided.learning.learners import ExactTree, WeightedClassifier
from bayes_onesided.learning.tree.axes import TrainingSample
from bayes_onesided.questions.rounding import format_exactly, roundest_between


def sample_of(frame):
    return TrainingSample.of(read_features([Feature.of(frame[name]) for name in frame], frame))


def learned_policy(frame, payoffs, learner=None):
    learner = learner or ExactTree(2, 1e-9)
    return LearnedPolicy(
        LearnedPolicyRecord(learner(sample_of(frame), np.asarray(payoffs, dtype=float)))
    )


def mixed_table(rng, rows):
    frame = pd.DataFrame(
        {
            "income": rng.lognormal(10, 1, rows),
            "debts": rng.integers(4, size=rows) / 10,
            "home": rng.choice(["Own", "rent", "it's other"], rows),
            "region": rng.choice(list("abcdefgh"), rows),
            "grade": pd.Categorical(rng.choice(list("ABC"), rows), list("CBA"), ordered=True),
            "phone": rng.choice(["yes", "no"], rows),
        }
    )
    return frame.mask(rng.random(frame.shape) < [0.2, 0, 0.2, 0, 0.1, 0.2])


def by_the_words(rules, frame):
    """Decide as a reader would, from the text alone."""
    verdicts = []
    for line in rules.splitlines():
        met = pd.Series(True, frame.index)
        for clause in line.partition(" if ")[2].split(" and ") if " if " in line else ():
            name, words = clause.strip("()").split(" ", 1)
            column, core = frame[name], words.removesuffix(" or is missing")
            if core in ("is missing", "is not missing"):
                holds = column.isna() == (core == "is missing")
            elif core in ("is yes", "is no"):
                holds = column == core[3:]
            elif listed := re.match(r"is (one of |any level but )?(.*)", core):
                named = column.isin(ast.literal_eval(f"[{listed[2]}]"))
                holds = ~named & column.notna() if listed[1] == "any level but " else named
            else:
                holds = True
                for sign, end in map(str.split, core.replace(",", "").split(" but ")):
                    holds &= column > float(end) if sign == ">" else column <= float(end)
            met &= holds | column.isna() if core != words else holds
        verdicts.append((met, line.startswith("Approve")))
    assert (sum(met for met, _ in verdicts) == 1).all()
    assert all(met.any() for met, _ in verdicts)
    return sum(met & approve for met, approve in verdicts) == 1


@pytest.mark.parametrize("seed", range(40))
def test_the_printed_rules_decide_as_the_policy_does_at_the_thresholds_too(seed):
    rng = np.random.default_rng(seed)
    frame, payoffs = mixed_table(rng, 80), rng.normal(size=80)
    deep = WeightedClassifier.of(DecisionTreeClassifier(max_depth=4), 0)
    policy = learned_policy(frame, payoffs, deep if seed % 2 else None)
    ends = re.findall(r"[>≤] ([-\d,.]+\d|\d)", policy.rules())
    ends = np.array([0.0, *(float(end.replace(",", "")) for end in ends)])
    edges = np.concatenate([ends, np.nextafter(ends, np.inf), np.nextafter(ends, -np.inf)])
    new = mixed_table(rng, 600).assign(income=rng.choice(edges, 600), debts=rng.choice(edges, 600))
    both = pd.concat([frame, new, mixed_table(rng, 300)], ignore_index=True)
    np.testing.assert_array_equal(by_the_words(policy.rules(), both), policy(both))
    assert learned_policy(frame, payoffs * 1234.5).rules() == learned_policy(frame, payoffs).rules()


def partitions(series):
    """Yield every way in which one split may part the rows."""
    gaps = series.isna().to_numpy()
    if series.name == "number":
        sets = [(series <= value).to_numpy() for value in (-np.inf, *series.dropna().unique())]
    else:
        levels = series.dropna().unique()
        subsets = (c for size in range(len(levels) + 1) for c in combinations(levels, size))
        sets = [series.isin(subset).to_numpy() for subset in subsets]
    yield from (side for low in sets for side in (low, low | gaps))


@pytest.mark.parametrize("seed", range(20))
def test_gaps_and_few_levels_are_searched_in_full(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"number": rng.integers(5, size=40), "kind": rng.choice(list("abcd"), 40)})
    frame, payoffs, min_leaf = (
        frame.mask(rng.random((40, 2)) < 0.2),
        rng.normal(size=40),
        1 + seed % 5,
    )
    splits = [low for name in frame for low in partitions(frame[name])]

    def best(rows, depth):
        totals = [
            best(rows & low, depth - 1) + best(rows & ~low, depth - 1)
            for low in (splits if depth else ())
            if min((rows & low).sum(), (rows & ~low).sum()) >= min_leaf
        ]
        return max(0, payoffs[rows].sum(), *totals)

    policy = learned_policy(frame, payoffs, ExactTree(2, min_leaf / 40))
    assert payoffs @ policy(frame) == pytest.approx(best(np.ones(40, dtype=bool), 2))


def test_one_split_of_many_levels_approves_exactly_the_profitable_ones():
    rng = np.random.default_rng(0)
    frame, payoffs = (
        pd.DataFrame({"kind": rng.choice(list("abcdefghijk"), 300)}),
        rng.normal(size=300),
    )
    profitable = pd.Series(payoffs).groupby(frame["kind"]).transform("sum") > 0
    np.testing.assert_array_equal(
        learned_policy(frame, payoffs, ExactTree(1, 1e-9))(frame), profitable
    )


def test_a_scikit_learn_tree_keeps_its_decisions():
    rng = np.random.default_rng(0)
    frame, payoffs = (
        pd.DataFrame(rng.normal(size=(400, 3)), columns=list("abc")),
        rng.normal(size=400),
    )
    classifier = DecisionTreeClassifier(max_depth=4, min_samples_leaf=15, random_state=0)
    policy = learned_policy(frame, payoffs, WeightedClassifier.of(classifier, 0))
    assert not hasattr(classifier, "tree_")
    np.testing.assert_array_equal(
        policy(frame), classifier.fit(frame, payoffs > 0, np.abs(payoffs)).predict(frame)
    )


def test_rules_are_in_the_users_words():
    frame = pd.DataFrame(
        {"income": [21_300, 38_512, 41_877, 90_000] * 2, "home": ["Own"] * 4 + ["Rent"] * 4}
    )
    assert learned_policy(frame, [-1, -1, 1, 1, -1, -1, -1, -1]).rules().splitlines() == [
        "Reject if income ≤ 40,000",
        "Approve if income > 40,000 and home is 'Own'",
        "Reject if income > 40,000 and home is 'Rent'",
    ]
    gaps = pd.DataFrame({"score": [1, 2, None, None]})
    assert learned_policy(gaps, [1, 1, -1, -1]).rules() == (
        "Reject if score is missing\nApprove if score is not missing"
    )


def test_an_untidy_table_is_decided_as_a_tidy_one():
    import polars as pl

    rng = np.random.default_rng(3)
    frame = mixed_table(rng, 300).drop(columns="grade")
    payoffs = 2.0 * ((frame["home"] == "Own") ^ (frame["phone"] == "yes")) - 1
    untidy = frame.assign(
        home=(" " + frame["home"].str.upper()).fillna("  "),
        phone=frame["phone"].map({"yes": True, "no": False}).astype("boolean"),
    ).convert_dtypes()
    for policy in (learned_policy(frame, payoffs), learned_policy(untidy, payoffs)):
        for table in (frame, untidy, pl.from_pandas(frame)):
            np.testing.assert_array_equal(policy(table), payoffs > 0)
    assert policy(frame.iloc[:0]).empty


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.drop(columns="age"), "no column 'age'"),
        (lambda d: d.assign(home="boat"), "'home' has a level not seen.*'boat'"),
        (lambda d: d.assign(age=np.nan), "'age' is empty in 4 rows"),
        (lambda d: d.assign(age="old"), "'age' must hold numbers"),
        (lambda d: d.iloc[0], "DataFrame"),
    ],
)
def test_new_rows_that_cannot_be_decided_are_refused(change, message):
    frame = pd.DataFrame({"age": [20, 60, 20, 60], "home": list("aabb"), "unused": 1})
    policy = learned_policy(frame, [1, -1, -1, 1])
    assert policy(frame.drop(columns="unused")).tolist() == [True, False, False, True]
    with pytest.raises(DataError, match=message):
        policy(change(frame))


@settings(max_examples=300, derandomize=True, database=None)
@given(st.lists(st.floats(-1e300, 1e300), min_size=2, max_size=2, unique=True))
def test_a_round_threshold_parts_its_neighbours_and_reads_back(ends):
    low, high = sorted(ends)
    threshold = roundest_between(low, high)
    assert low <= threshold < high
    assert float(format_exactly(threshold).replace(",", "")) == threshold


def test_a_threshold_holds_in_single_precision():
    low, high = np.float32([0.1, 0.2])
    assert low <= np.float32(roundest_between(float(low), float(high))) < high


def test_coarsening_keeps_order_gaps_and_a_rare_tail():
    values = np.r_[np.nan, np.zeros(900), np.arange(1, 100.0)]
    (codes,) = sample_of(pd.DataFrame({"x": values})).coarsened(50).codes.values()
    assert codes[0] == 0 < codes[1] < codes[901]
    assert (np.diff(codes) >= 0).all()
    assert 5 <= codes.max() <= 7
