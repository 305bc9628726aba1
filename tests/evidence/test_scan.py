"""The scan over γ, against known truths, closed forms and refits."""

import warnings

import numpy as np
import pandas as pd
import preliz as pz
import pytest
from scipy import optimize, stats
from scipy.special import expit

import bayes_onesided as bo
from bayes_onesided.evidence import scan
from bayes_onesided.evidence.balance import solve_balance
from bayes_onesided.inference.sampling import regress_and_scan
from case_studies.studies.coverage import SIMULATED

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")


def test_the_balance_solves_its_equations_from_far_away():
    rng = np.random.default_rng(0)
    basis, offset = np.vstack([np.ones(500), rng.normal(size=(3, 500))]), rng.normal(size=500)
    approved, precision = rng.random(500) < expit(basis[1]), np.full(4, 0.3)

    def equations(b):
        return basis @ (approved * np.exp(-b @ basis - offset) - ~approved) - precision * b

    found = solve_balance(
        [basis], offset, 1.0 * approved, 1.0 * ~approved, np.full(4, 5.0), precision
    )
    np.testing.assert_allclose(found.point, optimize.root(equations, np.zeros(4)).x, atol=2e-3)


def test_a_two_by_two_table_has_the_closed_form_and_its_standard_error(quick_fit):
    """With a yes/no shadow and outcome, the odds of rejection solve two linear equations."""
    rng, n = np.random.default_rng(0), 15_000
    z = rng.random(n) < 0.5
    y = rng.random(n) < expit(-1 + 2 * z)
    seen = np.where(rng.random(n) < expit(0.2 + y), y, 2)
    counts = pd.crosstab(z, seen).to_numpy()

    def selection(counts):
        return -np.diff(np.log(np.linalg.solve(counts[:, :2], counts[:, 2]))).item()

    spread = np.std([selection(rng.poisson(counts)) for _ in range(2000)])
    table = pd.DataFrame({"z": z, "y": np.where(seen < 2, seen, np.nan)})
    found = quick_fit(table, 20, outcome="y", shadow="z").selection().summary().loc["shadow"]
    assert found["mean"] == pytest.approx(selection(counts), abs=0.1 * spread)
    assert found["sd"] == pytest.approx(spread, rel=0.05)


@pytest.mark.parametrize("name", SIMULATED)
def test_the_rejects_mean_falls_as_selection_rises(name, quick_fit):
    world = bo.datasets.simulate(name, 1000, random_seed=0)
    fit = quick_fit(world.data, 30, **world.roles)
    grid = np.linspace(-2, 2, 9) * fit.selection().summary().loc["prior", "sd"]
    curve = bo.sensitivity.selection(fit, grid=grid)
    assert curve.summary().xs("rejected", level="applicants")["mean"].is_monotonic_decreasing


def test_a_curve_that_heavy_weights_turn_round_is_warned_of(quick_fit):
    rng = np.random.default_rng(0)
    for _ in range(6):
        z = rng.normal(size=300)
        y = 0.5 * z + rng.standard_t(2.5, 300)
        table = pd.DataFrame({"z": z, "y": np.where(rng.random(300) < expit(y), y, np.nan)})
        fit = quick_fit(table, 20, outcome="y", shadow="z")
        with warnings.catch_warnings(record=True, action="always") as caught:
            curve = bo.sensitivity.selection(fit, grid=np.linspace(-2, 2, 17)).summary()
        rise = curve.xs("rejected", level="applicants")["mean"].diff().max()
        assert any("turns round" in str(w.message) for w in caught) == (rise > 0.01)
        if rise > 0.01:
            return
    pytest.fail("No table turned round, so the warning went untested.")


@pytest.mark.parametrize("estimator", ["debiased", "eif", "missing_at_random"])
def test_no_draw_of_a_rate_leaves_its_range_behind_a_cut_off(estimator, quick_fit):
    world = bo.datasets.simulate("binary", 600, selection=4, random_seed=0)
    table = world.data.assign(
        approved=world.data.approved & (world.data.a > -0.5), band=world.data.index % 20
    )
    fit = quick_fit(table, **world.roles)
    curve = fit.cutoffs("z", higher_is_better=False, payoff={0: 0, 1: 1}, estimator=estimator)
    means = fit.mean(by="band", estimator=estimator)
    for draws in (
        means.idata["posterior"]["mean"],
        *(curve.idata["posterior"][v] for v in ("value", "bad_rate")),
    ):
        assert draws.min() >= -1e-12 and draws.max() <= 1 + 1e-12


