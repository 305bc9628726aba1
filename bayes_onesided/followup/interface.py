"""The boundary between the engine and the way in which loans show their outcomes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats, Ints, Stack
from bayes_onesided.regression.newton import Mode
from bayes_onesided.specification.likelihood import Rows
from bayes_onesided.specification.spec import Specification

# A quantity that depends on each row's own outcome, given the targets as (target, row) and the
# odds of rejection. It may be an array, or a list or a named tuple of arrays.
type OfOutcome[T] = Callable[[Floats, Floats], T]


class Influence(NamedTuple):
    """Each row's part in the error of a total.

    `derivative` is that of the total with respect to the log odds of each row's outcome. It is
    None unless some outcomes are still to come.
    """

    by_row: Floats
    derivative: Floats | None = None


class Errors(NamedTuple):
    """Independent `parts` of a total's error, the bootstrap `unit` of each, and other variance."""

    parts: Floats
    unit: Ints
    prior_variance: float = 0.0


class LoanOutcomes(Protocol):
    """What is known of each row's outcome. It is sliced along with the rows.

    `selection` is γ, as a number or as a (draw, 1) column.
    """

    @property
    def risk_passed(self) -> Floats:
        """The share of each loan's risk that lies behind it, which is 1 for a finished loan."""

    def __getitem__(self, key: Any) -> Self: ...

    def selection_term(self, rows: Rows, selection: Any) -> Floats:
        """Return the term γ·y of logit φ, averaged so that the odds of rejection are unbiased."""

    def expectation[T](
        self,
        function: OfOutcome[T],
        rows: Rows,
        odds: Floats,
        selection: Any,
        predictors: Sequence[Floats] = (),
        weighted: bool = True,
    ) -> T:
        """Return the mean of a function over the outcomes that are still to come.

        `predictors` are the values of `FollowUp.predictors` in each draw. Without `weighted`, no
        loan's history stands for the future of others.
        """

    def influence(
        self, function: OfOutcome[Floats], rows: Rows, odds: Floats, selection: float
    ) -> Influence:
        """Return the expectation of each row's part in a total, and what moves it."""


class FollowUp(Protocol):
    """A fitted model of the follow-up, with whatever coefficients it has of its own."""

    def statistic_errors(self, rows: Any, influence: Influence, clustered: bool) -> Errors:
        """Return the parts of a statistic's error, the follow-up's own error included."""

    def law_covariance(self, rows: Any, law: Mode) -> Floats | float:
        """Return what the follow-up's error adds to the covariance of the outcome's law."""

    def follow_up_share(self, spec: Specification, rows: Rows, followed: "FollowedRows") -> Floats:
        """Return how much of an outcome is seen, on average, in approved loans like each row."""

    def draw(
        self, perturbation: Callable[[Floats], Floats], count: int, rng: np.random.Generator
    ) -> Floats:
        """Return its coefficients as (draw, term). `perturbation` applies the bootstrap."""

    def predictors(self, coef: Floats) -> list[tuple[Floats, Callable[[Any], Stack]]]:
        """Return the linear predictors by which drawn coefficients move ψ.

        Each is the coefficients' deviations as (draw, term), and a function from rows to terms.
        """

    def pending_chances(self, rows: Any, coef: Floats, selection: Floats) -> tuple[Ints, Floats]:
        """Return the rows whose outcome is to come, and their chances of a 1 as (draw, loan)."""

    def labelled_draws(self, coef: Floats) -> xr.Dataset:
        """Name coefficients of shape (chain, draw, term), in the user's units."""

    def add_to_model(self, model: Any) -> None:
        """Add its priors and its likelihood to a PyMC model."""


class FollowedRows(NamedTuple):
    """The rows, with what is known of each outcome, and the follow-up that was fitted to them.

    An offer is taken up with chance `booking`, and then shows its outcome with chance `maturing`.
    `take_up` is the regression behind `booking`, or None if every offer was taken up.
    """

    rows: Rows
    booking: Floats
    maturing: Floats
    take_up: Mode | None
    outcomes: LoanOutcomes
    follow_up: FollowUp
