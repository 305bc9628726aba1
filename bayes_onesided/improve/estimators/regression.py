"""Regressions repeated under many sets of row weights at once. Draws are the first axis."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from bayes_onesided._util.arrays import Floats, Ints

# Work is split into blocks of about this many entries, to limit the memory of temporary arrays.
MAX_BLOCK_ENTRIES = 2_000_000
# This share of the diagonal makes a singular Gram matrix solvable, and barely moves any other.
_RELATIVE_RIDGE = 1e-12
# The precision of a weak normal prior, which keeps coefficients finite when the classes separate.
_LOGISTIC_PRECISION = 0.01


class RegressionTarget(NamedTuple):
    """A response `value` to regress, with its weight, `mass`. Both are (draw, row)."""

    mass: Floats
    value: Floats

    def mean(self) -> Floats:
        return divide((self.mass * self.value).sum(axis=1), self.mass.sum(axis=1))


def divide(numerator: Floats, denominator: Floats) -> Floats:
    """Divide, quietly giving NaN for 0/0."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return numerator / denominator


def row_products(left: Floats, right: Floats) -> Floats:
    """Return, row by row, every product of a feature of `left` with a feature of `right`."""
    products = left[..., :, None] * right[..., None, :]
    return products.reshape(*products.shape[:-2], left.shape[-1] * right.shape[-1])


