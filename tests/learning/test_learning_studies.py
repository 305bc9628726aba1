"""The studies of learning run in their quick form."""

from pathlib import Path

import pytest

from case_studies.studies import club_protocol, learning, real_tables, search_benchmark


@pytest.fixture
def quick(tmp_path):
    return ["--quick", "--runs", "1", "--output", str(tmp_path)]


def test_the_learning_study(quick):
    tables = learning.main(quick)
    everyone, best_tree, no_limit = tables["bounds"]["value"]
    assert (everyone, no_limit) == pytest.approx((2.0, 4.806), abs=0.003)  # by quadrature
    assert 4.45 < best_tree < no_limit
    assert tables["paper"].loc[("paper, 300", "Bayesian"), "runs"] == 1
    assert (len(tables["noise"]), len(tables["curve"])) == (3, 2)


def test_the_benchmark_and_its_baseline(quick):
    assert (search_benchmark.main(quick) >= 0).sum().sum() == 5


def test_the_real_data_protocol(quick, monkeypatch):
    monkeypatch.setenv("BO_DATA", str(Path(__file__).parents[3] / "shared" / "data"))
    if not real_tables.available():
        pytest.skip("The LendingClub table is not at hand.")
    table = club_protocol.main(quick)
    assert table.loc[("lender", 500, "Bayesian"), ("true", "runs")] == 1
