"""The Gaussian family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.families.math import Tensor, log
from bayes_onesided.families.protocol import Calibration, Family, Law, Predictor


@dataclass(frozen=True, kw_only=True)
class Gaussian(Family):
    """A normal distribution, the default for a numeric outcome.

    Parameters
    ----------
    varying_scale
        Whether the log of the standard deviation has the same terms as the mean.

    Examples
    --------
    >>> world = bo.datasets.simulate("hetero", 1000, random_seed=0)
    >>> family = bo.families.Gaussian(varying_scale=True)
    >>> model = bo.OneSidedModel(world.data, **world.roles, family=family)
    """

    varying_scale: bool = False

    def calibrate(self, y: Floats) -> Calibration:
        sd = float(y.std())
        sigma = Predictor(
            "sigma", centre=np.log(sd), unit=0.5, varies=self.varying_scale, link="log"
        )
        return Calibration([Predictor("mean", centre=float(y.mean()), unit=sd), sigma])

    def law(self, inputs: Sequence[Tensor], constants: Mapping[str, Tensor]) -> Law:
        return Normal(*inputs)


@dataclass(frozen=True)
class Normal(Law):
    """A normal law with mean μ and standard deviation σ.

    K(t) = t·μ + t²·σ²/2,    M(t) = μ + t·σ²
    """

    mean: Tensor
    sigma: Tensor

    def logp(self, y: Tensor) -> Tensor:
        z = (y[0] - self.mean) / self.sigma
        return -0.5 * (z * z) - (log(self.sigma) + 0.5 * np.log(2 * np.pi))

    def log_mgf(self, tilt: Tensor) -> Tensor:
        scaled_tilt = tilt * self.sigma
        return tilt * self.mean + 0.5 * (scaled_tilt * scaled_tilt)

    def tilted_mean(self, tilt: Floats) -> Floats:
        return self.mean + tilt * self.sigma**2

    def sample(self, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.normal(self.mean, self.sigma))
