"""The posterior's draws are what the answers are made of."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")


def with_draws(fit, **changes):
    return bo.Fit(replace(fit._posterior, draws=replace(fit._posterior.draws, **changes)))


def rejected(fit, estimator):
    return fit.mean(estimator=estimator).summary().loc["rejected"]


@pytest.mark.parametrize("estimator", ["debiased", "eif", "plugin"])
def test_the_draws_of_selection_reach_every_estimator(estimator, loan_fit):
    drawn, before = loan_fit._posterior.draws.selection, rejected(loan_fit, estimator)
    higher = rejected(with_draws(loan_fit, selection=drawn + 1), estimator)
    still = rejected(with_draws(loan_fit, selection=0 * drawn + drawn.mean()), estimator)
    assert higher["mean"] < before["mean"] - 0.08
    assert still["sd"] < 0.7 * before["sd"]


def test_the_spread_of_the_coefficients_reaches_the_imputed_outcomes(quick_fit):
    world = bo.datasets.simulate("binary", 1500, random_seed=0)
    roles = world.roles | {"priors": bo.Priors(selection=1), "boost": False}
    fit = quick_fit(world.data, **roles)
    coef = fit._posterior.draws.coef
    still, wide = (
        with_draws(fit, coef=coef.mean(axis=0) + times * (coef - coef.mean(axis=0)))
        .mean(by=world.data.a < -1.2, estimator="plugin")
        .summary()
        .loc[("rejected", True), "sd"]
        for times in (0, 1)
    )
    assert wide > 1.5 * still


def test_eta_is_the_approval_model_of_the_paper(quick_fit):
    rng, n = np.random.default_rng(0), 20_000
    a, z = rng.normal(size=(2, n))
    y = 1 + 0.5 * a + z + rng.normal(size=n)
    table = {
        "a": 3 + 2 * a,
        "z": z,
        "y": np.where(rng.logistic(size=n) < 0.2 + 0.6 * a + 0.5 * y, y, np.nan),
    }
    formulas = {"outcome_formula": "a + z", "approval_formula": "a", "identify": "formula"}
    fit = quick_fit(pd.DataFrame(table), outcome="y", covariates=["a"], shadow=["z"], **formulas)
    draws = fit.idata["posterior"]
    slope = draws["eta"].sel(eta_term="a")
    assert abs(slope.mean() - 0.3) < 3 * slope.std() < 0.05
    assert abs(draws["selection"].mean() - 0.5) < 3 * draws["selection"].std() < 0.1
