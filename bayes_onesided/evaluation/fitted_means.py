"""Fitted means of what any applicant would bring, if approved and if rejected in the past."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, Stack, linear_predictor, take_rows
from bayes_onesided.estimation.draws import NuisanceDraws
from bayes_onesided.estimation.ledger import Entry, Ledger, entries
from bayes_onesided.estimation.linear import Perturbations, linear_sum
from bayes_onesided.evaluation.projections import Pairs, Projection, fit_projections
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
    loans: bool,
    event: Floats | None,
    terms: SharedTerms,
    links: Sequence[Link],
    rng: np.random.Generator,
    *,
    judged: bool = False,
) -> list[Projection]:
    """Regress approval, take-up if it matters, and each target's mean on both sides in turn.

    `loans` and `event` are a ledger's. An event is the last target, so asking for it moves no other
    regression's draws. The approval process is that of the `judged` rows or, by default, the whole
    one with its cut-offs.
    """
    booked = bool(loans and pseudo.booking)
    approval, book_terms = np.full(len(terms.precision), WEAK_PRECISION), terms.book
    if judged:
        members, approval = np.flatnonzero(pseudo.rows.judged), terms.precision
        pseudo, book_terms = pseudo.on(members), [take_rows(m, members) for m in book_terms]
        event = None if event is None else event[:, members]
    forms = [(LOGIT, approval), *[(LOGIT, terms.precision)] * booked]
    for link in [*links, *[LOGIT] * (event is not None)]:
        forms += [(link, terms.precision)] * 2

    def targets(draws: NuisanceDraws, rows: Ints | slice) -> Pairs:
        subset = draws.on(rows)
        psi = subset.pseudo_outcomes(loans, None if event is None else event[:, rows])
        everyone, counts = np.ones(len(subset.rows)), (psi.approved_loans, psi.rejected_loans)
        pairs = [(subset.rows.approved, everyone), *[(np.add(*counts), everyone)] * booked]
        for sides in zip(psi.approved, psi.rejected, strict=True):
            pairs += zip(sides, counts, strict=True)
        return pairs

    return fit_projections(
        lambda draws, rows: targets(pseudo.only(draws), rows),
        forms,
        book_terms,
        pseudo.rows,
        Bootstrap(pseudo.weights),
        rng,
        partial(targets, pseudo.centred() if len(pseudo) > 1 else pseudo),
    )


class FittedMeans(NamedTuple):
    """The fitted means of `project_process`'s regressions, for rows with these `terms`."""

    projections: list[Projection]
    terms: Stack

    def summed(self, ledger: Ledger, rows: WeightedRows) -> dict[str, Floats]:
        """Return the ledger's totals by name, with the fitted means in the place of ψ.

        Rows that no policy approves are passed over, so they do not count among `everyone`.
        """
        deviations = [projection.deviation for projection in self.projections]
        shares, weight = (
            np.ones((len(rows.weights), 1)),
            rows.weight * ledger.decisions.any(axis=(0, 1)),
        )
        draws = Perturbations(rows.weights, deviations, shares, shares)
        return linear_sum(self, ledger, draws, weight, rows.unit, np.ones(len(rows.unit)))

    def on(self, rows: slice | Ints) -> "FittedMeans":
        return FittedMeans(self.projections, [take_rows(matrix, rows) for matrix in self.terms])

    def at(
        self, pivots: Ints, ledger: Ledger, nudges: Floats
    ) -> tuple[list[Stack], Iterator[Entry]]:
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
            [approved_loans * m for m in means[::2]],
            [rejected_loans * m for m in means[1::2]],
        )
        pseudo_values = PseudoOutcomes(approved_loans, rejected_loans, *amounts, zeros)
        return [self.terms] * len(self.projections), entries(ledger, pseudo_values, approval, zeros)


def with_first_level(others: Floats) -> Floats:
    """Return the chances of all the levels, given those of all but the first."""
    chances = np.maximum(np.vstack([1 - others.sum(axis=0), others]), 1e-6)
    return chances / chances.sum(axis=0)
