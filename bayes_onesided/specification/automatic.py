"""Decisions by rule: those that the table shows, and those that it cannot account for."""

from dataclasses import replace

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.specification.spec import Specification
from bayes_onesided.specification.targets import at_most
from bayes_onesided.specification.thresholds import find_rules

_MOST_ROWS, _LEAST_ROWS = 2000, 50  # of each kind
_HARDLY = (
    0.7  # an AUC. A rule on the covariates gives over 0.9, even if it moved or was overridden.
)


def with_rules(table: Table) -> Table:
    """Count as automatic the rows that a cut-off on a covariate decided, without exception."""
    rules = [rule for rule in find_rules(table) if rule.column in table.roles.covariates]
    automatic = np.any([table.course.automatic, *(rule.rows for rule in rules)], axis=0)
    course = table.course._replace(automatic=automatic)
    return replace(table, course=course, rules=tuple(map(str, rules)))


def require_visible_rule(spec: Specification) -> None:
    """Refuse automatic rows that look like judged ones, since their rule read something else."""
    table = spec.table
    automatic, name = table.course.automatic, table.roles.automatic
    if name is None:
        return
    lines = spec.lines(spec.rows)
    for kind, rows in (("approvals", automatic & table.approved), ("decisions", automatic)):
        if (fewest := min(int(rows.sum()), int((~automatic).sum()), _MOST_ROWS)) < _LEAST_ROWS:
            continue
        if (auc := _told_apart(lines, rows, ~automatic)) + 1 / np.sqrt(fewest) < _HARDLY:
            raise DataError(
                f"Column {name!r} marks {rows.sum():,} automatic {kind}, but the covariates hardly "
                f"tell them from the judged rows (an AUC of {auc:.2f}). So the rule read a column "
                "that the model lacks, and what it did would pass for selection. Add that column "
                "to covariates=. If you do not have it, leave automatic= out, and they count as "
                "judged. If a lottery approved them, mark them with test_cell=."
            )


def _told_apart(lines: Floats, one: Bools, other: Bools) -> float:
    """Return the held-out AUC of a tree or of a line, whichever is better."""
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import ShuffleSplit, cross_val_score
    from sklearn.tree import DecisionTreeClassifier

    rows = np.concatenate([at_most(np.flatnonzero(side), _MOST_ROWS) for side in (one, other)])
    halves, best = ShuffleSplit(1, test_size=0.5, random_state=0), 0.0
    for learner in (DecisionTreeClassifier(min_samples_leaf=10, random_state=0), RidgeClassifier()):
        found = cross_val_score(learner, lines[:, rows].T, one[rows], cv=halves, scoring="roc_auc")
        best = max(best, found.item())
    return best
