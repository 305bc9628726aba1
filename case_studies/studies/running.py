"""Loans that are still running, on LendingClub's real loans of 2007 to 2011.

`BO_DATA` names the folder that holds `lendingclub_timing.csv.gz`. The book is cut at four dates,
and read from dates and statuses too. Then loans are drawn with replacement and given ages at
random, as in a book that doubles every two years, to measure coverage and the monitor's alarms.
One scenario is simulated: two channels of equal risk, whose loans default at different ages.
"""

import os
import warnings
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import beta

import bayes_onesided as bo
from bayes_onesided.loans.cash_flows import Contract
from case_studies.studies.harness import mean, rmse, study

TERM, MONTHS, ROWS, VINTAGE = 36, 48, 10_000, 5000
COVARIATES = ["int_rate", "log_income", "inq_last_6mths", "revol_util"]
ROLES = {"outcome": "repaid", "approved": "approved", "covariates": COVARIATES, "boost": False}
RUNNING = {"duration": "duration", "horizon": TERM}
PAYOFF = {1: 0.15, 0: -0.6}
CELL_MONTHS, CELL_CHANCE = 18, 0.2


@cache
def loans() -> pd.DataFrame:
    """Return the 36-month loans. `end` is the age at which each ended, at most its term."""
    table = pd.read_csv(Path(os.environ["BO_DATA"]) / "lendingclub_timing.csv.gz")
    table = table.assign(
        log_income=np.log(table["annual_inc"]),
        month=pd.to_datetime(table["issue_month"]),
        end=table["months"].clip(upper=TERM),
        good=1 - table["charged_off"],
    )
    return table[table["term"] == TERM].dropna(subset=COVARIATES).reset_index(drop=True)


def at_ages(table: pd.DataFrame, age: Any, made: Any) -> pd.DataFrame:
    """Show of the loans that were `made` only what is known at their ages."""
    return table.assign(
        duration=np.minimum(table["end"], age).where(made),
        repaid=table["good"].where(made & (table["end"] <= age)),
        matured=age >= TERM,
    )


def cut_at(year: int) -> pd.DataFrame:
    """Return the book at a year's end. Loans outside the credit policy play the rejects."""
    table = loans()[loans()["month"].dt.year <= year]
    age = 12 * (year - table["month"].dt.year) + 13 - table["month"].dt.month
    approved = table["credit_policy"] == 1
    return at_ages(table.assign(approved=approved), age, approved)


def fitted(table: pd.DataFrame, seed: Any, draws: int = 200, **roles: Any) -> bo.Fit:
    model = bo.OneSidedModel(table, **ROLES, **roles)
    return model.fit(method="laplace", draws=draws, random_seed=seed, progressbar=False)


def snapshots() -> pd.DataFrame:
    rows = {}
    for year in (2012, 2011, 2010, 2009):
        table = cut_at(year)
        truth = 1 - table["good"][table["approved"]].mean()
        ways = {"duration=": RUNNING | {"period": "month"}, "no period=": RUNNING}
        ways |= {"matured=": {"matured": "matured"}} if table["matured"].sum() > 100 else {}
        for name, roles in ways.items():
            fit = fitted(table, 0, 500, **roles)
            found = 1 - fit.mean().summary().loc["approved", ["mean", "upper", "lower"]]
            rows[year, name] = dict(
                zip(("truth", "mean", "lower", "upper"), (truth, *found), strict=True)
            )
            if "duration" in roles:
                check = fit.diagnose().loc["young book"]
                rows[year, name] |= {"extrapolated": check["figure"], "verdict": check["verdict"]}
    return pd.DataFrame.from_dict(rows, orient="index").round(3)


