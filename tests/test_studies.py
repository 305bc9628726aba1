import pandas as pd

from case_studies.studies import benchmark, coverage


def test_the_coverage_study_resumes_where_it_stopped(tmp_path):
    def run(folder, runs):
        return coverage.main(["--quick", "--only", "weak", "--runs", runs, "--output", str(folder)])

    run(tmp_path / "stopped", "2")
    resumed = run(tmp_path / "stopped", "3")
    pd.testing.assert_frame_equal(resumed, run(tmp_path / "whole", "3"))
    assert list(resumed.index) == ["weak", "weakbin"] and (resumed["median width"] > 0.1).all()


def test_the_benchmark_reports_time_and_memory(tmp_path):
    table = benchmark.main(["--quick", "--only", "1,000,000", "--output", str(tmp_path)])
    assert list(table.columns) == ["seconds", "fit", "second call", "peak GB"]
    assert (table > 0).all(axis=None)
