"""The log likelihood with its gradient and curvature, summed over blocks of rows."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, blocks
from bayes_onesided._util.parallel import spread
from bayes_onesided.families.jets import Jet
from bayes_onesided.specification.likelihood import Channel, Draws, Likelihood, Rows, joint_logp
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
    """A specification's log likelihood, as a function of the point."""

    spec: Specification
    executor: Executor | None

    def expand(self, point: Floats) -> Quadratic:
        spec, parts = self.spec, self.spec.parameters.parts
        beliefs = (spec.leak, point[parts.leak]), (spec.selection, point[parts.selection])
        ends = [(float(belief.value(t)), float(belief.slope(t))) for belief, t in beliefs]
        tasks = [
            (spec.likelihood, rows, parts, point[parts.coef], *ends) for rows in self._blocks()
        ]
        value, gradient, curvature = 0.0, np.zeros(len(point)), np.zeros((len(point),) * 2)
        for part in spread(_expand_block, tasks, self.executor):
            value, gradient, curvature = value + part[0], gradient + part[1], curvature + part[2]
        return Quadratic(parts, point, value, gradient, curvature)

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
    parts: Parts,
    coef: Floats,
    leak: tuple[float, float],
    selection: tuple[float, float],
) -> tuple[float, Floats, Floats]:
    """`leak` and `selection` are each a value and its slope in the normal score."""
    count, lone = len(likelihood.channels), (parts.leak, parts.selection)
    channels = [*likelihood.channels, *(Channel(None, slice(i, i + 1)) for i in lone)]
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
    gradient, curvature = np.zeros(parts.size), np.zeros((parts.size, parts.size))
    for i, slope in terms.first.items():
        gradient[channels[i].span] = matrices[i] @ slope
    for (i, j), bend in terms.second.items():
        narrow, wide = sorted((i, j), key=lambda k: len(matrices[k]))
        block = -(matrices[narrow] * bend) @ matrices[wide].T
        curvature[channels[narrow].span, channels[wide].span] = block
        curvature[channels[wide].span, channels[narrow].span] = block.T
    return float(terms.value.sum()), gradient, curvature
