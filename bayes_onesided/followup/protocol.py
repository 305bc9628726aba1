"""What the engine needs to know of the way in which loans come to show their outcomes."""

from concurrent.futures import Executor
from typing import NamedTuple, Protocol

from bayes_onesided._util.arrays import Floats
from bayes_onesided.regression.newton import Peak
from bayes_onesided.specification.likelihood import Rows
from bayes_onesided.specification.parameters import Prior


class Followed(NamedTuple):
    """An offer is taken up with chance `booking`, and then shows its outcome with `maturing`.

    A seen loan's weight is one over their product. `take_up` is the regression behind `booking`,
    or None if every offer was taken up.
    """

    booking: Floats
    maturing: Floats
    take_up: Peak | None


class FollowUp(Protocol):
    """What each loan tells of its outcome, and with what weight."""

    def describes(self, rows: Rows) -> bool:
        """Tell whether the book's loans were followed in this way."""

    def fit(self, rows: Rows, prior: Prior, executor: Executor | None) -> Followed:
        """Return each row's chances. `prior` is for a regression on the outcome's terms."""
