"""Quasi-likelihood regressions of a mean, which assume nothing of the outcome's shape."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import expit, logit

from bayes_onesided._util.arrays import Floats, Stack, gram, linear_predictor, weighted_sums
from bayes_onesided.families.math import softplus
from bayes_onesided.regression.newton import Expansion


@dataclass(frozen=True)
class Link:
    """A link function: the mean is `shift + unit * inverse(centre + linear predictor)`.

    Under the log link, no mean is taken to lie above the `ceiling`.
    """

    kind: Literal["identity", "logit", "log"]
    centre: float = 0.0
    shift: float = 0.0
    unit: float = 1.0
    dispersion: float = 1.0
    ceiling: float = np.inf

    @classmethod
    def between(cls, low: float, high: float, typical: float) -> "Link":
        """Return the link of a mean that has two bounds."""
        centre = logit(np.clip((typical - low) / (high - low), 1e-4, 1 - 1e-4))
        return cls("logit", float(centre), low, high - low)

    def mean(self, linear: Floats) -> Floats:
        return np.minimum(self._unbounded_mean(linear), self.ceiling)

    def linear(self, mean: Floats) -> Floats:
        """Undo `mean`."""
        scaled = (mean - self.shift) / self.unit
        forward: Any = {"identity": np.asarray, "logit": logit, "log": np.log}[self.kind]
        return np.asarray(forward(scaled) - self.centre)

    def clipped(self, mean: Floats) -> Floats:
        """Clip a mean to just inside the link's range."""
        high = 1 - 1e-9 if self.kind == "logit" else np.inf
        low = -np.inf if self.kind == "identity" else 1e-9
        return np.clip(mean, self.shift + self.unit * low, self.shift + self.unit * high)

    def shifted(self, mean: Floats, step: Floats) -> Floats:
        """Move a mean by a step on the link's scale."""
        return self.mean(self.linear(self.clipped(mean)) + step)

    def mean_derivative(self, mean: Floats) -> Floats:
        """Return the derivative of a mean in its linear predictor, in units of `unit`."""
        scaled = (self.clipped(mean) - self.shift) / self.unit
        return {"identity": 1 + 0 * scaled, "logit": scaled * (1 - scaled), "log": scaled}[
            self.kind
        ]

    def gradient(self, linear: Floats, target: Floats) -> Floats:
        """Return the derivative of each row's quasi-likelihood in its linear predictor."""
        return (target - self._unbounded_mean(linear)) / (self.unit * self.dispersion)

    def expansion(self, terms: Stack, target: Floats, weight: Floats) -> Expansion:
        """Return the quasi-likelihood of a canonical link, as a function of the coefficients.

            Σ weight·(y·η − cumulant(η)) / dispersion,    η = centre + coef·terms

        It is concave even where the `target` y leaves the mean's range, as a pseudo-outcome may.
        """
        scaled, weight = (target - self.shift) / self.unit, weight / self.dispersion

        def expand(coef: Floats) -> tuple[float, Floats, Any]:
            linear = self.centre + linear_predictor(coef, terms)
            mean = self._inverse(linear)
            if self.kind == "logit":
                cumulant, variance = softplus(linear), mean * (1 - mean)
            else:
                cumulant, variance = (
                    (mean, mean) if self.kind == "log" else (linear**2 / 2, np.ones(1))
                )
            value = float(weight @ (scaled * linear - cumulant))
            gradient = weighted_sums(terms, weight * (scaled - mean))
            return value, gradient, lambda: gram(terms, weight * variance)

        return expand

    def _unbounded_mean(self, linear: Floats) -> Floats:
        return self.shift + self.unit * self._inverse(self.centre + linear)

    def _inverse(self, linear: Floats) -> Floats:
        if self.kind == "identity":
            return linear
        return expit(linear) if self.kind == "logit" else np.exp(np.minimum(linear, 30))


LOGIT = Link("logit")
