"""A saved fit never changes in silence."""

import warnings
from pathlib import Path

import pytest

import bayes_onesided as bo
from bayes_onesided.influence import formulas
from bayes_onesided.storage import reference


@pytest.fixture(scope="module")
def path(loan_fit, tmp_path_factory):
    loan_fit.save(path := tmp_path_factory.mktemp("saved") / "fit.nc")
    return path


def test_a_file_whose_answers_stand_opens_quietly(path):
    with warnings.catch_warnings(action="error"):
        assert isinstance(bo.load(path), bo.Fit)


def test_a_later_engine_says_what_moved_and_since_when(path, monkeypatch):
    monkeypatch.setattr(formulas, "trimming_factor", lambda overlap, rows: 0 * overlap)
    monkeypatch.setattr(reference, "__version__", "9.0.0")
    message = rf"since version {bo.__version__} saved it.*9\.0\.0.*rejected's mean outcome was 0"
    with pytest.warns(bo.ReliabilityWarning, match=message):
        bo.load(path)


@pytest.mark.parametrize("file", ["format1/first.nc", "format2/zones.nc", "format3/zones.nc"])
def test_an_older_file_says_that_its_answers_may_have_moved(file):
    with pytest.warns(bo.ReliabilityWarning, match="before version 0.4.0.*may differ"):
        bo.load(Path(__file__).parent / file)
