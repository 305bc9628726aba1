"""Default terms for a table of many columns, few of which matter."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo

ROWS, NAMES = 2500, [f"x{i}" for i in range(100)]
ROLES = {"outcome": "y", "approved": "approved", "shadow": ["z"]}


@pytest.fixture(scope="module")
def world():
    """x0 bends the outcome, x1 bends approval, and x2, x3 and x4 each act along a line."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(len(NAMES), ROWS))
    z = 0.5 * x[4] + rng.normal(size=ROWS)
    y = rng.random(ROWS) < expit(0.7 * (x[0] ** 2 - 1) + 0.7 * x[2] + 1.4 * z)
    approved = rng.random(ROWS) < expit(0.8 - 0.5 * x[1] ** 2 + 0.6 * x[3] + y)
    table = pd.DataFrame(x.T, columns=NAMES)
    return table.assign(z=z, approved=approved, y=np.where(approved, y, np.nan)), y.mean()


@pytest.fixture(scope="module")
def fit(world, quick_fit):
    return quick_fit(world[0], **ROLES, covariates=NAMES)


def test_columns_earn_their_splines_and_the_rest_are_shrunk(fit):
    encoders = fit._posterior.spec.designs.covariates.encoders
    assert {e.factor.name for e in encoders if e.knots} == {"x0", "x1"}
    free = {e.factor.name for e in encoders if not e.shrunk}
    assert free >= set(NAMES[:5])
    assert len(free) <= 7


def test_idle_columns_cost_little_against_knowing_which_matter(world, fit, quick_fit):
    oracle = quick_fit(world[0], **ROLES, covariates=NAMES[:5])
    wide, narrow = (
        f.mean().idata["posterior"]["mean"].sel(applicants="all") for f in (fit, oracle)
    )
    assert abs(wide.mean() - world[1]) < 3 * wide.std()
    assert abs(wide.mean() - narrow.mean()) < narrow.std()
    assert wide.std() < 1.4 * narrow.std()


def test_a_wide_fit_is_saved_whole(world, fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    again = bo.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(*(f.predict(world[0][:5]).summary() for f in (fit, again)))
    pd.testing.assert_frame_equal(again.mean().summary(), fit.mean().summary())


def test_the_repr_of_a_wide_table_stays_short_and_a_narrow_one_is_not_screened(world):
    shown = repr(bo.OneSidedModel(world[0], **ROLES, covariates=NAMES))
    assert "of 100 numeric covariates, splines for 2" in shown
    assert "x99" not in shown
    narrow = bo.OneSidedModel(world[0], **ROLES, covariates=NAMES[:30])
    assert all(e.knots and not e.shrunk for e in narrow._spec.encoders)
