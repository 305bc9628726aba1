"""Weighted sums of scores, for all policies in one pass over the rows."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, blocks
from bayes_onesided._util.parallel import spread
from bayes_onesided.influence.estimators import Scorer

_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Ledger:
    """What to add up.

    `decisions` is (policy, side, row): the chance of approval for one who was approved, and
    for one who was rejected. `amounts` is (quantity, term, row): a constant, then a slope for
    each target. `group` numbers the rows' groups from 0 to `groups` − 1.
    """

    decisions: Floats
    amounts: Floats
    group: Ints
    groups: int

    def on(self, rows: slice | Ints) -> "Ledger":
        return Ledger(
            self.decisions[..., rows], self.amounts[..., rows], self.group[rows], self.groups
        )


class Totals(NamedTuple):
    """Sums as (draw, group, policy, quantity), and the groups' `weight` as (draw, group).

    `kept` is over past approvals, and `added` over past rejections. `imbalance` is zero in
    expectation, unless a policy or amount knows of something outside the model that drove
    approval. It is in the units of `size`, the added amounts without their signs.
    """

    weight: Floats
    kept: Floats
    added: Floats
    imbalance: Floats
    size: Floats


def seen_amounts(amounts: Floats, approved: Floats, targets: Floats) -> Floats:
    """Return A·(c + Σ a·Y) for amounts of shape (..., term, row)."""
    return amounts[..., 0, :] * approved + (amounts[..., 1:, :] * targets).sum(axis=-2)


def add_up(
    scorer: Scorer,
    ledger: Ledger,
    *,
    bootstrap: bool = True,
    executor: Executor | None = None,
    label: str | None = None,
) -> Totals:
    """Return the ledger's totals in each draw."""
    count = len(scorer.rows)
    # In the groups' order, a block of rows holds few groups.
    order = np.argsort(ledger.group, kind="stable")
    pieces = [
        order[block] if ledger.groups > 1 else block
        for block in blocks(count, min(_ROWS, -(-count // 2)))
    ]
    tasks = ((scorer.on(piece), ledger.on(piece), bootstrap) for piece in pieces)
    parts = spread(_add_up, tasks, executor, label=label, count=len(pieces))
    totals = _zeros(len(scorer.keys), ledger.groups, ledger)
    for present, part in parts:
        for total, values in zip(totals, part, strict=True):
            total[:, present] += values
    return totals


def _add_up(scorer: Scorer, ledger: Ledger, bootstrap: bool) -> tuple[Ints, Totals]:
    """Return the groups that are present in rows sorted by group, and their totals."""
    rows, amounts = scorer.rows, ledger.amounts
    present, starts = np.unique(ledger.group, return_index=True)
    spans = list(map(slice, starts, [*starts[1:], len(rows)]))

    def crossed(side: int, per_quantity: Floats) -> Floats:
        return (ledger.decisions[:, side, None] * per_quantity).reshape(-1, len(rows))

    magnitude = np.abs(amounts).sum(axis=1)
    rejected = 1 - rows.approved
    known = np.vstack(
        [
            np.ones(len(rows)),
            crossed(0, seen_amounts(amounts, rows.approved, rows.targets)),
            crossed(1, amounts[:, 0] * rejected),
            crossed(1, magnitude * rejected),
        ]
    )
    slopes = [crossed(1, slope) for slope in amounts[:, 1:].swapaxes(0, 1)]
    magnitudes = crossed(1, magnitude)

    totals = _zeros(len(scorer.keys), len(present), ledger)
    shape = (-1, *totals.kept.shape[2:])
    for batch, weights, scores in scorer.tiles():
        weights = weights if bootstrap else np.broadcast_to(rows.weight, weights.shape)
        gap, hidden = weights * scores.gap, [weights * part for part in scores.hidden]
        for group, these in enumerate(spans):
            sums = weights[:, these] @ known[:, these].T
            kept, added, size = np.split(sums[:, 1:], 3, axis=1)
            for part, slope in zip(hidden, slopes, strict=True):
                added += part[:, these] @ slope[:, these].T
            imbalance = gap[:, these] @ magnitudes[:, these].T
            totals.weight[batch, group] = sums[:, 0]
            for total, values in zip(totals[1:], (kept, added, imbalance, size), strict=True):
                total[batch, group] = values.reshape(shape)
    return present, totals


def _zeros(draws: int, groups: int, ledger: Ledger) -> Totals:
    shape = (draws, groups, len(ledger.decisions), len(ledger.amounts))
    return Totals(np.zeros(shape[:2]), *(np.zeros(shape) for _ in range(4)))
