"""A table for training a scorecard, in which each unknown outcome is spread over the levels."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, spaced
from bayes_onesided._util.checks import Answer, Doubt
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.support import unsupported_share
from bayes_onesided.evaluation.unseen import Unseen
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.influence.rows import running_chances
from bayes_onesided.specification.likelihood import Rows
from bayes_onesided.specification.spec import Specification

_CLEAR = 4.0  # standard errors
_DRAWS = 50  # over which a running loan's chance is averaged


@dataclass(frozen=True, eq=False, kw_only=True)
class Inferred(Answer):
    sample: pd.DataFrame


def inferred_sample(influence: InfluenceFunctions, weight: Hashable, estimator: str) -> Inferred:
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
    own, chances = table.own_rows, Unseen(influence, estimator).level_chances()
    seen, levels = table.course.seen[own], np.arange(len(table.levels))
    outside = tuple(_outside(table, influence.model.rows, chances))
    posterior = influence.posterior
    running, drawn = running_chances(posterior, spaced(len(posterior.draws), _DRAWS))
    chances[-2:, running] = 1 - drawn.mean(axis=0), drawn.mean(axis=0)
    chances = np.where(seen, table.outcome[own] == levels[:, None], chances[:, own])
    row, level = np.nonzero(chances.T)
    size = table.weight[own] * table.repeats * table.applicants / len(table)
    sample = table.own_frame.iloc[row].copy()
    sample[table.roles.outcome] = level_labels(influence.spec).to_numpy()[level]
    sample[weight] = size[row] * chances[level, row]
    sample.attrs["modelled"] = list(table.roles.modelled)
    return Inferred(
        fit=posterior.fingerprint,
        estimator=estimator,
        doubts=(*unsupported_share(influence), *outside),
        sample=sample,
    )


def level_labels(spec: Specification) -> pd.Series:
    """Return each level under its commonest spelling in the user's table."""
    table, labels = spec.table, []
    for level, name in enumerate(spec.family.levels or table.levels):
        cells = table.frame[table.roles.outcome][table.outcome == level]
        labels.append(columns.plain(cells.value_counts().index[0]) if len(cells) else name)
    return pd.Series(labels)


def _outside(table: Table, rows: Rows, chances: Floats) -> Iterator[Doubt]:
    """Name the numeric columns outside the model that tell of the outcome beyond it."""
    seen, roles = rows.seen > 0, [*table.roles.modelled, *vars(table.roles).values()]
    residual = (np.arange(1, len(chances)) @ (rows.targets - chances[1:]) * table.weight)[seen]
    names = []
    for name, series in table.frame.select_dtypes(["number", "bool"]).items():
        if name not in roles:
            ranks = series[seen].rank().to_numpy(dtype=float, na_value=np.nan)
            parts = np.nan_to_num(ranks - (np.isfinite(ranks).sum() + 1) / 2) * residual
            sums = np.bincount(table.cluster[seen], parts)
            names += [name] * bool(abs(sums.sum()) > _CLEAR * np.sqrt(sums @ sums))
    if names:
        yield Doubt(
            f"The inferred outcomes know nothing of {columns.listing(names)}, which the model "
            "lacks though it tells of the outcome. A scorecard trained on this sample would find "
            "its slope too flat. To train on such a column, add it to covariates= and refit."
        )
