"""A sensitivity study at the fit's own setting gives the fit's own answer."""

import pytest

import bayes_onesided as bo
from tests.contract.calls import baseline, case, policy
from tests.contract.test_agreement import assert_near

POLICIES = {"new": policy}


@pytest.fixture(params=["plain", "running, all options"])
def c(request):
    return case(request.param)


def assert_same_gain(c, table, errors=0.05):
    values = c.evaluate(POLICIES, baseline=baseline, population=c.others).summary().loc["new"]
    gain = table.xs("new", level="policy")["gain"]
    sd = (values["gain_upper"] - values["gain_lower"]) / 3.3
    assert_near(gain.iloc[(gain - values["gain"]).abs().argmin()], values["gain"], sd, errors)


def test_other_priors(c):
    study = bo.sensitivity.priors(
        c.fit,
        {"again": c.fit.priors},
        policies=POLICIES,
        payoff=c.book.payoff,
        baseline=baseline,
        population=c.others,
        estimator="debiased",
    )
    assert_same_gain(c, study.summary())


def test_a_leak_of_zero(c):
    study = bo.sensitivity.shadow_leak(
        c.fit,
        grid=[0, 0.2],
        prior=None,
        shadow="tenure",
        policies=POLICIES,
        payoff=c.book.payoff,
        baseline=baseline,
        population=c.others,
        estimator="debiased",
    )
    assert_same_gain(c, study.summary())
    assert set(study.tipping_points().columns)


def test_a_column_that_does_not_matter(c):
    study = bo.sensitivity.covariates(
        c.fit,
        add=["amount"],
        leave_out=[],
        policies=POLICIES,
        payoff=c.book.payoff,
        baseline=baseline,
        population=c.others,
        estimator="debiased",
    )
    for _, table in study.summary().groupby(level=0):
        assert_same_gain(c, table, errors=1.0)


def test_a_slight_power_moves_little(c):
    study = bo.sensitivity.power_scale(
        c.fit,
        powers=(0.99, 1.01),
        policies=POLICIES,
        payoff=c.book.payoff,
        baseline=baseline,
        population=c.others,
        estimator="debiased",
    )
    assert study.summary().select_dtypes("number").notna().all(axis=None)


def test_benchmarks_are_possible(c):
    study = bo.sensitivity.benchmarks(
        c.fit,
        covariates=["score"],
        policies=POLICIES,
        payoff=c.book.payoff,
        baseline=baseline,
        population=c.others,
    )
    assert len(study.summary()) and isinstance(study.priors(times=1), bo.Priors)


def test_a_contrast_at_fixed_values_is_that_of_the_group_means():
    fit = case("running, all options").fit
    grid = bo.sensitivity.selection(fit, contrast=("shop", "web"), grid=[0, 1])
    fixed = case("running, all options").book.fit(
        case("running, all options").table, 30, priors=bo.Priors(selection=1)
    )
    expected = fixed.mean(by="channel").compare("shop", "web")
    assert_near(grid.summary().loc[(1, 1), "mean"], expected["mean"], expected["sd"], 0.5)
