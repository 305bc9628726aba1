"""Values that lie far from the rest of a column: the fence that holds them, and likely codes."""

import re

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats

_MOST_WILD = 10  # distinct values at each end
_FAR = 10.0  # times the range of the other values
_CODE = re.compile(r"9{2,}(\.9+)?|9{2,}\d|9{3,}\d\d|7{3,}|8{3,}|2147483647|2147483648")


def wild(values: Floats, most: float = 1 / 3) -> Bools:
    """Mark the few values that a wide empty stretch parts from all the others.

    The stretch is ten times the others' range, or once that range for a value such as 9999.
    Unless they look like codes, values that fill more than the share `most` of the rows are real.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    size = len(distinct)
    if size < 3:
        return np.zeros(len(values), dtype=bool)
    trimmed = min(_MOST_WILD, (size - 1) // 2)
    low, high = trimmed, size - 1 - trimmed
    if low == high:
        nearer_below = distinct[low] - distinct[low - 1] < distinct[low + 1] - distinct[low]
        low, high = (low - 1, high) if nearer_below else (low, high + 1)

    def apart(edge: int, beyond: slice, step: int) -> bool:
        gap = abs(distinct[edge + step] - distinct[edge]) / (distinct[high] - distinct[low])
        if all(map(_looks_like_code, distinct[beyond])):
            return bool(gap > 1)
        rare = counts[beyond].sum() <= max(2, most * counts.sum())
        return bool(gap > _FAR and rare and high - low >= 4)

    while True:
        if low > 0 and not apart(low, slice(low), -1):
            low -= 1
        elif high < size - 1 and not apart(high, slice(high + 1, None), 1):
            high += 1
        else:
            return (values < distinct[low]) | (values > distinct[high])


def likely_codes(values: Floats) -> Bools:
    """Mark what is probably a code: a wild value that recurs, or -1 or -99 among amounts."""
    far = wild(values)
    found = [
        value
        for value, count in zip(*np.unique(values[far], return_counts=True), strict=True)
        if count > 1 or _looks_like_code(value)
    ]
    negative = np.unique(values[values < 0])
    if (
        len(negative) <= 4
        and (values < 0).sum() >= 5
        and len(np.unique(values[values >= 0])) >= 15
        and all(value in (-1, -7, -8, -9) or _looks_like_code(value) for value in negative)
    ):
        found += list(negative)
    return np.isin(values, found)


def fences(values: Floats) -> tuple[float, float]:
    """Return the range from the 1st to the 99th percentile, widened by its length on each side."""
    distinct, counts = np.unique(values, return_counts=True)
    # A column that is mostly one value takes its spread from the other values.
    usual = distinct[counts > len(values) / 2] if len(distinct) > 1 else distinct[:0]
    spread = values[~np.isin(values, usual)]
    ends = np.quantile(spread, 0.01, method="higher"), np.quantile(spread, 0.99, method="lower")
    low, high = min(*ends, *usual), max(*ends, *usual)
    return float(2 * low - high), float(2 * high - low)


def _looks_like_code(value: float) -> bool:
    return _CODE.fullmatch(f"{abs(value):.15g}") is not None
