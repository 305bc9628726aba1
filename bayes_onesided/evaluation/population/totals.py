"""A ledger's totals among other applicants.

Regressions on the book guess what each new applicant would bring on each side of the past
process. The book's own residuals, weighted to look like the new applicants, then correct the
guesses. The answer is right if either the regressions or the weights are.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.sparse import csr_array

from bayes_onesided._util.arrays import Floats, Ints, Stack, blocks, combine, summed
from bayes_onesided._util.parallel import single_threaded, spread
from bayes_onesided._util.seeds import sampling_units
from bayes_onesided.evaluation.population.lines import LOOSE, Line, fit_lines
from bayes_onesided.evaluation.population.record import Population
from bayes_onesided.evaluation.row_values import sides
from bayes_onesided.inference.bootstrap import Bootstrap
from bayes_onesided.influence.ledger import Ledger, Totals
from bayes_onesided.influence.scorers import Scorer
from bayes_onesided.influence.totals import add_up
from bayes_onesided.regression.links import CHANCE

_CELLS = 2_000_000
_NUDGE = 1e-4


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
    weights = np.ones((1, unit.max() + 1))
    if len(scorer) > 1:
        clustered = table.roles.cluster in table.frame.columns
        weights = Bootstrap.draw(unit, weight, len(scorer), clustered, rng).weights
    with single_threaded():
        lines = _lines(scorer, ledger, rng)
        tasks = [
            (lines, ledger.new, population.terms.new, weight, unit, weights),
            (lines, plain, population.terms.book, rows.weight, rows.unit, scorer.weights),
        ]
        sums = np.subtract(*spread(_guessed, tasks))
    sizes = csr_array((weight, (unit, ledger.new.group)), (weights.shape[1], ledger.groups))
    return _corrected(found, sums, (weights @ sizes)[:, :, None, None])


def _lines(scorer: Scorer, ledger: Carried, rng: np.random.Generator) -> list[Line]:
    """Regress approval, take-up if it matters, and each target's mean on each side."""
    terms, booked = ledger.population.terms, bool(ledger.loans and scorer.booking)
    links = [*ledger.population.links, *[CHANCE] * (ledger.event is not None)]
    forms = [(CHANCE, np.full(len(terms.precision), LOOSE))]
    forms += [(link, terms.precision) for link in [*[CHANCE] * booked, *links, *links]]

    def targets(draws: Ints, rows: Ints | slice) -> list[tuple[Floats, Floats]]:
        some = scorer.only(draws).on(rows)
        event = None if ledger.event is None else ledger.event[:, rows]
        scores, ones = some.scores(ledger.loans, event), np.ones(len(some.rows))
        kept, added = sides(scores)
        return [
            (some.rows.approved, ones),
            *[(scores.kept_loans + scores.added_loans, ones)] * booked,
            *((part, scores.kept_loans) for part in kept),
            *((part, scores.added_loans) for part in added),
        ]

    return fit_lines(targets, forms, terms.book, scorer.rows, Bootstrap(scorer.weights), rng)


def _guessed(
    lines: list[Line], ledger: Ledger, terms: Stack, weight: Floats, unit: Ints, weights: Floats
) -> Floats:
    """Add up the lines' guesses, as (draw, group, side, policy, figure)."""
    shape = (2, len(ledger.decisions), 1 + 3 * len(ledger.amounts))
    sums = np.zeros((len(weights), ledger.groups, int(np.prod(shape))))
    for group, rows in _pieces(ledger, max(256, _CELLS // sums.shape[2])):
        some, own = ledger.on(rows), [matrix[:, rows] for matrix in terms]
        linear = np.array([combine(line.coef, own) for line in lines])
        centre = _figures(lines, linear, some) * weight[rows]
        units, position = np.unique(unit[rows], return_inverse=True)
        members = csr_array((np.ones(len(rows)), (position, np.arange(len(rows)))))
        sums[:, group] += weights[:, units] @ (members @ centre.T)
        for line, nudge in zip(lines, _NUDGE * np.eye(len(lines)), strict=True):
            if len(weights) > 1:
                change = _figures(lines, linear + nudge[:, None], some) * weight[rows] - centre
                sums[:, group] += line.deviation @ summed(own, change.T / _NUDGE)
    return sums.reshape(*sums.shape[:2], *shape)


def _pieces(ledger: Ledger, size: int) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(ledger.group, kind="stable")
    for group, rows in enumerate(np.split(order, np.cumsum(np.bincount(ledger.group))[:-1])):
        yield from ((group, rows[block]) for block in blocks(len(rows), size))


def _figures(lines: list[Line], linear: Floats, ledger: Ledger) -> Floats:
    """Return each row's offers, amounts, least and most, as (side × policy × figure, row)."""
    approval, *means = (line.link.mean(x) for line, x in zip(lines, linear, strict=True))
    targets = ledger.amounts.shape[1] - 1
    booking = means.pop(0) if len(means) > 2 * targets else 1.0
    bounds, found = np.concatenate(ledger.bounds()), []
    for side, offers in enumerate((approval, 1 - approval)):
        mean = np.array(means[side * targets : (side + 1) * targets])
        amounts = ledger.amounts[:, 0] + (ledger.amounts[:, 1:] * mean).sum(axis=1)
        figures = np.vstack([offers, offers * booking * np.vstack([amounts, bounds])])
        found.append(ledger.decisions[:, side, None] * figures)
    return np.reshape(found, (-1, len(approval)))


def _corrected(found: Totals, sums: Floats, everyone: Floats) -> Totals:
    """Add the guesses' difference to the book's weighted totals, and keep the counts possible."""
    named = {"everyone": everyone}
    for side, name in enumerate(("kept", "added")):
        parts = sums[:, :, side, :, :1], *np.split(sums[:, :, side, :, 1:], 3, axis=-1)
        keys = f"{name}_offers", name, f"{name}_least", f"{name}_most"
        named |= {key: getattr(found, key) + part for key, part in zip(keys, parts, strict=True)}
        named[keys[2]], named[keys[3]] = np.sort([named[keys[2]], named[keys[3]]], axis=0)
    offers = np.clip(named["kept_offers"] + named["added_offers"], 0, everyone)
    named["kept_offers"] = np.clip(named["kept_offers"], 0, offers)
    named["added_offers"] = offers - named["kept_offers"]
    return found._replace(**named)
