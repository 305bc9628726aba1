"""Intervals, and caps on the bad rate, in books with few defaults.

Applicants have two standard normal columns, and an officer who knows something of the outcome.
3% of them would default, and a lottery approves one reject in five.
"""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_onesided as bo
from case_studies.studies import harness

ROWS, CELL, CAPS = 2000, 0.2, (0.005, 0.01, 0.02)
PAYOFF = {1: 0.05, 0: -1.0}
BAND = 0.5  # The policy adds the rejects whose score is over this.


def applicants(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    a, b = rng.standard_normal((2, rows))
    score = 1.1 * a + 0.6 * b
    repaid = rng.random(rows) < expit(4.2 + score)
    approved = rng.random(rows) < expit(-0.3 + 0.9 * a + repaid)
    return pd.DataFrame(
        {"a": a, "b": b, "score": score, "repaid": 1 * repaid, "approved": approved}
    )


@cache
def everybody() -> pd.DataFrame:
    return applicants(2_000_000, np.random.default_rng(0))


def looser(table: pd.DataFrame) -> pd.Series:
    return table["approved"] | (table["score"] > BAND)


def few_defaults(rng: np.random.Generator) -> dict[str, Any]:
    table, whole = applicants(ROWS, rng), everybody()
    cell = ~table["approved"] & (rng.random(ROWS) < CELL)
    known = table.assign(cell=cell, repaid=table["repaid"].where(table["approved"] | cell))
    roles = {"covariates": ["a", "b"], "test_cell": "cell", "test_chance": CELL}
    fit = bo.OneSidedModel(known, outcome="repaid", approved="approved", **roles).fit(
        method="laplace", draws=200, random_seed=rng, progressbar=False
    )
    gain = fit.evaluate({"looser": looser}, payoff=PAYOFF).summary().loc["looser"]
    swapped = looser(whole) & ~whole["approved"]
    truth = (swapped * np.where(whole["repaid"], PAYOFF[1], PAYOFF[0])).mean()
    record = {
        "none in the band": table["repaid"][cell & looser(table)].all(),
        "gain covered": gain["gain_lower"] <= truth <= gain["gain_upper"],
    }
    curve = fit.cutoffs("score", higher_is_better=True, payoff={1: 0.3, 0: -1.0})
    for cap in CAPS:
        try:
            cutoff = curve.best(max_bad_rate=cap, probability=0.9).cutoff
            record[f"broke {cap}"] = 1 - whole["repaid"][whole["score"] >= cutoff].mean() > cap
        except ValueError:
            record[f"broke {cap}"] = np.nan
    return record


def thin_slice(rng: np.random.Generator) -> dict[str, Any]:
    """Value a slice of the approvals, fixed beforehand, in which 1.5 defaults are expected."""
    table, whole = applicants(ROWS, rng), everybody()
    table["ticket"], approved = rng.random(ROWS), whole[whole["approved"]]
    share = 1.5 / (ROWS * whole["approved"].mean() * (1 - approved["repaid"].mean()))
    known = table.assign(repaid=table["repaid"].where(table["approved"]))
    fit = bo.OneSidedModel(known, outcome="repaid", approved="approved", covariates=["a", "b"]).fit(
        method="laplace", draws=200, random_seed=rng, progressbar=False
    )
    policies = {
        "slice": lambda d: d["approved"] & (d["ticket"] < share),
        "the rest": lambda d: d["approved"] & (d["ticket"] >= share),
    }
    values = fit.evaluate(policies, payoff=PAYOFF)
    value, gain = values.summary().loc["slice"], values.compare("status quo", "the rest")
    truth = share * whole["approved"].mean() * approved["repaid"].map(PAYOFF).mean()
    return {
        k: row["lower"] <= truth <= row["upper"] for k, row in (("value", value), ("gain", gain))
    }


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("rare", __doc__, arguments) as study:
        runs = study.run("few defaults", few_defaults, 200)
        shares = {
            "the gain is covered": runs["gain covered"],
            "and with no default in the band's cell": runs["gain covered"][
                runs["none in the band"]
            ],
        } | {f"a cap of {cap:.1%} that passed is broken": runs[f"broke {cap}"] for cap in CAPS}
        slices = study.run("thin slice", thin_slice, 400)
        shares |= {f"a thin slice's {k} is covered": slices[k] for k in ("value", "gain")}
        rows = {k: {"books": v.count(), "share": harness.mean(v, 2)} for k, v in shares.items()}
        return study.publish(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
