"""The user's arguments, read on the book and on any other population, and made into a ledger."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import UNBOUNDED
from bayes_onesided.questions.amounts import read_row_numbers
from bayes_onesided.questions.groups import group_doubts, read_groups
from bayes_onesided.questions.ledgers import PopulationLedger
from bayes_onesided.questions.payoffs import ambiguous_keys, outcome_as_payoff, read_payoff
from bayes_onesided.questions.policies import (
    BASELINE,
    STATUS_QUO,
    Strategy,
    read_policy,
    status_quo,
    unpacked,
)
from bayes_onesided.questions.population.reading import (
    at_population_size,
    read_groups_on_both,
    read_on_both,
    read_payoff_on_both,
)
from bayes_onesided.questions.population.record import Population, read_population
from bayes_onesided.questions.referrals import APPROVE, COST, REFER, ReferralLedger, Underwriters
from bayes_onesided.questions.timing import TimedAmounts

type PerTable = Sequence[Floats]  # an array for the book, and one for any population


class Groups(NamedTuple):
    """The groups of `by=`.

    `codes` numbers each row's group, in the book and then in any population. `ratio` weights the
    book's rows so that each group stands for the same group of that population.
    """

    codes: Sequence[Ints]
    labels: list[Any]
    ratio: Floats | None = None


@dataclass(frozen=True, eq=False)
class Arguments:
    """Reads the arguments of one call, and collects the `doubts` that come up on the way.

    Each argument becomes one array for each of the `tables`: the book, and then any population.
    """

    book: Table
    influence: InfluenceFunctions | None = None
    population: Population | None = None
    doubts: list[Doubt] = field(default_factory=list)

    @classmethod
    def of(cls, influence: InfluenceFunctions, population: Any = None) -> "Arguments":
        other_population = read_population(influence, population)
        return cls(
            influence.spec.table,
            influence,
            other_population,
            list(other_population.doubts if other_population else ()),
        )

    @property
    def tables(self) -> list[Table]:
        return [self.book, self.population.table] if self.population else [self.book]

    def read(self, argument: Any, read: Callable[[Any, Table], Floats], what: str = "") -> PerTable:
        """Read one argument on each table.

        Give `what`, its name in messages, if it may know more of the outcome than the model does.
        """
        if self.population is None:
            return [read(argument, self.book)]
        per_table, doubts = read_on_both(self.population, argument, read, what)
        self.doubts.extend(doubts)
        return per_table

    def status_quo_actions(self) -> PerTable:
        """Return the actions that repeat the past decisions."""
        return [status_quo(table)[None] for table in self.tables]

    def decisions(self, policy: Any, name: str) -> PerTable:
        """Return (side, row) for a policy that must decide by itself."""
        read = partial(read_policy, name=name, doubts=self.doubts)
        return self.read(policy, read, f"policy {name!r}")

    def actions(self, policy: Any, name: str) -> PerTable:
        """Return (action, side, row) for a policy or a `Strategy`."""
        if not isinstance(policy := unpacked(policy), Strategy):
            return [decisions[None] for decisions in self.decisions(policy, name)]
        what = f"the refer_cost of {name!r}"
        costs = self.read(policy.refer_cost, partial(read_row_numbers, what=what))
        if costs[-1].min() < 0:
            raise DataError(f"A cost is subtracted, so {what} cannot be negative. Drop its sign.")
        stages = (self.decisions(stage, name) for stage in (policy.approve, policy.refer))
        actions = [
            np.stack([approve, (1 - approve) * refer, (1 - approve) * refer * cost])
            for approve, refer, cost in zip(*stages, costs, strict=True)
        ]
        if self.population and not np.array_equal(*actions[-1][REFER]):
            raise DataError(
                f"The referrals of {name!r} depend on the past decision, which the applicants of "
                "population= do not have. State approve= and refer= from their own columns."
            )
        return actions

    def baseline_actions(self, baseline: Any) -> dict[str, PerTable]:
        """Return the status quo's actions by name, and then those of any baseline."""
        past = {STATUS_QUO: self.status_quo_actions()}
        if baseline is None or (isinstance(baseline, str) and baseline in past):
            return past
        return past | {BASELINE: self.actions(baseline, BASELINE)}

    def payoff(self, payoff: Any, policies: Sequence[PerTable]) -> PerTable:
        """Return the payoff as (term, row). In the book it may be NaN where no policy approves."""
        may_approve = reduce(
            np.maximum, (action for policy in policies for action in policy[0][:COST])
        )[None]
        if hasattr(payoff, "_amounts"):  # A LoanPayoff works its amounts out from the fit.
            timed: TimedAmounts = payoff._amounts(self.influence, self.tables, may_approve)
            if self.population:
                timed[:] = at_population_size(self.population, *timed)
            return timed
        amounts: PerTable = (
            read_payoff_on_both(self.population, payoff)
            if self.population
            else [read_payoff(payoff, self.book, decisions=may_approve)]
        )
        self.doubts.extend(ambiguous_keys(payoff, self.book))
        return at_population_size(self.population, *amounts) if self.population else amounts

    def groups(self, by: Any) -> Groups:
        if self.population:
            book_codes, new_codes, labels, ratio = read_groups_on_both(self.population, by)
            groups = Groups([book_codes, new_codes], labels, ratio)
        else:
            codes, labels = read_groups(by, self.book)
            groups = Groups([codes], labels)
        self.doubts.extend(group_doubts(by, self.tables[-1]))
        return groups

    def ledger(
        self, policies: Sequence[PerTable], payoff: PerTable, groups: Groups
    ) -> ReferralLedger:
        """Return the ledger of the count, the outcome and the payoff of those approved."""
        underwriters, population = None, self.population
        if any(actions[REFER:].any() for policy in policies for actions in policy):
            if self.influence is None:
                raise DataError("A bo.Strategy that refers needs a fit of bo.OneSidedModel.")
            underwriters = Underwriters.of(self.influence, population.terms if population else None)
        ledgers, group_count = [], 1 + max(int(codes.max()) for codes in groups.codes)
        for i, table in enumerate(self.tables):
            count, referrals = np.zeros_like(payoff[i]), None
            count[0] = 1.0
            if underwriters:
                no_referrals = np.zeros((2, 2, len(table)))
                referrals = np.stack(
                    [p[i][REFER:] if len(p[i]) > 1 else no_referrals for p in policies]
                )
            ledger = ReferralLedger(
                np.stack([policy[i][APPROVE] for policy in policies]),
                np.stack([count, outcome_as_payoff(table), np.nan_to_num(payoff[i])]),
                extreme_targets(self.book),
                groups.codes[i],
                group_count,
                referrals=referrals,
                underwriters=underwriters,
                timing=payoff.doubt if isinstance(payoff, TimedAmounts) else None,
            )
            ledgers.append(ledger)
        if population is None:
            return ledgers[0]
        ratio = population.ratio if groups.ratio is None else groups.ratio
        return PopulationLedger(
            **vars(ledgers[0]), new=ledgers[1], population=population, ratio=ratio
        )


def extreme_targets(table: Table, outcome_range: tuple[float, float] | None = None) -> Floats:
    """Return the targets at each outcome that could be the worst or the best."""
    if table.levels:
        return np.eye(len(table.levels))[:, 1:]
    low, high = np.nanmin(table.outcome), np.nanmax(table.outcome)
    if outcome_range is None:
        is_rate = (low, high) == (0, 1) and not np.nansum(table.outcome % 1)
        outcome_range = (0, 1) if is_rate else (-UNBOUNDED, UNBOUNDED)
    if not outcome_range[0] <= low <= high <= outcome_range[1]:
        raise DataError(
            f"Column {table.roles.outcome!r} runs from {low:g} to {high:g}, beyond "
            f"outcome_range={outcome_range!r}. Give the least and greatest possible outcomes."
        )
    return np.clip(outcome_range, -UNBOUNDED, UNBOUNDED)[:, None]
