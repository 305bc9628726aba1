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
from bayes_onesided.evaluation import inputs
from bayes_onesided.evaluation.population import reading
from bayes_onesided.evaluation.population.record import Population, read_population
from bayes_onesided.evaluation.population.totals import Carried
from bayes_onesided.evaluation.referrals import APPROVE, COST, REFER, Choices, Underwriters
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.influence.ledger import UNBOUNDED

type Each = Sequence[Floats]  # an array for the book and, if there is one, for the population


class Groups(NamedTuple):
    """Each table's `codes`, and the weights by which the book stands for any population."""

    codes: Sequence[Ints]
    labels: list[Any]
    ratio: Floats | None = None


@dataclass(frozen=True, eq=False)
class Arguments:
    """Reads the arguments of one call, and keeps the `doubts` that come up on the way."""

    book: Table
    influence: InfluenceFunctions | None = None
    population: Population | None = None
    doubts: list[Doubt] = field(default_factory=list)

    @classmethod
    def of(cls, influence: InfluenceFunctions, population: Any = None) -> "Arguments":
        others = read_population(influence, population)
        return cls(influence.spec.table, influence, others, list(others.doubts if others else ()))

    @property
    def tables(self) -> list[Table]:
        return [self.book, self.population.table] if self.population else [self.book]

    def read(self, given: Any, read: Callable[[Any, Table], Floats], what: str = "") -> Each:
        """Read one argument. Give `what` if it may know more of the outcome than the model."""
        if self.population is None:
            return [read(given, self.book)]
        found, doubts = reading.on_both(self.population, given, read, what)
        self.doubts.extend(doubts)
        return found

    def past(self) -> Each:
        """Return the actions that repeat the past decisions."""
        return [inputs.status_quo(table)[None] for table in self.tables]

    def decisions(self, policy: Any, name: str) -> Each:
        """Return (side, row) for a policy that must decide by itself."""
        read = partial(inputs.read_policy, name=name, doubts=self.doubts)
        return self.read(policy, read, f"policy {name!r}")

    def actions(self, policy: Any, name: str) -> Each:
        """Return (action, side, row) for a policy or a `Strategy`."""
        if not isinstance(policy, inputs.Strategy):
            return [decisions[None] for decisions in self.decisions(policy, name)]
        what = f"the refer_cost of {name!r}"
        costs = self.read(policy.refer_cost, partial(inputs.per_row, what=what))
        if costs[-1].min() < 0:
            raise DataError(f"A cost is subtracted, so {what} cannot be negative. Drop its sign.")
        parts = (self.decisions(part, name) for part in (policy.approve, policy.refer))
        found = [
            np.stack([approve, (1 - approve) * refer, (1 - approve) * refer * cost])
            for approve, refer, cost in zip(*parts, costs, strict=True)
        ]
        if self.population and not np.array_equal(*found[-1][REFER]):
            raise DataError(
                f"The referrals of {name!r} depend on the past decision, which the applicants of "
                "population= do not have. State approve= and refer= from their own columns."
            )
        return found

    def against(self, baseline: Any) -> dict[str, Each]:
        """Return the status quo's actions by name, and then those of any baseline."""
        past = {inputs.STATUS_QUO: self.past()}
        if baseline is None or (isinstance(baseline, str) and baseline in past):
            return past
        return past | {inputs.BASELINE: self.actions(baseline, inputs.BASELINE)}

    def payoff(self, payoff: Any, policies: Sequence[Each]) -> Each:
        """Return (term, row). In the book it may be NaN for those whom no policy may approve."""
        reach = reduce(np.maximum, (one for each in policies for one in each[0][:COST]))[None]
        if hasattr(payoff, "_terms"):  # A LoanPayoff works its amounts out from the fit.
            needed = None if self.population else reach
            return [payoff._terms(self.influence, table, needed) for table in self.tables]
        if self.population:
            found: Each = reading.read_payoff(self.population, payoff)
        else:
            found = [inputs.read_payoff(payoff, self.book, decisions=reach)]
        self.doubts.extend(inputs.ambiguous_keys(payoff, self.book))
        return found

    def groups(self, by: Any) -> Groups:
        if self.population:
            old, new, labels, ratio = reading.read_groups(self.population, by)
            found = Groups([old, new], labels, ratio)
        else:
            codes, labels = inputs.read_groups(by, self.book)
            found = Groups([codes], labels)
        self.doubts.extend(inputs.group_doubts(by, self.tables[-1]))
        return found

    def ledger(self, policies: Sequence[Each], payoff: Each, groups: Groups) -> Choices:
        """Return the ledger of the count, the outcome and the payoff of those approved."""
        underwriters, population = None, self.population
        if any(actions[REFER:].any() for each in policies for actions in each):
            if self.influence is None:
                raise DataError("A bo.Strategy that refers needs a fit of bo.OneSidedModel.")
            underwriters = Underwriters.of(self.influence, population.terms if population else None)
        ledgers, size = [], 1 + max(int(codes.max()) for codes in groups.codes)
        for i, table in enumerate(self.tables):
            count, referrals = np.zeros_like(payoff[i]), None
            count[0] = 1.0
            if underwriters:
                none = np.zeros((2, 2, len(table)))
                referrals = np.stack([p[i][REFER:] if len(p[i]) > 1 else none for p in policies])
            ledger = Choices(
                np.stack([each[i][APPROVE] for each in policies]),
                np.stack([count, inputs.outcome_as_payoff(table), np.nan_to_num(payoff[i])]),
                extreme_targets(self.book),
                groups.codes[i],
                size,
                referrals=referrals,
                underwriters=underwriters,
            )
            ledgers.append(ledger)
        if population is None:
            return ledgers[0]
        ratio = population.ratio if groups.ratio is None else groups.ratio
        return Carried(**vars(ledgers[0]), new=ledgers[1], population=population, ratio=ratio)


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
