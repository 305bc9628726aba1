"""The four estimators. Each gives every row a pseudo-outcome, with its own φ and m.

    ψ = A·Y + (A/φ − 1)·(A·Y − m)

φ is the probability of approval, and m is an imputed outcome. The efficient estimator takes m from
Theorem 4.6. Both weighting estimators have m = 0. The doubly robust one has γ = 0, and its m is the
mean outcome among the approved, given x.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.families import Bernoulli
from bayes_onesided.frequentist.equation import Equation, EstimationSample, NoRootError, Solution
from bayes_onesided.frequentist.nuisance import NuisanceRegression, RegressionLaw
from bayes_onesided.influence import formulas

METHODS = ("efficient", "ipw-efficient", "ipw-naive", "dr")

# If the efficient root still moves after this many iterations, there is taken to be none.
_MAX_ITERATIONS = 50


class PseudoOutcomeTerms(NamedTuple):
    """The two parts of ψ that differ between the estimators, each with a value for each row.

    `imbalance` is A/φ − 1, and `imputed` is m, in the outcome's units. `root` is the fitted
    approval model, or None where outcomes are taken to be missing at random.
    """

    imbalance: Floats
    imputed: Floats
    root: Solution | None


@dataclass(frozen=True, eq=False)
class Estimators:
    """The data and regressions that the four estimators share.

    The outcome is `centre + scale * sample.y`. `shadow` is the shadows' linear terms, as (column,
    row). `binary` says whether the outcome has two values.
    """

    sample: EstimationSample
    shadow: Floats
    regression: NuisanceRegression
    binary: bool
    centre: float
    scale: float

    def pseudo_outcome_terms(self, method: str) -> PseudoOutcomeTerms:
        """Return A/φ − 1 and m for one of `METHODS`."""
        if method == "efficient":
            return self._efficient_terms
        if method == "dr":
            propensity = self.regression.probability(self.sample.approved, self._everybody)
            imbalance = self.sample.approved / propensity - 1
            return PseudoOutcomeTerms(
                imbalance, self.centre + self.scale * self._approved_mean, None
            )
        root = self._naive_root() if method == "ipw-naive" else self._efficient_root
        return PseudoOutcomeTerms(root.imbalance, np.zeros_like(root.imbalance), root)

    @cached_property
    def approval_probability(self) -> Floats:
        """A first estimate of P(A = 1 | x): a logistic regression on B(u) and the mean outcome."""
        features = np.vstack([self.sample.basis, self._approved_mean]).T
        logistic = replace(
            self.regression, model=None, features=features, fold=0 * self.regression.fold
        )
        return logistic.probability(self.sample.approved, self._everybody)

    def _naive_root(self) -> Solution:
        """Calibrate on (B(u), z). Several shadow terms are first combined by least squares."""
        terms = np.vstack([self.sample.basis, self.shadow])
        coef = np.linalg.lstsq(terms[:, self._approved].T, self.sample.y[self._approved])[0]
        direction = coef[-len(self.shadow) :] @ self.shadow
        return self._solve(np.ones(len(direction)), direction)

    @cached_property
    def _efficient_terms(self) -> PseudoOutcomeTerms:
        """The efficient estimator's terms, with m = overlap·M(−γ) + (1 − overlap)·M(−2γ)."""
        root = self._efficient_root
        overlap, tilted_mean = self._overlap(root), self._law.tilted_mean(-root.selection)
        doubly_tilted_mean = self._law.tilted_mean(-2 * root.selection)
        return PseudoOutcomeTerms(
            root.imbalance,
            self.centre
            + self.scale * formulas.efficient_imputation(overlap, tilted_mean, doubly_tilted_mean),
            root,
        )

    @cached_property
    def _efficient_root(self) -> Solution:
        """Solve the efficient score, with its conditional means taken at a consistent first root.

        For a binary outcome those means have a closed form, so the two steps are repeated until the
        root stops moving.
        """
        root = self._solve(self.approval_probability, self._approved_mean)
        for _ in range(_MAX_ITERATIONS):
            previous = root
            root = self._solve(
                self._overlap(previous), self._law.tilted_mean(-previous.selection), previous
            )
            change = (
                abs(root.selection - previous.selection)
                + np.abs(root.imbalance - previous.imbalance).mean()
            )
            if not self.binary or change < 1e-6:
                return root
        raise NoRootError

    def _solve(self, overlap: Floats, direction: Floats, near: Solution | None = None) -> Solution:
        """Return the root of the estimating equation for this overlap and direction h."""
        # Only the part of h outside B's span says anything of γ.
        basis = self.sample.basis
        residual = direction - (basis @ direction) @ basis / len(direction)
        if residual.std() <= 1e-7 * np.abs(direction).max():
            raise NoRootError
        return Equation(self.sample, overlap, residual / residual.std()).solve(near)

    def _overlap(self, root: Solution) -> Floats:
        """Return overlap = E[o] / E[o + o²] among the approved, where o is the odds of rejection.

        overlap = expit(α + K(−γ) − K(−2γ))
        """
        tilt = -root.selection
        log_mgf, doubly_tilted_log_mgf = self._law.log_mgf(tilt), self._law.log_mgf(2 * tilt)
        return formulas.overlap(root.alpha - log_mgf, log_mgf, doubly_tilted_log_mgf)

    @cached_property
    def _law(self) -> Any:
        """The outcome's distribution among the approved, which supplies K and M."""
        if self.binary:
            return Bernoulli().law([logit(self._approved_mean)], {})
        return RegressionLaw(self.regression, self.sample.y, self._approved, self._approved_mean)

    @cached_property
    def _approved_mean(self) -> Floats:
        """The regression E[y | x, A = 1], for every row."""
        regress = self.regression.probability if self.binary else self.regression.mean
        return regress(self.sample.y, self._approved)

    @property
    def _approved(self) -> Bools:
        return self.sample.approved == 1

    @property
    def _everybody(self) -> Bools:
        return np.ones(len(self.sample.y), dtype=bool)
