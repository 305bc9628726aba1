"""Completed tables for multiple imputation, each from its own draw of the posterior."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.checks import Answer
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.rows import running_chances
from bayes_onesided.evaluation.extrapolated import overlap_doubts
from bayes_onesided.evaluation.fitted_means import with_first_level
from bayes_onesided.prediction import donors
from bayes_onesided.prediction.unseen import UnseenLaw
from bayes_onesided.regression.links import Link
from bayes_onesided.specification.likelihood import Rows
from bayes_onesided.specification.spec import Specification

_MAX_CELLS = 200_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Imputed(Answer):
    tables: list[pd.DataFrame]


def impute(law: UnseenLaw, m: Any, rng: np.random.Generator) -> Imputed:
    """Compute the `m` completed tables of `Fit.impute`."""
    influence = law.influence
    table, draws = influence.spec.table, influence.posterior.draws
    if isinstance(m, bool) or not isinstance(m, int | np.integer) or not 1 <= m <= len(draws):
        raise ValueError(
            f"m must be a whole number from 1 to the fit's {len(draws):,} draws; got {m!r}."
        )
    if m * len(table) > _MAX_CELLS:
        raise DataError(
            f"{m:,} tables of {len(table):,} rows pass the limit of {_MAX_CELLS:,} rows in all. "
            f"Use m={_MAX_CELLS // len(table)} or fewer."
        )
    model, tables = influence.model, []
    rows, everyone = model.rows, np.arange(len(table))
    seen, unseen = np.flatnonzero(table.funnel.seen), np.flatnonzero(~table.funnel.seen)
    for position in rng.choice(len(draws), m, replace=False):
        means = law.fitted_row_means(everyone, np.array([position]))[:, 0]
        if model.clustered:
            by_target = zip(model.links, means, rows.targets, strict=True)
            means = np.array([_with_cluster_effects(*target, rows, rng) for target in by_target])
        running, chances = running_chances(influence.posterior, np.array([position]))
        means[:, running] = chances
        if table.levels:
            bounds = with_first_level(means[:, unseen]).cumsum(axis=0)[:-1]
            values = (bounds < rng.random(len(unseen))).sum(axis=0, dtype=float)
        else:
            residual = (rows.targets - means)[0, seen]
            log_scale = donors.log_residual_scale(influence.spec.linear_terms(rows), seen, residual)
            places = np.c_[means[0] / (residual.std() or 1.0), 2 * log_scale]
            donor_arrays = places[seen], means[0, seen], table.outcome[seen], rows.encoded[0, seen]
            values = donors.draw_from_donors(*donor_arrays, places[unseen], means[0, unseen], rng)
        tables.append(_completed_table(influence, unseen, values))
    doubts = tuple(overlap_doubts(influence))
    return Imputed(
        fit=influence.posterior.fingerprint, estimator="debiased", doubts=doubts, tables=tables
    )


def _with_cluster_effects(
    link: Link, means: Floats, target: Floats, rows: Rows, rng: np.random.Generator
) -> Floats:
    """Move each cluster's means by a draw of its random intercept, and keep the unseen rows' total.

    With G a cluster's gradient, I its information and φ the dispersion within clusters,

        effect ~ Normal(v·G/φ, v),    v = τ² / (1 + τ²·I/φ)

    on the link's scale. τ² is the moment estimate from products of residuals within clusters.
    """
    gradient = rows.seen * (target - means) / (link.unit * link.dispersion)
    information = rows.seen * link.mean_derivative(means) / link.dispersion
    cluster_gradient, cluster_information = (
        np.bincount(rows.cluster, by_row) for by_row in (gradient, information)
    )
    pairs = cluster_information @ cluster_information - information @ information
    variance = (
        max(float((cluster_gradient @ cluster_gradient - gradient @ gradient) / pairs), 0.0)
        if pairs > 0
        else 0.0
    )
    dispersion = max(1 - variance * information.sum() / rows.seen.sum(), 0.05)
    posterior_variance = variance / (1 + variance * cluster_information / dispersion)
    effect = rng.normal(
        posterior_variance * cluster_gradient / dispersion, np.sqrt(posterior_variance)
    )[rows.cluster]
    moved, unseen = link.shifted(means, effect), rows.weight * (1 - rows.seen) / link.unit
    for _ in range(3):
        moved = link.shifted(
            moved,
            unseen @ (means - moved) / (link.unit * unseen @ link.mean_derivative(moved) + 1e-12),
        )
    return moved


def level_names(spec: Specification) -> list[Any]:
    """Return what to write for each level of the outcome, if no cell shows how it is spelled."""
    has_labels = spec.table.roles.event is not None or not spec.family.levels
    return list(spec.table.levels if has_labels else spec.family.levels or ())


def _completed_table(influence: InfluenceFunctions, unseen: Ints, values: Floats) -> pd.DataFrame:
    """Write the outcomes into a copy of the table, spelled and typed as the seen ones are."""
    table, name = influence.spec.table, influence.spec.table.roles.outcome
    series, filled = table.frame[name].copy(), list(values)
    if table.levels:
        spelled = level_names(influence.spec)
        for level in np.unique(table.outcome[table.funnel.seen]).astype(int):
            spelled[level] = series.iloc[int(np.argmax(table.outcome == level))]
        filled = [spelled[int(value)] for value in values]
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.add_categories(sorted(set(filled) - set(series.cat.categories)))
    elif not table.levels and not pd.api.types.is_numeric_dtype(series):
        series = pd.Series(table.outcome, series.index)  # Numbers that were text become numbers.
    elif not table.levels and pd.api.types.is_integer_dtype(series):  # A draw may need more bits.
        series = series.astype("int64" if isinstance(series.dtype, np.dtype) else "Int64")
    series.iloc[unseen] = pd.array(filled, dtype=series.dtype)
    completed = table.frame.copy()
    completed[name] = series.array
    if table.roles.counts is not None:  # Each applicant has a row, since their outcomes differ.
        completed[table.roles.counts] = 1
    return completed
