"""The study of the paper's tables runs in its quick form, and carries on from what it saved."""

import pandas as pd

from case_studies.studies import paper_tables


def test_the_quick_study(tmp_path):
    arguments = ["--quick", "--only", "1000", "--output", str(tmp_path)]
    table = paper_tables.main(arguments)
    estimators = set(table.loc["case2, 1000, splines"].index.unique("estimator"))
    assert estimators == {*paper_tables.METHODS, "Bayesian", "full data"}
    row = table.loc["case1, 1000, splines", "efficient", "mix 0.6"]
    assert float(row["RMSE"].split()[0]) < row["printed RMSE"]
    pd.testing.assert_frame_equal(paper_tables.main(arguments), table)
