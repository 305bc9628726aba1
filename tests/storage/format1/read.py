"""Record how the second release read each file's first rows. Run it at that release.

Its own tests showed that it gave each of those rows the likelihood that the first release did.
"""

import json
from pathlib import Path

import numpy as np

import bayes_onesided as bo
from tests.families.cases import Binomial

HERE = Path(__file__).parent


def digest(fit):
    """Return numbers that depend on how every cell of the first rows was read."""
    rows = fit._posterior.spec.rows[:20]
    parts = rows.covariates, rows.shadow, rows.approval, rows.encoded, rows.leak, rows.weight
    stacked = np.vstack([*parts, rows.approved])
    return (np.cos(np.arange(len(stacked))) @ stacked).tolist()


if __name__ == "__main__":
    names = json.loads((HERE / "said.json").read_text())
    read = {name: digest(bo.load(HERE / f"{name}.nc", families=[Binomial])) for name in names}
    (HERE / "read.json").write_text(json.dumps(read) + "\n")
