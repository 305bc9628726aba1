"""Whatever is not read as it is written, or rests on few rows, is named."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayes_onesided.errors import ReliabilityWarning
from bayes_onesided.improve import WhiteBox
from tests.improve.helpers import GREY, fitted, mean, model

N = 3_000
ONE_STEP = {"episode": None, "time": None}


@pytest.fixture
def table():
    """Acting adds 1 for each 10,000 of the reading above 45,000."""
    rng = np.random.default_rng(1)
    x, other, noise = rng.normal(size=(3, N))
    action = rng.integers(2, size=N)
    reading = (45_000 + 10_000 * x).round()
    columns = {"reading": reading, "other": other, "action": action, "propensity": 0.5}
    return pd.DataFrame(columns).assign(reward=action * x + 0.2 * noise)


@pytest.mark.parametrize("features", [None, "linear"])
@pytest.mark.parametrize(
    "codes", [[1e7], [999_999_999] * 2, [999_999_999] * 15, [999_999, -999_999, 999_998] * 300]
)
def test_special_codes_are_named_and_leave_the_columns_effect(table, codes, features):
    table.loc[7 : 6 + len(codes), "reading"] = codes
    with pytest.warns(ReliabilityWarning, match=rf"'reading'.*first {codes[0]:.1f} at row 7"):
        fit = fitted(table, features=features, **ONE_STEP)
    q = fit.predict(pd.DataFrame({"reading": [35_000, 45_000, 55_000]})).posterior["q"]
    assert_allclose(q.sel(action=1).mean(("chain", "draw")), [-1, 0, 1], atol=0.12)


def test_a_wild_reward_is_named_and_used_as_it_stands(table):
    for rewards in (table["reward"], (table["reward"] > 0) * 1.0):
        wild = table.assign(reward=rewards.mask(table.index == 9, 9_999_999))
        with pytest.warns(ReliabilityWarning, match=r"'reward'.*9999999.0 at row 9"):
            fit = fitted(wild, observed=[], **ONE_STEP)
        assert_allclose(
            fit.as_printed()["naive"], wild.groupby("action")["reward"].mean(), rtol=1e-9
        )


def test_long_tails_and_large_payoffs_pass_in_silence(table):
    rng = np.random.default_rng(2)
    tails = {"a": rng.lognormal(0, 1.5, N), "b": rng.poisson(4, N), "c": rng.standard_t(4, N)}
    table = table.assign(**tails, reward=rng.choice([0, 1, -50], N, p=[0.4, 0.55, 0.05]))
    with warnings.catch_warnings(record=True, action="always") as caught:
        model(table, observed=list(tails), **ONE_STEP)
    assert not caught


@pytest.mark.parametrize("name", ["reading", "action"])
def test_labels_that_differ_in_case_are_merged_with_a_warning(table, name):
    table[name] = np.resize(["AAA", "Aaa", "B", "B "], N)
    with pytest.warns(ReliabilityWarning, match=f"'{name}', the labels 'AAA', 'Aaa' differ"):
        fit = fitted(table, **ONE_STEP)
    assert fit.idata.posterior.sizes[{"reading": "observation"}.get(name, name)] == 2


@pytest.mark.parametrize(
    ("setting", "features"), [(WhiteBox("other"), "linear"), (GREY, "linear"), (GREY, None)]
)
@pytest.mark.parametrize("treated", [0, 4])
def test_a_tiny_cell_is_named_and_an_empty_one_has_no_value(table, setting, features, treated):
    table["reading"] = np.where(table.index < 40, "rare", np.resize(["a", "b"], N))
    table.loc[:39, "action"] = (np.arange(40) < treated) * 1
    with pytest.warns(ReliabilityWarning, match=f"1 has {treated} logged rows where reading=rare"):
        fit = fitted(table, setting, features=features, **ONE_STEP)
    assert np.isnan(mean(fit)[0, 2]).tolist() == [False, not treated]
