"""Each check is quiet on sound data, fires on data built to break it, and says what to do."""

import re
import warnings
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import preliz as pz
import pytest
import xarray as xr
from scipy.special import expit, ndtri

import bayes_onesided as bo
from bayes_onesided.diagnostics import assumption, computation
from bayes_onesided.diagnostics.outcome import outcome_fit
from bayes_onesided.diagnostics.plausibility import odds_ratio
from bayes_onesided.diagnostics.relevance import relevance
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.plots.checks import PLOTS
from case_studies.studies.checks import FIRED, SCENARIOS, Scenario, hidden, two_roots, two_shadows

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

BROKEN = [name for name, s in SCENARIOS.items() if s.breaks and s.settings["method"] == "laplace"]


@cache
def fitted(name):
    return SCENARIOS[name].fit(np.random.default_rng(0), draws=50)


@pytest.mark.parametrize("name", ["strong", "binary", "two shadows"])
def test_sound_data_pass_without_a_warning(name):
    assert not fitted(name).diagnose()["verdict"].isin(FIRED).any()
    with warnings.catch_warnings(action="error"):
        fitted(name).mean()


@pytest.mark.parametrize("name", BROKEN)
def test_a_check_fires_on_the_data_built_to_break_it(name):
    assert fitted(name).diagnose().loc[list(SCENARIOS[name].breaks), "verdict"].isin(FIRED).all()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("irrelevant shadow", "mostly prior"),
        ("two roots", "second root|double root"),
        ("no root", "no root"),
        ("only shadow leaks", "hard to believe"),
    ],
)
def test_a_user_who_never_diagnoses_is_told_the_cause(name, cause):
    with pytest.warns(bo.ReliabilityWarning, match=cause):
        fitted(name).mean()
    with warnings.catch_warnings(action="error"):
        fitted(name).mean(estimator="missing_at_random")


def test_an_irrelevant_shadow_leaves_selection_near_its_prior():
    fit = fitted("irrelevant shadow")
    draws = fit.mean().idata["posterior"]["selection_debiased"]
    z_values = fit._posterior.spec.selection_prior.to_standard_normal(draws)
    assert abs(z_values.mean()) < 0.75
    assert 0.7 < z_values.std() < 1.4


def test_a_lone_shadow_is_never_declared_sound():
    row = fitted("strong").diagnose().loc["shadow assumption"]
    assert row["verdict"] == "untestable"
    assert "looks exactly like γ" in row["advice"]
    assert fitted("two shadows").diagnose().loc["shadow assumption", "verdict"] == "ok"


def check(fit, name):
    return fit._examiner.check(name)


def test_a_declared_leak_is_not_held_against_the_fit(quick_fit):
    data, roles = two_shadows(3000, np.random.default_rng(1), leak=0.6)
    verdicts = [
        check(quick_fit(data, 30, **roles, priors=p), "shadow assumption").verdict
        for p in (
            bo.Priors(),
            bo.Priors(leak=0.6, leaking_shadow="w"),
            bo.Priors(leak=pz.Normal(0, 0.5), leaking_shadow="w"),
        )
    ]
    assert verdicts == ["fail", "ok", "ok"]


def test_the_imbalances_are_standard_normal_with_clusters_and_weights(quick_fit):
    rng, z_values = np.random.default_rng(2), []
    for _ in range(25):
        data, roles = two_shadows(900, rng)
        data = data[data["approved"] | (rng.random(len(data)) < 0.5)]
        data = pd.concat([data.assign(weight=2 - data["approved"], person=data.index)] * 3)
        fit = quick_fit(data, 10, **roles, weights="weight", cluster="person")
        z_values.extend(check(fit, "shadow assumption").evidence["score"].to_numpy())
    assert abs(np.mean(z_values)) < 0.3
    assert 0.75 < np.std(z_values) < 1.2


