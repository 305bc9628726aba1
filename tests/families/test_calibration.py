"""The calibration study can tell a wrong posterior from a right one."""

import numpy as np
import pandas as pd

from case_studies.studies import calibration


def test_new_tables_leave_the_prior_as_it_was():
    template = calibration.template("Gaussian", 200)
    _, spec = calibration.simulate(template, np.random.default_rng(1))
    assert not np.array_equal(spec.rows.encoded, template.rows.encoded)
    assert spec.selection_prior == template.selection_prior
    assert spec.likelihood.predictors == template.likelihood.predictors


def test_ranks_that_crowd_the_ends_are_noticed():
    ranks = pd.DataFrame({"even": range(100), "narrow": [0, 99] * 50, "warned": False})
    table = calibration.summarise(ranks)
    assert table["p of uniform ranks"].tolist() == [1, 0]
    assert table["coverage"].str[:4].tolist() == ["0.90", "0.00"]
