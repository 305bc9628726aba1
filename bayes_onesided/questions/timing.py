"""The doubt about a payoff whose amounts depend on when loans end."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints


class TimingDoubt(NamedTuple):
    """How the payoffs of a sample of `rows` move with the follow-up's coefficients.

    `gradient` is (coefficient, row), taken at the `centre`. `weight` is (side, row): how many of
    the book's past approvals, and of its past rejections, each row stands for.
    """

    rows: Ints
    weight: Floats
    centre: Floats
    gradient: Floats

    def totals(self, coef: Floats, decisions: Floats, group: Ints, groups: int) -> Floats:
        """Return Σ weight·decision·gradient·(coef − centre), as (side, draw, group, policy).

        `coef` is (draw, coefficient), and `decisions` is (policy, side, row) on the whole table.
        """
        loans = (decisions[..., self.rows] * self.weight).swapaxes(0, 1)
        totals, group = np.zeros((2, len(coef), groups, len(decisions))), group[self.rows]
        for label in np.unique(group):
            members = slice(None) if groups == 1 else group == label
            summed = self.gradient[:, members] @ loans[..., members].swapaxes(1, 2)
            totals[:, :, label] = (coef - self.centre) @ summed
        return totals


class TimedAmounts(list[Floats]):
    """A payoff's amounts on each table, with the `doubt` about those of the last."""

    def __init__(self, amounts: Iterable[Floats], doubt: TimingDoubt) -> None:
        super().__init__(amounts)
        self.doubt = doubt
