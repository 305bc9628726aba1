"""The exact search for the tree of depth 1 or 2 whose approvals have the greatest total payoff.

It sees only *axes*: orderings of the rows as ranks, in which tied rows share a rank.
"""

from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.parallel import numba_kernel

# Both are shares of Σ|payoff|, so the payoff's units cannot matter. Totals within the tolerance
# differ by rounding alone, and a token penalty on splits makes the smallest of the best trees win.
_TIE_TOLERANCE = 1e-11
_SPLIT_PENALTY = 1e-9

type Runner = Callable[..., Iterable[Any]]


class Cut(NamedTuple):
    """Rows whose rank on `axis` is at most `rank` go to `low`. A bool is a leaf's decision."""

    axis: int
    rank: int
    low: "Cut | bool"
    high: "Cut | bool"


def search(
    ranks: Ints, payoffs: Floats, *, depth: int, min_leaf: int, run: Runner = starmap
) -> Cut | bool:
    """Return the tree π that maximises Σ π·payoff, with at least `min_leaf` rows in each leaf.

    `ranks` is (axis, row) and `payoffs` is (row,). Depth 2 takes O(axes² · rows · log rows). `run`
    is `starmap`, or a parallel map with the same signature.
    """
    ranks = np.ascontiguousarray(ranks, dtype=np.int32)
    payoffs = payoffs / (np.abs(payoffs).sum() or 1.0)
    stump, stump_total = _best_stump(ranks, payoffs, min_leaf)
    if depth == 1:
        return stump
    tasks = [(axis, ranks, payoffs, min_leaf) for axis in range(len(ranks))]
    totals = list(run(_root_totals, tasks))
    axis, rank = _first_best(totals)
    if totals[axis][rank] <= stump_total + _TIE_TOLERANCE:
        return stump
    low = ranks[axis] <= rank
    sides = (_best_stump(ranks[:, side], payoffs[side], min_leaf)[0] for side in (low, ~low))
    return Cut(axis, rank, *sides)


def _best_stump(ranks: Ints, payoffs: Floats, min_leaf: int) -> tuple[Cut | bool, float]:
    """Return the best tree of depth 0 or 1, and its total."""
    total, totals = payoffs.sum(), []
    for ranked in ranks:
        count, below = np.bincount(ranked).cumsum(), np.bincount(ranked, payoffs).cumsum()
        allowed = np.minimum(count, len(payoffs) - count) >= min_leaf
        totals.append(np.where(allowed, np.maximum(below, total - below) - _SPLIT_PENALTY, -np.inf))
    axis, rank = _first_best(totals)
    if totals[axis][rank] <= max(total, 0.0):
        return bool(total > _TIE_TOLERANCE), max(total, 0.0)
    approve_low = bool(2 * payoffs[ranks[axis] <= rank].sum() > total)
    return Cut(axis, rank, approve_low, not approve_low), totals[axis][rank]


def _first_best(totals: list[Floats]) -> tuple[int, int]:
    """Return the first axis and rank whose total is the greatest, up to rounding."""
    threshold = max(axis_totals.max() for axis_totals in totals) - _TIE_TOLERANCE
    axis = next(axis for axis, axis_totals in enumerate(totals) if axis_totals.max() >= threshold)
    return axis, int(np.argmax(totals[axis] >= threshold))


@numba_kernel
def _root_totals(axis: int, ranks: Ints, payoffs: Floats, min_leaf: int) -> Floats:
    """Return the best total under a root cut after each rank of one axis."""
    order, edges = _counting_sort(ranks[axis])
    forward, backward = payoffs[order], payoffs[order[::-1]]
    mirrored = len(payoffs) - edges[::-1]
    low, high = np.full(len(edges) - 1, -np.inf), np.full(len(edges) - 1, -np.inf)
    for child in range(len(ranks)):
        ranked = ranks[child][order]
        _sweep(edges, ranked, forward, min_leaf, low)
        _sweep(mirrored, ranked[::-1].copy(), backward, min_leaf, high)
    low[:-1] += high[::-1][1:] - _SPLIT_PENALTY
    low[-1] = -np.inf
    return low


