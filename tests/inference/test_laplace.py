import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import bayes_onesided as bo
from bayes_onesided.regression.surface import Surface
from bayes_onesided.specification.likelihood import Draws


def test_the_gradient_and_curvature_match_finite_differences():
    world = bo.datasets.simulate("binary", 200, random_seed=0)
    surface = Surface(bo.OneSidedModel(world.data, **world.roles)._spec, None)
    point = np.random.default_rng(0).normal(0, 0.2, len(surface.spec.parameters.group) + 2)
    local = surface.expand(point)
    for i, step in enumerate(1e-5 * np.eye(len(point))):
        up, down = surface.expand(point + step), surface.expand(point - step)
        assert (up.value - down.value) / 2e-5 == pytest.approx(local.gradient[i], abs=1e-5)
        np.testing.assert_allclose(
            (down.gradient - up.gradient) / 2e-5, local.curvature[i], atol=1e-5
        )


def test_a_skewed_posterior_of_selection_matches_brute_force(quick_fit):
    rng, n = np.random.default_rng(0), 600
    z = rng.random(n) < 0.5
    y = rng.random(n) < expit(-1.5 + 1.2 * z)
    table = pd.DataFrame({"z": z, "y": np.where(rng.random(n) < expit(0.3 + y), y, np.nan)})
    fit = quick_fit(table, 2000, outcome="y", shadow="z")
    spec = fit._posterior.spec
    cells, counts = np.unique(
        table.astype(float).fillna(2), axis=0, return_index=True, return_counts=True
    )[1:]
    middle = fit._posterior.draws.coef.mean(axis=0)
    grid = np.meshgrid(*(m + np.linspace(-1.2, 1.2, 41) for m in middle), indexing="ij")
    coef, gammas = np.stack(grid, axis=-1).reshape(-1, 3), np.linspace(-6, 9, 61)
    log_mass = []
    for gamma in gammas:
        draws = Draws(coef, None, np.full(len(coef), gamma), np.zeros(len(coef)))
        terms = spec.likelihood.row_terms(draws, spec.rows[cells]) @ counts
        log_mass.append(np.logaddexp.reduce(terms - (coef**2).sum(axis=1) / 12.5) - gamma**2 / 8)
    mass, levels = softmax(log_mass), [0.05, 0.25, 0.5, 0.75, 0.95]
    exact = np.interp(levels, mass.cumsum() - mass / 2, gammas)
    drawn = fit.idata.posterior.selection
    np.testing.assert_allclose(drawn.quantile(levels), exact, atol=0.08 * float(drawn.std()))


def test_sigma_allows_for_degrees_of_freedom(quick_fit):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(200, 20))).add_prefix("x")
    y = (x.x0 + rng.normal(size=200)).where(x.index % 2 == 0)
    formulas = {"outcome_formula": " + ".join(x), "approval_formula": "1"}
    priors = bo.Priors(selection=0)
    fit = quick_fit(
        x.assign(y=y), 1000, outcome="y", covariates=x.columns, priors=priors, **formulas
    )
    squares = np.linalg.lstsq(x[::2].assign(one=1), y[::2])[1].item()
    assert fit.idata.posterior.sigma.mean() == pytest.approx(np.sqrt(squares / 79), rel=0.03)


def test_it_asks_for_nuts_when_the_posterior_is_far_from_normal():
    world = bo.datasets.simulate("binary", 60, random_seed=0)
    table = world.data.assign(y=(world.data.z > 0).where(world.data.approved))
    model = bo.OneSidedModel(table, **world.roles, priors=bo.Priors(coefficient_scale=20))
    with pytest.warns(bo.ReliabilityWarning, match="method='nuts'"):
        model.fit(method="laplace", random_seed=0)


def test_wrong_options_are_refused(loans, loan_roles):
    model = bo.OneSidedModel(loans, **loan_roles)
    with pytest.raises(ValueError, match="'nuts' or 'laplace'"):
        model.fit(method="advi")
    with pytest.raises(TypeError, match="no sampler settings; got tune"):
        model.fit(method="laplace", tune=10)
