"""The array types that the package passes around, and blocks of their rows."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]


def blocks(rows: int, size: int = 8192) -> Iterator[slice]:
    """Cut rows into nearly equal slices of at most `size`."""
    edges = np.linspace(0, rows, -(-rows // size) + 1).astype(int).tolist()
    return map(slice, edges[:-1], edges[1:])


def evenly_spaced(count: int, most: int) -> Ints:
    """Return the positions of at most so many evenly spaced draws, out of `count`."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Return a mean among some people, or NaN if there are none."""
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)


def zero_crossings(x: Floats, y: Floats) -> Iterator[tuple[int, Floats]]:
    """Yield each i after which y changes sign, and x where the straight line reaches zero."""
    for i in np.flatnonzero(np.diff(y > 0)).tolist():
        yield i, x[i] + (x[i + 1] - x[i]) * y[i] / (y[i] - y[i + 1])


# A matrix is stored as (column, row). A `Stack` is several side by side, never copied whole.
type Stack = Sequence[Floats]


def linear_predictor(coef: Floats, stack: Stack) -> Floats:
    """Return each row's linear predictor. `coef` may have a leading axis of draws."""
    start, total = len(stack[0]), coef[..., : len(stack[0])] @ stack[0]
    for matrix in stack[1:]:
        if len(matrix):
            total += coef[..., start : start + len(matrix)] @ matrix
        start += len(matrix)
    return total


def weighted_sums(stack: Stack, weight: Floats) -> Floats:
    """Return Σ weight·column over the rows, for each column."""
    return np.concatenate([matrix @ weight for matrix in stack])


def gram(stack: Stack, weight: Floats) -> Floats:
    """Return Σ weight·column·columnᵀ over the rows, for weights that are not negative."""
    ends, root = np.cumsum([0, *map(len, stack)]), np.sqrt(weight)
    total, kind = np.zeros((ends[-1], ends[-1])), hessian_dtype(len(weight))
    for block in blocks(len(weight), 1024):
        scaled = np.empty((ends[-1], block.stop - block.start), dtype=kind)
        for matrix, start, stop in zip(stack, ends, ends[1:], strict=False):
            np.multiply(matrix[:, block], root[block], out=scaled[start:stop], casting="same_kind")
        total += scaled @ scaled.T
    return total


def hessian_dtype(rows: int) -> type:
    """On a long table, single precision halves the time of a Hessian and is exact enough.

    Gradients stay in double precision, so the modes that are found are the same.
    """
    return np.float32 if rows > 50_000 else np.float64


def group_sums(stack: Stack, weight: Floats, group: Ints, groups: int) -> Floats:
    """Return Σ weight·column over each group of rows, as (group, column)."""
    columns = (column for matrix in stack for column in matrix)
    return np.stack([np.bincount(group, column * weight, groups) for column in columns], axis=1)