def warehouse() -> pd.DataFrame:
    """Set the whole-month table's bad rate beside that from dates and statuses, cut in mid-month.

    The table dates loans by their month alone. So each also gets a day of the month at random,
    and ends on an anniversary, or on a random day of its last month.
    """
    rng, rows = np.random.default_rng(0), {}
    for year in (2012, 2011, 2010):
        table = cut_at(year)
        last = (table["month"].dt.to_period("M") + table["end"]).dt.to_timestamp()
        day, early = (pd.to_timedelta(rng.integers(0, 28, len(table)), "D") for _ in range(2))
        ways = {
            "months as text": (table["month"].dt.strftime("%b-%Y"), last.dt.strftime("%b-%Y")),
            "anniversaries": (table["month"] + day, last + day),
            "any day": (table["month"] + day, last + day - early),
        }
        status, tables = table["good"].map({1: "Paid", 0: "Charged off"}), {"whole months": table}
        for name, (opened, closed) in ways.items():
            read = bo.follow_up(
                table,
                opened=opened,
                closed=closed,
                status=status,
                bad="Charged off",
                good="Paid",
                as_of=f"{year + 1}-01-15",
            )
            repaid = read["outcome"].map({"good": 1, "bad": 0}).where(table["approved"])
            tables[name] = table.assign(duration=read["duration"], repaid=repaid)
        rows[year] = {
            name: 1
            - fitted(t, 0, 500, period="month", **RUNNING).mean().summary()["mean"]["approved"]
            for name, t in tables.items()
        }
    return pd.DataFrame.from_dict(rows, orient="index").round(4)


def two_timings(rng: np.random.Generator) -> dict[str, Any]:
    """Both channels' loans go bad with chance 0.12, and a third of all loans are mature."""
    rows, term = 6000, 24
    web, bad, approved = (rng.random(rows) < chance for chance in (0.3, 0.12, 0.9))
    laws, age = {True: (1, 5), False: (3, 2)}, rng.integers(1, 35, rows)
    share = np.where(web, rng.beta(*laws[True], rows), rng.beta(*laws[False], rows))
    end = np.ceil(term * np.where(bad, share, rng.exponential(1.4, rows).clip(0, 1)))
    table = pd.DataFrame({"web": web, "x": rng.normal(size=rows), "approved": approved})
    table = table.assign(duration=np.minimum(end, age), repaid=np.where(end <= age, ~bad, np.nan))
    roles = ROLES | RUNNING | {"covariates": ["x", "web"], "horizon": term}
    fit = bo.OneSidedModel(table, **roles).fit(
        method="laplace", draws=200, random_seed=rng, progressbar=False
    )
    curves, months = fit.default_curve(by="web").summary(), np.arange(term + 1)
    values = fit.evaluate(
        {}, payoff=bo.LoanPayoff(1000, 0.2, term, loss_given_default=0.9), by="web"
    )
    if_bad, if_good = Contract(*np.array([1000, 0.2, term, 0.9, 0, 0])).profits(term)
    repaid, record = np.diff(np.r_[1 - np.exp(-months[:-1] / term / 1.4), 1]), {}
    for is_web, name in ((True, "early"), (False, "late")):
        curve = 0.12 * beta.cdf(months / term, *laws[is_web])
        figures = {
            "lifetime rate": (curves.loc[is_web, term], curve[term]),
            "rate at 12": (curves.loc[is_web, 12], curve[12]),
            "profit": (
                values.summary().loc["status quo", is_web],
                0.9 * (np.diff(curve) @ if_bad + 0.88 * repaid @ if_good),
            ),
        }
        for figure, (row, truth) in figures.items():
            record[f"{name} {figure} covers"] = row["lower"] <= truth <= row["upper"]
            record[f"{name} {figure} less the truth"] = row["mean"] - truth
    return record


def payments() -> pd.DataFrame:
    """Set the payoff's total for the approved loans beside what they paid, less what was lent."""
    made = loans()[loans()["credit_policy"] == 1]
    lost, owed = made[made["good"] == 0], made["funded_amnt"] - made["total_rec_prncp"]
    loss = 1 - lost["recoveries"].sum() / owed[lost.index].sum()
    payoff, rows = bo.LoanPayoff("funded_amnt", "int_rate", TERM, loss_given_default=loss), {}
    for year in (2015, 2012, 2011):
        table = cut_at(year)
        values = fitted(table, 0, 500, period="month", **RUNNING).evaluate({}, payoff=payoff)
        profit = values.summary().loc["status quo", ["mean", "lower", "upper"]] * len(table)
        rows[year] = {"truth": made["total_pymnt"].sum(), **(profit + made["funded_amnt"].sum())}
    return (pd.DataFrame.from_dict(rows, orient="index") / 1e6).round(2)


def chance_of_approval(table: pd.DataFrame) -> pd.Series:
    """The underwriter reads the rate, and sees something of the outcome."""
    return expit(-0.3 - 15 * (table["int_rate"] - 0.115) + 1.2 * table["good"])


