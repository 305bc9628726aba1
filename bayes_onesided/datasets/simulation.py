"""A one-sided table whose hidden outcomes are known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.display import Displayed
from bayes_onesided.data.outcome import read_full_outcome
from bayes_onesided.data.roles import Roles
from bayes_onesided.data.table import Table, read_table
from bayes_onesided.errors import DataError
from bayes_onesided.questions.amounts import read_row_numbers
from bayes_onesided.questions.payoffs import outcome_as_payoff, read_payoff
from bayes_onesided.questions.policies import stated_policy

# This column of a book's population says whom the underwriter would approve.
IF_REFERRED = "approved_if_referred"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Simulation(Displayed):
    """A table in which the outcomes of the rejected are hidden, and the truth behind it.

    Attributes
    ----------
    data
        The table as a lender would have it.
    roles
        Its columns' roles, for `bo.OneSidedModel(simulation.data, **simulation.roles)`.
    outcomes
        Every row's outcome, the hidden ones too.
    selection
        The true γ.
    policies
        The policies that go with a named scenario or a book.
    """

    data: pd.DataFrame
    roles: Mapping[str, Any]
    outcomes: pd.Series
    selection: float
    policies: Mapping[str, Callable[[pd.DataFrame], Any]] = field(default_factory=dict)
    _population: Callable[[], pd.DataFrame] | None = None

    def true_value(self, policy: Any = 1, *, payoff: Any = None) -> float:
        """Return a policy's true value per applicant; by default, the true mean outcome.

        For a named scenario or a book this is over the population, so the policy and payoff must
        be constants, column names or functions. After `hide_outcomes` it is over the table itself.

        Parameters
        ----------
        policy
            Whom to approve. The name of the approval column gives the status quo. A book also
            knows whom its underwriter would approve, and so the value of a `bo.Strategy`.
        payoff
            The gain from approving, as in `Fit.evaluate`. An offer that would not be taken up
            earns nothing. Without a payoff the outcome is its own, taken up or not.

        Returns
        -------
        float
            The mean over all applicants, those whom the policy rejects too.

        Examples
        --------
        >>> import bayes_onesided as bo
        >>> book = bo.datasets.simulate_book("zones", 1000, random_seed=0)
        >>> round(book.true_value(), 1)
        0.8
        """
        table, targets = self._truth
        payoff_terms = outcome_as_payoff(table) if payoff is None else read_payoff(payoff, table)

        def approvals_of(rule: Any) -> np.ndarray:
            if_approved, if_rejected = stated_policy(rule, table, "to be valued")
            return np.where(table.approved, if_approved, if_rejected)

        decisions, cost = approvals_of(getattr(policy, "approve", policy)), np.zeros(1)
        if hasattr(policy, "refer"):
            if IF_REFERRED not in table.frame:
                raise DataError("Only simulate_book knows what becomes of a Strategy's referrals.")
            referred = (1 - decisions) * approvals_of(policy.refer)
            decisions = decisions + referred * table.frame[IF_REFERRED].to_numpy()
            cost = referred * read_row_numbers(policy.refer_cost, table, "refer_cost")
        if payoff is not None and "booked" in self.roles:
            decisions = decisions * table.frame[self.roles["booked"]].to_numpy()
        return float(
            np.mean(decisions * (payoff_terms[0] + (payoff_terms[1:] * targets).sum(axis=0)) - cost)
        )

    @cached_property
    def _truth(self) -> tuple[Table, np.ndarray]:
        """The table with its true approvals, and everybody's outcome as (1, row)."""
        roles = Roles(self.roles["outcome"], self.roles["approved"], event=self.roles.get("event"))
        frame = self.data.copy() if self._population is None else self._population()
        if self._population is None:
            frame[roles.outcome] = self.outcomes.array
        table = read_table(frame, roles, None, detect_event=True)
        return table, read_full_outcome(frame[roles.outcome], roles.event)[None]

    def _display(self) -> tuple[str, dict[str, str]]:
        approved = self.data[self.roles["approved"]]
        return "Simulation, with a simulated officer", {
            "rows": f"{len(approved):,} applicants, {approved.sum():,} approved",
            **{role: str(value) for role, value in self.roles.items()},
            "true γ": f"{self.selection:.3g}",
        }
