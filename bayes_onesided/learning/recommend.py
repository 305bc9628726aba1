"""From a posterior and a payoff to a recommended policy."""

from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, evenly_spaced
from bayes_onesided._util.parallel import parallel_map
from bayes_onesided._util.seeds import shuffle_into_folds
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.rows import mean_payoffs
from bayes_onesided.learning.features import Feature, choose_features, feature_doubts, read_features
from bayes_onesided.learning.held_out import (
    HELD_OUT,
    IN_SAMPLE,
    LearnedValue,
    held_out_decisions,
    learned_value,
)
from bayes_onesided.learning.learned import Eligibility, LearnedPolicyRecord, RuleAssessment
from bayes_onesided.learning.learners import ConstantLearner, ExactTree, Learner, WeightedClassifier
from bayes_onesided.learning.rivals import Regret, Rivals, find_rivals
from bayes_onesided.learning.tree.axes import TrainingSample
from bayes_onesided.learning.tree.rules import Tree
from bayes_onesided.questions.arguments import Arguments, Groups, PerTable
from bayes_onesided.questions.policies import stated_policy
from bayes_onesided.questions.policy_words import describe_eligibility
from bayes_onesided.questions.question import Question

DEFAULT_DEPTH, DEFAULT_MIN_LEAF = 2, 0.01
_MAX_AVERAGED_DRAWS = 500  # A row's payoff averages at most this many draws, to save time.


class LearnOptions(NamedTuple):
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
    search: LearnOptions,
    estimator: str,
) -> LearnedPolicyRecord:
    """Learn a rule, with its held-out value and its regret, for `Fit.learn`.

    The learner maximises Σ π(x)·r over the eligible rows. r is the posterior mean of the payoff at
    the row's pseudo-outcome ψ, times its sampling weight.
    """
    depth, features, min_leaf, learner, draws, folds, eligible = search
    table, progress_label = influence.spec.table, influence.posterior.progress_label
    for name, count, minimum in (("draws", draws, 0), ("folds", folds, 2)):
        if not isinstance(count, int | np.integer) or count < minimum:
            raise ValueError(f"{name} must be a whole number, at least {minimum}; got {count!r}.")
    if folds > (clusters := table.cluster.max() + 1):
        raise DataError(
            f"{folds:,} folds need as many rows or clusters, and the table has {clusters:,}. "
            "Use fewer folds."
        )
    rng = influence.posterior.rng("folds")
    fold = shuffle_into_folds(table.cluster, folds, rng)
    eligibility, allowed = _read_eligible(arguments, eligible)
    reference_policies, rows = arguments.baseline_actions(baseline), np.flatnonzero(allowed)
    eligible_rows = rows if eligibility else slice(None)  # A slice copies nothing.
    amounts = arguments.payoff(payoff, [_as_actions(allowed), *reference_policies.values()])
    payoff_terms = (np.nan_to_num(amounts[0]) * allowed)[:, eligible_rows]
    find_rule = _choose_learner(learner, depth, min_leaf, len(rows), int(rng.integers(2**31)))
    chosen_features = choose_features(table, features)
    sample = TrainingSample.of(read_features(chosen_features, table.frame.iloc[eligible_rows]))
    if (constant_decision := _constant_decision(payoff_terms, table)) is not None:
        find_rule = ConstantLearner(constant_decision)

    pseudo = influence.draws(estimator).on(eligible_rows)
    payoffs = mean_payoffs(pseudo, payoff_terms, _MAX_AVERAGED_DRAWS, progress_label("Scoring"))
    rule = find_rule(sample, payoffs, partial(parallel_map, label=progress_label("Searching")))
    decisions = np.zeros((2, len(table)), dtype=bool)
    decisions[0, eligible_rows] = held_out_decisions(
        find_rule, sample, payoffs, fold[eligible_rows], progress_label("Holding out")
    )
    decisions[1, eligible_rows] = in_sample = rule.decide(sample.values, len(sample))
    policies = [*reference_policies.values(), *map(_as_actions, decisions * allowed)]
    question = Question(
        [*reference_policies, HELD_OUT, IN_SAMPLE],
        arguments.ledger(policies, amounts, Groups([(fold > 0).astype(int)], [])),
        by="fold",
        groups=["first", "later"],
        baseline_position=len(reference_policies) - 1,
        doubts=(*arguments.doubts, *feature_doubts(table, chosen_features)),
    )
    value, doubts = learned_value(influence, question, estimator)
    rivals, weight = None, table.weight[eligible_rows]
    if draws:
        thinned_pseudo = pseudo.only(evenly_spaced(len(pseudo), draws))
        rivals = find_rivals(
            find_rule, sample, thinned_pseudo, payoff_terms, rule, progress_label("Redrawing")
        )
    assessment = RuleAssessment(
        fit=influence.posterior.fingerprint,
        estimator=estimator,
        doubts=doubts,
        features=chosen_features,
        value=LearnedValue(value),
        rivals=rivals.rules if rivals else [],
        regret=Regret(rivals.regret * weight.sum() / len(table)) if rivals else None,
        leaf_notes=_leaf_notes(rule, sample, weight / len(table), in_sample, rivals)
        if isinstance(rule, Tree)
        else [],
        payoff_has_one_sign=constant_decision is not None,
    )
    return LearnedPolicyRecord(rule, assessment, eligibility)


