"""Short ways to fit the reference environments."""

import numpy as np

from bayes_onesided.improve import (
    ActionProxies,
    GreyBox,
    ImprovementModel,
    ObservationProxies,
    WhiteBox,
)

WHITE = WhiteBox("incumbent_view")
RATIO = WhiteBox("incumbent_view", method="ratio")
GREY = GreyBox("propensity")
SOLVERS = ("game", "generative", "two_stage")


def readings(solver="game", **options):
    return ObservationProxies("reading", **{"n_states": 2, "solver": solver, **options})


def actions(solver="game"):
    return ActionProxies(n_states=2, solver=solver)


def model(steps, setting=GREY, **options):
    defaults = {"action": "action", "reward": "reward", "observed": "reading"}
    defaults |= {"episode": "episode", "time": "time"}
    if "count" in steps.columns:
        defaults["weights"] = "count"
    return ImprovementModel(steps, setting=setting, **defaults | options)


def fitted(steps, setting=GREY, *, draws=50, **options):
    return model(steps, setting, **options).fit(draws=draws, random_seed=1)


def mean(result, name="q"):
    return result.idata.posterior[name].mean(("chain", "draw")).to_numpy()


def coin(heads):
    heads = np.asarray(heads, dtype=float)
    return np.stack([1 - heads, heads], axis=-1)
