"""PyMC's and ArviZ's own calls, on a book with zones, a cell, weights, clusters and groups."""

import arviz as az
import numpy as np
import pymc as pm
import pytest

import bayes_onesided as bo
from tests.estimation.test_books import OPTIONS, book

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayes_onesided.ReliabilityWarning", "ignore::FutureWarning"
)

SLOWLY = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}


def made(**options):
    table, roles, _ = book(OPTIONS, 1200)
    table = table.assign(
        weight=1 + table.index % 2 / 2, branch=table.index // 4, side=table.index % 2
    )
    model = bo.OneSidedModel(table, **roles | options, weights="weight", cluster="branch")
    return model, model.fit(method="laplace", draws=300, random_seed=0, progressbar=False)


@pytest.fixture(scope="module", params=[None, "side"])
def both(request):
    return made(selection_by=request.param)


def test_summaries_and_plots(both):
    fit = both[1]
    plain, whole = fit.summary(), az.summary(fit.idata, round_to="none")
    np.testing.assert_allclose(plain["mean"], whole.loc[plain.index, "mean"].astype(float))
    assert not plain.index.str.contains(r"s\(").any() and len(plain) < len(whole) / 2
    assert az.plot_trace(fit.idata, var_names=["selection"]).viz
    assert az.plot_ppc_dist(fit.posterior_predictive(draws=20), kind="ecdf").viz
    assert (az.psense_summary(fit.selection().idata)["likelihood"] > 0).all()


def test_leave_one_out_prefers_the_model_with_the_column_that_matters():
    fits = {"whole": made()[1], "blind": made(covariates=["a"], shadow=[])[1]}
    table = az.compare({name: fit.idata for name, fit in fits.items()})
    assert table.index[0] == "whole" and az.loo(fits["whole"].idata).p < 60


def test_pymc_reads_the_draws(both):
    model, fit = both
    idata = fit.idata.copy(deep=True).isel(draw=slice(10))
    with model.pymc_model:
        simulated = pm.sample_posterior_predictive(idata, random_seed=0, **SLOWLY)
        terms = pm.compute_log_likelihood(idata, extend_inferencedata=False, **SLOWLY)["row"]
    spec, drawn = model._spec, simulated["posterior_predictive"]["row"]
    rows, coef = spec.rows[spec.modelled_rows], fit._posterior.draws.coef[:10]
    np.testing.assert_allclose(
        terms[0], spec.likelihood.pointwise_log_likelihood(coef, rows), atol=1e-8
    )
    rates = drawn.mean("applicant").to_numpy()
    assert np.abs(rates - rows.approved.mean()).max() < 0.08


def test_the_graph_shows_the_evidence(both):
    source = pm.model_to_graphviz(both[0].pymc_model).source
    assert "selection -> evidence" in source and "outcome_coef -> row" in source
