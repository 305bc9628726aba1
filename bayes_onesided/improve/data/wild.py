"""What becomes of special codes and other wild values in a log."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import columns, extremes

_RARE = 0.01  # of the rows


class Fence(NamedTuple):
    """A value `below` or `above` the rest is wild, and is held at the `least` or `most` of them."""

    below: float = -np.inf
    least: float = -np.inf
    most: float = np.inf
    above: float = np.inf

    @classmethod
    def of(cls, values: Floats) -> "Fence":
        """Fence each side that has wild values. A long tail has none, and is left alone."""
        ordinary = values[~extremes.wild(values)]
        least, most = float(ordinary.min()), float(ordinary.max())
        room = (most - least) / 2  # for new rows that are only a little further out
        low = (least - room, least) if values.min() < least else (-np.inf, -np.inf)
        high = (most, most + room) if values.max() > most else (np.inf, np.inf)
        return cls(*low, *high)

    def side(self, values: Floats) -> Floats:
        """Return −1 below the fence, 1 above it and 0 within."""
        return 1.0 * (values > self.above) - (values < self.below)

    def hold(self, values: Floats) -> Floats:
        return np.select(
            [values < self.below, values > self.above], [self.least, self.most], values
        )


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


def reward_doubts(series: pd.Series, values: Floats) -> list[Doubt]:
    """Name wild rewards. A large payoff may be real, so it must be rare or look like a code."""
    if not (wild := extremes.wild(values, most=_RARE)).any():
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
