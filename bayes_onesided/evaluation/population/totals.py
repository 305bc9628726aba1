"""A ledger's totals, with any referrals, and among other applicants if it has any.

Regressions on the book guess what each new applicant would bring on each side of the past
process. The book's own residuals, weighted to look like the new applicants, then correct the
guesses. The answer is right if either the regressions or the weights are.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided._util.seeds import sampling_units
from bayes_onesided.evaluation.population.guesses import Applicants, Guesses, process_lines
from bayes_onesided.evaluation.population.record import Population
from bayes_onesided.evaluation.referrals import COST, REFER, Choices, Underwriters, actions_of
from bayes_onesided.inference.bootstrap import Bootstrap
from bayes_onesided.influence.ledger import Ledger, Totals
from bayes_onesided.influence.pseudo_outcomes import PseudoOutcome
from bayes_onesided.influence.totals import add_up

COUNT, OUTCOME, PAYOFF = range(3)  # the first quantities of a ledger of policies


@dataclass(frozen=True, eq=False, kw_only=True)
class Carried(Choices):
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


def underwriters_of(ledger: Ledger) -> Underwriters | None:
    return ledger.underwriters if isinstance(ledger, Choices) else None


def in_book(pseudo: PseudoOutcome, ledger: Ledger) -> tuple[PseudoOutcome, Ledger]:
    """Return the book alone, with its rows weighted to stand for whomever the ledger concerns.

    The ledger's decisions are then all that reads ψ, the referrals' part included.
    """
    plain = Ledger(**{field.name: getattr(ledger, field.name) for field in fields(Ledger)})
    if underwriters := underwriters_of(ledger):
        referred = underwriters.decisions(actions_of(ledger)[:, REFER])[0]
        plain = replace(plain, decisions=plain.decisions + referred)
    if isinstance(ledger, Carried):
        pseudo = replace(
            pseudo, rows=replace(pseudo.rows, weight=pseudo.rows.weight * ledger.ratio)
        )
    return pseudo, plain


def totals_of(pseudo: PseudoOutcome, ledger: Ledger, label: str | None = None) -> Totals:
    """Return `add_up`'s totals, for the new applicants if the ledger has any."""
    named = add_up(*in_book(pseudo, ledger), label)._asdict()
    underwriters, population = underwriters_of(ledger), population_of(ledger)
    if not (underwriters or population):
        return Totals(**named)
    size = named["everyone"]
    with single_threaded():
        for sign, part in _guessed(pseudo, ledger):
            named = {name: total + sign * part[name] for name, total in named.items()}
    if isinstance(ledger, Carried):
        new = _applicants(pseudo, ledger)[1]
        size = new.sums(np.ones((1, len(new.unit))), ledger.new)[..., None]
    if underwriters:
        cost = referral_totals(pseudo, ledger, COST)
        for name in ("kept", "kept_least", "kept_most"):
            named[name][..., PAYOFF] -= cost
    return _possible(named | {"everyone": size})


def referral_totals(pseudo: PseudoOutcome, ledger: Ledger, action: int) -> Floats:
    """Return the number of referrals, or their cost, as (draw, group, policy)."""
    own = ledger.new if isinstance(ledger, Carried) else ledger
    amounts = _own_side(pseudo, own, action) if own is ledger else actions_of(own)[:, action, 0]
    return _applicants(pseudo, ledger)[-1].sums(amounts, own)


def _own_side(pseudo: PseudoOutcome, ledger: Ledger, action: int) -> Floats:
    kept, added = actions_of(ledger)[:, action].swapaxes(0, 1)
    return np.where(pseudo.rows.approved, kept, added)


def _applicants(pseudo: PseudoOutcome, ledger: Ledger) -> list[Applicants]:
    """Return the book's applicants, and then any new ones."""
    rows = pseudo.rows
    if not isinstance(ledger, Carried):
        return [Applicants(rows.weight, rows.unit, pseudo.weights)]
    table, rng = ledger.population.table, np.random.default_rng(ledger.population.seed)
    unit, weight = sampling_units(table.cluster, rng), table.weight * len(rows) / len(table)
    clustered = table.roles.cluster in table.frame.columns
    weights = Bootstrap.draw(unit, weight, len(pseudo), clustered, rng).weights
    book = Applicants(rows.weight * ledger.ratio, rows.unit, pseudo.weights)
    return [book, Applicants(weight, unit, weights)]


def _guessed(pseudo: PseudoOutcome, ledger: Ledger) -> Iterator[tuple[int, dict[str, Floats]]]:
    """Yield the sums of guesses that complete the book's totals, each with its sign."""
    book, *new = _applicants(pseudo, ledger)
    if isinstance(ledger, Carried):
        terms, links = ledger.population.terms, ledger.population.links
        rng = np.random.default_rng([ledger.population.seed, 1])
        lines = process_lines(pseudo, ledger, terms, links, rng)
        yield 1, Guesses(lines, terms.new).summed(ledger.new, new[0])
        yield -1, Guesses(lines, terms.book).summed(ledger, book)
    if not (underwriters := underwriters_of(ledger)):
        return
    guessed = underwriters.decisions(actions_of(ledger)[:, REFER])[1]
    if not (new or guessed.any()):
        return
    terms, rng = underwriters.terms, np.random.default_rng(underwriters.seed)
    lines = process_lines(pseudo, ledger, terms, underwriters.links, rng, underwriters.judged)
    if isinstance(ledger, Carried):
        # Only the underwriters' approvals earn anything, and those are the first side.
        others = actions_of(ledger.new)[:, REFER] * [[1], [0]]
        guessed[:, 0] -= _own_side(pseudo, ledger, REFER)
        yield 1, Guesses(lines, terms.new).summed(replace(ledger.new, decisions=others), new[0])
    yield 1, Guesses(lines, terms.book).summed(replace(ledger, decisions=guessed), book)


def _possible(named: dict[str, Floats]) -> Totals:
    """Keep the bounds in order, and the offers between nobody and everyone."""
    for least, most in (("kept_least", "kept_most"), ("added_least", "added_most")):
        named[least], named[most] = np.sort([named[least], named[most]], axis=0)
    offers = np.clip(named["kept_offers"] + named["added_offers"], 0, named["everyone"])
    named["kept_offers"] = np.clip(named["kept_offers"], 0, offers)
    named["added_offers"] = offers - named["kept_offers"]
    return Totals(**named)
