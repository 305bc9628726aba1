"""The Bernoulli family, for an event that happens or not."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from bayes_onesided._util.arrays import Floats
from bayes_onesided.data.outcome import EVENT_LEVELS
from bayes_onesided.families.math import Tensor, expit, expm1, log, softplus
from bayes_onesided.families.protocol import Calibration, Family, Law, Predictor


@dataclass(frozen=True)
class Bernoulli(Family):
    """Repaid or not, on the log-odds scale. The default for an outcome with two values.

    Examples
    --------
    >>> model = bo.OneSidedModel(book.data, **book.roles, family=bo.families.Bernoulli())
    """

    @property
    def levels(self) -> Mapping[Hashable, float]:
        return EVENT_LEVELS

    def calibrate(self, y: Floats) -> Calibration:
        # A young book may show only one level so far.
        share = np.clip(y.sum(), 0.5, len(y) - 0.5) / len(y)
        return Calibration([Predictor("log_odds", centre=logit(share))])

    def law(self, inputs: Sequence[Tensor], constants: Mapping[str, Tensor]) -> Law:
        return _BernoulliLaw(inputs[0], expit(inputs[0]))


@dataclass(frozen=True)
class _BernoulliLaw(Law):
    """A Bernoulli law with P(Y = 1) = p.

    K(t) = log(1 + p·(eᵗ − 1)),    M(t) = p·eᵗ / (1 + p·(eᵗ − 1))
    """

    log_odds: Tensor
    p: Tensor

    def logp(self, y: Tensor) -> Tensor:
        return y[0] * self.log_odds - softplus(self.log_odds)

    def log_mgf(self, tilt: Tensor) -> Tensor:
        # Equal to softplus(f + t) - softplus(f), at one logarithm a row for each new tilt.
        return log(self._mgf(tilt))

    def tilted_mean(self, tilt: Floats) -> Floats:
        return self.p * np.exp(tilt) / self._mgf(tilt)

    def sample(self, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.binomial(1, self.p), dtype=float)

    def _mgf(self, tilt: Tensor) -> Tensor:
        return 1 + self.p * expm1(tilt)
