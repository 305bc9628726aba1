"""The gain from referring a lower band, and one quarter's profit, on real loans.

Each run draws 6,000 loans with replacement over twelve months. A rule approves the best old
scores, and declines those under a cut-off that rises twice. Underwriters judge the rest, and see a
real column that the table lacks. Gains are over the strategy in force. Set `BO_DATA` first.
"""

from dataclasses import dataclass
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_onesided as bo
from case_studies.studies import harness
from case_studies.studies.books import TABLES, loans, scorecard

ROWS, QUARTERS, VOLUMES = 6000, 20, (1000, 50_000)
PAYOFF, COST = {1: 0.3, 0: -0.7}, 0.01
# As shares of the applicants with a lower old score.
CUTOFFS, APPROVED_FROM = (0.15, 0.25, 0.35), 0.7
REFERRED_FROM = {"today": CUTOFFS[-1], "once judged": CUTOFFS[0], "never judged": 0.05}


@cache
def population(source: str) -> pd.DataFrame:
    """Return six covariates, the old score's `rank`, and the underwriters' `chance` of approval."""
    table = loans(source)
    six = list(table)[:6]
    return table[[*six, "repaid"]].assign(
        rank=scorecard(table, six).rank(pct=True),
        chance=expit(0.6 + 1.5 * scorecard(table, [*six, "z"])),
    )


def strategy(low: float) -> bo.Strategy:
    return bo.Strategy(
        approve=lambda d: d["rank"] >= APPROVED_FROM,
        refer=lambda d: d["rank"] >= low,
        refer_cost=COST,
    )


def profits(table: pd.DataFrame, verdict: Any) -> np.ndarray:
    """Return (strategy, row), given the underwriters' verdicts or their chances."""
    rank, payoff = table["rank"].to_numpy(), table["repaid"].map(PAYOFF).to_numpy()
    referred = (rank >= np.c_[list(REFERRED_FROM.values())]) & (rank < APPROVED_FROM)
    return (rank >= APPROVED_FROM) * payoff + referred * (np.asarray(verdict) * payoff - COST)


@dataclass(frozen=True)
class Lender:
    source: str
    rows: int = ROWS
    draws: int = 300

    def fit(self, rng: np.random.Generator) -> bo.Fit:
        table = population(self.source).sample(self.rows, replace=True, random_state=rng)
        table, verdict = (
            table.reset_index(drop=True),
            rng.random(self.rows) < table["chance"].to_numpy(),
        )
        month, high = rng.integers(12, size=self.rows), table["rank"] >= APPROVED_FROM
        automatic = high | (table["rank"] < np.array(CUTOFFS)[month // 4])
        approved = np.where(automatic, high, verdict)
        book = table.drop(columns="chance").assign(
            month=month,
            automatic=automatic,
            approved=approved,
            repaid=table["repaid"].where(approved),
        )
        roles = {name: name for name in ("approved", "automatic")}
        covariates = [*list(table)[:6], "rank"]
        model = bo.OneSidedModel(
            book, outcome="repaid", covariates=covariates, period="month", boost=False, **roles
        )
        return model.fit(method="laplace", draws=self.draws, random_seed=rng, progressbar=False)

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        whole = population(self.source)
        strategies = {name: strategy(low) for name, low in REFERRED_FROM.items()}
        values = self.fit(rng).evaluate(strategies, payoff=PAYOFF, baseline="today")
        table, truth = values.summary(), profits(whole, whole["chance"]).mean(axis=1)
        record = {}
        for name, gain in list(zip(strategies, truth - truth[0], strict=True))[1:]:
            row = table.loc[name]
            covers, flagged = row["gain_lower"] < gain < row["gain_upper"], bool(row.get("flag"))
            record |= {
                f"{name}: covers": covers,
                f"{name}: flagged": flagged,
                f"{name}: covers or is flagged": covers or flagged,
                f"{name}: true gain": gain,
                f"{name}: error": row["gain"] - gain,
                f"{name}: width": row["gain_upper"] - row["gain_lower"],
            }
        chance = whole["chance"].to_numpy()
        # A quarter is so many applicants of each row, with each verdict.
        amounts, shares = np.c_[profits(whole, 1), profits(whole, 0)], np.r_[chance, 1 - chance]
        for volume in VOLUMES:
            quarters = rng.multinomial(volume, shares / shares.sum(), QUARTERS) @ amounts.T
            today, lower, _ = np.transpose(quarters)
            row, long_run = (
                values.forecast(volume).summary().loc["once judged"],
                table.loc["once judged"],
            )
            for what, totals, low, high in (
                ("profit", lower, row["lower"], row["upper"]),
                ("gain", lower - today, row["gain_lower"], row["gain_upper"]),
                ("profit, by the long run", lower, *volume * long_run[["lower", "upper"]]),
            ):
                record[f"quarters of {volume:,}: {what}"] = np.mean(
                    (low < totals) & (totals < high)
                )
        return record


def timed(rng: np.random.Generator) -> dict[str, float]:
    """Time a forecast of two strategies, on a simulated book of 100,000 rows."""
    book = bo.datasets.simulate_book("zones", 100_000, cutoffs=(560, 590, 620), random_seed=rng)
    model = bo.OneSidedModel(book.data, **book.roles, boost=False)
    lower, today = (
        bo.Strategy(
            approve=book.data["bureau_score"] >= 690, refer=book.data["bureau_score"] >= score
        )
        for score in (590, 620)
    )
    fit = model.fit(method="laplace", random_seed=rng, progressbar=False)
    values, start = fit.evaluate(lower, payoff=PAYOFF, baseline=today), perf_counter()
    values.forecast(50_000, stress=1.5)
    return {"seconds for a forecast": perf_counter() - start}


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("committee", __doc__, arguments) as study:
        runs = {name: study.run(name, Lender(name), 200) for name in TABLES if study.wants(name)}
        runs |= {"speed": study.run("speed", timed, 3)} if study.wants("speed") else {}
        table = {name: found.apply(harness.mean, digits=4) for name, found in runs.items()}
        return study.publish(pd.DataFrame(table))


if __name__ == "__main__":
    main()
