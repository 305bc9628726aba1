"""What to add up, and the totals that come of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints, take_rows
from bayes_onesided.influence.pseudo_outcomes import PseudoOutcomes

UNBOUNDED = 1e100


@dataclass(frozen=True, eq=False)
class Ledger:
    """Policies, and the amounts that their approvals bring: c + Σ a·Y over the targets.

    `decisions` is (policy, side, row): the chance of approval for one who was approved, and
    for one who was rejected. `amounts` is (quantity, term, row): the constant c, then a slope a for
    each target. `extremes` is (outcome, target): the targets at each outcome that could be the
    worst or the best. `group` numbers the rows' groups from 0 to `groups` − 1. With `loans`,
    an offer brings nothing unless it is taken up. For `event`, see `pseudo_outcomes.with_event`.
    """

    decisions: Floats
    amounts: Floats
    extremes: Floats
    group: Ints
    groups: int
    loans: bool = True
    event: Floats | None = None

    def on(self, rows: slice | Ints) -> "Ledger":
        return replace(
            self,
            decisions=take_rows(self.decisions, rows),
            amounts=take_rows(self.amounts, rows),
            group=self.group[rows],
            event=None if self.event is None else self.event[:, rows],
        )

    def approvals(self, side: int | None) -> Floats:
        """Return one side's decisions as (policy, row). A side of None counts every row once."""
        return np.ones((1, len(self.group))) if side is None else self.decisions[:, side]

    def bounds(self) -> tuple[Floats, Floats]:
        """Return the lowest and the highest that each row can bring, as (quantity, row)."""
        constant, *slopes = self.amounts.swapaxes(0, 1)
        possible = [
            sum((y * slope for y, slope in zip(targets, slopes, strict=True) if y), constant)
            for targets in self.extremes
        ]
        return reduce(np.minimum, possible), reduce(np.maximum, possible)

    @cached_property
    def sizes(self) -> tuple[Floats, Floats, Floats]:
        """The two `bounds`, and the amounts without their signs."""
        return *self.bounds(), reduce(np.add, np.abs(self.amounts.swapaxes(0, 1)))


class Totals(NamedTuple):
    """Weighted sums as (draw, group, policy, quantity). One that no quantity changes has only one.

    `approved` is the total over past approvals, and `rejected` that over past rejections. Each has
    the least and the most that the outcome's range allows, and its number of offers. `imbalance` is
    zero in expectation, unless a policy or an amount knows of something outside the model that
    drove approval. `imbalance_scale`, the rejects' amounts without their signs, is in the same
    units. `everyone` is the size of the group, whatever the policy.
    """

    everyone: Floats
    approved: Floats
    approved_min: Floats
    approved_max: Floats
    approved_offers: Floats
    rejected: Floats
    rejected_min: Floats
    rejected_max: Floats
    rejected_offers: Floats
    imbalance: Floats
    imbalance_scale: Floats

    @property
    def weight(self) -> Floats:
        """The size of each group, as (draw, group)."""
        return self.everyone[:, :, 0, 0]

    def merged(self) -> "Totals":
        """Return the totals of all groups together, as one group."""
        return Totals(*(part.sum(axis=1, keepdims=True) for part in self))

    def clipped(self) -> "Totals":
        """Clip each draw to its range. Totals add up only before this, so do it last."""
        return self._replace(
            approved=np.clip(self.approved, self.approved_min, self.approved_max),
            rejected=np.clip(self.rejected, self.rejected_min, self.rejected_max),
        )

    def over(self, baseline: "Totals", adds: Bools, removes: Bools) -> Floats:
        """Return these totals less a baseline's, on both sides together, clipped to their range.

        `adds` and `removes` say whether a policy approves anyone whom the baseline does not, and
        the reverse. They have a leading axis of sides, and broadcast to (group, policy, quantity).
        On a side where a policy does only one, its gain is the value of those rows, and is clipped
        as that value is. Where it does both, the range is too wide to matter.
        """
        gain = np.zeros(())
        for side, name in enumerate(("approved", "rejected")):
            ends = [[getattr(t, name + end) for t in (self, baseline)] for end in ("_min", "_max")]
            if_worst, if_best = (
                np.where(
                    np.maximum(*np.abs(np.broadcast_arrays(a, b))) < UNBOUNDED**0.5, a - b, np.nan
                )
                for a, b in ends
            )
            crossing = np.where(adds[side] & removes[side], np.nan, 0.0)
            lowest = np.where(removes[side], if_best, if_worst) + crossing
            highest = np.where(removes[side], if_worst, if_best) + crossing
            # A side on which a policy approves nobody has no range, and its total is known.
            total, of_baseline = (
                np.where(low == high, low, getattr(t, name))
                for t, low, high in zip((self, baseline), *ends, strict=True)
            )
            difference = total - of_baseline
            if side:  # Approvals that stand in for rejects add nothing where no reject changes.
                unchanged = np.isclose(self.rejected_offers, baseline.rejected_offers, 1e-12, 0)
                difference = np.where(unchanged & ~np.isnan(crossing), 0.0, difference)
            gain = gain + np.fmin(np.fmax(difference, lowest), highest)  # They pass over a NaN.
        return gain

    def policy(self, position: int) -> "Totals":
        """Return the totals of one policy."""
        return Totals(self.everyone, *(total[:, :, [position]] for total in self[1:]))


