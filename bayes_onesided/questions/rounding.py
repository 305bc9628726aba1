"""Thresholds that people can read, written so that they read back exactly."""

import math


def roundest_between(low: float, high: float) -> float:
    """Return a number with few digits that is `low`, or lies clear of both ends and between them.

    Keeping clear means that single-precision copies of the ends still fall on their own sides.
    """
    middle, margin = low / 2 + high / 2, high / 100 - low / 100
    coarsest = -math.ceil(math.log10(max(abs(low), abs(high)) or 1.0)) - 1
    for digits in range(coarsest, coarsest + 18):
        if low + margin < (near := round(middle, digits)) < high - margin:
            return near + 0.0
        if round(low, digits) == low:
            break
    return low + 0.0


def format_exactly(value: float) -> str:
    """Write a number in full, with separators between the thousands."""
    return f"{value:,}".removesuffix(".0")
