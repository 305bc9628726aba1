"""The long study carries on from what it saved."""

import pandas as pd

from case_studies.studies import improve


def test_a_lost_scenario_is_run_again_to_the_same_figures(tmp_path):
    arguments = ["--quick", "--runs", "1", "--output", str(tmp_path)]
    table = improve.main(arguments)
    assert list(table.index) == list(improve.scenarios())
    (tmp_path / "improve-quick" / "clinic-grey.jsonl").unlink()
    pd.testing.assert_frame_equal(improve.main(arguments), table)