@numba_kernel
def _counting_sort(ranked: Ints) -> tuple[Ints, Ints]:
    """Return the rows in order of rank, and where each rank starts."""
    edges = np.zeros(ranked.max() + 2, dtype=np.int64)
    edges[1:] = np.bincount(ranked).cumsum()
    next_slot, order = edges.copy(), np.empty(len(ranked), dtype=np.int64)
    for row, rank in enumerate(ranked):
        order[next_slot[rank]] = row
        next_slot[rank] += 1
    return order, edges


@numba_kernel
def _sweep(edges: Ints, ranked: Ints, payoffs: Floats, min_leaf: int, best: Floats) -> None:
    """Add the rows group by group, and raise `best[group]` to the best stump on the rows so far.

    A group is the rows that share a rank on the root's axis, and `edges` says where each starts.
    `ranked` holds the rows' ranks on the child's axis.

    The ranks up to `first`, and from `last`, are the fewest that fill a leaf, so a cut may fall
    only between the two. They move apart as rows arrive, and a segment tree holds the ranks
    that lie strictly between. If groups or ranks are few, a scan is quicker than the tree.
    """
    size = ranked.max() + 1
    levels = int(np.ceil(np.log2(size)))
    use_scan = len(best) * size < 2 * len(payoffs) * levels
    width = 1 << levels
    nodes = np.zeros((1 if use_scan else 2 * width, 3))
    sums, counts = np.zeros(size), np.zeros(size, dtype=np.int32)
    first, last, rows_below, rows_above = size - 1, 0, 0, 0
    total = below = 0.0
    for group in range(len(best)):
        for row in range(edges[group], edges[group + 1]):
            rank, payoff = ranked[row], payoffs[row]
            sums[rank] += payoff
            counts[rank] += 1
            total += payoff
            below += payoff * (rank <= first)
            rows_below += rank <= first
            rows_above += rank >= last
            if not use_scan and first < rank < last:
                _set_leaf(nodes, width + rank, sums[rank])
        while rows_below - counts[first] >= min_leaf:
            rows_below -= counts[first]
            below -= sums[first]
            if not use_scan and first < last and counts[first]:
                _set_leaf(nodes, width + first, sums[first])
            first -= 1
        while rows_above - counts[last] >= min_leaf:
            rows_above -= counts[last]
            if not use_scan and first < last and counts[last]:
                _set_leaf(nodes, width + last, sums[last])
            last += 1
        if edges[group + 1] >= min_leaf:
            best[group] = max(best[group], total, 0.0)
        if first < last:
            max_prefix, min_prefix = (
                _prefix_extremes(sums[first + 1 : last]) if use_scan else (nodes[1, 1], nodes[1, 2])
            )
            stump = max(below + max_prefix, total - below - min_prefix)
            best[group] = max(best[group], stump - _SPLIT_PENALTY)


@njit(inline="always")
def _set_leaf(nodes: Floats, leaf: int, value: float) -> None:
    """Set a leaf of the segment tree and update its ancestors.

    `nodes` is (node, 3), and holds each node's sum and its largest and smallest prefix sums.
    """
    node, one = np.uint64(leaf), np.uint64(1)
    total, max_prefix, min_prefix = value, max(value, 0.0), min(value, 0.0)
    while True:
        nodes[node, 0], nodes[node, 1], nodes[node, 2] = total, max_prefix, min_prefix
        if node == one:
            return
        # Multiplying by 0 or 1 avoids a branch that no processor could predict.
        sibling, on_right = node ^ one, np.float64(node & one)
        node_shift, sibling_shift = nodes[sibling, 0] * on_right, total * (1.0 - on_right)
        max_prefix = max(max_prefix + node_shift, nodes[sibling, 1] + sibling_shift)
        min_prefix = min(min_prefix + node_shift, nodes[sibling, 2] + sibling_shift)
        total += nodes[sibling, 0]
        node >>= one


@njit(inline="always")
def _prefix_extremes(values: Floats) -> tuple[float, float]:
    """Return the largest and smallest prefix sum, the empty one included."""
    total = max_prefix = min_prefix = 0.0
    for value in values:
        total += value
        max_prefix, min_prefix = max(max_prefix, total), min(min_prefix, total)
    return max_prefix, min_prefix
