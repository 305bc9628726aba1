"""Coverage and safety of `bo.improve`, on problems whose answers are known."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm

from bayes_onesided.datasets.environments import Environment, pomdp
from bayes_onesided.improve import (
    ActionProxies,
    GreyBox,
    ImprovementModel,
    ObservationProxies,
    WhiteBox,
    proxy_effect,
)
from case_studies.studies import harness

DRAWS = 200
TAILS = [0.05, 0.95]


def coverage(name: str, draws: np.ndarray, truth: Any) -> dict[str, float]:
    """Count the identified entries, and those whose 90% interval holds the truth."""
    lower, upper = np.quantile(draws, TAILS, axis=0)
    known = np.isfinite(lower)
    return {
        f"{name}_entries": int(known.sum()),
        f"{name}_covered": int(((lower <= truth) & (truth <= upper)).sum()),
        f"{name}_width": float(np.median((upper - lower)[known])) if known.any() else np.nan,
    }


@dataclass(frozen=True)
class Episodes:
    """Fit a log from an environment, take the recommended step, and score both exactly."""

    world: Environment
    setting: Any
    n: int
    runs: int
    features: str | None = None
    method: str | None = None

    @cached_property
    def targets(self) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
        """Every time and reading; those at which Q is scored; and their true Q."""
        truth = part = self.world.truth
        if truth.sizes["reading"] > 2:
            part = truth.sel(reading=[-1, 0, 1], method="nearest")
        everywhere, scored = (own["v"].to_dataframe().reset_index() for own in (truth, part))
        return everywhere, scored, part["q"].to_numpy().reshape(len(scored), -1)

    def __call__(self, rng: np.random.Generator) -> dict[str, float]:
        world = self.world
        fit = ImprovementModel(
            world.sample(self.n, random_seed=rng),
            action="action",
            reward="reward",
            observed="reading",
            episode="episode",
            time="time",
            setting=self.setting,
            features=self.features,
        ).fit(draws=DRAWS, random_seed=rng, progressbar=False)
        everywhere, scored, truth = self.targets
        record = coverage("q", fit.predict(scored).posterior["q"].to_numpy()[0], truth)

        better = fit.improve(method=self.method, progressbar=False)
        candidate = replace(better, step=1.0).recommend(everywhere).to_numpy(float, na_value=np.nan)
        slope = world.gain(candidate, step=1e-6) / 1e-6
        if abs(slope) > 1e-7:
            record |= coverage("slope", better.idata.posterior["slope"].to_numpy().T, slope)
        gain = world.gain(candidate, step=better.step)
        if abs(gain) > 1e-12 and better.summary().index[0] == "walk":
            chosen = better.idata.posterior["gain"].sel(step=better.step).to_numpy().T
            record |= coverage("gain", chosen, gain)
        return record | {"step": better.step, "gain": round(gain, 12)}


@dataclass(frozen=True)
class Proxies:
    """A normal confounder with normal proxies, where the action adds 1 + x to the outcome."""

    solver: str
    n: int
    runs: int
    features: str | None = None

    def __call__(self, rng: np.random.Generator) -> dict[str, float]:
        hidden, x, *noise = rng.normal(size=(5, self.n))
        action = rng.random(self.n) < 0.1 + 0.8 * expit(2 * hidden)
        table = pd.DataFrame(
            {
                "x": x,
                "z": hidden + noise[0],
                "w": hidden + 0.5 * x + noise[1],
                "action": action,
                "y": action * (1 + x) + 2 * hidden + 0.5 * noise[2],
            }
        )
        found = proxy_effect(
            table,
            **{role: role for role in ("action", "x", "z", "w")},
            outcome="y",
            solver=self.solver,
            features=self.features,
            draws=DRAWS,
            random_seed=rng,
            progressbar=False,
        )
        effect, row = found.idata.posterior["effect"].to_numpy()[0, :, 1:], found.summary().iloc[-1]
        return coverage("q", effect, 1) | {"error": row["mean"] - 1, "naive": row["naive"] - 1}


@dataclass(frozen=True)
class Interaction:
    """The action does nothing, and the incumbent reads a product of two columns."""

    n: int
    runs: int

    def __call__(self, rng: np.random.Generator) -> dict[str, float]:
        u, v, noise = rng.normal(size=(3, self.n))
        action = rng.random(self.n) < 0.05 + 0.9 * expit(u + v + 0.5 * u * v)
        table = pd.DataFrame({"u": u, "v": v, "action": action, "reward": 0.5 * noise - u - v})
        fit = ImprovementModel(
            table.assign(reading=rng.integers(4, size=self.n)),
            action="action",
            reward="reward",
            observed="reading",
            setting=WhiteBox(["u", "v"]),
        ).fit(draws=DRAWS, random_seed=rng, progressbar=False)
        record = coverage("q", fit.idata.posterior["q"].to_numpy()[0], 0)
        return record | {"step": fit.improve(progressbar=False).step}


type Scenario = Episodes | Proxies | Interaction


def scenarios() -> dict[str, Scenario]:
    cancer, clinic, drift = pomdp("cancer"), pomdp("clinic"), pomdp("drift")
    smooth = pomdp("clinic", continuous=True)
    score = np.linspace(-4, 4, 400)
    law, treats = norm.pdf(score, [[-1], [1]]), 0.1 + 0.8 * expit(1.5 * score)
    scored = replace(
        smooth,
        view=law / law.sum(axis=1, keepdims=True),
        incumbent=np.column_stack([1 - treats, treats]),
    )
    idle = replace(drift, reward=np.array([[0.9, 0.9], [0.2, 0.2]]))
    white, grey = WhiteBox("incumbent_view"), GreyBox("propensity")
    readings, actions = ObservationProxies("reading", n_states=2), ActionProxies(n_states=2)
    return {
        "cancer, white": Episodes(cancer, white, 2_000, 150),
        "cancer, grey": Episodes(cancer, grey, 2_000, 150),
        "clinic, white": Episodes(clinic, white, 4_000, 150),
        "clinic, grey": Episodes(clinic, grey, 4_000, 150),
        "clinic, grey, bound": Episodes(clinic, grey, 4_000, 50, method="bound"),
        "clinic, readings, small": Episodes(clinic, readings, 2_000, 150),
        "clinic, readings": Episodes(clinic, readings, 20_000, 150),
        "drift, actions, small": Episodes(drift, actions, 2_000, 600),
        "drift, actions": Episodes(drift, actions, 20_000, 150),
        "idle, white": Episodes(idle, white, 2_000, 150),
        "idle, grey": Episodes(idle, grey, 2_000, 150),
        "idle, white, wrong incumbent": Interaction(3_000, 20),
        "continuous reading, grey": Episodes(smooth, grey, 2_000, 60),
        "continuous reading, readings": Episodes(smooth, readings, 5_000, 12),
        "continuous reading, grey, learned": Episodes(smooth, grey, 2_000, 15, "learned"),
        "continuous views, white": Episodes(scored, white, 2_000, 40),
        "continuous views, ratio": Episodes(scored, replace(white, method="ratio"), 1_000, 8),
        "normal proxies, game": Proxies("game", 2_000, 80),
        "normal proxies, generative": Proxies("generative", 2_000, 320),
        "normal proxies, two_stage": Proxies("two_stage", 2_000, 80),
        "normal proxies, two_stage, learned": Proxies("two_stage", 2_000, 12, "learned"),
    }


def summarise(scenario: Scenario, runs: pd.DataFrame) -> dict[str, Any]:
    """Give each figure with its Monte Carlo standard error; runs are the independent units."""
    row: dict[str, Any] = {"n": scenario.n, "runs": len(runs)}
    for name in ("q", "slope", "gain"):
        if f"{name}_entries" in runs and (total := runs[f"{name}_entries"].sum()):
            share = runs[f"{name}_covered"].sum() / total
            spread = runs[f"{name}_covered"] - share * runs[f"{name}_entries"]
            row[f"{name} covered"] = f"{share:.3f} ± {np.sqrt((spread**2).sum()) / total:.3f}"
    row["runs identified"] = int((runs["q_entries"] > 0).sum())
    row["width"] = round(runs["q_width"].median(), 3)
    if isinstance(scenario, Proxies):
        error = runs["error"]
        return row | {
            "bias": f"{error.mean():.3f} ± {error.sem():.3f}",
            "naive bias": round(runs["naive"].mean(), 2),
        }
    stepped = runs["step"] > 0
    if isinstance(scenario, Interaction):
        return row | {"stepped": int(stepped.sum()), "no gain": int(stepped.sum())}
    world = scenario.world
    return row | {
        "stepped": int(stepped.sum()),
        "no gain": int((stepped & (runs["gain"] < 1e-12)).sum()),
        "mean gain": f"{runs['gain'].mean():.2g} ± {runs['gain'].sem():.1g}",
        "naive gain": round(world.gain(world.truth["naive_policy"]), 3),
    }


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("improve", __doc__, arguments) as study:
        rows = {}
        for name, scenario in scenarios().items():
            if study.wants(name):
                scenario = replace(scenario, n=300) if study.chosen.quick else scenario
                rows[name] = summarise(scenario, study.run(name, scenario, scenario.runs))
        return study.publish(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
