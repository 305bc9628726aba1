import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import bayes_onesided as bo
from bayes_onesided.data.design import default_terms, learn_design, parse
from bayes_onesided.data.design.spline import learn_spline, spline_basis
from bayes_onesided.data.reader import READER


def learned(frame, formula=None):
    terms = default_terms(frame.columns) if formula is None else parse(formula, frame)
    return learn_design(frame, READER, list(terms), intercept=True, formula=terms, encoders={})


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([0.1, 1.0, 2.0]))
def test_a_smooth_is_orthogonal_to_the_line_and_straight_outside(seed, skew):
    x = np.random.default_rng(seed).lognormal(0, skew, 300)
    x = (x - x.mean()) / x.std()
    knots, values = learn_spline(x)
    np.testing.assert_allclose(spline_basis(x, knots, values) @ np.vander(x, 2), 0, atol=1e-6)
    beyond = spline_basis(x.max() + np.arange(1.0, 5.0), knots, values)
    np.testing.assert_allclose(np.diff(beyond, 2), 0, atol=1e-6)


def test_one_huge_value_cannot_steer_a_term():
    x = np.random.default_rng(0).lognormal(10, 0.5, 2000)
    clean = learned(pd.DataFrame({"x": x}))[1]
    spoiled = learned(pd.DataFrame({"x": np.append(x[:-1], 1e12)}))[1]
    assert np.abs(spoiled[1, :-1] - clean[1, :-1]).max() < 0.3


def test_a_column_that_is_mostly_one_value_keeps_its_other_values():
    x = np.where(np.arange(2000) % 200 == 0, np.arange(2000) + 100.0, 0)
    matrix = learned(pd.DataFrame({"x": x}))[1]
    assert np.isfinite(matrix).all() and np.corrcoef(matrix[1], x)[0, 1] > 0.999


@pytest.mark.parametrize(
    ("formula", "target"),
    [
        ("x * g", lambda d: d.x * (d.g == "b") - 2 * (d.g == "c")),
        ("x:g", lambda d: d.x * d.g.map({"a": 1, "b": -2, "c": 5})),
        ("g:h", lambda d: (d.g == "b") & (d.h == "u")),
        ("x * w", lambda d: 3 * d.x * d.w - d.w),
        ("x:w", lambda d: d.x * d.w),
        ("log(x) + I(w**2)", lambda d: np.log(d.x) - d.w**2),
    ],
)
def test_formulas_span_what_they_say(formula, target):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 3, (200, 2)), columns=["x", "w"])
    frame = frame.assign(g=rng.choice(list("abc"), 200), h=rng.choice(list("uv"), 200))
    design, matrix = learned(frame, formula)
    wanted = target(frame).to_numpy(dtype=float)
    np.testing.assert_allclose(np.linalg.lstsq(matrix.T, wanted)[0] @ matrix, wanted, atol=1e-8)
    np.testing.assert_allclose(design.matrix(frame.iloc[[7]], READER), matrix[:, [7]])


def test_an_interaction_is_recovered_in_the_users_units(quick_fit):
    world = bo.datasets.simulate("curved", 4000, selection=0, random_seed=0)
    table = world.data.assign(z=10 * world.data.z)
    fit = quick_fit(table, **world.roles, outcome_formula="a * z + b")
    coef = fit.idata["posterior"]["outcome_coef"].sel(outcome_term="a:z")
    assert abs(coef.mean() - 0.05) < 3.5 * coef.std() < 0.01


@pytest.fixture(scope="module")
def branches(quick_fit):
    rng, n = np.random.default_rng(0), 1200
    effects, branch, z = rng.normal(0, 0.4, 80), rng.integers(80, size=n), rng.normal(size=n)
    y = effects[branch] + z + rng.normal(size=n)
    table = pd.DataFrame({"branch": [f"b{i}" for i in branch], "z": z, "y": y})
    table["y"] = table.y.where(rng.random(n) < expit(1))
    return effects, table, quick_fit(table, 300, outcome="y", covariates="branch", shadow="z")


def test_pooling_beats_each_level_on_its_own(branches):
    effects, table, fit = branches
    names = [f"b{i}" for i in range(80)]
    pooled = fit.predict(pd.DataFrame({"branch": names, "z": 0.0}), given="approved").summary()
    alone = (table.y - table.z).groupby(table.branch).mean()[names].to_numpy()
    assert "pool(branch)" in repr(fit)
    assert np.mean((pooled["mean"] - effects) ** 2) < 0.75 * np.mean((alone - effects) ** 2)


def test_a_new_level_of_a_pooled_column_has_the_spread_of_levels(branches):
    effects, _, fit = branches
    rows = pd.DataFrame({"branch": ["new", "b1", "NEW "], "z": 0.0})
    found = fit.predict(rows, given="approved").summary()
    assert found["sd"][0] == found["sd"][2] > found["sd"][1]
    assert found["sd"][0] == pytest.approx(effects.std(), rel=0.35)
