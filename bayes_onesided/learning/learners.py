"""Ways to find a rule whose approvals have a large total score."""

import re
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided._util.seeds import seeded
from bayes_onesided.learning.features import Feature, Values
from bayes_onesided.learning.tree.axes import Sample
from bayes_onesided.learning.tree.rules import Tree
from bayes_onesided.learning.tree.search import Cut, Runner, search

_UNSAFE = re.compile(r'[\[\]{}<,:"\x00-\x1f]|^$')  # in a column's name, to XGBoost or LightGBM


class Rule(Protocol):
    """Decides rows, given the values of its `features`."""

    @property
    def features(self) -> tuple[Feature, ...]: ...

    def decide(self, values: Values, rows: int) -> Bools: ...


class Learner(Protocol):
    def __call__(self, sample: Sample, scores: Floats, run: Runner = starmap) -> Rule: ...


@dataclass(frozen=True)
class Always:
    """The only sensible learner when the payoff has one sign."""

    approve: bool

    def __call__(self, sample: Sample, scores: Floats, run: Runner = starmap) -> Tree:
        return Tree(self.approve)


@dataclass(frozen=True)
class ExactTree:
    """The best tree in which each leaf holds at least `leaf_share` of the rows."""

    depth: int
    leaf_share: float

    def __call__(self, sample: Sample, scores: Floats, run: Runner = starmap) -> Tree:
        features, ranks = sample.axes(scores)
        min_leaf = max(1, int(np.ceil(round(self.leaf_share * len(sample), 6))))
        top = search(ranks, scores, depth=self.depth, min_leaf=min_leaf, run=run)
        return sample.tree(top, features, ranks)


@dataclass(frozen=True, eq=False)
class WeightedClassifier:
    """Classifies the score's sign with its size as the weight (Chu et al., Proposition 5.3)."""

    classifier: Any

    @classmethod
    def of(cls, given: Any, seed: int) -> "WeightedClassifier":
        """Check and copy the user's classifier, and seed whatever in it has no seed."""
        from sklearn.base import is_classifier

        if isinstance(given, type) or not hasattr(given, "get_params") or not is_classifier(given):
            raise TypeError(
                "learner must be a scikit-learn classifier, such as "
                f"DecisionTreeClassifier(max_depth=3); got {given!r}."
            )
        return cls(seeded(given, lambda: seed))

    def __call__(self, sample: Sample, scores: Floats, run: Runner = starmap) -> Rule:
        from sklearn.tree import DecisionTreeClassifier

        from bayes_onesided._util.estimators import fitted

        good, size = scores > 0, np.abs(scores)
        if not good.any() or (scores >= 0).all():
            return Tree(bool(good.any()))
        classifier, weight = self.classifier, size / size.mean()
        if isinstance(classifier, DecisionTreeClassifier):
            features, ranks = sample.axes(scores)
            nodes = fitted(classifier, ranks.T, good, weight, "learner=").tree_
            return sample.tree(_as_cuts(nodes, 0), features, ranks)
        fillers = {
            feature: 0.0 if np.isnan(column).all() else float(np.nanmedian(column))
            for feature, column in sample.values.items()
        }
        matrix = _matrix(sample.values, fillers, classifier)
        return Classifier(fitted(classifier, matrix, good, weight, "learner="), fillers)


@dataclass(frozen=True, eq=False)
class Classifier:
    """A fitted classifier as a rule. `fillers` stand in for missing numbers."""

    fitted: Any
    fillers: dict[Feature, float]

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(self.fillers)

    def decide(self, values: Values, rows: int) -> Bools:
        decisions = self.fitted.predict(_matrix(values, self.fillers, self.fitted)) if rows else []
        return np.asarray(decisions, dtype=bool)


def _matrix(values: Values, fillers: dict[Feature, float], classifier: Any) -> pd.DataFrame:
    """Return the numbers, and an indicator for each level and for each column's gaps.

    Names stay as the user spelled them if the classifier is known to take that, since a pipeline
    may pick columns by name.
    """
    parts: list[tuple[str, Any]] = []
    for feature, filler in fillers.items():
        column = values[feature]
        if not feature.levels:
            parts.append((f"{feature.name}", np.nan_to_num(column, nan=filler)))
        parts += [(f"{feature.name}={x}", column == i) for i, x in enumerate(feature.levels)]
        if feature.gaps:
            parts.append((f"{feature.name} is missing", np.isnan(column)))
    named: dict[str, Any] = {}
    taken: set[str] = set()
    any_name = _takes_any_name(classifier)
    for name, column in parts:
        name = name if any_name else _UNSAFE.sub("_", name)
        # LightGBM takes a space for an underscore.
        while (key := name if any_name else name.replace(" ", "_")) in taken:
            name += "_"
        taken.add(key)
        named[name] = column
    return pd.DataFrame(named, dtype=float)


def _takes_any_name(classifier: Any) -> bool:
    """Tell whether every estimator within a classifier is scikit-learn's own."""
    parts = [classifier, *classifier.get_params().values()]
    return all(type(x).__module__.startswith("sklearn.") for x in parts if hasattr(x, "fit"))


def _as_cuts(nodes: Any, node: int) -> Cut | bool:
    low, high = nodes.children_left[node], nodes.children_right[node]
    if low == high:
        return bool(nodes.value[node, 0].argmax())
    rank = int(nodes.threshold[node])
    return Cut(int(nodes.feature[node]), rank, _as_cuts(nodes, low), _as_cuts(nodes, high))