@pytest.mark.parametrize(
    "prior", [pz.Normal(0, 50), pz.Cauchy(0, 1), pz.Normal(-0.3, 0.05), pz.Uniform(2.5, 4)]
)
def test_another_prior_needs_no_refit_and_gives_a_refits_answer(prior, quick_fit):
    world, priors = bo.datasets.simulate("strong", 1500, random_seed=0), bo.Priors(selection=prior)
    fit, refit = (quick_fit(world.data, **world.roles, priors=p) for p in (bo.Priors(), priors))
    row = bo.sensitivity.priors(fit, {"other": priors}).summary().loc[("other", "all")]
    direct, gamma = refit.mean().summary().loc["all"], refit.selection().summary().loc["posterior"]
    assert row["how"] == "reweighted"
    assert row["selection"] == pytest.approx(gamma["mean"], abs=0.2 * gamma["sd"])
    assert row["mean"] == pytest.approx(direct["mean"], abs=0.3 * direct["sd"])
    if prior.cdf(0.6) - prior.cdf(0.5) > 1e-4:
        assert abs(gamma["mean"] - 0.6) < 3 * gamma["sd"] < 0.5


def test_the_grid_follows_evidence_far_beyond_a_narrow_prior(quick_fit):
    world = bo.datasets.simulate("strong", 12_000, random_seed=0)
    free, tight = (
        quick_fit(world.data, 10, **world.roles, priors=bo.Priors(selection=p))
        .selection()
        .summary()
        .loc["posterior"]
        for p in (pz.Normal(0, 10), pz.Normal(0, 0.05))
    )
    assert tight["mean"] == pytest.approx(free["mean"] / (1 + (free["sd"] / 0.05) ** 2), abs=0.05)


def test_one_selection_serves_the_repr_the_values_and_the_predictions(quick_fit):
    world = bo.datasets.simulate("hetero", 8000, random_seed=0)
    fit = quick_fit(world.data, **world.roles)
    selection = fit.selection()
    draws, row = selection.idata["posterior"]["selection"], selection.summary().loc["posterior"]
    np.testing.assert_array_equal(draws, fit.mean().idata["posterior"]["selection_debiased"])
    np.testing.assert_array_equal(draws, fit.idata["posterior"]["selection"])
    assert f"{row['lower']:.3g} to {row['upper']:.3g}" in repr(fit)
    approved, rejected = (
        fit.predict(world.data[:200], given=g).idata["posterior"]["outcome"].mean("applicant")
        for g in ("approved", "rejected")
    )
    assert (
        stats.spearmanr((approved - rejected).to_numpy().ravel(), draws.to_numpy().ravel())[0] > 0.8
    )
    labels = [text.get_text() for text in selection.plot().get_legend().get_texts()]
    assert labels == ["prior", "prior and shadow", "posterior"]


def test_two_tables_fitted_with_one_seed_are_not_tied(quick_fit):
    worlds = (bo.datasets.simulate("binary", 500, random_seed=seed) for seed in (0, 1))
    fits = [quick_fit(w.data, 200, **w.roles | {"shadow": []}) for w in worlds]
    for estimator in ("debiased", "plugin"):
        one, two = (f.mean(estimator=estimator).idata["posterior"]["mean"][..., 0] for f in fits)
        assert abs(np.corrcoef(one.to_numpy().ravel(), two.to_numpy().ravel())[0, 1]) < 0.2


def test_with_sampled_rejects_the_spread_of_selection_is_that_between_samples(quick_fit):
    found, linear = [], {"outcome_formula": "a + b + z", "approval_formula": "a + b"}
    for rng in np.random.default_rng(0).spawn(25):
        world = bo.datasets.simulate("strong", 5000, random_seed=rng)
        kept = world.data[world.data.approved | (rng.random(5000) < 0.05)]
        fit = quick_fit(kept, 50, **world.roles, **linear, weights=np.where(kept.approved, 1, 20))
        both = fit.idata["posterior"]["selection"], fit.selection().idata["posterior"]["selection"]
        found.append([float((draws.mean() - 0.6) / draws.std()) for draws in both])
    assert np.sqrt(np.mean(np.square(found), axis=0)) == pytest.approx([1, 1], abs=0.35)


@pytest.mark.parametrize("identify", ["shadow", "auto"])
def test_a_sketch_of_a_long_table_gives_the_evidence_of_all_its_rows(identify, monkeypatch):
    book = bo.datasets.simulate_book("zones", 30_000, test_chance=0.05, shadow=True, random_seed=0)
    spec = bo.OneSidedModel(book.data, **book.roles | {"identify": identify, "boost": False})._spec
    model, (whole,) = regress_and_scan(spec)
    monkeypatch.setattr(scan, "_SUBSAMPLE_ROWS", 6000)
    (sketched,) = scan.scan(spec, model)
    assert (whole.subsample_factor, sketched.subsample_factor) == (1, 5) and len(
        sketched.full_nodes
    ) <= 5
    ends = (each.density.quantile([0.05, 0.5, 0.95]) for each in (sketched, whole))
    np.testing.assert_allclose(*ends, atol=0.15 * whole.density.sd)
