"""The pseudo-outcomes against Theorems 4.5 and 4.6 of Chu et al., by quadrature."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit

import bayes_onesided as bo
from bayes_onesided.estimation import totals
from bayes_onesided.inference.bootstrap import Bootstrap
from bayes_onesided.influence import formulas, pseudo_outcomes


@pytest.mark.parametrize("identify", ["shadow", "formula"])
@pytest.mark.parametrize("name", ["strong", "binary"])
def test_the_formulas_are_those_of_the_theorems(name, identify, quick_fit):
    world = bo.datasets.simulate(name, 200, random_seed=0)
    influence = quick_fit(world.data, 4, **world.roles | {"identify": identify})._influence
    spec, gamma = influence.spec, 0.6
    at = influence.evidence[0].balanced(gamma, shadows=False)
    law = at.law
    if name == "strong":
        nodes, mass = np.polynomial.hermite_e.hermegauss(60)
        grid, mass = law.mean + law.sigma * nodes[:, None], mass[:, None] / mass.sum()
    else:
        grid, mass = np.array([[0.0], [1.0]]), np.vstack([1 - law.p, law.p])

    def alpha(eta):
        """φ(u, y; η), in which the last term of the balance is an offset that moves with γ."""
        anchor = at.form.anchor(spec.likelihood, at.model.rows, eta[-1:, None])
        fixed = at.mode.point[-1] * at.basis[-1] - eta[-1] * at.form.centre
        return eta[:-1] @ spec.rows.approval + anchor + fixed

    def approval(y, eta):
        return expit(alpha(eta) + eta[-1] * y)

    def among_approved(values):
        return (mass * values).sum(axis=-2)

    eta = np.append(at.mode.point[:-1], gamma)
    a, y = spec.rows.approved, world.data.y.fillna(0).to_numpy()
    phi, seen = approval(grid, eta), approval(y, eta)[0]
    steps = 1e-5 * np.eye(len(eta))
    slopes = np.array([(approval(grid, eta + e) - approval(grid, eta - e)) / 2e-5 for e in steps])
    score = (seen - a) / seen * among_approved(slopes / phi**2) / among_approved((phi - 1) / phi**2)
    imputed = among_approved((1 - phi) / phi**2 * grid) / among_approved((1 - phi) / phi**2)
    psi = a * y / seen + (1 - a / seen) * imputed

    imbalance, log_mgf = formulas.imbalance(at.odds, a, 1 - a), law.log_mgf(-gamma)
    overlap = formulas.overlap(alpha(eta) - log_mgf, log_mgf, law.log_mgf(-2 * gamma))
    ours = formulas.efficient_score(
        imbalance, overlap, np.vstack([spec.rows.approval, at.shadow_direction])
    )
    np.testing.assert_allclose(ours, score, atol=1e-5)
    targets, untrimmed = spec.rows.targets, formulas.trimming_factor(overlap[0], 200) == 1
    computed = pseudo_outcomes.pseudo_outcomes(
        pseudo_outcomes.BookTraits.of(at.model.rows),
        at.model.rows,
        targets,
        at.means,
        at.odds,
        overlap[0],
        None,
    )
    np.testing.assert_allclose(
        (computed.approved[0] + computed.rejected[0])[untrimmed], psi[untrimmed]
    )
    assert untrimmed.mean() > 0.8


def test_selection_zero_is_the_doubly_robust_estimate(quick_fit):
    world = bo.datasets.simulate("curved", 4000, random_seed=0)
    formulas = {"outcome_formula": "a + b + z", "approval_formula": "a + b"}
    fit = quick_fit(world.data, 500, **world.roles, **formulas, priors=bo.Priors(selection=0))
    d = world.data
    a, y, x = d.approved.to_numpy(), d.y.fillna(0).to_numpy(), np.c_[np.ones(4000), d.a, d.b, d.z]
    mean = x @ np.linalg.lstsq(x[a], y[a])[0]
    chance = expit(x @ optimize.root(lambda b: x.T @ (a - expit(x @ b)), np.zeros(4)).x)
    scores = (d.a + d.z > -0.8) * (mean + a * (y - mean) / chance)
    with pytest.warns(bo.ReliabilityWarning):  # Outcomes here are not missing at random.
        row = (
            fit.evaluate({"rule": world.policies["rule"], "z": lambda d: d.z > 0})
            .summary()
            .loc["rule"]
        )
    assert row["mean"] == pytest.approx(scores.mean(), abs=0.15 * scores.sem())
    assert row["missing_at_random"] == pytest.approx(scores.mean(), abs=0.1 * scores.sem())
    assert row["sd"] == pytest.approx(scores.sem(), rel=0.15)


def test_weights_on_few_clusters_give_a_mean_students_distribution():
    rng = np.random.default_rng(0)
    values = rng.normal(size=12)
    weights = Bootstrap.draw(np.arange(12), np.ones(12), 40_000, True, rng).weights
    errors = (weights @ values / 12 - values.mean()) / stats.sem(values)
    assert weights.min() > 0
    assert np.quantile(np.abs(errors), 0.9) == pytest.approx(stats.t.ppf(0.95, 11), rel=0.06)


BOOKS = {
    "plain": {},
    "no shadow": {"shadow": []},
    "everything": {
        "automatic": "automatic",
        "test_cell": "cell",
        "test_chance": 0.2,
        "booked": "booked",
    },
}


@pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")
@pytest.mark.parametrize("book", BOOKS)
def test_the_lines_for_long_tables_agree_with_scoring_every_row(book, quick_fit, monkeypatch):
    world, rng = bo.datasets.simulate("binary", 9000, random_seed=0), np.random.default_rng(1)
    data = world.data.assign(
        band=world.data.b > 0, rare=np.where(world.data.index < 6, "rare", "usual")
    )
    if book == "everything":
        automatic = data.a.abs() > 1
        approved = data.approved.mask(automatic, data.a > 0)
        cell = ~approved & (rng.random(9000) < 0.2)
        booked = (approved | cell) & (rng.random(9000) < expit(1 - data.b))
        data = data.assign(
            automatic=automatic, approved=approved, cell=cell, booked=booked, y=world.outcomes
        )
    fit = quick_fit(data, 60, **{**world.roles, "covariates": ["a", "b", "rare"], **BOOKS[book]})
    draws = []
    for limit in (10**6, 5000):
        monkeypatch.setattr(totals, "LINEARISED_FROM", limit)
        values = fit.evaluate(world.policies, payoff={0: -1, 1: 0.5}, by="band")
        draws.append(values.idata["posterior"]["gain"].sel(policy="rule").to_numpy())
    error = np.sqrt(np.mean((draws[0] - draws[1]) ** 2, axis=(0, 1)))
    assert error.min() > 0 and (error < 0.15 * draws[0].std(axis=(0, 1))).all()


def test_slopes_from_a_sample_of_the_rows_agree_with_scoring_every_row(quick_fit, monkeypatch):
    world = bo.datasets.simulate("binary", 100_000, random_seed=0)
    fit = quick_fit(world.data, 30, **world.roles, boost=False)
    nuisance = fit._influence.draws("debiased")
    assert (
        len(nuisance.pivots) == 2
        and np.median(nuisance.predictor_variance) < totals._WELL_KNOWN_SD**2 / 4
    )
    policies = world.policies | {"a thin tail": lambda d: d["approved"] | (d["a"] < -2.5)}
    draws = []
    for limit in (10**6, 5000):
        monkeypatch.setattr(totals, "LINEARISED_FROM", limit)
        gain = fit.evaluate(policies, payoff={0: -1, 1: 0.5}).idata["posterior"]["gain"]
        draws.append(gain.drop_sel(policy="status quo").to_numpy())
    error = np.sqrt(np.mean((draws[0] - draws[1]) ** 2, axis=(0, 1)))
    assert error.min() > 0 and (error < 0.15 * draws[0].std(axis=(0, 1))).all()
