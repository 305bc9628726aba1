"""The inferred sample: a training table with each unknown outcome spread over the levels.

Lenders know this form of reject inference as fuzzy augmentation.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, evenly_spaced
from bayes_onesided._util.checks import Answer, Doubt
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.rows import running_chances
from bayes_onesided.evaluation.extrapolated import overlap_doubts
from bayes_onesided.prediction.imputation import level_names
from bayes_onesided.prediction.unseen import UnseenLaw
from bayes_onesided.specification.spec import Specification

# In standard errors. It is high because every numeric column outside the model is tested.
_PREDICTOR_Z_LIMIT = 4.0
_RUNNING_LOAN_DRAWS = 50  # Only the mean of a running loan's chance is needed, so few will do.


@dataclass(frozen=True, eq=False, kw_only=True)
class InferredSample(Answer):
    """The record of `Fit.inferred_sample`. `sample` is the weighted training table."""

    sample: pd.DataFrame


def inferred_sample(
    influence: InfluenceFunctions, weight: Hashable, estimator: str
) -> InferredSample:
    """Return a row for each applicant and each outcome level that the applicant may have.

    A row's weight is the applicant's sampling weight times the chance of that level. An applicant
    whose outcome was seen therefore has one row. This does the work of `Fit.inferred_sample`.
    """
    table = influence.spec.table
    require_levels(table)
    if weight in table.frame.columns:
        raise DataError(
            f"The table already has a column {weight!r}. Name the new one with weight=, such as "
            "weight='sample_weight'."
        )
    user_rows, fitted = table.first_entries, UnseenLaw(influence, estimator).level_chances()
    predictor_doubts = omitted_predictor_doubts(influence, fitted, list(table.frame.columns))
    chances = inferred_chances(influence, fitted)
    row, level = np.nonzero(chances.T)
    applicant_weight = table.weight[user_rows] * table.repeats * table.total_weight / len(table)
    sample = table.user_frame.iloc[row].copy()
    sample[table.roles.outcome] = level_labels(influence.spec).to_numpy()[level]
    sample[weight] = applicant_weight[row] * chances[level, row]
    sample.attrs["modelled"] = list(table.roles.modelled)
    return InferredSample(
        fit=influence.posterior.fingerprint,
        estimator=estimator,
        doubts=(*overlap_doubts(influence), *predictor_doubts),
        sample=sample,
    )


def require_levels(table: Table) -> None:
    if not table.levels:
        raise DataError(
            f"Column {table.roles.outcome!r} is a number, so it has no levels to spread an unknown "
            "outcome over. Use fit.impute() for completed tables."
        )


def inferred_chances(influence: InfluenceFunctions, fitted: Floats) -> Floats:
    """Return each level's chance as (level, user's row), given all that was seen of the row.

    `fitted` are the chances that `UnseenLaw` gives.
    """
    table, posterior, chances = influence.spec.table, influence.posterior, fitted.copy()
    running, chance_draws = running_chances(
        posterior, evenly_spaced(len(posterior.draws), _RUNNING_LOAN_DRAWS)
    )
    chances[-2:, running] = 1 - chance_draws.mean(axis=0), chance_draws.mean(axis=0)
    seen_level = table.outcome == np.arange(len(table.levels))[:, None]
    return np.where(table.funnel.seen, seen_level, chances)[:, table.first_entries]


def level_labels(spec: Specification) -> pd.Series:
    """Return each level under its commonest spelling in the user's table."""
    table, labels = spec.table, []
    for level, name in enumerate(level_names(spec)):
        cells = table.frame[table.roles.outcome][table.outcome == level]
        labels.append(columns.as_python(cells.value_counts().index[0]) if len(cells) else name)
    return pd.Series(labels)


def omitted_predictor_doubts(
    influence: InfluenceFunctions, chances: Floats, candidates: list[Hashable]
) -> Iterator[Doubt]:
    """Yield a doubt that names the numeric `candidates` outside the model that predict residuals.

    Each column is tested on the seen rows by z = Σ u / √Σ u², where u is a cluster's weighted sum
    of the residual times the column's centred rank. `chances` is (level, row).
    """
    table, rows = influence.spec.table, influence.model.rows
    seen, roles = rows.seen > 0, [*table.roles.modelled, *vars(table.roles).values()]
    residual = (np.arange(1, len(chances)) @ (rows.targets - chances[1:]) * table.weight)[seen]
    names = []
    for name, series in table.frame[candidates].select_dtypes(["number", "bool"]).items():
        if name not in roles:
            ranks = series[seen].rank().to_numpy(dtype=float, na_value=np.nan)
            contributions = np.nan_to_num(ranks - (np.isfinite(ranks).sum() + 1) / 2) * residual
            cluster_sums = np.bincount(table.cluster[seen], contributions)
            names += [name] * bool(
                abs(cluster_sums.sum()) > _PREDICTOR_Z_LIMIT * np.sqrt(cluster_sums @ cluster_sums)
            )
    if names:
        yield Doubt(
            f"The inferred outcomes know nothing of {columns.listing(names)}, which the model "
            "lacks though it tells of the outcome. A scorecard trained on this sample would find "
            "its slope too flat. To train on such a column, add it to covariates= and refit."
        )
