"""Totals by the delta method, at a cost that does not grow with the number of draws.

A row's part f of a total depends on the draw through a few linear predictors, ℓⱼ = θⱼ·xⱼ. Near
the centre of the draws, and with sums over the rows,

    Σ W·f(θ) ≈ Σ W·f(centre) + Σⱼ (θⱼ − centre)·Σ xⱼ·∂f/∂ℓⱼ

This is worked out at a few pivots along γ, and interpolated between them. The derivatives are
finite differences. The last sum is the smaller part, so it is taken over a sample of the rows, and
at fewer pivots.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.sparse import csc_array

from bayes_onesided._util.arrays import (
    Bools,
    Floats,
    Ints,
    Stack,
    blocks,
    sparse_product,
    weighted_sums,
)
from bayes_onesided._util.parallel import parallel_map
from bayes_onesided.estimation.ledger import Entry, Ledger, zero_totals

_PIECE_ROWS = 16_384, 32_768  # in one task: half of the rows, within these limits
_PROBED_ROWS = 8192  # at a time, to bound the memory of their terms
_MIN_SAMPLE_ROWS, _MIN_SAMPLE_SHARE = 2048, 1 / 16  # of each group's rows, for the gradients
FINITE_STEP = 1e-4

# How a sum enters (by unit, alike in every draw, or through the predictor with that number), its
# pivot (−1 if γ does not matter), and the total's name.
type _Key = tuple[str | int, int, str]


class Summand(Protocol):
    """Rows whose entries are smooth in a few linear predictors."""

    def on(self, rows: slice | Ints) -> Self: ...

    def at(
        self, pivots: Ints, ledger: Ledger, offsets: Floats
    ) -> tuple[list[Stack], Iterator[Entry]]:
        """Return each predictor's x, and the entries with `offsets` added to the predictors.

        `offsets` is (predictor, probe, 1), and the first probe is the centre. There is either one
        pivot or one probe, and the entries run over whichever there are more of.
        """


class Perturbations(NamedTuple):
    """How draws differ: W as (draw, unit), and each θⱼ − centre as (draw, term).

    `pivot_weights` are the weights of linear interpolation in γ, as (draw, pivot), and
    `gradient_weights` are those for the gradients. They are 0 at a pivot that has no gradient.
    """

    weights: Floats
    deviations: Sequence[Floats]
    pivot_weights: Floats
    gradient_weights: Floats


def linear_sum(
    summand: Summand,
    ledger: Ledger,
    draws: Perturbations,
    weight: Floats,
    unit: Ints,
    sampling_chance: Floats,
    label: str | None = None,
) -> dict[str, Floats]:
    """Return the ledger's totals in each draw. A lone draw is taken to be the centre.

    Each row has a sampling `weight` and a bootstrap `unit`. It enters the sample that gives the
    gradients with its `sampling_chance`.
    """
    (count, units), pieces = draws.weights.shape, list(_pieces(ledger, weight != 0))
    least = np.maximum(_MIN_SAMPLE_ROWS / np.bincount(ledger.group).clip(1), _MIN_SAMPLE_SHARE)
    layout = _Layout(
        units * (count > 1),
        draws.pivot_weights.shape[1],
        np.flatnonzero(draws.gradient_weights.any(axis=0)),
        len(draws.deviations),
    )
    tasks = (
        (
            *(summand.on(rows), ledger.on(rows), weight[rows], unit[rows]),
            np.clip(sampling_chance[rows], min(least[group], 1.0), 1.0),
            layout,
        )
        for group, rows in pieces
    )
    results = parallel_map(_sums, tasks, label=label, count=len(pieces))
    totals, ones = zero_totals(count, ledger.groups, ledger), np.ones((count, 1))
    weights = np.asfortranarray(draws.weights) if ledger.groups > 1 else draws.weights
    multipliers: list[tuple[str | int, Floats, Floats]] = [
        ("by unit", weights, draws.pivot_weights),
        ("alike", ones, draws.pivot_weights),
        *((j, change, draws.gradient_weights) for j, change in enumerate(draws.deviations)),
    ]
    for group, parts in groupby(zip(pieces, results, strict=True), lambda pair: pair[0][0]):
        sums = _merged(pair for _, part in parts for pair in part.items())
        for how, multiplier, shares in multipliers:
            for pivot, share in enumerate(np.c_[ones, shares].T, -1):
                if names := [key[2] for key in sums if key[:2] == (how, pivot)]:
                    joined = np.vstack([sums[how, pivot, name] for name in names])
                    near = np.flatnonzero(share)
                    products = share[near, None] * sparse_product(multiplier, joined.T, near)
                    for name in names:
                        total = totals[name][:, group]
                        columns, products = np.split(products, [total[0].size], axis=1)
                        total[near] += columns.reshape(-1, *total.shape[1:])
    return totals


class _Layout(NamedTuple):
    """How many of each thing the draws have. Without `units`, there is only the centre."""

    units: int
    pivots: int
    gradient_pivots: Ints
    predictors: int


def _pieces(ledger: Ledger, counted: Bools) -> Iterator[tuple[int, slice | Ints]]:
    """Cut each group's `counted` rows into tasks. Slices, where they will do, copy nothing."""
    size = int(np.clip(-(-len(counted) // 2), *_PIECE_ROWS))
    if ledger.groups == 1 and counted.mean() > 0.5:
        yield from ((0, block) for block in blocks(len(ledger.group), size))
        return
    order = np.flatnonzero(counted)[np.argsort(ledger.group[counted], kind="stable")]
    for group, rows in enumerate(np.split(order, np.bincount(ledger.group[order]).cumsum()[:-1])):
        yield from ((group, rows[block]) for block in blocks(len(rows), size))


def _merged[K](pairs: Iterable[tuple[K, Floats]]) -> dict[K, Floats]:
    """Add up the arrays that share a key, in the first of them."""
    sums: dict[K, Floats] = {}
    for key, values in pairs:
        sums[key] = np.add(sums[key], values, out=sums[key]) if key in sums else values
    return sums


@np.errstate(all="ignore")
def _sums(
    summand: Summand,
    ledger: Ledger,
    weight: Floats,
    unit: Ints,
    sampling_chance: Floats,
    layout: _Layout,
) -> dict[_Key, Floats]:
    """Return the sums of one piece of the rows, each as (policy × quantity, unit or term)."""
    count, units = len(unit), layout.units
    offsets = FINITE_STEP * np.eye(layout.predictors + 1)[1:, :, None]
    at_centre = _merged(
        ((pivot, name, side), amount * (weight * of_pivot))
        for name, side, amount, factor in summand.at(
            np.arange(layout.pivots), ledger, offsets[:, :1]
        )[1]
        for pivot, of_pivot in (enumerate(factor) if factor.ndim > 1 else [(-1, factor)])
    )
    if not units:
        return _merged(
            (("alike", pivot, name), (ledger.approvals(side) @ values.T).reshape(-1, 1))
            for (pivot, name, side), values in at_centre.items()
        )
    members = {side: _members(ledger.approvals(side), unit, units) for side in (None, 0, 1)}
    sums: list[tuple[_Key, Floats]] = [
        (("by unit", pivot, name), (members[side] @ values.T).reshape(units, -1).T)
        for (pivot, name, side), values in at_centre.items()
    ]
    sampled = np.flatnonzero(np.random.default_rng(count).random(count) < sampling_chance)
    for rows in (sampled[block] for block in blocks(len(sampled), _PROBED_ROWS)):
        sample = summand.on(rows), ledger.on(rows), weight[rows] / sampling_chance[rows], offsets
        sums += (pair for pivot in layout.gradient_pivots for pair in _gradients(pivot, *sample))
    return _merged(sums)


def _members(decisions: Floats, unit: Ints, units: int) -> csc_array:
    """Return the (unit × policy, row) matrix that adds each policy's approvals to their units."""
    row, policy = np.nonzero(decisions.T)
    starts = np.r_[0, np.count_nonzero(decisions, axis=0).cumsum()]
    places = unit[row].astype(int) * len(decisions) + policy
    return csc_array((decisions[policy, row], places, starts), (units * len(decisions), len(unit)))


def _gradients(
    pivot: int, summand: Summand, ledger: Ledger, weight: Floats, offsets: Floats
) -> Iterator[tuple[_Key, Floats]]:
    """Yield Σ weight·xⱼ·∂f/∂ℓⱼ, for each predictor and total."""
    terms, row_entries = summand.at(np.array([pivot]), ledger, offsets)
    changes = _merged(
        ((j, name, side), amount * (weight / FINITE_STEP * change))
        for name, side, amount, factor in row_entries
        if factor.ndim > 1
        for j, change in enumerate(factor[1:] - factor[0])
        if change.any()
    )
    approving = [ledger.approvals(side).any(axis=1) for side in (0, 1)]
    for (j, name, side), change in changes.items():
        assert side is not None
        decisions, policies, quantities = (
            ledger.approvals(side),
            approving[side],
            change.any(axis=1),
        )
        by_row = (decisions[policies, None] * change[quantities]).reshape(-1, len(weight))
        gradient = np.zeros((len(decisions) * len(change), sum(map(len, terms[j]))))
        gradient[np.outer(policies, quantities).ravel()] = weighted_sums(terms[j], by_row.T).T
        yield (j, pivot, name), gradient
