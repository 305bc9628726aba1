"""What the studies share: their options, seeded and resumable runs, and Monte Carlo errors."""

import argparse
import json
import os
import warnings
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from itertools import starmap
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bayes_onesided import ReliabilityWarning
from bayes_onesided._util.parallel import parallel_map, using_executor

type Trial = Callable[[np.random.Generator], dict[str, Any]]


def options(description: str | None, arguments: list[str] | None) -> argparse.Namespace:
    """Parse the options that every study takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a few small runs, to test the study")
    parser.add_argument("--only", default="", help="run the scenarios whose names hold this text")
    parser.add_argument("--runs", type=int, help="replace the number of runs of each scenario")
    parser.add_argument("--workers", type=int, default=0, help="spread the runs over processes")
    parser.add_argument("--output", type=Path, default=Path("output"))
    return parser.parse_args(arguments)


class Study:
    """Keeps one file of runs for each scenario, so that a stopped study resumes."""

    def __init__(self, name: str, chosen: argparse.Namespace, executor: Executor | None) -> None:
        self.chosen, self.executor = chosen, executor
        self.folder = chosen.output / (f"{name}-quick" if chosen.quick else name)
        self.folder.mkdir(parents=True, exist_ok=True)

    def wants(self, scenario: str) -> bool:
        return self.chosen.only in scenario

    def run(self, scenario: str, trial: Trial, runs: int) -> pd.DataFrame:
        """Return a row for each run, seeded by its number and the scenario."""
        runs = self.chosen.runs or (2 if self.chosen.quick else runs)
        path = self.folder / f"{scenario.replace(', ', '-').replace(' ', '_')}.jsonl"
        records = list(map(json.loads, path.read_text().splitlines())) if path.exists() else []
        tasks = [(trial, scenario, number) for number in range(len(records), runs)]
        with using_executor(self.executor):
            results = (
                parallel_map(_once, tasks, label=scenario)
                if self.executor
                else starmap(_once, tasks)
            )
        with path.open("a") as file:
            for record in results:
                records.append(record)
                print(json.dumps(record), file=file, flush=True)
        return pd.DataFrame(records[:runs])

    def publish(self, table: pd.DataFrame, name: str = "summary") -> pd.DataFrame:
        table.to_csv(self.folder / f"{name}.csv")
        print(table.to_string(na_rep=""))
        return table


@contextmanager
def study(name: str, description: str | None, arguments: list[str] | None) -> Iterator[Study]:
    """Open a study. With workers, a trial must be picklable: a function or a dataclass."""
    chosen = options(description, arguments)
    if not chosen.workers:
        yield Study(name, chosen, None)
        return
    with ProcessPoolExecutor(chosen.workers, get_context("spawn"), _one_thread) as executor:
        yield Study(name, chosen, executor)


def mean(values: Any, digits: int = 3) -> str:
    """Write a mean or a share with its Monte Carlo standard error."""
    values = pd.Series(values, dtype=float).dropna()
    return f"{values.mean():.{digits}f} ± {values.sem():.{digits}f}"


def rmse(errors: Any, digits: int = 3) -> str:
    """Write a root mean squared error with its Monte Carlo standard error."""
    squares = pd.Series(errors, dtype=float).dropna() ** 2
    root = np.sqrt(squares.mean())
    return f"{root:.{digits}f} ± {squares.sem() / (2 * root):.{digits}f}"


def _once(trial: Trial, scenario: str, number: int) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
        record = trial(np.random.default_rng([zlib.crc32(scenario.encode()), number]))
    return {key: np.asarray(value).tolist() for key, value in record.items()}


def _one_thread() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1)
