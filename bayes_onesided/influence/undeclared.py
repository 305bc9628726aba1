"""Cut-offs and knock-outs that show in the table, though the user did not declare them."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.data.table import Table

_LEAST_ROWS = 20
_LEAST_CONTRAST = 16  # decisions the other way just past the edge; by chance, once in 65,000


class Rule(NamedTuple):
    """All `rows`, which are those that the `words` describe, were approved or all were not."""

    column: Hashable
    words: str
    code: str
    approved: bool
    rows: Bools


def undeclared_rules(table: Table, judged: Bools) -> list[Rule]:
    """Search the model's columns. Each rule that is returned explains rows that no other does."""
    found: list[Rule] = []
    for name in (*table.roles.covariates, *table.roles.shadow):
        series = table.frame[name]
        if series.dtype.kind in "biuf":
            values = series.to_numpy(dtype=float, na_value=np.nan)
            found += _thresholds(name, np.where(judged, values, np.nan), table.approved)
        else:
            found += _levels(name, table, judged)
    rules, explained = [], np.zeros(len(table), dtype=bool)
    for rule in sorted(found, key=lambda rule: -rule.rows.sum()):
        if (rule.rows & ~explained).sum() >= _LEAST_ROWS:
            rules.append(rule)
            explained |= rule.rows
    return rules


def _thresholds(name: Hashable, values: Floats, approved: Bools) -> Iterator[Rule]:
    """Find an end of the column where decisions are all alike, and change abruptly."""
    known = ~np.isnan(values)
    for decision in (False, True):
        others = known & (approved != decision)
        for sign in (1.0, -1.0) if others.any() else ():
            x = sign * values
            edge = x[others].min()
            if (count := int((beyond := x < edge).sum())) < _LEAST_ROWS:
                continue
            inside = x[x >= edge]
            window = min(count, max(40, len(x) // 50), len(inside))
            near = (x >= edge) & (x <= np.partition(inside, window - 1)[window - 1])
            if others[near].mean() * window >= _LEAST_CONTRAST:
                limit = _shortest(x[beyond].max(), edge) * sign + 0.0
                side, symbol = ("under", "<") if sign > 0 else ("over", ">")
                text = f"{limit}".removesuffix(".0")
                code = f"(data[{name!r}] {symbol} {text})"
                yield Rule(name, f"{name!r} {side} {text}", code, decision, beyond)


def _shortest(low: float, high: float) -> float:
    """Return the number with the fewest digits in (low, high]."""
    rounded = (
        float(f"{x:.{digits}g}") for digits in range(1, 18) for x in (high, (low + high) / 2)
    )
    return next(x for x in rounded if low < x <= high)


def _levels(name: Hashable, table: Table, judged: Bools) -> Iterator[Rule]:
    """Find labels whose decisions are all alike, though many should have gone the other way."""
    codes = table.reader.factorize(table.frame[name])[0]
    known = judged & (codes >= 0)
    sizes = np.bincount(codes[known])
    for decision in (False, True) if known.any() else ():
        others = np.bincount(codes[known], table.approved[known] != decision)
        expected = sizes * others.sum() / sizes.sum()
        for code in np.flatnonzero(
            (others == 0) & (sizes >= _LEAST_ROWS) & (expected >= _LEAST_CONTRAST)
        ):
            rows = known & (codes == code)
            label = table.frame[name].iloc[int(rows.argmax())]
            yield Rule(
                name, f"{name!r} of {label!r}", f"(data[{name!r}] == {label!r})", decision, rows
            )
