"""Ways to find a rule that maximises the total estimated payoff of the rows that it approves."""

import re
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided._util.seeds import seeded_copy
from bayes_onesided.learning.features import Feature, FeatureValues
from bayes_onesided.learning.tree.axes import TrainingSample
from bayes_onesided.learning.tree.rules import Tree
from bayes_onesided.learning.tree.search import Cut, Runner, search

# XGBoost or LightGBM refuses a column's name that matches this.
_UNSAFE_IN_NAME = re.compile(r'[\[\]{}<,:"\x00-\x1f]|^$')


class DecisionRule(Protocol):
    """A rule that approves or rejects rows, given the values of its `features`."""

    @property
    def features(self) -> tuple[Feature, ...]: ...

    def decide(self, values: FeatureValues, rows: int) -> Bools: ...


class Learner(Protocol):
    """A method that finds a rule, given each row's weighted payoff if approved, as (row,)."""

    def __call__(
        self, sample: TrainingSample, payoffs: Floats, run: Runner = starmap
    ) -> DecisionRule: ...


@dataclass(frozen=True)
class ConstantLearner:
    """Approves or rejects everyone, which is best when the payoff has one sign."""

    approve: bool

    def __call__(self, sample: TrainingSample, payoffs: Floats, run: Runner = starmap) -> Tree:
        return Tree(self.approve)


@dataclass(frozen=True)
class ExactTree:
    """Finds the best tree in which each leaf holds at least `leaf_share` of the rows."""

    depth: int
    leaf_share: float

    def __call__(self, sample: TrainingSample, payoffs: Floats, run: Runner = starmap) -> Tree:
        features, ranks = sample.axes(payoffs)
        min_leaf = max(1, int(np.ceil(round(self.leaf_share * len(sample), 6))))
        root = search(ranks, payoffs, depth=self.depth, min_leaf=min_leaf, run=run)
        return sample.tree(root, features, ranks)


@dataclass(frozen=True, eq=False)
class WeightedClassifier:
    """Learns a policy by weighted classification (Chu et al., Proposition 5.3).

    With each row's payoff r, maximising Σ π·r is the same as minimising Σ |r|·1[π ≠ 1(r > 0)]. So
    the label is the payoff's sign, and the weight is its size.
    """

    classifier: Any

    @classmethod
    def of(cls, classifier: Any, seed: int) -> "WeightedClassifier":
        """Check and copy the user's classifier, and seed whatever in it has no seed."""
        from sklearn.base import is_classifier

        if (
            isinstance(classifier, type)
            or not hasattr(classifier, "get_params")
            or not is_classifier(classifier)
        ):
            raise TypeError(
                "learner must be a scikit-learn classifier, such as "
                f"DecisionTreeClassifier(max_depth=3); got {classifier!r}."
            )
        return cls(seeded_copy(classifier, lambda: seed))

    def __call__(
        self, sample: TrainingSample, payoffs: Floats, run: Runner = starmap
    ) -> DecisionRule:
        from sklearn.tree import DecisionTreeClassifier

        from bayes_onesided._util.estimators import fit_copy

        profitable, size = payoffs > 0, np.abs(payoffs)
        if not profitable.any() or (payoffs >= 0).all():
            return Tree(bool(profitable.any()))
        classifier, weight = self.classifier, size / size.mean()
        if isinstance(classifier, DecisionTreeClassifier):
            features, ranks = sample.axes(payoffs)
            nodes = fit_copy(classifier, ranks.T, profitable, weight, "learner=").tree_
            return sample.tree(_as_cuts(nodes, 0), features, ranks)
        fill_values = {
            feature: 0.0 if np.isnan(column).all() else float(np.nanmedian(column))
            for feature, column in sample.values.items()
        }
        matrix = _design_matrix(sample.values, fill_values, classifier)
        return ClassifierRule(
            fit_copy(classifier, matrix, profitable, weight, "learner="), fill_values
        )


@dataclass(frozen=True, eq=False)
class ClassifierRule:
    """A fitted classifier as a rule. `fill_values` replace missing numbers."""

    fitted: Any
    fill_values: dict[Feature, float]

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(self.fill_values)

    def decide(self, values: FeatureValues, rows: int) -> Bools:
        decisions = (
            self.fitted.predict(_design_matrix(values, self.fill_values, self.fitted))
            if rows
            else []
        )
        return np.asarray(decisions, dtype=bool)


def _design_matrix(
    values: FeatureValues, fill_values: dict[Feature, float], classifier: Any
) -> pd.DataFrame:
    """Return the numbers, and an indicator for each level and for each column's gaps.

    Names stay as the user spelled them if the classifier is known to take that, since a pipeline
    may pick columns by name.
    """
    named_columns: list[tuple[str, Any]] = []
    for feature, fill_value in fill_values.items():
        column = values[feature]
        if not feature.levels:
            named_columns.append((f"{feature.name}", np.nan_to_num(column, nan=fill_value)))
        named_columns += [
            (f"{feature.name}={x}", column == i) for i, x in enumerate(feature.levels)
        ]
        if feature.has_missing:
            named_columns.append((f"{feature.name} is missing", np.isnan(column)))
    matrix: dict[str, Any] = {}
    used_names: set[str] = set()
    any_name = _takes_any_name(classifier)
    for name, column in named_columns:
        name = name if any_name else _UNSAFE_IN_NAME.sub("_", name)
        # LightGBM takes a space for an underscore.
        while (key := name if any_name else name.replace(" ", "_")) in used_names:
            name += "_"
        used_names.add(key)
        matrix[name] = column
    return pd.DataFrame(matrix, dtype=float)


def _takes_any_name(classifier: Any) -> bool:
    """Tell whether every estimator within a classifier is scikit-learn's own."""
    components = [classifier, *classifier.get_params().values()]
    return all(type(x).__module__.startswith("sklearn.") for x in components if hasattr(x, "fit"))


def _as_cuts(nodes: Any, node: int) -> Cut | bool:
    """Convert a node of a scikit-learn tree that was fitted on ranks, and all below it, to cuts."""
    low, high = nodes.children_left[node], nodes.children_right[node]
    if low == high:
        return bool(nodes.value[node, 0].argmax())
    rank = int(nodes.threshold[node])
    return Cut(int(nodes.feature[node]), rank, _as_cuts(nodes, low), _as_cuts(nodes, high))
