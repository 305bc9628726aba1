"""The four estimators. Each gives every row a score ψ = A·Y + (A/φ − 1)·(A·Y − m)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.evidence import formulas
from bayes_onesided.families import Bernoulli
from bayes_onesided.frequentist.equation import Equation, NoRootError, Sample, Solution
from bayes_onesided.frequentist.nuisance import Learner, PseudoOutcomes

METHODS = ("efficient", "ipw-efficient", "ipw-naive", "dr")

_MOST_ROUNDS = 50


class Weighting(NamedTuple):
    """`gap` is A/φ − 1 and `imputed` is m, in the outcome's units. `root` is None if γ is 0."""

    gap: Floats
    imputed: Floats
    root: Solution | None


@dataclass(frozen=True, eq=False)
class Estimators:
    """What the estimators share. The outcome is `centre + step * sample.y`.

    `shadow` is the shadows' linear terms, as (column, row).
    """

    sample: Sample
    shadow: Floats
    learner: Learner
    binary: bool
    centre: float
    step: float

    def weighting(self, method: str) -> Weighting:
        if method == "efficient":
            return self._efficient
        if method == "dr":
            chance = self.learner.probability(self.sample.approved, self._everybody)
            gap = self.sample.approved / chance - 1
            return Weighting(gap, self.centre + self.step * self._mean, None)
        root = self._naive_root() if method == "ipw-naive" else self._efficient_root
        return Weighting(root.gap, np.zeros_like(root.gap), root)

    @cached_property
    def chance(self) -> Floats:
        """A rough P(A = 1 | x): a logistic regression on B(u) and the mean outcome."""
        features = np.vstack([self.sample.basis, self._mean]).T
        rough = replace(self.learner, model=None, features=features, fold=0 * self.learner.fold)
        return rough.probability(self.sample.approved, self._everybody)

    def _naive_root(self) -> Solution:
        """Calibrate on (B(u), z). Several shadow terms are first combined by least squares."""
        terms = np.vstack([self.sample.basis, self.shadow])
        coef = np.linalg.lstsq(terms[:, self._approved].T, self.sample.y[self._approved])[0]
        direction = coef[-len(self.shadow) :] @ self.shadow
        return self._solve(np.ones(len(direction)), direction)

    @cached_property
    def _efficient(self) -> Weighting:
        root = self._efficient_root
        share, once = self._share(root), self._law.tilted_mean(-root.selection)
        twice = self._law.tilted_mean(-2 * root.selection)
        return Weighting(
            root.gap, self.centre + self.step * formulas.imputed(share, once, twice), root
        )

    @cached_property
    def _efficient_root(self) -> Solution:
        """Solve the efficient score, with its conditional means taken at a consistent first root.

        For an event they have a closed form, so they are renewed until they agree with the root.
        """
        root = self._solve(self.chance, self._mean)
        for _ in range(_MOST_ROUNDS):
            last = root
            root = self._solve(self._share(last), self._law.tilted_mean(-last.selection), last)
            moved = abs(root.selection - last.selection) + np.abs(root.gap - last.gap).mean()
            if not self.binary or moved < 1e-6:
                return root
        raise NoRootError

    def _solve(self, share: Floats, direction: Floats, near: Solution | None = None) -> Solution:
        # Only the part of h outside B's span says anything of γ.
        basis = self.sample.basis
        outside = direction - (basis @ direction) @ basis / len(direction)
        if outside.std() <= 1e-7 * np.abs(direction).max():
            raise NoRootError
        return Equation(self.sample, share, outside / outside.std()).solve(near)

    def _share(self, root: Solution) -> Floats:
        tilt = -root.selection
        once, twice = self._law.log_mgf(tilt), self._law.log_mgf(2 * tilt)
        return formulas.share(root.alpha - once, once, twice)

    @cached_property
    def _law(self) -> Any:
        if self.binary:
            return Bernoulli().law([logit(self._mean)], {})
        return PseudoOutcomes(self.learner, self.sample.y, self._approved, self._mean)

    @cached_property
    def _mean(self) -> Floats:
        regress = self.learner.probability if self.binary else self.learner.mean
        return regress(self.sample.y, self._approved)

    @property
    def _approved(self) -> Bools:
        return self.sample.approved == 1

    @property
    def _everybody(self) -> Bools:
        return np.ones(len(self.sample.y), dtype=bool)
