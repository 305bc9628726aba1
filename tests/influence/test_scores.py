"""The scores against Theorems 4.5 and 4.6 of Chu et al., with each expectation by quadrature."""

from dataclasses import replace

import numpy as np
import pytest
from bayes_onesided.influence.kernels import bootstrap_weights
from bayes_onesided.influence.tile import Tile
from scipy import optimize, stats
from scipy.special import expit

import bayes_onesided as bo
from bayes_onesided.influence import estimators, steps


@pytest.mark.parametrize("identify", ["shadow", "formula"])
@pytest.mark.parametrize("name", ["strong", "binary"])
def test_scores_are_those_of_the_theorems(name, identify, quick_fit):
    world = bo.datasets.simulate(name, 200, random_seed=0)
    posterior = quick_fit(world.data, 4, **world.roles, identify=identify)._posterior
    spec, draw = posterior.spec, posterior.draws[:1]
    tile = Tile(spec.likelihood, spec.rows, draw)
    law, gamma = tile.people.law, draw.selection.item()
    if name == "strong":
        nodes, mass = np.polynomial.hermite_e.hermegauss(60)
        grid, mass = law.mean + law.sigma * nodes[:, None], mass[:, None] / mass.sum()
    else:
        grid, mass = np.array([[0.0], [1.0]]), np.vstack([1 - law.p, law.p])

    def approval(y, eta):
        coef = draw.coef.copy()
        coef[0, spec.likelihood.approval_span] = eta[:-1]
        people = spec.likelihood.at(replace(draw, coef=coef), spec.rows)
        return expit(people.alpha(eta[-1]) + eta[-1] * y)

    def among_approved(values):
        return (mass * values).sum(axis=-2)

    eta = np.append(tile.eta.coef, gamma)
    a, y = spec.rows.approved, world.data.y.fillna(0).to_numpy()
    phi, seen = approval(grid, eta), approval(y, eta)[0]
    slopes = np.array(
        [
            (approval(grid, eta + e) - approval(grid, eta - e)) / 2e-5
            for e in 1e-5 * np.eye(len(eta))
        ]
    )
    score = (seen - a) / seen * among_approved(slopes / phi**2) / among_approved((phi - 1) / phi**2)
    guess = among_approved((1 - phi) / phi**2 * grid) / among_approved((1 - phi) / phi**2)
    psi = a * y / seen + (1 - a / seen) * guess

    weights = np.random.default_rng(0).exponential(size=200)
    ours = tile.efficient_score(tile.eta, weights * tile.share)[0]
    np.testing.assert_allclose(ours, score @ weights, atol=1e-5)
    np.testing.assert_allclose(a * y + tile.scores(tile.eta).hidden[0][0], psi, atol=1e-9)


def test_selection_zero_is_the_doubly_robust_estimate(quick_fit):
    world = bo.datasets.simulate("curved", 4000, random_seed=0)
    formulas = {"outcome_formula": "a + b + z", "approval_formula": "a + b"}
    fit = quick_fit(world.data, 500, **world.roles, **formulas, priors=bo.Priors(selection=0))
    d = world.data
    a, y, x = d.approved.to_numpy(), d.y.fillna(0).to_numpy(), np.c_[np.ones(4000), d.a, d.b, d.z]
    mean, u = x @ np.linalg.lstsq(x[a], y[a])[0], x[:, :3]
    chance = expit(u @ optimize.root(lambda b: u.T @ (a - expit(u @ b)), np.zeros(3)).x)
    scores = (d.a + d.z > -0.8) * (mean + a * (y - mean) / chance)
    with pytest.warns(bo.ReliabilityWarning):  # Outcomes here are not missing at random.
        row = (
            fit.evaluate({"rule": world.policies["rule"], "z": lambda d: d.z > 0})
            .summary()
            .loc["rule"]
        )
    assert row["mean"] == pytest.approx(scores.mean(), abs=0.15 * scores.sem())
    assert row["missing_at_random"] == pytest.approx(scores.mean(), abs=0.03 * scores.sem())
    assert row["sd"] == pytest.approx(scores.sem(), rel=0.15)


def test_bootstrap_weights_are_independent_exponentials_shared_by_clusters():
    keys = np.random.default_rng(0).integers(2**63, size=300)
    weights = bootstrap_weights(keys, np.arange(600) % 300, np.repeat([1.0, 3.0], 300))
    first = weights[:, :300]
    np.testing.assert_allclose(weights[:, 300:], 3 * first)
    assert stats.kstest(first.ravel(), "expon").pvalue > 1e-3
    for axis in (0, 1):
        assert abs(np.corrcoef(first.ravel(), np.roll(first, 1, axis).ravel())[0, 1]) < 0.015


def test_debiased_draws_solve_their_own_weighted_equations(loan_fit):
    influence = loan_fit._influence
    scorer, prior, rows = influence.scorer("debiased"), influence.prior, influence.rows
    for i in np.flatnonzero(scorer.converged)[:8]:
        one = slice(i, i + 1)
        tile = Tile(influence.likelihood, rows, influence.draws[one])
        weighted = bootstrap_weights(influence.keys[one], rows.cluster, rows.weight) * tile.share

        def equations(position, tile, weighted, own):
            score = tile.efficient_score(own.eta(position[None]), weighted)
            return own.penalised(score, position[None])[0]

        root = optimize.root(
            equations, prior.position(tile.eta)[0], (tile, weighted, prior.take(one))
        )
        exact = prior.eta(root.x[None]).selection.item()
        assert scorer.selection[i] == pytest.approx(exact, abs=0.3 * scorer.selection.std())
    assert scorer.converged.mean() > 0.9


@pytest.mark.parametrize("name", ["curved", "binary"])
def test_straight_lines_agree_with_the_steps_when_rows_are_many(name, quick_fit, monkeypatch):
    world = bo.datasets.simulate(name, steps.ONE_BLOCK + 5000, random_seed=0)
    payoff = {0: 0, 1: 1} if name == "binary" else None
    fit, draws = quick_fit(world.data, 40, **world.roles), []
    for spread in (np.inf, 0):
        monkeypatch.setattr(estimators, "_LINEAR_SPREAD", spread)
        fit = bo.Fit(fit._posterior)
        draws.append(fit.evaluate(world.policies, payoff=payoff).idata.posterior.value[..., 1])
        assert bool(fit._influence.scorer("debiased").root) == bool(spread)
    assert 0 < np.sqrt(np.mean((draws[0] - draws[1]) ** 2)) < 0.25 * draws[1].std()
