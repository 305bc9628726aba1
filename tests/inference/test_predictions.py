import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_onesided as bo
from bayes_onesided.inference import predictions


def test_predictions_match_the_known_law(quick_fit):
    world = bo.datasets.simulate("binary", 20_000, random_seed=0)
    fit = quick_fit(world.data, **world.roles)
    rows = pd.DataFrame({"a": [-1, 0, 1.0], "b": [0.5, 0, -1], "z": [0, -1, 0.5]})
    repays = expit(1 + 0.7 * rows.a - 0.5 * rows.b + rows.z)
    good, bad = expit(1.2 + 0.5 * rows.a), expit(-0.3 + 0.5 * rows.a)
    approval = repays * good + (1 - repays) * bad
    truths = repays, repays * good / approval, repays * (1 - good) / (1 - approval)
    for given, truth in zip(predictions.GIVEN, truths, strict=True):
        found = fit.predict(rows, given=given).summary()
        assert (abs(found["mean"] - truth) < 3.5 * found["sd"]).all()
        np.testing.assert_allclose(found["approval_probability"], approval, atol=0.03)


def test_a_single_row_gets_what_it_got_in_the_table(loan_fit, loans):
    row = loans.loc[[17], ["tenure", "home", "income"]]
    pd.testing.assert_frame_equal(
        loan_fit.predict(row).summary(), loan_fit.predict().summary().loc[[17]]
    )


def test_rows_beyond_the_fitted_range_stay_in_order(loan_fit):
    rows = pd.DataFrame({"income": 40_000, "home": "OWN", "tenure": [-1e9, 1, 6, 11, 1e9]})
    mean = loan_fit.predict(rows).summary()["mean"]
    assert mean.between(0, 1).all() and mean[0] < mean[2] < mean[4]


def test_unusable_rows_are_refused(loan_fit, loans, monkeypatch):
    with pytest.raises(bo.DataError, match=r"'home' has a level not seen in fitting.* 'boat'"):
        loan_fit.predict(loans.assign(home="boat"))
    with pytest.raises(bo.DataError, match="no column 'income'"):
        loan_fit.predict(loans.drop(columns=["tenure", "income"]))
    monkeypatch.setattr(predictions, "MAX_CELLS", 10_000)
    with pytest.raises(bo.DataError, match="too large for memory"):
        loan_fit.predict()
