"""Weighted sums of scores, for all policies in one pass over the rows."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, blocks
from bayes_onesided._util.parallel import single_threaded, spread
from bayes_onesided.influence import long_tables
from bayes_onesided.influence.ledger import Amounts, Ledger, Totals, crossed, entries, zeros
from bayes_onesided.influence.scorers import ScanScorer, Scorer, StratifiedScorer

LONG = 20_000  # rows, beyond which the scores are taken to be linear in the coefficients
_ROWS = 2048
_CELLS = 65_536
_POLICIES = 64


def add_up(
    scorer: Scorer, ledger: Ledger, executor: Executor | None = None, label: str | None = None
) -> Totals:
    """Return the ledger's totals in each draw, not yet `held` within their range."""
    if isinstance(scorer, StratifiedScorer):
        each = [add_up(part, ledger.on(mine), executor, label) for mine, part in scorer.split()]
        return Totals(*(np.sum(same, axis=0) for same in zip(*each, strict=True)))
    if len(ledger.decisions) > _POLICIES:
        some = (
            replace(ledger, decisions=ledger.decisions[b])
            for b in blocks(len(ledger.decisions), _POLICIES)
        )
        everyone, *others = zip(
            *(add_up(scorer, part, executor, label) for part in some), strict=True
        )
        return Totals(everyone[0], *(np.concatenate(parts, axis=2) for parts in others))
    totals = zeros(len(scorer), ledger.groups, ledger)
    with single_threaded():
        if isinstance(scorer, ScanScorer) and (len(scorer.rows) > LONG or len(scorer) == 1):
            rough = long_tables.rough_rows(scorer, LONG) if len(scorer) > 1 else np.arange(0)
            long_tables.add_to(totals, scorer, ledger, rough, executor, label)
            scorer, ledger = scorer.on(rough), ledger.on(rough)
        count = len(scorer.rows)
        # In the groups' order, a block of rows holds few groups.
        order = np.argsort(ledger.group, kind="stable")
        pieces = [
            order[block] if ledger.groups > 1 else block
            for block in blocks(count, max(1, min(_ROWS, -(-count // 2))))
        ]
        tasks = ((scorer.on(piece), ledger.on(piece)) for piece in pieces)
        for present, part in spread(_add_up, tasks, executor, label=label, count=len(pieces)):
            for name, values in part.items():
                totals[name][:, present] += values
    return Totals(**totals)


def batches(scorer: Scorer) -> Iterator[slice]:
    """Cut draws into batches whose arrays are small, yet worth a thread's while."""
    return blocks(len(scorer), max(4, _CELLS // len(scorer.rows)))


def _add_up(scorer: Scorer, ledger: Ledger) -> tuple[Ints, dict[str, Floats]]:
    """Return the groups that are present in rows sorted by group, and their totals."""
    rows, amounts = scorer.rows, Amounts.of(ledger)
    present, starts = np.unique(ledger.group, return_index=True)
    spans = list(map(slice, starts, [*starts[1:], len(rows)]))
    totals, matrices = zeros(len(scorer), len(present), ledger), {}
    for batch in batches(scorer):
        some = scorer.only(batch)
        weights = some.weights[:, rows.unit].astype(float)
        found = entries(ledger, rows, some.scores(ledger.loans, ledger.event), amounts)
        for i, (name, side, amount, score, steady) in enumerate(found):
            if i not in matrices:
                fixed = score if score.ndim == 1 else 1.0
                matrices[i] = crossed(ledger, side, amount * (rows.weight * fixed))
            left = weights if score.ndim == 1 else score if steady else weights * score
            for group, these in enumerate(spans):
                total = totals[name][batch, group]
                total += (left[:, these] @ matrices[i][:, these].T).reshape(total.shape)
    return present, totals
