"""Turning features into axes, the orderings of rows that a search needs, and cuts into a tree."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.learning.features import Feature, FeatureValues
from bayes_onesided.learning.tree.rules import Condition, Node, Split, Tree
from bayes_onesided.learning.tree.search import Cut
from bayes_onesided.questions.rounding import roundest_between

EVERY_SUBSET_UP_TO = 5  # With more levels, counting "missing", there are too many subsets to try.


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """The rows to learn from.

    `codes` number each feature's distinct values in order from 1, with 0 for a missing value.
    """

    values: FeatureValues
    codes: dict[Feature, Ints]

    @classmethod
    def of(cls, values: FeatureValues) -> "TrainingSample":
        return cls(values, {feature: _codes(column) for feature, column in values.items()})

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    def take(self, rows: Bools) -> "TrainingSample":
        return TrainingSample.of({feature: column[rows] for feature, column in self.values.items()})

    def coarsened(self, bands: int) -> "TrainingSample":
        """Merge each numeric feature's values into about `bands` equally full bands."""
        codes = dict(self.codes)
        for feature, fine_codes in self.codes.items():
            if not feature.levels and fine_codes.max() > bands:
                counts = np.bincount(fine_codes)[1:]
                band = (counts.cumsum() - counts / 2) * bands // counts.sum()
                codes[feature] = _codes(np.append(np.nan, band))[fine_codes]
        return replace(self, codes=codes)

    def axes(self, payoffs: Floats) -> tuple[list[Feature], Ints]:
        """Return the feature behind each axis, and the ranks as (axis, row)."""
        pairs = [
            (feature, ranks.astype(np.int32)[codes])
            for feature, codes in self.codes.items()
            for ranks in _orderings(feature, codes, payoffs)
        ]
        return [feature for feature, _ in pairs], np.stack([ranks for _, ranks in pairs])

    def tree(self, root: Cut | bool, features: list[Feature], ranks: Ints) -> Tree:
        """Restate cuts of the `axes` as a tree in the user's units, without needless splits."""

        def grow(cut: Cut | bool, rows: Ints) -> Node:
            if not isinstance(cut, Cut):
                return cut
            feature, low = features[cut.axis], ranks[cut.axis, rows] <= cut.rank
            yes, no = grow(cut.low, rows[low]), grow(cut.high, rows[~low])
            if yes == no:
                return yes
            values = self.values[feature][rows]
            if np.isnan(values[~low]).all():
                low, yes, no = ~low, no, yes
            return Split(_condition(feature, values, low), yes, no)

        return Tree(grow(root, np.arange(len(self))))


def _codes(values: Floats) -> Ints:
    codes, present = np.zeros(len(values), dtype=np.int32), ~np.isnan(values)
    codes[present] = 1 + np.unique(values[present], return_inverse=True)[1]
    return codes  # type: ignore[return-value]


def _orderings(feature: Feature, codes: Ints, payoffs: Floats) -> list[Ints]:
    """Return the rank of each code, for each ordering whose cuts are worth trying.

    An ordered feature keeps its order, with missing values first and then last. A category of few
    levels gets orderings that cover every subset, and one of many is ordered by its mean payoff.
    """
    counts = np.bincount(codes)
    natural, start = np.arange(len(counts)), int(counts[0] == 0)
    if feature.kind != "category":
        return [natural] if start else [natural, np.roll(natural, 1)]
    if len(counts) - start <= EVERY_SUBSET_UP_TO:
        return [np.pad(order, (start, 0)) for order in _covering_orderings(len(counts) - start)]
    means = np.bincount(codes, payoffs) / np.maximum(counts, 1) / (np.abs(payoffs).max() or 1.0)
    return [np.argsort(np.argsort(means.round(12), kind="stable"))]


@cache
def _covering_orderings(levels: int) -> list[Ints]:
    """Return a few orderings whose cuts give every split of the levels, by greedy set cover."""

    def partitions(ranks: tuple[int, ...]) -> set[tuple[bool, ...]]:
        return {tuple((r <= cut) == (ranks[0] <= cut) for r in ranks) for cut in range(levels)}

    uncovered, orderings = {ranks: partitions(ranks) for ranks in permutations(range(levels))}, []
    while any(uncovered.values()):
        best = max(uncovered, key=lambda ranks: len(uncovered[ranks]))
        orderings.append(np.array(best))
        uncovered = {ranks: remaining - uncovered[best] for ranks, remaining in uncovered.items()}
    return orderings


def _condition(feature: Feature, values: Floats, low: Bools) -> Condition:
    """Return a condition that the `low` rows meet and the others do not.

    A missing value or an unordered level that no row here has goes to the larger side.
    """
    is_missing, low_is_larger = np.isnan(values), bool(low.mean() >= 0.5)
    missing = feature.has_missing and bool(
        low[is_missing].any() if is_missing.any() else low_is_larger
    )
    inside, outside = values[low & ~is_missing], values[~low & ~is_missing]
    if feature.kind == "category":
        levels = (
            np.setdiff1d(range(len(feature.levels)), outside)
            if low_is_larger
            else np.unique(inside)
        )
        return Condition(feature, missing, levels=frozenset(levels.astype(int).tolist()))
    if feature.levels:
        return Condition(feature, missing, levels=frozenset(range(int(inside.max(initial=-1)) + 1)))
    at_most = (
        roundest_between(float(inside.max()), float(outside.min())) if len(inside) else -np.inf
    )
    return Condition(feature, missing, at_most=at_most)
