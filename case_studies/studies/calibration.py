"""Simulation-based calibration of the Bernoulli and Gaussian models, by NUTS and the fast path.

Parameters are drawn from the priors and a table from the model. If the posterior is computed
correctly, the rank of each true quantity among its posterior draws is uniform.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import bayes_onesided as bo
from bayes_onesided.inference import sampling
from bayes_onesided.inference.posterior import Run
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.spec import Specification
from case_studies.studies import harness

SCENARIOS = {"Bernoulli": "binary", "Gaussian": "strong"}
SETTINGS = [("nuts", 200, 200), ("laplace", 200, 300), ("laplace", 2000, 300)]  # rows, runs
DRAWS = 99
_FEWEST = 10


@cache
def template(family: str, rows: int) -> Specification:
    """Return the default model of one table, whose columns, centres and units then stay fixed.

    The default prior on γ is scaled by the outcomes, so it is fixed too.
    """
    simulation = bo.datasets.simulate(SCENARIOS[family], rows, random_seed=0)
    spec = bo.OneSidedModel(simulation.data, **simulation.roles)._spec
    return spec.with_priors(bo.Priors(selection=spec.selection_prior))


def simulate(spec: Specification, rng: np.random.Generator) -> tuple[Draws, Specification]:
    """Draw parameters and a table, until the table is one that somebody might analyse.

    Discarding by the table alone leaves the ranks uniform.
    """
    while True:
        scales = np.abs(rng.normal(0, spec.priors.smooth_scale, (1, len(spec.parameters.smooths))))
        coef = rng.normal(0, spec.parameters.prior.standard_deviations(scales))
        truth = Draws(coef, scales, spec.selection_priors.value(rng.standard_normal((1, 1))))
        # A sound shadow has no coefficients of its own in approval: they follow from γ.
        blind = replace(spec.rows, shadow=0 * spec.rows.shadow)
        people, anchor = (spec.likelihood.at(coef, rows) for rows in (spec.rows, blind))
        logit = anchor.logit + anchor.law.log_mgf(-truth.selection)
        approved = rng.random(len(blind)) < expit(logit - people.law.log_mgf(-truth.selection))[0]
        outcome = np.where(approved, people.law.sample(rng)[0], np.nan)
        kinds = [~approved, *([outcome == 0, outcome == 1] if spec.table.levels else [approved])]
        if min(kind.sum() for kind in kinds) >= _FEWEST:
            course = spec.table.funnel._replace(booked=approved, seen=approved)
            table = replace(spec.table, approved=approved, outcome=outcome, funnel=course)
            return truth, replace(spec, table=table)


def quantities(spec: Specification, draws: Draws) -> dict[str, np.ndarray]:
    """Return what is ranked, with an entry for each draw."""
    coef = dict(zip(spec.parameters.labels, draws.coef.T, strict=True))
    outcome = spec.calibration.predictors[0].name
    rejected = spec.rows[~spec.table.approved]
    means = spec.likelihood.at(draws.coef, rejected).law.tilted_mean(-draws.selection)
    return {
        "γ": draws.selection[:, 0],
        "mean of the rejected": means.mean(axis=1),
        "shadow's slope": coef[f"{outcome}: z"],
        "a smooth's scale": draws.scales[:, 0],
    } | ({} if spec.table.levels else {"σ": coef["sigma: intercept"]})


@dataclass(frozen=True)
class Trial:
    family: str
    method: str
    rows: int

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        truth, spec = simulate(template(self.family, self.rows), rng)
        settings = {"cores": 1} if self.method == "nuts" else {}
        seed = int(rng.integers(2**32))
        run = Run(method=self.method, chains=2, seed=seed, settings=settings, progressbar=False)
        try:
            found = sampling.sample(spec, run, 300 if self.method == "nuts" else 50)
        except bo.DataError:  # The table has too few outcomes for the model's terms.
            return self(rng)
        some = found.draws[rng.choice(len(found.draws), DRAWS, replace=False)]
        true, drawn = quantities(spec, truth), quantities(spec, some)
        ranks = {name: (drawn[name] < true[name]).sum() for name in true}
        return ranks | {"warned": bool(found.run.problems)}


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each quantity. Ranks 5 to 94 of 0 to 99 are the 90% interval."""
    ranks, quiet = runs.drop(columns="warned"), ~runs["warned"]
    inside = (ranks >= 5) & (ranks < 95)
    return pd.DataFrame(
        {
            "warned": harness.mean(runs["warned"], 2),
            "coverage": inside.apply(harness.mean, digits=2),
            "coverage if not warned": inside[quiet].apply(harness.mean, digits=2),
            "mean rank": (ranks / DRAWS).apply(harness.mean, digits=2),
            "p of uniform ranks": ranks.apply(
                lambda rank: stats.chisquare(np.bincount(rank // 10, minlength=10)).pvalue
            ).round(3),
        }
    )


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("calibration", __doc__, arguments) as study:
        tables = {}
        for family in SCENARIOS:
            for method, rows, runs in SETTINGS:
                if study.wants(name := f"{family}, {method}, {rows} rows"):
                    tables[name] = summarise(study.run(name, Trial(family, method, rows), runs))
        return study.publish(pd.concat(tables, names=["scenario", "quantity"]))


if __name__ == "__main__":
    main()
