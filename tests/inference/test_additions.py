"""A term that is added to the PyMC model has one effect, under any name and with any support."""

import numpy as np
import pandas as pd
import preliz as pz
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit

import bayes_onesided as bo
from bayes_onesided.inference import sandwich

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

RNG = np.random.default_rng(0)
X, Z = RNG.normal(size=(2, 600))
GOOD = RNG.random(600) < expit(1 + X + 0.5 * Z)
TABLE = pd.DataFrame(
    {"x": X, "z": Z, "y": np.where(RNG.random(600) < expit(X + GOOD), GOOD, np.nan)}
)
ROLES = {"outcome": "y", "covariates": ["x", "z"], "outcome_formula": "x + z"}
FAST = {"method": "laplace", "draws": 1000, "random_seed": 0, "progressbar": False}


def extended(add, **options):
    model = bo.OneSidedModel(TABLE, **ROLES, **options)
    with model.pymc_model as graph:
        add(graph)
    return model


def window(name, variable, low, high):
    pm.Potential(name, pm.math.switch((variable > low) & (variable < high), 0, -np.inf))


def selection(model):
    return model.fit(**FAST).idata["posterior"]["selection"].to_numpy().ravel()


@pytest.mark.parametrize("name", ["outcome", "approved", "default_hazard"])
def test_a_study_with_limited_support_counts_under_any_name(name):
    drawn = selection(
        extended(lambda g: pm.Gamma(name, mu=g["selection"], sigma=0.3, observed=0.5))
    )
    grid = np.linspace(1e-4, 4, 4000)
    mass = stats.norm(0, 2).pdf(grid) * stats.gamma((grid / 0.3) ** 2, scale=0.09 / grid).pdf(0.5)
    exact = np.interp([0.05, 0.5, 0.95], mass.cumsum() / mass.sum(), grid)
    np.testing.assert_allclose(np.quantile(drawn, [0.05, 0.5, 0.95]), exact, atol=0.02)


@pytest.mark.parametrize(("low", "high"), [(2.01, 2.03), (1.013, 1.016)])
def test_a_narrow_window_is_filled_evenly(low, high):
    drawn = selection(extended(lambda g: window("window", g["selection"], low, high)))
    shares = (np.quantile(drawn, [0.01, 0.5, 0.99]) - low) / (high - low)
    np.testing.assert_allclose(shares, [0.01, 0.5, 0.99], atol=0.04)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda g: window("never", g["selection"], 2, 1), "'never'.*leaves no value"),
        (lambda g: window("steep", g["approval_coef"][1], 3, 4), r"'steep'.*Priors\(coefficients"),
        (lambda g: pm.Normal("eta"), "'eta'.*Give yours another"),
    ],
)
def test_a_term_that_cannot_reach_the_answers_is_refused(add, message):
    with pytest.raises(ValueError, match=message):
        extended(add).fit(**FAST)


def test_with_weights_a_term_is_stretched_as_the_same_prior_is():
    """The draws are those of the normal approximation, which NUTS would be slow to give."""
    weights = np.exp(1.2 * np.random.default_rng(1).normal(size=600))
    model = extended(
        lambda g: pm.Normal("study", g["outcome_coef"][0, 1], 0.03, observed=1.0), weights=weights
    )
    spec, rng = model._spec, np.random.default_rng(0)
    priors = bo.Priors(coefficients={"outcome_coef[log_odds, x]": pz.Normal(1.0, 0.03)})
    stated = bo.OneSidedModel(TABLE, **ROLES, weights=weights, priors=priors).fit(**FAST)._posterior
    plain = bo.OneSidedModel(TABLE, **ROLES, weights=weights).fit(**FAST)._posterior
    added = model._additions().on_coefficients(spec, stated.draws, stated.run)
    coef = sandwich.stretched(plain.regressions, stated.unstretched, rng, added)
    np.testing.assert_allclose(coef.std(axis=0)[:3], stated.draws.coef.std(axis=0)[:3], rtol=0.1)
    assert coef.std(axis=0)[2] > 1.3 * stated.unstretched.std(axis=0)[2]

    def at_most_the_median(_, draw, limit=np.median(plain.unstretched[:, 1])):  # noqa: B008
        return 0.0 if draw[1] <= limit else -np.inf

    allowed = plain.unstretched[[at_most_the_median(0, draw) == 0 for draw in plain.unstretched]]
    bounded = sandwich.stretched(plain.regressions, allowed, rng, at_most_the_median)
    assert all(at_most_the_median(0, draw) == 0 for draw in bounded)
