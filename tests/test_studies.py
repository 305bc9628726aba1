import pandas as pd
import pytest

from case_studies.studies import coverage, plans, real_tables, scorecards


def test_the_coverage_study_resumes_where_it_stopped(tmp_path):
    def run(folder, runs):
        return coverage.main(["--quick", "--only", "weak", "--runs", runs, "--output", str(folder)])

    run(tmp_path / "stopped", "2")
    resumed = run(tmp_path / "stopped", "3")
    pd.testing.assert_frame_equal(resumed, run(tmp_path / "whole", "3"))
    assert list(resumed.index) == ["weak", "weakbin"]


@pytest.mark.skipif(not real_tables.available(), reason="needs the public tables")
def test_the_study_of_scorecards_runs(tmp_path):
    table = scorecards.main(["--runs", "1", "--only", "club", "--output", str(tmp_path)])
    assert 0.5 < float(table.loc["card AUC: inferred_sample"].item().split()[0]) < 0.8


@pytest.mark.skipif(not real_tables.available(), reason="needs the public tables")
def test_a_plan_that_is_carried_out_narrows_the_interval(tmp_path):
    found = plans.main(["--runs", "1", "--output", str(tmp_path)]).iloc[:, 0]
    assert float(found["median plan width"]) < float(found["median width now"])
