"""How often the report says to adopt a policy.

The policy approves everybody. In each run the loss on a bad loan is set so that its true gain is
three posterior SDs, and then so that it truly loses half of one.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import bayes_onesided as bo
from bayes_onesided.report import verdict
from bayes_onesided.report.blocks import Style
from bayes_onesided.report.review import review
from case_studies.studies import harness


def world(kind: str, n: int, leak: float, rng: Any) -> bo.datasets.Simulation:
    if kind == "zones":
        return bo.datasets.simulate_book("zones", n, test_chance=0.05, random_seed=rng)
    return bo.datasets.simulate("binary", n, leak=leak, random_seed=rng)


@cache
def rejects_rate(kind: str, leak: float) -> float:
    large = world(kind, 1_000_000, leak, 0)
    return large.outcomes[~large.data["approved"]].mean()


def fitted(data: pd.DataFrame, roles: Any, rng: np.random.Generator) -> bo.Fit:
    model = bo.OneSidedModel(data, **roles, boost=False)
    return model.fit(method="laplace", draws=60, random_seed=rng, progressbar=False)


@dataclass(frozen=True)
class Verdicts:
    kind: str
    leak: float = 0.0
    n: int = 6000

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        drawn = world(self.kind, self.n, self.leak, rng)
        used = {"covariates": ["bureau_score", "new_score", "debt_to_income"]}
        roles = {**drawn.roles, **(used if self.kind == "zones" else {})}
        fit, record = fitted(drawn.data, roles, rng), {}
        sd = fit.mean().summary().loc["rejected", "sd"]
        margins = {"loses": -0.5} if self.leak else {"gains": 3.0, "loses": -0.5}
        for name, margin in margins.items():
            loss = rejects_rate(self.kind, self.leak) - margin * sd
            values = fit.evaluate({"everyone": 1}, payoff={1: 1 - loss, 0: -loss})
            # This is the report's headline, without the time that its plots take.
            found, style = (
                review(fit._examiner, values._record, None, None, [], [], None, 1),
                Style(0.9),
            )
            said = verdict.overall_verdict(found, verdict.policy_verdicts(found, style), style)
            record[f"adopted, truly {name}"] = said.headline.startswith("Adopt")
            record[f"looked better, truly {name}"] = values.summary()["gain"].iloc[1] > 0
        return record


SCENARIOS = {
    "sound shadow": Verdicts("shadow"),
    "zones and a cell": Verdicts("zones"),
    "leak that flatters the rejects": Verdicts("shadow", -0.5),
}


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("verdicts", __doc__, arguments) as study:
        rows = {
            name: study.run(name, trial, 100).apply(harness.mean, digits=2)
            for name, trial in SCENARIOS.items()
            if study.wants(name)
        }
        return study.publish(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
