"""Scenarios on public tables whose outcomes are all known. `BO_DATA` names their folder.

`lendingclub_2007_2011.csv.gz` is LendingClub's loan file LoanStats3a. `taiwan_credit.csv.gz` is
from Yeh and Lien (2009), Expert Systems with Applications 36, 2473–2480. `coat.csv.gz` is from
Schnabel, Swaminathan, Singh, Chandak and Joachims (2016), Recommendations as Treatments.
"""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_onesided as bo

FILES = {
    "club": "lendingclub_2007_2011.csv.gz",
    "taiwan": "taiwan_credit.csv.gz",
    "coat": "coat.csv.gz",
}
RESAMPLED = ("taiwan", "club", "club-return")


def available() -> bool:
    return "BO_DATA" in os.environ and all(_path(source).exists() for source in FILES)


@cache
def read(source: str) -> pd.DataFrame:
    return pd.read_csv(_path(source))


def rule(table: pd.DataFrame) -> pd.Series:
    return table["income"] - table["rate"] > -1.5


@cache
def population(name: str) -> pd.DataFrame:
    """Return the outcome `y`, and standardised `income`, `dti` and `rate` or their stand-ins."""
    if name == "taiwan":
        raw = read("taiwan")
        parts = np.log(raw["LIMIT_BAL"]), np.log1p(raw["PAY_AMT1"]), raw["PAY_0"]
        y = 1 - raw["default"]
    else:
        raw = read("club").dropna(subset=["annual_inc"])
        parts = np.log(raw["annual_inc"]), raw["dti"], raw["int_rate"]
        y = raw["net_return"] if name == "club-return" else 1 - raw["charged_off"]
    table = pd.concat(parts, axis=1, keys=["income", "dti", "rate"])
    return ((table - table.mean()) / table.std()).assign(y=y)


def resample(name: str, n: int, rng: np.random.Generator) -> tuple[bo.datasets.Simulation, float]:
    """Return rows drawn with replacement behind a simulated officer, and the rule's true value."""
    whole = population(name)
    intercept, selection = (0.6, 2.5) if name == "club-return" else (-0.3, 1.5)
    hidden = bo.datasets.hide_outcomes(
        whole.sample(n, replace=True, random_state=rng, ignore_index=True),
        outcome="y",
        selection=selection,
        intercept=intercept,
        effects={"income": 0.5},
        random_seed=rng,
    )
    roles = {
        **hidden.roles,
        "covariates": ["income", "dti"],
        "shadow": ["rate"],
        "identify": "shadow",
    }
    return replace(hidden, roles=roles, policies={"rule": rule}), (rule(whole) * whole["y"]).mean()


def club_policy() -> tuple[pd.DataFrame, dict, float]:
    """Return loans through 2010 with the outcomes outside the credit policy hidden.

    With them come the roles, in which the shadow leaks, and the rejects' true bad rate.
    """
    loans = read("club").query("issue_month <= '2010-12'")
    inside = loans["credit_policy"] == 1
    table = loans.assign(
        log_income=np.log(loans["annual_inc"]), charged_off=loans["charged_off"].where(inside)
    ).drop(columns=["total_pymnt", "net_return"])
    roles = {
        "outcome": "charged_off",
        "approved": "credit_policy",
        "covariates": ["inq_last_6mths", "dti", "revol_util"],
        "shadow": ["log_income"],
    }
    return table, roles, loans["charged_off"][~inside].mean()


def _path(source: str) -> Path:
    return Path(os.environ["BO_DATA"]) / FILES[source]
