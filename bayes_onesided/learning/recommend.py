"""From a posterior and a payoff to a recommended policy."""

from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, spaced
from bayes_onesided._util.parallel import spread
from bayes_onesided._util.seeds import shuffle_into_folds
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.arguments import Arguments, Each, Groups
from bayes_onesided.evaluation.policy_words import eligible_words
from bayes_onesided.evaluation.question import Question
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.influence.rows import mean_payoffs
from bayes_onesided.learning.features import Feature, choose_features, feature_doubts, read_features
from bayes_onesided.learning.held_out import (
    HELD_OUT,
    IN_SAMPLE,
    LearnedValue,
    held_out_decisions,
    learned_value,
)
from bayes_onesided.learning.learned import Evidence, Gate, Learned
from bayes_onesided.learning.learners import Always, ExactTree, Learner, WeightedClassifier
from bayes_onesided.learning.rivals import Regret, Rivals, find_rivals
from bayes_onesided.learning.tree.axes import Sample
from bayes_onesided.learning.tree.rules import Tree

DEPTH, MIN_LEAF = 2, 0.01
_MEAN_OF_DRAWS = 500


class Search(NamedTuple):
    """The options of `Fit.learn`."""

    depth: int
    features: Any
    min_leaf: float
    learner: Any
    draws: int
    folds: int
    eligible: Any


def learn(
    influence: InfluenceFunctions,
    arguments: Arguments,
    payoff: Any,
    baseline: Any,
    search: Search,
    estimator: str,
) -> Learned:
    """Do the work of `Fit.learn`."""
    depth, features, min_leaf, learner, draws, folds, eligible = search
    table, label = influence.spec.table, influence.posterior.bar
    for name, count, least in (("draws", draws, 0), ("folds", folds, 2)):
        if not isinstance(count, int | np.integer) or count < least:
            raise ValueError(f"{name} must be a whole number, at least {least}; got {count!r}.")
    if folds > (clusters := table.cluster.max() + 1):
        raise DataError(
            f"{folds:,} folds need as many rows or clusters, and the table has {clusters:,}. "
            "Use fewer folds."
        )
    rng = influence.posterior.rng("folds")
    fold = shuffle_into_folds(table.cluster, folds, rng)
    gate, allowed = _read_eligible(arguments, eligible)
    fixed, rows = arguments.against(baseline), np.flatnonzero(allowed)
    among = rows if gate else slice(None)  # A slice copies nothing.
    amounts = arguments.payoff(payoff, [_as_actions(allowed), *fixed.values()])
    worth = (np.nan_to_num(amounts[0]) * allowed)[:, among]
    find = _choose_learner(learner, depth, min_leaf, len(rows), int(rng.integers(2**31)))
    chosen = choose_features(table, features)
    sample = Sample.of(read_features(chosen, table.frame.iloc[among]))
    if (sign := _only_sign(worth, table)) is not None:
        find = Always(sign)

    pseudo = influence.pseudo_outcome(estimator).on(among)
    scores = mean_payoffs(pseudo, worth, _MEAN_OF_DRAWS, label("Scoring"))
    rule = find(sample, scores, partial(spread, label=label("Searching")))
    decisions = np.zeros((2, len(table)), dtype=bool)
    decisions[0, among] = held_out_decisions(
        find, sample, scores, fold[among], label("Holding out")
    )
    decisions[1, among] = own = rule.decide(sample.values, len(sample))
    policies = [*fixed.values(), *map(_as_actions, decisions * allowed)]
    question = Question(
        [*fixed, HELD_OUT, IN_SAMPLE],
        arguments.ledger(policies, amounts, Groups([(fold > 0).astype(int)], [])),
        by="fold",
        groups=["first", "later"],
        base=len(fixed) - 1,
        doubts=(*arguments.doubts, *feature_doubts(table, chosen)),
    )
    value, doubts = learned_value(influence, question, estimator)
    rivals, weight = None, table.weight[among]
    if draws:
        some = pseudo.only(spaced(len(pseudo), draws))
        rivals = find_rivals(find, sample, some, worth, rule, label("Redrawing"))
    evidence = Evidence(
        fit=influence.posterior.fingerprint,
        estimator=estimator,
        doubts=doubts,
        features=chosen,
        value=LearnedValue(value),
        rivals=rivals.rules if rivals else [],
        regret=Regret(rivals.regret * weight.sum() / len(table)) if rivals else None,
        leaves=_leaf_figures(rule, sample, weight / len(table), own, rivals)
        if isinstance(rule, Tree)
        else [],
        one_sign=sign is not None,
    )
    return Learned(rule, evidence, gate)


