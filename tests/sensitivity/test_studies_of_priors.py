"""Reweighting against refits and against conjugate arithmetic."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import preliz as pz
import pytest
import xarray as xr

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

NEAR = bo.Priors(selection=pz.Normal(0.2, 0.15))


class Pickling(ThreadPoolExecutor):
    """Sends each task through pickle, as another process would get it."""

    def submit(self, *task):
        return super().submit(*pickle.loads(pickle.dumps(task)))


@pytest.fixture(scope="module")
def simulation():
    return bo.datasets.simulate("strong", 600, random_seed=0)


@pytest.fixture(scope="module")
def fit(simulation, quick_fit):
    priors = bo.Priors(selection=pz.Normal(0.3, 0.2))
    return quick_fit(simulation.data, 1000, **simulation.roles, priors=priors)


@pytest.mark.parametrize("estimator", ["debiased", "plugin"])
def test_reweighting_matches_a_refit(estimator, fit, simulation, quick_fit):
    result = bo.sensitivity.priors(
        fit, {"near": NEAR}, policies=simulation.policies, estimator=estimator
    )
    assert result.summary().loc[("near", "rule"), "how"] == "reweighted"
    refit = quick_fit(simulation.data, 1000, seed=2, **simulation.roles, priors=NEAR)
    values = refit.evaluate(simulation.policies, estimator=estimator).idata["posterior"]
    draws = result.idata["posterior"].to_dataset()
    for moved, direct in (
        (draws["selection"], values["selection_debiased"]),
        (draws["selection_debiased"], values["selection_debiased"]),
        (draws["value"].sel(policy="rule"), values["value"].sel(policy="rule")),
    ):
        before, after = (moved.sel(prior=name) for name in ("as fitted", "near"))
        error = float(direct.std()) * np.sqrt(4 / direct.size)  # A third of the draws may count.
        assert abs(after.mean() - direct.mean()) < 3 * error < abs(before.mean() - direct.mean())
        assert after.std() / direct.std() == pytest.approx(1, abs=0.1)


def test_only_a_prior_on_the_coefficients_needs_a_refit(loans, loan_roles, quick_fit):
    cut = bo.Priors(selection=pz.Uniform(1.5, 4))
    fit = quick_fit(loans, 100, **loan_roles, priors=cut)
    others = {
        "same": cut,
        "far": bo.Priors(selection=pz.Normal(3.9, 0.02)),
        "past the edge": bo.Priors(selection=pz.Uniform(-1, 4.1)),
        "fixed": bo.Priors(selection=2),
        "leaky": replace(cut, leak=pz.Normal(0, 0.1)),
        "coefficients": replace(cut, coefficient_scale=2.0),
    }
    table = bo.sensitivity.priors(fit, others, estimator="plugin").summary().xs("all", level=1)
    assert list(table.index[table["how"] == "refitted"]) == ["coefficients"]
    assert table.loc["far", "selection"] == pytest.approx(3.9, abs=0.02)
    assert table.loc["fixed", "selection"] == 2
    assert table.loc["same", "mean"] == table.loc["as fitted", "mean"]


def test_power_scaling_follows_normal_arithmetic(fit):
    result = bo.sensitivity.power_scale(fit, powers=[0.5, 2], estimator="plugin")
    draws = result.idata["posterior"]["selection"]
    fitted = draws.sel(scaling="as fitted")
    prior = np.array([1, 0.3]) / 0.2**2  # a precision, and it times the mean
    data = np.array([1, float(fitted.mean())]) / float(fitted.var()) - prior
    for power in (0.5, 2):
        for component, (precision, precision_times_mean) in (
            ("prior", power * prior + data),
            ("likelihood", prior + power * data),
        ):
            scaled = draws.sel(scaling=f"{component}^{power}")
            assert float(scaled.mean()) == pytest.approx(precision_times_mean / precision, abs=0.02)
            assert float(scaled.std()) == pytest.approx(precision**-0.5, rel=0.12)


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("estimator", ["plugin", "debiased"])
def test_power_scaling_tells_conflict_from_no_evidence(simulation, quick_fit, caplog, estimator):
    def diagnosis(selection, **change):
        roles = {**simulation.roles, **change, "priors": bo.Priors(selection=selection)}
        fit = quick_fit(simulation.data, 1000, **roles)
        result = bo.sensitivity.power_scale(fit, powers=[1.25], estimator=estimator)
        return result.summary().loc["selection", "diagnosis"]

    linear = {"outcome_formula": "a + b", "approval_formula": "a", "shadow": []}
    assert diagnosis(pz.Normal(0.5, 2)) == "✓"
    assert "conflict" in diagnosis(pz.Normal(-0.5, 0.2))
    assert "weak likelihood" in diagnosis(pz.Normal(0, 1), **linear)
    assert not caplog.records


@pytest.mark.parametrize("selection", [pz.Normal(0, 1), pz.Uniform(0, 1)])
def test_power_scaling_takes_flat_evidence_and_flat_priors(loans, loan_roles, quick_fit, selection):
    roles = {**loan_roles, "shadow": [], "priors": bo.Priors(selection=selection)}
    table = bo.sensitivity.power_scale(quick_fit(loans, **roles), powers=[1.25]).summary()
    assert float(table.loc["selection", "likelihood"]) < 0.01


def test_the_best_policy_follows_the_prior_on_any_executor(loan_fit):
    def study(**options):
        return bo.sensitivity.priors(
            loan_fit,
            {"kind": bo.Priors(selection=-1), "harsh": bo.Priors(selection=3)},
            policies={"everyone": 1},
            payoff={1: 1, 0: -1},
            **options,
        )

    table = study().summary()
    assert list(table.index[table["best"]][1:]) == [("kind", "everyone"), ("harsh", "status quo")]
    assert np.allclose(table["p_best"].groupby("prior").sum(), 1)
    direct = loan_fit.evaluate({"everyone": 1}, payoff={1: 1, 0: -1}).summary()
    pd.testing.assert_series_equal(table.loc["as fitted", "mean"], direct["mean"])
    with Pickling(2) as executor:
        elsewhere = study(executor=executor)
    xr.testing.assert_allclose(*(r.idata["posterior"].to_dataset() for r in (elsewhere, study())))


def test_bad_arguments_are_refused(loan_fit, loans, loan_roles, quick_fit):
    with pytest.raises(TypeError, match="by name"):
        bo.sensitivity.priors(loan_fit, bo.Priors())
    with pytest.raises(TypeError, match=r"bo\.Priors"):
        bo.sensitivity.priors(loan_fit, {"bare": pz.Normal(0, 1)})
    with pytest.raises(bo.DataError, match="same name"):
        bo.sensitivity.priors(loan_fit, {"as fitted": bo.Priors()})
    with pytest.raises(TypeError, match="Expected a Fit"):
        bo.sensitivity.power_scale(bo.OneSidedModel(loans, **loan_roles))
    with pytest.raises(ValueError, match="powers"):
        bo.sensitivity.power_scale(loan_fit, powers=[0])
    with pytest.raises(bo.DataError, match="fixed"):
        bo.sensitivity.power_scale(quick_fit(loans, 4, **loan_roles, priors=bo.Priors(selection=0)))
