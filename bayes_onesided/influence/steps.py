"""The debiasing steps: each draw's η moves towards the root of its own weighted score."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints, blocks
from bayes_onesided._util.parallel import spread
from bayes_onesided.influence.kernels import bootstrap_weights
from bayes_onesided.influence.tile import Eta, Tile, batches, weighted_products
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.likelihood import Draws, Likelihood, Rows

ONE_BLOCK = 20_000
_MOST_TRIES = 8
_NEAR = 1.0  # in squared posterior SDs: from here one more step needs no guard
_INFORMATION_DRAWS = 24


class Moved(NamedTuple):
    eta: Eta
    converged: Bools


@dataclass(frozen=True, eq=False)
class Prior:
    """The prior on b and on γ's normal score, and `fresh`, a draw of both for each draw."""

    precision: Floats
    selection: Belief
    fresh: Floats

    def take(self, draws: slice) -> "Prior":
        return replace(self, fresh=self.fresh[draws])

    def position(self, eta: Eta) -> Floats:
        return np.c_[eta.coef, self.selection.score(eta.selection)]

    def eta(self, position: Floats) -> Eta:
        return Eta(position[:, :-1], self.selection.value(position[:, -1]))

    def penalised(self, score: Floats, position: Floats) -> Floats:
        """Return Σ W S − P (η − η₀), with γ's entry carried over to its normal score."""
        pulled = np.c_[score[:, :-1], score[:, -1] * self.selection.slope(position[:, -1])]
        return pulled - self.precision * (position - self.fresh)


def information(likelihood: Likelihood, rows: Rows, draws: Draws) -> Floats:
    """Return I = Σ share·P(A = 0 | x)·(B, h)(B, h)ᵀ, averaged over draws."""
    total = np.zeros((len(rows.approval) + 1,) * 2)
    for block in blocks(len(rows), 4096):
        tile = Tile(likelihood, rows[block], draws.thinned(_INFORMATION_DRAWS))
        basis, h = tile.rows.approval, tile.direction
        weight = tile.rows.weight * tile.share * (1 - tile.approval_probability)
        total[:-1, :-1] += weighted_products(basis, weight.mean(axis=0), basis)
        total[:-1, -1] += basis @ (weight * h).mean(axis=0)
        total[-1, -1] += (weight * h * h).mean(axis=0).sum()
    total[-1, :-1] = total[:-1, -1]
    return total


def debias(
    likelihood: Likelihood,
    rows: Rows,
    draws: Draws,
    keys: Ints,
    prior: Prior,
    executor: Executor | None,
    label: str | None,
) -> Moved:
    """Move every draw. `keys` give each draw its bootstrap weights."""
    info = information(likelihood, rows, draws)
    inverse = np.linalg.inv(info[:-1, :-1] + np.diag(prior.precision[:-1]))
    if len(rows) <= ONE_BLOCK:
        # A task holds all the rows, so it can take all its draws' steps from one tile.
        tasks = [
            (likelihood, rows, draws[some], keys[some], prior.take(some), info, inverse)
            for some in blocks(len(draws), 64)
        ]
        return _joined(list(spread(_debias_alone, tasks, executor, label=label)))

    def score(eta: Eta) -> Floats:
        tasks = [(likelihood, rows[block], draws, keys, eta) for block in blocks(len(rows))]
        return sum(spread(_score_block, tasks, executor, label=label), np.zeros_like(prior.fresh))

    return _walk(score, Tile(likelihood, rows, draws).eta, prior, info, inverse)


@np.errstate(all="ignore")
def _debias_alone(
    likelihood: Likelihood,
    rows: Rows,
    draws: Draws,
    keys: Ints,
    prior: Prior,
    info: Floats,
    inverse: Floats,
) -> Moved:
    moved = []
    for batch in batches(len(draws), len(rows)):
        tile = Tile(likelihood, rows, draws[batch])
        moved.append(_walk(_scorer(tile, keys[batch]), tile.eta, prior.take(batch), info, inverse))
    return _joined(moved)


@np.errstate(all="ignore")
def _score_block(likelihood: Likelihood, rows: Rows, draws: Draws, keys: Ints, eta: Eta) -> Floats:
    return np.vstack(
        [
            _scorer(Tile(likelihood, rows, draws[batch]), keys[batch])(eta.take(batch))
            for batch in batches(len(draws), len(rows))
        ]
    )


def _scorer(tile: Tile, keys: Ints) -> Callable[[Eta], Floats]:
    weighted_share = bootstrap_weights(keys, tile.rows.cluster, tile.rows.weight) * tile.share
    return lambda eta: tile.efficient_score(eta, weighted_share)


@np.errstate(all="ignore")
def _walk(
    score: Callable[[Eta], Floats], start: Eta, prior: Prior, info: Floats, inverse: Floats
) -> Moved:
    """Take scoring steps. A draw keeps a step only if it brings it nearer, else tries half."""
    through = inverse @ info[:-1, -1]
    left = info[-1, -1] - through @ info[:-1, -1]

    def propose(position: Floats) -> tuple[Floats, Floats]:
        """Return (I + P)⁻¹ s and sᵀ(I + P)⁻¹ s. Only γ's row of I differs between draws."""
        s = prior.penalised(score(prior.eta(position)), position)
        slope = prior.selection.slope(position[:, -1])
        last = (s[:, -1] - slope * (s[:, :-1] @ through)) / (1 + slope**2 * left)
        step = np.c_[s[:, :-1] @ inverse - np.outer(slope * last, through), last]
        return step, np.nan_to_num((step * s).sum(axis=1), nan=np.inf)

    position = prior.position(start)
    step, distance = propose(position)
    length = np.ones(len(position))
    for _ in range(_MOST_TRIES):
        far = distance > _NEAR
        if not far.any():
            break
        tried = position + length[:, None] * np.nan_to_num(step)
        next_step, next_distance = propose(tried)
        keep = far & (next_distance < distance)
        position[keep], step[keep], distance[keep] = (
            tried[keep],
            next_step[keep],
            next_distance[keep],
        )
        length = np.where(keep, np.minimum(1, 2 * length), length / 2)
    converged = distance <= _NEAR
    position[converged] += step[converged]
    return Moved(prior.eta(position), converged)


def _joined(parts: list[Moved]) -> Moved:
    coef, selection = (np.concatenate(side) for side in zip(*(p.eta for p in parts), strict=True))
    return Moved(Eta(coef, selection), np.concatenate([part.converged for part in parts]))
