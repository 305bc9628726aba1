"""What to add up, and the totals that come of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.evidence.pseudo_values import PseudoValues
from bayes_onesided.influence import thin

UNBOUNDED = 1e100


@dataclass(frozen=True, eq=False)
class Ledger:
    """Policies, and the amounts that their approvals bring.

    `decisions` is (policy, side, row): the chance of approval for one who was approved, and
    for one who was rejected. `amounts` is (quantity, term, row): a constant, then a slope for
    each target. `extremes` is (outcome, target): the targets at each outcome that could be the
    worst or the best. `group` numbers the rows' groups from 0 to `groups` − 1. With `loans`,
    an offer brings nothing unless it is taken up. For `event`, see `scores.with_event`.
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
            decisions=self.decisions[..., rows],
            amounts=self.amounts[..., rows],
            group=self.group[rows],
            event=None if self.event is None else self.event[:, rows],
        )

    def approvals(self, side: int | None) -> Floats:
        """Return one side's decisions as (policy, row). A side of None counts every row once."""
        return np.ones((1, len(self.group))) if side is None else self.decisions[:, side]

    def bounds(self) -> tuple[Floats, Floats]:
        """Return the least and the most that each row can bring, as (quantity, row)."""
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
    """Sums as (draw, group, policy, quantity). A sum that no quantity changes has only one.

    `kept` is over past approvals, and `added` over past rejections. Each has the least and the
    most that the outcome's range allows, and its number of offers. `imbalance` is zero in
    expectation, unless a policy or amount knows of something outside the model that drove
    approval. It is in the units of `size`, the added amounts without their signs.
    `everyone` is the size of the group, whatever the policy. `thin` has one draw, and two more
    axes, for the side and for the sums from which `thin.lacking` makes up for rare events.
    """

    everyone: Floats
    kept: Floats
    kept_least: Floats
    kept_most: Floats
    kept_offers: Floats
    added: Floats
    added_least: Floats
    added_most: Floats
    added_offers: Floats
    imbalance: Floats
    size: Floats
    thin: Floats

    @property
    def weight(self) -> Floats:
        """The size of each group, as (draw, group)."""
        return self.everyone[:, :, 0, 0]

    def merged(self) -> "Totals":
        """Return the totals of all groups together, as one group."""
        return Totals(*(part.sum(axis=1, keepdims=True) for part in self))

    def held(self) -> "Totals":
        """Allow for rare events, and hold each draw in range. Do it last, after merging groups."""
        kept, added = (thin.lacking(self.thin[..., i, :], len(self.kept), i) for i in (0, 1))
        return self._replace(
            kept=np.clip(self.kept + kept, self.kept_least, self.kept_most),
            added=np.clip(self.added + added, self.added_least, self.added_most),
            thin=0 * self.thin,
        )


class Entry(NamedTuple):
    """One term of a total: Σ W·decision·amount·score, where `side` picks the decision.

    A side of None counts every row.
    """

    total: str
    side: int | None
    amount: Floats
    score: Floats


def entries(
    ledger: Ledger, scores: PseudoValues, approved: Floats, turned_down: Floats
) -> Iterator[Entry]:
    """Yield the terms of every total, always in the same order."""
    ones, (least, most, size) = np.ones((1, len(ledger.group))), ledger.sizes
    constant, *slopes = ledger.amounts.swapaxes(0, 1)
    yield Entry("everyone", None, ones, ones[0])
    sides = (
        ("kept", approved, scores.kept_loans, scores.kept),
        ("added", 1 - approved, scores.added_loans, scores.added),
    )
    for side, (name, offers, loans, targets) in enumerate(sides):
        yield Entry(f"{name}_offers", side, ones, offers)
        yield Entry(f"{name}_least", side, least, loans)
        yield Entry(f"{name}_most", side, most, loans)
        yield Entry(name, side, constant, loans)
        yield from (Entry(name, side, *pair) for pair in zip(slopes, targets, strict=True))
    yield Entry("imbalance", 1, size, scores.gap)
    yield Entry("size", 1, size, turned_down)


def zeros(draws: int, groups: int, ledger: Ledger) -> dict[str, Floats]:
    policies, quantities = len(ledger.decisions), len(ledger.amounts)
    shapes = dict.fromkeys(Totals._fields, (policies, quantities))
    shapes |= {"everyone": (1, 1), "kept_offers": (policies, 1), "added_offers": (policies, 1)}
    found = {name: np.zeros((draws, groups, *shape)) for name, shape in shapes.items()}
    return found | {"thin": np.zeros((1, groups, policies, quantities, 2, len(thin.POWERS)))}


def crossed(ledger: Ledger, side: int | None, amount: Floats) -> Floats:
    """Return decision × amount, as (policy × quantity, row)."""
    return (ledger.approvals(side)[:, None] * amount).reshape(-1, amount.shape[-1])


def seen_amounts(amounts: Floats, approved: Floats, targets: Floats) -> Floats:
    """Return A·(c + Σ a·Y) for amounts of shape (..., term, row)."""
    return amounts[..., 0, :] * approved + (amounts[..., 1:, :] * targets).sum(axis=-2)
