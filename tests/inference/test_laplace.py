import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import bayes_onesided as bo
from bayes_onesided.inference import laplace, sampling
from bayes_onesided.nuisance.regressions import outcome_log_likelihood
from bayes_onesided.regression.log_likelihood import LogLikelihood


def test_the_gradient_and_curvature_match_finite_differences():
    world = bo.datasets.simulate("strong", 200, random_seed=0)
    spec = bo.OneSidedModel(world.data, **world.roles)._spec
    surface = LogLikelihood(partial(outcome_log_likelihood, spec.likelihood), spec.rows)
    point = np.random.default_rng(0).normal(0, 0.2, spec.likelihood.outcome_span.stop)
    _, gradient, curvature = surface.expand(point)
    for i, step in enumerate(1e-5 * np.eye(len(point))):
        up, down = surface.expand(point + step), surface.expand(point - step)
        assert (up[0] - down[0]) / 2e-5 == pytest.approx(gradient[i], abs=1e-5)
        np.testing.assert_allclose((down[1] - up[1]) / 2e-5, curvature()[i], atol=1e-5)


def test_the_coefficients_match_brute_force(quick_fit):
    rng, n = np.random.default_rng(0), 600
    z = rng.random(n) < 0.5
    y = rng.random(n) < expit(-1.5 + 1.2 * z)
    seen = rng.random(n) < expit(0.3 + y)
    fit = quick_fit(
        pd.DataFrame({"z": z, "y": np.where(seen, y, np.nan)}), 2000, outcome="y", shadow="z"
    )
    spec, drawn = fit._posterior.spec, fit._posterior.draws.coef[:, :2]
    axes = (middle + np.linspace(-1.2, 1.2, 61) for middle in drawn.mean(axis=0))
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    (predictor,), terms = spec.likelihood.predictors, np.vstack(spec.rows.outcome_terms)[:, seen]
    chance = expit(predictor.centre + predictor.unit * grid @ terms)
    likelihood = np.log(np.where(y[seen], chance, 1 - chance)).sum(axis=1)
    mass = softmax(likelihood - ((grid / spec.parameters.prior.sd[:2]) ** 2).sum(axis=1) / 2)
    mean, sd = mass @ grid, np.sqrt(mass @ (grid - mass @ grid) ** 2)
    assert (np.abs(drawn.mean(axis=0) - mean) < 0.1 * sd).all()
    np.testing.assert_allclose(drawn.std(axis=0), sd, rtol=0.05)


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
    with pytest.raises(ValueError, match="'auto', 'nuts' or 'laplace'"):
        model.fit(method="advi")
    with pytest.raises(TypeError, match="no sampler settings; got tune"):
        model.fit(method="laplace", tune=10)


@pytest.fixture
def spotless_level(monkeypatch):
    """A model in which no loan of a rare level went bad, on a table that counts as long."""
    monkeypatch.setattr(sampling, "MAX_ROWS_FOR_NUTS", 100)
    rng, rows = np.random.default_rng(0), 4000
    rare, approved = np.arange(rows) < 300, rng.random(rows) < 0.7
    y = np.where(approved, rare | (rng.random(rows) < 0.7), np.nan)
    table = pd.DataFrame({"rare": rare, "y": y})
    priors = bo.Priors(selection=0, coefficient_scale=10)
    return bo.OneSidedModel(table, outcome="y", covariates=["rare"], priors=priors, boost=False)


def test_under_auto_a_skewed_posterior_is_corrected_to_what_quadrature_gives(spotless_level):
    spec = spotless_level._spec
    grid = np.stack(np.meshgrid(np.linspace(-1, 4, 1000), np.linspace(0, 50, 400)), -1).reshape(
        -1, 2
    )
    seen = spec.rows[spec.rows.seen > 0]
    _, first, counts = np.unique(
        np.c_[seen.covariates[1], seen.targets[0]], return_index=True, return_counts=True, axis=0
    )
    kinds = seen[first]
    log_likelihood = spec.likelihood.outcome_law(grid, kinds).logp(kinds.encoded) @ counts
    mass, effect = softmax(log_likelihood - (grid**2).sum(axis=1) / 200), grid[:, 1]
    mean = mass @ effect
    sd = np.sqrt(mass @ (effect - mean) ** 2)

    with pytest.warns(bo.ReliabilityWarning, match="far from normal"):
        rough = spotless_level.fit(method="laplace", draws=150, random_seed=0)
    with warnings.catch_warnings(action="error", category=bo.ReliabilityWarning):
        fit = spotless_level.fit(draws=150, random_seed=0)
    assert "corrected by slice sampling" in repr(fit)
    drawn = fit._posterior.draws.coef[:, 1]
    assert abs(rough._posterior.draws.coef[:, 1].mean() - mean) > 0.4 * sd
    assert abs(drawn.mean() - mean) < 0.2 * sd
    assert drawn.std() == pytest.approx(sd, rel=0.15)


def test_under_auto_nuts_takes_over_if_the_correction_fails(spotless_level, monkeypatch):
    def unmoved(regressions, coef, rng):
        return coef, np.zeros(len(coef))

    def interrupted(*_):
        raise InterruptedError

    monkeypatch.setattr(laplace, "_corrected", unmoved)
    monkeypatch.setattr(sampling.nuts, "sample", interrupted)
    with pytest.raises(InterruptedError):
        spotless_level.fit(draws=50, random_seed=0)
