"""The long studies run in their quick form, and carry on from what they saved."""

import pandas as pd

from case_studies.studies import improve, improve_benchmark


def test_the_coverage_study(tmp_path):
    arguments = ["--quick", "--output", str(tmp_path)]
    table = improve.main(arguments)
    assert list(table.index) == list(improve.scenarios())
    (tmp_path / "improve-quick" / "clinic-grey.jsonl").unlink()
    pd.testing.assert_frame_equal(improve.main(arguments), table)


def test_the_benchmark(tmp_path):
    table = improve_benchmark.main(["--quick", "--output", str(tmp_path)])
    assert list(table.index) == list(improve_benchmark.CASES)
    assert (table["steps"] >= 1_000).all()
