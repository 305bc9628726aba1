"""The closed likelihood against the selection model, integrated by brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit

import bayes_onesided as bo


@pytest.mark.parametrize("name", ["strong", "binary"])
def test_the_likelihood_is_that_of_the_selection_model_at_any_selection(name):
    world = bo.datasets.simulate(name, 60, random_seed=0)
    spec = bo.OneSidedModel(world.data, **world.roles)._spec
    coef = np.random.default_rng(0).normal(0, 0.3, (1, len(spec.parameters.group)))
    people, terms = (
        spec.likelihood.at(coef, spec.rows),
        spec.likelihood.pointwise_log_likelihood(coef, spec.rows)[0],
    )
    alpha = (people.logit + people.law.log_mgf(-0.7))[0]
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
    fit = model.fit(method="laplace", random_seed=0, progressbar=False)
    # These are the maximum-likelihood estimates of the selection model.
    assert fit.idata["posterior"]["selection"].median() == pytest.approx(0.858, abs=0.1)
    assert fit.mean().idata["posterior"]["mean"][..., 0].median() == pytest.approx(
        0.1471, abs=0.005
    )
