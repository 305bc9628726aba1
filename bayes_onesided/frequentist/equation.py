"""The estimating equation for the approval model: Σ (A/φ − 1)·share·(B(u), h) = 0.

With γ held, the equations for b are the gradient of a convex function, so they have one root or
none. That leaves one equation in γ, whose roots are bracketed by a change of sign.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence import formulas
from bayes_onesided.evidence.balance import balance

MOST_SELECTION = 8.0
_OFFSETS = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 11, 16)
_RIDGE, _CLOSE = 1e-11, 1e-16  # for each row


class NoOverlapError(ArithmeticError):
    """No weights on the approved make them resemble the rejected."""


class NoRootError(ArithmeticError):
    """No γ within `MOST_SELECTION` solves the equation."""


@dataclass(frozen=True, eq=False)
class Sample:
    """`basis` is B(u) as (column, row), orthonormal. `y` is in steps, and 0 for the rejected."""

    basis: Floats
    y: Floats
    approved: Floats
    weight: Floats


@dataclass(frozen=True, eq=False)
class Equation:
    """`share` and `direction`, which is h, may be any functions of x."""

    sample: Sample
    share: Floats
    direction: Floats

    def solve(self, near: "Solution | None" = None) -> "Solution":
        """Return the root nearest an earlier one, or nearest γ = 0."""
        start = self.at(near.selection, near.coef) if near else self.at(0.0, None)
        if root := next(self._roots(start), None):
            return root
        raise NoRootError

    def at(self, selection: float, coef: Floats | None) -> "Solution":
        """Solve for b from `coef`, with γ held."""
        sample, weight = self.sample, self.sample.weight * self.share
        start, size = np.zeros(len(sample.basis)) if coef is None else coef, len(weight)
        sides, ridge = (
            (weight * sample.approved, weight * (1 - sample.approved)),
            np.full(len(start), _RIDGE * size),
        )
        peak = balance([sample.basis], selection * sample.y, *sides, start, ridge, _CLOSE * size)
        point = Solution(self, peak.point, selection)
        if not np.abs(sample.basis @ (weight * point.gap)).max() < 1e-6 * sides[1].sum():
            raise NoOverlapError
        return point

    def _roots(self, start: "Solution") -> Iterator["Solution"]:
        """Yield the roots, working outward from `start` on both sides."""
        ends = {1: start, -1: start}
        for offset in _OFFSETS:
            for side, last in list(ends.items()):
                selection = np.clip(
                    start.selection + side * offset, -MOST_SELECTION, MOST_SELECTION
                )
                try:
                    ends[side] = self.at(float(selection), last.coef)
                    if last.imbalance * ends[side].imbalance < 0:
                        yield self._between(last, ends[side])
                except NoOverlapError:
                    del ends[side]  # so far out, the odds rest on too few rows to be solved for

    def _between(self, low: "Solution", high: "Solution") -> "Solution":
        tried = {low.selection: low, high.selection: high}

        def imbalance(selection: float) -> float:
            if selection not in tried:
                nearest = tried[min(tried, key=lambda other: abs(other - selection))]
                tried[selection] = self.at(selection, nearest.coef)
            return tried[selection].imbalance

        return tried[brentq(imbalance, low.selection, high.selection, xtol=1e-8)]


@dataclass(frozen=True, eq=False)
class Solution:
    """A value of η = (b, γ), and what follows from it."""

    equation: Equation
    coef: Floats
    selection: float

    @cached_property
    def alpha(self) -> Floats:
        return self.coef @ self.equation.sample.basis

    @cached_property
    def gap(self) -> Floats:
        """A/φ − 1."""
        sample = self.equation.sample
        odds = formulas.odds(self.alpha + self.selection * sample.y)
        return formulas.gap(odds, sample.approved, 1 - sample.approved)

    @property
    def odds(self) -> Floats:
        """The odds of rejection for the approved, and 0 for the rejected."""
        return self.gap * self.equation.sample.approved

    @cached_property
    def imbalance(self) -> float:
        """What is left of γ's equation."""
        equation = self.equation
        score = formulas.efficient_score(self.gap, equation.share, equation.direction)
        return float(equation.sample.weight @ score)

    @cached_property
    def influence(self) -> Floats:
        """Each row's effect on η, as (parameter, row), from the empirical Jacobian."""
        equation, sample = self.equation, self.equation.sample
        directions = np.vstack([sample.basis, equation.direction])
        jacobian = (directions * (equation.share * sample.weight * self.odds)) @ self._terms.T
        score = formulas.efficient_score(self.gap, equation.share, directions)
        return np.linalg.pinv(jacobian / len(self.gap), rtol=1e-12) @ score

    @property
    def selection_influence(self) -> Floats:
        return self.influence[len(self.coef) :]

    def correction(self, factor: Floats) -> Floats:
        """Return what estimating η adds to the influence function of the mean of factor·gap."""
        slope = -(factor * self.equation.sample.weight * self.odds) @ self._terms.T
        return slope @ self.influence / len(self.gap)

    def other_roots(self) -> list[float]:
        """Return the γ of every other root."""
        return [
            root.selection
            for root in self.equation._roots(self)
            if abs(root.selection - self.selection) > 1e-3
        ]

    @property
    def _terms(self) -> Floats:
        return np.vstack([self.equation.sample.basis, self.equation.sample.y])
