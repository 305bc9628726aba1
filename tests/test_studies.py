import pandas as pd

from case_studies.studies import coverage


def test_the_coverage_study_resumes_where_it_stopped(tmp_path):
    def run(folder, runs):
        return coverage.main(["--quick", "--only", "weak", "--runs", runs, "--output", str(folder)])

    run(tmp_path / "stopped", "2")
    resumed = run(tmp_path / "stopped", "3")
    pd.testing.assert_frame_equal(resumed, run(tmp_path / "whole", "3"))
    assert list(resumed.index) == ["weak", "weakbin"]
