"""The closed likelihood against the selection model, integrated by brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from scipy.special import expit

import bayes_onesided as bo
from bayes_onesided.regression.surface import Surface
from bayes_onesided.specification.likelihood import Draws


def random_point(spec, seed=0):
    coef = np.random.default_rng(seed).normal(0, 0.3, (1, len(spec.parameters.group)))
    return Draws(coef, np.empty((1, 0)), np.array([0.7]), np.array([0.2]))


@pytest.mark.parametrize("identify", ["shadow", "formula"])
@pytest.mark.parametrize("name", ["strong", "binary"])
def test_the_likelihood_is_that_of_the_selection_model(name, identify):
    world = bo.datasets.simulate(name, 60, random_seed=0)
    priors = bo.Priors(leak=0.2)
    spec = bo.OneSidedModel(world.data, **world.roles, identify=identify, priors=priors)._spec
    point = random_point(spec)
    people = spec.likelihood.at(point, spec.rows)
    terms, alpha = spec.likelihood.row_terms(point, spec.rows)[0], people.alpha(0.7)[0]
    for i in range(12):
        if name == "strong":
            law = stats.norm(people.law.mean[0, i], people.law.sigma[0, 0])
            grid = np.linspace(*law.interval(1 - 1e-15), 4001)
            density, total = law.pdf, lambda f, grid=grid: integrate.simpson(f, x=grid)
        else:
            density, grid, total = stats.bernoulli(people.law.p[0, i]).pmf, np.arange(2), np.sum
        # By Bayes' rule, everybody's law is the approved law divided by the chance of approval.
        approval = expit(alpha[i] + 0.7 * grid)
        everybody = density(grid) / approval / total(density(grid) / approval)
        rejected = everybody * (1 - approval)
        expected = total(rejected)
        if world.data.approved[i]:
            expected = total(everybody * approval) * density(world.data.y[i])
        assert terms[i] == pytest.approx(np.log(expected), abs=1e-6)
        hidden_mean = total(rejected * grid) / total(rejected)
        assert people.law.tilted_mean(-0.7)[0, i] == pytest.approx(hidden_mean, abs=1e-6)


@pytest.mark.parametrize("name", ["strong", "binary"])
def test_selection_drops_out_when_the_shadow_has_no_effect(name):
    world = bo.datasets.simulate(name, 100, random_seed=0)
    spec = bo.OneSidedModel(world.data, **world.roles)._spec
    point = random_point(spec)[[0, 0]]
    point.coef[:, spec.likelihood.channels[1].span] = 0
    point.selection[1] = -2
    np.testing.assert_allclose(*spec.likelihood.row_terms(point, spec.rows))


def test_the_mental_health_reference_fit(public_data):
    model = bo.OneSidedModel(
        pd.read_csv(public_data / "mental_health_ccs.csv"),
        outcome="teacher_report",
        approved="teacher_observed",
        covariates=["single_parent", "poor_health"],
        shadow=["parent_report"],
        outcome_formula="single_parent * poor_health * parent_report",
        approval_formula="single_parent + poor_health",
        identify="formula",
    )
    spec = model._spec
    surface, size = Surface(spec, None), len(spec.parameters.group)

    def loss(free):
        local = surface.expand(np.insert(free, size, 0))
        return -local.value, -np.delete(local.gradient, size)

    peak = optimize.minimize(loss, np.zeros(size + 1), jac=True)
    gamma = spec.selection.value(peak.x[-1:])
    people = spec.likelihood.at(Draws(peak.x[None, :-1], None, gamma, np.zeros(1)), spec.rows)
    seen = expit(people.approval_logit(gamma))
    mean = seen * people.law.tilted_mean(0.0) + (1 - seen) * people.law.tilted_mean(-gamma)
    assert gamma.item() == pytest.approx(0.858, abs=1e-3)
    assert mean.mean() == pytest.approx(0.1471, abs=1e-4)
    assert -peak.fun == pytest.approx(-2336.119, abs=1e-3)
