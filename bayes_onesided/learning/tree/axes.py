"""Features as orderings of the rows, which is all that a search needs, and its cuts as a tree."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.evaluation.rounding import roundest
from bayes_onesided.learning.features import Feature, Values
from bayes_onesided.learning.tree.rules import Condition, Node, Split, Tree
from bayes_onesided.learning.tree.search import Cut

EVERY_SUBSET_UP_TO = 5  # levels, counting "missing" as one


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows to learn from. `codes` number each feature's distinct values, and are 0 for a gap."""

    values: Values
    codes: dict[Feature, Ints]

    @classmethod
    def of(cls, values: Values) -> "Sample":
        return cls(values, {feature: _codes(column) for feature, column in values.items()})

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    def take(self, rows: Bools) -> "Sample":
        return Sample.of({feature: column[rows] for feature, column in self.values.items()})

    def coarsened(self, bands: int) -> "Sample":
        """Tie each number with its neighbours, leaving about `bands` equally full bands."""
        codes = dict(self.codes)
        for feature, fine in self.codes.items():
            if not feature.levels and fine.max() > bands:
                counts = np.bincount(fine)[1:]
                band = (counts.cumsum() - counts / 2) * bands // counts.sum()
                codes[feature] = _codes(np.append(np.nan, band))[fine]
        return replace(self, codes=codes)

    def axes(self, scores: Floats) -> tuple[list[Feature], Ints]:
        """Return the feature behind each axis, and the ranks as (axis, row)."""
        pairs = [
            (feature, ranks.astype(np.int32)[codes])
            for feature, codes in self.codes.items()
            for ranks in _orderings(feature, codes, scores)
        ]
        return [feature for feature, _ in pairs], np.stack([ranks for _, ranks in pairs])

    def tree(self, top: Cut | bool, features: list[Feature], ranks: Ints) -> Tree:
        """Restate cuts of `axes` in the user's units."""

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

        return Tree(grow(top, np.arange(len(self))))


def _codes(values: Floats) -> Ints:
    codes, present = np.zeros(len(values), dtype=np.int32), ~np.isnan(values)
    codes[present] = 1 + np.unique(values[present], return_inverse=True)[1]
    return codes  # type: ignore[return-value]


def _orderings(feature: Feature, codes: Ints, scores: Floats) -> list[Ints]:
    """Return the rank of each code, for each ordering whose cuts are worth trying."""
    counts = np.bincount(codes)
    natural, start = np.arange(len(counts)), int(counts[0] == 0)
    if feature.kind != "category":
        return [natural] if start else [natural, np.roll(natural, 1)]
    if len(counts) - start <= EVERY_SUBSET_UP_TO:
        return [np.pad(order, (start, 0)) for order in _covering(len(counts) - start)]
    means = np.bincount(codes, scores) / np.maximum(counts, 1) / (np.abs(scores).max() or 1.0)
    return [np.argsort(np.argsort(means.round(12), kind="stable"))]


@cache
def _covering(levels: int) -> list[Ints]:
    """Return a few orderings of the levels whose cuts, together, part them in every way."""

    def partings(ranks: tuple[int, ...]) -> set[tuple[bool, ...]]:
        return {tuple((r <= cut) == (ranks[0] <= cut) for r in ranks) for cut in range(levels)}

    left, chosen = {ranks: partings(ranks) for ranks in permutations(range(levels))}, []
    while any(left.values()):
        best = max(left, key=lambda ranks: len(left[ranks]))
        chosen.append(np.array(best))
        left = {ranks: ways - left[best] for ranks, ways in left.items()}
    return chosen


def _condition(feature: Feature, values: Floats, low: Bools) -> Condition:
    """Return a test that the `low` rows meet. What no row here has goes with the larger side."""
    gaps, larger = np.isnan(values), bool(low.mean() >= 0.5)
    missing = feature.gaps and bool(low[gaps].any() if gaps.any() else larger)
    inside, outside = values[low & ~gaps], values[~low & ~gaps]
    if feature.kind == "category":
        levels = np.setdiff1d(range(len(feature.levels)), outside) if larger else np.unique(inside)
        return Condition(feature, missing, levels=frozenset(levels.astype(int).tolist()))
    if feature.levels:
        return Condition(feature, missing, levels=frozenset(range(int(inside.max(initial=-1)) + 1)))
    at_most = roundest(float(inside.max()), float(outside.min())) if len(inside) else -np.inf
    return Condition(feature, missing, at_most=at_most)
