"""Regressions repeated under many sets of row weights at once. Draws are the first axis."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from bayes_onesided._util.arrays import Floats, Ints

BLOCK = 2_000_000  # entries in the largest temporary array
_RIDGE = 1e-12
_LOGISTIC_PRECISION = 0.01  # keeps coefficients finite when the classes separate


class Target(NamedTuple):
    """Something to regress: a weight and a value for each draw and row."""

    mass: Floats
    value: Floats

    def mean(self) -> Floats:
        return divide((self.mass * self.value).sum(axis=1), self.mass.sum(axis=1))


def divide(top: Floats, bottom: Floats) -> Floats:
    """Divide, quietly giving NaN for 0/0."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return top / bottom


def tensor(left: Floats, right: Floats) -> Floats:
    """Return, row by row, every product of a feature of `left` with a feature of `right`."""
    products = left[..., :, None] * right[..., None, :]
    return products.reshape(*products.shape[:-2], left.shape[-1] * right.shape[-1])


def moment(mass: Floats, left: Floats, right: Floats) -> Floats:
    """Return the weighted sum of left·rightᵀ over rows, for each draw."""
    shape = (left.shape[1], right.shape[1])
    total = np.zeros((len(mass), shape[0] * shape[1]))
    size = max(1, BLOCK // total.shape[1])
    for start in range(0, len(left), size):
        rows = slice(start, start + size)
        total += mass[:, rows] @ tensor(left[rows], right[rows])
    return total.reshape(len(mass), *shape)


def solve(gram: Floats, right: Floats) -> Floats:
    """Solve normal equations, with just enough ridge to survive redundant features."""
    # Each feature has its own scale, so that a weak proxy's faint signal is not shrunk.
    diagonal = np.abs(np.diagonal(gram, axis1=-2, axis2=-1))[..., None]
    scale = np.maximum(diagonal, 1e-3 * diagonal.max(axis=-2, keepdims=True))
    return np.linalg.solve(gram + _RIDGE * scale * np.eye(gram.shape[-1]), right)


@dataclass(frozen=True, eq=False)
class Basis:
    """A linear model in `matrix`, with separate coefficients in each of `size` strata.

    With only the constant feature it is a table of means.
    """

    strata: Ints
    size: int
    matrix: Floats  # the first column is the constant

    @classmethod
    def table(cls, strata: Ints, size: int) -> "Basis":
        return cls(strata, size, np.ones((len(strata), 1)))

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
    def _members(self) -> sparse.csr_array:
        n = len(self.strata)
        return sparse.csr_array((np.ones(n), (np.arange(n), self.strata)), shape=(n, self.size))

    def totals(self, values: Floats) -> Floats:
        """Sum each draw's values within strata."""
        return values @ self._members

    def crossed(self, other: "Basis") -> "Basis":
        strata = self.strata * other.size + other.strata
        return Basis(strata, self.size * other.size, tensor(self.matrix, other.matrix))

    def dense(self) -> Floats:
        """Return the same model as one design matrix."""
        return tensor(self._members.toarray(), self.matrix)

    def fit(self, target: Target) -> Floats:
        """Return least-squares coefficients by draw and stratum; NaN where rows are too few."""
        weighted = np.where(target.mass > 0, target.mass * target.value, 0)
        if self.width == 1:
            return divide(self.totals(weighted), self.totals(target.mass))[..., None]
        coefficients = np.full((len(weighted), self.size, self.width), np.nan)
        for stratum, rows in self.groups.items():
            rows = rows[target.mass[0, rows] > 0]
            if len(rows) >= self.width:
                x = self.matrix[rows]
                gram, right = moment(target.mass[:, rows], x, x), weighted[:, rows] @ x
                coefficients[:, stratum] = solve(gram, right[..., None])[..., 0]
        return coefficients

    def predict(self, coefficients: Floats) -> Floats:
        """Turn an array by (…, stratum, feature) into one by (…, row)."""
        if self.width == 1:
            return coefficients[..., self.strata, 0]
        values = np.empty((*coefficients.shape[:-2], len(self.strata)))
        for stratum, rows in self.groups.items():
            values[..., rows] = coefficients[..., stratum, :] @ self.matrix[rows].T
        return values


class Classifier:
    """Logistic regression, from each row's weight in the two classes.

    It is fitted once to the log. Each draw then takes one Newton step from that fit, which is
    right to first order. A table of frequencies is refitted exactly.
    """

    def __init__(self, basis: Basis, yes: Floats, no: Floats) -> None:
        self.basis = basis
        self._centre = np.zeros((1, basis.size, basis.width))
        if basis.width == 1:
            return
        for _ in range(50):
            chance = expit(basis.predict(self._centre))
            curvature = (yes + no) * chance * (1 - chance)
            self._hessians = {
                stratum: moment(curvature[:, rows], basis.matrix[rows], basis.matrix[rows])[0]
                + _LOGISTIC_PRECISION * np.eye(basis.width)
                for stratum, rows in basis.groups.items()
            }
            move = self._newton_step(yes, no)
            longest = np.abs(move).max(axis=2, keepdims=True)
            self._centre += move / np.maximum(1, longest / 2)
            if longest.max() < 1e-8:
                break

    def fit(self, yes: Floats, no: Floats) -> Floats:
        """Return the coefficients of the log odds, by draw and stratum."""
        if self.basis.width > 1:
            return self._centre + self._newton_step(yes, no)
        with np.errstate(divide="ignore"):
            return np.log(divide(self.basis.totals(yes), self.basis.totals(no)))[..., None]

    def _newton_step(self, yes: Floats, no: Floats) -> Floats:
        residual = yes - (yes + no) * expit(self.basis.predict(self._centre))
        move = np.zeros((len(yes), self.basis.size, self.basis.width))
        for stratum, rows in self.basis.groups.items():
            score = residual[:, rows] @ self.basis.matrix[rows]
            score -= _LOGISTIC_PRECISION * self._centre[:, stratum]
            move[:, stratum] = solve(self._hessians[stratum], score.T).T
        return move
