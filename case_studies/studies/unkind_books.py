"""Simulated books that between them hold every pair of options, and know every outcome.

They are unkind. Weights follow the outcome, branches have effects of their own, terms are mixed,
ages have fractions, channels differ in risk, and the index is not 0 to n. The contract suite fits
each once, and the study `conformance` draws them many times.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import preliz as pz
from scipy.special import expit

import bayes_onesided as bo

CELL, MONTHS, BRANCHES = 0.25, 36, 60
STATUSES = {"lost": 0, "late": 1, "paid": 2}
DESKS = {"north": -1.0, "east": -0.3, "south": 0.3, "west": 1.0}  # each one's leniency


def applicants(rows: int, rng: np.random.Generator, branches: int = 0) -> pd.DataFrame:
    """Return applicants with all that would happen to their loans. `branches` have effects."""
    score, tenure, outside = rng.standard_normal((3, rows))
    channel, term = rng.choice(["shop", "web"], rows), rng.choice([12, 24], rows)
    no_file, branch = rng.random(rows) < 0.1, rng.integers(branches or BRANCHES, size=rows)
    effect = 0.3 * rng.standard_normal(branches)[branch] if branches else 0.0
    safety = 1.8 + 0.8 * score + 0.7 * tenure + 0.4 * outside + effect
    safety -= 0.5 * (channel == "web") + 0.5 * (term == 24) + 0.3 * no_file
    good = rng.random(rows) < expit(safety)
    # A default comes early in the term, and a third of the good loans are repaid before it.
    ends = np.where(rng.random(rows) < 1 / 3, rng.uniform(0.2, 1, rows), 1.0)
    ends = term * np.where(good, ends, rng.beta(1.5, 2, rows))
    amount = np.round(1000 * rng.lognormal(0, 0.4, rows))
    return pd.DataFrame(
        {
            "score": score,
            "tenure": tenure,
            "new_score": np.round(score + 0.8 * tenure + 0.5 * outside, 2),
            "accounts": np.where(no_file, -999, rng.integers(4, size=rows)),
            "channel": channel,
            "term": term,
            "branch": branch,
            "amount": amount,
            "gain": 0.3 * amount,
            "loss": -0.7 * amount,
            "good": good,
            "status": np.where(good, np.where(rng.random(rows) < 0.2, "late", "paid"), "lost"),
            "margin": 0.1 * (safety - 1.3) + 0.15 * rng.standard_normal(rows),
            "ends": ends,
            "takes_up": rng.random(rows) < expit(1.5 - 0.4 * score),
        }
    )


@dataclass(frozen=True, eq=False)
class Book:
    """A `truth` column, which the table shows as `y` where it is known, and the model's options."""

    truth: str
    options: dict[str, Any] = field(default_factory=dict)

    def has(self, option: str) -> bool:
        return option in self.options

    @property
    def roles(self) -> dict[str, Any]:
        covariates = ["score", "channel", "accounts", "term"] + ["tenure"] * (
            not self.has("shadow")
        )
        roles = {"outcome": "y", "approved": "approved", "covariates": covariates}
        return roles | {"special": {"accounts": [-999]}} | self.options

    @property
    def payoff(self) -> Any:
        if self.truth == "margin":
            return bo.Payoff(slope="amount")
        if self.truth == "status":
            return {"paid": "gain", "late": 0, "lost": "loss"}
        return {"good": "gain", "bad": "loss"} if self.has("event") else {1: "gain", 0: "loss"}

    @property
    def bad(self) -> Any:
        """What to pass as `bad=`, where it cannot be left out."""
        return {"margin": _is_negative, "status": "lost"}.get(self.truth)

    @property
    def selection(self) -> float:
        """The true γ. With `selection_by=` it is the shop's, and the web's is higher."""
        return {"good": 1.0, "status": 0.5, "margin": 2.0}[self.truth]

    def is_bad(self, table: pd.DataFrame) -> pd.Series:
        return table["margin"] < 0 if self.truth == "margin" else ~table["good"]

    def outcome(self, table: pd.DataFrame) -> pd.Series:
        """Return every row's outcome as a number."""
        return table["status"].map(STATUSES) if self.truth == "status" else 1.0 * table[self.truth]

    def loans(self, table: pd.DataFrame) -> Any:
        """Return 1 where an offer would become a loan."""
        return 1.0 * table["takes_up"] if self.has("booked") else 1.0

    def worth(self, table: pd.DataFrame) -> pd.Series:
        """Return what an offer to each row would earn."""
        if self.truth == "margin":
            return self.loans(table) * table["amount"] * table["margin"]
        late = (table["status"] == "late") & (self.truth == "status")
        return self.loans(table) * table["gain"].where(table["good"], table["loss"]).mask(late, 0)

    def decided(self, table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        """Add the underwriter's chance of approving, who decided, and the decision."""
        outcome, score = self.outcome(table), table["score"]
        selection = self.selection * (
            1 + 0.4 * (table["channel"] == "web") * self.has("selection_by")
        )
        centre = {"good": 0.75, "status": 1.3, "margin": 0.0}[self.truth]
        automatic, leniency = ((score < -1.4) | (score > 0.9)) & self.has("automatic"), 0.0
        if self.has("instrument"):
            desk = rng.spawn(1)[0].integers(len(DESKS), size=len(table))
            table = table.assign(desk=pd.Series(np.array(list(DESKS))[desk]).mask(automatic))
            leniency = np.array(list(DESKS.values()))[desk]
        judgement = expit(0.3 + 0.6 * score + leniency + selection * (outcome - centre))
        approved = (score > 0).where(automatic, rng.random(len(table)) < judgement)
        return table.assign(judgement=judgement, automatic=automatic, approved=approved)

    def draw(self, rows: int, rng: np.random.Generator) -> pd.DataFrame:
        """Return the lender's table, with the hidden columns still in it."""
        table = self.decided(applicants(rows, rng, BRANCHES * self.has("cluster")), rng)
        cell = ~table["approved"] & (rng.random(rows) < CELL * self.has("test_cell"))
        loan = (table["approved"] | cell) & (self.loans(table) > 0)
        age = rng.uniform(0, MONTHS, rows)
        opened = pd.Timestamp("2025-01-01") - pd.to_timedelta(age * 30.4375, unit="D")
        finished = table["ends"] <= age if self.has("duration") else age >= 9 * self.has("matured")
        y = table[self.truth] * 1 if self.truth == "good" else table[self.truth]
        table = table.assign(
            y=(y.map({1: "good", 0: "bad"}) if self.has("event") else y).where(loan & finished),
            cell=cell,
            booked=loan,
            matured=finished,
            month=opened.to_period("M").to_timestamp(),
            duration=np.minimum(age, np.ceil(table["ends"])).where(loan),
            decision=np.where(table["approved"], "Accept", rng.choice(["Decline", "NTU"], rows)),
            count=1 + (rng.random(rows) < 0.2) * self.has("counts"),
        ).set_axis(pd.Index([f"A{7 * i}" for i in rng.permutation(rows)], name="application"))
        if self.has("duration"):  # A loan that ends in the month under way is not known to yet.
            table["y"] = table["y"].where(np.ceil(table["ends"]) <= age)
        # Every known bad loan and the test cell are kept, and half of the other rows.
        certain = (
            (self.is_bad(table) & table["y"].notna()) | table["cell"] | (not self.has("weights"))
        )
        kept = certain | (rng.random(rows) < 0.5)
        return table.assign(weight=np.where(certain, 1.0, 2.0))[kept]

    def fit(self, table: pd.DataFrame, draws: int, seed: Any = 0, **changes: Any) -> bo.Fit:
        model = bo.OneSidedModel(table, **self.roles | changes)
        return model.fit(method="laplace", draws=draws, random_seed=seed, progressbar=False)


@cache
def everybody(name: str) -> pd.DataFrame:
    """Return so many applicants, and their decisions, that their means are the truth."""
    book, rng = BOOKS[name], np.random.default_rng(0)
    return book.decided(applicants(1_000_000, rng, 100_000 * book.has("cluster")), rng)


def _is_negative(margin: Any) -> Any:
    return margin < 0


_CELL = {"test_cell": "cell", "test_chance": CELL}
_RUNNING = {"duration": "duration", "horizon": "term", "period": "month"}
_NEARLY_ALL = _CELL | {
    "approved": "decision",
    "approved_as": "Accept",
    "shadow": ["tenure"],
    "instrument": "desk",
    "identify": "shadow",
    "outcome_formula": "score + channel + accounts + term + tenure",
    "approval_formula": "score + channel + accounts + term",
    "priors": bo.Priors(selection=pz.Normal(0.5, 1)),
    "weights": "weight",
    "cluster": "branch",
    "counts": "count",
    "automatic": "automatic",
    "booked": "booked",
    "period": "month",
    "boost": True,
    "selection_by": "channel",
    "wording": "missing",
}
BOOKS = {
    "plain": Book("good", {"shadow": ["tenure"], "identify": "shadow"}),
    "returns": Book("margin", _CELL | {"automatic": "automatic", "weights": "weight"}),
    "running": Book("good", _CELL | _RUNNING | {"automatic": "automatic", "weights": "weight"}),
    "three levels, all options": Book(
        "status", _NEARLY_ALL | {"family": bo.families.Levels(STATUSES), "matured": "matured"}
    ),
    "running, all options": Book(
        "good",
        _NEARLY_ALL | _RUNNING | {"event": "good", "bad": "bad", "family": bo.families.Bernoulli()},
    ),
    "labels, matured": Book(
        "good", _CELL | {"event": "good", "matured": "matured", "cluster": "branch"}
    ),
}
