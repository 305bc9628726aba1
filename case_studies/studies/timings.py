"""The cases of `benchmark`. Run with a case's name, it prints that case's figures as JSON.

It uses only public names, so that it can time an earlier release too. It needs Linux or macOS.
"""

import json
import resource
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_onesided as bo

PAYOFF = {1: 0.2, 0: -1.0}
FAST: dict[str, Any] = {"method": "laplace", "random_seed": 1, "progressbar": False}

type Figures = dict[str, float]
type Case = tuple[pd.DataFrame, dict[str, Any]]


def narrow(n: int) -> Case:
    """Return applicants with 8 covariates and a shadow, about 70% of them approved."""
    rng, covariates = np.random.default_rng(0), [f"u{i}" for i in range(8)]
    x = np.sqrt(0.8) * rng.standard_normal((n, 9)) + np.sqrt(0.2) * rng.standard_normal((n, 1))
    signal, logit = x @ [*np.linspace(0.6, -0.4, 8), 1], 0.5 * x[:, 0] - 0.3 * x[:, 3]
    y = rng.random(n) < expit(1 + signal)
    approved = rng.random(n) < expit(logit + (1.5 * y - 0.1))
    table = pd.DataFrame(x, columns=[*covariates, "z"])
    roles = {"outcome": "y", "covariates": covariates, "shadow": ["z"], "identify": "shadow"}
    return table.assign(y=np.where(approved, y, np.nan), new_score=650 + 60 * table["z"]), roles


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


def zones(n: int, **options: Any) -> Case:
    """Return a book with automatic zones, a 3% test cell and a shadow."""
    book = bo.datasets.simulate_book("zones", n, test_chance=0.03, shadow=True, random_seed=0)
    return book.data, book.roles | options


def young(n: int, *, durations: bool) -> Case:
    """Return a book with zones and a cell, half of it under a year old, read in either way."""
    book = bo.datasets.simulate_book(
        "zones", n, test_chance=0.03, young=0.5, horizon=24, random_seed=0
    )
    matured = {"duration": None, "horizon": None, "matured": book.data["month"] < "2024-02"}
    return book.data, {**book.roles, "boost": False} | ({} if durations else matured)


def fitted(case: Case, **options: Any) -> bo.Fit:
    return bo.OneSidedModel(case[0], **case[1]).fit(**FAST | options)


def cutoffs(count: int) -> dict[str, Callable[[pd.DataFrame], Any]]:
    scores = np.linspace(590, 710, count + 2)[1:-1]
    return {f"{c:.0f}": lambda d, c=c: d["new_score"] >= c for c in scores}


@contextmanager
def timed(figures: Figures, name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    figures[name] = time.perf_counter() - start


def warm_up() -> bo.Fit:
    """Load the libraries, by a small fit and a question."""
    fit = fitted(zones(2000, boost=True), draws=50)
    fit.evaluate(1, payoff=PAYOFF)
    return fit


def answer(make: Callable[[int], Case], policies: int, n: int) -> Figures:
    """Go from a table to a summary, and then ask again with another payoff."""
    warm_up()
    case, figures = make(n), {}
    with timed(figures, "seconds"):
        with timed(figures, "fit"):
            fit = fitted(case)
        fit.evaluate(cutoffs(policies), payoff=PAYOFF).summary()
    with timed(figures, "second evaluate"):
        fit.evaluate(cutoffs(policies), payoff={1: 0.3, 0: -1.0}).summary()
    return figures


def workload(n: int) -> Figures:
    """Do an analyst's round in a new process: fit, ask twice, write a report, and load the fit.

    The book has 36 covariates, a cut-off that moves, a test cell, offers that lapse and running
    loans. The question has referrals and a loan's cash flows. Saving is not timed.
    """
    book = bo.datasets.simulate_book(
        "zones",
        n,
        cutoffs=(560, 590, 620),
        test_chance=0.05,
        take_up=0.8,
        horizon=36,
        random_seed=0,
    )
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(30, n)).T).add_prefix("bureau_")
    bureau = noise.add(book.data["bureau_score"] / 100, axis=0)
    case = book.data.join(bureau), book.roles | {"covariates": [*book.roles["covariates"], *bureau]}

    def referring_from(lowest: int) -> bo.Strategy:
        approve, refer = (lambda d, c=c: d["bureau_score"] >= c for c in (690, lowest))
        return bo.Strategy(approve=approve, refer=refer, refer_cost=25)

    policies, figures = {"wider": referring_from(590), **cutoffs(1)}, {}
    payoff, today = bo.LoanPayoff("amount", 0.18, 36, loss_given_default=0.8), referring_from(620)
    with TemporaryDirectory() as folder:
        with timed(figures, "fit"):
            fit = fitted(case, method="auto" if n > 20_000 else "laplace", random_seed=0)
        for name in ("evaluate", "second evaluate"):
            with timed(figures, name):
                values = fit.evaluate(policies, payoff=payoff, baseline=today)
        with timed(figures, "report"):
            fit.report(Path(folder, "report.html"), values=values, volume=10_000)
        fit.save(path := Path(folder, "fit.nc"))
        with timed(figures, "load"):
            bo.load(path)
    return {"seconds": sum(figures.values()), **figures}


