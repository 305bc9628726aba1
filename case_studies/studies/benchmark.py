"""Time and memory of fitting and evaluating, with 8 covariates and default terms.

Each measurement runs in a process of its own. Leave the machine idle. It needs Linux or macOS.
"""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_onesided as bo
from case_studies.studies import harness

COVARIATES = [f"u{i}" for i in range(8)]
PAYOFF = {1: 0.2, 0: -1.0}

type Figures = dict[str, float]


def book(n: int, *, seed: int = 0) -> pd.DataFrame:
    """Return applicants whose columns have correlation 0.2, about 70% of them approved."""
    rng = np.random.default_rng(seed)
    x = np.sqrt(0.8) * rng.standard_normal((n, 9)) + np.sqrt(0.2) * rng.standard_normal((n, 1))
    signal, logit = x @ [*np.linspace(0.6, -0.4, 8), 1], 0.5 * x[:, 0] - 0.3 * x[:, 3]
    y = rng.random(n) < expit(1 + signal)
    approved = rng.random(n) < expit(logit + (1.5 * y - 0.1))
    return pd.DataFrame(x, columns=[*COVARIATES, "z"]).assign(y=np.where(approved, y, np.nan))


def model_of(table: pd.DataFrame, identify: str = "shadow") -> bo.OneSidedModel:
    return bo.OneSidedModel(
        table, outcome="y", covariates=COVARIATES, shadow=["z"], identify=identify
    )


def cutoffs(count: int) -> dict[str, Callable[[pd.DataFrame], Any]]:
    return {f"z > {c:.2f}": lambda d, c=c: d["z"] > c for c in np.linspace(-1, 1, count)}


def answer(n: int, *, policies: int = 1, repeats: int = 1) -> Figures:
    """Go from a table to a summary, after a small run that compiles and loads everything."""
    warm = model_of(book(1000)).fit(method="laplace", draws=200, random_seed=1, progressbar=False)
    warm.evaluate(1, payoff=PAYOFF)
    runs = []
    for seed in range(repeats):
        table, start = book(n, seed=seed), time.perf_counter()
        fit = model_of(table).fit(method="laplace", random_seed=1, progressbar=False)
        fitted = time.perf_counter()
        fit.evaluate(cutoffs(policies), payoff=PAYOFF).summary()
        evaluated = time.perf_counter()
        fit.evaluate(cutoffs(policies), payoff={1: 0.3, 0: -1.0}).summary()
        again = time.perf_counter() - evaluated
        runs.append({"seconds": evaluated - start, "fit": fitted - start, "second call": again})
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        **pd.DataFrame(runs).median(),
        "peak GB": peak / (1e9 if sys.platform == "darwin" else 1e6),
    }


def curve(n: int) -> Figures:
    """Set a ten-point curve over γ beside the fit and its first mean."""
    model_of(book(1000)).fit(method="laplace", draws=50, progressbar=False).mean()
    table, start = book(n), time.perf_counter()
    fit = model_of(table).fit(method="laplace", random_seed=1, progressbar=False)
    fit.mean()
    answered = time.perf_counter()
    bo.sensitivity.selection(fit, grid=np.linspace(0, 2.25, 10).tolist())
    return {"seconds": time.perf_counter() - answered, "fit and first mean": answered - start}


def report(n: int) -> Figures:
    """Time the default report on three policies, once the plotting code is loaded."""
    seconds = []
    for seed in range(3):
        fit = model_of(book(n, seed=seed)).fit(method="laplace", random_seed=1, progressbar=False)
        values, start = fit.evaluate(cutoffs(3), payoff=PAYOFF), time.perf_counter()
        with TemporaryDirectory() as folder:
            fit.report(f"{folder}/report.html", values=values)
        seconds.append(time.perf_counter() - start)
    return {"seconds": float(np.median(seconds))}


def contrast_grid(n: int, side: int) -> Figures:
    """Time a grid over both arms' γs, on a fit that has answered nothing yet."""
    for rows, points in ((400, 3), (n, side)):  # The first run loads everything.
        trial = bo.datasets.simulate_trial(rows, random_seed=0)
        model = bo.OneSidedModel(trial.data, **trial.roles)
        fit = model.fit(method="laplace", random_seed=1, progressbar=False)
        start, grid = time.perf_counter(), np.linspace(-1, 1.5, points).tolist()
        bo.sensitivity.selection(fit, contrast=("treated", "control"), grid=grid)
    return {"seconds": time.perf_counter() - start}


def new_process(code: str, repeats: int) -> Figures:
    """Time a whole Python process, once its caches on disk are warm."""
    seconds, settings = [], os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    for _ in range(repeats + 1):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True, env=settings)
        seconds.append(time.perf_counter() - start)
    return {"seconds": float(np.median(seconds[1:]))}


def measurements(quick: bool) -> dict[str, Callable[[], Figures]]:
    cut, repeats = (100, 1) if quick else (1, 3)
    small = 1000 if quick else 5000
    first = (
        "from case_studies.studies.benchmark import *;"
        f"model_of(book({small})).fit(method='laplace').evaluate(1, payoff=PAYOFF).summary()"
    )
    return {
        "import": partial(new_process, "import bayes_onesided", repeats),
        "laplace, first result": partial(new_process, first, repeats),
        "laplace, 5,000 rows": partial(answer, small, repeats=repeats),
        "laplace, 100,000 rows": partial(answer, 100_000 // cut, policies=10, repeats=repeats),
        "laplace, 1,000,000 rows": partial(answer, 1_000_000 // cut, policies=10),
        "curve, 50,000 rows": partial(curve, 50_000 // min(cut, 25)),
        "report, 3,000 rows": partial(report, 3000 // min(cut, 3)),
        "grid, 15 by 15 at 2,000 rows": partial(contrast_grid, 2000, 3 if quick else 15),
    }


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("benchmark", __doc__, arguments) as study:
        rows = {}
        for name, measure in measurements(study.chosen.quick).items():
            if study.wants(name):
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    rows[name] = process.submit(measure).result()
        return study.publish(pd.DataFrame.from_dict(rows, orient="index").round(2))


if __name__ == "__main__":
    main()
