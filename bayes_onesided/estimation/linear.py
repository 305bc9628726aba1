"""Totals by the delta method, at a cost that does not grow with the number of draws.

A row's part f of a total depends on the draw through a few linear predictors, ℓⱼ = θⱼ·xⱼ. Near
the centre of the draws, and with sums over the rows,

    Σ W·f(θ) ≈ Σ W·f(centre) + Σⱼ (θⱼ − centre)·Σ xⱼ·∂f/∂ℓⱼ

This is worked out at a few pivots along γ, and interpolated between them. The derivatives are
finite differences. The last sum is the smaller part, so it is taken over a sample of the rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.sparse import csc_array

from bayes_onesided._util.arrays import Floats, Ints, Stack, blocks, weighted_sums
from bayes_onesided._util.parallel import parallel_map
from bayes_onesided.estimation.ledger import Entry, Ledger, decisions_by_amounts, zero_totals

_BLOCK_ROWS = 32_768  # rows
_MIN_GRADIENT_ROWS = 2048  # rows of a piece
FINITE_STEP = 1e-4

# How a sum enters (by unit, alike in every draw, or through the predictor with that number), its
# pivot (−1 if γ does not matter), and the total's name.
type _Key = tuple[str | int, int, str]


class Summand(Protocol):
    """Rows whose entries are smooth in a few linear predictors."""

    def on(self, rows: slice | Ints) -> Self: ...

    def at(
        self, pivot: int, ledger: Ledger, offsets: Floats
    ) -> tuple[list[Stack], Iterator[Entry]]:
        """Return each predictor's x, and the entries with `offsets` added to the predictors.

        `offsets` is (predictor, probe, 1), and the first probe is the centre.
        """


class Perturbations(NamedTuple):
    """How draws differ: W as (draw, unit), and each θⱼ − centre as (draw, term).

    `pivot_weights` are the weights of linear interpolation in γ, as (draw, pivot).
    """

    weights: Floats
    deviations: Sequence[Floats]
    pivot_weights: Floats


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
    (count, units), pieces = draws.weights.shape, list(_pieces(ledger))
    pivot_weights = np.c_[draws.pivot_weights, np.ones(count)]
    weights = draws.weights.astype(float, order="F" if ledger.groups > 1 else "C")
    multipliers = [
        ("by unit", weights),
        ("alike", pivot_weights[:, -1:]),
        *enumerate(draws.deviations),
    ]
    sizes = units * (count > 1), draws.pivot_weights.shape[1], len(draws.deviations)
    tasks = (
        (summand.on(rows), ledger.on(rows), weight[rows], unit[rows], sampling_chance[rows], *sizes)
        for _, rows in pieces
    )
    results = parallel_map(_sums, tasks, label=label, count=len(pieces))
    totals = zero_totals(count, ledger.groups, ledger)
    for group, parts in groupby(zip(pieces, results, strict=True), lambda pair: pair[0][0]):
        sums = _merged(pair for _, part in parts for pair in part.items())
        for how, multiplier in multipliers:
            if not (keys := [key for key in sums if key[0] == how]):
                continue
            joined = np.vstack([sums[key] for key in keys]).T
            present = joined.any(axis=1) if ledger.groups > 1 else slice(None)
            products = multiplier.T[present].T @ joined[present]
            for _, pivot, name in keys:
                total = totals[name][:, group]
                columns, products = np.split(products, [total[0].size], axis=1)
                total += (pivot_weights[:, pivot, None] * columns).reshape(total.shape)
    return totals


def _pieces(ledger: Ledger) -> Iterator[tuple[int, slice | Ints]]:
    if ledger.groups == 1:
        yield from ((0, block) for block in blocks(len(ledger.group), _BLOCK_ROWS))
        return
    order = np.argsort(ledger.group, kind="stable")
    for group, rows in enumerate(np.split(order, np.cumsum(np.bincount(ledger.group))[:-1])):
        yield from ((group, rows[block]) for block in blocks(len(rows), _BLOCK_ROWS))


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
    units: int,
    pivots: int,
    predictors: int,
) -> dict[_Key, Floats]:
    """Return the sums of one piece of the rows. Without `units`, there is only the centre."""
    count, offsets = len(unit), FINITE_STEP * np.eye(predictors + 1)[1:, :, None]
    sums: list[tuple[_Key, Floats]] = []
    members = {
        side: _members(ledger.approvals(side), unit, units) for side in (None, 0, 1) if units
    }
    for pivot in range(pivots):
        by_row = []
        for name, side, amount, factor in summand.at(pivot, ledger, offsets[:, :1])[1]:
            if pivot and factor.ndim == 1:
                continue
            at = pivot if factor.ndim > 1 else -1
            if not units:
                summed = ledger.approvals(side) * (weight * factor) @ amount.T
                sums.append((("alike", at, name), summed.reshape(-1, 1)))
            else:
                by_row.append(((at, name, side), amount * (weight * factor)))
        for (at, name, side), values in _merged(by_row).items():
            summed = (members[side] @ values.T).reshape(units, -1)
            sums.append((("by unit", at, name), summed.T))
    if units:
        sampling_chance = np.clip(sampling_chance, min(1.0, _MIN_GRADIENT_ROWS / count), 1.0)
        sampled = np.flatnonzero(np.random.default_rng(count).random(count) < sampling_chance)
        sample = (
            summand.on(sampled),
            ledger.on(sampled),
            weight[sampled] / sampling_chance[sampled] / FINITE_STEP,
            offsets,
        )
        sums += (pair for pivot in range(pivots) for pair in _gradients(pivot, *sample))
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
    """Yield Σ weight·xⱼ·(f at probe j − f at the centre), for each predictor and total."""
    terms, row_entries = summand.at(pivot, ledger, offsets)
    changes = _merged(
        ((j, name, side), amount * (weight * change))
        for name, side, amount, factor in row_entries
        if factor.ndim > 1
        for j, change in enumerate(factor[1:] - factor[0])
        if change.any()
    )
    for (j, name, side), change in changes.items():
        yield (
            (j, pivot, name),
            weighted_sums(terms[j], decisions_by_amounts(ledger, side, change).T).T,
        )
