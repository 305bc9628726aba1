"""Values that lie far from the rest of a column: outliers, likely codes, and clipping limits."""

import re

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats

# At most this many distinct values at each end of a column can be outliers.
_MAX_OUTLIERS_PER_END = 10
# An outlier lies beyond a gap of this many times the range of the other values.
_OUTLIER_GAP = 10.0
# Numbers that are commonly used as codes, such as 999, 9998, 777 and the 32-bit limits.
_CODE_PATTERN = re.compile(r"9{2,}(\.9+)?|9{2,}\d|9{3,}\d\d|7{3,}|8{3,}|2147483647|2147483648")


def isolated_outliers(values: Floats, max_share: float = 1 / 3) -> Bools:
    """Mark the few extreme values that a wide gap separates from all the others.

    The gap must exceed ten times the range of the other values, or just that range for values
    that look like codes, such as 9999. Unless they look like codes, values that fill more than
    `max_share` of the rows are taken to be real.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    size = len(distinct)
    if size < 3:
        return np.zeros(len(values), dtype=bool)
    trimmed = min(_MAX_OUTLIERS_PER_END, (size - 1) // 2)
    low, high = trimmed, size - 1 - trimmed
    if low == high:
        nearer_below = distinct[low] - distinct[low - 1] < distinct[low + 1] - distinct[low]
        low, high = (low - 1, high) if nearer_below else (low, high + 1)

    def is_separated(edge: int, beyond: slice, step: int) -> bool:
        gap = abs(distinct[edge + step] - distinct[edge]) / (distinct[high] - distinct[low])
        if all(map(_looks_like_code, distinct[beyond])):
            return bool(gap > 1)
        rare = counts[beyond].sum() <= max(2, max_share * counts.sum())
        return bool(gap > _OUTLIER_GAP and rare and high - low >= 4)

    while True:
        if low > 0 and not is_separated(low, slice(low), -1):
            low -= 1
        elif high < size - 1 and not is_separated(high, slice(high + 1, None), 1):
            high += 1
        else:
            return (values < distinct[low]) | (values > distinct[high])


def likely_codes(values: Floats) -> Bools:
    """Mark what is probably a code: an outlier that recurs, or such as -1 or -99 among amounts."""
    outliers = isolated_outliers(values)
    codes = [
        value
        for value, count in zip(*np.unique(values[outliers], return_counts=True), strict=True)
        if count > 1 or _looks_like_code(value)
    ]
    negative = np.unique(values[values < 0])
    if (
        len(negative) <= 4
        and (values < 0).sum() >= 5
        and len(np.unique(values[values >= 0])) >= 15
        and all(value in (-1, -7, -8, -9) or _looks_like_code(value) for value in negative)
    ):
        codes += list(negative)
    return np.isin(values, codes)


def clipping_limits(values: Floats) -> tuple[float, float]:
    """Return clipping limits: the 1st to 99th percentile range, widened by its length each way."""
    distinct, counts = np.unique(values, return_counts=True)
    # A column that is mostly one value takes its spread from the other values.
    majority_value = distinct[counts > len(values) / 2] if len(distinct) > 1 else distinct[:0]
    varying = values[~np.isin(values, majority_value)]
    ends = np.quantile(varying, 0.01, method="higher"), np.quantile(varying, 0.99, method="lower")
    low, high = min(*ends, *majority_value), max(*ends, *majority_value)
    return float(2 * low - high), float(2 * high - low)


def _looks_like_code(value: float) -> bool:
    return _CODE_PATTERN.fullmatch(f"{abs(value):.15g}") is not None
