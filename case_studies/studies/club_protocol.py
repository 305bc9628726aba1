"""The real-data protocol of Chu, Yang, Lu and Ghosh (2025), on loans whose outcomes are all known.

    BO_DATA=FOLDER python -m case_studies.studies.club_protocol [--quick] [--workers N]

A simulated officer hides some of LendingClub's outcomes, once. Each run learns trees from a
sample of the table. They are scored on the whole table by the efficient estimate, as in the
paper, and by the true outcomes, which the paper could not see.
"""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

import bayes_onesided as bo
from case_studies.studies import real_tables
from case_studies.studies.harness import study
from case_studies.studies.learning import FREQUENTIST, compare, fitted, frequentist_scores, tree_on

COVARIATES = [
    "log_income",
    "dti",
    "loan_amnt",
    "revol_util",
    "inq_last_6mths",
    "credit_history_months",
    "open_acc",
]
FEATURES = [*COVARIATES, "int_rate"]
# Under the paper's payoff nearly every loan is worth making, so a lender's is studied too.
PAYOFFS = {"paper": {1: 1.0, 0: -1.0}, "lender": {1: 0.2, 0: -1.0}}
METHODS = ["Bayesian", *FREQUENTIST, "all outcomes"]


@cache
def whole_table() -> bo.datasets.Simulation:
    """Return the loans with no gap in the features, behind the officer of `real_tables`."""
    loans = real_tables.read("club")
    loans = loans.assign(log_income=np.log(loans["annual_inc"]), repaid=1 - loans["charged_off"])
    hidden = bo.datasets.hide_outcomes(
        loans[[*FEATURES, "repaid"]].dropna(),
        outcome="repaid",
        selection=1.5,
        intercept=-0.3,
        effects={"log_income": 0.5},
        random_seed=0,
    )
    return replace(
        hidden,
        roles={
            **hidden.roles,
            "covariates": COVARIATES,
            "shadow": ["int_rate"],
            "identify": "shadow",
        },
    )


@cache
def judges() -> dict[str, pd.Series]:
    whole = whole_table()
    return {
        "true": whole.outcomes,
        "estimated": frequentist_scores(whole, ["efficient"])["efficient"],
    }


def in_money(repaid: pd.Series, payoff: dict[int, float]) -> pd.Series:
    return payoff[0] + (payoff[1] - payoff[0]) * repaid


def judged(decisions: Any, payoff: dict[int, float]) -> dict[str, float]:
    return {name: (decisions * in_money(y, payoff)).mean() for name, y in judges().items()}


def trial(rng: np.random.Generator, *, n: int) -> dict[str, float]:
    whole = whole_table()
    rows = whole.data.sample(n, random_state=rng)
    training = replace(whole, data=rows, outcomes=whole.outcomes[rows.index])
    fit = fitted(training, rng)
    scores = frequentist_scores(training) | {"all outcomes": training.outcomes}
    record = {}
    for name, payoff in PAYOFFS.items():
        trees = {m: tree_on(rows[FEATURES], in_money(s, payoff)) for m, s in scores.items()}
        trees["Bayesian"] = fit.learn(payoff=payoff, draws=0)
        for method, tree in trees.items():
            values = judged(tree(whole.data), payoff)
            record |= {f"{method} {name} {judge}": value for judge, value in values.items()}
    return record


def references() -> pd.DataFrame:
    data, truth, rows = whole_table().data, whole_table().outcomes, {}
    for name, payoff in PAYOFFS.items():
        best = tree_on(data[FEATURES], in_money(truth, payoff))
        rows[name, "everyone"], rows[name, "best tree"] = (
            judged(1, payoff),
            judged(best(data), payoff),
        )
    return pd.DataFrame.from_dict(rows, orient="index").round(4)


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with study("club-protocol", __doc__, arguments) as current:
        parts = {}
        for n in (500,) if current.chosen.quick else (3000, 5000):
            runs = current.run(f"club, {n}", partial(trial, n=n), 20)
            for name in PAYOFFS:
                sides = {}
                for judge in judges():
                    figure = f"{name} {judge}"
                    sides[judge] = compare(runs, METHODS, figure, 4).rename(
                        columns={figure: "value"}
                    )
                parts[name, n] = pd.concat(sides, axis=1)
        current.publish(references(), "references")
        return current.publish(pd.concat(parts))


if __name__ == "__main__":
    main()
