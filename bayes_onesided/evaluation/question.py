"""Policies and a payoff, through a posterior, to labelled draws of their values."""

from collections.abc import Hashable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.display import SAMPLE
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.inputs import (
    group_name,
    outcome_as_payoff,
    read_groups,
    read_payoff,
    read_policies,
)
from bayes_onesided.evaluation.policy_text import policy_text
from bayes_onesided.evaluation.population import reading
from bayes_onesided.evaluation.population.record import Population
from bayes_onesided.evaluation.population.table import book_of
from bayes_onesided.evaluation.population.totals import Carried, each, totals_of
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.ledger import UNBOUNDED, Ledger, Totals
from bayes_onesided.influence.scorers import Scorer

COUNT, OUTCOME, PAYOFF = range(3)
_MOST_CELLS = 100_000_000


@dataclass(frozen=True, eq=False)
class Question:
    """Policies, a payoff and groups, read and checked against a table.

    The ledger's quantities are the `COUNT`, the `OUTCOME` and the `PAYOFF` of those approved.
    For another population it is `Carried`, and `draw_totals` then answers for that population.
    """

    names: list[str]
    ledger: Ledger
    by: Hashable | None = None
    groups: list[Any] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)  # what each policy says of itself
    priced: bool = True  # whether those whom no policy approves have a payoff too

    @classmethod
    def ask(
        cls,
        table: Table,
        policies: Any,
        payoff: Any,
        by: Any = None,
        population: Population | None = None,
    ) -> "Question":
        """Read the user's arguments."""
        rows = len(table) + (len(population.table) if population else 0)
        if isinstance(policies, Mapping) and len(policies) * rows > _MOST_CELLS:
            raise DataError(
                f"{len(policies):,} policies on {rows:,} rows pass the limit of "
                f"{_MOST_CELLS:,} decisions. Evaluate them in several calls; the draws stay paired."
            )
        if population:
            decisions = reading.read_policies(population, policies)
            asked = cls.among(population, decisions, reading.read_payoff(population, payoff), by)
        else:
            read = read_policies(policies, table)
            amounts = read_payoff(payoff, table, decisions=np.stack(list(read.values())))
            asked = replace(cls.of(table, read, amounts, by), priced=not np.isnan(amounts).any())
        given = policies if isinstance(policies, Mapping) else {asked.names[-1]: policies}
        return replace(asked, texts={str(name): policy_text(p) for name, p in given.items()})

    @classmethod
    def mean(cls, table: Table, by: Any = None, population: Population | None = None) -> "Question":
        """Ask for the mean outcome, which is the value of approving everyone."""
        if population:
            payoff = outcome_as_payoff(table), outcome_as_payoff(population.table)
            asked = cls.among(population, reading.read_policies(population, {"all": 1}), payoff, by)
        else:
            asked = cls.of(table, read_policies({"all": 1}, table), outcome_as_payoff(table), by)
        return replace(asked, ledger=each(asked.ledger, lambda one: replace(one, loans=False)))

    @classmethod
    def of(cls, table: Table, decisions: dict[str, Floats], payoff: Floats, by: Any) -> "Question":
        group, labels = read_groups(by, table)
        ledger = make_ledger(table, np.stack(list(decisions.values())), payoff, group)
        return cls(list(decisions), ledger, group_name(by, table), labels)

    @classmethod
    def among(
        cls,
        population: Population,
        decisions: dict[str, reading.Both],
        payoff: reading.Both,
        by: Any,
    ) -> "Question":
        old, new, labels, weight = reading.read_groups(population, by)
        book, others = (np.stack(side) for side in zip(*decisions.values(), strict=True))
        ledger = carried_ledger(population, (book, others), payoff, (old, new), weight)
        return cls(list(decisions), ledger, group_name(by, population.table), labels)

    def ungrouped(self) -> "Question":
        """Return the same question of all applicants together."""
        ledger = each(self.ledger, lambda one: replace(one, group=0 * one.group, groups=1))
        if isinstance(ledger, Carried):
            ledger = replace(ledger, ratio=ledger.population.ratio)
        return replace(self, ledger=ledger, by=None, groups=[])

    def labelled(self, values: Floats, posterior: Posterior | None = None) -> xr.DataArray:
        """Label (draw, group, policy), or (group, policy) if there is no posterior."""
        array = xr.DataArray(
            values if posterior is None else posterior.by_chain(values),
            dims=(*(() if posterior is None else SAMPLE), "group", "policy"),
            coords={"policy": self.names},
        ).transpose(..., "policy", "group")
        return array.squeeze("group") if self.by is None else array.assign_coords(group=self.groups)


def make_ledger(table: Table, decisions: Floats, payoff: Floats, group: Ints) -> Ledger:
    """Return the ledger of counts, outcomes and payoffs."""
    count = np.zeros_like(payoff)
    count[0] = 1.0
    amounts = np.stack([count, outcome_as_payoff(table), np.nan_to_num(payoff)])
    return Ledger(decisions, amounts, extreme_targets(book_of(table)), group, int(group.max()) + 1)


def carried_ledger(
    population: Population,
    decisions: reading.Both,
    payoff: reading.Both,
    group: tuple[Ints, Ints],
    weight: Floats,
) -> Carried:
    """Return `make_ledger` for the book, with its twin for the population."""
    tables, groups = (population.table.book, population.table), int(max(map(np.max, group))) + 1
    book, new = (
        replace(make_ledger(*parts), groups=groups)
        for parts in zip(tables, decisions, payoff, group, strict=True)
    )
    return Carried(**vars(book), new=new, population=population, ratio=weight)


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


def read_question(table: Table, policies: Any, payoff: Any) -> Question | None:
    """Read the user's policies and payoff. None stands for the mean outcome."""
    if policies is not None:
        return Question.ask(table, policies, payoff)
    if payoff is not None:
        raise DataError("A payoff needs policies to value, such as policies={'everyone': 1}.")
    return None


def draw_totals(
    influence: Influence, ledger: Ledger, estimator: str, executor: Executor | None = None
) -> Totals:
    """Return the ledger's totals in each draw, not yet `held` within their range."""
    scorer, label = influence.scorer(estimator, executor), influence.posterior.bar("Evaluating")
    if influence.model.link.kind == "log":
        ledger = each(ledger, lambda one: replace(one, extremes=one.extremes.clip(0)))
    return totals_of(scorer, ledger, executor, label)


def point_values(scorer: Scorer, question: Question) -> Floats:
    """Return each policy's value under a scorer of one draw."""
    return per_applicant(totals_of(scorer, question.ledger).held())[0, 0]


def approval_rates(totals: Totals) -> Floats:
    """Return the share of applicants who get an offer, as (draw, group, policy)."""
    return (totals.kept_offers + totals.added_offers)[..., 0] / totals.weight[..., None]


def per_applicant(totals: Totals, quantity: int = PAYOFF) -> Floats:
    """Return a quantity's total for each applicant, as (draw, group, policy)."""
    return (totals.kept + totals.added)[..., quantity] / totals.weight[..., None]
