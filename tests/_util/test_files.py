"""A write that is cut short leaves nothing behind, and one in progress is left alone."""

import os
import subprocess
import sys

from bayes_onesided._util import files

DIES_WHILE_SAVING = """
import os, runpy, sys
os.fsync = lambda _: os._exit(9)
runpy.run_path(sys.argv[1])["write_atomically"](sys.argv[2], b"the applicants' rows")
"""


def test_the_next_save_removes_what_a_killed_one_left(tmp_path):
    command = [sys.executable, "-c", DIES_WHILE_SAVING, files.__file__, tmp_path / "first.nc"]
    assert subprocess.run(command, check=False).returncode == 9
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"the applicants' rows"]
    (tmp_path / ".saving-notes").write_text("the user's")
    files.write_atomically(tmp_path / "second.nc", b"more")
    assert {path.name for path in tmp_path.iterdir()} == {"second.nc", ".saving-notes"}


def test_a_save_in_progress_is_not_taken_for_a_killed_one(tmp_path, monkeypatch):
    def save_another(_):
        monkeypatch.undo()
        files.write_atomically(tmp_path / "quick.nc", b"quick")

    monkeypatch.setattr(os, "fsync", save_another)
    files.write_atomically(tmp_path / "slow.nc", b"slow")
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {b"slow", b"quick"}
