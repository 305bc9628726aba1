"""Totals that are linear in the draws' coefficients, at a cost that does not grow with the draws.

A row's part f of a total depends on the draw through a few linear predictors, ℓⱼ = θⱼ·xⱼ. Near
the centre of the draws, and with sums over the rows,

    Σ W·f(θ) ≈ Σ W·f(centre) + Σⱼ (θⱼ − centre)·Σ xⱼ·∂f/∂ℓⱼ

This is worked out at a few pivots along γ, and read between them. The last sum is the smaller
part, so on a long table it is taken over a sample of the rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.sparse import csc_array

from bayes_onesided._util.arrays import Floats, Ints, Stack, blocks, summed
from bayes_onesided._util.parallel import spread
from bayes_onesided.influence.ledger import Entry, Ledger, crossed, zeros

_PIECE = 32_768  # rows
_LEAST_SLOPES = 2048  # rows of a piece
NUDGE = 1e-4

# How a sum enters (by unit, alike in every draw, or through the predictor with that number), its
# pivot (−1 if γ does not matter), and the total's name.
type _Key = tuple[str | int, int, str]


class Summand(Protocol):
    """Rows whose entries are smooth in a few linear predictors."""

    def on(self, rows: slice | Ints) -> Self: ...

    def at(self, pivot: int, ledger: Ledger, nudges: Floats) -> tuple[list[Stack], Iterator[Entry]]:
        """Return each predictor's x, and the entries with `nudges` added to the predictors.

        `nudges` is (predictor, probe, 1), and the first probe is the centre.
        """


class Spread(NamedTuple):
    """How draws differ: W by unit, each θⱼ − centre by term, and each pivot's share."""

    weights: Floats
    moves: Sequence[Floats]
    shares: Floats


def linear_sum(
    summand: Summand,
    ledger: Ledger,
    draws: Spread,
    weight: Floats,
    unit: Ints,
    chance: Floats,
    label: str | None = None,
) -> dict[str, Floats]:
    """Return the ledger's totals in each draw. A lone draw is taken to be the centre.

    Each row has a sampling `weight`, a bootstrap `unit`, and a `chance` of giving its slopes.
    """
    (count, units), pieces = draws.weights.shape, list(_pieces(ledger))
    shares = np.c_[draws.shares, np.ones(count)]
    weights = draws.weights.astype(float, order="F" if ledger.groups > 1 else "C")
    factors = [("by unit", weights), ("alike", shares[:, -1:]), *enumerate(draws.moves)]
    sizes = units * (count > 1), draws.shares.shape[1], len(draws.moves)
    tasks = (
        (summand.on(rows), ledger.on(rows), weight[rows], unit[rows], chance[rows], *sizes)
        for _, rows in pieces
    )
    results = spread(_sums, tasks, label=label, count=len(pieces))
    totals = zeros(count, ledger.groups, ledger)
    for group, parts in groupby(zip(pieces, results, strict=True), lambda pair: pair[0][0]):
        sums = _merged(pair for _, part in parts for pair in part.items())
        for how, factor in factors:
            if not (keys := [key for key in sums if key[0] == how]):
                continue
            joined = np.vstack([sums[key] for key in keys]).T
            present = joined.any(axis=1) if ledger.groups > 1 else slice(None)
            found = factor.T[present].T @ joined[present]
            for _, pivot, name in keys:
                total = totals[name][:, group]
                own, found = np.split(found, [total[0].size], axis=1)
                total += (shares[:, pivot, None] * own).reshape(total.shape)
    return totals


def _pieces(ledger: Ledger) -> Iterator[tuple[int, slice | Ints]]:
    if ledger.groups == 1:
        yield from ((0, block) for block in blocks(len(ledger.group), _PIECE))
        return
    order = np.argsort(ledger.group, kind="stable")
    for group, rows in enumerate(np.split(order, np.cumsum(np.bincount(ledger.group))[:-1])):
        yield from ((group, rows[block]) for block in blocks(len(rows), _PIECE))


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
    chance: Floats,
    units: int,
    pivots: int,
    predictors: int,
) -> dict[_Key, Floats]:
    """Return the sums of one piece of the rows. Without `units`, there is only the centre."""
    count, nudges = len(unit), NUDGE * np.eye(predictors + 1)[1:, :, None]
    sums: list[tuple[_Key, Floats]] = []
    members = {
        side: _members(ledger.approvals(side), unit, units) for side in (None, 0, 1) if units
    }
    for pivot in range(pivots):
        by_row = []
        for name, side, amount, score in summand.at(pivot, ledger, nudges[:, :1])[1]:
            if pivot and score.ndim == 1:
                continue
            at = pivot if score.ndim > 1 else -1
            if not units:
                found = ledger.approvals(side) * (weight * score) @ amount.T
                sums.append((("alike", at, name), found.reshape(-1, 1)))
            else:
                by_row.append(((at, name, side), amount * (weight * score)))
        for (at, name, side), values in _merged(by_row).items():
            found = (members[side] @ values.T).reshape(units, -1)
            sums.append((("by unit", at, name), found.T))
    if units:
        chance = np.clip(chance, min(1.0, _LEAST_SLOPES / count), 1.0)
        some = np.flatnonzero(np.random.default_rng(count).random(count) < chance)
        sample = summand.on(some), ledger.on(some), weight[some] / chance[some] / NUDGE, nudges
        sums += (pair for pivot in range(pivots) for pair in _slopes(pivot, *sample))
    return _merged(sums)


def _members(decisions: Floats, unit: Ints, units: int) -> csc_array:
    """Return the (unit × policy, row) matrix that adds each policy's approvals to their units."""
    row, policy = np.nonzero(decisions.T)
    starts = np.r_[0, np.count_nonzero(decisions, axis=0).cumsum()]
    places = unit[row].astype(int) * len(decisions) + policy
    return csc_array((decisions[policy, row], places, starts), (units * len(decisions), len(unit)))


def _slopes(
    pivot: int, summand: Summand, ledger: Ledger, weight: Floats, nudges: Floats
) -> Iterator[tuple[_Key, Floats]]:
    """Yield Σ weight·xⱼ·(f at probe j − f at the centre), for each predictor and total."""
    terms, found = summand.at(pivot, ledger, nudges)
    changes = _merged(
        ((j, name, side), amount * (weight * change))
        for name, side, amount, score in found
        if score.ndim > 1
        for j, change in enumerate(score[1:] - score[0])
        if change.any()
    )
    for (j, name, side), change in changes.items():
        yield (j, pivot, name), summed(terms[j], crossed(ledger, side, change).T).T
