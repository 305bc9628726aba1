"""What the scan needs to know of a source of evidence on γ."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.regressions import Regressions
from bayes_onesided.specification.spec import Specification


class Statistic(NamedTuple):
    """A `total` that is zero in expectation at the true γ, and each row's part in its error.

    `prior` is the variance that the coefficients' priors add. A statistic stands `apart` if it
    does not lean on the weights that the others share. `swing` is the total's slope in the log
    odds of each running loan's outcome.
    """

    total: float
    parts: Floats
    prior: float = 0.0
    apart: bool = False
    swing: Floats | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Source:
    """A source of evidence. A subclass gives its words, `of` and its `statistic`.

    `advice` says what to do if it conflicts with a source that assumes less. `trust` is ρ, the
    power to which its evidence is raised, and `sound` the prior chance that its assumption holds.
    """

    name: ClassVar[str]
    advice: ClassVar[str] = ""

    trust: float = 1.0
    sound: float = 1.0

    @classmethod
    def of(cls, spec: Specification, model: Regressions) -> Self | None:
        """Return the source if the rows of `model` have it."""
        raise NotImplementedError

    def story(self, spec: Specification) -> tuple[str, str]:
        """Return a title and a few sentences, for a reader of the report."""
        return f"The {self.name}", "It also tells how much those who decided knew."

    def statistic(self, at: Balanced) -> Statistic | None:
        """Return what speaks against a γ, or None if the source does not read the table."""
        return None

    def if_sound(self, selection: Floats, t: Floats, slope: Floats) -> Floats:
        """Return the log evidence −ρt²/2 + ½·log(1 + ρ·slope²), with the slope per default SD.

        The last term gives each root of t its share, and keeps flat stretches from taking more.
        """
        return (np.log1p(self.trust * slope**2) - self.trust * t**2) / 2

    def if_unsound(self, selection: Floats, t: Floats) -> Floats:
        """Return the log evidence that is left if the assumption fails. By default none is."""
        return np.zeros(len(selection))

    def against(self, selection: float, t: float) -> float:
        """Return the part of t that conflicts with a γ."""
        return t if self.sound else 0.0

    @np.errstate(divide="ignore")
    def readings(self, selection: Floats, t: Floats, slope: Floats) -> Floats:
        """Return the log of prior chance times evidence, if the source is sound and if not."""
        both = [self.if_sound(selection, t, slope), self.if_unsound(selection, t)]
        return np.asarray(np.log([[self.sound], [1 - self.sound]]) + both)
