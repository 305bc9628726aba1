"""Regressions that project each draw's view of the book on a set of terms."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import (
    Floats,
    Ints,
    Stack,
    blocks,
    evenly_spaced,
    linear_predictor,
    weighted_sums,
)
from bayes_onesided._util.parallel import thread_map
from bayes_onesided.inference.bootstrap import Bootstrap, unit_sums
from bayes_onesided.nuisance.regressions import FittedRows
from bayes_onesided.regression.links import Link
from bayes_onesided.regression.newton import Mode, newton

# Every row is evaluated in a few draws and every draw on a sample, which keeps the cost small.
_CENTRE_DRAWS, _SAMPLE_ROWS = 12, 2048
_BLOCK_CELLS = 100_000  # draws × rows in one task, to bound its memory

# Takes some draws and some of the book's rows. For each regression it gives an amount and a count,
# as (draw, row) or (row,). The regression is of the mean amount per count.
type Targets = Callable[[Ints, Ints | slice], Pairs]
type Pairs = Sequence[tuple[Floats, Floats]]


class Projection(NamedTuple):
    """A regression's coefficients, and each draw's `deviation` from them, as (draw, term)."""

    link: Link
    coef: Floats
    deviation: Floats


def fit_projections(
    targets: Targets,
    forms: Sequence[tuple[Link, Floats]],
    terms: Stack,
    rows: FittedRows,
    bootstrap: Bootstrap,
    rng: np.random.Generator | None,
    typical: Callable[[Ints | slice], Pairs] | None = None,
) -> list[Projection]:
    """Fit a regression in every draw, for each link and prior precision in `forms`.

    The centre β is the mode on every row, with the `typical` targets or else their mean over a few
    draws. Each draw then takes one step of Newton's method from it:

        β_draw = β + H⁻¹·(the change in the gradient)

    H is minus the Hessian at β. The gradient changes with the draw's Bayesian bootstrap weights,
    and with its targets, which are evaluated on a sample of the rows. With `rng`, the step also has
    the prior's noise.
    """
    count = len(bootstrap.weights)
    typical = typical or partial(targets, evenly_spaced(count, _CENTRE_DRAWS))
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[:_SAMPLE_ROWS])

    def centre(block: slice) -> Floats:
        pairs = typical(block)
        return np.array([[np.atleast_2d(array).mean(axis=0) for array in pair] for pair in pairs])

    centres = np.concatenate(list(thread_map(centre, zip(blocks(len(rows))))), axis=2)
    tasks = [(*form, terms, rows, *pair) for form, pair in zip(forms, centres, strict=True)]
    modes, row_gradients, fitted = zip(*thread_map(_fit_centre, tasks), strict=True)
    if count == 1:
        return [
            Projection(f[0], p.point, 0 * p.point[None]) for f, p in zip(forms, modes, strict=True)
        ]

    sample_terms, weight = (
        [m[:, sample] for m in terms],
        rows.weight[sample] * len(rows) / len(sample),
    )

    def gradient_changes(batch: slice) -> Floats:
        pairs = zip(
            targets(np.arange(count)[batch], sample), fitted, centres[..., sample], strict=True
        )
        residuals = (
            np.broadcast_to(a - a0 - (n - n0) * m[sample], (batch.stop - batch.start, len(sample)))
            for (a, n), m, (a0, n0) in pairs
        )
        return np.stack(
            [weighted_sums(sample_terms, (weight * residual).T).T for residual in residuals]
        )

    changes = np.concatenate(
        list(thread_map(gradient_changes, zip(blocks(count, _BLOCK_CELLS // len(sample))))), axis=1
    )
    projections = []
    for (link, _), mode, gradient, change in zip(forms, modes, row_gradients, changes, strict=True):
        change = change / (link.unit * link.dispersion)
        noise = rng.standard_normal(change.shape) if rng else 0 * change
        steps = bootstrap.one_step(mode, unit_sums(terms, gradient, rows.resampling_unit), noise)
        projections.append(Projection(link, mode.point, steps + mode.solve(change.T).T))
    return projections


def _fit_centre(
    link: Link, precision: Floats, terms: Stack, rows: FittedRows, amount: Floats, size: Floats
) -> tuple[Mode, Floats, Floats]:
    """Return the mode, each row's derivative in its linear predictor, and its fitted mean."""
    # An approved row has no count among the rejects, yet its residual informs their mean.
    size = size + 1e-7
    target, weight = amount / size, rows.weight * size
    # Steps on a thinned table are cheap, and leave only a few to take on the whole.
    start, step = 0 * precision, len(rows) // _SAMPLE_ROWS
    if step > 4:
        thinned = [matrix[:, ::step].copy() for matrix in terms]
        on_thinned = link.expansion(thinned, target[::step], weight[::step])
        start = newton(on_thinned, start, precision).point
    mode = newton(link.expansion(terms, target, weight), start, precision, max(0.01, 0.1 * step))
    linear = linear_predictor(mode.point, terms)
    return mode, weight * link.gradient(linear, target), link.mean(linear)
