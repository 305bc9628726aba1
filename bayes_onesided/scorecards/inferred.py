"""A table for training a scorecard, in which each unknown outcome is spread over the levels."""

from collections.abc import Hashable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Answer
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.support import unsupported_share
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.rows import mean_sides, own_guesses
from bayes_onesided.influence.scorers import Scorer
from bayes_onesided.specification.spec import Specification

_LEAST = 1e-6
_MOST_TILT = 5.0  # the factor by which the weighted approvals may move a level's total


@dataclass(frozen=True, eq=False, kw_only=True)
class Inferred(Answer):
    sample: pd.DataFrame


def inferred_sample(
    influence: Influence, weight: Hashable, estimator: str, executor: Executor | None
) -> Inferred:
    """Do the work of `Fit.inferred_sample`."""
    table = influence.spec.table
    if not table.levels:
        raise DataError(
            f"Column {table.roles.outcome!r} is a number, so it has no levels to spread an unknown "
            "outcome over. Use fit.impute() for completed tables."
        )
    if weight in table.frame.columns:
        raise DataError(
            f"The table already has a column {weight!r}. Name the new one with weight=, such as "
            "weight='sample_weight'."
        )
    scorer, own = influence.scorer(estimator, executor), table.own_rows
    seen, levels = table.course.seen[own], np.arange(len(table.levels))
    chances = np.where(
        seen,
        table.outcome[own] == levels[:, None],
        _debiased(scorer, level_chances(scorer))[:, own],
    )
    row, level = np.nonzero(chances.T)
    size = table.weight[own] * table.repeats * table.applicants / len(table)
    sample = table.own_frame.iloc[row].copy()
    sample[table.roles.outcome] = level_labels(influence.spec).to_numpy()[level]
    sample[weight] = size[row] * chances[level, row]
    return Inferred(
        fit=influence.posterior.fingerprint,
        estimator=estimator,
        doubts=tuple(unsupported_share(influence)),
        sample=sample,
    )


def level_chances(scorer: Scorer) -> Floats:
    """Return the model's chance of each level, given the row and its decision, as (level, row)."""
    others = own_guesses(scorer)
    chances = np.maximum(np.vstack([1 - others.sum(axis=0), others]), _LEAST)
    return chances / chances.sum(axis=0)


def level_labels(spec: Specification) -> pd.Series:
    """Return each level under its commonest spelling in the user's table."""
    table, labels = spec.table, []
    for level, name in enumerate(spec.family.levels or table.levels):
        cells = table.frame[table.roles.outcome][table.outcome == level]
        labels.append(columns.plain(cells.value_counts().index[0]) if len(cells) else name)
    return pd.Series(labels)


def _debiased(scorer: Scorer, chances: Floats) -> Floats:
    """Shift the log odds until the unknown outcomes add up to what the estimator says of them.

    Approvals and rejections each get their own shift, apart for judged and automatic rows.
    """
    rows, chances = scorer.rows, chances.copy()
    for side, psi in zip(
        (rows.approved, 1 - rows.approved), mean_sides(scorer)[:, 1:], strict=True
    ):
        for kind in (rows.judged, 1 - rows.judged):
            if not (unknown := side * kind * (1 - rows.seen) > 0).any():
                continue
            weight, part = rows.weight[unknown], chances[:, unknown]
            others = (psi - side * rows.targets) @ (rows.weight * kind)
            guessed = part @ weight
            wanted = np.r_[weight.sum() - others.sum(), others]
            wanted = wanted.clip(guessed / _MOST_TILT, guessed * _MOST_TILT)
            for _ in range(30):
                part *= (wanted / (part @ weight))[:, None]
                part /= part.sum(axis=0)
            chances[:, unknown] = part
    return chances