def weighted_moment(mass: Floats, left: Floats, right: Floats) -> Floats:
    """Return the weighted cross-moment Σ mass·left·rightᵀ, summed over rows.

    `mass` is (draw, row), `left` is (row, i), `right` is (row, j), and the result is (draw, i, j).
    """
    shape = (left.shape[1], right.shape[1])
    if len(mass) < min(shape):
        return np.stack([(left.T * weights) @ right for weights in mass])
    total = np.zeros((len(mass), shape[0] * shape[1]))
    block_rows = max(1, MAX_BLOCK_ENTRIES // total.shape[1])
    for start in range(0, len(left), block_rows):
        rows = slice(start, start + block_rows)
        total += mass[:, rows] @ row_products(left[rows], right[rows])
    return total.reshape(len(mass), *shape)


def solve_normal_equations(gram: Floats, right: Floats) -> Floats:
    """Solve normal equations, with just enough ridge to survive redundant features."""
    # Each feature has its own scale, so that a weak proxy's faint signal is not shrunk.
    diagonal = np.abs(np.diagonal(gram, axis1=-2, axis2=-1))[..., None]
    scale = np.maximum(diagonal, 1e-3 * diagonal.max(axis=-2, keepdims=True))
    return np.linalg.solve(gram + _RELATIVE_RIDGE * scale * np.eye(gram.shape[-1]), right)


@dataclass(frozen=True, eq=False)
class Basis:
    """A linear model in `matrix`, with separate coefficients in each of `n_strata` strata.

    `strata` is each row's stratum. `matrix` is (row, feature), and its first column is the
    constant. With no other feature, the model is a table of means.
    """

    strata: Ints
    n_strata: int
    matrix: Floats

    @classmethod
    def table(cls, strata: Ints, n_strata: int) -> "Basis":
        return cls(strata, n_strata, np.ones((len(strata), 1)))

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    @cached_property
    def groups(self) -> dict[int, Ints]:
        """The rows of each stratum that has any."""
        order = np.argsort(self.strata, kind="stable")
        present, starts = np.unique(self.strata[order], return_index=True)
        return dict(zip(present.tolist(), np.split(order, starts)[1:], strict=True))

    @cached_property
    def _stratum_indicators(self) -> sparse.csr_array:
        n = len(self.strata)
        return sparse.csr_array((np.ones(n), (np.arange(n), self.strata)), shape=(n, self.n_strata))

    def totals(self, values: Floats) -> Floats:
        """Sum each draw's values within strata."""
        return values @ self._stratum_indicators

    def __getitem__(self, rows: Ints) -> "Basis":
        return Basis(self.strata[rows], self.n_strata, self.matrix[rows])

    def beside(self, features: Floats) -> "Basis":
        """Return the basis with further features, which are (row, feature)."""
        return Basis(self.strata, self.n_strata, np.hstack([self.matrix, features]))

    def crossed(self, other: "Basis") -> "Basis":
        """Return the interaction of two bases: all pairs of strata and products of features."""
        strata = self.strata * other.n_strata + other.strata
        return Basis(
            strata, self.n_strata * other.n_strata, row_products(self.matrix, other.matrix)
        )

    def dense(self) -> Floats:
        """Return the same model as one design matrix."""
        return row_products(self._stratum_indicators.toarray(), self.matrix)

    def fit(self, target: RegressionTarget) -> Floats:
        """Return the weighted least-squares coefficients, (XᵀWX)⁻¹·XᵀWy, within each stratum.

        They are (draw, stratum, feature), and NaN in a stratum with fewer rows than features.
        """
        weighted = np.where(target.mass > 0, target.mass * target.value, 0)
        if self.width == 1:
            return divide(self.totals(weighted), self.totals(target.mass))[..., None]
        coefficients = np.full((len(weighted), self.n_strata, self.width), np.nan)
        for stratum, rows in self.groups.items():
            rows = rows[target.mass[0, rows] > 0]
            if len(rows) >= self.width:
                x = self.matrix[rows]
                gram, right = weighted_moment(target.mass[:, rows], x, x), weighted[:, rows] @ x
                coefficients[:, stratum] = solve_normal_equations(gram, right[..., None])[..., 0]
        return coefficients

    def predict(self, coefficients: Floats) -> Floats:
        """Turn an array by (…, stratum, feature) into one by (…, row)."""
        if self.width == 1:
            return coefficients[..., self.strata, 0]
        values = np.empty((*coefficients.shape[:-2], len(self.strata)))
        for stratum, rows in self.groups.items():
            values[..., rows] = coefficients[..., stratum, :] @ self.matrix[rows].T
        return values


class WeightedLogit:
    """Logistic regression, from each row's weight in the `positive` and the `negative` class.

    It is fitted once to the log, by Newton's method. Each draw then gets the one-step estimator

        β = β̂ + H⁻¹·gradient(β̂)

    where β̂ is that fit, H is its negative Hessian, and the gradient is under the draw's weights,
    which are (draw, row). That is right to first order. A table of frequencies is refitted exactly.
    """

    def __init__(self, basis: Basis, positive: Floats, negative: Floats) -> None:
        self.basis = basis
        self._mode = np.zeros((1, basis.n_strata, basis.width))
        if basis.width == 1:
            return
        for _ in range(50):
            probability = expit(basis.predict(self._mode))
            variance = (positive + negative) * probability * (1 - probability)
            self._hessians = {
                stratum: weighted_moment(variance[:, rows], basis.matrix[rows], basis.matrix[rows])[
                    0
                ]
                + _LOGISTIC_PRECISION * np.eye(basis.width)
                for stratum, rows in basis.groups.items()
            }
            step = self._newton_step(positive, negative)
            step_size = np.abs(step).max(axis=2, keepdims=True)
            self._mode += step / np.maximum(1, step_size / 2)
            if step_size.max() < 1e-8:
                break

    def fit(self, positive: Floats, negative: Floats) -> Floats:
        """Return the coefficients of the log odds, by draw and stratum."""
        if self.basis.width > 1:
            return self._mode + self._newton_step(positive, negative)
        with np.errstate(divide="ignore"):
            return np.log(divide(self.basis.totals(positive), self.basis.totals(negative)))[
                ..., None
            ]

    def _newton_step(self, positive: Floats, negative: Floats) -> Floats:
        residual = positive - (positive + negative) * expit(self.basis.predict(self._mode))
        step = np.zeros((len(positive), self.basis.n_strata, self.basis.width))
        for stratum, rows in self.basis.groups.items():
            gradient = residual[:, rows] @ self.basis.matrix[rows]
            gradient -= _LOGISTIC_PRECISION * self._mode[:, stratum]
            step[:, stratum] = solve_normal_equations(self._hessians[stratum], gradient.T).T
        return step
