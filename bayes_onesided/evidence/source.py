"""What the scan needs to know of a source of evidence on γ."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.followup.interface import Influence
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.spec import Specification

SOUND_IF_TESTED = 0.9  # the prior chance of an assumption that a safer source can test


class Statistic(NamedTuple):
    """A `total` that is zero in expectation at the true γ, and each row's `influence` on it.

    `prior_variance` is what the coefficients' priors add to its variance. An `independent`
    statistic is taken to be uncorrelated with those of the other sources.
    """

    total: float
    influence: Influence
    prior_variance: float = 0.0
    independent: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Source:
    """A source of evidence. A subclass gives its `name`, `of`, `description` and `statistic`.

    `advice` says what to do if it conflicts with a source that assumes less. `tempering` is ρ, the
    power to which its evidence is raised. `prior_sound` is the prior chance that its assumption
    holds. `doubt` is τ/σ₀, where τ is the SD of the gap between the γ that it measures and
    everybody's, and σ₀ is the default prior's SD.
    """

    name: ClassVar[str]
    advice: ClassVar[str] = ""

    tempering: float = 1.0
    prior_sound: float = 1.0
    doubt: float = 0.0

    @classmethod
    def of(cls, spec: Specification, model: Regressions) -> Self | None:
        """Return the source if the rows of `model` have it."""
        raise NotImplementedError

    def description(self, spec: Specification) -> tuple[str, str]:
        """Return a title and a few sentences, for a reader of the report."""
        return f"The {self.name}", "It also tells how much those who decided knew."

    def statistic(self, at: Balanced) -> Statistic | None:
        """Return the statistic that tests a γ, or None if the source does not read the table."""
        return None

    def if_sound(self, selection: Floats, t: Floats, slope: Floats) -> Floats:
        """Return the log evidence on γ if the source's assumption holds, for arrays over γ.

            −ρt²/2k − ½·log k + ½·log(1 + ρ·slope²),    slope = σ₀·dt/dγ

        The first two terms are the normal quasi-likelihood of t, with k its `inflation`. The last
        is a Jacobian: each root of t gets the same mass however steep t is there.
        """
        inflation = self.inflation(slope)
        jacobian = np.log1p(self.tempering * slope**2)
        return (jacobian - self.tempering * t**2 / inflation - np.log(inflation)) / 2

    def inflation(self, slope: Any) -> Any:
        """Return k = 1 + ρ·(τ·dt/dγ)², by which the doubt multiplies the variance of t."""
        return 1 + self.tempering * (self.doubt * slope) ** 2

    def if_unsound(self, selection: Floats, t: Floats) -> Floats:
        """Return the log evidence that is left if the assumption fails. By default none is."""
        return np.zeros(len(selection))

    def conflicting_part(self, selection: float, t: float) -> float:
        """Return the part of t that conflicts with a γ."""
        return t if self.prior_sound else 0.0

    @np.errstate(divide="ignore")
    def weighted_log_evidence(self, selection: Floats, t: Floats, slope: Floats) -> Floats:
        """Return the log of prior chance times evidence, if the source is sound and if not."""
        both = [self.if_sound(selection, t, slope), self.if_unsound(selection, t)]
        return np.asarray(np.log([[self.prior_sound], [1 - self.prior_sound]]) + both)
