"""Real loans, whose outcomes are all known, behind the ways in which lenders decide.

Each run draws 6,000 loans with replacement, decides them, hides what a lender would not see, and
estimates the gain from a new score with ten points more approvals. Set `BO_DATA` first.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import bayes_onesided as bo
from bayes_onesided.evaluation.totals import draw_totals, per_applicant
from bayes_onesided.evaluation.values import mean_outcomes
from bayes_onesided.questions.question import Question
from case_studies.studies import harness, real_tables

ROWS, CELL = 6000, 0.03
TABLES = ("taiwan", "club")


def standardised(values: Any) -> Any:
    return (values - values.mean()) / values.std()


@cache
def loans(source: str) -> pd.DataFrame:
    """Return standardised columns, of which the first six are covariates and `z` a shadow."""
    raw = real_tables.read(source)
    if source == "taiwan":
        columns = {
            "limit": np.log(raw["LIMIT_BAL"]),
            "paid": np.log1p(raw["PAY_AMT1"]),
            "paid2": np.log1p(raw["PAY_AMT2"]),
            "age": raw["AGE"],
            "util": (raw["BILL_AMT1"] / raw["LIMIT_BAL"]).clip(-0.2, 1.5),
            "late": raw["PAY_4"].clip(0, 2),
            "z": raw["PAY_0"].clip(-1, 3),
        } | {f"late{month}": raw[f"PAY_{month}"].clip(0, 3) for month in (0, 3, 6)}
        return standardised(pd.DataFrame(columns)).assign(repaid=1 - raw["default"])
    raw = raw.dropna(subset=["annual_inc", "revol_util", "inq_last_6mths"], ignore_index=True)
    columns = {
        "income": np.log(raw["annual_inc"]),
        "dti": raw["dti"],
        "inq": raw["inq_last_6mths"].clip(0, 6),
        "util": raw["revol_util"],
        "term": raw["term"],
        "amount": np.log(raw["loan_amnt"]),
        "z": raw["int_rate"],
    }
    known = {"repaid": 1 - raw["charged_off"], "net": raw["net_return"]}
    return standardised(pd.DataFrame(columns)).assign(**known)


def scorecard(table: pd.DataFrame, names: list[str]) -> pd.Series:
    fitted = LogisticRegression().fit(table[names], table["repaid"])
    return standardised(pd.Series(fitted.decision_function(table[names]), table.index))


@cache
def scored(source: str) -> pd.DataFrame:
    """Add the old linear score, a new one that also reads `z`, and one made of trees."""
    table = loans(source)
    six = list(table)[:6]
    trees = HistGradientBoostingClassifier(max_iter=60, max_depth=4, random_state=0)
    trees.fit(table[six][::3], table["repaid"][::3])
    return table.assign(
        old=scorecard(table, six),
        new=scorecard(table, [*six, "z"]),
        trees=standardised(trees.decision_function(table[six])),
    )


class Drawn(NamedTuple):
    """A lender's table, how to model it, and everybody's outcome."""

    data: pd.DataFrame
    roles: dict[str, Any]
    outcomes: pd.Series


@dataclass(frozen=True)
class Book:
    """A `process` of deciding, and what else is true of the book or is declared."""

    source: str
    process: str
    outcome: str = "repaid"  # or "net", or "missed", a count
    automatic: bool = False
    cell: bool = False
    unseen: str = ""  # "matured" or "booked"
    shadow: tuple[str, ...] = ("z",)
    kept: float = 1.0  # the share of rejects outside the cell that the table holds
    identify: str = "shadow"  # Nobody here decided on `z`, so the shadow is sound.
    boost: Any = False
    method: str = "laplace"

    @property
    def whole(self) -> pd.DataFrame:
        return _population(self.source, self.process, self.outcome)

    @property
    def payoff(self) -> Any:
        numeric = {"net": bo.Payoff(intercept=-0.1), "missed": bo.Payoff(slope=-0.5, intercept=0.3)}
        return numeric.get(self.outcome, {1: 0.3, 0: -0.7})

    def worth(self, table: pd.DataFrame) -> pd.Series:
        """Return what an offer to each row is expected to earn."""
        payoff = self.payoff
        if isinstance(payoff, dict):
            payoff = bo.Payoff(slope=payoff[1] - payoff[0], intercept=payoff[0])
        taken = table["seen"] if self.unseen == "booked" else 1
        return taken * (payoff.slope * table["y"] + payoff.intercept)

    @property
    def truth(self) -> tuple[float, float]:
        """The new policy's gain, and the rejects' mean outcome."""
        whole = self.whole
        gain = (whole["policy"] - whole["chance"]) * self.worth(whole)
        return gain.mean(), np.average(whole["y"], weights=1 - whole["chance"])

    def draw(self, rng: np.random.Generator, rows: int = ROWS) -> Drawn:
        table = self.whole.sample(rows, replace=True, random_state=rng, ignore_index=True)
        approved = rng.random(rows) < table["chance"]
        cell = ~approved & (rng.random(rows) < CELL * self.cell)
        seen = (approved | cell) & (rng.random(rows) < (table["seen"] if self.unseen else 1))
        data = table.assign(approved=approved, cell=cell, seen=seen, y=table["y"].where(seen))
        hidden = self.process == "underwriter"
        covariates = list(table)[:6] + ["old"] * (self.process != "boosted") + ["trees"] * hidden
        shadow = [] if hidden else list(self.shadow)
        covariates += ["z"] * (not shadow and not hidden)
        roles = {"outcome": "y", "approved": "approved", "covariates": covariates, "shadow": shadow}
        roles |= {"identify": self.identify}
        roles |= {"automatic": "automatic"} if self.automatic else {}
        roles |= {"test_cell": "cell", "test_chance": CELL} if self.cell else {}
        roles |= {self.unseen: "seen"} if self.unseen else {}
        roles |= {"family": bo.families.Poisson()} if self.outcome == "missed" else {}
        if self.kept < 1:
            sampled = ~approved & ~cell
            data["weight"], roles["weights"] = np.where(sampled, 1 / self.kept, 1), "weight"
            data = data[~sampled | (rng.random(rows) < self.kept)]
        return Drawn(data, roles, table["y"][data.index])

    def fit(
        self, drawn: Drawn, rng: np.random.Generator, draws: int = 100, **options: Any
    ) -> bo.Fit:
        model = bo.OneSidedModel(drawn.data, **drawn.roles | {"boost": self.boost} | options)
        quick = {"tune": 200, "cores": 1} if self.method == "nuts" else {}
        return model.fit(
            method=self.method, draws=draws, random_seed=rng, progressbar=False, **quick
        )

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        fit = self.fit(self.draw(rng), rng)
        # This is fit.evaluate and fit.mean without their checks, which have a study of their own.
        influence, table = fit._influence, fit._posterior.spec.table

        def totals(question: Question) -> Any:
            return draw_totals(influence, question.ledger, "debiased").clipped()

        value = per_applicant(totals(Question.ask(table, "policy", self.payoff)))[:, 0]
        draws = {"gain": value[:, 1] - value[:, 0]}
        if self.process == "overrides":
            draws["rejects"] = mean_outcomes(totals(Question.mean(table)))[:, 0, -1]
        record = {}
        for (name, drawn), truth in zip(draws.items(), self.truth, strict=False):
            low, high = np.quantile(drawn, [0.05, 0.95])
            record |= {
                f"{name} error": float(drawn.mean()) - truth,
                f"{name} covered": low <= truth <= high,
                f"{name} width": high - low,
            }
        return record


@cache
def _population(source: str, process: str, outcome: str) -> pd.DataFrame:
    """Add the outcome `y`, the `chance` of approval, the new `policy` and the chance `seen`."""
    table = scored(source)
    old, repaid = table["old"], table["repaid"]
    if outcome == "missed":  # the months behind with payments in September
        y = real_tables.read(source)["PAY_0"].clip(0, 4)
        officer = expit(0.9 + 0.5 * old - 0.7 * y)
    elif outcome == "net":
        y, officer = table["net"], expit(0.7 + 0.5 * old + 2 * table["net"])
    else:
        y, officer = repaid, expit(-0.5 + 0.5 * old + 1.5 * repaid)
    # The underwriter sees what z adds to the old score, and the table does not hold z.
    private = standardised(table["new"] - old * old.cov(table["new"]))
    declined, accepted, passed = (
        old < old.quantile(0.15),
        old >= old.quantile(0.55),
        old >= old.quantile(0.3),
    )
    chance = {
        "smooth": officer,
        "cutoff": 1.0 * passed,
        "zones": officer.mask(declined, 0).mask(accepted, 1),
        "underwriter": expit(0.5 + 0.5 * old + 2 * private).mask(declined, 0).mask(accepted, 1),
        "overrides": expit(np.where(passed, 2, -3.3) + 1.5 * repaid),
        "boosted": expit(-0.2 + 2 * table["trees"] + 1.5 * repaid),
    }[process]
    new = table["trees" if process == "underwriter" or outcome == "missed" else "new"]
    return table.assign(
        y=y,
        chance=chance,
        automatic=chance.isin([0, 1]),
        policy=new > new.quantile(0.9 - chance.mean()),
        seen=expit(1 - 0.6 * old + 0.3 * table["z"]),
    )


def books() -> dict[str, Book]:
    found = {}
    for source in TABLES:
        zones, hidden = (Book(source, p, automatic=True) for p in ("zones", "underwriter"))
        rule = Book(source, "cutoff", automatic=True)
        kinds = {
            "rule": rule,
            "zones": zones,
            "underwriter": hidden,
            "underwriter and cell": replace(hidden, cell=True),
            "rule and cell": replace(rule, cell=True),
            "young loans": Book(source, "smooth", unseen="matured"),
            "boosted": Book(source, "boosted", boost="auto"),
            "overrides": Book(source, "overrides"),
            "overrides and boost": Book(source, "overrides", boost="auto"),
        }
        found |= {f"{name}, {source}": book for name, book in kinds.items()}
    returns = Book("club", "zones", "net", automatic=True, shadow=())
    zones = Book("taiwan", "zones", automatic=True)
    return found | {
        "return, club": returns,
        "return and cell, club": replace(returns, cell=True),
        "take-up, taiwan": replace(zones, cell=True, unseen="booked"),
        "counts, taiwan": replace(zones, outcome="missed", cell=True, shadow=("late3",)),
        "weights, taiwan": replace(zones, cell=True, kept=0.25),
        "two shadows, taiwan": replace(zones, shadow=("z", "late3")),
        "nuts, taiwan": replace(zones, cell=True, method="nuts"),
    }


def summarise(runs: pd.DataFrame) -> dict[str, Any]:
    row: dict[str, Any] = {"runs": len(runs)}
    for name in ("gain", "rejects"):
        if f"{name} error" in runs:
            row |= {
                f"{name} coverage": harness.mean(runs[f"{name} covered"], 2),
                f"{name} width": round(runs[f"{name} width"].median(), 4),
                f"{name} RMSE": harness.rmse(runs[f"{name} error"], 4),
                f"{name} bias": round(runs[f"{name} error"].mean(), 4),
            }
    return row


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("books", __doc__, arguments) as study:
        rows = {
            name: summarise(study.run(name, book, 200))
            for name, book in books().items()
            if study.wants(name) and ("nuts" in name) == ("nuts" in study.chosen.only)
        }
        return study.publish(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
