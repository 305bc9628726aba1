"""Reading a policy into each row's chance of approval, had it been approved and rejected."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.questions.amounts import read_row_numbers
from bayes_onesided.questions.export import APPROVED, REFERRED, REJECTED, export, sql_condition
from bayes_onesided.questions.functions import call_policy
from bayes_onesided.questions.rule import Rule
from bayes_onesided.questions.scores import ScoreRange
from bayes_onesided.questions.sides import both_sides
from bayes_onesided.questions.tables import NewTable

STATUS_QUO, BASELINE = "status quo", "baseline"


@dataclass(frozen=True, kw_only=True, eq=False)
class Strategy:
    """A policy with a third action, which is to refer an applicant to the underwriters.

    A referred applicant who was judged gets the verdict that was given. For one whom a rule
    decided, the verdict and the loan's outcome are estimated from like applicants who were judged.

    Parameters
    ----------
    approve
        A policy, as in `Fit.evaluate`, for whom to approve at once.
    refer
        A policy for whom to refer, among the others. The rest are rejected.
    refer_cost
        What each referral costs, whatever its verdict, in the payoff's units. It is a number, a
        column name or an array.

    Examples
    --------
    >>> wider = bo.Strategy(
    ...     approve=bo.Rule("bureau_score >= 720"),
    ...     refer=bo.Rule("bureau_score >= 600"),
    ...     refer_cost=0.01,
    ... )
    >>> "referral_rate" in fit.evaluate({"wider": wider}, payoff={1: 0.2, 0: -1.0}).summary()
    True
    """

    approve: Any = False
    refer: Any = False
    refer_cost: Any = 0

    def to_sql(self, dialect: str | None = None) -> str:
        """Return a `CASE` expression that gives `'approve'`, `'refer'` or `'reject'`.

        `approve` and `refer` must each be a `bo.Rule`, a yes/no column's name, a learned tree, a
        cut-off, True or False.

        Parameters
        ----------
        dialect
            As in `Rule.to_sql`.

        Returns
        -------
        str

        Examples
        --------
        >>> band = bo.Strategy(approve=bo.Rule("score >= 720"), refer=bo.Rule("score >= 600"))
        >>> "'refer'" in band.to_sql("postgres")
        True
        """
        return export(self, dialect)

    def _sql_decision(self, writer: Any) -> Any:
        stages = {"approve=": self.approve, "refer=": self.refer}
        for part, policy in stages.items():
            _require_yes_or_no(unpacked(policy), f"the {part} of a strategy")
        approve, refer = (sql_condition(policy, writer, part) for part, policy in stages.items())
        return writer.choose(approve, APPROVED, writer.choose(refer, REFERRED, REJECTED))


def unpacked(policy: Any) -> Any:
    """Return the plain policy or the `Strategy` behind a chosen cut-off, and any other as it is."""
    return policy._as_policy() if hasattr(policy, "_as_policy") else policy


def read_policy(
    policy: Any, table: Table, name: Hashable, doubts: list[Doubt] | None = None
) -> Floats:
    """Return (side, row): each row's chance of approval had it been approved, and rejected."""
    decisions = stated_policy(policy, table, name, doubts)
    if isinstance(table, NewTable):
        return decisions
    return both_sides(decisions, table, f"policy {name!r}", as_given=callable(policy))


def stated_policy(
    policy: Any, table: Table, name: Hashable, doubts: list[Doubt] | None = None
) -> Floats:
    """Return (side, row) as `read_policy` does, but only each row's actual side is sure."""
    what, approval = f"policy {name!r}", table.roles.approved
    _require_yes_or_no(policy := unpacked(policy), what)
    if isinstance(policy, ScoreRange):
        policy = policy.on(table)
    if isinstance(policy, Rule) and policy._reads(table.roles.outcome):
        raise DataError(
            f"Column {table.roles.outcome!r} is the outcome, which nobody knows when they decide, "
            f"so it cannot be used by {what}."
        )
    if isinstance(policy, str) and policy not in table.frame.columns and {*"<=>"} & {*policy}:
        raise DataError(
            f"The table has no column {policy!r}. For a condition, write bo.Rule({policy!r})."
        )
    column_name = policy if isinstance(policy, str) else getattr(policy, "name", None)
    if approval is not None and column_name == approval and not callable(policy):
        past_decisions = table.frame.get(approval)
        if isinstance(policy, str) or (
            past_decisions is not None and table.column(policy, what).equals(past_decisions)
        ):
            return status_quo(table)
    if callable(policy):
        read = partial(read_row_numbers, table=table, what=what)
        sides = call_policy(policy, table, what, read, [] if doubts is None else doubts)
    else:
        sides = [read_row_numbers(policy, table, what)]
    decisions = np.stack(sides[:1] if np.array_equal(sides[0], sides[-1]) else sides)
    if (outside := ((decisions < 0) | (decisions > 1)).any(axis=0)).any():
        worst = pd.Series(decisions[np.abs(decisions - 0.5).argmax(axis=0), range(len(table))])
        raise DataError(
            f"The values of {what} must be booleans or probabilities in [0, 1], but "
            f"{outside.sum():,} are not, first "
            f"{columns.describe_first_cell(worst.set_axis(table.frame.index), outside)}. "
            "If it is a score, compare it with a cut-off."
        )
    return np.broadcast_to(decisions, (2, len(table)))


def _require_yes_or_no(policy: Any, what: str) -> None:
    if isinstance(policy, Strategy):
        raise DataError(
            f"A bo.Strategy cannot be {what}, which must say yes or no by itself. Give a bo.Rule, "
            "a column, a Series, an array or a function of the table."
        )


def status_quo(table: Table) -> Floats:
    """Return the decisions that repeat the past."""
    return np.repeat([[1.0], [0.0]], len(table), axis=1)
