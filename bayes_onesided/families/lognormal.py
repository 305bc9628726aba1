"""The log-normal family, for a positive amount whose logarithm is normal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.families.gaussian import Gaussian, Normal
from bayes_onesided.families.math import Tensor
from bayes_onesided.families.protocol import Calibration, Family, Law


@dataclass(frozen=True, kw_only=True)
class LogNormal(Family):
    """Wages, spending and the like. Selection acts on log y; values stay in y's units.

    Parameters
    ----------
    varying_scale
        Whether the spread of log y has the same terms as its mean.

    Examples
    --------
    >>> wages = bo.datasets.load("mroz")
    >>> roles = {"outcome": "wage", "approved": "lfp", "covariates": ["age", "educ"]}
    >>> model = bo.OneSidedModel(wages, **roles, family=bo.families.LogNormal())
    """

    varying_scale: bool = False

    @property
    def outcome_range(self) -> tuple[float, float]:
        return 0.0, np.inf

    def calibrate(self, y: Floats) -> Calibration:
        if y.min() <= 0:
            raise ValueError(
                f"it must be positive, but has {y.min():g}. For zeros or losses, use "
                "bo.families.Binned()"
            )
        return Gaussian(varying_scale=self.varying_scale).calibrate(np.log(y))

    def encode(self, y: Floats, constants: Mapping[str, Floats]) -> Floats:
        return np.log(y)[None]

    def law(self, inputs: Sequence[Tensor], constants: Mapping[str, Tensor]) -> Law:
        return _LogNormalLaw(*inputs)


class _LogNormalLaw(Normal):
    """A log-normal law. `y[0]` is log Y, so K and M are those of the normal law of log Y.

    The tilted mean of Y itself is exp(M(t) + σ²/2), and `logp` includes the Jacobian, −log Y.
    """

    def logp(self, y: Tensor) -> Tensor:
        return super().logp(y) - y[0]

    def tilted_outcomes(self, tilt: Floats) -> Sequence[Floats]:
        return [np.exp(self.tilted_mean(tilt) + self.sigma**2 / 2)]

    def sample(self, rng: np.random.Generator) -> Floats:
        return np.exp(super().sample(rng))
