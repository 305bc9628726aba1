"""Weighted sums of pseudo-outcomes, for all policies in one pass over the rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, Stack, blocks, linear_predictor
from bayes_onesided._util.parallel import parallel_map, single_threaded
from bayes_onesided.estimation.draws import GroupDraws, JoinedDraws, NuisanceDraws
from bayes_onesided.estimation.ledger import (
    Entry,
    Ledger,
    Totals,
    decisions_by_amounts,
    entries,
    zero_totals,
)
from bayes_onesided.estimation.linear import FINITE_STEP, Perturbations, linear_sum

LINEARISED_FROM = 20_000  # With more rows, ψ is taken to be linear in the coefficients.
_BLOCK_ROWS = 2048
_BATCH_CELLS = 65_536
_BLOCK_POLICIES = 64
_POORLY_KNOWN_SD = 0.5  # With a posterior SD over this in its predictor, a row is not linearised.
# A row with a smaller SD enters the gradients' sample with chance (SD/this)². The sample then adds
# at most this squared, or 4%, to a total's variance, and far less for a yes/no outcome.
_WELL_KNOWN_SD = 0.2


def add_up(nuisance: NuisanceDraws, ledger: Ledger, label: str | None = None) -> Totals:
    """Return the ledger's totals in each draw, before they are clipped to their range.

        total = Σ W·w·π·(c·loans + Σ a·ψ)

    The sum is over the rows. W is the draw's bootstrap weight, w the sampling weight, π the
    policy's decision. A loan brings the ledger's constant c, plus a slope a times each target, such
    as repayment. Each total is (draw, group of `by=`, policy, quantity), and is not yet divided by
    Σ W·w. On a long table, or for a lone draw, the sum is linearised. `label` is a progress bar's.
    """
    if isinstance(nuisance, JoinedDraws):
        by_group = [add_up(part, ledger.on(members), label) for members, part in nuisance.split()]
        return Totals(*(np.sum(arrays, axis=0) for arrays in zip(*by_group, strict=True)))
    if len(ledger.decisions) > _BLOCK_POLICIES:
        by_policies = (
            replace(ledger, decisions=ledger.decisions[b])
            for b in blocks(len(ledger.decisions), _BLOCK_POLICIES)
        )
        everyone, *others = zip(
            *(add_up(nuisance, part, label) for part in by_policies), strict=True
        )
        return Totals(everyone[0], *(np.concatenate(parts, axis=2) for parts in others))
    totals = zero_totals(len(nuisance), ledger.groups, ledger)
    with single_threaded():
        if isinstance(nuisance, GroupDraws) and (
            len(nuisance.rows) > LINEARISED_FROM or len(nuisance) == 1
        ):
            totals, poorly_known = _linearised_totals(nuisance, ledger, label)
            nuisance, ledger = nuisance.on(poorly_known), ledger.on(poorly_known)
        count = len(nuisance.rows)
        # In the groups' order, a block of rows holds few groups.
        order = np.argsort(ledger.group, kind="stable")
        pieces = [
            order[block] if ledger.groups > 1 else block
            for block in blocks(count, max(1, min(_BLOCK_ROWS, -(-count // 2))))
        ]
        tasks = ((nuisance.on(piece), ledger.on(piece)) for piece in pieces)
        for present, part in parallel_map(_block_totals, tasks, label=label, count=len(pieces)):
            for name, values in part.items():
                totals[name][:, present] += values
    return Totals(**totals)


def draw_batches(nuisance: NuisanceDraws) -> Iterator[slice]:
    """Cut draws into batches whose arrays are small, yet worth a thread's while."""
    return blocks(len(nuisance), max(4, _BATCH_CELLS // len(nuisance.rows)))


def _block_totals(nuisance: NuisanceDraws, ledger: Ledger) -> tuple[Ints, dict[str, Floats]]:
    """Return the groups that are present in rows sorted by group, and their totals."""
    rows = nuisance.rows
    present, starts = np.unique(ledger.group, return_index=True)
    spans = list(map(slice, starts, [*starts[1:], len(rows)]))
    totals, matrices = zero_totals(len(nuisance), len(present), ledger), {}
    for batch in draw_batches(nuisance):
        draws = nuisance.only(batch)
        weights = draws.weights[:, rows.resampling_unit].astype(float)
        psi = draws.pseudo_outcomes(ledger.loans, ledger.event)
        terms = entries(ledger, psi, rows.approved, rows.judged_reject)
        for i, (name, side, amount, factor) in enumerate(terms):
            if i not in matrices:
                fixed = factor if factor.ndim == 1 else 1.0
                matrices[i] = decisions_by_amounts(ledger, side, amount * (rows.weight * fixed))
            weighted = weights if factor.ndim == 1 else weights * factor
            for group, span in enumerate(spans):
                total = totals[name][batch, group]
                total += (weighted[:, span] @ matrices[i][:, span].T).reshape(total.shape)
    return present, totals


def _linearised_totals(
    nuisance: GroupDraws, ledger: Ledger, label: str | None
) -> tuple[dict[str, Floats], Ints]:
    """Return the totals by the delta method, and the poorly known rows, which they leave out."""
    rows, selection, pivots = nuisance.rows, nuisance.selection, nuisance.pivots
    variance = nuisance.predictor_variance
    poorly_known = np.flatnonzero(variance > _POORLY_KNOWN_SD**2)
    poorly_known, weight = (
        np.sort(poorly_known[np.argsort(variance[poorly_known])[-LINEARISED_FROM:]]),
        rows.weight.copy(),
    )
    weight[poorly_known] = 0.0
    deviations = [
        part.deviation for part in (nuisance.approval, *nuisance.predictors(ledger.loans))
    ]
    summand = _PivotDraws(nuisance.only(pivots), len(pivots) == 2)
    if summand.linear_in_selection:
        order = np.unique(selection, return_index=True)[1]
        pair = order[[len(order) // 2, (len(order) - 1) * 2 // 5]]
        pivots, summand = pair[:1], _PivotDraws(nuisance.only(pair), True)
        deviations.append(
            FINITE_STEP * (selection[:, None] - selection[pivots]) / np.diff(selection[pair])
        )
    grid = selection[pivots]
    of_gradients = np.arange(len(grid))[1::2] if len(grid) > 1 else np.arange(1)
    shares = (_interpolation(selection, grid, at) for at in (np.arange(len(grid)), of_gradients))
    draws, chance = (
        Perturbations(nuisance.weights, deviations, *shares),
        variance / _WELL_KNOWN_SD**2,
    )
    totals = linear_sum(summand, ledger, draws, weight, rows.resampling_unit, chance, label)
    return totals, poorly_known


def _interpolation(selection: Floats, grid: Floats, used: Ints) -> Floats:
    """Return each draw's weights on the `used` points of a grid of γ, as (draw, point)."""
    corners = np.eye(len(grid))[:, used]
    return np.transpose([np.interp(selection, grid[used], corner) for corner in corners])


class _PivotDraws(NamedTuple):
    """The draws at the `pivots`, as the `Summand` of a linear sum.

    Where γ is known well, everything is `linear_in_selection`. γ is then the last predictor of the
    first pivot, and its finite difference is taken by moving to the second.
    """

    pivots: GroupDraws
    linear_in_selection: bool

    def on(self, rows: slice | Ints) -> "_PivotDraws":
        return _PivotDraws(self.pivots.on(rows), self.linear_in_selection)

    def at(
        self, pivots: Ints, ledger: Ledger, offsets: Floats
    ) -> tuple[list[Stack], Iterator[Entry]]:
        draws = self.pivots.only(
            1 * (offsets[-1, :, 0] > 0) if self.linear_in_selection else pivots
        )
        rows, anchor, parts = draws.rows, draws.anchor(), draws.predictors(ledger.loans)
        # With no probe but the centre, a predictor that is 0 there needs none of its terms.
        of_parts = [p.terms(rows) if offsets.shape[1] > 1 or p.centre.any() else [] for p in parts]
        terms = [[*draws.form.terms(rows), anchor[:1]], *of_parts]
        linear = [
            offsets[j]
            + (linear_predictor(p.centre, terms[j]) if len(terms[j]) else np.zeros(len(rows)))
            for j, p in enumerate(parts, 1)
        ]
        psi = draws.pseudo_outcomes_at(anchor, offsets[0], parts.with_values(linear), ledger.event)
        row_entries = entries(ledger, psi, rows.approved, rows.judged_reject)
        return [*terms, [np.ones((1, len(rows)))]], row_entries
