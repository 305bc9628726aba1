"""A decision tree on the user's columns, and its rules in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.evaluation.rounding import exactly
from bayes_onesided.learning.features import Feature, Values

type Node = Split | bool


@dataclass(frozen=True)
class Condition:
    """A feature lies in (`above`, `at_most`], or among `levels` for a category, or is `missing`."""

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
        parts = [f"{sign} {exactly(end)}" for sign, end in ends if np.isfinite(end)]
        if parts and self.feature.kind == "yes/no":
            return "is yes" if self.above >= 0 else "is no"
        return " but ".join(parts) or "is not missing"


@dataclass(frozen=True)
class Split:
    """Rows that meet `test` go to `yes`. A test of numbers has `at_most` and no `above`."""

    test: Condition
    yes: Node
    no: Node

    @property
    def branches(self) -> tuple[tuple[Condition, Node], ...]:
        test, feature = self.test, self.test.feature
        rest = frozenset(range(len(feature.levels))) - test.levels
        opposite = Condition(feature, feature.gaps and not test.missing, test.at_most, levels=rest)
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

    def decide(self, values: Values, rows: int) -> Bools:
        return np.array([approve for _, approve in self.leaves])[self.leaf_of(values, rows)]

    def leaf_of(self, values: Values, rows: int) -> Ints:
        """Return each row's position among the `leaves`."""
        found, pending, count = np.empty(rows, dtype=int), [(self.root, np.arange(rows))], 0
        while pending:
            node, these = pending.pop()
            if isinstance(node, Split):
                met = node.test.holds(values[node.test.feature][these])
                pending += [(node.no, these[~met]), (node.yes, these[met])]
            else:
                found[these], count = count, count + 1
        return found

    def sentences(self) -> list[str]:
        """Return a sentence for each leaf. Every applicant meets exactly one."""
        sentences = []
        for path, approve in self.leaves:
            parts = [f"{test.feature.name} {test.predicate}" for test in path]
            if len(path) > 1:
                parts = [f"({p})" if p.endswith(" or is missing") else p for p in parts]
            who = f"if {' and '.join(parts)}" if path else "everyone"
            sentences.append(f"{'Approve' if approve else 'Reject'} {who}")
        return sentences


def _paths(
    node: Node, met: dict[Feature, Condition]
) -> Iterator[tuple[tuple[Condition, ...], bool]]:
    if isinstance(node, Split):
        for test, child in node.branches:
            yield from _paths(child, met | {test.feature: met.get(test.feature, test) & test})
    else:
        yield tuple(met.values()), node
