"""Scales on which the model's variables are close to independent standard normals."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayes_onesided.regression.newton import approximate_posterior
from bayes_onesided.specification.beliefs import NORMAL_GRID, NORMAL_GRID_STEP

# How far a position may go along each cell of a table. The first and the last cell run on.
_LOW = np.r_[-np.inf, np.zeros(len(NORMAL_GRID) - 2)]
_HIGH = np.r_[np.ones(len(NORMAL_GRID) - 2), np.inf]


def interpolate(knots: Any, values: Any, at: Any) -> Any:
    """Interpolate along the last axis, and go on in a straight line beyond the ends."""
    along = pt.clip((at[..., None] - knots[..., :-1]) / _steps(knots), _LOW, _HIGH)
    return values[..., 0] + (along * _steps(values)).sum(axis=-1)


def table_logp(value: Any, table: Any) -> Any:
    """Return the log density of the distribution that has these quantiles at `NORMAL_GRID`."""
    normal = -(interpolate(table, NORMAL_GRID, value) ** 2 + np.log(2 * np.pi)) / 2
    return normal - _log_slope(table, value)


class Quantiles(Transform):
    """Maps a standard normal variable to a table's quantiles, so that NUTS can cross modes."""

    name, ndim_supp = "score", 0

    def __init__(self, table: Any) -> None:
        self.table = table

    def forward(self, value: Any, *inputs: Any) -> Any:
        return interpolate(self.table, NORMAL_GRID, value)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return interpolate(NORMAL_GRID, self.table, value)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return _log_slope(self.table, self.backward(value))


class Standardised(Transform):
    """A normal coefficient, less its posterior mean and over its SD, given its prior's scale.

    The likelihood's `information` and `gradient` on it need only be rough. A coefficient is thus
    centred as far as the data inform it, which leaves no funnel at either extreme.
    """

    name, ndim_supp = "standard", 0

    def __init__(self, information: Any, gradient: Any, log: bool) -> None:
        self.information, self.gradient, self.log = information, gradient, log

    def forward(self, value: Any, *inputs: Any) -> Any:
        mean, sd = self._moments(*inputs[-2:])
        return ((pt.log(value) if self.log else value) - mean) / sd

    def backward(self, value: Any, *inputs: Any) -> Any:
        mean, sd = self._moments(*inputs[-2:])
        return pt.exp(mean + sd * value) if self.log else mean + sd * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        mean, sd = self._moments(*inputs[-2:])
        return pt.log(sd) + (mean + sd * value if self.log else pt.zeros_like(value))

    def _moments(self, mu: Any, sigma: Any) -> tuple[Any, Any]:
        return approximate_posterior(mu, sigma, self.information, self.gradient)


def _steps(table: Any) -> Any:
    return table[..., 1:] - table[..., :-1]


def _log_slope(table: Any, at: Any) -> Any:
    slopes = pt.log(_steps(table) / NORMAL_GRID_STEP)
    return slopes[..., 0] + ((at[..., None] >= table[..., 1:-1]) * _steps(slopes)).sum(axis=-1)
