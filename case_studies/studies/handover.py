"""Honest scores, and the best referral band within limits, against known truths.

`noise` scores 30 columns that tell nothing. `card` trains a scorecard on a real book of `books`,
and asks for the bad rate of its better half. `band` searches the books of `committee` for the best
pair of cut-offs whose bad rate is no worse than today's, and which refers at most 30%. `speed`
times 20 × 20 pairs beside one strategy. Set `BO_DATA` first.
"""

from dataclasses import dataclass
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import bayes_onesided as bo
from case_studies.studies import committee, harness
from case_studies.studies.books import TABLES, Book

ROWS, NOISE, MAX_REFERRALS = 6000, [f"x{i}" for i in range(30)], 0.3


def noise(rng: np.random.Generator) -> dict[str, Any]:
    """Half the loans have matured, and a lottery took a tenth of the rejects. Terms are linear."""
    table, bad = pd.DataFrame(rng.normal(size=(ROWS, 30)), columns=NOISE), rng.random(ROWS) < 0.12
    approved = rng.random(ROWS) < expit(0.3 - 0.7 * bad)
    cell = ~approved & (rng.random(ROWS) < 0.1)
    matured = (approved | cell) & (rng.random(ROWS) < 0.5)
    table = table.assign(approved=approved, cell=cell, matured=matured)
    model = bo.OneSidedModel(
        table.assign(bad=np.where(matured, bad, np.nan)),
        outcome="bad",
        approved="approved",
        covariates=NOISE,
        test_cell="cell",
        test_chance=0.1,
        matured="matured",
        boost=False,
        outcome_formula=" + ".join(NOISE),
        approval_formula=" + ".join(NOISE),
    )
    fit = model.fit(method="laplace", draws=100, random_seed=rng, progressbar=False)
    scores = {"risk": fit.out_of_fold(LogisticRegression(), features=NOISE)}
    metrics = fit.score_metrics(scores, higher_is_better=False)
    row = metrics.summary().iloc[0]
    return {
        "AUC": row["auc"],
        "covers": row["auc_lower"] < 0.5 < row["auc_upper"],
        "called in sample": any("in-sample" in doubt.message for doubt in metrics._record.doubts),
    }


@dataclass(frozen=True)
class Card:
    """The truth is that of the card trained on the whole book, among all the real loans."""

    source: str

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        book = Book(self.source, "zones", automatic=True, cell=True)
        fit, features = book.fit(book.draw(rng), rng), [*list(book.whole)[:6], "z"]
        risk, sample = (
            fit.out_of_fold(LogisticRegression(), features=features, folds=3),
            fit.inferred_sample(),
        )
        card = LogisticRegression().fit(sample[features], sample["y"] == 0, sample["weight"])
        passes = card.predict_proba(book.whole[features])[:, 1] <= risk.median()
        truth = 1 - book.whole["y"][passes].mean()
        curve = fit.cutoffs(risk, higher_is_better=False, payoff=book.payoff, at=[risk.median()])
        row = curve.summary().iloc[0]
        return {
            "true bad rate": truth,
            "error": row["bad_rate"] - truth,
            "covers": row["bad_rate_lower"] < truth < row["bad_rate_upper"],
            "called in sample": any("in-sample" in d.message for d in curve._record.doubts),
        }


@dataclass(frozen=True)
class Band:
    source: str

    def truth(self, approved_from: float, referred_from: float) -> tuple[float, float]:
        """Return a strategy's true value and bad rate."""
        whole = committee.population(self.source)
        approved = whole["rank"] >= approved_from
        referred = ~approved & (whole["rank"] >= referred_from)
        loans = approved + referred * whole["chance"]
        value = loans * whole["repaid"].map(committee.PAYOFF) - committee.COST * referred
        return value.mean(), np.average(1 - whole["repaid"], weights=loans)

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        low = committee.REFERRED_FROM["today"]
        today, cap = self.truth(committee.APPROVED_FROM, low)
        curve = (
            committee.Lender(self.source, draws=150)
            .fit(rng)
            .cutoffs(
                "rank",
                higher_is_better=True,
                payoff=committee.PAYOFF,
                refer_cost=committee.COST,
                baseline=committee.strategy(low),
            )
        )
        limits, record = {"max_bad_rate": cap, "max_referral_rate": MAX_REFERRALS}, {}
        for name, best in (("within limits", curve.best(**limits)), ("free", curve.best())):
            value, bad_rate = self.truth(best.cutoff, best.refer_cutoff or best.cutoff)
            gain = best.summary().loc["gain"]
            record |= {
                f"{name}: gain covers": gain["lower"] < value - today < gain["upper"],
                f"{name}: covers with no allowance": (
                    gain["lower"] + best.optimism < value - today < gain["upper"]
                ),
                f"{name}: allowance": best.optimism,
                f"{name}: optimism": gain["mean"] - (value - today),
                f"{name}: SD": gain["sd"],
                f"{name}: breaks the cap": bad_rate > cap,
                f"{name}: the cap binds": "max_bad_rate" in best.binding,
                f"{name}: refers": best.refer_cutoff is not None,
            }
        return record


@dataclass(frozen=True)
class Speed:
    rows: int

    def __call__(self, rng: np.random.Generator) -> dict[str, float]:
        book = bo.datasets.simulate_book(
            "zones", self.rows, cutoffs=(560, 590, 620), random_seed=rng
        )
        model = bo.OneSidedModel(book.data, **book.roles, boost=False)
        fit = model.fit(method="laplace", random_seed=rng, progressbar=False)
        one, today = (
            bo.Strategy(
                approve=bo.Rule(f"{score} >= 690"), refer=bo.Rule(f"{score} >= 620"), refer_cost=25
            )
            for score in ("new_score", "bureau_score")
        )
        asked = {"payoff": {1: "profit_if_repaid", 0: "profit_if_default"}, "baseline": today}
        fit.evaluate(1, **asked)  # The first question solves for what all later ones share.
        clock = [process_time()]
        fit.evaluate(one, **asked).summary()
        clock.append(process_time())
        for at in (np.linspace(560, 750, 20), None):  # The default has over 20 × 20 distinct pairs.
            fit.cutoffs("new_score", higher_is_better=True, at=at, refer_cost=25, **asked).summary()
            clock.append(process_time())
        single, twenty, default = np.diff(clock)
        return {
            "CPU seconds, one strategy": single,
            "20 × 20, times that": twenty / single,
            "40 × 40, times that": default / single,
        }


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("handover", __doc__, arguments) as study:
        trials: dict[str, tuple[Any, int]] = {"noise": (noise, 30)}
        trials |= {f"card, {source}": (Card(source), 12) for source in TABLES}
        trials |= {f"band, {source}": (Band(source), 60) for source in TABLES}
        trials |= {f"speed, {rows}": (Speed(rows), 1) for rows in (6000, 100_000)}
        table = {
            name: study.run(name, trial, runs).apply(harness.mean, digits=4)
            for name, (trial, runs) in trials.items()
            if study.wants(name)
        }
        return study.publish(pd.concat(table).to_frame("mean"))


if __name__ == "__main__":
    main()
