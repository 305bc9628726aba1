"""Time and memory of the cases in `timings`, each in a process of its own.

With `--beside COMMIT`, that commit's package takes turns with this one, so that both meet the same
machine. Leave the machine idle.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from case_studies.studies import harness, timings

ROOT, TODAY = Path(__file__).parents[2], "today"
_QUICK_ROWS = 3000


def measure(package: Path, case: str, rows: int) -> timings.Figures:
    """Run one case on the package in a folder."""
    settings = os.environ | {"PYTHONPATH": str(package), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-P", timings.__file__, case, str(rows)]
    return json.loads(subprocess.check_output(command, env=settings).splitlines()[-1])


def checked_out(commit: str, folder: str) -> Path:
    archive = subprocess.check_output(["git", "archive", commit, "bayes_onesided"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return Path(folder)


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--beside")
    chosen, arguments = parser.parse_known_args(arguments)
    with harness.study("benchmark", __doc__, arguments) as study, TemporaryDirectory() as folder:
        packages, medians = {TODAY: ROOT}, {}
        if chosen.beside:
            packages[chosen.beside] = checked_out(chosen.beside, folder)
        for package in packages.values():  # This fills the caches of compiled code.
            measure(package, "report", _QUICK_ROWS)
        for case, (_, rows, runs) in timings.CASES.items():
            if not study.wants(case):
                continue
            rows, runs = (min(rows, _QUICK_ROWS), 1) if study.chosen.quick else (rows, runs)
            turns = [
                {name: measure(package, case, rows) for name, package in packages.items()}
                for _ in range(study.chosen.runs or runs)
            ]
            for name in packages:
                medians[case, name] = pd.DataFrame(turn[name] for turn in turns).median()
            if chosen.beside:
                medians[case, "ratio"] = medians[case, TODAY] / medians[case, chosen.beside]
        return study.publish(pd.DataFrame(medians).T.round(2))


if __name__ == "__main__":
    main()
