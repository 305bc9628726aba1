"""A running loan's outcome is not known yet, so what depends on it is averaged over both levels.

The balance and ψ are not linear in the outcome, so its chance is never put in its place there.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.pseudo_values import PseudoValues
from bayes_onesided.evidence.regressions import OpenRows


def chance(rows: OpenRows, selection: Any, shift: Any = 0.0) -> Floats:
    """Return each loan's chance of an outcome of 1, with a `shift` in the hazards' log odds.

    The hazards are those of approved loans, so a judged reject's chance is tilted by exp(−γy).
    The shift acts along the tangent. Along the curve, every loan's own noise would raise the mean
    of a rare event.
    """
    ahead = expit(rows.prospect - selection * rows.turned_down)
    ahead = ahead + ahead * (1 - ahead) * shift
    return np.where(rows.running * rows.seen, ahead, rows.targets[0])


def selected(rows: OpenRows, selection: Any) -> Floats:
    """Return γ·y in logit φ. For a running loan it is −log E[exp(−γY)], which averages o."""
    if not rows.has_hazards:
        return np.asarray(selection * rows.encoded[0])
    return -np.log1p(rows.encoded[0] * np.expm1(-selection))


def at_levels(
    score: Callable[[Floats, Floats], PseudoValues], rows: OpenRows, odds: Floats, selection: Any
) -> list[PseudoValues]:
    """Return `score(targets, odds)` at an outcome of 0 and of 1, given the averaged `odds`."""
    lowest = odds * np.exp(selected(rows, selection))
    return [score(y * rows.seen[None], lowest * np.exp(-selection * y)) for y in (0.0, 1.0)]


def averaged(levels: list[PseudoValues], chance: Floats) -> PseudoValues:
    """Return the mean of the scores `at_levels`, where the second has this chance."""

    def mean(low: Any, high: Any) -> Any:
        if isinstance(low, list):
            return list(map(mean, low, high))
        alike = low is high or (np.ndim(low) < chance.ndim and np.array_equal(low, high))
        return low if alike else low + chance * (high - low)

    return PseudoValues(*map(mean, *levels))
