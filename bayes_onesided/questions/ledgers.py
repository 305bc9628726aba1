"""The ledger of a question, which may also hold referrals and another population's rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from bayes_onesided._util.arrays import Floats
from bayes_onesided.estimation.ledger import Ledger
from bayes_onesided.questions.population.record import Population
from bayes_onesided.questions.referrals import (
    ReferralLedger,
    Underwriters,
    with_actions,
)

COUNT, OUTCOME, PAYOFF = range(3)  # the first quantities of a ledger of policies


@dataclass(frozen=True, eq=False, kw_only=True)
class PopulationLedger(ReferralLedger):
    """A ledger of the book, together with the same ledger for the `new` applicants.

    `ratio` is the density ratio, which weights the book's rows to stand for those applicants.
    """

    new: Ledger
    population: Population
    ratio: Floats


def map_ledgers(ledger: Ledger, change: Callable[[Ledger], Ledger]) -> Ledger:
    """Apply `change` to a ledger, and to that of the new applicants if it has one."""
    changed = change(ledger)
    if isinstance(changed, PopulationLedger):
        return replace(changed, new=change(changed.new))
    return changed


def population_of(ledger: Ledger) -> Population | None:
    return ledger.population if isinstance(ledger, PopulationLedger) else None


def underwriters_of(ledger: Ledger) -> Underwriters | None:
    return ledger.underwriters if isinstance(ledger, ReferralLedger) else None


def with_policies(ledger: Ledger, change: Callable[[Floats], Floats]) -> Ledger:
    """Return a ledger of other policies, given a function of (policy, action, side, row)."""
    return map_ledgers(ledger, partial(with_actions, change=change))
