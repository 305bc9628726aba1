"""Fitted means of what any applicant would bring, if approved and if rejected in the past."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints, Stack, linear_predictor
from bayes_onesided.estimation.draws import NuisanceDraws
from bayes_onesided.estimation.ledger import Entry, Ledger, entries
from bayes_onesided.estimation.linear import Perturbations, linear_sum
from bayes_onesided.estimation.rows import stacked_parts
from bayes_onesided.evaluation.projections import Projection, fit_projections
from bayes_onesided.inference.bootstrap import Bootstrap
from bayes_onesided.influence.pseudo_outcomes import PseudoOutcomes
from bayes_onesided.questions.terms import WEAK_PRECISION, SharedTerms
from bayes_onesided.regression.links import LOGIT, Link


class WeightedRows(NamedTuple):
    """Each row's sampling `weight` and bootstrap `unit`, and the bootstrap's `weights`.

    `weights` is (draw, unit).
    """

    weight: Floats
    unit: Ints
    weights: Floats

    def sums(self, values: Floats, ledger: Ledger) -> Floats:
        """Add up (quantity, row) within the ledger's groups, as (draw, group, quantity)."""
        (draws, units), cell = self.weights.shape, self.unit * ledger.groups + ledger.group
        by_unit = [np.bincount(cell, self.weight * x, units * ledger.groups) for x in values]
        totals = self.weights @ np.transpose(by_unit).reshape(units, -1)
        return totals.reshape(draws, ledger.groups, -1)


def project_process(
    pseudo: NuisanceDraws,
    ledger: Ledger,
    terms: SharedTerms,
    links: list[Link],
    rng: np.random.Generator,
    judged: Bools | None = None,
) -> list[Projection]:
    """Regress approval, take-up if it matters, and each target's mean on each side, in that order.

    The approval process is that of the `judged` rows or, by default, the whole one with its
    cut-offs.
    """
    booked, outcome_targets = bool(ledger.loans and pseudo.booking), len(links)
    links = [*links, *[LOGIT] * (ledger.event is not None)]
    among = np.ones(len(pseudo.rows)) if judged is None else judged.astype(float)
    approval = np.full(len(terms.precision), WEAK_PRECISION) if judged is None else terms.precision
    forms = [(LOGIT, approval)]
    forms += [(link, terms.precision) for link in [*[LOGIT] * booked, *links, *links]]
    # An event's regressions draw their noise last, so that asking for it moves no other figure.
    of_event = [False] * (1 + booked) + [i >= outcome_targets for i in range(len(links))] * 2
    order = np.argsort(of_event, kind="stable")

    def targets(draws: Ints, rows: Ints | slice) -> list[tuple[Floats, Floats]]:
        subset, counted = pseudo.only(draws).on(rows), among[rows]
        event = None if ledger.event is None else ledger.event[:, rows]
        (approved_loans, *approvals), (rejected_loans, *rejections) = counted * stacked_parts(
            subset.pseudo_outcomes(ledger.loans, event)
        )
        pairs = [
            (counted * subset.rows.approved, counted),
            *[(approved_loans + rejected_loans, counted)] * booked,
            *((target, approved_loans) for target in approvals),
            *((target, rejected_loans) for target in rejections),
        ]
        return [pairs[i] for i in order]

    fitted = fit_projections(
        targets, [forms[i] for i in order], terms.book, pseudo.rows, Bootstrap(pseudo.weights), rng
    )
    return [fitted[i] for i in np.argsort(order)]


class FittedMeans(NamedTuple):
    """The fitted means of `project_process`'s regressions, for rows with these `terms`."""

    projections: list[Projection]
    terms: Stack

    def summed(self, ledger: Ledger, rows: WeightedRows) -> dict[str, Floats]:
        """Return the ledger's totals by name, with the fitted means in the place of ψ."""
        moves, shares = (
            [projection.deviation for projection in self.projections],
            np.ones((len(rows.weights), 1)),
        )
        draws = Perturbations(rows.weights, moves, shares)
        return linear_sum(self, ledger, draws, rows.weight, rows.unit, np.ones(len(rows.unit)))

    def on(self, rows: slice | Ints) -> "FittedMeans":
        return FittedMeans(self.projections, [matrix[:, rows] for matrix in self.terms])

    def at(self, pivot: int, ledger: Ledger, nudges: Floats) -> tuple[list[Stack], Iterator[Entry]]:
        """Return each regression's terms, and the ledger's entries at shifted linear predictors.

        With p the chance of approval, b that of take-up, and m₁ and m₀ a target's means on the two
        sides, the approved part is p·b·m₁ and the rejected part is (1 − p)·b·m₀.
        """
        approval, *means = (
            projection.link.mean(linear_predictor(projection.coef, self.terms) + nudge)
            for projection, nudge in zip(self.projections, nudges, strict=True)
        )
        targets, zeros = ledger.amounts.shape[1] - 1, np.zeros(len(ledger.group))
        booking = means.pop(0) if len(means) > 2 * targets else 1.0
        approved_loans, rejected_loans = approval * booking, (1 - approval) * booking
        amounts = (
            [approved_loans * m for m in means[:targets]],
            [rejected_loans * m for m in means[targets:]],
        )
        pseudo_values = PseudoOutcomes(approved_loans, rejected_loans, *amounts, zeros)
        return [self.terms] * len(self.projections), entries(ledger, pseudo_values, approval, zeros)


def with_first_level(others: Floats) -> Floats:
    """Return the chances of all the levels, given those of all but the first."""
    chances = np.maximum(np.vstack([1 - others.sum(axis=0), others]), 1e-6)
    return chances / chances.sum(axis=0)
