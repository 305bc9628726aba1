"""Instruments: how well underwriters of differing strictness tell of the rejects' mean outcome.

In the simulated books one γ holds for everybody, and the model is told so. On real loans, the
underwriters read a real column that the table lacks, and the doubt is the default. Mroz's wages are
set beside Heckman's two steps. Set `BO_DATA` for those two.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr
from scipy.stats import norm

import bayes_onesided as bo
from case_studies.studies import books, harness

ONE_GAMMA = bo.Priors(instrument_doubt=0)


def _fit(table: pd.DataFrame, draws: int = 100, **roles: Any) -> bo.Fit:
    model = bo.OneSidedModel(table, **roles)
    return model.fit(method="laplace", draws=draws, random_seed=0, progressbar=False)


def _score(fit: bo.Fit, truth: float) -> dict[str, Any]:
    rejects = fit.mean().summary().loc["rejected"]
    selection = fit.selection().summary()
    widths = selection["upper"] - selection["lower"]
    return {
        "covered": rejects["lower"] <= truth <= rejects["upper"],
        "width": rejects["upper"] - rejects["lower"],
        "error": rejects["mean"] - truth,
        "γ's width over the prior's": widths["posterior"] / widths["prior"],
        "used": "instrument" in selection.index,
    }


@dataclass(frozen=True)
class Simulated:
    """A book that so many `underwriters` judged, whose log odds have an SD of `leniency`."""

    underwriters: int
    leniency: float = 0.8

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        book = bo.datasets.simulate_book("underwriter", 6000, **vars(self), random_seed=rng)
        roles = book.roles | {"covariates": ["bureau_score", "debt_to_income"], "boost": False}
        fit = _fit(book.data, **roles, priors=ONE_GAMMA)
        return _score(fit, book.outcomes[~book.data["approved"]].mean())


def real_loans(rng: np.random.Generator) -> dict[str, Any]:
    """Twenty underwriters read two recorded columns, and one that is not recorded."""
    table = books.loans(rng.choice(["taiwan", "club"]))
    table = table.sample(20_000, random_state=rng, ignore_index=True)
    *visible, hidden = rng.permutation(list(table)[:7])[:3].tolist()
    desk, score = rng.integers(20, size=len(table)), books.scorecard(table, [*visible, hidden])
    approved = rng.random(len(table)) < expit(0.8 + 2 * score + rng.normal(0, 0.8, 20)[desk])
    known = table[visible].assign(y=table["repaid"].where(approved), desk=desk)
    fit = _fit(known, outcome="y", covariates=visible, instrument="desk")
    truth = table["repaid"][~approved].mean()
    at_random = fit.mean(estimator="missing_at_random").summary().loc["rejected", "mean"]
    return _score(fit, truth) | {"error at random": at_random - truth}


def heckman_mean(table: pd.DataFrame, covariates: list[str], instrument: str) -> float:
    """Return everybody's mean outcome by Heckman's two steps: a probit, then least squares.

    E[y | x, seen] = x·β + b·φ(w·c)/Φ(w·c),    w = (x, instrument)
    """
    x = np.c_[np.ones(len(table)), books.standardised(table[covariates])]
    w, seen = np.c_[x, table[instrument]], table["y"].notna().to_numpy()
    index = w @ minimize(lambda c: -log_ndtr((2 * seen - 1) * (w @ c)).sum(), 0 * w[0]).x
    mills = np.exp(norm.logpdf(index) - log_ndtr(index))
    coef = np.linalg.lstsq(np.c_[x, mills][seen], table["y"][seen])[0]
    return float(x.mean(axis=0) @ coef[:-1])


def mroz(resamples: int) -> pd.DataFrame:
    """Return all 753 women's mean log wage, with young children as the instrument."""
    table = pd.read_csv(Path(os.environ["BO_DATA"]) / "mroz87.csv")
    table = table.assign(y=np.log(table["wage"].where(table["lfp"] == 1)))
    covariates = ["educ", "exper", "age", "nwifeinc", "kids618"]
    rows = {}
    for name, priors in {"default doubt": None, "no doubt": ONE_GAMMA}.items():
        fit = _fit(
            table, 1000, outcome="y", covariates=covariates, instrument="kids5", priors=priors
        )
        rows[name] = fit.mean().summary().loc["all", ["mean", "lower", "upper"]].tolist()
    table, rng = table.assign(exper2=table["exper"] ** 2), np.random.default_rng(0)
    samples = (table.sample(frac=1, replace=True, random_state=rng) for _ in range(resamples))
    estimate, *again = (
        heckman_mean(sample, [*covariates, "exper2"], "kids5") for sample in (table, *samples)
    )
    rows["Heckman's two steps"] = [estimate, *np.quantile(again, [0.05, 0.95])]
    rows["the workers alone"] = [table["y"].mean(), np.nan, np.nan]
    return pd.DataFrame.from_dict(rows, "index", columns=["mean", "lower", "upper"]).round(3)


SCENARIOS = {
    "5 underwriters": (Simulated(5), 150),
    "300 underwriters": (Simulated(300), 600),
    "equal strictness": (Simulated(20, 0.0), 40),
    "real loans": (real_loans, 24),
}


def summarise(runs: pd.DataFrame) -> dict[str, Any]:
    figures = {"runs": len(runs), "coverage": harness.mean(runs["covered"], 2)}
    figures |= {name: f"{runs[name].median():.3f}" for name in runs if "width" in name}
    figures |= {f"RMS {name}": harness.rmse(runs[name]) for name in runs if "error" in name}
    return figures | {"bias": harness.mean(runs["error"]), "used": runs["used"].mean()}


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("instruments", __doc__, arguments) as study:
        has_data = "BO_DATA" in os.environ
        if study.wants("Mroz") and has_data:
            study.publish(mroz(5 if study.chosen.quick else 300), "mroz")
        rows = {
            name: summarise(study.run(name, trial, runs))
            for name, (trial, runs) in SCENARIOS.items()
            if study.wants(name) and (has_data or trial is not real_loans)
        }
        return study.publish(pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
