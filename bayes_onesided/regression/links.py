"""Quasi-likelihood regressions of a mean, which assume nothing of the outcome's shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

from bayes_onesided._util.arrays import (
    LONG_BLOCK,
    Floats,
    Ints,
    Stack,
    blocks,
    gram,
    linear_predictor,
    weighted_sums,
)
from bayes_onesided.families.math import softplus
from bayes_onesided.regression.newton import Expansion, Mode, added_up, newton

_PILOT_ROWS = 50_000


class WeightedTerms(NamedTuple):
    """Some of a regression's `rows`, with their terms and their weights."""

    rows: slice | Ints
    terms: Stack
    weight: Floats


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

        def expand(rows: slice, coef: Floats) -> tuple[float, Floats, Any]:
            x, y = [matrix[:, rows] for matrix in terms], (target[rows] - self.shift) / self.unit
            w, linear = weight[rows] / self.dispersion, self.centre + linear_predictor(coef, x)
            mean = self._inverse(linear)
            if self.kind == "logit":
                cumulant, curvature = softplus(linear), w * mean * (1 - mean)
            else:
                cumulant, curvature = (mean, w * mean) if self.kind == "log" else (linear**2 / 2, w)
            gradient = weighted_sums(x, w * (y - mean))
            return float(w @ (y * linear - cumulant)), gradient, partial(gram, x, curvature)

        return added_up([partial(expand, rows) for rows in blocks(len(weight), LONG_BLOCK)])

    def regress(
        self,
        parts: Sequence[WeightedTerms],
        target: Floats,
        precision: Floats,
        tolerance: float,
        prior_mean: Any = 0.0,
        start: Floats | None = None,
    ) -> Mode:
        """Return the mode of a regression whose rows come in `parts`, as `newton` finds it.

        Without a `start`, a long table's search begins on a thinned table, where steps are cheap.
        """

        def mode(point: Floats, most_rows: float) -> Mode:
            expansions = []
            for rows, terms, weight in parts:
                step = 1 + int(len(weight) // most_rows)
                thinned = [m[:, ::step].copy() for m in terms] if step > 1 else terms
                expansions.append(
                    self.expansion(
                        thinned, target[rows][::step], weight[::step] * step if step > 1 else weight
                    )
                )
            return newton(added_up(expansions), point, precision, tolerance, prior_mean)

        if start is None:
            start = prior_mean + 0 * precision
            if len(target) > LONG_BLOCK:
                start = mode(start, _PILOT_ROWS).point
        return mode(start, np.inf)

    def _unbounded_mean(self, linear: Floats) -> Floats:
        return self.shift + self.unit * self._inverse(self.centre + linear)

    def _inverse(self, linear: Floats) -> Floats:
        if self.kind == "identity":
            return linear
        return expit(linear) if self.kind == "logit" else np.exp(np.minimum(linear, 30))


LOGIT = Link("logit")