def test_relevance_predicts_how_far_the_posterior_narrows(quick_fit):
    simulation = bo.datasets.simulate("strong", 3000, selection=0.0, random_seed=3)
    priors = bo.Priors(selection=pz.Normal(0, 0.05))
    posterior = quick_fit(simulation.data, 300, **simulation.roles, priors=priors)._influence
    narrowing = 1 - posterior.posterior.draws.selection.var() / 0.05**2
    assert relevance(posterior, *posterior.evidence).figure == pytest.approx(narrowing, abs=0.05)


def test_both_roots_are_found_where_quadrature_puts_them():
    a, noise = np.meshgrid(*[ndtri((np.arange(300) + 0.5) / 300)] * 2)

    def rejected_over_weighted(selection, mean, sd):
        y = 0.3 * a + mean + sd * noise
        chance = expit(0.8 + 0.4 * a + 0.8 * y)
        middle = np.abs(a) < 0.1  # b(a) is free, so each value of a balances by itself.
        return np.log((1 - chance)[middle].sum() / (chance * np.exp(-selection * y))[middle].sum())

    def difference(selection):
        sides = [rejected_over_weighted(selection, *side) for side in ((0.4, 1.2), (-0.4, 0.7))]
        return sides[0] - sides[1]

    grid = np.linspace(-2, 3, 101) + 0.01
    exact = grid[np.flatnonzero(np.diff(np.sign([difference(x) for x in grid])))] + 0.025
    fit = Scenario(partial(two_roots, widening=0.25), n=40_000).fit(np.random.default_rng(0), 10)
    advice = check(fit, "one root").advice
    roots = [float(x) for x in re.findall(r"at γ = (-?[\d.]+)", advice)]
    assert len(exact) == 2
    assert roots == pytest.approx(exact, abs=0.3)


@pytest.mark.parametrize("n", [400, 2000])
def test_a_statistic_drowned_by_heavy_weights_is_no_second_root(n, quick_fit):
    rng, verdicts = np.random.default_rng(6), []
    for _ in range(5):
        a, z = rng.standard_normal((2, n))
        y = rng.poisson(np.exp(0.3 - 0.2 * a - 0.4 * z))
        data, roles = hidden(y, 1.2 + 0.4 * a - 0.5 * y, rng, {"a": a}, {"z": z})
        fit = quick_fit(data, 20, **roles, family=bo.families.Poisson())
        verdicts.append(check(fit, "one root").verdict)
    assert "fail" not in verdicts


def test_the_values_at_each_root_are_those_of_the_policies():
    checks = fitted("two roots").diagnose(policies={"everyone": 1})
    assert "'everyone' is worth" in checks.loc["one root", "advice"]


def test_strong_selection_that_the_user_expects_is_plausible(quick_fit):
    simulation = bo.datasets.simulate("binary", 4000, selection=3.5, random_seed=4)
    expected = bo.Priors.from_odds_ratio(10, 100)
    ratio, verdict = odds_ratio(quick_fit(simulation.data, 30, **simulation.roles)._influence)
    assert verdict != "ok"
    assert np.log(ratio) == pytest.approx(3.5, abs=1)
    posterior = quick_fit(simulation.data, 30, **simulation.roles, priors=expected)._influence
    assert odds_ratio(posterior)[1] == "ok"


SHAPES = {
    "LogNormal()": lambda f, rng: np.exp(f + 0.8 * rng.standard_normal(len(f))),
    "Poisson()": lambda f, rng: rng.poisson(np.exp(f - 0.5)),
    "Gaussian(varying_scale=True)": lambda f, rng: f + np.exp(f) * rng.standard_normal(len(f)),
    "Binned()": lambda f, rng: (rng.random(len(f)) < expit(f)) * rng.gamma(3, size=len(f)),
    "Levels({0: 0, 0.5: 0.5, 1: 1})": lambda f, rng: rng.binomial(2, expit(2 + f)) / 2,
}


