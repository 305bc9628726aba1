"""How far the fast path's 90% intervals lie from those of NUTS, in posterior SDs.

Set `BO_DATA` to include the real tables.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import bayes_onesided as bo
from case_studies.studies import coverage, harness, real_tables


@dataclass(frozen=True)
class Pair:
    name: str
    n: int
    draws: int

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        world, policy, _ = coverage.draw(self.name, self.n, rng)
        model = bo.OneSidedModel(world.data, **world.roles)
        # One seed gives both fits the same bootstrap weights, which removes most of the noise.
        options = {"draws": self.draws, "random_seed": int(rng.integers(2**32))}
        fits = [model.fit(method=m, progressbar=False, **options) for m in ("nuts", "laplace")]
        record = {"warned": bool(fits[1]._posterior.run.problems)}
        for estimator in ("debiased", "plugin"):
            exact, fast = (
                fit.evaluate(policy, payoff=coverage.own_payoff(world), estimator=estimator)
                .summary()
                .iloc[1]
                for fit in fits
            )
            gaps = [abs(exact[end] - fast[end]) for end in ("lower", "upper")]
            record[estimator] = max(gaps) / exact["sd"]
        return record


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    sizes = dict.fromkeys((*coverage.SIMULATED, "learning"), 1000)
    sizes |= dict.fromkeys(real_tables.RESAMPLED if real_tables.available() else (), 4000)
    with harness.study("agreement", __doc__, arguments) as study:
        rows = {}
        for name, n in sizes.items():
            if study.wants(name):
                pair = Pair(name, 400, 100) if study.chosen.quick else Pair(name, n, 5000)
                runs = study.run(name, pair, 1)
                rows[name] = {"n": pair.n, "runs": len(runs), "warned": runs["warned"].sum()} | {
                    f"{estimator}, {how}": round(runs[estimator].agg(how), 3)
                    for estimator in ("debiased", "plugin")
                    for how in ("mean", "max")
                }
        return study.publish(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
