"""The study of learning measures against the right bounds."""

import pytest

from case_studies.studies import learning


@pytest.fixture
def quick(tmp_path):
    return ["--quick", "--runs", "1", "--output", str(tmp_path)]


def test_the_bounds_are_those_of_quadrature(quick):
    tables = learning.main(quick)
    everyone, best_tree, no_limit = tables["bounds"]["value"]
    assert (everyone, no_limit) == pytest.approx((2.0, 4.806), abs=0.003)  # by quadrature
    assert 4.45 < best_tree < no_limit
