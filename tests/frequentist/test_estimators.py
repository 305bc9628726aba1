"""The estimators against the paper's formulas written out, a jackknife, and known truths."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayes_onesided as bo
from bayes_onesided.frequentist.nuisance import NuisanceRegression, RegressionLaw

pytestmark = pytest.mark.filterwarnings("error::bayes_onesided.ReliabilityWarning")

EVENT = {1: 1, 0: 0}


def estimate(simulation, data=None, **options):
    options.setdefault("policies", simulation.policies)
    options.setdefault("payoff", EVENT if simulation.outcomes.nunique() == 2 else None)
    table = simulation.data if data is None else data
    return bo.frequentist.estimate(table, **simulation.roles, **options)


@pytest.fixture(scope="module")
def case2():
    return bo.datasets.simulate("case2", 2000, random_seed=1)


def arrays(simulation):
    d = simulation.data
    return d.iloc[:, :3].to_numpy(), d["approved"].to_numpy(float), d["y"].fillna(0).to_numpy()


def terms(x, y):
    return np.c_[np.ones(len(x)), x[:, :2], np.broadcast_to(y, len(x))]


def test_naive_weighting_solves_the_papers_equation_7(case2):
    x, a, y = arrays(case2)
    g = np.c_[np.ones(len(x)), x]
    eta = optimize.fsolve(lambda eta: (1 - a / expit(terms(x, y) @ eta)) @ g, [0.5, 1, 1, 0.5])
    estimates = estimate(case2, method="ipw-naive")
    assert estimates.selection["estimate"] == pytest.approx(eta[-1], abs=1e-5)
    np.testing.assert_allclose(estimates.scores, a * y / expit(terms(x, y) @ eta), rtol=1e-4)


def test_scenario_one_is_the_papers_equations_6_and_8(case2):
    x, a, y = arrays(case2)
    model = make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky"))
    p = model.fit(x[a == 1], y[a == 1]).predict_proba(x)[:, 1].clip(0.005, 0.995)

    def given_approval(eta, f):
        at_one, at_zero = (f(expit(terms(x, v) @ eta), v) for v in (1.0, 0.0))
        return p * at_one + (1 - p) * at_zero

    def efficient_score(eta):
        numerator = given_approval(eta, lambda phi, v: terms(x, v).T * phi * (1 - phi) / phi**2)
        denominator = given_approval(eta, lambda phi, v: (phi - 1) / phi**2)
        return numerator / denominator @ (1 - a / expit(terms(x, y) @ eta))

    eta = optimize.fsolve(efficient_score, [0.5, 1, 1, 0.5])
    phi = expit(terms(x, y) @ eta)
    m = given_approval(eta, lambda phi, v: (1 - phi) / phi**2 * v)
    m /= given_approval(eta, lambda phi, v: (1 - phi) / phi**2)
    psi = a * y / phi + (1 - a / phi) * m

    estimates = estimate(case2, regressor=model, folds=1)
    assert estimates.selection["estimate"] == pytest.approx(eta[-1], abs=1e-4)
    np.testing.assert_allclose(estimates.scores, psi, atol=1e-3)
    value = (case2.policies["mix 0.7"](case2.data) * psi).mean()
    assert estimates.summary().loc["mix 0.7", "estimate"] == pytest.approx(value, abs=1e-5)
    weighted = estimate(case2, regressor=model, folds=1, method="ipw-efficient")
    np.testing.assert_allclose(weighted.scores, a * y / phi, rtol=1e-3)


def test_doubly_robust_is_the_usual_formula():
    simulation = bo.datasets.simulate("strong", 500, random_seed=2)
    x, a, y = arrays(simulation)
    mean = LinearRegression().fit(x[a == 1], y[a == 1]).predict(x)
    chance = LinearRegression().fit(x, a).predict(x).clip(0.005, 0.995)
    estimates = estimate(simulation, method="dr", regressor=LinearRegression(), folds=1)
    np.testing.assert_allclose(estimates.scores, a / chance * (y - mean) + mean, atol=1e-8)


def test_regression_finds_the_tilted_means_of_a_known_law():
    rng = np.random.default_rng(3)
    group = rng.integers(2, size=200_000)
    centre, sd = 3.0 * group, 0.5 + 0.5 * group
    y, seen = rng.normal(centre, sd), np.ones(len(group), dtype=bool)
    regression = NuisanceRegression(None, group[:, None] * 1.0, 0 * group, None)
    law = RegressionLaw(regression, y, seen, regression.mean(y, seen))
    np.testing.assert_allclose(law.log_mgf(-0.7), -0.7 * centre + (0.7 * sd) ** 2 / 2, atol=0.02)
    np.testing.assert_allclose(law.tilted_mean(-0.7), centre - 0.7 * sd**2, atol=0.02)


def test_the_standard_error_matches_the_jackknife():
    simulation = bo.datasets.simulate("strong", 3000, random_seed=4)
    data = simulation.data.assign(block=np.arange(3000) % 30)

    def figures(rows):
        estimates = estimate(simulation, rows, method="ipw-naive", cluster="block")
        return estimates.summary().loc["rule"], estimates.selection

    left_out = [figures(data[data["block"] != k]) for k in range(30)]
    for position, whole in enumerate(figures(data)):
        jackknife = np.sqrt(29 * np.var([pair[position]["estimate"] for pair in left_out]))
        assert whole["se"] == pytest.approx(jackknife, rel=0.05)


@pytest.mark.parametrize("scenario", ["strong", "binary"])
def test_shadow_methods_find_the_truth_that_missing_at_random_misses(scenario):
    simulation = bo.datasets.simulate(scenario, 20_000, random_seed=5)
    truth = simulation.true_value(simulation.policies["rule"])
    rows = {}
    for method in ("efficient", "ipw-efficient", "ipw-naive"):
        estimates = estimate(simulation, method=method)
        rows[method] = row = estimates.summary().loc["rule"]
        assert abs(row["estimate"] - truth) < 3.5 * row["se"] < 0.05
        assert (
            abs(estimates.selection["estimate"] - simulation.selection)
            < 3.5 * estimates.selection["se"]
        )
    at_random = estimate(simulation, method="dr").summary().loc["rule"]
    assert at_random["estimate"] - truth > 6 * at_random["se"]
    assert rows["efficient"]["se"] < min(rows["ipw-efficient"]["se"], rows["ipw-naive"]["se"])
    assert rows["ipw-efficient"]["efficiency_bound"] == rows["efficient"]["efficiency_bound"]
    assert np.isnan(at_random["efficiency_bound"])


def test_the_efficiency_bound_is_that_of_theorem_4_6():
    """At the true law of `binary`, with D from Var(S) as the paper gives it."""
    simulation = bo.datasets.simulate("binary", 100_000, random_seed=6)
    x, a, y = arrays(simulation)
    policy, eta = x[:, 0] + x[:, 2] > -0.8, np.array([-0.3, 0.5, 0, 1.5])
    p = expit(1 + x @ [0.7, -0.5, 1])
    phi_at_one, phi_at_zero, phi = (expit(terms(x, v) @ eta) for v in (1.0, 0.0, y))
    total = p * (1 - phi_at_one) / phi_at_one + (1 - p) * (1 - phi_at_zero) / phi_at_zero
    m = p * (1 - phi_at_one) / phi_at_one / total
    slopes = terms(x, 1.0).T * p * (1 - phi_at_one), terms(x, 0.0).T * (1 - p) * (1 - phi_at_zero)
    efficient_score = sum(slopes) / total * (a / phi - 1)
    d = np.linalg.solve(
        np.cov(efficient_score), (policy * (m * sum(slopes) - slopes[0])).mean(axis=1)
    )
    bound = np.var(policy * (a * y / phi + (1 - a / phi) * m) + d @ efficient_score)
    estimated_bound = estimate(simulation).summary().loc["rule", "efficiency_bound"]
    assert estimated_bound == pytest.approx(bound, rel=0.05)


def test_a_policy_that_looks_at_approval_and_a_payoff_by_row():
    simulation = bo.datasets.simulate("binary", 20_000, random_seed=7)
    policies = {"widen": lambda d: d["approved"] | (d["z"] > 0), "same": "approved", "nobody": 0}
    payoff = {1: "a", 0: -1}
    estimates = estimate(simulation, policies=policies, payoff=payoff)
    table, data = estimates.summary(), simulation.data
    truth = simulation.true_value(policies["widen"], payoff=payoff)
    assert abs(table.loc["widen", "estimate"] - truth) < 3.5 * table.loc["widen", "se"]
    past = pd.Series(np.where(data["y"] == 1, data["a"], -1) * data["approved"])
    assert table.loc["same", ["estimate", "se"]].tolist() == pytest.approx(
        [past.mean(), past.sem()]
    )
    assert table.loc["nobody", ["estimate", "se"]].tolist() == [0, 0]
    difference = estimates.compare("widen", prob=0.9)
    assert difference[["estimate", "lower"]].tolist() == pytest.approx(
        table.loc["widen", ["gain", "gain_lower"]].tolist()
    )
    assert estimates.compare("same")["p_value"] == 1


@pytest.mark.parametrize("method", ["efficient", "dr"])
def test_sampling_weights_restore_the_rejected(method):
    simulation = bo.datasets.simulate("strong", 20_000, random_seed=8)
    data = simulation.data.assign(weight=lambda d: np.where(d["approved"], 1, 4))
    sampled = data[data["approved"] | (data.index % 4 == 0)]
    whole = estimate(simulation, method=method).summary().loc["rule"]
    weighted = estimate(simulation, sampled, method=method, weights="weight").summary().loc["rule"]
    assert abs(weighted["estimate"] - whole["estimate"]) < 3 * weighted["se"] < 0.05


def test_repeating_rows_within_clusters_adds_no_information(case2):
    doubled = pd.concat([case2.data] * 2).reset_index(names="person")
    original = estimate(case2, method="ipw-naive").summary()
    pd.testing.assert_frame_equal(
        estimate(case2, doubled, method="ipw-naive", cluster="person").summary(),
        original,
        rtol=1e-3,
    )
