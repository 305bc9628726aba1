"""Everything that compiles a PyMC model. Fits are shared, since compiling is slow."""

import _thread
import signal
import threading

import arviz as az
import numpy as np
import pandas as pd
import preliz as pz
import pymc as pm
import pytest
from scipy import stats

import bayes_onesided as bo
from bayes_onesided.inference import nuts, pymc_model, reusable, sampling, traces
from bayes_onesided.inference.posterior import Run
from tests.estimation.test_books import OPTIONS, book

PAYOFF, SLOWLY = {0: 0, 1: 1}, {"mode": "FAST_COMPILE"}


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
    assert az.psense_summary(fit.selection().idata).loc["selection", "likelihood"] > 0
    assert az.plot_trace(fit.idata, var_names=["selection"]).viz
    assert az.plot_forest(fit.idata, var_names=["approval_coef"]).viz


def test_new_data_and_priors_reuse_the_compiled_model(fit):
    compiled = len(nuts._compiled)
    other = model_of(1, 700, priors=bo.Priors(selection=pz.Uniform(3, 4)))
    one, two = (other.fit(draws=300, random_seed=2, progressbar=False) for _ in range(2))
    assert len(nuts._compiled) == compiled
    assert 3 <= one.idata.posterior.selection.min() < one.idata.posterior.selection.max() <= 4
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


@pytest.fixture(scope="module")
def whole():
    """A weighted book with zones, a cell and young loans, and draws from its PyMC prior."""
    table, roles, _ = book(OPTIONS, 150, "gaussian")
    model = bo.OneSidedModel(table, **roles, weights=1 + table.index % 3)
    with model.pymc_model:
        prior = pm.sample_prior_predictive(400, random_seed=0, compile_kwargs=SLOWLY)["prior"]
    trace = az.from_dict({"posterior": {name: draws.data for name, draws in prior.items()}})
    return model, prior, traces.read(model._spec, trace, Run(method="nuts", chains=1, seed=0))[0]


def test_the_pymc_model_has_the_stated_priors_and_likelihood(whole):
    model, prior, draws = whole
    spec, graph = model._spec, model.pymc_model
    standardised = draws.coef / spec.parameters.prior.standard_deviations(draws.scales)
    assert stats.kstest(standardised.ravel(), "norm").pvalue > 1e-3
    assert stats.kstest(draws.selection.ravel() / spec.default_selection_sd, "norm").pvalue > 1e-3
    given = {variable: prior[variable.name][0, 0].data for variable in graph.free_RVs}
    rows = spec.rows[spec.modelled_rows]
    terms = pm.logp(graph["row"], rows.approved).eval(given, on_unused_input="ignore", **SLOWLY)
    np.testing.assert_allclose(
        terms, spec.likelihood.pointwise_log_likelihood(draws.coef[:1], rows)[0]
    )


def test_the_compiled_graph_has_the_density_of_the_pymc_model(whole):
    spec = whole[0]._spec
    data = reusable.model_data(spec, sampling.regress_and_scan(spec)[0])
    density = pymc_model.build(reusable.Reusable(spec, data)).compile_logp(jacobian=False, **SLOWLY)
    rng, differences, prior = np.random.default_rng(0), [], spec.parameters.prior
    for _ in range(3):
        raw, size = rng.normal(size=len(data["mean"])), rng.random(len(data["membership"]))
        trace = az.from_dict({"posterior": {"raw": raw[None, None], "size": size[None, None]}})
        coef, scales = reusable.read(spec, data, trace)
        sd = prior.standard_deviations(scales)
        stated = stats.norm(prior.mean, sd).logpdf(coef).sum() - size @ size / 2
        stretch = np.log(sd / np.sqrt(1 + data["information"] * sd**2)).sum()
        expected = (
            stated + stretch + spec.likelihood.pointwise_log_likelihood(coef, spec.rows).sum()
        )
        differences.append(density({"raw": raw, "size_log__": np.log(size)}) - expected)
    assert np.ptp(differences) < 1e-6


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


def assert_moved_by_a_study(extended, before):
    """The study puts γ at 1 with an SD of 0.2."""
    grid = np.linspace(-1, 3, 2001)
    mass = np.diff(before._posterior.evidence[0].density.cdf(grid)) * stats.norm(1, 0.2).pdf(
        grid[1:]
    )
    mean, used = np.average(grid[1:], weights=mass), extended.idata["posterior"]["selection"]
    assert used.mean() == pytest.approx(mean, abs=0.05)
    assert used.var() == pytest.approx(np.average((grid[1:] - mean) ** 2, weights=mass), rel=0.3)
    np.testing.assert_array_equal(used, extended.mean().idata["posterior"]["selection_debiased"])
    assert "added evidence" in extended.selection().summary().index


def test_added_evidence_on_selection_reaches_the_fast_path_and_the_studies(fit, tmp_path):
    model = model_of(0)
    with model.pymc_model as inside:
        pm.Normal("earlier_study", inside["selection"], 0.2, observed=1.0)
    model.fit(method="laplace", random_seed=0).save(tmp_path / "fit.nc")
    assert_moved_by_a_study(extended := bo.load(tmp_path / "fit.nc"), fit)
    study = bo.sensitivity.priors(extended, {"wide": bo.Priors(selection=pz.Normal(0, 5))})
    assert study.idata["posterior"]["selection"].sel(prior="wide").std() < 0.2


def test_whatever_the_user_adds_moves_the_draws_and_the_answers_alike(fit, tmp_path):
    model, slope = model_of(0), fit.idata["posterior"]["outcome_coef"].sel(outcome_term="a")
    with model.pymc_model as inside:
        bias = pm.Normal("bias", 0, 0.12)
        pm.Normal("earlier_study", inside["selection"] + bias, 0.16, observed=1.0)
        position = inside.coords["outcome_term"].index("a")
        steeper = float(slope.mean() + 1)
        pm.Normal("earlier_slope", inside["outcome_coef"][0, position], 0.02, observed=steeper)
        pm.Deterministic("odds_ratio", pm.math.exp(inside["selection"]))
    model.fit(draws=500, random_seed=0, progressbar=False).save(tmp_path / "fit.nc")
    assert_moved_by_a_study(extended := bo.load(tmp_path / "fit.nc"), fit)
    draws = extended.idata["posterior"]
    np.testing.assert_allclose(draws["odds_ratio"], np.exp(draws["selection"]))
    assert draws["outcome_coef"].sel(outcome_term="a").mean() == pytest.approx(steeper, abs=0.1)
    rows = pd.DataFrame({"a": [-1.0, 1.0], "b": 0.0, "z": 0.0})
    was, now = (
        f.predict(rows, given="approved").summary()["mean"].diff()[1] for f in (fit, extended)
    )
    assert now > was + 0.1
    with pytest.raises(bo.DataError, match="cannot carry 'earlier_slope'"):
        bo.sensitivity.selection(extended)
    with pytest.raises(ValueError, match=r"laplace.*cannot take"):
        model.fit(method="laplace")
