"""Whether the groups of `by=` are large enough for their intervals."""

from collections.abc import Iterator

import numpy as np

from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.questions.ledgers import PopulationLedger
from bayes_onesided.questions.question import Question

# With fewer, the Bayesian bootstrap's intervals may be too narrow.
_MIN_ROWS, _MIN_CLUSTERS = 30, 10
_MANY_ROWS = 200  # from which few outcomes are a matter of overlap, and not of size


def small_group_doubts(table: Table, question: Question) -> Iterator[Doubt]:
    """Doubt the groups that have too few outcomes or clusters for the Bayesian bootstrap."""
    ledger = question.ledger
    if question.by is None:
        return
    among = (
        ledger.ratio > 0
        if isinstance(ledger, PopulationLedger)
        else np.ones(len(table), dtype=bool)
    )
    group, cluster = ledger.group[among], table.cluster[among]
    rows, seen = (np.bincount(group, w, ledger.groups) for w in (None, table.funnel.seen[among]))
    pairs = np.unique(cluster * ledger.groups + group)
    clusters = np.bincount(pairs % ledger.groups, minlength=ledger.groups)
    small = (seen < _MIN_ROWS) & (rows < _MANY_ROWS) | (clusters < _MIN_CLUSTERS)
    if isinstance(ledger, PopulationLedger):
        small |= np.bincount(ledger.new.group, minlength=ledger.groups) < _MIN_ROWS
    if small.any():
        names = columns.listing([question.groups[i] for i in np.flatnonzero(small)])
        yield Doubt(
            f"Some groups of {question.by!r} are too small for their intervals, which may be too "
            f"narrow: {names}. Each has fewer than {_MIN_ROWS} applicants or known outcomes, or "
            f"fewer than {_MIN_CLUSTERS} clusters. Merge them with other groups."
        )
