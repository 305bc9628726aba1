"""What the engine needs to know of the way in which loans come to show their outcomes."""

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.regression.newton import Peak
from bayes_onesided.specification.likelihood import Rows
from bayes_onesided.specification.parameters import Prior
from bayes_onesided.specification.spec import Specification

if TYPE_CHECKING:
    from bayes_onesided.followup.running import Hazards


class Pending(NamedTuple):
    """A loan that is `running` has log odds `prospect` of an outcome of 1, if it was approved.

    `passed` is the share of a seen loan's risk that lies behind it. `slopes` are the
    prospect's, as (term, row): in the default hazard's level, and then in each of `Hazards.moving`
    that comes after the outcome's terms. A book without durations has none.
    `carried` is what a loan's own surprises add to its outcome in ψ, and `carried_slopes` are its
    slopes in the same way.
    """

    running: Floats
    prospect: Floats
    passed: Floats
    slopes: Floats
    carried: Floats
    carried_slopes: Floats

    @classmethod
    def none(cls, rows: int, terms: int = 0) -> "Pending":
        slopes: Any = np.zeros((terms, rows), dtype=np.float32)
        return cls(
            np.zeros(rows), np.zeros(rows), np.ones(rows), slopes, np.zeros(rows), slopes[:0]
        )


class Followed(NamedTuple):
    """An offer is taken up with chance `booking`, and then shows its outcome with `maturing`.

    A seen loan's weight is one over their product. `take_up` is the regression behind `booking`,
    or None if every offer was taken up. `rows` hold what is known of each outcome.
    """

    rows: Rows
    booking: Floats
    maturing: Floats
    take_up: Peak | None
    pending: Pending
    hazards: "Hazards | None" = None


class FollowUp(Protocol):
    """What each loan tells of its outcome, and with what weight."""

    def describes(self, spec: Specification) -> bool:
        """Tell whether the book's loans were followed in this way."""

    def fit(self, spec: Specification, prior: Prior) -> Followed:
        """Return each row's chances. `prior` is for a regression on the outcome's terms."""
