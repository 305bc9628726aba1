"""What the covariates are asked to predict when terms are chosen, and a quick additive fit."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats, Ints, gram
from bayes_onesided.data.design.encoders import Categorical, Encoder, Numeric
from bayes_onesided.data.table import Table

MOST_LEVELS = 3  # of one shadow
_MOST_STEPS = 25


class Target(NamedTuple):
    """`values` are 0 or 1 if `binary`, and else in about SDs. `weight` is 0 where unknown."""

    name: str
    values: Floats
    weight: Floats
    binary: bool

    def mean(self, guess: Floats) -> Floats:
        return expit(guess) if self.binary else guess

    def loss(self, guess: Floats, rows: Ints) -> Floats:
        """Return each of these rows' weighted deviance, halved."""
        y = self.values[rows]
        each = np.logaddexp(0, guess) - y * guess if self.binary else (y - guess) ** 2 / 2
        return self.weight[rows] * each

    def discounted(self, rows: Ints) -> "Target":
        """Scale the weights to the number of rows that these are worth, which is less if uneven."""
        weight = self.weight[rows]
        return self._replace(weight=self.weight * weight.sum() / (weight @ weight))

    def varies(self, rows: Ints | slice = slice(None)) -> bool:
        known = self.values[rows][self.weight[rows] > 0]
        return bool(len(known) and np.ptp(known))


def approval_target(table: Table) -> Target:
    """Return the decisions, which count only where somebody judged."""
    judged = table.weight * ~table.course.automatic
    return Target("approval odds", table.approved.astype(float), judged, True)


def shadow_targets(table: Table, encoders: Iterable[Encoder]) -> Iterator[Target]:
    """Yield each shadow of numbers, and the commonest levels of each other one."""
    by_column = {encoder.factor.column: encoder for encoder in encoders}
    for encoder in (by_column[name] for name in table.roles.shadow):
        name = encoder.factor.name
        if isinstance(encoder, Numeric):
            line, *absent = encoder.straight().encode(table.frame, table.reader, True)[0]
            yield Target(name, line, table.weight * (1 - sum(absent)), False)
        elif isinstance(encoder, Categorical):
            position = encoder.positions(table.frame, table.reader)
            for i, level in enumerate(encoder.levels[:-1][:MOST_LEVELS]):
                yield Target(f"{name}[{level}]", 1.0 * (position == i), table.weight, False)


def fit_additive(matrix: Floats, sd: Floats, target: Target, rows: Ints) -> tuple[Floats, Floats]:
    """Return a ridge regression's coefficients and curvature. `matrix` holds only the `rows`."""
    y, weight, precision = target.values[rows], target.weight[rows], sd**-2.0

    def loss(coef: Floats) -> float:
        return float(target.loss(coef @ matrix, rows).sum() + precision @ coef**2 / 2)

    coef = np.zeros(len(matrix))
    for _ in range(_MOST_STEPS):
        mean = target.mean(coef @ matrix)
        variance = mean * (1 - mean) if target.binary else 1.0
        curvature = gram([matrix], weight * variance) + np.diag(precision)
        slope = matrix @ (weight * (y - mean)) - precision * coef
        step, now = np.linalg.solve(curvature, slope), loss(coef)
        coef = coef + next(
            (s * step for s in 0.5 ** np.arange(12) if loss(coef + s * step) < now), 0
        )
        if not target.binary or step @ slope < 1:
            break
    return coef, curvature


def at_most(rows: Ints, most: int) -> Ints:
    """Return a fixed random sample of some rows, in order."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(len(rows)).choice(rows, most, replace=False))
