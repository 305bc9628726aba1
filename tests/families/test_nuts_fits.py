"""For every family, the PyMC model and the fast path are the same model."""

import numpy as np
import pytest

import bayes_onesided as bo
from tests.families.cases import CASES

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")


@pytest.mark.parametrize("name", CASES)
def test_a_short_nuts_fit_agrees_with_the_fast_path(name):
    table = CASES[name].population(1200, seed=4)
    model = bo.OneSidedModel(
        table.assign(y=table["y"].where(table["approved"])),
        outcome="y",
        covariates=["a"],
        shadow=["z"],
        family=CASES[name].family,
        outcome_formula="a + z",
        approval_formula="a",
    )
    exact, fast = (
        model.fit(method=method, draws=400, random_seed=0, progressbar=False).idata["posterior"]
        for method in ("nuts", "laplace")
    )
    for variable in exact.data_vars:
        nuts_draws, fast_draws = (
            draws[variable].to_numpy().reshape(800, -1) for draws in (exact, fast)
        )
        # One draw at a far root of γ can double an SD under either method, so compare intervals.
        nuts_quantiles, fast_quantiles = (
            np.quantile(x, [0.05, 0.5, 0.95], axis=0) for x in (nuts_draws, fast_draws)
        )
        width = nuts_quantiles[2] - nuts_quantiles[0]
        assert (np.abs(nuts_quantiles[1] - fast_quantiles[1]) < 0.4 * width / 3.29).all()
        np.testing.assert_allclose(width, fast_quantiles[2] - fast_quantiles[0], rtol=0.2)
