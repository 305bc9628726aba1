"""The groups of `by=`: their name in tables and legends, and whether they are large enough."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import Axes
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.evaluation.population.totals import Carried
from bayes_onesided.evaluation.question import Question

_LEAST_ROWS, _LEAST_CLUSTERS = 30, 10
_MANY_ROWS = 200  # from which few outcomes are a matter of overlap, and not of size


def small_groups(table: Table, question: Question) -> Iterator[Doubt]:
    """Doubt the groups in which the bootstrap has too little to go on."""
    ledger = question.ledger
    if question.by is None:
        return
    among = ledger.ratio > 0 if isinstance(ledger, Carried) else np.ones(len(table), dtype=bool)
    group, cluster = ledger.group[among], table.cluster[among]
    rows, seen = (np.bincount(group, w, ledger.groups) for w in (None, table.course.seen[among]))
    pairs = np.unique(cluster * ledger.groups + group)
    clusters = np.bincount(pairs % ledger.groups, minlength=ledger.groups)
    small = (seen < _LEAST_ROWS) & (rows < _MANY_ROWS) | (clusters < _LEAST_CLUSTERS)
    if isinstance(ledger, Carried):
        small |= np.bincount(ledger.new.group, minlength=ledger.groups) < _LEAST_ROWS
    if small.any():
        names = columns.listing([question.groups[i] for i in np.flatnonzero(small)])
        yield Doubt(
            f"Some groups of {question.by!r} are too small for their intervals, which may be too "
            f"narrow: {names}. Each has fewer than {_LEAST_ROWS} applicants or known outcomes, or "
            f"fewer than {_LEAST_CLUSTERS} clusters. Merge them with other groups."
        )


def by_name(table: pd.DataFrame, by: Hashable | None) -> pd.DataFrame:
    return table.rename_axis([by if name == "group" else name for name in table.index.names])


def title_legend(ax: Axes, by: object) -> Axes:
    from bayes_onesided.plots.style import text

    if legend := ax.get_legend():
        legend.set_title(text(by))
    return ax
