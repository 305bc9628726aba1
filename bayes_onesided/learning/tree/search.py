"""The exact search for the tree of depth 1 or 2 whose approvals have the greatest total score.

It sees only *axes*: orderings of the rows as ranks, in which tied rows share a rank.
"""

from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.parallel import kernel

# Both are shares of Σ|score|, so the payoff's units cannot matter. Totals within `_TIE` differ
# by rounding alone, and the token price of a split makes the smallest of the best trees win.
_TIE = 1e-11
_SPLIT_PRICE = 1e-9

type Runner = Callable[..., Iterable[Any]]


class Cut(NamedTuple):
    """Rows whose rank on `axis` is at most `rank` go to `low`. A bool is a leaf's decision."""

    axis: int
    rank: int
    low: "Cut | bool"
    high: "Cut | bool"


def search(
    ranks: Ints, scores: Floats, *, depth: int, min_leaf: int, run: Runner = starmap
) -> Cut | bool:
    """Return the best tree with at least `min_leaf` rows in each leaf. `ranks` is (axis, row).

    Depth 2 takes O(axes² · rows · log rows). `run` is `starmap`, or a parallel stand-in for it.
    """
    ranks = np.ascontiguousarray(ranks, dtype=np.int32)
    scores = scores / (np.abs(scores).sum() or 1.0)
    stump, to_beat = _best_stump(ranks, scores, min_leaf)
    if depth == 1:
        return stump
    tasks = [(axis, ranks, scores, min_leaf) for axis in range(len(ranks))]
    totals = list(run(_root_totals, tasks))
    axis, rank = _first_best(totals)
    if totals[axis][rank] <= to_beat + _TIE:
        return stump
    low = ranks[axis] <= rank
    sides = (_best_stump(ranks[:, side], scores[side], min_leaf)[0] for side in (low, ~low))
    return Cut(axis, rank, *sides)


def _best_stump(ranks: Ints, scores: Floats, min_leaf: int) -> tuple[Cut | bool, float]:
    """Return the best tree of depth 0 or 1, and its total."""
    total, totals = scores.sum(), []
    for ranked in ranks:
        count, below = np.bincount(ranked).cumsum(), np.bincount(ranked, scores).cumsum()
        allowed = np.minimum(count, len(scores) - count) >= min_leaf
        totals.append(np.where(allowed, np.maximum(below, total - below) - _SPLIT_PRICE, -np.inf))
    axis, rank = _first_best(totals)
    if totals[axis][rank] <= max(total, 0.0):
        return bool(total > _TIE), max(total, 0.0)
    approve_low = bool(2 * scores[ranks[axis] <= rank].sum() > total)
    return Cut(axis, rank, approve_low, not approve_low), totals[axis][rank]


def _first_best(totals: list[Floats]) -> tuple[int, int]:
    enough = max(along.max() for along in totals) - _TIE
    axis = next(axis for axis, along in enumerate(totals) if along.max() >= enough)
    return axis, int(np.argmax(totals[axis] >= enough))


@kernel
def _root_totals(axis: int, ranks: Ints, scores: Floats, min_leaf: int) -> Floats:
    """Return the best total under a root cut after each rank of one axis."""
    order, edges = _counting_sort(ranks[axis])
    forward, backward = scores[order], scores[order[::-1]]
    mirrored = len(scores) - edges[::-1]
    low, high = np.full(len(edges) - 1, -np.inf), np.full(len(edges) - 1, -np.inf)
    for child in range(len(ranks)):
        ranked = ranks[child][order]
        _sweep(edges, ranked, forward, min_leaf, low)
        _sweep(mirrored, ranked[::-1].copy(), backward, min_leaf, high)
    low[:-1] += high[::-1][1:] - _SPLIT_PRICE
    low[-1] = -np.inf
    return low


@kernel
def _counting_sort(ranked: Ints) -> tuple[Ints, Ints]:
    """Return the rows in order of rank, and where each rank starts."""
    edges = np.zeros(ranked.max() + 2, dtype=np.int64)
    edges[1:] = np.bincount(ranked).cumsum()
    free, order = edges.copy(), np.empty(len(ranked), dtype=np.int64)
    for row, rank in enumerate(ranked):
        order[free[rank]] = row
        free[rank] += 1
    return order, edges


@kernel
def _sweep(edges: Ints, ranked: Ints, scores: Floats, min_leaf: int, best: Floats) -> None:
    """Add rows group by group, and raise each group's `best` to that of the rows so far.

    The ranks up to `first`, and from `last`, are the fewest that fill a leaf, so a cut may fall
    only between the two. They move apart as rows arrive, and a segment tree holds the ranks
    that lie strictly between. If groups or ranks are few, a scan is quicker than the tree.
    """
    size = ranked.max() + 1
    levels = int(np.ceil(np.log2(size)))
    scan = len(best) * size < 2 * len(scores) * levels
    width = 1 << levels
    nodes = np.zeros((1 if scan else 2 * width, 3))
    sums, counts = np.zeros(size), np.zeros(size, dtype=np.int32)
    first, last, rows_below, rows_above = size - 1, 0, 0, 0
    total = below = 0.0
    for group in range(len(best)):
        for row in range(edges[group], edges[group + 1]):
            rank, score = ranked[row], scores[row]
            sums[rank] += score
            counts[rank] += 1
            total += score
            below += score * (rank <= first)
            rows_below += rank <= first
            rows_above += rank >= last
            if not scan and first < rank < last:
                _set_leaf(nodes, width + rank, sums[rank])
        while rows_below - counts[first] >= min_leaf:
            rows_below -= counts[first]
            below -= sums[first]
            if not scan and first < last and counts[first]:
                _set_leaf(nodes, width + first, sums[first])
            first -= 1
        while rows_above - counts[last] >= min_leaf:
            rows_above -= counts[last]
            if not scan and first < last and counts[last]:
                _set_leaf(nodes, width + last, sums[last])
            last += 1
        if edges[group + 1] >= min_leaf:
            best[group] = max(best[group], total, 0.0)
        if first < last:
            most, least = _extremes(sums[first + 1 : last]) if scan else (nodes[1, 1], nodes[1, 2])
            stump = max(below + most, total - below - least)
            best[group] = max(best[group], stump - _SPLIT_PRICE)


@njit(inline="always")
def _set_leaf(nodes: Floats, leaf: int, value: float) -> None:
    """Each node keeps its sum, and its largest and smallest prefix sum."""
    node, one = np.uint64(leaf), np.uint64(1)
    total, most, least = value, max(value, 0.0), min(value, 0.0)
    while True:
        nodes[node, 0], nodes[node, 1], nodes[node, 2] = total, most, least
        if node == one:
            return
        # Multiplying by 0 or 1 avoids a branch that no processor could predict.
        sibling, on_right = node ^ one, np.float64(node & one)
        own_shift, its_shift = nodes[sibling, 0] * on_right, total * (1.0 - on_right)
        most = max(most + own_shift, nodes[sibling, 1] + its_shift)
        least = min(least + own_shift, nodes[sibling, 2] + its_shift)
        total += nodes[sibling, 0]
        node >>= one


@njit(inline="always")
def _extremes(values: Floats) -> tuple[float, float]:
    """Return the largest and smallest prefix sum, the empty one included."""
    total = most = least = 0.0
    for value in values:
        total += value
        most, least = max(most, total), min(least, total)
    return most, least
