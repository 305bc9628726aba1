"""What a policy is, in words, worked out from its decisions or else from how it was given."""

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.data.table import Table
from bayes_onesided.evaluation.rounding import exactly, roundest


def policy_words(table: Table, decisions: Floats, given: str) -> str:
    """`decisions` are (side, row), and `given` is what the policy said of itself, if anything."""
    kept, added = decisions
    if np.ptp(decisions) == 0:
        everyone = {0.0: "Reject everyone.", 1.0: "Approve everyone."}
        return everyone.get(kept[0], f"Approve {kept[0]:.0%} of applicants, at random.")
    if np.isin(decisions, (0, 1)).all():
        own, everybody = np.where(table.approved, kept, added) > 0, np.ones(len(table), dtype=bool)
        if rule := _cutoff(table, own, everybody):
            return f"Approve if {rule}."
        if not own[~table.approved].any() and (rule := _cutoff(table, own, table.approved)):
            return f"Decide as today, but approve only if {rule}."
        if own[table.approved].all() and (rule := _cutoff(table, own, ~table.approved)):
            return f"Decide as today, and also approve if {rule}."
    return given or "The analyst gave a decision for each applicant."


def _cutoff(table: Table, approves: Bools, among: Bools) -> str:
    """Return a cut-off on one column that makes exactly these decisions, if there is one."""
    yes, no = among & approves, among & ~approves
    numbers = table.frame.select_dtypes("number") if yes.any() and no.any() else {}
    for name, series in numbers.items():
        values = series.to_numpy(dtype=float, na_value=np.nan)
        if name in table.roles.after_the_decision or not np.isfinite(values[among]).all():
            continue
        if len(np.unique(values[among][:10_000])) <= 2:  # It is the list of decisions itself.
            continue
        for sign, words in ((1, "at most"), (-1, "at least")):
            if (last := (sign * values[yes]).max()) < (first := (sign * values[no]).min()):
                return f"{name} is {words} {exactly(sign * roundest(last, first) + 0.0)}"
    return ""
