"""What a validator asks for, computed: the model's terms, a back-test, and the scores' drift."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Answer
from bayes_onesided.data import dates
from bayes_onesided.data.table import Table
from bayes_onesided.diagnostics.suite import Examiner
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evaluation.cutoffs import CutoffDraws
from bayes_onesided.loans.backtest import backtest, rewind
from bayes_onesided.loans.monitor import MonitorDraws
from bayes_onesided.questions.population.drift import drift_within, score_drift
from bayes_onesided.scorecards.metrics import ScoreMetricsRecord

_DAYS_IN_YEAR = 365


@dataclass(frozen=True, eq=False)
class Drift:
    """Each score's and column's mean `before` and `after`, and its `psi`.

    `spans` are the labels of the periods that were compared, or None if the book was compared with
    another population.
    """

    table: pd.DataFrame
    spans: tuple[Sequence[Any], Sequence[Any]] | None


def is_backtest(record: Answer) -> bool:
    return isinstance(record, MonitorDraws) and record.as_of is not None


def default_backtest(influence: InfluenceFunctions) -> MonitorDraws | str:
    """Return a back-test of the book's last year or, if that is shorter, its second half.

    Where there can be none, return a sentence that says why.
    """
    table = influence.spec.table
    if table.durations is None or table.period is None or table.period.days is None:
        return "A back-test needs each loan's date and age, which this model was not given."
    first, last = np.nanmin(table.period.days), np.nanmax(table.period.days)
    month = dates.month_of(max(last - _DAYS_IN_YEAR, (first + last) // 2))
    try:
        rewound = rewind(influence, dates.written(float(dates.first_day_of(month + 1)) - 1))
        doubts = Examiner(rewound.influence).doubts("missing_at_random")
        return backtest(influence, rewound, doubts)
    except DataError as error:
        return f"No back-test could be made. {error}"


def drifts(
    influence: InfluenceFunctions, curve: CutoffDraws | None, others: Sequence[Answer]
) -> list[Drift]:
    """Compare the book's first third with its last, and the book with a curve's population."""
    table, scores, found = influence.spec.table, dict[str, Floats](), []
    for record in others:
        scores |= record.scores if isinstance(record, ScoreMetricsRecord) else {}
    if curve:
        scores[str(curve.score.name)] = curve.values[0]
    if table.period and len(table.period.labels) > 1:
        early, late = _first_and_last_thirds(table)
        rows = [np.isin(table.period.codes, span) for span in (early, late)]
        weights = [table.weight[among] for among in rows]
        of_scores = score_drift({k: (v[rows[0]], v[rows[1]]) for k, v in scores.items()}, *weights)
        of_columns = drift_within(influence.spec, *rows)
        of_columns = of_columns[~of_columns.index.map(str).isin(scores)]
        labels = table.period.labels
        spans = [labels[i] for i in early], [labels[i] for i in late]
        found.append(Drift(pd.concat([of_scores, of_columns]), spans))
    if curve and curve.population:
        pair = {str(curve.score.name): (curve.values[0], curve.values[1])}
        found.append(Drift(score_drift(pair, table.weight, curve.population.table.weight), None))
    return found


def _first_and_last_thirds(table: Table) -> tuple[range, range]:
    """Return the periods that hold about a third of the applications at each end."""
    assert table.period is not None
    share = np.bincount(table.period.codes, table.weight).cumsum() / table.weight.sum()
    early = min(int(np.searchsorted(share, 1 / 3)) + 1, len(share) - 1)
    return range(early), range(max(early, int(np.searchsorted(share, 2 / 3))), len(share))
