"""The cash flows of instalment loans: those that were seen, and those that the hazards expect."""

from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.parallel import thread_map
from bayes_onesided.data.durations import Durations
from bayes_onesided.followup.fitting import Hazards
from bayes_onesided.followup.hazards import Loans, Paths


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


class CashFlows(NamedTuple):
    """Loans under their `contract`, in periods that each last so many `months`."""

    hazards: Hazards
    loans: Loans
    contract: Contract
    months: float

    def by_outcome(self, durations: Durations | None) -> Floats:
        """Return each loan's mean profit if it goes bad and if it does not, as (2, loan).

        The means are those of a new loan. With `durations`, what was seen adds one constant δ to
        both: the loan's profit, or that expected from its age on, less those means at the same
        chance of going bad. So a finished loan brings just what it paid, and δ has mean 0 if the
        hazards are right.
        """

        def of_block(block: slice) -> Floats:
            rows = np.arange(block.start, block.stop)
            rates, profit, (if_bad, if_good) = self._of(rows)
            if durations is None:
                return profit
            at_end = np.arange(len(rows)), durations.age[block].clip(1) - 1
            seen = np.where(durations.defaulted[block], if_bad[at_end], if_good[at_end])
            running = durations.running[block]
            paths = Paths.of(
                rates[0][running],
                rates[1][running],
                self.loans.horizon[block][running],
                durations.exposure[block][running],
            )
            seen[running] = (paths.bad * if_bad[running] + paths.good * if_good[running]).sum(
                axis=1
            )
            return profit + np.where(running | (durations.age[block] > 0), seen, 0.0)

        return np.hstack(
            list(thread_map(of_block, zip(self.hazards.blocks(len(self.loans.horizon)))))
        )

    def gradient(self, rows: Ints, age: Floats) -> Floats:
        """Return the gradient of δ in the hazards' coefficients, as (coefficient, row).

        The loans run from their `age`. It is the part of the doubt about their profit that is not
        the doubt about whether they go bad.
        """

        def of_block(block: slice) -> Floats:
            loans, (rates, _, excess) = self.loans.take(rows[block]), self._of(rows[block])
            paths, parts = Paths.of(*rates, loans.horizon, age[block]), []
            derivatives = paths.log_rate_derivatives(*excess)
            for cause, by_period in zip(self.hazards.causes, derivatives, strict=True):
                parts += [terms * by_period.sum(axis=1) for terms in loans.terms]
                parts.append(cause.age_terms.sums(by_period, loans))
            return np.vstack(parts)

        gradients = thread_map(of_block, zip(self.hazards.blocks(len(rows))))
        return np.hstack([np.empty((len(self.hazards.mode), 0)), *gradients])

    def _of(self, rows: Ints) -> tuple[tuple[Floats, Floats], Floats, list[Floats]]:
        """Return the rates, the two mean profits, and each period's profits less those means."""
        loans = self.loans.take(rows)
        rates = self.hazards.rates(self.hazards.mode, loans)
        paths = Paths.of(*rates, loans.horizon)
        month = np.ceil((np.arange(paths.bad.shape[1]) + 0.5) * self.months).astype(int)
        terms = (column[rows, None] for column in self.contract)
        # Loans mostly share a rate or a term, whose annuities are then worked out once.
        flows = Contract(*(x if np.ptp(x) else x[:1] for x in terms)).profits(month[-1])
        profits = [np.broadcast_to(flow[:, month - 1], paths.bad.shape) for flow in flows]
        means = [
            (chance * profit).sum(axis=1) / (chance.sum(axis=1) + 1e-300)
            for chance, profit in zip((paths.bad, paths.good), profits, strict=True)
        ]
        excess = [profit - mean[:, None] for profit, mean in zip(profits, means, strict=True)]
        return rates, np.array(means), excess
