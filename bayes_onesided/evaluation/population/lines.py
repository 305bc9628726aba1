"""Regressions that restate each draw's view of the book in the columns that new applicants have."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Ints, Stack, blocks, combine, spaced, summed
from bayes_onesided._util.parallel import on_threads
from bayes_onesided.evidence.regressions import OpenRows
from bayes_onesided.inference.bootstrap import Bootstrap, unit_sums
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.regression.links import Link
from bayes_onesided.regression.newton import Peak, climb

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


def shared_terms(influence: InfluenceFunctions, frame: pd.DataFrame) -> Terms:
    """Return the terms of the covariates, and of those shadows that the frame has."""
    spec = influence.spec
    book, design = spec.table, spec.designs.shadow
    absent = [n for n in book.frame.columns if n not in frame and n not in book.roles.covariates]
    # Absent shadows' terms are left out below. An absent period keeps the book's mix of periods.
    filler = book.frame[absent].iloc[np.random.default_rng(0).integers(len(book), size=len(frame))]
    new = spec.features(pd.concat([frame, filler.set_axis(frame.index)], axis=1))
    present = tuple(t for t in design.terms if all(p.encoder.factor.column in frame for p in t))
    part = type(design)(present, intercept=False).labels
    keep = np.array([label in part for label in design.labels], dtype=bool)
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
    few = spaced(count, _FEW_DRAWS)
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[:_FEW_ROWS])

    def centre(block: slice) -> Floats:
        pairs = targets(few, block)
        return np.array([[np.atleast_2d(part).mean(axis=0) for part in pair] for pair in pairs])

    centres = np.concatenate(list(on_threads(centre, zip(blocks(len(rows), 4096)))), axis=2)
    tasks = [(*form, terms, rows, *pair) for form, pair in zip(forms, centres, strict=True)]
    peaks, pulls, fitted = zip(*on_threads(_solve, tasks), strict=True)
    if count == 1:
        return [Line(f[0], p.point, 0 * p.point[None]) for f, p in zip(forms, peaks, strict=True)]

    some, weight = [m[:, sample] for m in terms], rows.weight[sample] * len(rows) / len(sample)

    def moved(batch: slice) -> Floats:
        pairs = zip(targets(np.arange(count)[batch], sample), fitted, strict=True)
        left = (
            np.broadcast_to(a - n * m[sample], (batch.stop - batch.start, len(sample)))
            for (a, n), m in pairs
        )
        return np.stack([summed(some, (weight * residual).T).T for residual in left])

    moves = np.concatenate(
        list(on_threads(moved, zip(blocks(count, _CELLS // len(sample))))), axis=1
    )
    lines = []
    for (link, _), peak, pull, move in zip(forms, peaks, pulls, moves, strict=True):
        move = (move - move[few].mean(axis=0)) / (link.unit * link.noise)
        noise = rng.standard_normal(move.shape) if rng else 0 * move
        steps = bootstrap.steps(peak, unit_sums(terms, pull, rows.unit), noise)
        lines.append(Line(link, peak.point, steps + peak.solve(move.T).T))
    return lines


def _solve(
    link: Link, precision: Floats, terms: Stack, rows: OpenRows, amount: Floats, size: Floats
) -> tuple[Peak, Floats, Floats]:
    """Return the peak, each row's part of its gradient, and each row's fitted mean."""
    # An approved row has no count among the rejects, yet its residual speaks for them.
    size = size + 1e-7
    target, weight = amount / size, rows.weight * size
    # Steps on a thinned table are cheap, and leave only a few to take on the whole.
    start, step = 0 * precision, len(rows) // _FEW_ROWS
    if step > 4:
        thinned = [matrix[:, ::step].copy() for matrix in terms]
        rough = link.expansion(thinned, target[::step], weight[::step])
        start = climb(rough, start, precision).point
    peak = climb(link.expansion(terms, target, weight), start, precision, max(0.01, 0.1 * step))
    linear = combine(peak.point, terms)
    return peak, weight * link.pull(linear, target), link.mean(linear)
