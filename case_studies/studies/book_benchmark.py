"""Time and memory of a wide table, and of a long book with zones, a cell and learned columns.

Each goes from a table to a summary on the fast path, in a process of its own. Leave the machine
idle. It needs Linux or macOS.
"""

import resource
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_onesided as bo
from case_studies.studies import harness

PAYOFF = {1: 0.15, 0: -0.6}
PLAIN, FULL = "long, plain", "long, with zones, a cell and learned columns"

type Case = tuple[pd.DataFrame, dict[str, Any]]


def wide(n: int, width: int = 200) -> Case:
    """Return a bureau file of correlated columns. Twenty matter, two bend, and twenty have gaps."""
    rng = np.random.default_rng(0)
    x = np.sqrt(0.8) * rng.standard_normal((n, width)) + np.sqrt(0.2) * rng.standard_normal((n, 1))
    known, z = x[:, :20] @ np.linspace(0.4, -0.2, 20), rng.standard_normal(n)
    repaid = rng.random(n) < expit(1.5 + known - 0.3 * x[:, 0] ** 2 + z)
    approved = rng.random(n) < expit(0.5 * known - 0.2 * x[:, 1] ** 2 + 1.2 * repaid)
    x[:, -20:][rng.random((n, 20)) < 0.1] = np.nan
    table = pd.DataFrame(x).add_prefix("bureau_")
    roles = {"outcome": "repaid", "covariates": list(table), "shadow": ["z"], "identify": "shadow"}
    score = 650 + 60 * (known + z)
    return table.assign(z=z, new_score=score, repaid=np.where(approved, repaid, np.nan)), roles


def long(n: int, *, full: bool) -> Case:
    """Return the same applicants, judged one by one or else with everything declared."""
    process, chance = ("zones", 0.03) if full else ("underwriter", 0.0)
    book = bo.datasets.simulate_book(process, n, test_chance=chance, shadow=True, random_seed=0)
    return book.data, {**book.roles, "boost": full}


def young(n: int, *, durations: bool) -> Case:
    """Return a book with zones and a cell, half of it under a year old, read in either way."""
    book = bo.datasets.simulate_book(
        "zones", n, test_chance=0.03, young=0.5, horizon=24, random_seed=0
    )
    matured = {"duration": None, "horizon": None, "matured": book.data["month"] < "2024-02"}
    return book.data, {**book.roles, "boost": False} | ({} if durations else matured)


def answer(table: pd.DataFrame, roles: dict[str, Any]) -> dict[str, float]:
    clock, work = [time.perf_counter()], time.process_time()
    model = bo.OneSidedModel(table, **roles)
    clock.append(time.perf_counter())
    fit = model.fit(method="laplace", random_seed=1, progressbar=False)
    clock.append(time.perf_counter())
    fit.evaluate(lambda d: d["new_score"] >= 650, payoff=PAYOFF).summary()
    clock.append(time.perf_counter())
    return {
        "seconds": clock[-1] - clock[0],
        **dict(zip(("model", "fit", "evaluate"), np.diff(clock), strict=True)),
        "CPU seconds": time.process_time() - work,
    }


def first_nuts(n: int) -> dict[str, float]:
    """Time a process's first fit by NUTS, with the imports and the compiling."""
    book = bo.datasets.simulate_book("zones", n, test_chance=0.05, random_seed=0)
    start = time.perf_counter()
    bo.OneSidedModel(book.data, **book.roles).fit(method="nuts", random_seed=1, progressbar=False)
    return {"seconds": time.perf_counter() - start}


def measure(case: Callable[[], Case]) -> dict[str, float]:
    """Time a case, after a small run that compiles and loads everything."""
    with warnings.catch_warnings(action="ignore", category=bo.ReliabilityWarning):
        answer(*long(2000, full=True))
        figures = answer(*case())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return figures | {"peak GB": peak / (1e9 if sys.platform == "darwin" else 1e6)}


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("book_benchmark", __doc__, arguments) as study:
        cut = 50 if study.chosen.quick else 1
        cases = {
            "wide": partial(wide, 100_000 // cut),
            PLAIN: partial(long, 1_000_000 // cut, full=False),
            FULL: partial(long, 1_000_000 // cut, full=True),
            "young, by matured=": partial(young, 1_000_000 // cut, durations=False),
            "young, by duration=": partial(young, 1_000_000 // cut, durations=True),
        }
        rows = {}
        for name in filter(study.wants, cases):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                rows[name] = process.submit(measure, cases[name]).result()
        if study.wants("nuts"):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                rows["nuts"] = process.submit(first_nuts, max(6000 // cut, 1000)).result()
        if PLAIN in rows and FULL in rows:
            rows[FULL]["times the plain"] = rows[FULL]["seconds"] / rows[PLAIN]["seconds"]
        return study.publish(pd.DataFrame.from_dict(rows, orient="index").round(2))


if __name__ == "__main__":
    main()