@pytest.mark.parametrize("family", SHAPES)
def test_the_family_to_try_is_named_and_then_fits(family, quick_fit):
    rng = np.random.default_rng(5)
    a, z = rng.standard_normal((2, 2000))
    data, roles = hidden(
        SHAPES[family](0.3 * a + 0.5 * z, rng), 0.5 + a / 2, rng, {"a": a}, {"z": z}
    )
    with pytest.warns(bo.ReliabilityWarning, match=re.escape(f"family=bo.families.{family}")):
        quick_fit(data, 10, **roles)
    better = quick_fit(data, 10, **roles, family=eval(family, vars(bo.families)))
    assert outcome_fit(better._influence).verdict == "ok"


def test_a_missing_product_is_named():
    assert "'z × a'" in fitted("missing product").diagnose().loc["outcome fit", "advice"]


def test_the_sampler_check_reports_problems_and_short_chains():
    posterior = fitted("strong")._posterior
    run = replace(posterior.run, method="nuts", stats=xr.Dataset())
    diverged = replace(posterior, run=replace(run, problems=("9 of 100 draws diverged",)))
    assert computation.sampler(InfluenceFunctions(diverged)).verdict == "fail"
    assert "diverged" in computation.sampler(InfluenceFunctions(diverged)).advice
    assert computation.sampler(InfluenceFunctions(replace(posterior, run=run))).verdict == "warn"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"shadow": []}, {"shadow relevance": "fail", "shadow assumption": "untestable"}),
        ({"shadow": [], "covariates": []}, {"shadow relevance": "fail", "overlap": "ok"}),
        ({"priors": bo.Priors(selection=1.2)}, {"prior": "untestable", "one root": "untestable"}),
        ({"shadow": ["home"], "covariates": []}, {"weights": "ok", "outcome fit": "ok"}),
        ({"identify": "formula"}, {"shadow relevance": "ok", "one root": "ok"}),
        ({"priors": bo.Priors(selection=pz.HalfNormal(2))}, {"prior": "ok", "one root": "ok"}),
    ],
)
def test_every_kind_of_model_can_be_checked(change, expected, loans, loan_roles, quick_fit):
    checks = quick_fit(loans, 30, **loan_roles | change).diagnose()
    assert checks["verdict"][list(expected)].to_dict() == expected
    assert not checks["advice"].str.contains("nan").any()


def test_no_shadow_is_warned_of_unless_selection_is_fixed(loans, loan_roles, quick_fit):
    roles = loan_roles | {"shadow": []}
    with pytest.warns(bo.ReliabilityWarning, match="no shadow"):
        quick_fit(loans, 20, **roles).mean()
    with warnings.catch_warnings(action="error"):
        quick_fit(loans, 20, **roles, priors=bo.Priors(selection=0)).mean()


def test_checks_on_a_sample_of_a_long_table_agree_with_those_on_all(monkeypatch):
    sampled = fitted("strong")._influence
    monkeypatch.setattr(assumption, "_MAX_ROWS", 1000)
    assert assumption.shadow_assumption(sampled, *sampled.evidence).verdict == "untestable"


def test_the_table_shows_its_advice_whole_and_as_text(loans, loan_roles, quick_fit):
    data = loans.rename(columns={"tenure": "<b>$t$"})
    fit = quick_fit(data, 20, **loan_roles | {"shadow": ["<b>$t$"]})
    checks = fit.diagnose()
    assert isinstance(checks, pd.DataFrame)
    assert "bo.sensitivity.shadow_leak." in repr(checks)
    assert "bo.sensitivity.shadow_leak." in checks._repr_html_()
    assert "<b>" not in checks._repr_html_()
    assert type(checks[["verdict"]]) is pd.DataFrame
    for name in PLOTS:
        ax = fit.plot_check(name)
        assert ax.get_xlabel() and ax.get_ylabel()
        assert fit.plot_check(name, ax=ax) is ax
    with pytest.raises(ValueError, match="one root"):
        fit.plot_check("sampler")
    with pytest.raises(bo.DataError, match="needs policies"):
        fit.diagnose(payoff={1: 1, 0: -1})
