"""Selection that differs between applicants, with a random test cell. Set `BO_DATA` first.

The question is the mean outcome of the lowest and of the highest third of the rejects, along one
column. In `checked`, only large applications get a manual check, which sees a real column. `policy`
is LendingClub's own credit policy, outside which it also funded loans. In `coat`, shoppers chose
which coats to rate, and also rated some at random (Schnabel et al., 2016).
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_onesided as bo
from case_studies.studies import books, harness, real_tables

ENDS = {"lowest": 0, "highest": 2}


def checked() -> pd.DataFrame:
    cards = books.scored("taiwan")
    private = books.standardised(cards["new"] - cards["old"] * cards["old"].cov(cards["new"]))
    large = 1.0 * (cards["limit"] > 0)
    chance = expit(0.5 + 0.7 * cards["old"] + 2.5 * large * private)
    return cards[[*list(cards)[:6], "old"]].assign(large=large, y=cards["repaid"], chance=chance)


def policy() -> pd.DataFrame:
    raw = real_tables.read("club").dropna(subset=["annual_inc", "revol_util", "inq_last_6mths"])
    raw, loans = raw.reset_index(), books.loans("club")
    table = loans[list(loans)[:6]].assign(y=loans["repaid"], chance=raw["credit_policy"])
    return table[raw["issue_month"] <= "2010-12"]


def coat() -> pd.DataFrame:
    pairs = real_tables.read("coat")
    others = pairs["rating"].fillna(0).groupby(pairs["user"]).transform(lambda own: own.sum() - own)
    chosen = pairs["selected"].groupby(pairs["user"]).transform("sum") - pairs["selected"]
    columns = {
        "popular": np.log(pairs["selected"].groupby(pairs["item"]).transform("sum")),
        "same": 1 * pairs["user_gender"].eq(pairs["item_gender"]),
        "generous": others / chosen,
        "front": pairs["item_onfrontpage"],
        "y": pairs["rating"].fillna(pairs["rating_random"]),
        "chance": pairs["selected"],
    }
    return pd.DataFrame(columns).dropna(subset="y")


TABLES = {"checked": checked, "policy": policy, "coat": coat}


@cache
def population(name: str, along: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return the table with each row's `third`, and the mean outcome of each third's rejects."""
    table = TABLES[name]()
    rejected = 1 - table["chance"]
    low, high = np.quantile(table[along], [1 / 3, 2 / 3], weights=rejected, method="inverted_cdf")
    third = np.where(table[along] <= low, 0, 1 + (table[along] >= high))
    truth = (rejected * table["y"]).groupby(third).sum() / rejected.groupby(third).sum()
    return table.assign(third=third), truth


@dataclass(frozen=True)
class Case:
    name: str
    along: str
    rows: int
    test_chance: float

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        whole, truth = population(self.name, self.along)
        table = whole.sample(self.rows, replace=True, random_state=rng, ignore_index=True)
        approved = rng.random(self.rows) < table.pop("chance")
        cell = ~approved & (rng.random(self.rows) < self.test_chance)
        model = bo.OneSidedModel(
            table.assign(y=table["y"].where(approved | cell), approved=approved, cell=cell),
            outcome="y",
            approved="approved",
            covariates=list(table)[:-2],
            test_cell="cell",
            test_chance=self.test_chance,
        )
        fit = model.fit(method="laplace", draws=150, random_seed=rng, progressbar=False)
        found, record = fit.mean(by="third").summary().loc["rejected"], {}
        for name, third in ENDS.items():
            mean, low, high = found.loc[third, ["mean", "lower", "upper"]] - truth[third]
            record |= {f"{name} error": mean, f"{name} covered": low < 0 < high}
            record[f"{name} width"] = high - low
        return record


CASES = [
    Case("checked", "limit", 8000, 0.15),
    Case("policy", "inq", 10_000, 0.3),
    Case("coat", "generous", 6000, 0.2),
]


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("thirds", __doc__, arguments) as study:
        rows = {}
        for case in (case for case in CASES if study.wants(case.name)):
            runs = study.run(case.name, case, 200)
            for name in ENDS:
                rows[case.name, name] = {
                    "runs": len(runs),
                    "coverage": harness.mean(runs[f"{name} covered"], 2),
                    "width": round(runs[f"{name} width"].median(), 3),
                    "RMSE": harness.rmse(runs[f"{name} error"]),
                    "bias": round(runs[f"{name} error"].mean(), 3),
                }
        return study.publish(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
