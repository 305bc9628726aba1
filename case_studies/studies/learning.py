"""Learned policies and strategy curves, where the truth is known.

    python -m case_studies.studies.learning [--quick] [--only TEXT] [--workers N]

`paper` is the learning experiment of Chu, Yang, Lu and Ghosh (2025). `noise` learns from payoffs
under which every policy is worth 0. `curve` checks the strategy curve's bands and caps.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

import bayes_onesided as bo
from bayes_onesided.learning.features import Feature, read_features
from bayes_onesided.learning.learned import LearnedPolicy, LearnedPolicyRecord
from bayes_onesided.learning.learners import ExactTree
from bayes_onesided.learning.recommend import DEFAULT_DEPTH, DEFAULT_MIN_LEAF
from bayes_onesided.learning.tree.axes import TrainingSample
from case_studies.studies.harness import Study, mean, study

FREQUENTIST = ("efficient", "ipw-efficient", "ipw-naive", "dr")
PAPER_FEATURES = ["x1", "x2", "x3"]
CURVE_PAYOFFS = {"binary": {1: 0.5, 0: -1.0}, "strong": None}
CURVE_POINTS = np.arange(-8, 7) / 4
BAD_RATE_CAPS = {"binary": 0.2, "strong": 0.35}


def fitted(simulation: bo.datasets.Simulation, rng: np.random.Generator, **options: Any) -> bo.Fit:
    model = bo.OneSidedModel(simulation.data, **simulation.roles, **options)
    return model.fit(method="laplace", draws=200, chains=2, random_seed=rng, progressbar=False)


def tree_on(
    features: pd.DataFrame, scores: Any, leaf_share: float = DEFAULT_MIN_LEAF
) -> LearnedPolicy:
    """Return the tree that the search behind `Fit.learn` finds for any scores."""
    values = read_features([Feature.of(features[name]) for name in features], features)
    return LearnedPolicy(
        LearnedPolicyRecord(
            ExactTree(DEFAULT_DEPTH, leaf_share)(
                TrainingSample.of(values), np.asarray(scores, float)
            )
        )
    )


def frequentist_scores(simulation: bo.datasets.Simulation, methods: Any = FREQUENTIST) -> dict:
    """Return each row's score for its outcome, by each method whose equation has a root."""
    scores = {}
    for method in methods:
        with suppress(bo.DataError):
            scores[method] = bo.frequentist.estimate(
                simulation.data,
                **simulation.roles,
                policies=1,
                payoff={0: 0, 1: 1} if simulation.outcomes.nunique() == 2 else None,
                method=method,
            ).scores
    return scores


def compare(runs: pd.DataFrame, methods: Any, figure: str, digits: int) -> pd.DataFrame:
    """Summarise the columns "METHOD FIGURE", and their paired differences from the Bayesian's."""
    values = runs.reindex(columns=[f"{m} {figure}" for m in methods]).set_axis(methods, axis=1)
    return pd.DataFrame(
        {
            "runs": values.count(),
            figure: values.apply(mean, digits=digits),
            "sd": values.std().round(digits),
            "Bayesian's lead": values.rsub(values["Bayesian"], axis=0).apply(mean, digits=digits),
        }
    )


@cache
def population(name: str, rows: int = 2**17) -> pd.DataFrame:
    """Return a scenario's evenly spread applicants, with everybody's outcome."""
    return bo.datasets.simulate(name, 10, random_seed=0)._population().head(rows)


@cache
def best_decisions() -> pd.Series:
    people = population("learning")
    return tree_on(people[PAPER_FEATURES], people["y"], 1 / len(people))(people)


def paper(rng: np.random.Generator, *, n: int) -> dict[str, float]:
    case, people = bo.datasets.simulate("learning", n, random_seed=rng), population("learning")
    bayesian = fitted(case, rng).learn(draws=100)
    scores = frequentist_scores(case) | {"all outcomes": case.outcomes}
    trees = {name: tree_on(case.data[PAPER_FEATURES], s) for name, s in scores.items()}
    record = {}
    for name, tree in {"Bayesian": bayesian, **trees}.items():
        decisions = tree(people)
        record[f"{name} value"] = (decisions * people["y"]).mean()
        record[f"{name} correct"] = (decisions == best_decisions()).mean()
    truth, stated = record["Bayesian value"], bayesian.value.summary()
    for row in ("held out", "in sample"):
        record[f"{row} error"] = stated.loc[row, "mean"] - truth
        record[f"{row} covered"] = stated.loc[row, "lower"] <= truth <= stated.loc[row, "upper"]
    regret = (best_decisions() * people["y"]).mean() - truth
    stated = bayesian.regret.summary().iloc[0]
    record["regret error"] = stated["mean"] - regret
    record["regret covered"] = stated["lower"] <= regret <= stated["upper"]
    return record


