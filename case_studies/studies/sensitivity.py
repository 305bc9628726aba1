"""Do reweighted draws match refits, and does the leak's curve pass through the truth?"""

from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import preliz as pz

import bayes_onesided as bo
from case_studies.studies.harness import mean, rmse, study

LEAK = 0.3
# A fitted prior, another near it, and one far off.
PRIORS = {
    "strong": (pz.Normal(0, 0.7), pz.Normal(0.4, 0.15), pz.Normal(-0.5, 0.05)),
    "weakbin": (pz.Normal(0, 2), pz.Normal(0.5, 1.3), pz.Normal(5, 0.2)),
}


def fitted(simulation: Any, rng: np.random.Generator, draws: int, selection: Any = None) -> bo.Fit:
    priors = bo.Priors(selection=selection)
    model = bo.OneSidedModel(simulation.data, **simulation.roles, priors=priors)
    return model.fit(method="laplace", draws=draws, random_seed=rng, progressbar=False)


def reweighting(name: str, rng: np.random.Generator) -> dict[str, Any]:
    """Return differences from a refit in its SDs, for reweighting and for a second refit."""
    simulation, (first, near, far) = bo.datasets.simulate(name, 1000, random_seed=rng), PRIORS[name]
    fit, *refits = (fitted(simulation, rng, 500, prior) for prior in (first, near, near))
    others = {"near": bo.Priors(selection=near), "far": bo.Priors(selection=far)}
    record: dict[str, Any] = {}
    for estimator, wanted in (("plugin", ["near", "far"]), ("debiased", ["near"])):
        chosen = {key: others[key] for key in wanted}
        result = bo.sensitivity.priors(fit, chosen, estimator=estimator).idata
        record |= {key: result["sample_stats"]["how"].sel(prior=key).item() for key in wanted}
        moved = result["posterior"].to_dataset().sel(prior="near")
        direct, again = (
            f.mean(estimator=estimator).idata["posterior"].to_dataset() for f in refits
        )
        for label, var in (("γ", "selection_debiased"), ("mean", "mean")):
            a, b, c = (d.sel(applicants="all")[var] for d in (direct, moved, again))
            for kind, other in (("reweighted", b), ("refit", c)):
                record[f"{estimator} {label}|{kind}"] = float((other.mean() - a.mean()) / a.std())
    return record


@cache
def truth(name: str) -> float:
    simulation = bo.datasets.simulate(name, 10, leak=LEAK, random_seed=0)
    return simulation.true_value(simulation.policies["rule"])


def leaking(name: str, rng: np.random.Generator) -> dict[str, Any]:
    simulation = bo.datasets.simulate(name, 2000, leak=LEAK, random_seed=rng)
    payoff = {1: 1, 0: 0} if name == "binary" else None
    curve = bo.sensitivity.shadow_leak(
        fitted(simulation, rng, 100), grid=[0, LEAK], policies=simulation.policies, payoff=payoff
    )
    record = {}
    for leak, row in curve.summary().xs("rule", level="policy").iterrows():
        record[f"error {leak:g}"] = row["mean"] - truth(name)
        record[f"covered {leak:g}"] = row["lower"] <= truth(name) <= row["upper"]
    return record


def main(arguments: list[str] | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    with study("sensitivity", __doc__, arguments) as running:
        moved, leaks = {}, {}
        for name in PRIORS:
            if running.wants(title := f"reweighting, {name}"):
                runs = running.run(title, partial(reweighting, name), 6)
                used = runs[runs["near"] == "reweighted"]
                for quantity in dict.fromkeys(c.split("|")[0] for c in runs if "|" in c):
                    moved[name, quantity] = {
                        "near: reweighted": f"{len(used)} of {len(runs)}",
                        "far: refitted": f"{(runs['far'] == 'refitted').sum()} of {len(runs)}",
                        "bias": mean(used[f"{quantity}|reweighted"]),
                        "RMS difference": rmse(used[f"{quantity}|reweighted"]),
                        "between refits": rmse(runs[f"{quantity}|refit"]),
                    }
        for name in ("strong", "binary"):
            if running.wants(title := f"leak, {name}"):
                runs = running.run(title, partial(leaking, name), 30)
                for leak in ("0", f"{LEAK:g}"):
                    leaks[name, leak] = {
                        "bias": mean(runs[f"error {leak}"]),
                        "covered": mean(runs[f"covered {leak}"], 2),
                    }
        return (
            running.publish(pd.DataFrame.from_dict(moved, orient="index"), "reweighting"),
            running.publish(pd.DataFrame.from_dict(leaks, orient="index"), "leak"),
        )


if __name__ == "__main__":
    main()
