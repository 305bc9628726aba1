"""PreliZ is imported even where Numba can keep nothing on disk."""

import os
import subprocess
import sys
from pathlib import Path

import bayes_onesided as bo


def test_preliz_is_imported_in_a_read_only_install(tmp_path):
    # This stands in for PreliZ, which fails in the same way but is slow to compile afresh.
    (package := tmp_path / "preliz").mkdir()
    (package / "early.py").write_text("ANSWER = 21")
    (package / "__init__.py").write_text(
        "import numba, preliz.early\n@numba.njit(cache=True)\ndef double(x): return 2 * x\n"
    )
    # Files stand where Numba would make its folders, which stops even the superuser.
    (blocked := package / "__pycache__").touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    paths = os.pathsep.join(map(str, [tmp_path, Path(bo.__file__).parents[1]]))
    environment = os.environ | places | {"PYTHONPATH": paths}

    def run(code):
        command = [sys.executable, "-c", code]
        return subprocess.run(command, env=environment, text=True, capture_output=True, check=False)

    assert "cannot cache" in run("import preliz").stderr
    done = run(
        "from bayes_onesided.specification.beliefs import _import_preliz\n"
        "preliz = _import_preliz()\n"
        "print(preliz.double(preliz.early.ANSWER))"
    )
    assert done.stdout.strip() == "42", done.stderr
