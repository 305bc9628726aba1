"""A prior keeps its distribution when it is converted to a table of quantiles, or is refused."""

import numpy as np
import preliz as pz
import pymc as pm
import pytest
from scipy import stats

import bayes_onesided as bo
from bayes_onesided.specification.beliefs import Belief


@pytest.mark.parametrize(
    ("given", "law"),
    [
        (pz.Normal(1, 2), stats.norm(1, 2)),
        (pz.Gamma(2, 3), stats.gamma(2, scale=1 / 3)),
        (pm.HalfNormal.dist(2), stats.halfnorm(0, 2)),
        (pm.Uniform.dist(-1, 3), stats.uniform(-1, 4)),
        (pm.StudentT.dist(4, 1, sigma=2), stats.t(4, 1, 2)),
        (pm.TruncatedNormal.dist(0, 1, lower=0.5, upper=2), stats.truncnorm(0.5, 2)),
        (pm.TruncatedNormal.dist(1, 1, lower=0), stats.truncnorm(-1, np.inf, 1)),
    ],
)
def test_a_prior_keeps_its_quantiles_density_and_bounds(given, law):
    belief, scores = Belief.of(given), np.linspace(-2.9, 2.9, 14)
    values = law.ppf(stats.norm.cdf(scores))
    np.testing.assert_allclose(belief.value(scores), values, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(belief.log_density(values), law.logpdf(values), atol=5e-3)
    low, high = law.support()
    assert low - 1e-6 <= belief.value(-7.0) and belief.value(7.0) <= high + 1e-6


def test_powering_a_normal_divides_its_variance():
    assert Belief.normal(1, 2).powered(4).value([-1, 0, 1]) == pytest.approx([0, 1, 2], abs=1e-3)


def test_an_odds_ratio_belief_is_what_the_prior_predictive_shows(loans, loan_roles):
    model = bo.OneSidedModel(loans, **loan_roles, priors=bo.Priors.from_odds_ratio(1, 5))
    prior = model.prior_predictive(draws=4000, random_seed=0)
    ends = prior.summary().loc["odds_ratio", ["lower", "upper"]]
    assert list(ends) == pytest.approx([1, 5], rel=0.06)
    assert all(panel.get_xlabel() for panel in prior.plot().ravel())


@pytest.mark.parametrize(
    "given", ["wide", pz.Poisson(2), pz.Normal(), pz.Normal([0, 1], 1), np.nan]
)
def test_unusable_priors_are_refused(given):
    with pytest.raises((TypeError, ValueError), match=r"prior must|fixed value"):
        bo.Priors(selection=given)


@pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")
def test_a_bounded_prior_bounds_the_debiased_draws(loans, loan_roles, quick_fit):
    fit = quick_fit(loans, **loan_roles, priors=bo.Priors(selection=pz.Uniform(-1, 0.2)))
    for draws in (fit.idata.posterior.selection, fit.mean().idata.posterior.selection_debiased):
        assert draws.min() >= -1.0001 and draws.max() <= 0.2001 and draws.mean() > -0.2


def test_without_a_shadow_selection_rests_on_its_prior(loans, loan_roles, quick_fit):
    priors = bo.Priors(selection=pz.Normal(1, 0.5))
    fit = quick_fit(loans, 500, **loan_roles | {"shadow": ()}, priors=priors)
    assert "γ rests on its prior" in repr(fit)
    with pytest.warns(bo.ReliabilityWarning, match="prior"):
        moved = fit.mean().idata.posterior.selection_debiased
    for draws in (fit.idata.posterior.selection, moved):
        assert [draws.mean(), draws.std()] == pytest.approx([1, 0.5], abs=0.06)


@pytest.mark.parametrize(
    ("make", "median"),
    [
        (lambda: pm.AsymmetricLaplace.dist(mu=1, b=4, kappa=2), 0.765),
        (lambda: pm.Wald.dist(mu=1, lam=2, alpha=3), 3.804),
    ],
)
def test_a_prior_that_would_change_on_the_way_in_is_right_or_refused(make, median):
    try:
        converted_median = bo.Priors(selection=make()).selection.value(0.0)
    except ValueError as error:
        assert "changes when it is converted" in str(error)
    else:
        assert converted_median == pytest.approx(median, abs=0.01)


def test_a_prior_with_a_shape_or_a_random_parameter_is_refused():
    with pytest.raises(TypeError, match="shape"):
        bo.Priors(selection=pm.Normal.dist(0, 1, shape=3))
    with pytest.raises(TypeError, match="not distributions"):
        bo.Priors(selection=pm.Normal.dist(pm.Normal.dist(0, 1), 1))


def test_a_shape_of_one_is_one_number():
    assert bo.Priors(selection=pm.Normal.dist(1, 2, shape=1)).selection == Belief.normal(1, 2)
