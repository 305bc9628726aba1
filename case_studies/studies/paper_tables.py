"""Tables 1 and 2 of Chu, Yang, Lu and Ghosh (ICLR 2025), beside this package's estimators."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

import bayes_onesided as bo
from case_studies.studies import harness

METHODS = ("efficient", "ipw-efficient", "ipw-naive", "dr")
RUNS, FOREST_RUNS = {"case1": 250, "case2": 200}, 50

# The paper's RMSEs from 500 runs: a row for each of METHODS, and its columns (a), (b) and (c).
PRINTED = {
    ("case1", 1000): [
        (0.3512, 0.5509, 0.7999),
        (0.6172, 0.8426, 1.0852),
        (0.7893, 0.8279, 0.8740),
        (0.4421, 0.4371, 0.4364),
    ],
    ("case1", 2000): [
        (0.2003, 0.2016, 0.2169),
        (0.2563, 0.2771, 0.3121),
        (0.7057, 0.7363, 0.7733),
        (0.3647, 0.3538, 0.3455),
    ],
    ("case2", 1000): [
        (0.0172, 0.0207, 0.0239),
        (0.0179, 0.0219, 0.0254),
        (0.0204, 0.0246, 0.0282),
        (0.0196, 0.0223, 0.0248),
    ],
    ("case2", 2000): [
        (0.0119, 0.0142, 0.0163),
        (0.0122, 0.0148, 0.0171),
        (0.0141, 0.0167, 0.0190),
        (0.0179, 0.0198, 0.0215),
    ],
}


@dataclass(frozen=True)
class Trial:
    """One table, and each estimator's estimate and 90% interval for each policy.

    With `forest`, the conditional means come from random forests without cross-fitting, as in
    the paper's first case. An estimator that finds no root leaves no record.
    """

    case: str
    rows: int
    forest: bool = False

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        simulation = bo.datasets.simulate(self.case, self.rows, random_seed=rng)
        data, roles, policies = simulation.data, simulation.roles, simulation.policies
        payoff = {1: 1, 0: 0} if self.case == "case2" else None
        forest = RandomForestRegressor(max_features=1 / 3, min_samples_leaf=5)
        options = {"regressor": forest, "folds": 1} if self.forest else {}
        record = {}
        for method in ("efficient", "dr") if self.forest else METHODS:
            try:
                found = bo.frequentist.estimate(
                    data, **roles, policies=policies, payoff=payoff, method=method, **options
                )
            except bo.DataError:
                continue
            record[method] = found.summary().loc[list(policies), ["estimate", "lower", "upper"]]
        if not self.forest:
            model = bo.OneSidedModel(data, **roles)
            fit = model.fit(method="laplace", draws=200, random_seed=rng, progressbar=False)
            values = fit.evaluate(policies, payoff=payoff).summary()
            record["Bayesian"] = values.loc[list(policies), ["mean", "lower", "upper"]]
            record["full data"] = [
                np.mean(earned) + np.array([0, -1.645, 1.645]) * earned.sem()
                for earned in (policy(data) * simulation.outcomes for policy in policies.values())
            ]
        return record


@cache
def true_values(case: str) -> dict[str, float]:
    simulation = bo.datasets.simulate(case)
    return {name: simulation.true_value(policy) for name, policy in simulation.policies.items()}


def summarise(trial: Trial, runs: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each estimator and policy."""
    rows = {}
    digits = 3 if trial.case == "case1" else 4
    printed = dict(zip(METHODS, PRINTED[trial.case, trial.rows], strict=True))
    for k, (name, truth) in enumerate(true_values(trial.case).items()):
        errors = {m: np.array(runs[m].dropna().tolist())[:, k].T - truth for m in runs}
        for method, (error, lower, upper) in errors.items():
            rows[method, name] = {
                "no root": len(runs) - len(error),
                "printed RMSE": printed[method][k] if method in printed else None,
                "RMSE": harness.rmse(error, digits),
                "bias": harness.mean(error, digits),
                "coverage": harness.mean((lower <= 0) & (upper >= 0), 2),
            }
        if "Bayesian" in errors:
            rows["Bayesian", name]["over full data"] = _ratio(
                errors["Bayesian"][0], errors["full data"][0]
            )
    return pd.DataFrame.from_dict(rows, orient="index").sort_index()


def _ratio(top: np.ndarray, bottom: np.ndarray) -> str:
    """Write the ratio of two RMSEs on the same tables, with its Monte Carlo standard error."""
    ratio = np.sqrt(np.mean(top**2) / np.mean(bottom**2))
    paired = pd.Series(top**2 / np.mean(top**2) - bottom**2 / np.mean(bottom**2))
    return f"{ratio:.3f} ± {ratio * paired.sem() / 2:.3f}"


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("paper_tables", __doc__, arguments) as study:
        trials = [Trial(case, rows) for case, rows in product(("case1", "case2"), (1000, 2000))]
        tables = {}
        for trial in [*trials, Trial("case1", 1000, forest=True)]:
            name = f"{trial.case}, {trial.rows}, {'forests' if trial.forest else 'splines'}"
            if study.wants(name):
                runs = study.run(name, trial, FOREST_RUNS if trial.forest else RUNS[trial.case])
                tables[name] = summarise(trial, runs)
        return study.publish(pd.concat(tables, names=["scenario", "estimator", "policy"]))


if __name__ == "__main__":
    main()
