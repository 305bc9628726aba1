"""An outcome is either known or missing, as when an offer lapsed or a loan is too young."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats, Ints, Stack, linear_predictor
from bayes_onesided.families.jets import Jet
from bayes_onesided.followup.interface import Errors, FollowedRows, Influence, OfOutcome
from bayes_onesided.regression.links import LOGIT
from bayes_onesided.regression.log_likelihood import LogLikelihood
from bayes_onesided.regression.newton import Mode
from bayes_onesided.specification.likelihood import Rows, approval_logp
from bayes_onesided.specification.parameters import CoefficientPrior
from bayes_onesided.specification.spec import Specification


def follow_matured(spec: Specification, prior: CoefficientPrior) -> FollowedRows:
    """Regress taking up an offer, and then maturing, on the outcome's terms."""
    rows = spec.rows
    booking, take_up = stage_chance(rows, "booked", "offered", prior)
    maturing, _ = stage_chance(rows, "seen", "booked", prior)
    outcomes = FinalOutcomes(np.broadcast_to(1.0, len(rows)))
    return FollowedRows(rows, booking, maturing, take_up, outcomes, Matured())


def stage_chance(
    rows: Rows, event: str, among: str, prior: CoefficientPrior
) -> tuple[Floats, Mode | None]:
    """Return each row's chance of an `event` given the stage before, by logistic regression.

    `event` and `among` name fields of the rows. There is no regression if nobody dropped out.
    """
    if (getattr(rows, event) == getattr(rows, among)).all():
        return np.broadcast_to(1.0, len(rows)), None
    mode = LogLikelihood(partial(_stage_log_likelihood, event, among), rows).mode(prior)
    return LOGIT.mean(linear_predictor(mode.point, rows.outcome_terms)), mode


def _stage_log_likelihood(event: str, among: str, coef: Floats, rows: Rows) -> tuple[Jet, Stack]:
    terms = np.vstack(rows.outcome_terms)
    logp = approval_logp(getattr(rows, event), Jet(coef @ terms, {0: 1.0}))
    return logp * (rows.weight * getattr(rows, among)), [terms]


@dataclass(frozen=True, eq=False)
class FinalOutcomes:
    """The `LoanOutcomes` of a book in which every outcome that was seen is final."""

    risk_passed: Floats

    def __getitem__(self, key: Any) -> Self:
        return type(self)(self.risk_passed[key])

    def selection_term(self, rows: Rows, selection: Any) -> Floats:
        return np.asarray(selection * rows.encoded[0])

    def expectation[T](
        self,
        function: OfOutcome[T],
        rows: Rows,
        odds: Floats,
        selection: Any,
        predictors: Sequence[Floats] = (),
        weighted: bool = True,
    ) -> T:
        return function(rows.targets, odds)

    def influence(
        self, function: OfOutcome[Floats], rows: Rows, odds: Floats, selection: float
    ) -> Influence:
        return Influence(function(rows.targets, odds))


class Matured:
    """The `FollowUp` of such a book. It has no coefficients, and adds no error of its own."""

    def statistic_errors(self, rows: Rows, influence: Influence, clustered: bool) -> Errors:
        if not clustered:
            return Errors(influence.by_row, rows.resampling_unit)
        unit_of_cluster = np.zeros(rows.cluster.max() + 1, dtype=int)
        unit_of_cluster[rows.cluster] = rows.resampling_unit
        return Errors(np.asarray(np.bincount(rows.cluster, influence.by_row)), unit_of_cluster)

    def law_covariance(self, rows: Rows, law: Mode) -> float:
        return 0.0

    def follow_up_share(self, spec: Specification, rows: Rows, followed: FollowedRows) -> Floats:
        return followed.maturing

    def draw(
        self, perturbation: Callable[[Floats], Floats], count: int, rng: np.random.Generator
    ) -> Floats:
        return np.empty((count, 0))

    def predictors(self, coef: Floats) -> list[tuple[Floats, Callable[[Any], Stack]]]:
        return []

    def pending_chances(self, rows: Rows, coef: Floats, selection: Floats) -> tuple[Ints, Floats]:
        return np.empty(0, dtype=int), np.empty((len(coef), 0))

    def labelled_draws(self, coef: Floats) -> xr.Dataset:
        return xr.Dataset()

    def add_to_model(self, model: Any) -> None:
        """Leave the model as it is: the chances of booking and maturing are only weights."""
