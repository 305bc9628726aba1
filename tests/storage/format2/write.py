"""How the files beside this one were made. Only commit 9d70f5a may run `main`.

Each fit comes with what that commit said of it, so later releases can be held to the same.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import preliz as pz

import bayes_onesided as bo

HERE, DRAWS = Path(__file__).parent, 100
MATRICES = "covariates", "shadow", "approval"
PAYOFF = {1: 0.25, 0: -1.0}


def loans(process, rows=500, **options):
    book = bo.datasets.simulate_book(process, rows, random_seed=0, **options)
    unused = ["income", "debt_to_income", "amount", "age_band", "profit_if_repaid"]
    table = book.data.drop(columns=[*unused, "profit_if_default"])
    return table, book.roles | {"covariates": ["bureau_score", "home"]}


def with_exceptions(rows=900):
    """Return a book behind a cut-off at 650 that was overridden one time in eight."""
    book = bo.datasets.simulate_book("underwriter", rows, shadow=True, random_seed=0)
    table = book.data[["bureau_score", "new_score", "home", "phone_tenure"]]
    approved = (table["bureau_score"] >= 650) != (np.random.default_rng(0).random(rows) < 0.125)
    return table.assign(approved=approved, repaid=book.outcomes.where(approved))


def models():
    yield "zones", *loans("zones", 800, test_chance=0.15)
    yield "young", *loans("zones", 800, test_chance=0.15, take_up=0.8, young=0.2)
    table, roles = loans("underwriter", shadow=True)
    yield "learned", table, roles | {"boost": True}
    yield "step", with_exceptions(), roles | {"boost": True}
    yield "bound", table, roles | {"identify": "bound"}
    yield "nuts", table, roles
    yield "added", table, roles
    formulas = {
        "outcome_formula": "bureau_score + home + log(phone_tenure)",
        "approval_formula": "bureau_score",
    }
    yield "formula", table, roles | formulas | {"identify": "formula"}
    stated = {"home[own]": pz.Normal(1, 0.2), "approval_coef[bureau_score]": pz.Normal(0.01, 0.002)}
    yield "stated", table, roles | {"priors": bo.Priors(coefficients=stated)}
    coarse = table.assign(
        bureau_score=table["bureau_score"] // 50 * 50,
        new_score=table["new_score"] // 50 * 50,
        phone_tenure=table["phone_tenure"] > 4,
    )
    counted = coarse.value_counts(dropna=False, sort=False).rename("n").reset_index()
    yield "counts", counted.query("n > 0"), roles | {"counts": "n"}
    trial = bo.datasets.simulate_trial(300, random_seed=0)
    priors = bo.Priors(selection={"treated": pz.Normal(0.2, 0.1)})
    yield "groups", trial.data, trial.roles | {"priors": priors}


def fitted(name, model):
    if name == "added":
        import pymc as pm

        with model.pymc_model as graph:
            pm.Normal("audit", graph["selection"], 0.2, observed=2.0)
            pm.Deterministic("odds_ratio", pm.math.exp(graph["selection"]))
            trace = pm.sample(DRAWS, tune=400, chains=2, cores=1, random_seed=1, progressbar=False)
        return bo.Fit.from_idata(model, trace, random_seed=1)
    options = {"method": "nuts", "tune": 400} if name == "nuts" else {"method": "laplace"}
    return model.fit(draws=DRAWS, random_seed=1, progressbar=False, **options)


def answers(fit, rows):
    """Return each answer's summary, with its rows' labels as text. `rows` are to be predicted."""
    if "new_score" in rows:
        values = fit.evaluate({"new": lambda d: d["new_score"] >= 650}, payoff=PAYOFF)
    else:
        values = fit.evaluate({"treated": lambda d: d["arm"] == "treated"})
    found = {
        "values": values,
        "mean": fit.mean(),
        "selection": fit.selection(),
        "predictions": fit.predict(rows),
    }
    tables = {name: result.summary() for name, result in found.items()}
    return {name: t.set_axis(list(map(str, t.index))) for name, t in tables.items()}


def main():
    warnings.simplefilter("ignore")
    said = {}
    for name, table, options in models():
        fit = fitted(name, bo.OneSidedModel(table, **options))
        fit.save(HERE / f"{name}.nc")
        rows = json.loads(table.head(6).reset_index(drop=True).to_json(orient="columns"))
        spec, summaries = fit._posterior.spec, answers(fit, pd.DataFrame(rows))
        features = spec.features(pd.DataFrame(rows))
        said[name] = {
            "posterior": {k: v.mean().item() for k, v in fit.idata["posterior"].items()},
            "options": {
                "roles": vars(spec.table.roles),
                "identify": spec.identify,
                "wording": spec.wording,
                "family": spec.family.name,
                "boost": spec.learned.boost.setting,
                "method": fit._posterior.method,
            },
            "priors": repr(fit.priors),
            "applicants": len(spec.table),
            "learned": spec.learned.names,
            "rows": rows,
            "columns": {name: getattr(features, name).tolist() for name in MATRICES},
            "answers": {k: t.select_dtypes("number").to_dict() for k, t in summaries.items()},
        }
        if name == "zones":
            policy = fit.learn(payoff=PAYOFF, features=["new_score", "home"], draws=0)
            (HERE / "zones-policy.json").write_text(policy.to_json() + "\n")
            shown = json.loads(table[["new_score", "home"]].head(60).to_json(orient="columns"))
            said[name]["policy"] = {
                "rows": shown,
                "decisions": policy(pd.DataFrame(shown)).tolist(),
            }
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in said.items())
    (HERE / "said.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
