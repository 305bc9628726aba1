"""Two hard LendingClub cases: is the user warned, and does any remedy work?

In `club-policy` the shadow leaks. In `club-return` the equation for γ has two roots.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import preliz as pz

import bayes_onesided as bo
from case_studies.studies import real_tables
from case_studies.studies.harness import mean, study

RUNS, ROWS, DRAWS = 12, 4000, 100
CAUSES = {"club-policy": "may leak", "club-return": "root"}
MORE_COVARIATES = ["funded_amnt", "credit_history_months", "pub_rec_bankruptcies"]


def fitted(data: pd.DataFrame, rng: np.random.Generator, draws: int, **roles: Any) -> bo.Fit:
    model = bo.OneSidedModel(data, **roles)
    return model.fit(method="laplace", draws=draws, random_seed=rng, progressbar=False)


def scored(name: str, draws: Any, truth: float, **warned: bool) -> dict[str, Any]:
    lower, middle, upper = np.quantile(draws, [0.05, 0.5, 0.95])
    figures = {"truth": truth, "lower": lower, "median": middle, "upper": upper, **warned}
    return {f"{name}|{key}": value for key, value in figures.items()}


def told(ask: Any, case: str) -> tuple[Any, dict[str, bool]]:
    """Return an answer, whether it came with a warning, and whether that named the cause."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        answer = ask()
    messages = [str(w.message) for w in caught if w.category is bo.ReliabilityWarning]
    return answer, {"warned": bool(messages), "named": any(CAUSES[case] in m for m in messages)}


def club_return(rng: np.random.Generator, quick: bool) -> dict[str, Any]:
    simulation, truth = real_tables.resample("club-return", ROWS, rng)
    families = {
        "as it is": None,
        "varying scale": bo.families.Gaussian(varying_scale=True),
        "binned": bo.families.Binned(),
    }

    def pick(draws: Any) -> Any:
        return draws["value"].sel(policy="rule")

    record: dict[str, Any] = {}
    for name, family in list(families.items())[: 1 if quick else None]:
        fit = fitted(
            simulation.data, rng, 10 if quick else DRAWS, **simulation.roles, family=family
        )
        values, warned = told(partial(fit.evaluate, simulation.policies), "club-return")
        record |= scored(name, pick(values.idata["posterior"]), truth, **warned)
    return record


def club_policy(rng: np.random.Generator, quick: bool) -> dict[str, Any]:
    table, roles, truth = real_tables.club_policy()
    changes: dict[str, dict[str, Any]] = {
        "as it is": {},
        "more covariates": {"covariates": roles["covariates"] + MORE_COVARIATES},
        **{
            f"leak ~ N(0, {sd})": {"priors": bo.Priors(leak=pz.Normal(0, sd))} for sd in (0.1, 0.25)
        },
        "as a bound": {"identify": "bound"},
        "no shadow": {"covariates": roles["covariates"] + roles["shadow"], "shadow": []},
    }

    def pick(draws: Any) -> Any:
        return draws["mean"].sel(applicants="rejected")

    record: dict[str, Any] = {}
    for name, change in list(changes.items())[: 1 if quick else None]:
        fit = fitted(table, rng, 10 if quick else DRAWS, **roles | change)
        means, warned = told(fit.mean, "club-policy")
        record |= scored(name, pick(means.idata["posterior"]), truth, **warned)
    return record


def summarise(runs: pd.DataFrame) -> dict[str, dict[str, Any]]:
    rows = {}
    for name in dict.fromkeys(column.split("|")[0] for column in runs):
        part = runs.filter(like=f"{name}|").rename(columns=lambda column: column.split("|")[1])
        covered = part["truth"].between(part["lower"], part["upper"])
        shares = {"covered": covered} | {
            key: part[key] for key in ("warned", "named") if key in part
        }
        if "named" in part:
            shares["covered or named"] = covered | part["named"]
        rows[name] = {
            "runs": len(part),
            **part[["truth", "median", "lower", "upper"]].median().round(3),
            **{key: mean(x, 2) if len(x) > 1 else str(x.item()) for key, x in shares.items()},
        }
    return rows


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    if not real_tables.available():
        raise SystemExit("Set BO_DATA to the folder that holds the LendingClub table.")
    with study("club-cases", __doc__, arguments) as running:
        rows = {}
        for case, trial, runs in (
            ("club-policy", club_policy, 1),
            ("club-return", club_return, RUNS),
        ):
            if running.wants(case):
                found = running.run(case, partial(trial, quick=running.chosen.quick), runs)
                rows |= {(case, name): row for name, row in summarise(found).items()}
        return running.publish(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
