"""A table with fewer known outcomes than terms."""

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo


@pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")
def test_outcomes_that_the_curves_fit_exactly_are_refused_with_a_remedy_that_works(quick_fit):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((200, 3)), columns=["a", "b", "z"])
    y = table["a"] + np.sin(2 * table["b"]) + table["z"] + 0.1 * rng.standard_normal(200)
    table["y"] = y.where(table.index < 14)
    roles = {"outcome": "y", "covariates": ["a", "b"], "shadow": ["z"]}
    with pytest.raises(bo.DataError, match=r"'y' is known in only 14 rows.*outcome_formula="):
        quick_fit(table, **roles)
    found = quick_fit(table, **roles, outcome_formula="a + b + z").mean().summary().loc["all"]
    assert y.mean() - 3 < found["lower"] < y.mean() < found["upper"] < y.mean() + 3
