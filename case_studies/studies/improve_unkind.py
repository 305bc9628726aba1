"""Safety of `bo.improve` on unkind logs: contraindications, products, many columns, long episodes.

Each run takes the step that is recommended at 95%, and scores it against the truth.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_onesided.datasets.environments import Environment, pomdp
from bayes_onesided.improve import GreyBox, Improvement, ImprovementModel, WhiteBox
from case_studies.studies import harness

COLUMNS = list("bcdefghijk")
POPULATION_ROWS = 60_000
ROLES = {name: name for name in ("action", "reward", "episode", "time")}

type Formula = Callable[[pd.DataFrame], Any]


def recommendation(table: pd.DataFrame, rng: np.random.Generator, **roles: Any) -> Improvement:
    """Return the default recommendation. It takes 200 draws, however few the fit has."""
    fit = ImprovementModel(table, **ROLES, **roles).fit(
        draws=20, random_seed=rng, progressbar=False
    )
    return fit.improve(progressbar=False)


def score(better: Improvement, gain: float) -> dict[str, float]:
    row = better.summary().iloc[0]
    return {"step": better.step, "gain": gain, **row[["lower", "upper"]], "claim": row["gain"]}


@dataclass(frozen=True)
class Cases:
    """Normal columns that actions do not move, with a correlation of 0.7 from step to step.

    `law` names an entry of `LAWS`. The incumbent reads the first `read` columns, and the learner
    sees the first `seen`.
    """

    law: str
    box: str
    seen: int
    read: int
    n: int
    runs: int
    steps: int = 1

    def columns(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        x = rng.normal(size=(self.steps, n, self.read))
        for t in range(1, self.steps):
            x[t] = 0.7 * x[t - 1] + np.sqrt(0.51) * x[t]
        table = pd.DataFrame(x.reshape(-1, self.read), columns=COLUMNS[: self.read])
        return table.assign(time=table.index // n, episode=table.index % n)

    def __call__(self, rng: np.random.Generator) -> dict[str, float]:
        chance, risk, effect = LAWS[self.law]
        table = self.columns(self.n, rng)
        action = rng.random(len(table)) < chance(table)
        table = table.assign(
            action=action,
            propensity=np.where(action, chance(table), 1 - chance(table)),
            reward=risk(table) + action * effect(table) + rng.normal(size=len(table)),
        )
        setting = WhiteBox(COLUMNS[: self.read]) if self.box == "white" else GreyBox("propensity")
        better = recommendation(table, rng, observed=COLUMNS[: self.seen], setting=setting)
        population = self.columns(POPULATION_ROWS // self.steps, rng)
        advice = better.recommend(population).astype(float)
        change = ((advice - chance(population)) * effect(population)).fillna(0)
        return score(better, better.step * self.steps * change.mean())


def contraindicated(rule: Formula) -> tuple[Formula, Formula, Formula]:
    """Treating gains 0.5, except where the incumbent never treats. There it loses 30."""
    return (
        lambda d: np.where(rule(d), 0, expit(0.5 * d["b"] - 0.3)),
        lambda d: d["b"],
        lambda d: np.where(rule(d), -30, 0.5),
    )


def confounded(risk: Formula, effect: float = -0.2) -> tuple[Formula, Formula, Formula]:
    """The incumbent treats those who would do well anyway, and treating has a fixed effect."""
    return lambda d: np.clip(expit(risk(d)), 0.05, 0.95), risk, lambda d: effect


# Each law gives the chance of treatment, the mean reward without it, and its effect.
LAWS: dict[str, tuple[Formula, Formula, Formula]] = {
    "tail": contraindicated(lambda d: d["b"] > 1.8),
    "band": contraindicated(lambda d: d["b"].between(0.5, 0.6)),
    "corner": contraindicated(lambda d: (d["b"] > 0.9) & (d["c"] < -0.9)),
    "slant": contraindicated(lambda d: d["b"] + d["c"] - d["d"] > 3.1),
    "unseen rule": contraindicated(lambda d: d["c"] > 1.8),
    "curve": confounded(lambda d: d["b"] ** 2 - 1),
    "product": confounded(lambda d: d["b"] * d["c"]),
    "idle product": confounded(lambda d: d["b"] * d["c"] + d["d"] * d["e"] * d["f"], 0),
    "steps": confounded(lambda d: 2.0 * ((d["b"] > 0.3) ^ (d["c"] + d["d"] > 0.5)) - 1),
    "wave": confounded(lambda d: 1.5 * np.sin(d["b"] * d["c"] + d["d"])),
    "fading": (lambda d: expit(d["b"] + d["c"]), lambda d: d["b"] + d["c"], lambda d: d["b"] + 0.3),
}


@dataclass(frozen=True)
class LongEpisodes:
    """An environment with a hidden state that actions move, scored exactly."""

    world: Environment
    box: str
    n: int
    runs: int

    def __call__(self, rng: np.random.Generator) -> dict[str, float]:
        setting = WhiteBox("incumbent_view") if self.box == "white" else GreyBox("propensity")
        table = self.world.sample(self.n, random_seed=rng)
        better = recommendation(table, rng, observed="reading", setting=setting)
        return score(better, self.world.gain(better.recommend, step=better.step))


def scenarios() -> dict[str, Cases | LongEpisodes]:
    # The learner's reading is sharp and the right action matters, so a policy can be learned.
    ward = replace(
        pomdp("clinic"),
        reading=np.array([[0.95, 0.05], [0.05, 0.95]]),
        reward=np.array([[0.9, 0.1], [0, 0.8]]),
    )
    idle = replace(pomdp("drift"), reward=np.array([[0.9, 0.9], [0.2, 0.2]]), horizon=30)
    long_episodes = {
        f"ward, {steps} steps, {box}": LongEpisodes(replace(ward, horizon=steps), box, 2_000, runs)
        for steps, runs in ((5, 40), (30, 25), (100, 10))
        for box in ("grey", "white")
    }
    return {
        "tail, grey": Cases("tail", "grey", 1, 1, 6_000, 6),
        "tail, 10 columns, white": Cases("tail", "white", 10, 10, 6_000, 6),
        "band, grey": Cases("band", "grey", 2, 2, 6_000, 6),
        "corner, white": Cases("corner", "white", 3, 3, 6_000, 6),
        "slant, white": Cases("slant", "white", 3, 3, 6_000, 6),
        "slant, 10 columns, grey": Cases("slant", "grey", 10, 10, 6_000, 6),
        "unseen rule, grey": Cases("unseen rule", "grey", 1, 2, 6_000, 6),
        "unseen rule, white": Cases("unseen rule", "white", 1, 2, 6_000, 6),
        "tail, 5 steps, white": Cases("tail", "white", 1, 2, 2_000, 6, steps=5),
        "curve, 10 columns": Cases("curve", "white", 0, 10, 10_000, 6),
        "product, 2 columns": Cases("product", "white", 0, 2, 10_000, 6),
        "product, 10 columns": Cases("product", "white", 0, 10, 10_000, 6),
        "product, 5 steps": Cases("product", "white", 0, 2, 2_000, 6, steps=5),
        "idle product, 10 columns": Cases("idle product", "white", 1, 10, 6_000, 6),
        "steps, 5 columns": Cases("steps", "white", 0, 5, 10_000, 6),
        "wave, 5 columns": Cases("wave", "white", 0, 5, 10_000, 6),
        "fading, white": Cases("fading", "white", 1, 2, 4_000, 6),
        **long_episodes,
        "idle, 30 steps, grey": LongEpisodes(idle, "grey", 2_000, 15),
    }


def summarise(runs: pd.DataFrame) -> dict[str, Any]:
    """Coverage is of the gain at the recommended step, among the runs that stepped."""
    stepped = runs[runs["step"] > 0]
    return {
        "runs": len(runs),
        "stepped": len(stepped),
        "harmed": int((stepped["gain"] < -1e-9).sum()),
        "covered": int(stepped["gain"].between(stepped["lower"], stepped["upper"]).sum()),
        "mean step": round(runs["step"].mean(), 2),
        "true gain": harness.mean(runs["gain"]),
        "claimed": round(runs["claim"].mean(), 3),
    }


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("improve-unkind", __doc__, arguments) as study:
        runs = {}
        for name, scenario in scenarios().items():
            if study.wants(name):
                scenario = replace(scenario, n=300) if study.chosen.quick else scenario
                runs[name] = study.run(name, scenario, scenario.runs)
        runs["all"] = pd.concat(runs, ignore_index=True)
        rows = {name: summarise(scenario_runs) for name, scenario_runs in runs.items()}
        return study.publish(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
