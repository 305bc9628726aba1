"""The coverage of every call's interval, on the books of the contract suite.

The suite's laws cannot see a bias that all calls share, or a missing variance. So each run draws
one of its books afresh, and sets each call's 90% interval against the truth among a million
applicants.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import bayes_onesided as bo
from case_studies.studies import harness
from case_studies.studies.unkind_books import BOOKS, everybody

ROWS, OTHERS, VOLUME, REFER_COST = 4000, 2000, 2000, 20
AGE = 6  # at which the default curve is read

type Intervals = Iterator[tuple[str, Any, Any]]


def policy(table: pd.DataFrame) -> pd.Series:
    return table["new_score"] >= -0.5


def baseline(table: pd.DataFrame) -> pd.Series:
    return table["score"] >= 0


def referred(table: pd.DataFrame) -> pd.Series:
    return table["score"].between(-1, 0, inclusive="left")


def riskier(table: pd.DataFrame) -> pd.Series:
    return table["score"] < 0.8


@cache
def truths(name: str) -> dict[str, float]:
    book, whole = BOOKS[name], everybody(name)
    outcome, worth, bad = book.outcome(whole), book.worth(whole), book.is_bad(whole)
    loans, web = book.loans(whole) * policy(whole), whole["channel"] == "web"
    gain, swapped_in = (1.0 * policy(whole) - whole["approved"]) * worth, ~whole["approved"] * loans
    good_score, bad_score = whole["new_score"][~bad], whole["new_score"][bad]
    return {
        "selection": book.selection,
        "mean": outcome.mean(),
        "mean of rejects": outcome[~whole["approved"]].mean(),
        "mean.compare": outcome[~web].mean() - outcome[web].mean(),
        "value": (policy(whole) * worth).mean(),
        "gain": gain.mean(),
        "gain by group": ((1.0 * policy(whole) - baseline(whole)) * worth)[web].mean(),
        "gain of referrals": (referred(whole) * (whole["judgement"] * worth - REFER_COST))[
            web
        ].mean(),
        "gain of a population": gain[riskier(whole)].mean(),
        "swap_set": np.average(outcome, weights=swapped_in),
        "cutoffs": np.average(bad, weights=loans),
        "disparity": 1 - policy(whole)[web & ~bad].mean(),
        "auc": roc_auc_score(~bad, whole["new_score"]),
        "ks": ks_2samp(good_score, bad_score, method="asymp").statistic,
        "default_curve": np.average(bad & (whole["ends"] <= AGE), weights=loans),
    }


@dataclass(frozen=True)
class Conformance:
    name: str

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        book = BOOKS[self.name]
        fit, truth, record = book.fit(book.draw(ROWS, rng), 100, rng), dict(truths(self.name)), {}
        for call, lower, upper in [*self.intervals(fit), *self.on_other_rows(fit, truth, rng)]:
            record[call] = lower <= truth[call] <= upper
            record[f"z {call}"] = ((lower + upper) / 2 - truth[call]) / ((upper - lower) / 3.29)
        return record

    def intervals(self, fit: bo.Fit) -> Intervals:
        book = BOOKS[self.name]
        selection = fit.idata["posterior"]["selection"].to_numpy()
        yield "selection", *np.quantile(selection.reshape(200, -1)[:, 0], [0.05, 0.95])
        means = fit.mean().summary()
        yield "mean", *_ends(means.loc["all"])
        yield "mean of rejects", *_ends(means.loc["rejected"])
        yield "mean.compare", *_ends(fit.mean(by="channel").compare("shop", "web"))
        values = fit.evaluate({"new": policy}, payoff=book.payoff)
        yield "value", *_ends(values.summary().loc["new"])
        yield "gain", *_ends(values.summary().loc["new"], "gain_")
        yield "swap_set", *_ends(values.swap_set("new").loc["swapped in"])
        band = bo.Strategy(approve=baseline, refer=referred, refer_cost=REFER_COST)
        grouped = fit.evaluate(
            {"new": policy, "band": band}, payoff=book.payoff, baseline=baseline, by="channel"
        )
        web = grouped.summary().xs("web", level="channel")
        yield "gain by group", *_ends(web.loc["new"], "gain_")
        yield "gain of referrals", *_ends(web.loc["band"], "gain_")
        fairness = grouped.disparity("new", reference="shop", bad=book.bad).summary()
        yield "disparity", *_ends(fairness.loc["web"], "good_declined_")
        score = {"higher_is_better": True, "bad": book.bad}
        curve = fit.cutoffs("new_score", payoff=book.payoff, at=[-0.5], **score)
        yield "cutoffs", *_ends(curve.summary().iloc[0], "bad_rate_")
        if book.has("duration"):
            yield "default_curve", *_ends(fit.default_curve(policy).summary().loc[AGE])

    def on_other_rows(self, fit: bo.Fit, truth: dict[str, float], rng: Any) -> Intervals:
        """Yield the intervals whose truth depends on this run's rows, and add that truth."""
        book, whole = BOOKS[self.name], everybody(self.name)
        roles = book.roles
        columns = [*roles["covariates"], *roles.get("shadow", ()), "new_score", "amount"]
        others = whole.iloc[rng.integers(len(whole), size=OTHERS)]
        others = others.loc[riskier(others), [*columns, "gain", "loss"]].reset_index(drop=True)
        ahead = fit.evaluate({"new": policy}, payoff=book.payoff, population=others)
        yield "gain of a population", *_ends(ahead.summary().loc["new"], "gain_")

        batch = whole.iloc[rng.integers(len(whole), size=VOLUME)]
        forecast = fit.evaluate({"new": policy}, payoff=book.payoff).forecast(VOLUME, bad=book.bad)
        truth["forecast"] = (policy(batch) * book.worth(batch)).sum()
        yield "forecast", *_ends(forecast.summary().loc["new"])

        metrics = fit.score_metrics("new_score", higher_is_better=True, bad=book.bad)
        yield from ((k, *_ends(metrics.summary().iloc[0], f"{k}_")) for k in ("auc", "ks"))
        for call, band in (("riskiest band", 0), ("safest band", -1)):
            row = metrics.calibration().iloc[band]
            truth[call] = book.is_bad(whole)[
                whole["new_score"].between(row["lowest"], row["highest"])
            ].mean()
            yield call, *_ends(row, "bad_rate_")

        row = others[others["accounts"] >= 0].iloc[:1]
        alike = (whole["accounts"] >= 0) & (whole["term"] == row["term"].item())
        alike &= whole["channel"] == row["channel"].item()
        distance = np.hypot(*(whole[k][alike] - row[k].item() for k in ("score", "tenure")))
        truth["predict"] = book.outcome(whole)[distance.nsmallest(4000).index].mean()
        yield "predict", *_ends(fit.predict(row).summary().iloc[0])


def _ends(row: pd.Series, prefix: str = "") -> tuple[float, float]:
    return row[f"{prefix}lower"], row[f"{prefix}upper"]


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("conformance", __doc__, arguments) as study:
        runs = {
            name: study.run(name, Conformance(name), 100) for name in BOOKS if study.wants(name)
        }
        means = pd.DataFrame({name: table.mean() for name, table in runs.items()}).round(2)
        is_z = means.index.str.startswith("z ")
        study.publish(means[is_z], "bias")
        return study.publish(means[~is_z])


if __name__ == "__main__":
    main()
