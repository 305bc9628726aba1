"""Curves over γ and δ against known truths, and the study of covariates."""

import numpy as np
import preliz as pz
import pytest

import bayes_onesided as bo
from bayes_onesided.diagnostics.leaks import explaining_leaks
from bayes_onesided.sensitivity.tipping import tipping_points

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

QUESTION = {"policies": {"$everyone$ <b>": 1}, "payoff": {1: 1, 0: -1}}


@pytest.fixture(scope="module")
def curve(loan_fit):
    return bo.sensitivity.selection(loan_fit, **QUESTION)


@pytest.fixture(scope="module")
def leaky(quick_fit):
    simulation = bo.datasets.simulate("strong", 4000, leak=0.4, random_seed=0)
    return simulation, quick_fit(simulation.data, 50, **simulation.roles)


def test_the_curve_passes_through_the_truth_at_the_true_leak(leaky):
    simulation, fit = leaky
    result = bo.sensitivity.shadow_leak(fit, grid=[0.4, 0], policies=simulation.policies)
    table = result.summary().xs("rule", level="policy")
    errors = (table["mean"] - simulation.true_value(simulation.policies["rule"])) / table["sd"]
    assert abs(errors[0.4]) < 2.5 < abs(errors[0])
    assert table.loc[0.4, "selection"] == pytest.approx(simulation.selection, abs=0.15)


def test_the_explaining_leak_takes_selection_to_zero(leaky):
    (leak,) = explaining_leaks(leaky[1]._influence).values()
    table = bo.sensitivity.shadow_leak(leaky[1], grid=[leak]).summary()
    assert table["selection"].iloc[0] == pytest.approx(0, abs=0.03)


def test_a_prior_on_the_leak_widens_the_interval(leaky):
    result = bo.sensitivity.shadow_leak(leaky[1], prior=pz.Normal(0.3, 0.2))
    _, after = result.summary().xs("all", level="applicants").itertuples()
    (before,) = (
        bo.sensitivity.shadow_leak(leaky[1], grid=[0]).summary().xs("all", level=1).itertuples()
    )
    assert after.sd > 1.5 * before.sd
    assert after.lower < leaky[0].true_value() < after.upper


def test_the_curve_over_selection_holds_the_fit_and_missing_at_random(curve, loan_fit):
    table = curve.summary().xs("$everyone$ <b>", level="policy")
    direct = loan_fit.evaluate(**QUESTION)
    row, fitted = direct.summary().iloc[1], direct.idata["posterior"]["selection_debiased"]
    assert table.loc[0.0, "mean"] == pytest.approx(row["missing_at_random"], abs=0.01)
    averaged = np.interp(fitted, table.index, table["mean"]).mean()
    assert averaged == pytest.approx(row["mean"], abs=0.015)
    assert np.array_equal(curve.idata["posterior"]["selection_fitted"], fitted)


def test_a_refit_at_the_tipping_point_has_no_gain(curve, loan_fit):
    points = curve.tipping_points()
    assert list(points["what"]) == ["best policy", "gain of $everyone$ <b>"]
    assert list(points["above"]) == ["status quo", "negative"]
    at_tipping = bo.sensitivity.selection(loan_fit, grid=points["at"][:1], **QUESTION).summary()
    assert at_tipping["gain"].iloc[1] == pytest.approx(0, abs=0.003)
    fitted = curve.idata["posterior"]["selection_fitted"]
    above = float((fitted > points["at"][0]).mean())
    assert points["p_beyond"][0] == pytest.approx(min(above, 1 - above))


def test_tipping_points_of_straight_lines():
    x = np.array([0.0, 3.0])
    points = tipping_points(x, np.c_[0 * x, 2 - 2 * x, 1.5 - 0.7 * x], ["past", "a", "b"])
    assert list(points["at"]) == pytest.approx([0.5 / 1.3, 1, 1.5 / 0.7, 1.5 / 0.7])
    assert list(points["what"]) == ["best policy", "gain of a", "best policy", "gain of b"]
    assert list(points["below"][[0, 2]]) == ["a", "b"]


