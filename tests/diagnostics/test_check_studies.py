"""The study of the checks runs in its quick form, and two hard real cases are warned of."""

import numpy as np
import pytest

import bayes_onesided as bo
from case_studies.studies import checks, real_tables

FAST = {"method": "laplace", "draws": 10, "random_seed": 0, "progressbar": False}


@pytest.fixture
def club(public_data, monkeypatch):
    monkeypatch.setenv("BO_DATA", str(public_data))


def test_the_study_of_the_checks(tmp_path):
    table = checks.main(["--quick", "--runs", "1", "--output", str(tmp_path), "--only", "cut-off"])
    assert table.loc["hard cut-off", "overlap"] == 1


def test_a_real_leak_is_named(club):
    table, roles, _ = real_tables.club_policy()
    fit = bo.OneSidedModel(table, **roles).fit(**FAST)
    with pytest.warns(bo.ReliabilityWarning) as caught:
        fit.mean()
    assert any("may leak" in str(warning.message) for warning in caught)


def test_a_real_second_root_is_named(club):
    world, _ = real_tables.resample("club-return", 4000, np.random.default_rng(0))
    with pytest.warns(bo.ReliabilityWarning) as caught:
        bo.OneSidedModel(world.data, **world.roles).fit(**FAST).evaluate(world.policies)
    assert any("root" in str(warning.message) for warning in caught)
