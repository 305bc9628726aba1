"""A decision tree on the user's columns, and its rules in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.learning.features import Feature, FeatureValues
from bayes_onesided.questions.rounding import format_exactly

type Node = Split | bool


@dataclass(frozen=True)
class Condition:
    """A condition on one feature.

    A number meets it in (`above`, `at_most`], and a category among the positions `levels`. A
    missing value meets it if `missing` is true.
    """

    feature: Feature
    missing: bool
    above: float = -np.inf
    at_most: float = np.inf
    levels: frozenset[int] = frozenset()

    def holds(self, values: Floats) -> Bools:
        if self.feature.levels:
            inside = np.isin(values, list(self.levels))
        else:
            inside = (values > self.above) & (values <= self.at_most)
        return inside | np.isnan(values) if self.missing else inside

    def __and__(self, other: "Condition") -> "Condition":
        return Condition(
            self.feature,
            self.missing and other.missing,
            max(self.above, other.above),
            min(self.at_most, other.at_most),
            self.levels & other.levels,
        )

    @property
    def predicate(self) -> str:
        """The condition in words, without the feature's name."""
        words = self._which_levels() if self.feature.levels else self._which_numbers()
        if not words:
            return "is missing"
        return f"{words} or is missing" if self.missing else words

    def _which_levels(self) -> str:
        names = [repr(level) for level in self.feature.levels]
        inside = [name for i, name in enumerate(names) if i in self.levels]
        outside = [name for i, name in enumerate(names) if i not in self.levels]
        if not outside:
            return "is not missing"
        if len(inside) > len(outside) + 2:
            return f"is any level but {', '.join(outside)}"
        return f"is {'one of ' * (len(inside) > 1)}{', '.join(inside)}" if inside else ""

    def _which_numbers(self) -> str:
        if self.above >= self.at_most:
            return ""
        ends = ((">", self.above), ("≤", self.at_most))
        bounds = [f"{sign} {format_exactly(end)}" for sign, end in ends if np.isfinite(end)]
        if bounds and self.feature.kind == "yes/no":
            return "is yes" if self.above >= 0 else "is no"
        return " but ".join(bounds) or "is not missing"


@dataclass(frozen=True)
class Split:
    """Rows that meet `test` go to `yes`. A test of numbers has `at_most` and no `above`."""

    test: Condition
    yes: Node
    no: Node

    @property
    def branches(self) -> tuple[tuple[Condition, Node], ...]:
        """The condition and the child of each branch, with `yes` first."""
        test, feature = self.test, self.test.feature
        other_levels = frozenset(range(len(feature.levels))) - test.levels
        opposite = Condition(
            feature, feature.has_missing and not test.missing, test.at_most, levels=other_levels
        )
        return (test, self.yes), (opposite, self.no)


@dataclass(frozen=True)
class Tree:
    """A policy whose leaves are True to approve and False to reject."""

    root: Node

    @cached_property
    def leaves(self) -> list[tuple[tuple[Condition, ...], bool]]:
        """Each leaf's conditions, one for each feature on the way to it, and its decision."""
        return list(_paths(self.root, {}))

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(dict.fromkeys(test.feature for path, _ in self.leaves for test in path))

    def decide(self, values: FeatureValues, rows: int) -> Bools:
        return np.array([approve for _, approve in self.leaves])[self.leaf_of(values, rows)]

    def leaf_of(self, values: FeatureValues, rows: int) -> Ints:
        """Return each row's position among the `leaves`."""
        leaf, pending, next_leaf = np.empty(rows, dtype=int), [(self.root, np.arange(rows))], 0
        while pending:
            node, node_rows = pending.pop()
            if isinstance(node, Split):
                met = node.test.holds(values[node.test.feature][node_rows])
                pending += [(node.no, node_rows[~met]), (node.yes, node_rows[met])]
            else:
                leaf[node_rows], next_leaf = next_leaf, next_leaf + 1
        return leaf

    def sentences(self) -> list[str]:
        """Return a sentence for each leaf. Every applicant meets exactly one."""
        sentences = []
        for path, approve in self.leaves:
            clauses = [f"{test.feature.name} {test.predicate}" for test in path]
            if len(path) > 1:
                clauses = [f"({p})" if p.endswith(" or is missing") else p for p in clauses]
            who = f"if {' and '.join(clauses)}" if path else "everyone"
            sentences.append(f"{'Approve' if approve else 'Reject'} {who}")
        return sentences


def _paths(
    node: Node, conditions: dict[Feature, Condition]
) -> Iterator[tuple[tuple[Condition, ...], bool]]:
    """Yield the conditions and decision of each leaf below a node, given those that lead to it."""
    if isinstance(node, Split):
        for test, child in node.branches:
            yield from _paths(
                child, conditions | {test.feature: conditions.get(test.feature, test) & test}
            )
    else:
        yield tuple(conditions.values()), node
