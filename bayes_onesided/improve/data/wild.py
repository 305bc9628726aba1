"""Numbers that lie far from all the others, as special codes and slips of the keyboard do."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import columns

_CODE = re.compile(r"-?9{2,}\d?0*")
_TAIL = 0.1  # of the distinct values, at each end
_RARE = 0.01  # of the rows


class Fence(NamedTuple):
    """A value `below` or `above` the rest is wild, and is held at the `least` or `most` of them."""

    below: float = -np.inf
    least: float = -np.inf
    most: float = np.inf
    above: float = np.inf

    @classmethod
    def of(cls, values: Floats, *, gap: float = 5, gap_to_code: float = 0.5) -> "Fence":
        """Look in each tail for a gap that is `gap` times as wide as the values before it.

        A value such as 999 needs less of a gap. Each value counts once, so that a code cannot
        hide by being common. A long tail has no such gap, and is left alone.
        """
        distinct = np.unique(values)
        least, below = _edge(-distinct[::-1], gap, gap_to_code)
        return cls(-below, -least, *_edge(distinct, gap, gap_to_code))

    def side(self, values: Floats) -> Floats:
        """Return −1 below the fence, 1 above it and 0 within."""
        return 1.0 * (values > self.above) - (values < self.below)

    def hold(self, values: Floats) -> Floats:
        return np.select(
            [values < self.below, values > self.above], [self.least, self.most], values
        )


def _edge(distinct: Floats, gap: float, gap_to_code: float) -> tuple[float, float]:
    """Return the largest ordinary value, and the point beyond which values are wild."""
    n = len(distinct)
    start = int(_TAIL * n + 0.5)
    last = np.arange(max(start + 1, n - 1 - max(2, int(_TAIL * n))), n - 1)
    spans = distinct[last] - distinct[start] if len(last) else np.empty(0)
    widths = (distinct[last + 1] - distinct[last]) / spans
    for i in np.flatnonzero(widths > gap_to_code):
        if widths[i] > gap or _is_code(distinct[last[i] + 1]):
            return float(distinct[last[i]]), float(distinct[last[i]] + gap_to_code * spans[i])
    return np.inf, np.inf


def _is_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.15g}"))


def column_doubts(series: pd.Series, values: Floats, fence: Fence) -> list[Doubt]:
    """Name the wild cells of a column that someone saw."""
    if not (wild := fence.side(values) != 0).any():
        return []
    return [
        Doubt(
            f"Column {series.name!r} {_describe(series, values, wild)} So that they cannot "
            "flatten the column's effect, they are held at the nearest ordinary value. If they "
            "are a code, fill them in and add a yes/no column that marks them."
        )
    ]


def reward_doubts(series: pd.Series, values: Floats, counts: Floats) -> list[Doubt]:
    """Name wild rewards. A large payoff may be real, so it must be rare or look like a code."""
    wild = Fence.of(values, gap=20, gap_to_code=5).side(values) != 0
    rare = counts[wild].sum() <= max(1, _RARE * counts.sum())
    if not wild.any() or not (rare or _is_code(values[wild][0])):
        return []
    return [
        Doubt(
            f"Column {series.name!r} (the reward) {_describe(series, values, wild)} They are used "
            "as they stand, and will sway every value. Correct them if they are codes or mistakes."
        )
    ]


def _describe(series: pd.Series, values: Floats, wild: Bools) -> str:
    return (
        f"has values far from all its others in {columns.row_count(wild)}, first "
        f"{columns.first(series, wild)}; the others run from {values[~wild].min():.6g} to "
        f"{values[~wild].max():.6g}."
    )
