"""Weighted sums of scores, for all policies in one pass over the rows."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_onesided.arrays import Floats, Ints
from bayes_onesided.influence.estimators import Scorer
from bayes_onesided.parallel import spread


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
    pieces = scorer.pieces()
    tasks = [(scorer.only(d).on(r), ledger.on(r), bootstrap) for d, r in pieces]
    totals = _zeros(len(scorer.keys), ledger)
    for (draws, _), part in zip(pieces, spread(_add_up, tasks, executor, label=label), strict=True):
        for total, values in zip(totals, part, strict=True):
            total[draws] += values
    return totals


def _add_up(scorer: Scorer, ledger: Ledger, bootstrap: bool) -> Totals:
    order = np.argsort(ledger.group, kind="stable")
    if ledger.groups > 1:
        scorer, ledger = scorer.on(order), ledger.on(order)
    rows, amounts = scorer.rows, ledger.amounts
    edges = np.searchsorted(ledger.group, np.arange(ledger.groups + 1))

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

    totals = _zeros(len(scorer.keys), ledger)
    shape = (-1, *totals.kept.shape[2:])
    for batch, weights, scores in scorer.tiles():
        weights = weights if bootstrap else np.broadcast_to(rows.weight, weights.shape)
        gap, hidden = weights * scores.gap, [weights * part for part in scores.hidden]
        for group in np.flatnonzero(np.diff(edges)):
            these = slice(edges[group], edges[group + 1])
            sums = weights[:, these] @ known[:, these].T
            kept, added, size = np.split(sums[:, 1:], 3, axis=1)
            for part, slope in zip(hidden, slopes, strict=True):
                added += part[:, these] @ slope[:, these].T
            imbalance = gap[:, these] @ magnitudes[:, these].T
            totals.weight[batch, group] = sums[:, 0]
            for total, values in zip(totals[1:], (kept, added, imbalance, size), strict=True):
                total[batch, group] = values.reshape(shape)
    return totals


def _zeros(draws: int, ledger: Ledger) -> Totals:
    shape = (draws, ledger.groups, len(ledger.decisions), len(ledger.amounts))
    return Totals(np.zeros(shape[:2]), *(np.zeros(shape) for _ in range(4)))
