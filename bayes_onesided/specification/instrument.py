"""An instrument as one term: a number as it stands, and labels as each one's leniency."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_onesided._util.arrays import Floats, Ints, gram
from bayes_onesided._util.seeds import design_effect, shuffle_into_folds
from bayes_onesided.data import columns
from bayes_onesided.data.design import Design, Factor
from bayes_onesided.data.design.encoders import learn_encoder
from bayes_onesided.data.table import Table
from bayes_onesided.specification.boosting import prior_sds
from bayes_onesided.specification.designs import Designs
from bayes_onesided.specification.targets import approval_target, fit_additive, subsample_rows

WEAK_F = 10.0  # Staiger and Stock's rule for a first stage
_FOLDS = 10
_MAX_ROWS = 50_000  # in the regression of approval on the covariates
_NEWTON_STEPS = 8


class InstrumentTerm(NamedTuple):
    """An instrument's `values`, standardised among the judged rows and 0 on all others.

    `strength` is the F statistic of its effect on approval, given the covariates. `labels` counts
    the labels, and is 0 for a number.
    """

    values: Floats
    strength: float
    labels: int

    @property
    def usable(self) -> bool:
        """Whether it moves approval clearly enough to be a term of the model."""
        return self.strength > WEAK_F


class _Decisions(NamedTuple):
    """The judged rows, with their `terms` as (term, row) and the `logit` that those give them."""

    approved: Floats
    weight: Floats
    cluster: Ints
    terms: Floats
    prior_sd: Floats
    logit: Floats


def learn_instrument(table: Table, design: Design, matrix: Floats) -> InstrumentTerm:
    """Return the term of the table's instrument, given the approval model's terms."""
    name, reader = table.roles.instrument, table.reader
    judged, values = np.flatnonzero(~table.funnel.automatic), np.zeros(len(table))
    series = reader.without_special_codes(table.frame[name].iloc[judged])
    columns.refuse_gaps(
        series,
        columns.blanks(series),
        "It may be empty only where a rule decided, so mark such rows with automatic=. It is "
        "needed for the rejected too, and gaps that follow the decision would pass for strictness.",
        "the instrument",
    )
    target = approval_target(table)
    if not target.varies() or reader.distinct(series) < 2:
        return InstrumentTerm(values, 0.0, 0)
    target, sample = target.with_effective_weights(judged), subsample_rows(judged, _MAX_ROWS)
    sd, terms = prior_sds(design, design.width), matrix[:, judged]
    logit = fit_additive(matrix[:, sample], sd, target, sample)[0] @ terms
    decisions = _Decisions(
        target.values[judged], target.weight[judged], table.cluster[judged], terms, sd, logit
    )
    column, strength, labels = _strongest_reading(table, series, decisions)
    column = column - np.average(column, weights=decisions.weight)
    values[judged] = column / (np.sqrt(np.average(column**2, weights=decisions.weight)) or 1.0)
    return InstrumentTerm(values, strength, labels)


def with_instrument(
    designs: Designs, matrices: tuple[Floats, ...], table: Table, term: InstrumentTerm
) -> tuple[Designs, tuple[Floats, ...]]:
    """Return the designs and matrices with the instrument last in the covariates and approval."""
    name = f"instrument({table.roles.instrument})"
    outcome, approval = (
        replace(d, learned=(*d.learned, name)) for d in (designs.covariates, designs.approval)
    )
    first = np.vstack([matrices[0], term.values], dtype=matrices[0].dtype)
    last = (
        first
        if matrices[2] is matrices[0]
        else np.vstack([matrices[2], term.values], dtype=matrices[2].dtype)
    )
    return Designs(outcome, designs.shadow, approval), (first, matrices[1], last)


def with_instrument_values(learned: Floats | None, values: Floats) -> Floats:
    """Return a design's ready-made columns: the `learned` ones if any, and then the instrument."""
    return values[None] if learned is None else np.vstack([learned, values])


def _strongest_reading(table: Table, series: pd.Series, decisions: _Decisions) -> InstrumentTerm:
    """Read the column as a number or as labels. Whole numbers may be either, as staff codes are."""
    reader, number = table.reader, None
    if reader.is_numeric(series):
        frame, factor = series.to_frame(), Factor(series.name)
        line = learn_encoder(frame, reader, factor).encode(frame, reader, True)[0][0]
        number = InstrumentTerm(line, _first_stage_z(line, decisions) ** 2, 0)
        if (reader.numbers(series) % 1).any():
            return number
    codes, labels = reader.factorize(series)
    leniency = _leniency(codes, decisions)
    strength = max(_first_stage_z(leniency, decisions), 0.0) ** 2
    if number and strength <= number.strength + WEAK_F:
        return number
    return InstrumentTerm(leniency, strength, len(labels))


def _leniency(label: Ints, decisions: _Decisions) -> Floats:
    """Return the random intercept u of each row's label, fitted to the rows of the other folds.

        logit P(A = 1) = logit + u[label],    u ~ Normal(0, s²)

    s² is the moment estimate from pairs of rows with one label. A cluster stays in one fold, unless
    it holds all of a label's rows. Leaving out one row alone would give its decision away.
    """
    approved, weight, cluster, _, _, logit = decisions
    chance = expit(logit)
    covariance, information = (
        np.sum(np.bincount(label, weight * x) ** 2) - np.sum((weight * x) ** 2)
        for x in (approved - chance, chance * (1 - chance))
    )
    if min(covariance, information) <= 1e-9:
        return np.zeros(len(label))
    rng, count = np.random.default_rng(0), int(label.max()) + 1
    nested = pd.Series(cluster).groupby(label).transform("nunique").to_numpy() == 1
    by_row, by_cluster = (
        shuffle_into_folds(unit, _FOLDS, rng) for unit in (np.arange(len(label)), cluster)
    )
    fold, precision = np.where(nested, by_row, by_cluster), information / covariance
    leniency = np.zeros(len(label))
    for held_out in (fold == k for k in range(_FOLDS)):
        effect, training = np.zeros(count), weight * ~held_out
        for _ in range(_NEWTON_STEPS):
            chance = expit(logit + effect[label])
            gradient = np.bincount(label, training * (approved - chance)) - precision * effect
            curvature = np.bincount(label, training * chance * (1 - chance)) + precision
            effect += np.clip(gradient / curvature, -1, 1)
        leniency[held_out] = effect[label[held_out]]
    return leniency


def _first_stage_z(column: Floats, decisions: _Decisions) -> float:
    """Return the score test of a further term in the regression of approval, as a z-score.

        z = Σ w·z̃·(A − p) / its sandwich standard error

    z̃ is the column's residual on the other terms, under the weights w·p·(1 − p).
    """
    approved, weight, cluster, terms, prior_sd, logit = decisions
    if not np.ptp(column):
        return 0.0
    chance = expit(logit)
    information = weight * chance * (1 - chance)
    hessian = gram([terms], information) + np.diag(prior_sd**-2.0)
    residual = column - np.linalg.solve(hessian, terms @ (information * column)) @ terms
    scores, slopes = weight * residual * (approved - chance), information * residual**2
    errors = scores - slopes * scores.sum() / slopes.sum()
    return float(scores.sum() / np.sqrt(scores @ scores * design_effect(cluster, errors)))
