"""The exact search against enumeration, and against planted answers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_onesided._util.parallel import parallel_map, using_executor
from bayes_onesided.learning.tree.search import Cut, search


def enumerated(ranks, payoffs, depth, min_leaf):
    """Return the best total of any tree, and minus the fewest leaves that reach it."""
    best = (max(payoffs.sum(), 0), -1)
    for axis in ranks if depth else ():
        for rank in np.unique(axis):
            low = axis <= rank
            if min(low.sum(), (~low).sum()) >= min_leaf:
                a, b = (
                    enumerated(ranks[:, s], payoffs[s], depth - 1, min_leaf) for s in (low, ~low)
                )
                best = max(best, (a[0] + b[0], a[1] + b[1]))
    return best


def leaves(cut, ranks, rows):
    if not isinstance(cut, Cut):
        return [(cut, rows)]
    low = ranks[cut.axis, rows] <= cut.rank
    return leaves(cut.low, ranks, rows[low]) + leaves(cut.high, ranks, rows[~low])


def check(ranks, payoffs, depth, min_leaf):
    root = search(ranks, payoffs.astype(float), depth=depth, min_leaf=min_leaf)
    tree_leaves = leaves(root, ranks, np.arange(len(payoffs)))
    total = sum(payoffs[rows].sum() for approve, rows in tree_leaves if approve)
    assert (total, -len(tree_leaves)) == enumerated(ranks, payoffs, depth, min_leaf)
    assert len(tree_leaves) == 1 or min(len(rows) for _, rows in tree_leaves) >= min_leaf
    for scale in (1e-12, 0.1, 7e9 / 3):
        assert search(ranks, payoffs * scale, depth=depth, min_leaf=min_leaf) == root


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.data(), st.integers(1, 16), st.integers(1, 3), st.integers(1, 2), st.integers(1, 4))
def test_it_equals_enumeration_on_small_tables_with_ties(data, rows, axes, depth, min_leaf):
    def column(low, high):
        return data.draw(st.lists(st.integers(low, high), min_size=rows, max_size=rows))

    ranks = np.array([column(0, data.draw(st.integers(0, 20))) for _ in range(axes)])
    check(ranks, np.array(column(-3, 3)), depth, min_leaf)


@pytest.mark.parametrize("seed", range(40))
def test_it_equals_enumeration_where_ranks_are_many(seed):
    rng = np.random.default_rng(seed)
    ranks = rng.integers([[70], [70], [4]], size=(3, 50))
    check(ranks, rng.integers(-9, 10, 50), 2, int(rng.integers(1, 14)))


def test_it_finds_a_planted_tree_that_no_greedy_split_would():
    ranks = np.random.default_rng(1).integers(100, size=(4, 5000))
    payoffs = np.where((ranks[1] <= 49) == (ranks[3] <= 49), 1.0, -1.0)
    planted = Cut(1, 49, Cut(3, 49, True, False), Cut(3, 49, False, True))
    assert search(ranks, payoffs, depth=2, min_leaf=10) == planted
    with ThreadPoolExecutor(2) as pool, using_executor(pool):
        assert search(ranks, payoffs, depth=2, min_leaf=10, run=parallel_map) == planted


@pytest.mark.parametrize(("payoff", "approve"), [(1.0, True), (-1.0, False), (0.0, False)])
def test_payoffs_of_one_sign_need_no_split(payoff, approve):
    assert search(np.arange(9)[None], np.full(9, payoff), depth=2, min_leaf=1) is approve