def first_nuts(n: int) -> Figures:
    """Time a process's first fit by NUTS, with the imports and the compiling."""
    case, figures = zones(n), {}
    with timed(figures, "seconds"):
        fitted(case, method="nuts")
    return figures


def first_result(n: int) -> Figures:
    """Time a process's first summary, with the libraries that load on first use."""
    case, figures = narrow(n), {}
    with timed(figures, "seconds"):
        fitted(case).evaluate(1, payoff=PAYOFF).summary()
    return figures


def curve(n: int) -> Figures:
    """Time a ten-point curve over γ."""
    warm_up()
    fit, figures = fitted(narrow(n)), {}
    fit.mean()
    with timed(figures, "seconds"):
        bo.sensitivity.selection(fit, grid=np.linspace(0, 2.25, 10).tolist())
    return figures


def report(n: int) -> Figures:
    """Time the default report on three policies, once the plotting code is loaded."""
    figures: Figures = {}
    for fit in (warm_up(), fitted(narrow(n))):
        values = fit.evaluate(cutoffs(3), payoff=PAYOFF)
        with TemporaryDirectory() as folder, timed(figures, "seconds"):
            fit.report(Path(folder, "report.html"), values=values)
    return figures


def contrast_grid(n: int) -> Figures:
    """Time a 15 by 15 grid over both arms' γs, on a fit that has answered nothing yet."""
    figures: Figures = {}
    for rows, points in ((400, 3), (n, 15)):  # The first run loads everything.
        trial = bo.datasets.simulate_trial(rows, random_seed=0)
        fit, grid = fitted((trial.data, trial.roles)), np.linspace(-1, 1.5, points).tolist()
        with timed(figures, "seconds"):
            bo.sensitivity.selection(fit, contrast=("treated", "control"), grid=grid)
    return figures


# Each case's function, its number of rows, and how many times to run it.
CASES: dict[str, tuple[Callable[[int], Figures], int, int]] = {
    "workload": (workload, 30_000, 5),
    "first result": (first_result, 5000, 3),
    "narrow, 5,000 rows": (partial(answer, narrow, 1), 5000, 3),
    "narrow, 100,000 rows": (partial(answer, narrow, 10), 100_000, 3),
    "narrow, a million rows": (partial(answer, narrow, 10), 1_000_000, 3),
    "wide": (partial(answer, wide, 1), 100_000, 1),
    "zones, with learned columns": (partial(answer, partial(zones, boost=True), 1), 1_000_000, 1),
    "young, by matured=": (partial(answer, partial(young, durations=False), 1), 1_000_000, 1),
    "young, by duration=": (partial(answer, partial(young, durations=True), 1), 1_000_000, 1),
    "ten million rows": (partial(answer, zones, 1), 10_000_000, 1),
    "nuts": (first_nuts, 6000, 3),
    "curve": (curve, 50_000, 1),
    "report": (report, 3000, 1),
    "grid": (contrast_grid, 2000, 1),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", bo.ReliabilityWarning)
    measured = CASES[sys.argv[1]][0](int(sys.argv[2]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        json.dumps(measured | {"peak GB": peak / 1e9 * (1 if sys.platform == "darwin" else 1024)})
    )
