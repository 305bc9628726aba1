"""How often each check fires: on sound data, and on data built to break it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import preliz as pz
from numpy.random import Generator
from scipy.special import expit

import bayes_onesided as bo
from case_studies.studies.harness import mean, study

FIRED = ("warn", "fail")

type Made = tuple[pd.DataFrame, Mapping[str, Any]]


def named(name: str, n: int, rng: Generator, **changes: float) -> Made:
    simulation = bo.datasets.simulate(name, n, random_seed=rng, **changes)
    return simulation.data, simulation.roles


def two_shadows(n: int, rng: Generator, leak: float = 0.0) -> Made:
    """`strong` with the shadow's effect shared by `z` and `w`, of which `w` may leak."""
    a, b, z, w, noise = rng.standard_normal((5, n))
    y = 0.6 * a - 0.5 * b + 0.6 * z + 0.6 * w + noise
    return hidden(y, 0.6 + 0.4 * a + 0.6 * y + leak * w, rng, {"a": a, "b": b}, {"z": z, "w": w})


def hard_cut_off(n: int, rng: Generator) -> Made:
    """`strong`, except that nobody with `a` below −1 is approved."""
    data, roles = named("strong", n, rng)
    approved = data["approved"] & (data["a"] > -1)
    return data.assign(approved=approved, y=data["y"].where(approved)), roles


def two_roots(n: int, rng: Generator, widening: float = 0.3, leak: float = 0.0) -> Made:
    """The shadow raises the outcome's mean and its spread, as an interest rate does a return."""
    a, z, noise = rng.standard_normal((3, n))
    y = 0.3 * a + 0.4 * np.sign(z) + (0.95 + widening * np.sign(z)) * noise
    return hidden(y, 0.8 + 0.4 * a + 0.8 * y + leak * np.sign(z), rng, {"a": a}, {"z": z})


def steep(n: int, rng: Generator) -> Made:
    """`strong` with approval so steep in `a` that a few of the approved stand in for many."""
    a, b, z, noise = rng.standard_normal((4, n))
    y = 0.6 * a - 0.5 * b + 0.8 * z + noise
    return hidden(y, 2.5 * a + 0.6 * y, rng, {"a": a, "b": b}, {"z": z})


def hidden(y: Any, logit: Any, rng: Generator, covariates: dict, shadows: dict) -> Made:
    approved = rng.random(len(y)) < expit(logit)
    data = pd.DataFrame({**covariates, **shadows, "approved": approved})
    roles = {"outcome": "y", "approved": "approved", "covariates": [*covariates]}
    return data.assign(y=np.where(approved, y, np.nan)), roles | {"shadow": [*shadows]}


@dataclass(frozen=True)
class Scenario:
    """`breaks` are the checks that should fire; none, if the data are sound."""

    make: Callable[[int, Generator], Made]
    breaks: tuple[str, ...] = ()
    n: int = 2000
    priors: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=lambda: {"method": "laplace"})

    def fit(self, rng: Generator, draws: int = 100) -> bo.Fit:
        data, roles = self.make(self.n, rng)
        model = bo.OneSidedModel(
            data, **roles | {"identify": "shadow"}, priors=bo.Priors(**self.priors)
        )
        return model.fit(**self.settings, draws=draws, random_seed=rng, progressbar=False)

    def __call__(self, rng: Generator) -> dict[str, Any]:
        fit = self.fit(rng)
        verdicts = fit.diagnose()["verdict"]
        caught = fit._examiner.doubts("debiased")
        scores = fit._posterior.spec.selection_prior.to_standard_normal(
            fit._posterior.draws.selection[:, 0]
        )
        return {**verdicts, "warned": bool(caught), "shift": scores.mean(), "spread": scores.std()}


SCENARIOS = {
    "strong": Scenario(partial(named, "strong")),
    "binary": Scenario(partial(named, "binary")),
    "case2": Scenario(partial(named, "case2")),
    "two shadows": Scenario(two_shadows),
    "irrelevant shadow": Scenario(partial(named, "none"), ("shadow relevance", "prior")),
    "one of two leaks": Scenario(partial(two_shadows, leak=0.5), ("shadow assumption",)),
    "hard cut-off": Scenario(hard_cut_off, ("overlap",)),
    "wrong family": Scenario(partial(named, "profit"), ("outcome fit",)),
    "missing product": Scenario(partial(named, "curved"), ("outcome fit",)),
    "wrong family, many rows": Scenario(partial(named, "profit"), ("estimator gap",), n=8000),
    "two roots": Scenario(two_roots, ("one root",), n=4000),
    "no root": Scenario(partial(two_roots, leak=0.4), ("one root",)),
    "only shadow leaks": Scenario(partial(named, "binary", leak=0.6), ("plausibility",)),
    "prior of the wrong sign": Scenario(
        partial(named, "strong"), ("prior",), priors={"selection": pz.Normal(-0.6, 0.3)}
    ),
    "steep approval": Scenario(steep, ("weights",)),
    "no warm-up": Scenario(
        partial(named, "strong"), ("sampler",), n=500, settings={"method": "nuts", "tune": 10}
    ),
}


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with study("checks", __doc__, arguments) as running:
        rows = {}
        for name, scenario in SCENARIOS.items():
            if running.wants(name):
                runs = running.run(name, scenario, 50)
                fired = runs.drop(columns=["warned", "shift", "spread"]).isin(FIRED)
                rows[name] = {
                    "runs": len(runs),
                    **fired.mean().round(2),
                    "warned": round(runs["warned"].mean(), 2),
                    "γ's shift": mean(runs["shift"].abs(), 2),
                    "γ's spread": mean(runs["spread"], 2),
                }
        return running.publish(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
