"""Weighted sums of scores, for all policies in one pass over the rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats, Ints, Stack, blocks, combine
from bayes_onesided._util.parallel import single_threaded, spread
from bayes_onesided.influence import thin
from bayes_onesided.influence.ledger import Entry, Ledger, Totals, crossed, entries, zeros
from bayes_onesided.influence.linear import NUDGE, Spread, linear_sum
from bayes_onesided.influence.pseudo_outcomes import GroupOutcome, JoinedOutcome, PseudoOutcome

LONG = 20_000  # rows, beyond which the scores are taken to be linear in the coefficients
_ROWS = 2048
_CELLS = 65_536
_POLICIES = 64
_THIN_ROWS = 65_536
_ROUGH = 0.5  # the SD of a row's linear predictor, from which a line will not do
_SURE = 0.1  # and the SD under which a sample of such rows gives their slopes well enough


def add_up(pseudo: PseudoOutcome, ledger: Ledger, label: str | None = None) -> Totals:
    """Return the ledger's totals in each draw, not yet `held` within their range."""
    if isinstance(pseudo, JoinedOutcome):
        each = [add_up(part, ledger.on(mine), label) for mine, part in pseudo.split()]
        return Totals(*(np.sum(same, axis=0) for same in zip(*each, strict=True)))
    if len(ledger.decisions) > _POLICIES:
        some = (
            replace(ledger, decisions=ledger.decisions[b])
            for b in blocks(len(ledger.decisions), _POLICIES)
        )
        everyone, *others = zip(*(add_up(pseudo, part, label) for part in some), strict=True)
        return Totals(everyone[0], *(np.concatenate(parts, axis=2) for parts in others))
    totals = zeros(len(pseudo), ledger.groups, ledger)
    with single_threaded():
        sums = totals["thin"]
        if isinstance(pseudo, GroupOutcome) and pseudo.guarded and len(pseudo) > 1:
            parts = list(blocks(len(pseudo.rows), _THIN_ROWS))
            guessed = ((pseudo.on(b), pseudo.guesses[:, b], ledger.on(b)) for b in parts)
            sums = sum(spread(_thin_sums, guessed, count=len(parts)), sums)
        if isinstance(pseudo, GroupOutcome) and (len(pseudo.rows) > LONG or len(pseudo) == 1):
            totals, rough = _linear(pseudo, ledger, label)
            pseudo, ledger = pseudo.on(rough), ledger.on(rough)
        count = len(pseudo.rows)
        # In the groups' order, a block of rows holds few groups.
        order = np.argsort(ledger.group, kind="stable")
        pieces = [
            order[block] if ledger.groups > 1 else block
            for block in blocks(count, max(1, min(_ROWS, -(-count // 2))))
        ]
        tasks = ((pseudo.on(piece), ledger.on(piece)) for piece in pieces)
        for present, part in spread(_add_up, tasks, label=label, count=len(pieces)):
            for name, values in part.items():
                totals[name][:, present] += values
    return Totals(**totals | {"thin": sums})


def _thin_sums(pseudo: GroupOutcome, guesses: Floats, ledger: Ledger) -> Floats:
    """Return `thin.sums` over the outcomes that were seen, on each side."""
    rows, sides = pseudo.rows, []
    own = np.where(rows.approved, 1 / rows.seeing, 1 + pseudo.say * (1 / (rows.reached + 1e-9) - 1))
    own *= rows.weight * (rows.booking if ledger.loans else 1.0)
    pairs = zip(rows.targets, guesses, strict=True)
    found = [thin.moments(y, guess, event=pseudo.events) for y, guess in pairs]
    found[0][2:] *= rows.passed  # A running loan has had only that share of its chances to go bad.
    if ledger.event is not None:
        chance = expit(ledger.event[1] + ledger.event[2] * guesses[0])
        found.append(thin.moments(ledger.event[0], chance, event=True))
    for side, among in enumerate((rows.approved, 1 - rows.approved)):
        seen = np.flatnonzero(among * rows.seen)
        effects, of_rows = ledger.amounts[:, 1:, seen] * own[seen], np.array(found)[..., seen]
        decisions = ledger.decisions[:, side, seen]
        sides.append(thin.sums(decisions, effects, of_rows, ledger.group[seen], ledger.groups))
    return np.stack(sides, axis=-2)[None]


def batches(pseudo: PseudoOutcome) -> Iterator[slice]:
    """Cut draws into batches whose arrays are small, yet worth a thread's while."""
    return blocks(len(pseudo), max(4, _CELLS // len(pseudo.rows)))


def _add_up(pseudo: PseudoOutcome, ledger: Ledger) -> tuple[Ints, dict[str, Floats]]:
    """Return the groups that are present in rows sorted by group, and their totals."""
    rows = pseudo.rows
    present, starts = np.unique(ledger.group, return_index=True)
    spans = list(map(slice, starts, [*starts[1:], len(rows)]))
    totals, matrices = zeros(len(pseudo), len(present), ledger), {}
    for batch in batches(pseudo):
        some = pseudo.only(batch)
        weights = some.weights[:, rows.unit].astype(float)
        scores = some.values(ledger.loans, ledger.event)
        found = entries(ledger, scores, rows.approved, rows.turned_down)
        for i, (name, side, amount, score) in enumerate(found):
            if i not in matrices:
                fixed = score if score.ndim == 1 else 1.0
                matrices[i] = crossed(ledger, side, amount * (rows.weight * fixed))
            left = weights if score.ndim == 1 else weights * score
            for group, these in enumerate(spans):
                total = totals[name][batch, group]
                total += (left[:, these] @ matrices[i][:, these].T).reshape(total.shape)
    return present, totals


def _linear(
    pseudo: GroupOutcome, ledger: Ledger, label: str | None
) -> tuple[dict[str, Floats], Ints]:
    """Return the linear sum, and the rows that it leaves out, since the model knows them least."""
    rows, selection, pivots = pseudo.rows, pseudo.selection, pseudo.pivots
    variance = pseudo.variance
    rough = np.flatnonzero(variance > _ROUGH**2)
    rough, weight = np.sort(rough[np.argsort(variance[rough])[-LONG:]]), rows.weight.copy()
    weight[rough] = 0.0
    moves = [part.deviation for part in (pseudo.approval, *pseudo.regressions(ledger.loans))]
    summand = _Scored(pseudo.only(pivots), len(pivots) == 2)
    if summand.straight:
        order = np.unique(selection, return_index=True)[1]
        pair = order[[len(order) // 2, (len(order) - 1) * 2 // 5]]
        pivots, summand = pair[:1], _Scored(pseudo.only(pair), True)
        moves.append(NUDGE * (selection[:, None] - selection[pivots]) / np.diff(selection[pair]))
    shares = [np.interp(selection, selection[pivots], corner) for corner in np.eye(len(pivots))]
    draws, chance = Spread(pseudo.weights, moves, np.transpose(shares)), variance / _SURE**2
    return linear_sum(summand, ledger, draws, weight, rows.unit, chance, label), rough


class _Scored(NamedTuple):
    """A pseudo-outcome's `pivots`, as the rows of a linear sum.

    Where γ is known well, everything is `straight` in it. It is then the last predictor of the
    first pivot, and is nudged by moving to the second.
    """

    pivots: GroupOutcome
    straight: bool

    def on(self, rows: slice | Ints) -> "_Scored":
        return _Scored(self.pivots.on(rows), self.straight)

    def at(self, pivot: int, ledger: Ledger, nudges: Floats) -> tuple[list[Stack], Iterator[Entry]]:
        some = self.pivots.only(1 * (nudges[-1, :, 0] > 0) if self.straight else np.array([pivot]))
        rows, anchor, parts = some.rows, some.anchor(), some.regressions(ledger.loans)
        terms = [[*some.form.terms(rows), anchor[:1]], *(part.terms(rows) for part in parts)]
        linear = [combine(p.centre, terms[j]) + nudges[j] for j, p in enumerate(parts, 1)]
        scores = some.at(anchor, nudges[0], linear, ledger.event)
        found = entries(ledger, scores, rows.approved, rows.turned_down)
        return [*terms, [np.ones((1, len(rows)))]], found
