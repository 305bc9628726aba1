"""The time of each of the analyst's calls, on a fit of 100,000 simulated applications.

The fit has answered one question already, so its scan over γ is made. `CPU seconds` add up over
threads, so they bound the time on an idle machine even if this one is busy.
"""

import time
import warnings
from collections.abc import Callable
from typing import Any

import pandas as pd

import bayes_onesided as bo
from case_studies.studies import harness

PAYOFF = {1: "profit_if_repaid", 0: "profit_if_default"}


def calls(rows: int) -> dict[str, Callable[[], Any]]:
    book = bo.datasets.simulate_book("zones", rows, test_chance=0.03, shadow=True, random_seed=0)
    new = bo.datasets.simulate_book("zones", rows, random_seed=1).data
    model = bo.OneSidedModel(book.data, **book.roles)
    fit = model.fit(method="laplace", random_seed=1, progressbar=False)
    values = fit.evaluate(book.policies, payoff=PAYOFF, by="age_band")
    curve = {"score": "new_score", "higher_is_better": True, "payoff": PAYOFF}
    bands = pd.qcut(book.data["bureau_score"], 10, labels=False)
    return {
        "evaluate, population": lambda: fit.evaluate(book.policies, payoff=PAYOFF, population=new),
        "mean, population": lambda: fit.mean(population=new),
        "cutoffs, population": lambda: fit.cutoffs(**curve, population=new),
        "cutoffs, eligible": lambda: fit.cutoffs(**curve, eligible=lambda d: d["income"] > 20_000),
        "predict, no shadow": lambda: fit.predict(new),
        "inferred_sample": fit.inferred_sample,
        "score_metrics, two scores": lambda: fit.score_metrics(
            ["bureau_score", "new_score"], higher_is_better=True
        ),
        "disparity": lambda: values.disparity("new score", reference="30 to 49"),
        "plan_test": lambda: fit.plan_test(
            book.policies["new score"], payoff=PAYOFF, bands=bands, volume=rows
        ),
    }


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with (
        harness.study("scorecards-benchmark", __doc__, arguments) as study,
        warnings.catch_warnings(action="ignore", category=bo.ReliabilityWarning),
    ):
        times = {}
        for name, call in calls(2000 if study.chosen.quick else 100_000).items():
            if study.wants(name):
                wall, cpu = time.perf_counter(), time.process_time()
                call()
                times[name] = time.perf_counter() - wall, time.process_time() - cpu
        return study.publish(pd.DataFrame(times, ["seconds", "CPU seconds"]).T.round(1))


if __name__ == "__main__":
    main()
