"""How long `bo.improve` takes on a million logged tabular steps.

    python -m case_studies.studies.improve_benchmark [--quick] [--output FOLDER]

Timings are saved as they end; delete the file to take them again.
"""

import argparse
import json
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_onesided.datasets.environments import pomdp
from bayes_onesided.errors import ReliabilityWarning
from bayes_onesided.improve import (
    ActionProxies,
    GreyBox,
    ImprovementModel,
    ObservationProxies,
    WhiteBox,
)

# A setting, the episodes' length, and the rewards' noise. Longer episodes and noisy rewards
# leave no two episodes alike, so that nothing can be merged.
CASES = {
    "white": (WhiteBox("incumbent_view"), 3, 0),
    "grey": (GreyBox("propensity"), 3, 0),
    "observation proxies": (ObservationProxies("reading", n_states=2), 3, 0),
    "action proxies": (ActionProxies(n_states=2), 3, 0),
    "grey, real-valued rewards": (GreyBox("propensity"), 3, 0.1),
    "white, 10 steps": (WhiteBox("incumbent_view"), 10, 0),
}


def measure(case: str, steps: int) -> dict[str, float]:
    setting, horizon, noise = CASES[case]
    rng = np.random.default_rng(1)
    table = replace(pomdp("drift"), horizon=horizon).sample(-(-steps // horizon), random_seed=rng)
    table["reward"] += noise * rng.normal(size=len(table))
    roles = {name: name for name in ("action", "reward", "episode", "time")}
    clock = [time.perf_counter()]
    model = ImprovementModel(table, **roles, observed="reading", setting=setting)
    clock.append(time.perf_counter())
    fit = model.fit(random_seed=1, progressbar=False)
    fit.summary()
    clock.append(time.perf_counter())
    fit.improve(progressbar=False).summary()
    clock.append(time.perf_counter())
    seconds = dict(zip(("read", "fit", "improve"), np.diff(clock), strict=True))
    return {"steps": len(table), **seconds, "total": clock[-1] - clock[0]}


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a thousand steps")
    parser.add_argument("--output", type=Path, default=Path("output"))
    options = parser.parse_args(arguments)
    options.output.mkdir(parents=True, exist_ok=True)
    path = options.output / f"improve-benchmark{'-quick' * options.quick}.json"
    timings = json.loads(path.read_text()) if path.exists() else {}
    for case in CASES:
        if case not in timings:
            with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
                timings[case] = measure(case, 1_000 if options.quick else 1_000_000)
            path.write_text(json.dumps(timings))
    table = pd.DataFrame.from_dict(timings, orient="index")
    print(table.round(1).to_string())
    return table


if __name__ == "__main__":
    main()
