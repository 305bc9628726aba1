"""The spread that the bootstrap lacks where it saw few events, or none.

Reweighting rows cannot imagine a default that did not happen. So each total is also given the
variance by which its seen outcomes fall short of what the model expected of them. With e a row's
effect on the total, and moments of the outcome about the model's guess,

    jump² = Σ e⁴·μ₄ / Σ e²·μ₂        missing = (Σ e²·μ₂ − Σ e²·residual²) / jump² + ½

`jump` is what one event does to the total, and `missing` is in events. The half is Jeffreys'
prior. At most three can be missing by chance, so a total with many events is left as it was.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_onesided._util.arrays import Floats, Ints

POWERS = (1, 2, 2, 3, 4)  # of e, for the direction of its effect, the residual, and μ₂ to μ₄
_MOST_MISSING = 3.0


def moments(outcome: Floats, guess: Floats, *, event: bool) -> Floats:
    """Return what goes with each of the `POWERS`. A number has only its residual's moments."""
    residual = outcome - guess
    squared, v = residual * residual, guess * (1 - guess)
    if event:
        return np.stack([v, squared, v, v * (1 - 2 * guess), v * (1 - 3 * v)])
    return np.stack([squared, squared, squared, squared * residual, squared * squared])


def sums(decisions: Floats, effects: Floats, of_rows: Floats, group: Ints, groups: int) -> Floats:
    """Return the sums above as (group, policy, quantity, moment).

    `effects` are (quantity, target, row), and the moments `of_rows` are (target, moment, row).
    """
    found = np.zeros((groups, len(decisions), len(effects), len(POWERS)))
    members: Any = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
    members = members if groups > 1 else [slice(None)]
    taken, effect = decisions, effects
    for i, power in enumerate(POWERS):
        if i and power > POWERS[i - 1]:
            taken, effect = taken * decisions, effect * effects
        by_row = (effect * of_rows[:, i]).sum(axis=1)
        for own, rows in zip(found, members, strict=False):
            own[..., i] = taken[:, rows] @ by_row[:, rows].T
    return found


@np.errstate(all="ignore")
def lacking(summed: Floats, draws: int, side: int) -> Floats:
    """Return draws with mean zero, of the variance that is missing and about an event's skew.

    All totals of one side share their luck, so that like policies stay paired.
    """
    direction, seen, second, third, fourth = np.moveaxis(summed, -1, 0)
    jump = np.sqrt(fourth / second)
    missing = np.clip((second - seen) / jump**2 + 0.5, 0, _MOST_MISSING)
    bend = np.clip(third / (second * jump) / np.sqrt(missing) / 3, -0.7, 0.7)
    sd, bend = np.nan_to_num([jump * np.sqrt(missing / (1 + 2 * bend**2)), bend], posinf=0.0)
    luck = np.random.default_rng(side).permutation(ndtri((np.arange(draws) + 0.5) / draws))
    luck = luck.reshape(-1, *[1] * (sd.ndim - 1))
    return np.asarray(sd * (np.sign(direction) * luck + bend * (luck**2 - np.mean(luck**2))))
