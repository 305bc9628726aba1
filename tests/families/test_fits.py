"""Every family from end to end: a known truth, predictive checks, comparison, and saving."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from tests.families.cases import CASES, Binomial

POLICY = {"rule": lambda d: d["a"] + d["z"] > -0.8}
RIVALS = {
    "gaussian": bo.families.Binned(),
    "binned": bo.families.Gaussian(),
    "log-normal": bo.families.Gaussian(),
    "varying scale": bo.families.Gaussian(),
    "own": bo.families.Poisson(),
}


def model(table, family):
    roles = {"outcome": "y", "approved": "approved", "covariates": ["a"], "shadow": ["z"]}
    hidden = table.drop(columns="gain").assign(y=table["y"].where(table["approved"]))
    return bo.OneSidedModel(hidden, **roles, family=family, identify="shadow")


def fit(table, family):
    return model(table, family).fit(method="laplace", draws=100, random_seed=1, progressbar=False)


@pytest.fixture(scope="module", params=CASES)
def fitted(request):
    case = CASES[request.param]
    table = case.population(8000, seed=1)
    return case, table, fit(table, case.family)


@pytest.mark.filterwarnings(
    "error::bayes_onesided.ReliabilityWarning", "ignore:The answer depends on the scale"
)
def test_the_truth_is_found_where_missing_at_random_misses_it(fitted):
    case, _, case_fit = fitted
    everybody = case.population(400_000, seed=2)
    truth = (POLICY["rule"](everybody) * everybody["gain"]).mean()
    values = case_fit.evaluate(POLICY, payoff=case.payoff)
    row, selection = values.summary().loc["rule"], values.idata["posterior"]["selection_debiased"]
    assert abs(row["mean"] - truth) < 3 * row["sd"]
    assert abs(row["mean"] - truth) < abs(row["missing_at_random"] - truth)
    low, middle, high = selection.quantile([0.16, 0.5, 0.84])  # A far root may hold a lone draw.
    assert abs(middle - case.selection) < 3 * (high - low) / 2 < abs(case.selection) / 2


def test_the_law_alone_predicts_the_rejected(fitted):
    case, table, case_fit = fitted
    outcome = table["y"].map(case.family.levels) if case.family.levels else table["y"]
    approved, rejected = (outcome[table["approved"] == side].mean() for side in (True, False))
    predicted = case_fit.predict(table[~table["approved"]], given="rejected").idata["posterior"]
    assert abs(predicted["outcome"].mean() - rejected) < 0.2 * abs(approved - rejected)


def test_simulated_tables_resemble_the_real_one(fitted):
    checks = fitted[2].posterior_predictive(draws=20)
    for name in ("approved", "outcome"):
        simulated, seen = checks["posterior_predictive"][name], checks["observed_data"][name]
        assert abs(simulated.mean() - seen.mean()) < 0.03 * seen.std()
        assert float(simulated.std()) == pytest.approx(float(seen.std()), rel=0.1)


@pytest.fixture(scope="module", params=CASES)
def small(request):
    case = CASES[request.param]
    table = case.population(400, seed=3)
    return case, table, fit(table, case.family), RIVALS.get(request.param)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter", "ignore:The Gaussian law")
def test_cross_validation_prefers_the_true_model(small):
    """The rival is another family or, failing that, a shadow shuffled to predict nothing."""
    case, table, case_fit, rival = small
    shuffled = table.assign(z=table["z"].to_numpy()[::-1])
    rival_fit = fit(table, rival) if rival else fit(shuffled, case.family)
    assert list(az.compare({"rival": rival_fit.idata, "true": case_fit.idata}).index) == [
        "true",
        "rival",
    ]


@pytest.mark.filterwarnings("ignore:Variables outcome")
def test_arviz_draws_the_predictive_check(small):
    checks = small[2].posterior_predictive(draws=5)
    plot = az.plot_ppc_dist(checks, var_names=["outcome"], kind="ecdf", num_samples=5)
    figure = plot.viz["figure"].item()
    assert len(figure.axes[0].lines) == 6
    plt.close(figure)


@pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")
def test_a_saved_fit_gives_the_same_answers(small, tmp_path):
    case, table, case_fit, _ = small
    case_fit.save(tmp_path / "fit.nc")
    loaded = bo.load(tmp_path / "fit.nc", families=[Binomial])
    assert repr(loaded) == repr(case_fit)
    pd.testing.assert_frame_equal(
        *(version.evaluate(POLICY, payoff=case.payoff).summary() for version in (loaded, case_fit))
    )
    pd.testing.assert_frame_equal(
        *(version.predict(table[:5]).summary() for version in (loaded, case_fit))
    )


def test_a_users_family_must_be_passed_to_load(tmp_path):
    fit(CASES["own"].population(300, seed=5), Binomial(6)).save(tmp_path / "fit.nc")
    with pytest.raises(bo.DataError, match=r"families=\[Binomial\]"):
        bo.load(tmp_path / "fit.nc")
    assert "Binomial(trials=6)" in repr(bo.load(tmp_path / "fit.nc", families=[Binomial(9)]))


@pytest.mark.parametrize("name", ["gaussian", "varying scale", "log-normal", "binned"])
def test_the_outcomes_units_do_not_matter(name):
    case = CASES[name]
    table = case.population(500, seed=6)
    small, large = (
        fit(table.assign(y=table["y"] * unit), case.family).mean().summary() / unit
        for unit in (1e-4, 1e6)
    )
    np.testing.assert_allclose(small, large, rtol=1e-4)
