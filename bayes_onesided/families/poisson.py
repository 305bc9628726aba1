"""The Poisson family, for a count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from bayes_onesided._util.arrays import Floats
from bayes_onesided.families.math import Tensor, exp, expm1
from bayes_onesided.families.protocol import Calibration, Family, Law, Predictor


@dataclass(frozen=True)
class Poisson(Family):
    """A count, such as missed payments, with a log link.

    Examples
    --------
    >>> counts = book.data.assign(repaid=12 * book.data["repaid"])  # instalments paid
    >>> model = bo.OneSidedModel(counts, **book.roles, family=bo.families.Poisson())
    """

    @property
    def outcome_range(self) -> tuple[float, float]:
        return 0.0, np.inf

    def calibrate(self, y: Floats) -> Calibration:
        if (invalid := y[(y < 0) | (y != np.round(y))]).size:
            raise ValueError(
                f"it must hold counts (0, 1, 2, …), but has {invalid[0]:g}. For any other shape, "
                "use bo.families.Binned()"
            )
        return Calibration([Predictor("log_rate", centre=np.log(y.mean()), unit=0.5)])

    def encode(self, y: Floats, constants: Mapping[str, Floats]) -> Floats:
        return np.stack([y, gammaln(y + 1)])

    def law(self, inputs: Sequence[Tensor], constants: Mapping[str, Tensor]) -> Law:
        return _PoissonLaw(inputs[0], exp(inputs[0]))


@dataclass(frozen=True)
class _PoissonLaw(Law):
    """A Poisson law with rate r. `y[0]` is the count, and `y[1]` the log of its factorial.

    K(t) = r·(eᵗ − 1),    M(t) = r·eᵗ
    """

    log_rate: Tensor
    rate: Tensor

    def logp(self, y: Tensor) -> Tensor:
        return y[0] * self.log_rate - self.rate - y[1]

    def log_mgf(self, tilt: Tensor) -> Tensor:
        return self.rate * expm1(tilt)

    def tilted_mean(self, tilt: Floats) -> Floats:
        return self.rate * np.exp(tilt)

    def sample(self, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.poisson(self.rate), dtype=float)
