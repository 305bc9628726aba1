"""What an instalment loan earns, given when it ends."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.followup.fitting import Hazards
from bayes_onesided.followup.hazards import Loans
from bayes_onesided.loans.timing import hazards_of
from bayes_onesided.questions.amounts import read_row_numbers
from bayes_onesided.questions.payoffs import read_payoff
from bayes_onesided.questions.tables import NewTable

_FRACTION = "a fraction from 0 to 1, such as 0.12 for 12%"
_LIMITS = {
    "amount": (0, np.inf, "the sum lent, which cannot be negative"),
    "rate": (0, 1, _FRACTION),
    "term": (1, np.inf, "a number of months"),
    "loss_given_default": (0, 1, _FRACTION),
    "cost": (0, np.inf, "a cost, without its minus sign"),
    "discount": (0, 1, _FRACTION),
}


@dataclass(frozen=True, eq=False)
class LoanPayoff:
    """The profit on an instalment loan, averaged over when it may default or be repaid.

    It needs a fit with `duration=` in months. Each argument is a number or a column.

    Parameters
    ----------
    amount, rate, term
        The sum lent, its yearly rate of interest as a fraction, and the number of equal monthly
        payments. The term must not pass the fit's horizon.
    loss_given_default
        The share of the balance that is lost when a loan defaults.
    cost
        What it costs to make a loan.
    discount
        The yearly rate at which later payments are discounted, such as the cost of funds.

    Examples
    --------
    >>> payoff = bo.LoanPayoff("amount", 0.15, 24, loss_given_default=0.8, discount=0.04)
    >>> payoff.term
    24
    """

    amount: Any
    rate: Any
    term: Any
    _: KW_ONLY
    loss_given_default: Any
    cost: Any = 0
    discount: Any = 0

    def _terms(
        self, influence: InfluenceFunctions | None, table: Table, may_approve: Floats | None
    ) -> Floats:
        """Return what `read_payoff` would, on the book or on another population.

        In the book, `may_approve` holds the decisions that say whose payoff is needed.
        """
        hazards = hazards_of(influence, "A bo.LoanPayoff")
        assert influence is not None
        book, needed = influence.spec.table, np.ones(len(table), dtype=bool)
        if table is book and may_approve is not None:
            needed = book.funnel.booked | may_approve[:, 1].any(axis=0)
        loans = (
            _new_loans(influence, hazards, table)
            if isinstance(table, NewTable)
            else hazards.design.of_book(influence.spec)
        )
        contract = Contract(*(self._read(f.name, table, needed) for f in fields(self)))
        if (longer := needed & (contract.term > loans.horizon)).any():
            term = pd.Series(contract.term, table.frame.index)
            raise DataError(
                f"The payoff's term passes the fit's horizon in {columns.row_count(longer)}, first "
                f"{columns.describe_first_cell(term, longer)}, so later defaults would cost "
                "nothing. Fit again with the term as horizon=, and with durations in months."
            )
        earned = np.empty((2, len(table)))
        for block in hazards.blocks(len(table)):
            paths = hazards.paths(hazards.mode, loans.take(block))
            flows = Contract(*(column[block, None] for column in contract)).profits(
                len(hazards.defaults_to_come)
            )
            for i, (chance, profit) in enumerate(zip((paths.bad, paths.good), flows, strict=True)):
                earned[i, block] = (chance * profit).sum(axis=1) / (chance.sum(axis=1) + 1e-300)
        earned = earned[::-1] if hazards.bad else earned
        if table is book:
            return read_payoff(
                dict(zip(book.levels, earned, strict=True)), book, decisions=may_approve
            )
        return np.stack([earned[0], earned[1] - earned[0]])

    def _read(self, name: str, table: Table, needed: Bools) -> Floats:
        argument, what = getattr(self, name), f"the payoff's {name}"
        values, (low, high, wanted) = (
            read_row_numbers(argument, table, what, gaps=True),
            _LIMITS[name],
        )
        series = pd.Series(
            values, table.frame.index, name=argument if isinstance(argument, str) else name
        )
        remedy = "Give one to every applicant who may be approved."
        columns.refuse_gaps(series, needed & np.isnan(values), remedy, what)
        outside = (values < low) | (values > high)
        if (invalid := outside & needed).any():
            raise DataError(
                f"In {series.name!r} ({what}) there is "
                f"{columns.describe_first_cell(series, invalid)}. Give {wanted}."
            )
        return np.where(outside, np.nan, values)


class Contract(NamedTuple):
    """The arguments of a `LoanPayoff`, as arrays that broadcast against the months."""

    amount: Floats
    rate: Floats
    term: Floats
    loss_given_default: Floats
    cost: Floats
    discount: Floats

    def profits(self, months: int) -> tuple[Floats, Floats]:
        """Return the present profit of a default, and of a full repayment, in each month t.

        With a(k) the present value of k payments of 1, the payment is amount / a(term) and the
        balance after k of them is payment·a(term − k), both at the loan's rate. A default in month
        t follows t − 1 payments and recovers a share of the balance. A repayment follows t.
        """
        t = np.minimum(np.arange(1, months + 1), self.term)
        payment, discount_factor = (
            self.amount / _annuity(self.rate, self.term),
            (1 + self.discount / 12) ** -t,
        )
        paid, balance = _annuity(self.discount, t), _annuity(self.rate, self.term - t)
        balance_before = (balance + 1) / (1 + self.rate / 12)
        on_default = (
            paid
            - discount_factor
            + discount_factor * (1 - self.loss_given_default) * balance_before
        )
        outlay = self.amount + self.cost
        return payment * on_default - outlay, payment * (paid + discount_factor * balance) - outlay


def _annuity(yearly: Floats, payments: Floats) -> Floats:
    """Return the present value of k monthly payments of 1, (1 − (1 + r)⁻ᵏ)/r, at r = yearly/12."""
    monthly = np.maximum(yearly / 12, 1e-14)
    return -np.expm1(-payments * np.log1p(monthly)) / monthly


def _new_loans(influence: InfluenceFunctions, hazards: Hazards, table: NewTable) -> Loans:
    """Return new applicants as loans. A shadow that they lack is copied from the book's rows."""
    horizon, nobody = table.horizon, np.zeros(len(table), dtype=bool)
    features = influence.spec.features(table.completed(table.absent))
    return hazards.design.loans(features, nobody, nobody, horizon)
