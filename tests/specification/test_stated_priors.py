"""Mixtures, priors on named coefficients, the scale of selection, and ArviZ's plots of priors."""

import arviz as az
import numpy as np
import pandas as pd
import preliz as pz
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")


@pytest.mark.parametrize(
    "mixture",
    [
        lambda: pz.Mixture([pz.Normal(0, 0.2), pz.Normal(1.5, 0.5)], weights=[0.3, 0.7]),
        lambda: pm.Mixture.dist([0.3, 0.7], [pm.Normal.dist(0, 0.2), pm.Normal.dist(1.5, 0.5)]),
    ],
)
def test_a_mixture_has_the_mixed_distribution_function(mixture):
    belief, x = bo.Priors(selection=mixture()).selection, np.linspace(-0.5, 3, 15)
    exact = 0.3 * stats.norm.cdf(x, 0, 0.2) + 0.7 * stats.norm.cdf(x, 1.5, 0.5)
    assert stats.norm.cdf(belief.to_standard_normal(x)) == pytest.approx(exact, abs=0.002)


def test_the_data_choose_between_a_sceptic_and_an_enthusiast(quick_fit):
    world = bo.datasets.simulate("strong", 1500, selection=0.6, random_seed=0)
    mixture = pz.Mixture([pz.Normal(0, 0.05), pz.Normal(0.7, 0.2)], weights=[0.5, 0.5])
    mixed, keen = (
        quick_fit(world.data, 30, **world.roles, priors=bo.Priors(selection=prior)).selection()
        for prior in (mixture, pz.Normal(0.7, 0.2))
    )
    mixed_interval, keen_interval = (
        x.summary().loc["posterior", ["lower", "upper"]].tolist() for x in (mixed, keen)
    )
    assert mixed_interval == pytest.approx(keen_interval, abs=0.02)


def test_a_named_prior_is_in_the_user_s_units(loans, loan_roles, quick_fit, tmp_path):
    def slope(priors):
        roles = loan_roles | {"outcome_formula": "income + tenure", "priors": priors}
        fit = quick_fit(loans, 500, **roles)
        drawn = fit.idata["posterior"]["outcome_coef"].sel(outcome_term="income")
        return fit, drawn.mean().item(), drawn.var().item()

    _, mean, variance = slope(bo.Priors(selection=0))
    stated = pz.Normal(mean + 2 * variance**0.5, variance**0.5)
    fit, moved, narrowed = slope(bo.Priors(selection=0, coefficients={"income": stated}))
    assert (moved - mean) / variance**0.5 == pytest.approx(1, abs=0.2)
    assert narrowed / variance == pytest.approx(0.5, abs=0.12)
    prior = fit.idata["prior"]["outcome_coef"].sel(outcome_term="income")
    assert prior.mean().item() == pytest.approx(stated.mu, rel=0.05)
    assert fit._influence.model.outcome.point[1] == pytest.approx(
        fit._posterior.draws.coef[:, 1].mean(), abs=0.02
    )
    fit.save(tmp_path / "fit.nc")
    assert "named priors" in repr(bo.load(tmp_path / "fit.nc"))
    with pytest.raises(bo.DataError, match=r"'incom'.*outcome_coef\[log_odds, income\]"):
        slope(bo.Priors(coefficients={"incom": stated}))
    with pytest.raises(TypeError, match="normal distribution"):
        bo.Priors(coefficients={"income": pz.Gamma(2, 1)})


def test_the_scale_of_selection_is_stated_and_warned_of_where_it_matters(quick_fit):
    rng = np.random.default_rng(0)
    z, noise = rng.standard_normal((2, 4000))
    log_wage = 0.5 * z + 0.6 * noise
    seen = rng.random(4000) < expit(0.5 - log_wage)
    data = pd.DataFrame({"z": z, "wage": np.where(seen, np.exp(log_wage), np.nan)})
    roles = {"outcome": "wage", "shadow": ["z"], "family": bo.families.LogNormal()}
    fit = quick_fit(data, 50, **roles, priors=bo.Priors(selection=-1))
    assert "log wage, so a doubling" in repr(fit)
    with pytest.warns(bo.ReliabilityWarning, match="depends on the scale"):
        fit.mean()
    at_random = quick_fit(data, 50, **roles, priors=bo.Priors(selection=0)).mean()
    assert not any("scale" in doubt.message for doubt in at_random._record.doubts)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_draws_what_a_fit_returns(loan_fit):
    for idata in (loan_fit.idata, loan_fit.selection().idata):
        assert idata["prior"]["selection"].std().item() == pytest.approx(2, rel=0.2)
        assert "dist" in az.plot_prior_posterior(idata, var_names=["selection"]).viz
    trial = bo.datasets.simulate_trial(400, random_seed=0)
    fit = bo.OneSidedModel(trial.data, **trial.roles).fit(
        method="laplace", draws=100, random_seed=0
    )
    simulated = fit.posterior_predictive()
    ranks = az.loo_pit(simulated, var_names=["outcome"])["outcome"]
    assert stats.kstest(ranks, "uniform").pvalue > 0.01
    for plot in (az.plot_ppc_dist, az.plot_loo_pit):
        assert plot(simulated, var_names=["outcome"]).viz["figure"].item().axes
