"""The values of an assumption at which a study answers."""

from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats

_MAX_POINTS = 200


def read_grid(grid: Any) -> Floats:
    """Return the user's grid, checked, sorted and without repeats."""
    points = np.asarray(grid, dtype=float)
    if points.ndim != 1 or not np.isfinite(points).all() or not 1 <= len(points) <= _MAX_POINTS:
        raise ValueError(f"grid must be a list of 1 to {_MAX_POINTS} finite numbers.")
    return np.unique(points)


def round_grid(low: float, high: float, count: int = 10) -> Floats:
    """Return about `count` multiples of a round step, from `low` or below to `high` or above."""
    exact_step = (high - low) / count
    round_steps = 10 ** np.floor(np.log10(exact_step)) * np.array([1, 2, 2.5, 5, 10])
    step = round_steps[np.argmax(round_steps >= exact_step)]
    multiples = np.arange(np.floor(low / step + 1e-9), np.ceil(high / step - 1e-9) + 1)
    return np.array([float(f"{x:.6g}") for x in multiples * step])
