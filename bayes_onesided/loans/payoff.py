"""What an instalment loan earns, given when it ends."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided._util.checks import require_positive
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.followup.fitting import Hazards
from bayes_onesided.followup.hazards import Loans
from bayes_onesided.loans.cash_flows import CashFlows, Contract
from bayes_onesided.loans.timing import hazards_of
from bayes_onesided.questions.amounts import read_row_numbers
from bayes_onesided.questions.payoffs import read_payoff
from bayes_onesided.questions.tables import NewTable
from bayes_onesided.questions.timing import TimedAmounts, TimingDoubt
from bayes_onesided.specification.targets import subsample_rows

_GRADIENT_ROWS = 20_000  # The doubt about timing is worked out on at most this many.
_FRACTION = "a fraction from 0 to 1, such as 0.12 for 12%"
_LIMITS = {
    "amount": (0, np.inf, "the sum lent, which cannot be negative"),
    "rate": (0, 1, "a fraction from 0 to 1, such as 0.12 for 12%, or allow more with max_rate="),
    "term": (1, np.inf, "a number of months"),
    "loss_given_default": (0, 1, _FRACTION),
    "cost": (0, np.inf, "a cost, without its minus sign"),
    "discount": (0, 1, _FRACTION),
}


@dataclass(frozen=True, eq=False)
class LoanPayoff:
    """The profit on an instalment loan, averaged over when it may default or be repaid.

    A loan that has ended brings what it paid by then. It needs a fit with `duration=`, in months
    unless the dates of `period=` show another unit. Each argument is a number or a column.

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
    max_rate
        The highest `rate` that is meant. It is 1, or 100% a year, so that a percentage is refused.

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
    max_rate: float = 1.0

    def _amounts(
        self, influence: InfluenceFunctions | None, tables: list[Table], may_approve: Floats
    ) -> TimedAmounts:
        """Return what `read_payoff` would, on the book and on any other population.

        `may_approve` holds the decisions that say whose payoff is needed in the book. What the
        book's own loans paid counts only if it is the book that is valued.
        """
        hazards, book, amounts = hazards_of(influence, "A bo.LoanPayoff"), tables[0], []
        assert influence is not None and book.durations is not None
        require_positive(self.max_rate, "max_rate", "a yearly rate")
        months, is_alone = book.durations.months_in_period or 1.0, len(tables) == 1
        for table in tables:
            needed = np.ones(len(table), dtype=bool)
            if is_alone:
                needed = book.funnel.booked | may_approve[:, 1].any(axis=0)
            contract = Contract(*(self._read(name, table, needed) for name in Contract._fields))
            flows = CashFlows(hazards, _loans_of(influence, hazards, table), contract, months)
            term = pd.Series(contract.term, table.frame.index)
            _require_months(term, np.multiply(flows.loans.horizon, months), needed, table)
            profit = flows.by_outcome(book.durations if is_alone else None)
            profit = profit[::-1] if hazards.bad else profit
            if table is book:
                by_level = dict(zip(book.levels, profit, strict=True))
                amounts.append(
                    read_payoff(by_level, book, decisions=may_approve if is_alone else None)
                )
            else:
                amounts.append(np.stack([profit[0], profit[1] - profit[0]]))
        return TimedAmounts(amounts, _timing_doubt(influence, tables[-1], flows))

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
        outside = (values < low) | (values > (self.max_rate if name == "rate" else high))
        if (invalid := outside & needed).any():
            raise DataError(
                f"In {series.name!r} ({what}) there is "
                f"{columns.describe_first_cell(series, invalid)}. Give {wanted}."
            )
        return np.where(outside, np.nan, values)


def _loans_of(influence: InfluenceFunctions, hazards: Hazards, table: Table) -> Loans:
    """Return applicants as loans. A shadow that new ones lack is copied from the book's rows."""
    if not isinstance(table, NewTable):
        return hazards.design.of_book(influence.spec)
    horizon, nobody = table.horizon, np.zeros(len(table), dtype=bool)
    features = influence.spec.features(table.completed(table.absent))
    return hazards.design.loans(features, nobody, nobody, horizon)


def _require_months(term: pd.Series, horizon: Floats, needed: Bools, table: Table) -> None:
    """Refuse a term that passes the `horizon`, in months, or that the book's loans far outlive."""
    if (longer := needed & (term.to_numpy() > horizon.round())).any():
        raise DataError(
            f"The payoff's term passes the fit's horizon in {columns.row_count(longer)}, first "
            f"{columns.describe_first_cell(term, longer)}, so later defaults would cost "
            "nothing. Fit again with the term as horizon=, and with durations in months."
        )
    if (durations := table.durations) is None or durations.months_in_period is not None:
        return
    outlived = table.funnel.booked & (durations.age > 2 * term.to_numpy())
    if outlived.sum() > table.funnel.booked.sum() / 10:
        raise DataError(
            f"In {columns.row_count(outlived)}, first row {columns.first_row(term.index, outlived)}"
            f", column {table.roles.duration!r} (the duration) is over twice the payoff's term, "
            "which counts months. Give the loans' real term, or fit again with durations in months."
        )


def _timing_doubt(influence: InfluenceFunctions, table: Table, flows: CashFlows) -> TimingDoubt:
    """Return how the hazards move the profits that were not seen, on a sample of such rows."""
    book, durations = influence.model.rows, table.durations
    if durations is None:  # New applicants are approved, and take up offers, as the book's did.
        weight, age = table.weight * len(book) / len(table), np.zeros(len(table))
        sides = np.array([book.approved, 1 - book.approved]) @ (book.weight * book.booking)
        weights = sides[:, None] / len(book) * weight
    else:
        unseen_reject = ~table.approved & (durations.running | ~table.funnel.booked)
        weights = table.weight * [table.approved & durations.running, unseen_reject * book.booking]
        age = durations.exposure
    unseen = np.flatnonzero(weights.any(axis=0) & ~np.isnan(flows.contract).any(axis=0))
    rows = subsample_rows(unseen, _GRADIENT_ROWS)
    rows = rows[np.argsort(flows.loans.cohort[rows], kind="stable")]
    weights = weights[:, rows] * len(unseen) / max(len(rows), 1)
    return TimingDoubt(rows, weights, flows.hazards.mode, flows.gradient(rows, age[rows]))
