"""Completed tables for multiple imputation, each from its own draw of the posterior."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, softmax

from bayes_onesided._util.arrays import Floats, Ints, blocks
from bayes_onesided._util.checks import Answer
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.question import OUTCOME, Question, draw_totals
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.specification.likelihood import Draws

_MOST_CELLS = 200_000_000
_CANDIDATES = (64, 4096)
_PILOT_DRAWS, _PILOT_ROWS = 40, 400


@dataclass(frozen=True, eq=False, kw_only=True)
class Imputed(Answer):
    tables: list[pd.DataFrame]


def impute(influence: Influence, m: Any, rng: np.random.Generator) -> Imputed:
    """Do the work of `Fit.impute`."""
    table, draws = influence.spec.table, influence.posterior.draws
    if isinstance(m, bool) or not isinstance(m, int | np.integer) or not 1 <= m <= len(draws):
        raise ValueError(
            f"m must be a whole number from 1 to the fit's {len(draws):,} draws; got {m!r}."
        )
    if m * len(table) > _MOST_CELLS:
        raise DataError(
            f"{m:,} tables of {len(table):,} rows pass the limit of {_MOST_CELLS:,} rows in all. "
            f"Use m={_MOST_CELLS // len(table)} or fewer."
        )
    unseen, nudge = np.flatnonzero(~table.course.seen), _nudges(influence, rng)
    tables = []
    for position in rng.choice(len(draws), m, replace=False):
        values = np.empty(len(unseen))
        for block in blocks(len(unseen), 512):
            rows = unseen[block]
            outcomes, _, log_weights = _candidates(influence, draws[[position]], rows, nudge, rng)
            picked = (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=0)
            values[block] = outcomes[picked, range(len(rows))]
        tables.append(_completed(influence, unseen, values))
    return Imputed(
        fit=influence.posterior.fingerprint, estimator="debiased", doubts=(), tables=tables
    )


def _candidates(
    influence: Influence, draw: Draws, positions: Ints, nudge: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Sample the approved's distribution, and weight each value by the row's tilt.

    Return the outcomes, what selection acts on, and the log weights, as (candidate, row).
    """
    spec, rows = influence.spec, influence.model.rows[positions]
    law, gamma = spec.likelihood.at(draw.coef, rows).law, draw.gamma(rows)
    # Nobody judged an automatic row, so it is tilted with the chance that a judge would reject it.
    would_pass = (rng.random(len(rows)) < expit(rows.logit)) | (not spec.likelihood.judged)
    tilt = -gamma * np.where(rows.judged, 1 - rows.approved, ~would_pass)
    waste = np.nan_to_num(law.log_mgf(2 * tilt) - 2 * law.log_mgf(tilt), nan=np.inf)
    count = int(np.clip(60 * np.exp(min(float(np.median(waste)), 9.0)), *_CANDIDATES))
    many = spec.likelihood.at(draw.coef.repeat(count, axis=0), rows).law
    outcomes, allowed = _within_support(spec.table, many.sample(rng))
    acted_on = spec.family.encode(outcomes.ravel(), spec.calibration.constants)[0]
    acted_on = acted_on.reshape(outcomes.shape)
    log_weights = (tilt + nudge[rows.stratum] * (1 - rows.approved)) * acted_on
    return outcomes, acted_on, log_weights - 1e6 * ~allowed


def _within_support(table: Table, values: Floats) -> tuple[Floats, Any]:
    """Round counts, and mark the values that a column which is never negative can take."""
    seen = table.outcome[table.course.seen]
    values = values if (seen % 1).any() else values.round()
    least = seen[seen > 0].min() if seen.min() > 0 else 0.0
    allowed = (seen.min() < 0) | (values > 0 if least else values >= 0)
    return np.where(allowed, values, least), allowed


def _nudges(influence: Influence, rng: np.random.Generator) -> Floats:
    """Return, for each γ, the further tilt under which the rejects get the default estimate's mean.

    That estimate survives a wrong family, and the family's own draws do not. The tilt is the same
    in every table, so it moves their mean and leaves their spread.
    """
    spec, rows, fewer = influence.spec, influence.model.rows, influence.thinned(500)
    table, count = spec.table, len(influence.evidence)
    ledger = replace(Question.mean(table).ledger, group=rows.stratum, groups=count)
    totals = draw_totals(fewer, ledger, "debiased").held()

    def number(outcomes: Floats) -> Floats:
        return np.array(table.scores)[outcomes.astype(int)] if table.levels else outcomes

    own, draws, nudges = (
        number(np.nan_to_num(table.outcome)),
        fewer.posterior.draws,
        np.zeros(count),
    )
    draws = draws[np.argsort(draws.selection.sum(axis=1))]
    for i in range(count):
        weight = rows.weight * (1 - rows.approved) * (rows.stratum == i)
        if not (left := weight * (1 - rows.seen)).any():
            continue
        size = totals.added_offers[:, i, 1, 0]
        mean = np.mean(totals.added[:, i, 1, OUTCOME] / size)
        target = (mean * weight.sum() - weight * rows.seen @ own) / left.sum()
        pilots = []
        for k in ((np.arange(_PILOT_DRAWS) + 0.5) / _PILOT_DRAWS * len(draws)).astype(int):
            some = rng.choice(len(rows), _PILOT_ROWS, p=left / left.sum())
            pilots.append(_candidates(influence, draws[[k]], some, 0 * nudges, rng))

        def excess(nudge: float, pilots: Any = pilots, target: float = target) -> float:
            means = ((softmax(w + nudge * x, 0) * number(y)).sum(0).mean() for y, x, w in pilots)
            return float(sum(means) / len(pilots) - target)

        reach = 2 * spec.unit
        if excess(-reach) < 0 < excess(reach):
            nudges[i] = brentq(excess, -reach, reach, xtol=reach / 1000)
    return nudges


def _completed(influence: Influence, unseen: Ints, values: Floats) -> pd.DataFrame:
    """Write the outcomes into a copy of the table, spelled and typed as the seen ones are."""
    table, name = influence.spec.table, influence.spec.table.roles.outcome
    series, filled = table.frame[name].copy(), list(values)
    if table.levels:
        spelled = list(influence.spec.family.levels or ())
        for level in np.unique(table.outcome[table.course.seen]).astype(int):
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
