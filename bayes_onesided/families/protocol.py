"""What the package needs to know about an outcome's distribution."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.families.math import Tensor


@dataclass(frozen=True)
class Predictor:
    """One input of a distribution: `centre + unit * (terms @ coefficients)`, through its link.

    Parameters
    ----------
    name
        Its name in `fit.idata`.
    centre, unit
        Choose them so that coefficients near 1 are large.
    varies
        If False, it is one number for everybody.
    link
        With `"log"`, the distribution is handed its exponential.

    Examples
    --------
    >>> rate = bo.families.Predictor("rate", centre=np.log(3), unit=0.5, link="log")
    """

    name: str
    centre: float = field(default=0.0, kw_only=True)
    unit: float = field(default=1.0, kw_only=True)
    varies: bool = field(default=True, kw_only=True)
    link: Literal["identity", "log"] = field(default="identity", kw_only=True)


@dataclass(frozen=True, eq=False)
class Calibration:
    """What a family takes from the approved outcomes: its predictors, and any constant arrays.

    Parameters
    ----------
    predictors
        The inputs of the distribution. At least one must vary.
    constants
        Named arrays, which are saved with a fit and handed to `law` and `encode`.

    Examples
    --------
    >>> calibration = bo.families.Calibration([bo.families.Predictor("mean")])
    """

    predictors: Sequence[Predictor]
    constants: Mapping[str, Floats] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        names = [predictor.name for predictor in self.predictors]
        if len(set(names)) < len(names) or not any(p.varies for p in self.predictors):
            raise ValueError(f"its predictors {names} need distinct names, and one must vary")


class Law(Protocol):
    """The outcome's distribution among the approved, one for each row, in the outcome's own units.

    `Family.law`, `logp` and `log_mgf` run on NumPy arrays, on PyTensor variables, and on values
    that carry their own derivatives. So write them with `+ - * /`, fixed powers and
    `bo.families.math`. The other methods only ever see NumPy arrays. Inputs may have a leading axis
    of draws, so let everything broadcast. K must be finite at −γ and −2γ wherever γ's prior has
    mass.

    Examples
    --------
    >>> normal = bo.families.Gaussian().law([np.zeros(2), np.ones(2)], {})
    >>> normal.tilted_mean(0.5)
    array([0.5, 0.5])
    """

    @abstractmethod
    def logp(self, y: Tensor) -> Tensor:
        """Return the log density. `y` is what `Family.encode` made, so `y[0]` is its first row."""

    @abstractmethod
    def log_mgf(self, tilt: Tensor) -> Tensor:
        """Return K(tilt) = log E[exp(tilt * y[0])]."""

    @abstractmethod
    def tilted_mean(self, tilt: Floats) -> Floats:
        """Return M(tilt) = K′(tilt), the mean of `y[0]` once it is tilted by exp(tilt * y[0])."""

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Floats:
        """Draw an outcome for each row; for an outcome with levels, the level's position."""

    def tilted_outcomes(self, tilt: Floats) -> Sequence[Floats]:
        """Return the tilted mean of the outcome, or the probability of each level but the first."""
        return [self.tilted_mean(tilt)]


class Family(Protocol):
    """A kind of distribution. Subclass it as a frozen dataclass whose fields are its settings.

    Examples
    --------
    The guide's page on outcome families writes a whole one. The package's own work alike:

    >>> family = bo.families.Gaussian()
    >>> [predictor.name for predictor in family.calibrate(np.array([1.0, 3.0])).predictors]
    ['mean', 'sigma']
    """

    @property
    def name(self) -> str:
        """The name under which a saved fit refers to the family."""
        return type(self).__name__

    @property
    def levels(self) -> Mapping[Hashable, float] | None:
        """Each level's score, or None if the outcome is a number."""
        return None

    @property
    def outcome_range(self) -> tuple[float, float]:
        """The least and the greatest value that a numeric outcome can take.

        Extrapolated means stay within it if both ends are finite, or above 0 for `(0, np.inf)`.
        """
        return -np.inf, np.inf

    @abstractmethod
    def calibrate(self, y: Floats) -> Calibration:
        """Set the predictors from the approved outcomes. Raise ValueError if they don't suit.

        Parameters
        ----------
        y
            The outcomes that were seen.

        Returns
        -------
        Calibration
        """

    @abstractmethod
    def law(self, inputs: Sequence[Tensor], constants: Mapping[str, Tensor]) -> Law:
        """Return the distribution, given each predictor's value for each row.

        Parameters
        ----------
        inputs
            An array for each predictor, in the order of the calibration.
        constants
            Those of the calibration.

        Returns
        -------
        Law
        """

    def encode(self, y: Floats, constants: Mapping[str, Floats]) -> Floats:
        """Return what `logp` needs, as (quantity, row). Selection acts on the first quantity.

        Parameters
        ----------
        y
            The outcomes.
        constants
            Those of the calibration.

        Returns
        -------
        numpy.ndarray
        """
        return y[None]
