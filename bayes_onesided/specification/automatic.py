"""Automatic decisions: marking undeclared ones, and checking that declared ones are explained."""

from dataclasses import replace

import numpy as np

from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.specification.overrides import MAX_ROWS_PER_CLASS, MIN_AUC, held_out_auc
from bayes_onesided.specification.spec import Specification
from bayes_onesided.specification.thresholds import find_rules

# With fewer rows of either kind than this, the AUC is too noisy to test.
_MIN_ROWS_PER_CLASS = 50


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
            fewest := min(int(rows.sum()), int((~automatic).sum()), MAX_ROWS_PER_CLASS)
        ) < _MIN_ROWS_PER_CLASS:
            continue
        if (auc := held_out_auc(terms, rows, ~automatic)) + 1 / np.sqrt(fewest) < MIN_AUC:
            raise DataError(
                f"Column {name!r} marks {rows.sum():,} automatic {kind}, but the covariates hardly "
                f"tell them from the judged rows (an AUC of {auc:.2f}). So the rule read a column "
                "that the model lacks, and what it did would pass for selection. Add that column "
                "to covariates=. If you do not have it, leave automatic= out, and they count as "
                "judged. If a lottery approved them, mark them with test_cell=."
            )
