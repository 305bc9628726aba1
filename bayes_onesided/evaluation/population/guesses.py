"""What regressions guess that any applicant would bring, on each side of a process of approval."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints, Stack, combine
from bayes_onesided.evaluation.population.lines import LOOSE, Line, Terms, fit_lines
from bayes_onesided.evidence.pseudo_values import PseudoValues
from bayes_onesided.inference.bootstrap import Bootstrap
from bayes_onesided.influence.ledger import Entry, Ledger, entries
from bayes_onesided.influence.linear import Spread, linear_sum
from bayes_onesided.influence.pseudo_outcomes import PseudoOutcome
from bayes_onesided.influence.rows import sides
from bayes_onesided.regression.links import CHANCE, Link


class Applicants(NamedTuple):
    """Each row's sampling `weight` and bootstrap `unit`, and the draws' `weights` by unit."""

    weight: Floats
    unit: Ints
    weights: Floats

    def sums(self, values: Floats, ledger: Ledger) -> Floats:
        """Add up (quantity, row) within the ledger's groups, as (draw, group, quantity)."""
        (draws, units), cell = self.weights.shape, self.unit * ledger.groups + ledger.group
        by_unit = [np.bincount(cell, self.weight * x, units * ledger.groups) for x in values]
        found = self.weights @ np.transpose(by_unit).reshape(units, -1)
        return found.reshape(draws, ledger.groups, -1)


def process_lines(
    pseudo: PseudoOutcome,
    ledger: Ledger,
    terms: Terms,
    links: list[Link],
    rng: np.random.Generator,
    judged: Bools | None = None,
) -> list[Line]:
    """Regress approval, take-up if it matters, and each target's mean on each side.

    The process is that of the `judged` rows or, by default, the whole one with its cut-offs.
    """
    booked = bool(ledger.loans and pseudo.booking)
    links = [*links, *[CHANCE] * (ledger.event is not None)]
    among = np.ones(len(pseudo.rows)) if judged is None else judged.astype(float)
    approval = np.full(len(terms.precision), LOOSE) if judged is None else terms.precision
    forms = [(CHANCE, approval)]
    forms += [(link, terms.precision) for link in [*[CHANCE] * booked, *links, *links]]

    def targets(draws: Ints, rows: Ints | slice) -> list[tuple[Floats, Floats]]:
        some, counted = pseudo.only(draws).on(rows), among[rows]
        event = None if ledger.event is None else ledger.event[:, rows]
        (kept, *approvals), (added, *rejections) = counted * sides(some.values(ledger.loans, event))
        return [
            (counted * some.rows.approved, counted),
            *[(kept + added, counted)] * booked,
            *((part, kept) for part in approvals),
            *((part, added) for part in rejections),
        ]

    return fit_lines(targets, forms, terms.book, pseudo.rows, Bootstrap(pseudo.weights), rng)


class Guesses(NamedTuple):
    """What the `process_lines` guess of rows with these `terms`."""

    lines: list[Line]
    terms: Stack

    def summed(self, ledger: Ledger, who: Applicants) -> dict[str, Floats]:
        moves, shares = [line.deviation for line in self.lines], np.ones((len(who.weights), 1))
        draws = Spread(who.weights, moves, shares)
        return linear_sum(self, ledger, draws, who.weight, who.unit, np.ones(len(who.unit)))

    def on(self, rows: slice | Ints) -> "Guesses":
        return Guesses(self.lines, [matrix[:, rows] for matrix in self.terms])

    def at(self, pivot: int, ledger: Ledger, nudges: Floats) -> tuple[list[Stack], Iterator[Entry]]:
        approval, *means = (
            line.link.mean(combine(line.coef, self.terms) + nudge)
            for line, nudge in zip(self.lines, nudges, strict=True)
        )
        targets, nothing = ledger.amounts.shape[1] - 1, np.zeros(len(ledger.group))
        booking = means.pop(0) if len(means) > 2 * targets else 1.0
        kept, added = approval * booking, (1 - approval) * booking
        amounts = [kept * m for m in means[:targets]], [added * m for m in means[targets:]]
        scores = PseudoValues(kept, added, *amounts, nothing)
        return [self.terms] * len(self.lines), entries(ledger, scores, approval, nothing)
