"""The proxy settings of `bo.improve` on continuous and unkind logs that meet their assumptions.

A hidden state is ill or well, and actions do not move it. The incumbent sees it through noise, and
also reads the covariates. The learner sees the covariates and a reading that the incumbent ignores.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_onesided.improve import ActionProxies, ImprovementModel, ObservationProxies
from case_studies.studies import harness

POPULATION_EPISODES = 40_000
ROLES = {name: name for name in ("action", "reward", "episode", "time")}


@dataclass(frozen=True)
class Ward:
    """`law` names what is unkind about the log, and `covariates` counts its normal columns."""

    proxies: str
    law: str
    covariates: int
    n: int
    runs: int
    features: str | None = None

    @property
    def steps(self) -> int:
        return 2 if self.proxies == "readings" else 3

    def sample(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        """Return a log, with each row's hidden `chance` and `effect` of treatment."""
        x = rng.normal(size=(max(2, self.covariates), n))
        b, c = x[:2] * (np.arange(2) < self.covariates)[:, None]
        risk = b * c if self.law == "product" else b
        ill, tables = rng.random(n) < expit(0.5 * risk), []
        for time in range(self.steps):
            reading = 2 * ill - 1 + rng.normal(size=n) + 0.3 * b
            if self.law == "skewed":
                reading = np.exp(1.5 * reading)
            if self.law == "scrambled":
                reading = rng.choice([-1, 1], n) * (reading + 5)
            chance = 0.1 + 0.8 * expit(3 * ill - 1.5 + 0.7 * risk)
            effect = np.where(ill, 1.0, -0.4) + 0.5 * b
            if self.law == "modified":
                # The covariate reverses how the state sways both the incumbent and the reward.
                chance = 0.1 + 0.8 * expit((3 * ill - 1.5) * np.tanh(b + 1))
                effect = 0.3 + (2 * ill - 1) * b
            if self.law == "contraindicated":
                chance, effect = np.where(b > 1.8, 0, chance), np.where(b > 1.8, -30, effect)
            action = rng.random(n) < chance
            reward = risk - 1.5 * ill + action * effect + 0.5 * rng.normal(size=n)
            columns = {f"x{i}": x[i] for i in range(self.covariates)}
            hidden = {"chance": chance, "effect": effect}
            logged = {"reading": reading, "action": action, "reward": reward}
            tables.append(pd.DataFrame(columns | hidden | logged).assign(time=time))
            ill = ill ^ (rng.random(n) < 0.05)
        return pd.concat(tables).rename_axis("episode").reset_index()

    def __call__(self, rng: np.random.Generator) -> dict[str, float]:
        observed = [f"x{i}" for i in range(self.covariates)]
        setting: Any = ActionProxies(n_states=2)
        if self.proxies == "readings":
            setting, observed = ObservationProxies("reading", n_states=2), [*observed, "reading"]
        fit = ImprovementModel(
            self.sample(self.n, rng),
            **ROLES,
            observed=observed,
            setting=setting,
            features=self.features,
        ).fit(draws=100, random_seed=rng, progressbar=False)
        better = fit.improve(progressbar=False)
        population = self.sample(POPULATION_EPISODES, rng).query("time == 1")
        advice = replace(better, step=1.0).recommend(population).astype(float)
        slope = ((advice - population["chance"]) * population["effect"]).fillna(0).mean()
        average = fit.idata.posterior["average_q"].sel(time=1).to_numpy()[0]
        return {
            "step": better.step,
            "true slope": slope,
            **_score("slope", better.idata.posterior["slope"].to_numpy()[0], slope),
            **_score("effect", average[:, 1] - average[:, 0], population["effect"].mean()),
        }


def _score(name: str, draws: np.ndarray, truth: float) -> dict[str, float]:
    lower, median, upper = np.quantile(draws, [0.05, 0.5, 0.95])
    covered = float(lower <= truth <= upper) if upper > lower else np.nan
    return {
        f"{name} covered": covered,
        f"{name} error": median - truth,
        f"{name} width": upper - lower,
    }


def scenarios() -> dict[str, Ward]:
    laws = {"plain": 1, "skewed": 1, "contraindicated": 1, "modified": 3, "product": 10}
    table = {
        f"{proxies}, {law}": Ward(proxies, law, covariates, 6_000, 4)
        for proxies in ("readings", "actions")
        for law, covariates in laws.items()
        if (proxies, law) != ("actions", "skewed")
    }
    table["readings, scrambled, learned"] = Ward("readings", "scrambled", 1, 6_000, 4, "learned")
    return table


def summarise(runs: pd.DataFrame) -> dict[str, Any]:
    stepped = runs["step"] > 0
    row = {
        "runs": len(runs),
        "stepped": int(stepped.sum()),
        "harmed": int((stepped & (runs["true slope"] < 0)).sum()),
        "true slope": round(runs["true slope"].mean(), 3),
    }
    for name in ("slope", "effect"):
        covered = runs[f"{name} covered"].dropna()
        row[f"{name} covered"] = f"{covered.sum():.0f} of {len(covered)}"
        row[f"{name} error"] = harness.mean(runs[f"{name} error"])
    return row


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("improve-proxies", __doc__, arguments) as study:
        rows = {}
        for name, scenario in scenarios().items():
            if study.wants(name):
                scenario = replace(scenario, n=300) if study.chosen.quick else scenario
                rows[name] = summarise(study.run(name, scenario, scenario.runs))
        return study.publish(pd.DataFrame.from_dict(rows, orient="index"))


if __name__ == "__main__":
    main()