def noise(rng: np.random.Generator, *, kind: str, n: int) -> dict[str, float]:
    if kind == "random signs":
        fit = fitted(bo.datasets.simulate("strong", n, random_seed=rng), rng)
        payoff = bo.Payoff(slope=rng.choice([-1.0, 1.0], n))
    else:
        gamma, payoff = 0.6 if kind == "known selection" else rng.normal(), None
        table = pd.DataFrame(rng.standard_normal((n, 4)), columns=["a", "b", "z", "y"])
        case = bo.datasets.hide_outcomes(
            table, outcome="y", selection=gamma, intercept=0.6, effects={"a": 0.4}, random_seed=rng
        )
        case = replace(
            case,
            roles={**case.roles, "covariates": ["a", "b"], "shadow": ["z"], "identify": "shadow"},
        )
        priors = bo.Priors(selection=gamma if kind == "known selection" else None)
        fit = fitted(case, rng, priors=priors)
    stated, record = fit.learn(payoff=payoff, draws=0).value.summary(), {}
    for row in ("held out", "in sample"):
        record[f"{row} covered"] = stated.loc[row, "lower"] <= 0 <= stated.loc[row, "upper"]
        record[f"{row} mean"] = stated.loc[row, "mean"]
    return record


@cache
def true_curve(name: str) -> pd.DataFrame:
    people = population(name, 2**20)
    gain = people["y"].map(CURVE_PAYOFFS[name]) if CURVE_PAYOFFS[name] else people["y"]
    approved = (people["z"] >= point for point in CURVE_POINTS)
    rows = [((gain * who).mean(), who.mean(), (gain[who] < 0).mean()) for who in approved]
    return pd.DataFrame(rows, CURVE_POINTS, ["value", "approval_rate", "bad_rate"])


def curve(rng: np.random.Generator, *, name: str, n: int) -> dict[str, float]:
    fit, truth = fitted(bo.datasets.simulate(name, n, random_seed=rng), rng), true_curve(name)
    found = fit.cutoffs("z", higher_is_better=True, payoff=CURVE_PAYOFFS[name], at=CURVE_POINTS)
    table, cap = found.summary(), BAD_RATE_CAPS[name]
    record = {
        f"{figure} covered": true.between(table[f"{figure}_lower"], table[f"{figure}_upper"]).mean()
        for figure, true in truth.items()
    }
    with suppress(ValueError):
        record["cap held"] = truth.loc[found.best(max_bad_rate=cap).cutoff, "bad_rate"] <= cap
    return record


def _means(runs: dict[str, pd.DataFrame], columns: str = "") -> pd.DataFrame:
    rows = {
        k: {"runs": len(v), **v.filter(regex=columns or ".").apply(mean)} for k, v in runs.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def _run(current: Study, trials: dict[str, tuple[Any, int]]) -> dict[str, pd.DataFrame]:
    return {
        name: current.run(name, *trial) for name, trial in trials.items() if current.wants(name)
    }


def main(arguments: list[str] | None = None) -> dict[str, pd.DataFrame]:
    tables = {}
    with study("learning", __doc__, arguments) as current:
        sizes = {300: 2} if current.chosen.quick else {1000: 200, 2000: 200}
        n = min(sizes)
        trials = {f"paper, {size}": (partial(paper, n=size), runs) for size, runs in sizes.items()}
        if runs := _run(current, trials):
            methods = ["Bayesian", *FREQUENTIST, "all outcomes"]
            tables["paper"] = pd.concat(
                {
                    name: compare(found, methods, "value", 3).join(
                        compare(found, methods, "correct", 3)["correct"]
                    )
                    for name, found in runs.items()
                }
            )
            tables["stated"] = _means(runs, "error|covered")
            gain = population("learning")["y"]
            bounds = {
                "everyone": gain,
                "best tree": gain * best_decisions(),
                "no limit": gain.clip(0),
            }
            tables["bounds"] = pd.DataFrame(bounds).mean().round(3).to_frame("value")
        kinds = ("random signs", "known selection", "unknown selection")
        if runs := _run(
            current, {f"noise, {k}": (partial(noise, kind=k, n=n), 200) for k in kinds}
        ):
            tables["noise"] = _means(runs)
        trials = {f"curve, {k}": (partial(curve, name=k, n=2 * n), 150) for k in CURVE_PAYOFFS}
        if runs := _run(current, trials):
            tables["curve"] = _means(runs)
        return {name: current.publish(table, name) for name, table in tables.items()}


if __name__ == "__main__":
    main()
