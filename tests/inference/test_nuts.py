"""Everything that compiles a PyMC model. Fits are shared, since compiling is slow."""

import _thread
import signal
import threading

import arviz as az
import numpy as np
import preliz as pz
import pymc as pm
import pytest
from scipy import stats

import bayes_onesided as bo
from bayes_onesided.inference import nuts
from bayes_onesided.inference.posterior import from_trace
from tests.influence.test_books import OPTIONS, book

PAYOFF = {0: 0, 1: 1}


def model_of(seed, n=1000, **options):
    world = bo.datasets.simulate("binary", n, random_seed=seed)
    return bo.OneSidedModel(world.data, **world.roles, **options)


@pytest.fixture(scope="module")
def model():
    return model_of(0)


@pytest.fixture(scope="module")
def fit(model):
    return model.fit(random_seed=1, progressbar=False)


def test_the_fast_path_agrees_with_nuts(model, fit):
    fits = fit, model.fit(method="laplace", draws=1000, random_seed=1)
    exact, fast = (f.evaluate(lambda d: d.a + d.z > -0.8, payoff=PAYOFF).summary() for f in fits)
    for end in ("lower", "upper"):
        assert (abs(exact[end] - fast[end]) < 0.3 * exact["sd"]).all()
    exact, fast = (f.idata.posterior.selection for f in fits)
    np.testing.assert_allclose(*(g.quantile([0.1, 0.5, 0.9]) for g in (exact, fast)), atol=0.2)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_works_on_the_draws(fit):
    table = az.summary(fit.idata, round_to="none")
    assert table["r_hat"].max() < 1.05 and "outcome_coef[log_odds, z]" in table.index
    assert az.loo(fit.idata).n_data_points == 1000
    assert az.psense_summary(fit.idata, var_names=["selection"]).loc["selection", "likelihood"] > 0
    assert az.plot_trace(fit.idata, var_names=["selection"]).viz
    assert az.plot_forest(fit.idata, var_names=["approval_coef"]).viz


def test_new_data_and_priors_reuse_the_compiled_model(fit):
    compiled = len(nuts._compiled)
    other = model_of(1, 700, priors=bo.Priors(selection=pz.Uniform(3, 4)))
    one, two = (other.fit(draws=300, random_seed=2, progressbar=False) for _ in range(2))
    assert len(nuts._compiled) == compiled
    assert 3 <= one.idata.posterior.selection.min() < one.idata.posterior.selection.median() < 3.5
    assert one.idata.posterior.equals(two.idata.posterior)


def test_a_failed_run_gives_one_warning(model, fit):
    with pytest.warns(bo.ReliabilityWarning, match="diverged.*R-hat.*target_accept") as caught:
        model.fit(draws=60, tune=30, target_accept=0.01, random_seed=1, progressbar=False)
    assert len(caught) == 1


def test_an_interrupt_stops_sampling_and_leaves_the_model_usable(model, fit):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(draws=100_000, progressbar=False)
    assert model.fit(random_seed=1, progressbar=False).idata.posterior.equals(fit.idata.posterior)


def test_a_saved_fit_keeps_its_sampler_statistics(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    assert bo.load(tmp_path / "fit.nc").idata.equals(fit.idata)


@pytest.mark.parametrize("identify", ["shadow", "formula", "bound"])
def test_the_pymc_model_has_the_stated_priors_and_likelihood(identify):
    table, roles, _ = book(() if identify == "formula" else OPTIONS, 150, "gaussian")
    priors = bo.Priors(leak=0 if identify == "bound" else pz.Normal(0.1, 0.2))
    model = bo.OneSidedModel(
        table, **roles, weights=1 + table.index % 3, identify=identify, priors=priors
    )
    with model.pymc_model:
        prior = pm.sample_prior_predictive(
            400, random_seed=0, compile_kwargs={"mode": "FAST_COMPILE"}
        )
        trace = az.from_dict({"posterior": {k: v.data for k, v in prior["prior"].items()}})
        point = {v.name: prior["prior"][v.name][0, 0].data for v in model.pymc_model.free_RVs}
    spec = model._spec
    draws = from_trace(spec, trace, 0).draws
    standardised = draws.coef / spec.parameters.prior_sd(draws.scales)
    assert stats.kstest(standardised.ravel(), "norm").pvalue > 1e-3
    assert draws.leak.std() == pytest.approx(0.2 * (identify != "bound"), rel=0.15)
    row = model.pymc_model["row"]
    given = {model.pymc_model[name]: value for name, value in point.items()}
    terms = pm.logp(row, spec.rows.approved).eval(given, mode="FAST_COMPILE")
    np.testing.assert_allclose(terms, spec.likelihood.row_terms(draws[:1], spec.rows)[0])


def test_draws_sampled_by_the_user(model, fit):
    again = bo.Fit.from_idata(model, fit.idata, random_seed=1)
    np.testing.assert_allclose(again.mean().summary(), fit.mean().summary(), rtol=1e-6)
    for idata in (fit.idata, az.from_dict({"posterior": fit.idata["posterior"].to_dataset()})):
        other = bo.datasets.simulate("binary", 1000, random_seed=5)
        flipped = other.data.assign(z=-other.data.z)
        with pytest.raises(bo.DataError, match="another table or model"):
            bo.Fit.from_idata(bo.OneSidedModel(flipped, **other.roles), idata)
    with pytest.raises(bo.DataError, match="no variable 'outcome_coef'"):
        bo.Fit.from_idata(model_of(0, outcome_formula="z"), fit.idata)


@pytest.mark.parametrize("alone", [True, False])
def test_evidence_that_the_user_adds_reaches_the_answers(alone, fit, tmp_path):
    model = model_of(0)
    with model.pymc_model as inside:
        bias = 0 if alone else pm.Normal("bias", 0, 0.12)
        pm.Normal("earlier_study", inside["selection"] + bias, 0.2 if alone else 0.16, observed=1.0)
        pm.Deterministic("odds_ratio", pm.math.exp(inside["selection"]))
        trace = pm.sample(700, tune=300, chains=2, cores=1, random_seed=0, progressbar=False)
    bo.Fit.from_idata(model, trace).save(tmp_path / "fit.nc")
    extended, before = bo.load(tmp_path / "fit.nc"), fit.selection().summary().loc["posterior"]
    precision = np.array([before["sd"], 0.2]) ** -2
    used = extended.mean().idata["posterior"]["selection_debiased"]
    assert used.mean() == pytest.approx(
        np.average([before["mean"], 1], weights=precision), abs=0.07
    )
    assert used.std() == pytest.approx(precision.sum() ** -0.5, rel=0.15)
    assert "added evidence" in extended.selection().summary().index
    np.testing.assert_allclose(
        extended.idata["posterior"]["odds_ratio"], trace["posterior"]["odds_ratio"]
    )
    with pytest.warns(bo.ReliabilityWarning, match="leaves out 'earlier_study'"):
        model.fit(method="laplace", draws=10)
