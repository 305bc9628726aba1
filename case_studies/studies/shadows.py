"""Twelve real cases in which an officer saw a column that the table lacks, and no outcome.

Another real column is the shadow. The answer is the rejects' share of good loans, under missing at
random, with the shadow trusted, and with the shadow as a bound. Set `BO_DATA` first.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_onesided as bo
from case_studies.studies import harness
from case_studies.studies.books import loans, scorecard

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
        data = table[[*names, self.shadow]].assign(repaid=table["repaid"].where(approved))
        roles = {"outcome": "repaid", "covariates": names, "shadow": [self.shadow]}
        trusted, bounded = (
            bo.OneSidedModel(data, **roles, identify=identify).fit(
                method="laplace", draws=200, random_seed=rng, progressbar=False
            )
            for identify in ("shadow", "bound")
        )
        with warnings.catch_warnings(record=True, action="always") as caught:
            answer = trusted.mean()
        record = {"truth": truth, "warned": bool(caught)}
        readings = {
            "at random": trusted.mean(estimator="missing_at_random"),
            "trusted": answer,
            "bound": bounded.mean(),
        }
        for name, reading in readings.items():
            low, high = reading.summary().loc["rejected", ["lower", "upper"]]
            record |= {
                f"{name} low": low,
                f"{name} high": high,
                f"{name} holds": low < truth < high,
            }
        return record


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("shadows", __doc__, arguments) as study:
        rows = {}
        for source, pairs in PAIRS.items():
            for private, shadow in map(str.split, pairs.split(", ")):
                if study.wants(name := f"{source}, saw {private}, shadow {shadow}"):
                    rows[name] = study.run(name, Case(source, private, shadow), 1).mean()
        table = study.publish(pd.DataFrame.from_dict(rows, orient="index").round(3))
        print(table.filter(like="holds").sum().to_string())
        print("median width of the bound", (table["bound high"] - table["bound low"]).median())
        return table


if __name__ == "__main__":
    main()
