"""Twelve real cases in which an officer saw a column that the table lacks, and no outcome.

Another real column is the shadow. The answer is the rejects' share of good loans, under missing at
random, with the shadow trusted, as a bound and weighed, and weighed beside a 5% test cell. Set
`BO_DATA` first.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_onesided as bo
from case_studies.studies import harness
from case_studies.studies.books import loans, scorecard

CELL = 0.05
COVARIATES = {"taiwan": ["age", "util"], "club": ["dti", "amount"]}
# What the officer saw, and then the shadow.
PAIRS = {
    "taiwan": "late0 late3, late3 late0, late6 late0, late0 limit, limit late0, paid late6",
    "club": "z util, z income, inq z, util z, income z, term inq",
}


@dataclass(frozen=True)
class Case:
    source: str
    private: str
    shadow: str
    rows: int = 15_000

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        table, names = (
            loans(self.source).sample(self.rows, random_state=rng),
            COVARIATES[self.source],
        )
        approved = rng.random(self.rows) < expit(
            0.8 + 1.2 * scorecard(table, [*names, self.private])
        )
        truth = table["repaid"][~approved].mean()
        cell = ~approved & (rng.random(self.rows) < CELL)
        data = table[[*names, self.shadow]].assign(approved=approved, cell=cell)

        def fitted(seen: pd.Series, **options: Any) -> bo.Fit:
            roles = {"outcome": "repaid", "approved": "approved", "covariates": names}
            known = data.assign(repaid=table["repaid"].where(seen))
            model = bo.OneSidedModel(known, **roles, shadow=[self.shadow], **options)
            return model.fit(method="laplace", draws=1000, random_seed=rng, progressbar=False)

        trusted, record = fitted(approved, identify="shadow"), {"truth": truth}
        readings = {
            "at random": trusted.mean(estimator="missing_at_random"),
            "trusted": trusted.mean(),
            "bound": fitted(approved, identify="bound").mean(),
            "weighed": fitted(approved).mean(),
            "with a cell": fitted(approved | cell, test_cell="cell", test_chance=CELL).mean(),
        }
        for name, reading in readings.items():
            mean, low, high = reading.summary().loc["rejected", ["mean", "lower", "upper"]]
            record |= {f"{name}: error": mean - truth, f"{name}: width": high - low}
            record[f"{name}: holds"] = low < truth < high
        return record


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("shadows", __doc__, arguments) as study:
        rows = {}
        for source, pairs in PAIRS.items():
            for private, shadow in map(str.split, pairs.split(", ")):
                if study.wants(name := f"{source}, saw {private}, shadow {shadow}"):
                    rows[name] = study.run(name, Case(source, private, shadow), 1).mean()
        cases = study.publish(pd.DataFrame.from_dict(rows, orient="index").round(3), "cases")
        table = {
            "holds the truth": cases.filter(like="holds").sum(),
            "median width": cases.filter(like="width").median(),
            "RMSE": (cases.filter(like="error") ** 2).mean() ** 0.5,
        }
        named = {k: v.rename(lambda label: label.split(":")[0]) for k, v in table.items()}
        return study.publish(pd.DataFrame(named).round(3))


if __name__ == "__main__":
    main()
