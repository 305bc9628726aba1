"""What the covariates are asked to predict when terms are chosen, and a quick additive fit."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats, Ints, gram
from bayes_onesided.data.design.encoders import Categorical, Encoder, Numeric
from bayes_onesided.data.table import Table

# A categorical shadow gives a target for at most this many of its levels, the commonest.
MAX_SHADOW_LEVELS = 3
_MAX_NEWTON_STEPS = 25


class Target(NamedTuple):
    """A quantity to be predicted from the covariates, with one entry for each row.

    `values` are 0 or 1 if `binary`, and otherwise on a scale of about one SD. `weight` is 0 where
    the value is unknown.
    """

    name: str
    values: Floats
    weight: Floats
    binary: bool

    def mean(self, linear: Floats) -> Floats:
        """Return the mean at a linear predictor, through the logistic or the identity link."""
        return expit(linear) if self.binary else linear

    def loss(self, linear: Floats, rows: Ints) -> Floats:
        """Return each of these rows' weighted deviance, halved."""
        y = self.values[rows]
        half_deviance = (
            np.logaddexp(0, linear) - y * linear if self.binary else (y - linear) ** 2 / 2
        )
        return self.weight[rows] * half_deviance

    def with_effective_weights(self, rows: Ints) -> "Target":
        """Rescale the weights so that on `rows` they sum to Kish's effective size, (Σw)² / Σw²."""
        weight = self.weight[rows]
        return self._replace(weight=self.weight * weight.sum() / (weight @ weight))

    def varies(self, rows: Ints | slice = slice(None)) -> bool:
        observed = self.values[rows][self.weight[rows] > 0]
        return bool(len(observed) and np.ptp(observed))


def approval_target(table: Table) -> Target:
    """Return the decisions, which count only where somebody judged."""
    judged = table.weight * ~table.funnel.automatic
    return Target("approval odds", table.approved.astype(float), judged, True)


def shadow_targets(table: Table, encoders: Iterable[Encoder]) -> Iterator[Target]:
    """Yield a target for each numeric shadow, and for the commonest levels of each other one."""
    by_column = {encoder.factor.column: encoder for encoder in encoders}
    for encoder in (by_column[name] for name in table.roles.shadow):
        name = encoder.factor.name
        if isinstance(encoder, Numeric):
            line, *absent = encoder.without_spline().encode(table.frame, table.reader, True)[0]
            yield Target(name, line, table.weight * (1 - sum(absent)), False)
        elif isinstance(encoder, Categorical):
            position = encoder.positions(table.frame, table.reader)
            for i, level in enumerate(encoder.levels[:-1][:MAX_SHADOW_LEVELS]):
                yield Target(f"{name}[{level}]", 1.0 * (position == i), table.weight, False)


def fit_additive(matrix: Floats, sd: Floats, target: Target, rows: Ints) -> tuple[Floats, Floats]:
    """Fit a linear or logistic ridge regression by Newton's method with step halving.

        minimise Σ weight·deviance / 2 + Σ (coef / sd)² / 2

    `matrix` is (term, row) and holds only the `rows`. Return the coefficients, and the Hessian at
    the start of the last step as (term, term).
    """
    y, weight, precision = target.values[rows], target.weight[rows], sd**-2.0

    def loss(coef: Floats) -> float:
        return float(target.loss(coef @ matrix, rows).sum() + precision @ coef**2 / 2)

    coef = np.zeros(len(matrix))
    for _ in range(_MAX_NEWTON_STEPS):
        mean = target.mean(coef @ matrix)
        variance = mean * (1 - mean) if target.binary else 1.0
        hessian = gram([matrix], weight * variance) + np.diag(precision)
        gradient = matrix.dot(weight * (y - mean)) - precision * coef
        step, current_loss = np.linalg.solve(hessian, gradient), loss(coef)
        coef = coef + next(
            (s * step for s in 0.5 ** np.arange(12) if loss(coef + s * step) < current_loss), 0
        )
        if not target.binary or step @ gradient < 1:
            break
    return coef, hessian


def subsample_rows(rows: Ints, limit: int) -> Ints:
    """Return a reproducible random subsample of `limit` rows, sorted, or all if no more exist."""
    if len(rows) <= limit:
        return rows
    return np.sort(np.random.default_rng(len(rows)).choice(rows, limit, replace=False))
