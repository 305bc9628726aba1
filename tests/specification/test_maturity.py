"""Loans that were marked as matured for having defaulted are noticed, and no others."""

import numpy as np
import pytest

import bayes_onesided as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")


@pytest.mark.parametrize("early", [False, True])
def test_early_defaults_are_told_from_columns_that_record_the_outcome(early):
    book, rng = bo.datasets.simulate_book("zones", 6000, random_seed=0), np.random.default_rng(0)
    month, repaid = rng.integers(24, size=6000), book.data["repaid"]
    matured = (month < 16) | (early & (repaid == 0))
    paid_off = matured & (repaid == 1)
    table = book.data.assign(month=month, matured=matured, paid_off=paid_off)
    table["paid"] = np.where(paid_off, 1.2, rng.random(6000)) * table["amount"].median()
    model = bo.OneSidedModel(table, **book.roles, matured="matured", boost=False)
    messages = [doubt.message for doubt in model._spec.doubts if "matured" in doubt.message]
    assert len(messages) == early and all("'month'" in message for message in messages)