def _as_actions(decisions: Floats) -> PerTable:
    """Return decisions, (row,), as a policy that refers nobody and ignores the past decision."""
    return [np.stack([decisions, decisions])[None]]


def _read_eligible(arguments: Arguments, eligible: Any) -> tuple[Eligibility | None, Floats]:
    """Return who may be approved, as a rule for new rows and as 0 or 1 for each of the book's."""
    table = arguments.book
    if eligible is None:
        return None, np.ones(len(table))
    by_past_decision = arguments.decisions(eligible, "eligible")[0]
    if (if_rejected := by_past_decision[1])[table.approved].all():
        # Every approval passed a knock-out that was in force, and not because it was approved.
        stated = stated_policy(eligible, table, "eligible")
        by_past_decision = stated if (stated == if_rejected).all() else by_past_decision
    if not (
        np.array_equal(*by_past_decision)
        and np.isin(by_past_decision, (0, 1)).all()
        and by_past_decision.any()
    ):
        raise DataError(
            "To learn a rule, eligible= must be true for some applicants and false for the rest, "
            "and cannot depend on the past decision, which a new applicant does not have."
        )
    column = Feature.of(table.frame[eligible], table.reader) if isinstance(eligible, str) else None
    stored_eligible = eligible if callable(eligible) else deepcopy(eligible)
    return Eligibility(
        stored_eligible,
        describe_eligibility(eligible, table, by_past_decision),
        table.reader,
        column,
    ), by_past_decision[0]


def _choose_learner(learner: Any, depth: int, min_leaf: float, rows: int, seed: int) -> Learner:
    if learner is not None:
        if (depth, min_leaf) != (DEFAULT_DEPTH, DEFAULT_MIN_LEAF):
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
    leaf_share = min_leaf if min_leaf < 1 else min_leaf / rows
    if not 0 < leaf_share <= 0.5:
        raise ValueError(
            f"min_leaf must be a number of rows from 1 to {rows // 2:,}, which is half the "
            f"table, or a share above 0 and up to 0.5; got {min_leaf!r}."
        )
    return ExactTree(depth, leaf_share)


def _constant_decision(payoff: Floats, table: Table) -> bool | None:
    """Return False if approving never gains, True if it never loses, and otherwise None.

    A row's estimated payoff can have the other sign even so, and a search would chase that noise.
    """
    seen = table.targets[:, table.funnel.seen]
    extreme_targets = (
        np.eye(len(seen) + 1)[:, 1:] if table.levels else np.array([[seen.min()], [seen.max()]])
    )
    possible_payoffs = payoff[0] + extreme_targets @ payoff[1:]
    return (
        False if (possible_payoffs <= 0).all() else True if (possible_payoffs >= 0).all() else None
    )


def _leaf_notes(
    tree: Tree, sample: TrainingSample, weight: Floats, decisions: Bools, rivals: Rivals | None
) -> list[list[str]]:
    """Describe each leaf's size, and how often the draws' rules decide its applicants alike."""
    leaf = tree.leaf_of(sample.values, len(sample))
    size = np.bincount(leaf, weight)
    notes = [[f"{share:.1%} of applicants"] for share in size]
    if rivals:
        approving = rivals.votes / len(rivals.rules)
        agreeing = np.bincount(leaf, weight * np.where(decisions, approving, 1 - approving)) / size
        for lines, share in zip(notes, agreeing, strict=True):
            lines.append(f"{share:.0%} sure")
    return notes
