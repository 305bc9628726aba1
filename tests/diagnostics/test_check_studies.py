"""The long studies run in their quick form, and the two LendingClub cases are warned of."""

from case_studies.studies import checks, club_cases


def quick(folder, *more):
    return ["--quick", "--runs", "1", "--output", str(folder), *more]


def test_the_study_of_the_checks(tmp_path):
    table = checks.main(quick(tmp_path, "--only", "cut-off"))
    assert table.loc["hard cut-off", "overlap"] == 1


def test_the_club_cases_come_with_a_warning_that_names_the_cause(
    tmp_path, public_data, monkeypatch
):
    monkeypatch.setenv("BO_DATA", str(public_data))
    table = club_cases.main(quick(tmp_path))
    assert list(table.xs("as it is", level=1)["named"]) == ["True", "True"]
