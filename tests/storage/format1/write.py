"""How the files beside this one were made. Only commit 34ebfb7 may run it.

Each fit comes with what that commit said of it, so later releases can be held to the same.
"""

import json
import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import preliz as pz

import bayes_onesided as bo

HERE, ROWS = Path(__file__).parent, 150
CASES = runpy.run_path(HERE.parents[1] / "families" / "cases.py")["CASES"]
ROLES = {"outcome": "y", "approved": "approved", "covariates": ["a"], "shadow": ["z"]}


def book(family="bernoulli"):
    table = CASES[family].population(ROWS, seed=0).drop(columns="gain")
    return table.assign(y=table["y"].where(table["approved"]))


def cycle(*values):
    return np.resize(np.array(values, dtype=object), ROWS)


def models():
    for name, case in CASES.items():
        yield name.replace(" ", "-"), book(name), {"family": case.family}, case.payoff
    coded = {1: 0.2, 0: -1.0}
    priors = bo.Priors(selection=pz.Gamma(2, 2), leak=pz.Normal(0, 0.1), smooth_scale=0.3)
    yield "leak", book(), {"priors": priors}, coded
    yield "fixed", book(), {"priors": bo.Priors(selection=1, leak=0.2, leaking_shadow="z")}, coded
    yield "weights", book().assign(w=cycle(1, 2, 5).astype(int)), {"weights": "w"}, coded
    yield "clusters", book().assign(c=np.minimum(np.arange(ROWS), 30)), {"cluster": "c"}, coded
    formulas = {
        "covariates": ["a", "size", "branch"],
        "outcome_formula": "s(a) + log(size) * z + I(z**2) + pool(branch)",
        "approval_formula": "a + C(branch)",
        "identify": "formula",
    }
    table = book("gaussian").assign(size=np.arange(1.0, ROWS + 1), branch=cycle("n", "s", "e"))
    yield "formulas", table.assign(a=table["a"].mask(table.index % 9 == 0)), formulas, None
    yield "nuts", book(), {}, coded
    text = {
        "day": cycle("2020-01-05", "2020-02-11", "2021-03-09"),
        "limit": cycle("1k", "5k", "10k", "5k"),
        "advice": cycle("accept", "decline", "accept", "accept", "decline"),
        "town": cycle("Orl\u00e9ans", "Orle\u0301ans", "Lyon", "Lyon", "Lyon", None, "Lyon"),
    }
    yield "text", book().assign(**text), {"covariates": ["a", *text]}, coded
    table = book()
    table = table.assign(
        grade=cycle("AAA", "Aaa", " aaa", "B", "b"),
        approved=np.where(table["approved"], cycle("Yes", "Y ", "APPROVED"), cycle("no", "N")),
        y=np.where(table["y"].isna(), None, np.where(table["y"] == 1, cycle("No", "NO"), "yes")),
    ).reindex(range(ROWS + 2))
    yield "labels", table, {"covariates": ["a", "grade"], "event": "no"}, coded


def main():
    warnings.simplefilter("ignore")
    said = {}
    for name, table, options, payoff in models():
        method = "nuts" if name == "nuts" else "laplace"
        fit = bo.OneSidedModel(table, **ROLES | options).fit(
            method=method, draws=20, random_seed=1, progressbar=False
        )
        fit.save(HERE / f"{name}.nc")
        past = fit.evaluate(1, payoff=payoff).summary().loc["status quo"]
        said[name] = {
            "posterior": {k: v.mean().item() for k, v in fit.idata["posterior"].items()},
            "log_prior": {k: v.mean().item() for k, v in fit.idata["log_prior"].items()},
            "log_likelihood": fit.idata["log_likelihood"]["row"][0, 0, :20].data.tolist(),
            "priors": repr(fit.priors),
            "payoff": payoff and list(payoff.items()),
            "status quo": past["missing_at_random"],
        }
        if name in ("text", "labels"):
            rows = table.dropna(how="all")
            gain = np.where(rows["town"].isin(["Orl\u00e9ans"]) if name == "text" else False, 3, 0)
            gain = gain + 2.0 * (rows.get("advice", rows.get("grade")).isin(["decline", "B", "b"]))
            policy = fit.learn(payoff={1: gain - 1, 0: gain - 1}, draws=0)
            (HERE / f"{name}-policy.json").write_text(policy.to_json() + "\n")
            shown = rows[options["covariates"]].head(35)
            said[name]["rows"] = json.loads(shown.to_json(orient="columns"))
            said[name]["decisions"] = policy(pd.DataFrame(said[name]["rows"])).tolist()
    (HERE / "said.json").write_text(json.dumps(said) + "\n")


if __name__ == "__main__":
    main()
