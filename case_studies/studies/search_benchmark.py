"""Processor seconds for the tree search, for `Fit.learn` and for `Fit.cutoffs`.

    OMP_NUM_THREADS=1 python -m case_studies.studies.search_benchmark [--quick] [--only TEXT]

The baseline is our own compiled quadratic search, which scans every child cut for every root
cut. It is not policytree.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numba import njit

import bayes_onesided as bo
from case_studies.studies.harness import study
from case_studies.studies.learning import tree_on

FEATURES = 8
QUADRATIC_UP_TO = 10_000


@njit
def quadratic_best(order: np.ndarray, ranks: np.ndarray, scores: np.ndarray) -> float:
    """Return the best total at depth 2, for features without ties. Arrays are (feature, row)."""
    features, rows = order.shape
    best = 0.0
    for root in range(features):
        low, high = np.zeros(rows), np.zeros(rows)
        for child in range(features):
            in_order, root_rank = scores[order[child]], ranks[root][order[child]]
            for cut in range(rows):
                a = a_most = a_least = b = b_most = b_least = 0.0
                for i in range(rows):
                    part = in_order[i] * (root_rank[i] <= cut)
                    a, b = a + part, b + (in_order[i] - part)
                    a_most, a_least = max(a_most, a), min(a_least, a)
                    b_most, b_least = max(b_most, b), min(b_least, b)
                low[cut] = max(low[cut], a_most, a - a_least)
                high[cut] = max(high[cut], b_most, b - b_least)
        best = max(best, (low + high).max())
    return best


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def search(rng: np.random.Generator, *, n: int) -> dict[str, float]:
    """Time both searches from the raw columns, sorting included."""
    table = pd.DataFrame(rng.standard_normal((n, FEATURES)))
    scores = (table[0] * table[1] + table[2] + rng.standard_normal(n)).to_numpy()

    def baseline() -> float:
        order = np.ascontiguousarray(table.to_numpy().T.argsort(axis=1))
        return quadratic_best(order, order.argsort(axis=1), scores)

    tree, seconds = timed(lambda: tree_on(table, scores, 1 / n))
    record = {"search": seconds}
    if n <= QUADRATIC_UP_TO:
        total, record["quadratic baseline"] = timed(baseline)
        np.testing.assert_allclose(scores @ tree(table), total)
    return record


def whole_calls(rng: np.random.Generator, *, n: int) -> dict[str, float]:
    """Time calls with their defaults, once the fit's draws have been debiased."""
    case, payoff = bo.datasets.simulate("binary", n, random_seed=rng), {1: 0.5, 0: -1.0}
    data = case.data.assign(**{f"x{i}": rng.standard_normal(n) for i in range(FEATURES - 3)})
    fit = bo.OneSidedModel(data, **case.roles).fit(
        method="laplace", random_seed=rng, progressbar=False
    )
    fit.mean()
    features = data.columns.drop(["y", "approved"])
    calls = {"cutoffs": partial(fit.cutoffs, "z", higher_is_better=True, payoff=payoff)}
    if n <= 100_000:
        calls["learn, draws=0"] = partial(fit.learn, payoff=payoff, features=features, draws=0)
        calls["learn"] = partial(fit.learn, payoff=payoff, features=features)
    return {name: timed(call)[1] for name, call in calls.items()}


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with study("search-benchmark", __doc__, arguments) as current:
        plan = {
            search: {1000: 5, 5000: 5, 100_000: 5, 1_000_000: 1},
            whole_calls: {5000: 1, 100_000: 1, 1_000_000: 1},
        }
        rows: dict[int, dict[str, float]] = {}
        for trial, sizes in plan.items():
            if not current.chosen.quick:
                trial(np.random.default_rng(0), n=300)  # so that compiling is not timed
            for n, runs in ({200: 1} if current.chosen.quick else sizes).items():
                if current.wants(name := f"{trial.__name__}, {n}"):
                    medians = current.run(name, partial(trial, n=n), runs).median()
                    rows.setdefault(n, {}).update(medians.round(3))
        return current.publish(pd.DataFrame.from_dict(rows, orient="index").rename_axis("rows"))


if __name__ == "__main__":
    main()