def test_a_covariate_that_the_shadow_stood_in_for_moves_the_answer(quick_fit):
    rng = np.random.default_rng(1)
    simulation = bo.datasets.simulate("strong", 3000, random_seed=rng)
    # With a in the shadow and out of the covariates, the shadow leaks.
    data = simulation.data.eval("z = z + 1.5 * a")
    fit = quick_fit(data, 50, **{**simulation.roles, "covariates": ["b"]})
    result = bo.sensitivity.covariates(fit, add="a", leave_out=[])
    table = result.summary().xs("all", level="applicants")
    errors = (table["mean"] - simulation.outcomes.mean()) / table["sd"]
    assert abs(errors["with a"]) < 2 < abs(errors["as fitted"])


def test_leaving_out_a_covariate_equals_the_model_without_it(loans, loan_roles, quick_fit):
    fit = quick_fit(loans, 20, **loan_roles, outcome_formula="income * tenure + home")
    table = bo.sensitivity.covariates(fit).summary()
    roles = loan_roles | {"covariates": ["home"], "outcome_formula": "tenure + home"}
    direct = quick_fit(loans, 20, **roles).mean().summary()
    assert list(table.index.unique(0)) == ["as fitted", "without income", "without home"]
    assert table.loc[("without income", "all"), "mean"] == pytest.approx(direct["mean"]["all"])


def test_results_show_and_draw_names_as_text(curve, loan_fit):
    comparison = bo.sensitivity.covariates(loan_fit, leave_out="home", **QUESTION)
    means = bo.sensitivity.selection(loan_fit, grid=[0, 1])
    assert "best policy changes" in repr(curve)
    assert means.tipping_points().empty
    for result in (curve, comparison):
        assert "&lt;b&gt;" in result._repr_html_()
        assert "<b>'" not in result._repr_html_()
        for var in (None, "gain", "selection"):
            ax = result.plot(var=var)
            assert ax.get_xlabel() and ax.get_ylabel()
        assert r"\$everyone\$ <b>" in [t.get_text() for t in result.plot().get_legend().texts]
    assert means.plot(ax=ax) is ax
    with pytest.raises(ValueError, match="mean"):
        means.plot(var="gain")


def test_bad_arguments_are_refused(loan_fit, loans, loan_roles, quick_fit):
    for study, options, error, message in (
        ("selection", {"grid": [0, np.nan]}, ValueError, "finite"),
        ("selection", {"grid": range(1000)}, ValueError, "200"),
        ("shadow_leak", {"grid": [0], "prior": 0.1}, ValueError, "not both"),
        ("shadow_leak", {"shadow": "income"}, bo.DataError, "not a shadow"),
        ("covariates", {"add": "repaid"}, bo.DataError, "one role"),
        ("covariates", {"add": "amonut"}, bo.DataError, "Did you mean 'amount'"),
        ("covariates", {"leave_out": "tenure"}, bo.DataError, "not a covariate"),
    ):
        with pytest.raises(error, match=message):
            getattr(bo.sensitivity, study)(loan_fit, **options)
    with pytest.raises(bo.DataError, match="no shadow"):
        bo.sensitivity.shadow_leak(quick_fit(loans, 4, **loan_roles | {"shadow": []}))


def test_a_study_and_the_report_keep_the_doubts_about_a_policy(quick_fit, tmp_path):
    world = bo.datasets.simulate("strong", 3000, random_seed=0)
    old = world.data["approved"] + np.random.default_rng(0).normal(0, 0.3, 3000)
    fit = quick_fit(world.data.assign(old=old), 30, **world.roles)
    with pytest.warns(bo.ReliabilityWarning, match="'old' may be biased") as caught:
        study = bo.sensitivity.selection(fit, grid=[0.6], policies={"old": lambda d: d.old > 0.5})
    assert {warning.filename for warning in caught} == {__file__}
    assert "may be biased" in fit.report(tmp_path / "page.html", sensitivity=[study]).read_text()
