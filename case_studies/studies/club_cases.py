"""Two LendingClub cases that fool the method: is the user warned, and does any remedy work?

In `club-policy` the shadow leaks. In `club-return` the score for γ has two roots. Two of the
remedies are not in the package. "Both roots" weights each γ by its prior and by how near zero
the score is there. "More moments" does the same with all the functions that the test of the
shadow assumption uses.
"""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import preliz as pz
from bayes_onesided.influence.root import solve_at
from scipy.interpolate import PchipInterpolator

import bayes_onesided as bo
from bayes_onesided.diagnostics.assumption import balanced_functions
from bayes_onesided.diagnostics.moments import imbalance
from bayes_onesided.specification.beliefs import Belief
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


def misfits(fit: bo.Fit, grid: np.ndarray) -> dict[str, np.ndarray]:
    """Return the squared imbalance at each γ: of the score alone, and summed over more moments."""
    influence, squares = fit._influence, []
    centre = influence.centre
    for selection in grid:
        root = solve_at(centre.likelihood, centre.rows, centre.draws, influence.prior, selection)
        tile, fixed = root.tile, replace(influence.prior, selection=Belief.of(selection))
        functions = [tile.direction[0], *balanced_functions(fit._posterior.spec, tile).values()]
        # Make the functions uncorrelated, so that their squared imbalances add up.
        scale = np.sqrt(tile.share[0] * (1 - tile.approval_probability[0])) + 1e-9
        basis = np.linalg.qr((np.vstack([tile.rows.approval, *functions]) * scale).T)[0]
        squares.append(imbalance(root, fixed, basis.T[-len(functions) :] / scale, 0.0) ** 2)
    return {"both roots": np.array(squares)[:, 0], "more moments": np.nansum(squares, axis=1)}


def mixed(fit: bo.Fit, pick: Any, rng: np.random.Generator, **question: Any) -> dict[str, Any]:
    """Return draws of a value with γ drawn by its misfit, from a curve over the prior's range."""
    prior = fit._posterior.spec.selection
    coarse, grid, fine = (prior.value(np.linspace(-2.5, 2.5, count)) for count in (13, 41, 2001))
    curve = pick(bo.sensitivity.selection(fit, grid=coarse, **question).idata["posterior"])
    lines = PchipInterpolator(coarse, curve.to_numpy().reshape(-1, len(coarse)), axis=1)
    found = {}
    for name, squares in misfits(fit, grid).items():
        known = np.isfinite(squares)
        log_mass = (
            prior.log_density(fine) - PchipInterpolator(grid[known], squares[known])(fine) / 2
        )
        mass = np.exp(log_mass - log_mass.max())
        found[name] = lines(rng.choice(fine, 200, p=mass / mass.sum()))
    return found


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
        if family is None:
            for remedy, draws in mixed(fit, pick, rng, policies=simulation.policies).items():
                record |= scored(remedy, draws, truth)
    return record


def club_policy(rng: np.random.Generator, quick: bool) -> dict[str, Any]:
    table, roles, truth = real_tables.club_policy()
    changes: dict[str, dict[str, Any]] = {
        "as it is": {},
        "more covariates": {"covariates": roles["covariates"] + MORE_COVARIATES},
        **{
            f"leak ~ N(0, {sd})": {"priors": bo.Priors(leak=pz.Normal(0, sd))} for sd in (0.1, 0.25)
        },
        "no shadow": {"covariates": roles["covariates"] + roles["shadow"], "shadow": []},
    }

    def pick(draws: Any) -> Any:
        return draws["mean"].sel(applicants="rejected")

    record: dict[str, Any] = {}
    for name, change in list(changes.items())[: 1 if quick else None]:
        fit = fitted(table, rng, 10 if quick else DRAWS, **roles | change)
        means, warned = told(fit.mean, "club-policy")
        record |= scored(name, pick(means.idata["posterior"]), truth, **warned)
        if not (change or quick):
            record |= scored("more moments", mixed(fit, pick, rng)["more moments"], truth)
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