def _as_actions(decisions: Floats) -> Each:
    return [np.stack([decisions, decisions])[None]]


def _read_eligible(arguments: Arguments, eligible: Any) -> tuple[Gate | None, Floats]:
    """Return who may be approved, as a rule for new rows and as 0 or 1 for each of the book's."""
    table = arguments.book
    if eligible is None:
        return None, np.ones(len(table))
    sides = arguments.decisions(eligible, "eligible")[0]
    if not (np.array_equal(*sides) and np.isin(sides, (0, 1)).all() and sides.any()):
        raise DataError(
            "To learn a rule, eligible= must be true for some applicants and false for the rest, "
            "and cannot depend on the past decision, which a new applicant does not have."
        )
    column = Feature.of(table.frame[eligible], table.reader) if isinstance(eligible, str) else None
    kept = eligible if callable(eligible) else deepcopy(eligible)
    return Gate(kept, eligible_words(table, sides), table.reader, column), sides[0]


def _choose_learner(learner: Any, depth: int, min_leaf: float, rows: int, seed: int) -> Learner:
    if learner is not None:
        if (depth, min_leaf) != (DEPTH, MIN_LEAF):
            raise ValueError(
                "depth and min_leaf are for the exact search. With learner=, set them on the "
                "classifier, as in DecisionTreeClassifier(max_depth=3, min_samples_leaf=50)."
            )
        return WeightedClassifier.of(learner, seed)
    if depth not in (1, 2):
        raise ValueError(
            f"depth must be 1 or 2; got {depth!r}. For a deeper tree, pass "
            "learner=sklearn.tree.DecisionTreeClassifier(max_depth=...)."
        )
    share = min_leaf if min_leaf < 1 else min_leaf / rows
    if not 0 < share <= 0.5:
        raise ValueError(
            f"min_leaf must be a number of rows from 1 to {rows // 2:,}, which is half the "
            f"table, or a share above 0 and up to 0.5; got {min_leaf!r}."
        )
    return ExactTree(depth, share)


def _only_sign(payoff: Floats, table: Table) -> bool | None:
    """Return False if approving never gains, True if it never loses, and otherwise None.

    A row's score can have the other sign even so, and a search would chase that noise.
    """
    seen = table.targets[:, table.course.seen]
    ends = np.eye(len(seen) + 1)[:, 1:] if table.levels else np.array([[seen.min()], [seen.max()]])
    possible = payoff[0] + ends @ payoff[1:]
    return False if (possible <= 0).all() else True if (possible >= 0).all() else None


def _leaf_figures(
    tree: Tree, sample: Sample, weight: Floats, decisions: Bools, rivals: Rivals | None
) -> list[list[str]]:
    """Describe each leaf's size, and how often the draws' rules decide its applicants alike."""
    leaf = tree.leaf_of(sample.values, len(sample))
    size = np.bincount(leaf, weight)
    figures = [[f"{share:.1%} of applicants"] for share in size]
    if rivals:
        approving = rivals.votes / len(rivals.rules)
        agreeing = np.bincount(leaf, weight * np.where(decisions, approving, 1 - approving)) / size
        for lines, share in zip(figures, agreeing, strict=True):
            lines.append(f"{share:.0%} sure")
    return figures
