"""Automatic decisions: marking undeclared ones, and checking that declared ones are explained."""

from dataclasses import replace

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.specification.spec import Specification
from bayes_onesided.specification.targets import subsample_rows
from bayes_onesided.specification.thresholds import find_rules

# The classifiers see at most this many automatic rows, and as many judged ones, to save time.
_MAX_ROWS_PER_CLASS = 2000
# With fewer rows of either kind than this, the AUC is too noisy to test.
_MIN_ROWS_PER_CLASS = 50
# A rule on the covariates gives an AUC over 0.9, even if it moved or was overridden.
_MIN_AUC = 0.7


def with_rules(table: Table) -> Table:
    """Count as automatic the rows that a cut-off on a covariate decided, without exception."""
    rules = [rule for rule in find_rules(table) if rule.column in table.roles.covariates]
    automatic = np.any([table.funnel.automatic, *(rule.rows for rule in rules)], axis=0)
    funnel = table.funnel._replace(automatic=automatic)
    return replace(table, funnel=funnel, rules=tuple(map(str, rules)))


def require_visible_rule(spec: Specification) -> None:
    """Refuse automatic rows that the covariates cannot tell from judged ones.

    Their rule must have read a column that the model lacks, whose effect would pass for selection.
    """
    table = spec.table
    automatic, name = table.funnel.automatic, table.roles.automatic
    if name is None:
        return
    terms = spec.linear_terms(spec.rows)
    for kind, rows in (("approvals", automatic & table.approved), ("decisions", automatic)):
        if (
            fewest := min(int(rows.sum()), int((~automatic).sum()), _MAX_ROWS_PER_CLASS)
        ) < _MIN_ROWS_PER_CLASS:
            continue
        if (auc := _held_out_auc(terms, rows, ~automatic)) + 1 / np.sqrt(fewest) < _MIN_AUC:
            raise DataError(
                f"Column {name!r} marks {rows.sum():,} automatic {kind}, but the covariates hardly "
                f"tell them from the judged rows (an AUC of {auc:.2f}). So the rule read a column "
                "that the model lacks, and what it did would pass for selection. Add that column "
                "to covariates=. If you do not have it, leave automatic= out, and they count as "
                "judged. If a lottery approved them, mark them with test_cell=."
            )


def _held_out_auc(terms: Floats, positive: Bools, negative: Bools) -> float:
    """Return the held-out AUC of a tree or of a ridge classifier, whichever is higher.

    `terms` is (term, row), and the two masks mark the classes.
    """
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import ShuffleSplit, cross_val_score
    from sklearn.tree import DecisionTreeClassifier

    rows = np.concatenate(
        [subsample_rows(np.flatnonzero(side), _MAX_ROWS_PER_CLASS) for side in (positive, negative)]
    )
    halves, best = ShuffleSplit(1, test_size=0.5, random_state=0), 0.0
    for learner in (DecisionTreeClassifier(min_samples_leaf=10, random_state=0), RidgeClassifier()):
        auc = cross_val_score(
            learner, terms[:, rows].T, positive[rows], cv=halves, scoring="roc_auc"
        )
        best = max(best, auc.item())
    return best
