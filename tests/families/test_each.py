"""What is particular to one family, and the parts that users build theirs from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_onesided as bo
from bayes_onesided.families import Binned, Family, Levels, LogNormal, Poisson, Predictor, math
from bayes_onesided.families.jets import Jet
from tests.families.cases import CASES

SHAPES = {
    "many zeros": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.2),
    "two values": lambda rng, n: rng.integers(2, size=n) * 5.0,
    "one exception": lambda rng, n: np.r_[np.zeros(n - 1), 1.0],
    "one huge value": lambda rng, n: np.r_[rng.normal(size=n - 1), 1e9],
    "heavy tail": lambda rng, n: rng.pareto(1.1, n),
    "far from zero": lambda rng, n: 1e9 + rng.normal(size=n),
    "small counts": lambda rng, n: rng.poisson(1, n).astype(float),
}


def model(table, family, **options):
    roles = {"outcome": "y", "approved": "approved", "covariates": ["a"], "shadow": ["z"]}
    return bo.OneSidedModel(table, **roles, family=family, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [12, 5000])
@pytest.mark.parametrize("shape", SHAPES)
def test_bins_keep_the_mean_of_any_shape(shape, rows):
    y = SHAPES[shape](np.random.default_rng(1), rows)
    constants = Binned().calibrate(y).constants
    encoded = Binned().encode(y, constants)
    shares = np.r_[1 - encoded[2:].sum() / rows, encoded[2:].mean(axis=1)]
    assert np.isfinite(encoded).all() and 2 <= len(shares) <= 8 and shares.min() > 0
    assert shares @ constants["atoms"].mean(axis=1) == pytest.approx(y.mean(), rel=1e-9)


def test_a_heavy_tail_leaves_enough_bins_for_the_bulk():
    y = np.random.default_rng(2).pareto(1.1, 600)
    assert len(Binned().calibrate(y).constants["atoms"]) >= 5


def test_bins_do_not_outscore_the_true_density_on_their_own_outcomes():
    rng, family, scores = np.random.default_rng(3), Binned(), []
    for _ in range(10):
        y = rng.uniform(size=600)
        calibration = family.calibrate(y)
        law = family.law([p.centre for p in calibration.predictors], calibration.constants)
        scores.append(law.logp(family.encode(y, calibration.constants)).mean())
    # The true log density is 0. Fitting 72 edges costs a new outcome about 36 / 600.
    assert -0.1 < np.mean(scores) < 0


def test_the_order_and_spelling_of_levels_do_not_change_the_answer():
    case = CASES["levels"]
    table = case.population(2000, seed=4)
    untidy = table.assign(y=table["y"].str.upper() + " ")
    turned = Levels(dict(reversed(case.family.scores.items())))
    first, second = (
        model(*arguments)
        .fit(method="laplace", random_seed=1)
        .evaluate(1, payoff=case.payoff)
        .summary()
        .loc["policy"]
        for arguments in ((table, case.family), (untidy, turned))
    )
    assert abs(first["mean"] - second["mean"]) < 0.2 * first["sd"]


@pytest.mark.filterwarnings("ignore:The fast path")
def test_a_level_that_nobody_reached_gets_almost_no_probability():
    table = CASES["levels"].population(1000, seed=5)
    family = Levels({"fraud": -1, "repaid": 1, "late": 0.5, "default": 0})
    fit = model(table, family).fit(method="laplace", draws=100, random_seed=1)
    values = fit.evaluate(1, payoff={"fraud": 1, "repaid": 0, "late": 0, "default": 0})
    assert abs(values.summary().loc["policy", "mean"]) < 0.02


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        (LogNormal(), [0, 1, 2], "'y' does not suit the LogNormal family.*positive"),
        (Poisson(), [0, 1, 2.5], "'y' does not suit the Poisson family.*2.5"),
        (Poisson(), [-1, 1, 2], "must hold counts"),
        (Levels({"good": 1, "bad": 0}), ["good", "bad", "late"], "'late'.*not among"),
    ],
)
def test_an_outcome_that_does_not_suit_is_refused(family, y, message):
    table = pd.DataFrame(
        {"y": y * 4, "a": range(12), "z": range(12), "approved": [1] * 9 + [0] * 3}
    )
    with pytest.raises(bo.DataError, match=message):
        model(table, family)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Binned(bins=1), "from 2 to 20"),
        (lambda: Binned(bins=4.5), "whole number"),
        (lambda: Levels({"a": 1, "b": 1}), "two different"),
        (lambda: Levels({"a": 1, "b": np.nan}), "finite"),
        (lambda: Levels({"a": 1, " A": 0}), "case or spaces"),
        (lambda: Levels(["good", "bad"]), "mapping"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_an_unfinished_family_says_what_it_lacks():
    @dataclass(frozen=True)
    class Unfinished(Family):
        def calibrate(self, y):
            return Poisson().calibrate(y)

    with pytest.raises(TypeError, match="law"):
        Unfinished()


@pytest.mark.parametrize("predictors", [[Predictor("a", varies=False)], [Predictor("a")] * 2])
def test_predictors_that_cannot_be_fitted_are_refused(predictors):
    with pytest.raises(ValueError, match="distinct names, and one must vary"):
        bo.families.Calibration(predictors)


FORMULAS = {name: getattr(math, name) for name in math.__all__} | {
    "logsumexp": lambda x: math.logsumexp([x, 0.0, x * x]),
    "arithmetic": lambda x: (2 - x) / (x**1.5 + 1) - 3 / x + np.ones(2) * -x,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_each_function_agrees_on_arrays_jets_and_tensors(name):
    import pytensor
    import pytensor.tensor as pt

    f, x, h = FORMULAS[name], np.array([0.3, 2.0]), 1e-4
    jet = f(Jet(x, {0: 1.0}))
    tensor = f(pt.as_tensor(x)).eval(mode=pytensor.compile.mode.Mode("py", None))
    np.testing.assert_allclose([jet.value, tensor], [f(x), f(x)])
    np.testing.assert_allclose(jet.first[0], (f(x + h) - f(x - h)) / (2 * h), rtol=1e-5)
    np.testing.assert_allclose(jet.second[0, 0], (f(x + h) - 2 * f(x) + f(x - h)) / h**2, rtol=1e-4)


def test_the_log_normal_density_is_in_the_outcomes_units():
    family, y = LogNormal(), np.array([0.5, 40.0])
    logp = family.law([1.0, 0.7], {}).logp(family.encode(y, {}))
    np.testing.assert_allclose(logp, stats.lognorm(0.7, scale=np.e).logpdf(y))
