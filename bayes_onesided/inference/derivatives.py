"""The log likelihood with its gradient and curvature, summed over blocks of rows."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Stack, blocks, curvature_type
from bayes_onesided._util.parallel import spread
from bayes_onesided.families.jets import Jet
from bayes_onesided.specification.likelihood import Draws, Likelihood, Rows, joint_logp
from bayes_onesided.specification.parameters import Parts
from bayes_onesided.specification.spec import Specification


class Quadratic(NamedTuple):
    """The log likelihood around `point`. `curvature` is minus its Hessian."""

    parts: Parts
    point: Floats
    value: float
    gradient: Floats
    curvature: Floats


@dataclass(frozen=True, eq=False)
class Surface:
    """A specification's log likelihood, as a function of the point.

    With a `stride`, it is estimated from evenly spaced rows.
    """

    spec: Specification
    executor: Executor | None
    stride: int = 1

    def expand(self, point: Floats) -> Quadratic:
        kind = curvature_type(len(self.spec.rows))
        tasks = [(kind, *self._at(point), rows) for rows in self._blocks()]
        totals = added(spread(_expand_block, tasks, self.executor))
        return Quadratic(self.spec.parameters.parts, point, *totals)

    def slopes(self, point: Floats) -> Iterator[Floats]:
        """Yield each row's slope of the log likelihood, as (parameter, row), block by block."""
        return (row_slopes(*_jets(*self._at(point), rows)) for rows in self._blocks())

    def _at(self, point: Floats) -> tuple[Likelihood, Floats, Any]:
        spec, parts = self.spec, self.spec.parameters.parts
        scores = point[parts.leak], point[parts.selections].reshape(spec.selection_shape)
        pairs = zip((spec.leak, spec.selections), scores, strict=True)
        ends = [(belief.value(t), belief.slope(t)) for belief, t in pairs]
        return spec.likelihood, point[parts.coef] + spec.parameters.prior_mean, ends

    @np.errstate(all="ignore")
    def values(self, draws: Draws) -> Floats:
        """Return the log likelihood of each draw."""
        tasks = [(self.spec.likelihood, rows, draws) for rows in self._blocks()]
        return np.sum(list(spread(_sum_block, tasks, self.executor)), axis=0)

    def _blocks(self) -> list[Rows]:
        rows = self.spec.rows[:: self.stride]
        rows = replace(rows, weight=rows.weight * self.stride)
        return [rows[block] for block in shared_blocks(len(rows))]


@np.errstate(all="ignore")
def _sum_block(likelihood: Likelihood, rows: Rows, draws: Draws) -> Floats:
    return likelihood.row_terms(draws, rows).sum(axis=1)


def _expand_block(kind: type, *arguments: Any) -> tuple[float, Floats, Floats]:
    return accumulate(*_jets(*arguments), kind)


@np.errstate(all="ignore")  # A step too far gives NaN, which the line search then rejects.
def _jets(likelihood: Likelihood, coef: Floats, ends: Any, rows: Rows) -> tuple[Jet, list[Floats]]:
    """`ends` are δ and γ, each as a value and its slope in the normal score."""
    linear = [Jet(value, {i: 1.0}) for i, value in enumerate(likelihood.linear(coef, rows))]
    delta, gamma = (
        Jet(np.asarray(value)[rows.stratum], {i: 1.0})
        if np.ndim(value)
        else Jet(np.float64(value), {i: float(slope)} if slope else {})
        for i, (value, slope) in enumerate(ends, start=len(linear))
    )
    people, ones = likelihood.applicants(linear, delta * rows.leak), np.ones((1, len(rows)))
    scores = np.diag(ends[1][1])[:, rows.stratum] if np.ndim(ends[1][1]) else ones
    logit = people.approval_logit(gamma)
    outcome = likelihood.outcome_logp(people.law, logit, gamma, rows)
    terms = joint_logp(rows.approved, logit, outcome, rows.judged, rows.weight)
    return terms, [*(getattr(rows, m) if m else ones for m, _ in likelihood.channels), ones, scores]


def shared_blocks(count: int) -> Iterator[slice]:
    """Cut rows into tasks. Even a modest table is cut in two, so that two cores can share it."""
    return blocks(count, min(8192, count if count < 4000 else -(-count // 2)))


@np.errstate(all="ignore")
def added(parts: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Add up tuples entry by entry."""
    return reduce(lambda a, b: tuple(map(add, a, b)), parts)


@np.errstate(all="ignore")
def accumulate(terms: Jet, matrices: Stack, kind: type) -> tuple[float, Floats, Floats]:
    """Return the sum of `terms`, its gradient and its curvature.

    The jet's input i is the product of `matrices[i]` and the next coefficients in turn. `kind`
    is the precision of the curvature.
    """
    ends = np.cumsum([0, *map(len, matrices)])
    spans = list(map(slice, ends[:-1], ends[1:]))
    gradient, curvature = np.zeros(ends[-1]), np.zeros((ends[-1], ends[-1]))
    for i, slope in terms.first.items():
        gradient[spans[i]] = matrices[i] @ slope
    cast: list[Floats] = [matrix.astype(kind, copy=False) for matrix in matrices]
    for (i, j), bend in terms.second.items():
        narrow, wide = sorted((i, j), key=lambda k: len(matrices[k]))
        block = (cast[narrow] * np.asarray(-bend, dtype=kind)) @ cast[wide].T
        curvature[spans[narrow], spans[wide]] = block
        curvature[spans[wide], spans[narrow]] = block.T
    return float(terms.value.sum()), gradient, curvature


def row_slopes(terms: Jet, matrices: Stack) -> Floats:
    """Return each row's part of the gradient that `accumulate` gives."""
    return np.vstack([matrix * terms.first.get(i, 0.0) for i, matrix in enumerate(matrices)])
