"""Coverage, width and error of 90% intervals for a policy's value, in every scenario.

Set `BO_DATA` to include the real tables.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

import bayes_onesided as bo
from bayes_onesided.evaluation.values import evaluate
from bayes_onesided.questions.question import Question
from case_studies.studies import harness, real_tables

SIMULATED = (
    *("case1", "case2", "strong", "skew", "hetero", "curved", "cutoff"),
    *("weak", "none", "binary", "weakbin", "profit"),
)
DRAWS = 250


@dataclass(frozen=True)
class Scenario:
    name: str
    n: int
    runs: int
    family: bo.families.Family | None = None
    sampling: str = ""
    identify: str = "shadow"

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        world, policy, truth = draw(self.name, self.n, rng)
        data, options = SAMPLINGS[self.sampling](world.data, rng)
        model = bo.OneSidedModel(
            data, **world.roles | options | {"identify": self.identify}, family=self.family
        )
        fit = model.fit(method="laplace", draws=DRAWS, random_seed=rng, progressbar=False)
        # This is fit.evaluate without its checks, which have a study of their own.
        question = Question.ask(model._spec.table, {"rule": policy}, own_payoff(world))
        values = bo.PolicyValues(evaluate(fit._influence, question))
        row = values.summary().loc["rule"]
        others = {}
        for estimator in ("eif", "plugin") if self.sampling else ():
            other = (
                bo.PolicyValues(evaluate(fit._influence, question, estimator)).summary().loc["rule"]
            )
            others[estimator] = other["lower"] <= truth <= other["upper"]
        low, high = np.quantile(fit._posterior.draws.selection, [0.05, 0.95])
        others["γ"] = low <= world.selection <= high
        return others | {
            "error": row["mean"] - truth,
            "covered": row["lower"] <= truth <= row["upper"],
            "width": row["upper"] - row["lower"],
            "converged": values.idata["sample_stats"]["converged"].mean(),
            "usual error": row["missing_at_random"] - truth,
            "usual width": usual_width(fit, policy(data)),
        }


def few_rejects(data: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, dict]:
    """Keep one reject in twenty, with its weight."""
    kept = data[data["approved"] | (rng.random(len(data)) < 0.05)]
    return kept.assign(weight=np.where(kept["approved"], 1, 20)), {"weights": "weight"}


def ten_clusters(data: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, dict]:
    """Deal the applicants into ten branches, and let each apply there twice."""
    dealt = data.assign(branch=rng.permutation(len(data)) % 10)
    return pd.concat([dealt, dealt], ignore_index=True), {"cluster": "branch"}


SAMPLINGS = {"": lambda data, rng: (data, {}), "rejects": few_rejects, "clusters": ten_clusters}


def draw(name: str, n: int, rng: np.random.Generator) -> tuple[bo.datasets.Simulation, Any, float]:
    """Return a table, the scenario's last policy, and that policy's true value."""
    if name in real_tables.RESAMPLED:
        world, truth = real_tables.resample(name, n, rng)
        return world, real_tables.rule, truth
    world = bo.datasets.simulate(name, n, random_seed=rng)
    return world, [*world.policies.values()][-1], true_value(name)


@cache
def true_value(name: str) -> float:
    """No scenario's policy looks at approval, so its value does not depend on γ."""
    world = bo.datasets.simulate(name, random_seed=0)
    return world.true_value([*world.policies.values()][-1])


def own_payoff(world: bo.datasets.Simulation) -> dict[int, float] | None:
    return {0: 0, 1: 1} if world.outcomes.nunique() == 2 else None


def usual_width(fit: bo.Fit, decisions: pd.Series) -> float:
    """Return the width of the doubly robust 90% interval that assumes missing at random."""
    found = fit._influence.missing_at_random.pseudo_outcomes()
    scores = found.approved[0] + found.rejected[0][0]
    return 2 * ndtri(0.95) * (decisions * scores).sem()


def scenarios() -> dict[str, Scenario]:
    binned = bo.families.Binned()
    found = {name: Scenario(name, 1000, 200) for name in SIMULATED}
    if real_tables.available():
        found |= {name: Scenario(name, 4000, 200) for name in real_tables.RESAMPLED}
    found |= {f"{name}, large": Scenario(name, 10_000, 100) for name in ("curved", "profit")}
    found["profit, binned"] = Scenario("profit", 1000, 200, family=binned)
    for name in ("strong", "binary"):
        found[f"{name}, shadow weighed"] = Scenario(name, 3000, 200, identify="auto")
        found[f"{name}, one reject in twenty"] = Scenario(name, 10_000, 200, sampling="rejects")
        found[f"{name}, ten clusters"] = Scenario(name, 1000, 200, sampling="clusters")
    return found


def summarise(scenario: Scenario, runs: pd.DataFrame) -> dict[str, Any]:
    digits = 3 if scenario.name == "case1" else 4
    return {
        "n": scenario.n,
        "runs": len(runs),
        "coverage": harness.mean(runs["covered"]),
        "median width": round(runs["width"].median(), digits),
        "RMSE": harness.rmse(runs["error"], digits),
        "bias": harness.mean(runs["error"], digits),
        **{k: round(runs[k].mean(), 3) for k in ("γ", "eif", "plugin") if k in runs},
        "converged": round(runs["converged"].mean(), 3),
        "usual coverage": harness.mean(runs["usual error"].abs() <= runs["usual width"] / 2, 2),
        "usual width": round(runs["usual width"].median(), digits),
        "usual RMSE": harness.rmse(runs["usual error"], digits),
    }


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("coverage", __doc__, arguments) as study:
        rows = {}
        for name, scenario in scenarios().items():
            if study.wants(name):
                scenario = replace(scenario, n=400) if study.chosen.quick else scenario
                runs = study.run(name, scenario, scenario.runs)
                rows[name] = summarise(scenario, runs)
        return study.publish(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
