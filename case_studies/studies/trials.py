"""Two-arm trials with 800 subjects an arm and no true effect, in which dropout differs by arm.

The pooled coefficient is the arm's, in a regression on the baseline columns in 30 imputations.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import bayes_onesided as bo
from case_studies.studies import harness


def pooled(tables: list[pd.DataFrame]) -> tuple[float, float, float]:
    """Return the arm's coefficient and its 90% interval, by Rubin's rules."""
    found = []
    for table in tables:
        x = np.c_[table["arm"] == "treated", np.ones(len(table)), table[["severity", "age"]]]
        coef, squares = np.linalg.lstsq(x, table["improvement"])[:2]
        found.append((coef[0], squares[0] / (len(x) - 4) * np.linalg.inv(x.T @ x)[0, 0]))
    (estimates, within), m = np.transpose(found), len(tables)
    between = (1 + 1 / m) * estimates.var(ddof=1)
    freedom = (m - 1) * (1 + within.mean() / between) ** 2
    half = stats.t.ppf(0.95, freedom) * np.sqrt(within.mean() + between)
    return estimates.mean(), estimates.mean() - half, estimates.mean() + half


def scored(name: str, mean: float, lower: float, upper: float) -> dict[str, Any]:
    return {
        f"{name} error": mean,
        f"{name} covered": lower < 0 < upper,
        f"{name} width": upper - lower,
    }


@dataclass(frozen=True)
class Trial:
    selection: tuple[float, float]
    n: int = 1600

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        trial = bo.datasets.simulate_trial(self.n, selection=self.selection, random_seed=rng)

        def fitted(by: str | None) -> bo.Fit:
            model = bo.OneSidedModel(trial.data, **{**trial.roles, "selection_by": by})
            return model.fit(method="laplace", draws=125, random_seed=rng, progressbar=False)

        def contrast(name: str, means: Any) -> dict[str, Any]:
            return scored(name, *means.compare("treated", "control")[["mean", "lower", "upper"]])

        with warnings.catch_warnings(record=True, action="always") as caught:
            record = contrast("shared γ", fitted(None).mean(by="arm"))
        record["warned"] = any("plainly differ" in str(w.message) for w in caught)
        if len(set(self.selection)) == 1:
            return record
        fit = fitted("arm")
        means, tables = fit.mean(by="arm"), fit.impute(30)
        record |= contrast("γ by arm", means) | scored("pooled", *pooled(tables))
        record |= contrast("at random", fit.mean(by="arm", estimator="missing_at_random"))
        treated = means.summary().loc["all", "treated"]
        imputed = np.mean([t["improvement"][t["arm"] == "treated"].mean() for t in tables])
        return record | {
            "imputed mean, in SDs from fit.mean()": abs(imputed - treated["mean"]) / treated["sd"]
        }


SCENARIOS = {"unequal": Trial((0.8, -0.1)), "both alike": Trial((0.4, 0.4))}


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("trials", __doc__, arguments) as study:
        columns = {
            name: study.run(name, trial, 100).apply(harness.mean)
            for name, trial in SCENARIOS.items()
            if study.wants(name)
        }
        return study.publish(pd.DataFrame(columns))


if __name__ == "__main__":
    main()
