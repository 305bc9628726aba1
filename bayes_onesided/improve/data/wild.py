"""Find, clip and report special codes and other wild values (gross outliers) in a log."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import columns, extremes

# Large rewards in more than this share of the rows are taken to be real payoffs.
_MAX_WILD_REWARD_SHARE = 0.01


class Fence(NamedTuple):
    """The limits beyond which a column's values are wild, and the values that replace them.

    A value under `below` is clipped to `lowest`, the least ordinary value. A value over `above` is
    clipped to `highest`, the greatest.
    """

    below: float = -np.inf
    lowest: float = -np.inf
    highest: float = np.inf
    above: float = np.inf

    @classmethod
    def of(cls, values: Floats) -> "Fence":
        """Set a limit on each side that has wild values. A long tail has none."""
        ordinary = values[~extremes.isolated_outliers(values)]
        lowest, highest = float(ordinary.min()), float(ordinary.max())
        margin = (highest - lowest) / 2  # New rows may lie a little further out.
        low = (lowest - margin, lowest) if values.min() < lowest else (-np.inf, -np.inf)
        high = (highest, highest + margin) if values.max() > highest else (np.inf, np.inf)
        return cls(*low, *high)

    def side(self, values: Floats) -> Floats:
        """Return −1 below the fence, 1 above it and 0 within."""
        return 1.0 * (values > self.above) - (values < self.below)

    def clip(self, values: Floats) -> Floats:
        return np.select(
            [values < self.below, values > self.above], [self.lowest, self.highest], values
        )


def column_doubts(series: pd.Series, values: Floats, fence: Fence) -> list[Doubt]:
    """Return a doubt if a column of a view has values outside its fence."""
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
    """Return a doubt if some rewards are wild.

    A large payoff may be real, so it counts as wild only if it is rare or looks like a code.
    """
    if not (wild := extremes.isolated_outliers(values, max_share=_MAX_WILD_REWARD_SHARE)).any():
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
        f"{columns.describe_first_cell(series, wild)}; the others run from "
        f"{values[~wild].min():.6g} to {values[~wild].max():.6g}."
    )
