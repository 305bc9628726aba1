"""The log likelihood with its gradient and curvature, summed over blocks of rows.

A point is the coefficients, then the normal scores of δ and γ, so that its prior is normal.
"""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.parallel import spread
from bayes_onesided.families.jets import Jet
from bayes_onesided.specification.likelihood import (
    Channel,
    Draws,
    Likelihood,
    Rows,
    blocks,
    joint_logp,
)
from bayes_onesided.specification.spec import Specification


class Quadratic(NamedTuple):
    """The log likelihood around `point`. `curvature` is minus its Hessian."""

    point: Floats
    value: float
    gradient: Floats
    curvature: Floats


@dataclass(frozen=True, eq=False)
class Surface:
    """A specification's log likelihood, as a function of the point."""

    spec: Specification
    executor: Executor | None

    def expand(self, point: Floats) -> Quadratic:
        spec = self.spec
        beliefs = (spec.leak, point[-2]), (spec.selection, point[-1])
        ends = [(float(belief.value(t)), float(belief.slope(t))) for belief, t in beliefs]
        tasks = [(spec.likelihood, rows, point[:-2], *ends) for rows in self._blocks()]
        value, gradient, curvature = 0.0, np.zeros(len(point)), np.zeros((len(point),) * 2)
        for part in spread(_expand_block, tasks, self.executor):
            value, gradient, curvature = value + part[0], gradient + part[1], curvature + part[2]
        return Quadratic(point, value, gradient, curvature)

    def values(self, draws: Draws) -> Floats:
        """Return the log likelihood of each draw."""
        tasks = [(self.spec.likelihood, rows, draws) for rows in self._blocks()]
        return np.sum(list(spread(_sum_block, tasks, self.executor)), axis=0)

    def _blocks(self) -> list[Rows]:
        # Even a small table is cut in two, so that two cores can share it.
        count = len(self.spec.rows)
        size = min(16_384, count if count < 4000 else -(-count // 2))
        return [self.spec.rows[block] for block in blocks(count, size)]


@np.errstate(all="ignore")
def _sum_block(likelihood: Likelihood, rows: Rows, draws: Draws) -> Floats:
    return likelihood.row_terms(draws, rows).sum(axis=1)


@np.errstate(all="ignore")  # A step too far gives NaN, which the line search then rejects.
def _expand_block(
    likelihood: Likelihood,
    rows: Rows,
    coef: Floats,
    leak: tuple[float, float],
    selection: tuple[float, float],
) -> tuple[float, Floats, Floats]:
    """`leak` and `selection` are each a value and its slope in the normal score."""
    size, count = len(coef), len(likelihood.channels)
    channels = [*likelihood.channels, *(Channel(None, slice(i, i + 1)) for i in (size, size + 1))]
    linear = [Jet(value, {i: 1.0}) for i, value in enumerate(likelihood.linear(coef, rows))]
    delta, gamma = (
        Jet(np.float64(value), {count + i: slope} if slope else {})
        for i, (value, slope) in enumerate((leak, selection))
    )
    people = likelihood.applicants(linear, delta * rows.leak)
    terms = joint_logp(
        rows.approved, people.approval_logit(gamma), people.law.logp(rows.encoded), rows.weight
    )

    ones = np.ones((1, len(rows)))
    matrices = [getattr(rows, matrix) if matrix else ones for matrix, _ in channels]
    gradient, curvature = np.zeros(size + 2), np.zeros((size + 2, size + 2))
    for i, slope in terms.first.items():
        gradient[channels[i].span] = matrices[i] @ slope
    for (i, j), bend in terms.second.items():
        narrow, wide = sorted((i, j), key=lambda k: len(matrices[k]))
        block = -(matrices[narrow] * bend) @ matrices[wide].T
        curvature[channels[narrow].span, channels[wide].span] = block
        curvature[channels[wide].span, channels[narrow].span] = block.T
    return float(terms.value.sum()), gradient, curvature
