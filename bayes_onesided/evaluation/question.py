"""Policies and a payoff, through a posterior, to labelled draws of their values."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import SAMPLE
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.arguments import Arguments, Each
from bayes_onesided.evaluation.inputs import (
    BASELINE,
    STATUS_QUO,
    group_name,
    outcome_as_payoff,
)
from bayes_onesided.evaluation.policy_words import own_words
from bayes_onesided.evaluation.population.totals import COUNT as COUNT
from bayes_onesided.evaluation.population.totals import OUTCOME as OUTCOME
from bayes_onesided.evaluation.population.totals import PAYOFF as PAYOFF
from bayes_onesided.evaluation.population.totals import Carried, each, totals_of
from bayes_onesided.evaluation.referrals import COST
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.influence.ledger import Ledger, Totals
from bayes_onesided.influence.pseudo_outcomes import PseudoOutcome

_MOST_CELLS = 100_000_000
_FREE_REFERRALS = Doubt(
    "The status quo is charged nothing for its own referrals, so a gain over it is too low by what "
    "they cost. Pass the strategy in force, with its refer_cost, as baseline=.",
    mild=True,
)


@dataclass(frozen=True, eq=False)
class Question:
    """Policies, a payoff and groups, read and checked against a table.

    The ledger's quantities are the `COUNT`, the `OUTCOME` and the `PAYOFF` of those approved.
    For another population it is `Carried`, and `draw_totals` then answers for that population.
    The status quo comes first, and gains are over the policy at position `base`.
    """

    names: list[str]
    ledger: Ledger
    by: Hashable | None = None
    groups: list[Any] = field(default_factory=list)
    base: int = 0
    texts: dict[str, str] = field(default_factory=dict)  # what each policy says of itself
    priced: bool = True  # whether those whom no policy approves have a payoff too
    doubts: tuple[Doubt, ...] = ()  # about the arguments

    @classmethod
    def ask(cls, table: Table, policies: Any, payoff: Any, by: Any = None) -> "Question":
        """Read policies that refer nobody, which needs no fit."""
        return cls.read(Arguments(table), policies, payoff, by)

    @classmethod
    def read(
        cls, arguments: Arguments, policies: Any, payoff: Any, by: Any = None, baseline: Any = None
    ) -> "Question":
        """Read the user's arguments."""
        given, base = _named(policies, baseline)
        if len(given) * (rows := sum(map(len, arguments.tables))) > _MOST_CELLS:
            raise DataError(
                f"{len(given):,} policies on {rows:,} rows pass the limit of "
                f"{_MOST_CELLS:,} decisions. Evaluate them in several calls; the draws stay paired."
            )
        past = arguments.past()
        read = {STATUS_QUO: past} | {name: arguments.actions(p, name) for name, p in given.items()}
        if not all(map(np.array_equal, read[STATUS_QUO], past)):
            raise DataError(
                f"The name {STATUS_QUO!r} is kept for past decisions. Rename that policy."
            )
        if base == STATUS_QUO and any(actions[0][COST:].any() for actions in read.values()):
            arguments.doubts.append(_FREE_REFERRALS)
        amounts = arguments.payoff(payoff, list(read.values()))
        return replace(
            cls._of(arguments, read, amounts, by),
            base=list(read).index(base),
            texts={name: own_words(policy) for name, policy in given.items()},
            priced=not np.isnan(amounts[0]).any(),
        )

    @classmethod
    def mean(cls, source: Table | Arguments, by: Any = None) -> "Question":
        """Ask for the mean outcome, which is the value of approving everyone."""
        arguments = source if isinstance(source, Arguments) else Arguments(source)
        policies = {STATUS_QUO: arguments.past(), "all": arguments.actions(1, "all")}
        asked = cls._of(arguments, policies, list(map(outcome_as_payoff, arguments.tables)), by)
        return replace(asked, ledger=each(asked.ledger, lambda one: replace(one, loans=False)))

    @classmethod
    def _of(cls, arguments: Arguments, read: dict[str, Each], payoff: Each, by: Any) -> "Question":
        groups, name = arguments.groups(by), group_name(by, arguments.tables[-1])
        ledger = arguments.ledger(list(read.values()), payoff, groups)
        return cls(list(read), ledger, name, groups.labels, doubts=tuple(arguments.doubts))

    @property
    def baseline(self) -> str:
        return self.names[self.base]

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


def _named(policies: Any, baseline: Any) -> tuple[dict[str, Any], str]:
    """Return the policies by name, any new baseline first, and the baseline's name."""
    if not isinstance(policies, Mapping):
        policies = {policies if isinstance(policies, str) else "policy": policies}
    named = {str(name): policy for name, policy in policies.items()}
    if len(named) < len(policies):
        raise DataError(f"Two of the policies {list(policies)!r} have the same name. Rename one.")
    if baseline is None or (isinstance(baseline, str) and baseline in (STATUS_QUO, *named)):
        return named, STATUS_QUO if baseline is None else baseline
    if same := [name for name, policy in named.items() if policy is baseline]:
        return named, same[0]
    if BASELINE in named:
        raise DataError(
            f"With baseline=, the name {BASELINE!r} is kept for that policy. Rename the other, or "
            f"pass baseline={BASELINE!r} to measure gains against it."
        )
    return {BASELINE: baseline} | named, BASELINE


def versus(baseline: str) -> str:
    """Return what a sentence calls the policy that gains are measured against."""
    return f"the {baseline}" if baseline in (STATUS_QUO, BASELINE) else f"“{baseline}”"


def read_question(
    arguments: Arguments, policies: Any, payoff: Any, baseline: Any = None
) -> Question | None:
    """Read the user's policies and payoff. None stands for the mean outcome."""
    if policies is not None:
        return Question.read(arguments, policies, payoff, baseline=baseline)
    if payoff is not None or baseline is not None:
        raise DataError(
            "A payoff needs policies to value, and so does a baseline, such as "
            "policies={'everyone': 1}."
        )
    return None


def draw_totals(influence: InfluenceFunctions, ledger: Ledger, estimator: str) -> Totals:
    """Return the ledger's totals in each draw, not yet `held` within their range."""
    pseudo, label = influence.pseudo_outcome(estimator), influence.posterior.bar("Evaluating")
    if influence.model.link.kind == "log":
        ledger = each(ledger, lambda one: replace(one, extremes=one.extremes.clip(0)))
    return totals_of(pseudo, ledger, label)


def point_values(pseudo: PseudoOutcome, question: Question) -> Floats:
    """Return each policy's value under a pseudo-outcome of one draw."""
    return per_applicant(totals_of(pseudo, question.ledger).held())[0, 0]


def approval_rates(totals: Totals) -> Floats:
    """Return the share of applicants who get an offer, as (draw, group, policy)."""
    return (totals.kept_offers + totals.added_offers)[..., 0] / totals.weight[..., None]


def per_applicant(totals: Totals, quantity: int = PAYOFF) -> Floats:
    """Return a quantity's total for each applicant, as (draw, group, policy)."""
    return (totals.kept + totals.added)[..., quantity] / totals.weight[..., None]
