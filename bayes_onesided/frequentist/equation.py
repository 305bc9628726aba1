"""The estimating equation for the approval model, logit φ = b·B(u) + γy.

    Σ weight·(A/φ − 1)·overlap·(B(u), h) = 0

With γ fixed, the equations for b are the gradient of a convex function, so they have one root or
none. That leaves one equation in γ, whose roots are bracketed by a change of sign.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.balance import solve_balance
from bayes_onesided.influence import formulas

# Roots are sought up to this γ for one unit of `y`, which is an odds ratio of about 3,000.
MAX_SELECTION = 8.0
# The search tries these distances from its start. They widen, and the last spans the whole range.
_SEARCH_OFFSETS = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 11, 16)
# This ridge keeps the Hessian invertible, and is too small to move the root.
_RIDGE_PER_ROW = 1e-11
# Newton's method runs to rounding error, so that the search for γ sees a smooth function.
_TOLERANCE_PER_ROW = 1e-16


class NoOverlapError(ArithmeticError):
    """No weights on the approved make them resemble the rejected."""


class NoRootError(ArithmeticError):
    """No γ within ±`MAX_SELECTION` solves the equation."""


@dataclass(frozen=True, eq=False)
class EstimationSample:
    """The arrays that the estimating equation reads.

    `basis` is B(u) as (column, row), with orthogonal columns of mean square 1. `y` is the outcome,
    standardised unless it is binary, and 0 for the rejected. `approved` is A, as 0 or 1, and
    `weight` is the sampling weight.
    """

    basis: Floats
    y: Floats
    approved: Floats
    weight: Floats


@dataclass(frozen=True, eq=False)
class Equation:
    """The estimating equation for one choice of `overlap` and of h, which is `direction`.

    Each has a value for each row. Any functions of x keep the equation unbiased, and those of
    Theorem 4.5 make it the efficient score.
    """

    sample: EstimationSample
    overlap: Floats
    direction: Floats

    def solve(self, near: "Solution | None" = None) -> "Solution":
        """Return the root nearest an earlier one, or nearest γ = 0."""
        start = self.solve_at(near.selection, near.coef) if near else self.solve_at(0.0, None)
        if root := next(self._roots(start), None):
            return root
        raise NoRootError

    def solve_at(self, selection: float, coef: Floats | None) -> "Solution":
        """Solve the equations for b by Newton's method, starting from `coef`, with γ fixed."""
        sample, weight = self.sample, self.sample.weight * self.overlap
        start, n_rows = np.zeros(len(sample.basis)) if coef is None else coef, len(weight)
        weights_by_decision, ridge = (
            (weight * sample.approved, weight * (1 - sample.approved)),
            np.full(len(start), _RIDGE_PER_ROW * n_rows),
        )
        mode = solve_balance(
            [sample.basis],
            selection * sample.y,
            *weights_by_decision,
            start,
            ridge,
            _TOLERANCE_PER_ROW * n_rows,
        )
        solution = Solution(self, mode.point, selection)
        if (
            not np.abs(sample.basis @ (weight * solution.imbalance)).max()
            < 1e-6 * weights_by_decision[1].sum()
        ):
            raise NoOverlapError
        return solution

    def _roots(self, start: "Solution") -> Iterator["Solution"]:
        """Yield the roots, working outward from `start` on both sides."""
        ends = {1: start, -1: start}
        for offset in _SEARCH_OFFSETS:
            for side, last in list(ends.items()):
                selection = np.clip(start.selection + side * offset, -MAX_SELECTION, MAX_SELECTION)
                try:
                    ends[side] = self.solve_at(float(selection), last.coef)
                    if last.estimating_function * ends[side].estimating_function < 0:
                        yield self._root_between(last, ends[side])
                except NoOverlapError:
                    # So far out, the odds rest on too few rows to be solved for.
                    del ends[side]

    def _root_between(self, low: "Solution", high: "Solution") -> "Solution":
        """Find the root between two solutions of opposite imbalance, by Brent's method."""
        solutions = {low.selection: low, high.selection: high}

        def imbalance(selection: float) -> float:
            if selection not in solutions:
                nearest = solutions[min(solutions, key=lambda other: abs(other - selection))]
                solutions[selection] = self.solve_at(selection, nearest.coef)
            return solutions[selection].estimating_function

        return solutions[brentq(imbalance, low.selection, high.selection, xtol=1e-8)]


@dataclass(frozen=True, eq=False)
class Solution:
    """A value of η = (b, γ), where b, which is `coef`, solves its equations at γ = `selection`.

    It is a root of the whole equation if its `imbalance` is 0.
    """

    equation: Equation
    coef: Floats
    selection: float

    @cached_property
    def alpha(self) -> Floats:
        """α(u) = b·B(u), the log odds of approval at y = 0, for each row."""
        return self.coef @ self.equation.sample.basis

    @cached_property
    def imbalance(self) -> Floats:
        """A/φ − 1 for each row. At the true η, its mean given x is 0."""
        sample = self.equation.sample
        odds = formulas.rejection_odds(self.alpha + self.selection * sample.y)
        return formulas.imbalance(odds, sample.approved, 1 - sample.approved)

    @property
    def odds(self) -> Floats:
        """The odds of rejection for the approved, and 0 for the rejected."""
        return self.imbalance * self.equation.sample.approved

    @cached_property
    def estimating_function(self) -> float:
        """The value of the equation for γ, Σ weight·(A/φ − 1)·overlap·h."""
        equation = self.equation
        efficient_score = formulas.efficient_score(
            self.imbalance, equation.overlap, equation.direction
        )
        return float(equation.sample.weight @ efficient_score)

    @cached_property
    def influence(self) -> Floats:
        """The influence function of the estimate of η, as (parameter, row).

            influence = J⁻¹·S,    J = −(1/n)·Σ weight·∂S/∂η

        S is a row's term of the estimating equation. The sandwich covariance is the variance
        of the influence function, over n.
        """
        equation, sample = self.equation, self.equation.sample
        directions = np.vstack([sample.basis, equation.direction])
        jacobian = (
            directions * (equation.overlap * sample.weight * self.odds)
        ) @ self._regressors.T
        efficient_score = formulas.efficient_score(self.imbalance, equation.overlap, directions)
        return np.linalg.pinv(jacobian / len(self.imbalance), rtol=1e-12) @ efficient_score

    @property
    def selection_influence(self) -> Floats:
        """The influence function of the estimate of γ, as (1, row)."""
        return self.influence[len(self.coef) :]

    def nuisance_correction(self, factor: Floats) -> Floats:
        """Return what estimating η adds to the influence function of a mean, by the delta method.

            correction = (∂/∂η of the mean of factor·(A/φ − 1))·influence

        `factor` and the result are (policy, row).
        """
        derivative = -(factor * self.equation.sample.weight * self.odds) @ self._regressors.T
        return derivative @ self.influence / len(self.imbalance)

    def other_roots(self) -> list[float]:
        """Return the γ of every other root."""
        return [
            root.selection
            for root in self.equation._roots(self)
            if abs(root.selection - self.selection) > 1e-3
        ]

    @property
    def _regressors(self) -> Floats:
        """The approval model's regressors (B(u), y), as (parameter, row)."""
        return np.vstack([self.equation.sample.basis, self.equation.sample.y])
