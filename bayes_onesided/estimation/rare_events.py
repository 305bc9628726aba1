"""The variance that the bootstrap lacks where it saw few events, or none.

The bootstrap gives no variance where no default was seen. So each total is also given the
variance by which its seen outcomes fall short of what the model expected of them. With e a row's
effect on the total, and μ the moments of the outcome about the model's mean,

    event size² = Σ e⁴·μ₄ / Σ e²·μ₂
    missing events = (Σ e²·μ₂ − Σ e²·residual²) / event size² + ½

The half is Jeffreys' prior. At most three events can be missing by chance, so a total with many
events is left as it was.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_onesided._util.arrays import Floats, Ints

POWERS = (1, 2, 2, 3, 4)  # of e, for the direction of its effect, the residual, and μ₂ to μ₄
_MAX_MISSING = 3.0


def moments(outcome: Floats, mean: Floats, *, event: bool) -> Floats:
    """Return what goes with each of the `POWERS`. A number has only its residual's moments."""
    residual = outcome - mean
    squared, v = residual * residual, mean * (1 - mean)
    if event:
        return np.stack([v, squared, v, v * (1 - 2 * mean), v * (1 - 3 * v)])
    return np.stack([squared, squared, squared, squared * residual, squared * squared])


def sums(decisions: Floats, effects: Floats, of_rows: Floats, group: Ints, groups: int) -> Floats:
    """Return the sums above as (group, policy, quantity, moment).

    `effects` are (quantity, target, row), and the moments `of_rows` are (target, moment, row).
    """
    totals = np.zeros((groups, len(decisions), len(effects), len(POWERS)))
    members: Any = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
    members = members if groups > 1 else [slice(None)]
    decision_power, effect_power = decisions, effects
    for i, power in enumerate(POWERS):
        if i and power > POWERS[i - 1]:
            decision_power, effect_power = decision_power * decisions, effect_power * effects
        by_row = (effect_power * of_rows[:, i]).sum(axis=1)
        for of_group, rows in zip(totals, members, strict=False):
            of_group[..., i] = decision_power[:, rows] @ by_row[:, rows].T
    return totals


@np.errstate(all="ignore")
def missing_spread(summed: Floats, draws: int, side: int) -> Floats:
    """Return draws with mean zero, of the variance that is missing and about an event's skew.

    All totals of one side share their noise, so that like policies stay paired.
    """
    direction, seen, second, third, fourth = np.moveaxis(summed, -1, 0)
    event_size = np.sqrt(fourth / second)
    missing = np.clip((second - seen) / event_size**2 + 0.5, 0, _MAX_MISSING)
    skew = np.clip(third / (second * event_size) / np.sqrt(missing) / 3, -0.7, 0.7)
    sd, skew = np.nan_to_num([event_size * np.sqrt(missing / (1 + 2 * skew**2)), skew], posinf=0.0)
    noise = np.random.default_rng(side).permutation(ndtri((np.arange(draws) + 0.5) / draws))
    noise = noise.reshape(-1, *[1] * (sd.ndim - 1))
    return np.asarray(sd * (np.sign(direction) * noise + skew * (noise**2 - np.mean(noise**2))))
