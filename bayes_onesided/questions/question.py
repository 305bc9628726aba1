"""Policies, a payoff and groups, read into the ledger whose totals answer them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import SAMPLE_DIMS
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.ledger import Ledger
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.questions.arguments import Arguments, PerTable
from bayes_onesided.questions.groups import group_name
from bayes_onesided.questions.ledgers import PopulationLedger, map_ledgers
from bayes_onesided.questions.payoffs import outcome_as_payoff
from bayes_onesided.questions.policies import BASELINE, STATUS_QUO
from bayes_onesided.questions.policy_words import StatedWords, stated_words
from bayes_onesided.questions.referrals import COST

_MAX_DECISIONS = 100_000_000
FREE_REFERRALS = Doubt(
    "The status quo is charged nothing for its own referrals, so a gain over it is too low by what "
    "they cost. Pass the strategy in force, with its refer_cost, as baseline=.",
    mild=True,
)


@dataclass(frozen=True, eq=False)
class Question:
    """Policies, a payoff and groups, read and checked against a table.

    The ledger's quantities are the `COUNT`, the `OUTCOME` and the `PAYOFF` of those approved.
    For another population it is a `PopulationLedger`, whose totals are for that population.
    The status quo comes first, and gains are over the policy at `baseline_position`.
    """

    names: list[str]
    ledger: Ledger
    by: Hashable | None = None
    groups: list[Any] = field(default_factory=list)
    baseline_position: int = 0
    descriptions: dict[str, StatedWords] = field(
        default_factory=dict
    )  # each policy's own description
    all_have_payoff: bool = True  # whether those whom no policy approves have a payoff too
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
        named, base = _named_policies(policies, baseline)
        if len(named) * (rows := sum(map(len, arguments.tables))) > _MAX_DECISIONS:
            raise DataError(
                f"{len(named):,} policies on {rows:,} rows pass the limit of "
                f"{_MAX_DECISIONS:,} decisions. Evaluate them in several calls; the draws stay "
                "paired."
            )
        past = arguments.status_quo_actions()
        by_name = {STATUS_QUO: past} | {
            name: arguments.actions(p, name) for name, p in named.items()
        }
        if not all(map(np.array_equal, by_name[STATUS_QUO], past)):
            raise DataError(
                f"The name {STATUS_QUO!r} is kept for past decisions. Rename that policy."
            )
        if base == STATUS_QUO and any(actions[0][COST:].any() for actions in by_name.values()):
            arguments.doubts.append(FREE_REFERRALS)
        amounts = arguments.payoff(payoff, list(by_name.values()))
        return replace(
            cls._from_actions(arguments, by_name, amounts, by),
            baseline_position=list(by_name).index(base),
            descriptions={name: stated_words(policy) for name, policy in named.items()},
            all_have_payoff=not np.isnan(amounts[0]).any(),
        )

    @classmethod
    def mean(cls, source: Table | Arguments, by: Any = None) -> "Question":
        """Ask for the mean outcome, which is the value of approving everyone."""
        arguments = source if isinstance(source, Arguments) else Arguments(source)
        policies = {STATUS_QUO: arguments.status_quo_actions(), "all": arguments.actions(1, "all")}
        question = cls._from_actions(
            arguments, policies, list(map(outcome_as_payoff, arguments.tables)), by
        )
        return replace(
            question,
            ledger=map_ledgers(question.ledger, lambda ledger: replace(ledger, loans=False)),
        )

    @classmethod
    def _from_actions(
        cls, arguments: Arguments, actions: dict[str, PerTable], payoff: PerTable, by: Any
    ) -> "Question":
        groups, name = arguments.groups(by), group_name(by, arguments.tables[-1])
        ledger = arguments.ledger(list(actions.values()), payoff, groups)
        return cls(list(actions), ledger, name, groups.labels, doubts=tuple(arguments.doubts))

    @property
    def baseline(self) -> str:
        return self.names[self.baseline_position]

    def ungrouped(self) -> "Question":
        """Return the same question of all applicants together."""
        ledger = map_ledgers(self.ledger, lambda old: replace(old, group=0 * old.group, groups=1))
        if isinstance(ledger, PopulationLedger):
            ledger = replace(ledger, ratio=ledger.population.ratio)
        return replace(self, ledger=ledger, by=None, groups=[])

    def labelled(self, values: Floats, posterior: Posterior | None = None) -> xr.DataArray:
        """Label (draw, group, policy), or (group, policy) if there is no posterior."""
        array = xr.DataArray(
            values if posterior is None else posterior.by_chain(values),
            dims=(*(() if posterior is None else SAMPLE_DIMS), "group", "policy"),
            coords={"policy": self.names},
        ).transpose(..., "policy", "group")
        return array.squeeze("group") if self.by is None else array.assign_coords(group=self.groups)


def _named_policies(policies: Any, baseline: Any) -> tuple[dict[str, Any], str]:
    """Return the policies by name, any new baseline first, and the baseline's name."""
    if not isinstance(policies, Mapping):
        policies = {policies if isinstance(policies, str) else "policy": policies}
    named = {str(name): policy for name, policy in policies.items()}
    if len(named) < len(policies):
        raise DataError(f"Two of the policies {list(policies)!r} have the same name. Rename one.")
    if baseline is None or (isinstance(baseline, str) and baseline in (STATUS_QUO, *named)):
        return named, STATUS_QUO if baseline is None else baseline
    if matches := [name for name, policy in named.items() if policy is baseline]:
        return named, matches[0]
    if BASELINE in named:
        raise DataError(
            f"With baseline=, the name {BASELINE!r} is kept for that policy. Rename the other, or "
            f"pass baseline={BASELINE!r} to measure gains against it."
        )
    return {BASELINE: baseline} | named, BASELINE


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
