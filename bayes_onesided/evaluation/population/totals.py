"""A ledger's totals among other applicants.

Regressions on the book guess what each new applicant would bring on each side of the past
process. The book's own residuals, weighted to look like the new applicants, then correct the
guesses. The answer is right if either the regressions or the weights are.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, Stack, combine
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided._util.seeds import sampling_units
from bayes_onesided.evaluation.population.lines import LOOSE, Line, fit_lines
from bayes_onesided.evaluation.population.record import Population
from bayes_onesided.evidence.scores import Scores
from bayes_onesided.inference.bootstrap import Bootstrap
from bayes_onesided.influence.ledger import Entry, Ledger, Totals, entries
from bayes_onesided.influence.linear import Spread, linear_sum
from bayes_onesided.influence.rows import sides
from bayes_onesided.influence.scorers import Scorer
from bayes_onesided.influence.totals import add_up
from bayes_onesided.regression.links import CHANCE


@dataclass(frozen=True, eq=False, kw_only=True)
class Carried(Ledger):
    """A ledger of the book, with its twin for the `new` applicants.

    `ratio` weights the book's rows so that they stand for those applicants.
    """

    new: Ledger
    population: Population
    ratio: Floats


def each(ledger: Ledger, change: Callable[[Ledger], Ledger]) -> Ledger:
    """Change a ledger, and its twin if it has one."""
    changed = change(ledger)
    return replace(changed, new=change(ledger.new)) if isinstance(changed, Carried) else changed  # type: ignore[attr-defined]


def population_of(ledger: Ledger) -> Population | None:
    return ledger.population if isinstance(ledger, Carried) else None


def in_book(scorer: Scorer, ledger: Ledger) -> tuple[Scorer, Ledger]:
    """Return the book alone, with its rows weighted to stand for whomever the ledger concerns."""
    if not isinstance(ledger, Carried):
        return scorer, ledger
    rows = replace(scorer.rows, weight=scorer.rows.weight * ledger.ratio)
    plain = Ledger(**{field.name: getattr(ledger, field.name) for field in fields(Ledger)})
    return replace(scorer, rows=rows), plain


def totals_of(
    scorer: Scorer, ledger: Ledger, executor: Executor | None = None, label: str | None = None
) -> Totals:
    """Return `add_up`'s totals, for the new applicants if the ledger has any."""
    weighted, plain = in_book(scorer, ledger)
    found = add_up(weighted, plain, executor, label)
    if not isinstance(ledger, Carried):
        return found
    population, rows = ledger.population, weighted.rows
    table, rng = population.table, np.random.default_rng(population.seed)
    unit, weight = sampling_units(table.cluster, rng), table.weight * len(rows) / len(table)
    clustered = table.roles.cluster in table.frame.columns
    weights = Bootstrap.draw(unit, weight, len(scorer), clustered, rng).weights
    with single_threaded():
        lines = _lines(scorer, ledger, rng)
        new = _Guesses(lines, population.terms.new).summed(ledger.new, weight, unit, weights)
        old = _Guesses(lines, population.terms.book).summed(
            plain, rows.weight, rows.unit, scorer.weights
        )
    named = {name: total + (new[name] - old[name]) for name, total in found._asdict().items()}
    return _possible(named | {"everyone": new["everyone"]})


def _lines(scorer: Scorer, ledger: Carried, rng: np.random.Generator) -> list[Line]:
    """Regress approval, take-up if it matters, and each target's mean on each side."""
    terms, booked = ledger.population.terms, bool(ledger.loans and scorer.booking)
    links = [*ledger.population.links, *[CHANCE] * (ledger.event is not None)]
    forms = [(CHANCE, np.full(len(terms.precision), LOOSE))]
    forms += [(link, terms.precision) for link in [*[CHANCE] * booked, *links, *links]]

    def targets(draws: Ints, rows: Ints | slice) -> list[tuple[Floats, Floats]]:
        some = scorer.only(draws).on(rows)
        event = None if ledger.event is None else ledger.event[:, rows]
        (kept, *approvals), (added, *rejections) = sides(some.scores(ledger.loans, event))
        ones = np.ones(len(some.rows))
        return [
            (some.rows.approved, ones),
            *[(kept + added, ones)] * booked,
            *((part, kept) for part in approvals),
            *((part, added) for part in rejections),
        ]

    return fit_lines(targets, forms, terms.book, scorer.rows, Bootstrap(scorer.weights), rng)


class _Guesses(NamedTuple):
    """What the lines guess of rows with these `terms`."""

    lines: list[Line]
    terms: Stack

    def summed(
        self, ledger: Ledger, weight: Floats, unit: Ints, weights: Floats
    ) -> dict[str, Floats]:
        draws = Spread(weights, [line.deviation for line in self.lines], np.ones((len(weights), 1)))
        return linear_sum(self, ledger, draws, weight, unit, np.ones(len(unit)))

    def on(self, rows: slice | Ints) -> "_Guesses":
        return _Guesses(self.lines, [matrix[:, rows] for matrix in self.terms])

    def at(self, pivot: int, ledger: Ledger, nudges: Floats) -> tuple[list[Stack], Iterator[Entry]]:
        approval, *means = (
            line.link.mean(combine(line.coef, self.terms) + nudge)
            for line, nudge in zip(self.lines, nudges, strict=True)
        )
        targets, nothing = ledger.amounts.shape[1] - 1, np.zeros(len(ledger.group))
        booking = means.pop(0) if len(means) > 2 * targets else 1.0
        kept, added = approval * booking, (1 - approval) * booking
        amounts = [kept * m for m in means[:targets]], [added * m for m in means[targets:]]
        scores = Scores(kept, added, *amounts, [], nothing)
        return [self.terms] * len(self.lines), entries(ledger, scores, approval, nothing)


def _possible(named: dict[str, Floats]) -> Totals:
    """Keep the bounds in order, and the offers between nobody and everyone."""
    for least, most in (("kept_least", "kept_most"), ("added_least", "added_most")):
        named[least], named[most] = np.sort([named[least], named[most]], axis=0)
    offers = np.clip(named["kept_offers"] + named["added_offers"], 0, named["everyone"])
    named["kept_offers"] = np.clip(named["kept_offers"], 0, offers)
    named["added_offers"] = offers - named["kept_offers"]
    return Totals(**named)
