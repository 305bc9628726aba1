"""Where along a curve the decision would change."""

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, zero_crossings

COLUMNS = ["at", "what", "below", "above"]
_SUBDIVISIONS = 100  # The best policy may change more than once between two points of the grid.


def tipping_points(grid: Floats, values: Floats, names: list[str], base: int = 0) -> pd.DataFrame:
    """Return where the best policy changes, and where a gain over the `base` one reaches zero.

    `values` is (point, policy), and is taken to be straight between the points.
    """
    positions = np.linspace(0, len(grid) - 1, (len(grid) - 1) * _SUBDIVISIONS + 1)
    x, *lines = (np.interp(positions, range(len(grid)), y) for y in (grid, *values.T))

    points, best = [], np.argmax(lines, axis=0)
    for i in np.flatnonzero(np.diff(best)).tolist():
        below, above = best[i], best[i + 1]
        lead = lines[below][i : i + 2] - lines[above][i : i + 2]
        at = np.interp(0, -lead, x[i : i + 2])
        points.append((at, "best policy", names[below], names[above]))
    for name, line in zip(names, lines, strict=True):
        for i, at in zero_crossings(x, gain := line - lines[base]):
            signs = ("positive", "negative") if gain[i] > 0 else ("negative", "positive")
            points.append((at, f"gain of {name}", *signs))
    return pd.DataFrame(points, columns=COLUMNS).sort_values("at", kind="stable", ignore_index=True)