def drawn(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    table = loans().sample(rows, replace=True, random_state=rng, ignore_index=True)
    growth = 0.5 ** (np.arange(MONTHS) / 24)
    age = 1 + rng.choice(MONTHS, rows, p=growth / growth.sum())
    return table.assign(age=age, month=-age, approved=rng.random(rows) < chance_of_approval(table))


def gain(cell: bool, rng: np.random.Generator) -> dict[str, Any]:
    """With no cell the policy drops the dearest approvals. With one it replaces the underwriter."""
    whole, table, roles = loans(), drawn(ROWS, rng), {}
    policy = {
        False: lambda d: d["approved"] * (d["int_rate"] < 0.13),
        True: lambda d: d["int_rate"] < 0.13,
    }[cell]
    past = chance_of_approval(whole)
    truth = ((policy(whole.assign(approved=past)) - past) * whole["good"].map(PAYOFF)).mean()
    table["chance"] = CELL_CHANCE * (table["age"] <= CELL_MONTHS) * cell
    table["cell"] = ~table["approved"] & (rng.random(ROWS) < table["chance"])
    if cell:
        roles = {"test_cell": "cell", "test_chance": "chance", "period": "month"}
    table, record = at_ages(table, table["age"], table["approved"] | table["cell"]), {}
    for name, way in (("duration=", RUNNING), ("matured=", {"matured": "matured"})):
        values = fitted(table, rng, **roles, **way).evaluate(policy, payoff=PAYOFF)
        row = values.summary().loc["policy"]
        record |= {
            f"{name} covers": row["gain_lower"] <= truth <= row["gain_upper"],
            f"{name} error": row["gain"] - truth,
            f"{name} width": row["gain_upper"] - row["gain_lower"],
        }
    return record


def alarms(rng: np.random.Generator) -> dict[str, Any]:
    """Watch a vintage at twelve months, and then with half its hazard of default added again."""
    table, whole = drawn(ROWS, rng), loans()
    fit = fitted(at_ages(table, table["age"], table["approved"]), rng, period="month", **RUNNING)
    new = drawn(3 * VINTAGE, rng).query("approved")[:VINTAGE].drop(columns="month")
    ages, weight = np.arange(1, 13), chance_of_approval(whole).to_numpy()[:, None]
    end, bad = whole["end"].to_numpy()[:, None], (whole["good"] == 0).to_numpy()[:, None]
    by_grade = (
        pd.DataFrame(weight * x).groupby(whole["grade"]).sum()
        for x in ((end == ages) & bad, end >= ages)
    )
    hazard = next(by_grade) / next(by_grade)
    struck = rng.random((VINTAGE, len(ages))) < 0.5 * hazard.loc[new["grade"]].to_numpy()
    first = np.where(struck.any(axis=1), 1 + struck.argmax(axis=1), np.inf)
    worse = new.assign(
        good=new["good"].where(first > new["end"], 0), end=np.minimum(new["end"], first)
    )
    cases = (
        ("sound", new, None),
        ("sound, by grade", new, "grade"),
        ("half as high again", worse, None),
    )
    return {
        name: fit.monitor(at_ages(vintage, 12, vintage["approved"]), by=by).alarm
        for name, vintage, by in cases
    }


def main(arguments: list[str] | None = None) -> None:
    with study("running", __doc__, arguments) as running:
        with warnings.catch_warnings(action="ignore", category=bo.ReliabilityWarning):
            for name, table in (
                ("snapshots", snapshots),
                ("warehouse", warehouse),
                ("payments", payments),
            ):
                if running.wants(name):
                    running.publish(table(), name)
        for name, cell in (("random ages", False), ("young cell", True)):
            if running.wants(name):
                runs = running.run(name, partial(gain, cell), 200)
                found = {c: (rmse if "error" in c else mean)(runs[c], 4) for c in runs}
                found["duration= bias"] = mean(runs["duration= error"], 4)
                running.publish(pd.Series(found).to_frame(f"{name}, {len(runs)} runs"), name)
        if running.wants("two timings"):
            runs = running.run("two timings", two_timings, 200)
            summary = runs.apply(mean, digits=4).to_frame(f"two timings, {len(runs)} runs")
            running.publish(summary, "two timings")
        if running.wants("alarms"):
            runs = running.run("alarms", alarms, 200)
            running.publish(runs.apply(mean).to_frame(f"alarms, {len(runs)} runs"), "alarms")


if __name__ == "__main__":
    main()
