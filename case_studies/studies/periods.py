"""How often does the check on `period=` find a cut-off that moved, and one that did not?

Run with `python -m case_studies.studies.periods`. Books have 6,000 rows over 36 months, and the
bureau score's SD is 60 points. In a drifting book, later applicants have higher scores.
"""

from functools import partial

import numpy as np
import pandas as pd

import bayes_onesided as bo
from bayes_onesided.diagnostics.periods import approval_changes
from case_studies.studies.harness import mean, study

BOOKS = {
    "zones, moved halfway": ("zones", (570, 600), False),
    "zones, moved for the last sixth": ("zones", (570,) * 5 + (600,), False),
    "cut-off, moved halfway": ("cutoff", (620, 650), False),
    "zones, stable": ("zones", (600,), False),
    "cut-off, stable": ("cutoff", (650,), False),
    "zones, stable and drifting": ("zones", (600,), True),
    "cut-off, stable and drifting": ("cutoff", (650,), True),
}


def trial(process, cutoffs, drifting, rng):
    book = bo.datasets.simulate_book(process, 6000, cutoffs=cutoffs, random_seed=rng)
    data = book.data
    if drifting:
        order = (data["bureau_score"] + rng.normal(0, 150, len(data))).rank(method="first")
        data = data.assign(month=np.sort(data["month"])[order.astype(int) - 1])
    found = approval_changes(bo.OneSidedModel(data, **book.roles, boost=False)._spec)
    return {"fires": bool(found), "changes": len(found)}


def main(arguments=None):
    with study("periods", __doc__, arguments) as running:
        rows = {
            name: running.run(name, partial(trial, *book), 200).apply(mean)
            for name, book in BOOKS.items()
            if running.wants(name)
        }
        return running.publish(pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
