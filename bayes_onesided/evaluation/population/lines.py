"""Regressions that restate each draw's view of the book in the columns that new applicants have."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Ints, Stack, blocks, combine, summed
from bayes_onesided.inference.newton import climb
from bayes_onesided.influence.bootstrap import Bootstrap, unit_sums
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.open_model import OpenRows
from bayes_onesided.influence.regression import Link

LOOSE = 10.0**-2  # the prior precision of a coefficient that has to follow a cut-off
_FEW_DRAWS, _FEW_ROWS = 12, 3000
_CELLS = 100_000

# Takes some draws and some of the book's rows. For each line it gives an amount and a count, as
# (draw, row) or (row,). The line is the mean amount per count.
type Targets = Callable[[Ints, Ints | slice], Sequence[tuple[Floats, Floats]]]


class Terms(NamedTuple):
    """The outcome's terms that both tables have, and their prior precision."""

    book: Stack
    new: Stack
    precision: Floats


class Line(NamedTuple):
    """A regression's coefficients, and each draw's `deviation` from them."""

    link: Link
    coef: Floats
    deviation: Floats


def shared_terms(influence: Influence, frame: pd.DataFrame) -> Terms:
    """Return the terms of the covariates, and of those shadows that the frame has."""
    spec = influence.spec
    book, design = spec.table, spec.designs.shadow
    absent = [n for n in book.frame.columns if n not in frame and n not in book.roles.covariates]
    # The terms that read this filler are left out below.
    filler = book.frame.iloc[:1][absent].iloc[np.zeros(len(frame), dtype=int)]
    new = spec.features(pd.concat([frame, filler.set_axis(frame.index)], axis=1))
    present = tuple(t for t in design.terms if all(p.encoder.factor.column in frame for p in t))
    whole, part = (
        [label for piece in d.pieces for label in piece.labels]
        for d in (design, type(design)(present, intercept=False))
    )
    keep = np.array([label in part for label in whole], dtype=bool)
    precision = influence.model.precision[np.r_[np.ones(len(new.covariates), dtype=bool), keep]]
    rows = spec.rows
    return Terms(
        [rows.covariates, rows.shadow[keep]], [new.covariates, new.shadow[keep]], precision
    )


def fit_lines(
    targets: Targets,
    forms: Sequence[tuple[Link, Floats]],
    terms: Stack,
    rows: OpenRows,
    bootstrap: Bootstrap,
    rng: np.random.Generator | None,
) -> list[Line]:
    """Fit a line for each link and prior precision in `forms`, at a cost that stays small.

    The centre comes from every row in a few draws. Each draw then moves it by one linear step,
    for its bootstrap weights and for how it differs from those few on a sample of the rows.
    With `rng`, the step also has the prior's noise.
    """
    count = len(bootstrap.weights)
    few = np.unique(np.linspace(0, count - 1, _FEW_DRAWS).astype(int))
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[:_FEW_ROWS])
    centres = np.empty((len(forms), 2, len(rows)))
    for block in blocks(len(rows)):
        for centre, pair in zip(centres, targets(few, block), strict=True):
            centre[:, block] = [np.atleast_2d(part).mean(axis=0) for part in pair]

    peaks, pulls, fitted = [], [], []
    for (link, precision), (amount, size) in zip(forms, centres, strict=True):
        # An approved row has no count among the rejects, yet its residual speaks for them.
        size = size + 1e-7
        target, weight = amount / size, rows.weight * size
        peaks.append(climb(link.expansion(terms, target, weight), 0 * precision, precision))
        linear = combine(peaks[-1].point, terms)
        pulls.append(weight * link.pull(linear, target))
        fitted.append(link.mean(linear[sample]))
    if count == 1:
        return [Line(f[0], p.point, 0 * p.point[None]) for f, p in zip(forms, peaks, strict=True)]

    moves = np.empty((len(forms), count, len(peaks[0].point)))
    some, weight = [m[:, sample] for m in terms], rows.weight[sample] * len(rows) / len(sample)
    for batch in blocks(count, _CELLS // len(sample)):
        for i, (amount, size) in enumerate(targets(np.arange(count)[batch], sample)):
            moves[i, batch] = summed(some, (weight * (amount - size * fitted[i])).T).T
    lines = []
    for (link, _), peak, pull, move in zip(forms, peaks, pulls, moves, strict=True):
        move = (move - move[few].mean(axis=0)) / (link.unit * link.noise)
        noise = rng.standard_normal(move.shape) if rng else 0 * move
        steps = bootstrap.steps(peak, unit_sums(terms, pull, rows.unit), noise)
        lines.append(Line(link, peak.point, steps + peak.solve(move.T).T))
    return lines
