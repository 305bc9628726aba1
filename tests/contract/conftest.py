import warnings

import pytest

import bayes_onesided as bo


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore", category=bo.ReliabilityWarning):
        yield
