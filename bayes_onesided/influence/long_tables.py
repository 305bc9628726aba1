"""Totals on a long table, at a cost that does not grow with rows times draws.

With many rows, each draw's coefficients are close to their centre. A total is then its value at
the centre, under the draw's bootstrap weights, plus a line in the coefficients' deviations. Both
are worked out at the scorer's few pivots, and read between them along γ.
"""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from itertools import groupby

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.sparse import csc_array

from bayes_onesided._util.arrays import Floats, Ints, Stack, blocks, combine, summed
from bayes_onesided._util.parallel import spread
from bayes_onesided.influence.ledger import Amounts, Ledger, crossed, entries
from bayes_onesided.influence.scorers import ScanScorer

_TASK, _TILE = 65_536, 4096  # rows
_ROUGH = 0.5  # the SD of a row's linear predictor, from which a line will not do
_NUDGE = 1e-4

# A total's name, the pivot (None if γ does not matter), and how the sums enter: by unit, steady,
# or through the deviations of the regression with that number.
type _Key = tuple[str, int | None, str | int]


def rough_rows(scorer: ScanScorer, most: int) -> Ints:
    """Return the rows of which the model knows least, such as those of a rare level."""
    rows, variance = scorer.rows, np.zeros(len(scorer.rows))
    for part in [*scorer.law, *scorer.automatic]:
        some = part.deviation[:: 1 + len(scorer) // 6]
        variance = np.maximum(variance, np.mean(combine(some, part.terms(rows)) ** 2, axis=0))
    rough = np.flatnonzero(variance > _ROUGH**2)
    return np.sort(rough[np.argsort(variance[rough])[-most:]])


def add_to(
    totals: dict[str, Floats],
    scorer: ScanScorer,
    ledger: Ledger,
    left_out: Ints,
    executor: Executor | None,
    label: str | None,
) -> None:
    """Add all rows but those `left_out` to the totals."""
    weight, grid = scorer.rows.weight.copy(), scorer.selection[scorer.pivots]
    weight[left_out] = 0.0
    pivots = replace(scorer.only(scorer.pivots), rows=replace(scorer.rows, weight=weight))
    along = np.ones((len(scorer), 1))
    if len(grid) > 1:
        along = make_interp_spline(grid, np.eye(len(grid)), k=1)(scorer.selection)
    deviations = [part.deviation for part in (scorer.approval, *scorer.regressions(ledger.loans))]
    weights, pieces = np.ascontiguousarray(scorer.weights.T, float), list(_pieces(ledger))
    tasks = ((pivots.on(piece), ledger.on(piece), len(scorer) > 1) for _, piece in pieces)
    results = spread(_sums, tasks, executor, label=label, count=len(pieces))
    for group, parts in groupby(zip(pieces, results, strict=True), lambda pair: pair[0][0]):
        sums: dict[_Key, Floats] = {}
        for _, part in parts:
            _merge(sums, part)
        sums |= _bootstrapped(sums, weights)
        for (name, pivot, how), values in sums.items():
            draws = np.arange(len(scorer)) if pivot is None else np.flatnonzero(along[:, pivot])
            if how != "steady":
                values = deviations[how][draws] @ values if isinstance(how, int) else values[draws]
            values = values * (
                np.ones((len(draws), 1)) if pivot is None else along[draws, pivot, None]
            )
            totals[name][draws, group] += values.reshape(-1, *totals[name].shape[2:])


def _bootstrapped(sums: dict[_Key, Floats], weights: Floats) -> dict[_Key, Floats]:
    """Turn the sums by unit into sums by draw, in one product. `weights` is (unit, draw)."""
    if not (keys := [key for key in sums if key[2] == "by unit"]):
        return {}
    joined = np.hstack([sums[key] for key in keys])
    present = np.flatnonzero(joined.any(axis=1))
    ends = np.cumsum([sums[key].shape[1] for key in keys])[:-1]
    return dict(
        zip(keys, np.split(weights[present].T @ joined[present], ends, axis=1), strict=True)
    )


def _pieces(ledger: Ledger) -> Iterator[tuple[int, slice | Ints]]:
    if ledger.groups == 1:
        count = len(ledger.group)
        yield from ((0, block) for block in blocks(count, min(_TASK, -(-count // 2))))
        return
    order = np.argsort(ledger.group, kind="stable")
    for group, rows in enumerate(np.split(order, np.cumsum(np.bincount(ledger.group))[:-1])):
        yield from ((group, rows[block]) for block in blocks(len(rows), _TASK // 4))


def _merge(sums: dict[_Key, Floats], part: dict[_Key, Floats]) -> None:
    for key, values in part.items():
        sums[key] = np.add(sums[key], values, out=sums[key]) if key in sums else values


@np.errstate(all="ignore")
def _sums(pivots: ScanScorer, ledger: Ledger, drawn: bool) -> dict[_Key, Floats]:
    sums: dict[_Key, Floats] = {}
    columns: dict[tuple[str, int | None, int | None], list[Floats]] = {}
    for tile in blocks(len(pivots.rows), _TILE):
        part, by_row = _tile(pivots.on(tile), ledger.on(tile), drawn)
        _merge(sums, part)
        for key, values in by_row.items():
            columns.setdefault(key, []).append(values)
    # One sparse product a side adds each row to its unit, once for each policy.
    unit, units = (
        (pivots.rows.unit, pivots.weights.shape[1]) if drawn else (0 * pivots.rows.unit, 1)
    )
    for side in (None, 0, 1):
        keys = [key for key in columns if key[2] == side]
        values = np.vstack([np.hstack(columns[key]) for key in keys])
        decisions = np.ones((1, len(unit))) if side is None else ledger.decisions[:, side]
        count = len(decisions)
        if drawn:
            places = (unit[:, None] * count + np.arange(count)).ravel()
            starts = np.arange(len(unit) + 1) * count
            matrix = csc_array((decisions.T.ravel(), places, starts), (units * count, len(unit)))
            both = (matrix @ values.T).reshape(units, count, -1)
        else:
            both = (decisions @ values.T)[None]
        ends = np.cumsum([len(columns[key][0]) for key in keys])[:-1]
        for (name, pivot, _), total in zip(keys, np.split(both, ends, axis=2), strict=True):
            flat = total.reshape(units, -1)
            _merge(sums, {(name, pivot, "by unit" if drawn else "steady"): flat})
    return sums


def _tile(pivots: ScanScorer, ledger: Ledger, drawn: bool) -> tuple[dict[_Key, Floats], dict]:
    """Return the sums that take no W, and each row's part of those that do."""
    rows, amounts = pivots.rows, Amounts.of(ledger)
    sums: dict[_Key, Floats] = {}
    by_row: dict = {}
    for pivot in range(len(pivots)):
        at = pivots.only(slice(pivot, pivot + 1))
        anchor, regressions = at.anchor(), at.regressions(ledger.loans)
        terms: list[Stack] = [[*at.form.terms(rows), anchor], *(r.terms(rows) for r in regressions)]
        # The first row of each array is the centre, and each later one nudges one regression.
        # Where γ is known well enough for two pivots, the slopes at one serve for both.
        sloped, owner = drawn and (len(pivots) > 2 or not pivot), pivot if len(pivots) > 2 else None
        nudges = _NUDGE * np.eye(len(terms) + 1)[1:, : None if sloped else 1, None]
        linear = [
            combine(r.centre, t) + n
            for r, t, n in zip(regressions, terms[1:], nudges[1:], strict=True)
        ]
        scores, slopes = at.at(anchor, nudges[0], linear, ledger.event), {}  # type: ignore[var-annotated]
        for name, side, amount, score, steady in entries(ledger, rows, scores, amounts):
            if score.ndim == 1:
                if not pivot:
                    _merge(by_row, {(name, None, side): amount * (rows.weight * score)})  # type: ignore[dict-item]
                continue
            centre = amount * (rows.weight * score[0])
            if steady:
                _merge(
                    sums, {(name, pivot, "steady"): crossed(ledger, side, centre).sum(axis=1)[None]}
                )
            else:
                _merge(by_row, {(name, pivot, side): centre})  # type: ignore[dict-item]
            for i, change in enumerate(score[1:] - score[0]):
                if change.any():
                    _merge(slopes, {(name, side, i): amount * (rows.weight / _NUDGE * change)})
        for (name, side, i), slope in slopes.items():
            live = slope.any(axis=1)
            total = np.zeros((sum(map(len, terms[i])), len(ledger.decisions), len(slope)))
            found = summed(terms[i], crossed(ledger, side, slope[live]).T)
            total[..., live] = found.reshape(*total.shape[:2], -1)
            sums[name, owner, i] = total.reshape(len(total), -1)
    return sums, by_row
