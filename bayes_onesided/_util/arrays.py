"""The array types that the package passes around, and blocks of their rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]


def blocks(rows: int, size: int = 8192) -> Iterator[slice]:
    """Cut rows into nearly equal slices of at most `size`."""
    edges = np.linspace(0, rows, -(-rows // size) + 1).astype(int).tolist()
    return map(slice, edges[:-1], edges[1:])


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Return a mean among some people, or NaN if there are none."""
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)
