"""The array types that the package passes around, and blocks of their rows."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_onesided._util.parallel import thread_map

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]

# Arithmetic on a longer table goes by blocks of this many rows, so that it needs little memory.
LONG_BLOCK = 131_072
_CAST_ROWS = 4096  # of a matrix in single precision, which are made double at a time


def blocks(rows: int, size: int = 8192) -> Iterator[slice]:
    """Cut rows into nearly equal slices of at most `size`."""
    edges = np.linspace(0, rows, -(-rows // size) + 1).astype(int).tolist()
    return map(slice, edges[:-1], edges[1:])


def evenly_spaced(count: int, most: int) -> Ints:
    """Return the positions of at most so many evenly spaced draws, out of `count`."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def take_rows(array: Any, rows: Any) -> Any:
    """Return `array[..., rows]`, laid out so that the rows stay next to each other in memory."""
    contiguous = isinstance(array, np.ndarray) and array.flags.c_contiguous  # or `take` copies it
    by_position = contiguous and np.asarray(rows).dtype.kind == "i"
    return array.take(rows, axis=-1) if by_position else array[..., rows]


@np.errstate(all="ignore")
def sum_of_tuples(parts: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Add up tuples entry by entry."""
    return reduce(lambda a, b: tuple(map(add, a, b)), parts)


def sparse_product(draws: Floats, sums: Floats, needed: Ints | None = None) -> Floats:
    """Return `draws` @ `sums`, or only its `needed` rows, passing over the zeros in `sums`.

    Those are many: a count has no slope, and a small group has rows in only a few units.
    """
    needed, nonzero = np.arange(len(draws)) if needed is None else needed, sums != 0
    product = np.zeros((len(needed), sums.shape[1]))
    present, used = nonzero.any(axis=1), nonzero.any(axis=0)
    if present.mean() < 0.5:
        draws, sums = draws[:, present], sums[present]
    sums = sums[:, used]
    for block in blocks(len(needed), 256):
        product[block, used] = draws[needed[block]].dot(sums)
    return product


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Return a mean among some people, or NaN if there are none."""
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)


def zero_crossings(x: Floats, y: Floats) -> Iterator[tuple[int, Floats]]:
    """Yield each i after which y changes sign, and x where the straight line reaches zero."""
    for i in np.flatnonzero(np.diff(y > 0)).tolist():
        yield i, x[i] + (x[i + 1] - x[i]) * y[i] / (y[i] - y[i + 1])


# A matrix is stored as (column, row). A `Stack` is several side by side, never copied whole.
# A very large one is stored in single precision, but is multiplied in double.
type Stack = Sequence[Floats]


def linear_predictor(coef: Floats, stack: Stack) -> Floats:
    """Return each row's linear predictor. `coef` may have a leading axis of draws."""
    if _needs_casting(stack):
        return np.concatenate([linear_predictor(coef, part) for _, part in _cast(stack)], axis=-1)
    start, total = len(stack[0]), coef[..., : len(stack[0])] @ stack[0]
    for matrix in stack[1:]:
        if len(matrix):
            total += coef[..., start : start + len(matrix)] @ matrix
        start += len(matrix)
    return total


def weighted_sums(stack: Stack, weight: Floats) -> Floats:
    """Return Σ weight·column over the rows, for each column."""
    if _needs_casting(stack):
        return np.asarray(sum(weighted_sums(part, weight[rows]) for rows, part in _cast(stack)))
    # `@` blocks other threads if its result is small, and `dot` copies a slice of a matrix.
    return np.concatenate([m.dot(weight) if m.flags.forc else m @ weight for m in stack])


def _needs_casting(stack: Stack) -> bool:
    return stack[0].dtype == np.float32 and stack[0].shape[1] > _CAST_ROWS


def _cast(stack: Stack) -> Iterator[tuple[slice, Stack]]:
    for rows in blocks(stack[0].shape[1], _CAST_ROWS):
        yield rows, [matrix[:, rows].astype(float) for matrix in stack]


def gram(stack: Stack, weight: Floats, dtype: type | None = None) -> Floats:
    """Return Σ weight·column·columnᵀ over the rows, for weights that are not negative."""
    ends, root = np.cumsum([0, *map(len, stack)]), np.sqrt(weight)
    total, kind = np.zeros((ends[-1], ends[-1])), dtype or hessian_dtype(len(weight))
    weighted = np.flatnonzero(weight)
    pieces: Iterable[Any] = blocks(len(weight), 2048)
    if len(weighted) < 0.6 * len(weight):  # Gathering those rows then costs less than it saves.
        pieces = (weighted[block] for block in blocks(len(weighted), 2048))
    for rows in pieces:
        scale = root[rows]
        scaled = np.empty((ends[-1], len(scale)), dtype=kind)
        for matrix, start, stop in zip(stack, ends, ends[1:], strict=False):
            np.multiply(take_rows(matrix, rows), scale, out=scaled[start:stop], casting="same_kind")
        total += scaled.dot(scaled.T)
    return total


def hessian_dtype(rows: int) -> type:
    """On a long table, single precision halves the time of a Hessian and is exact enough.

    Gradients stay in double precision, so the modes that are found are the same.
    """
    return np.float32 if rows > 50_000 else np.float64


def group_sums(stack: Stack, weight: Floats, group: Ints, groups: int) -> Floats:
    """Return Σ weight·column over each group of rows, as (group, column)."""

    def of_block(rows: slice) -> Floats:
        columns = (column for matrix in stack for column in matrix[:, rows])
        w = np.broadcast_to(weight, len(group))[rows]
        return np.stack([np.bincount(group[rows], x * w, groups) for x in columns], axis=1)

    pieces = list(blocks(len(group), LONG_BLOCK)) or [slice(0)]
    return reduce(np.add, thread_map(of_block, zip(pieces)))