class Entry(NamedTuple):
    """One term of the named `total`: Σ W·decision·amount·factor, where `side` picks the decision.

    `amount` is (quantity, row), and `factor` is a part of ψ. A side of None counts every row.
    """

    total: str
    side: int | None
    amount: Floats
    factor: Floats


def entries(
    ledger: Ledger, psi: PseudoOutcomes, approved: Floats, judged_reject: Floats
) -> Iterator[Entry]:
    """Yield the terms of every total, always in the same order.

    On each side the main total is Σ W·decision·(c·loans + Σ a·ψ), with c and a the ledger's
    amounts.
    """
    ones, (lowest, highest, size) = np.ones((1, len(ledger.group))), ledger.sizes
    constant, *slopes = ledger.amounts.swapaxes(0, 1)
    yield Entry("everyone", None, ones, ones[0])
    sides = (
        ("approved", approved, psi.approved_loans, psi.approved),
        ("rejected", 1 - approved, psi.rejected_loans, psi.rejected),
    )
    for side, (name, offers, loans, targets) in enumerate(sides):
        yield Entry(f"{name}_offers", side, ones, offers)
        yield Entry(f"{name}_min", side, lowest, loans)
        yield Entry(f"{name}_max", side, highest, loans)
        yield Entry(name, side, constant, loans)
        yield from (Entry(name, side, *pair) for pair in zip(slopes, targets, strict=True))
    yield Entry("imbalance", 1, size, psi.imbalance)
    yield Entry("imbalance_scale", 1, size, judged_reject)


def zero_totals(draws: int, groups: int, ledger: Ledger) -> dict[str, Floats]:
    policies, quantities = len(ledger.decisions), len(ledger.amounts)
    shapes = dict.fromkeys(Totals._fields, (policies, quantities))
    shapes |= {
        "everyone": (1, 1),
        "approved_offers": (policies, 1),
        "rejected_offers": (policies, 1),
    }
    return {name: np.zeros((draws, groups, *shape)) for name, shape in shapes.items()}


def decisions_by_amounts(ledger: Ledger, side: int | None, amount: Floats) -> Floats:
    """Return decision × amount, as (policy × quantity, row)."""
    return (ledger.approvals(side)[:, None] * amount).reshape(-1, amount.shape[-1])


def seen_amounts(amounts: Floats, approved: Floats, targets: Floats) -> Floats:
    """Return A·(c + Σ a·Y) for amounts of shape (..., term, row)."""
    return amounts[..., 0, :] * approved + (amounts[..., 1:, :] * targets).sum(axis=-2)
