"""The formulas of Chu et al. and of the scan, each once, on arrays that broadcast.

K(t) is the log of the approved outcomes' moment generating function, and M(t) its derivative.
`once` and `twice` are K or M at −γ and at −2γ.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats

_MOST_LOG_ODDS = 40.0


def odds(approval_logit: Floats) -> Floats:
    """Return o, the odds of rejection, from logit φ = α + γy."""
    return np.exp(np.fmin(-approval_logit, _MOST_LOG_ODDS))


def share(chance_logit: Floats, once: Floats, twice: Floats) -> Floats:
    """Return E[o] / E[o + o²] among the approved, from logit P(A = 1 | x) and K."""
    return np.fmax(expit(chance_logit + 2 * once - twice), 0.0)


def gap(odds: Floats, approved: Floats, rejected: Floats) -> Floats:
    """Return A·o − (1 − A). Given x, its mean is zero."""
    return approved * odds - rejected


def imputed(share: Floats, once: Floats, twice: Floats) -> Floats:
    """Return m, the guess of the outcome that makes the influence function efficient, from M."""
    return twice + share * (once - twice)


def efficient_score(gap: Floats, share: Floats, direction: Any = 1.0) -> Floats:
    """Return each row's term of the efficient score along B(u) or h: Theorem 4.5."""
    return gap * share * direction


def hidden_influence(gap: Floats, target: Floats, imputed: Floats) -> Floats:
    """Return ψ − A·Y of Theorem 4.6. The `target` must be 0 for the rejected."""
    return gap * (target - imputed)


def trust(overlap: Floats, rows: int) -> Floats:
    """Return κ, which is 1 where weights can be relied on, and falls to 0 without overlap."""
    return np.minimum(1.0, overlap * (np.sqrt(rows) * np.log(rows) / 5))


class StandIn(NamedTuple):
    """For how many unseen applicants like itself a seen row stands, on each side.

    `control` multiplies M(−γ) − M(−2γ). It has mean zero, and only lowers the variance.
    """

    approvals: Floats
    rejections: Floats
    control: Floats


def stand_in(
    odds: Floats, share: Floats, gap: Floats, seen: Floats, unseen: Floats, cell: Floats, rows: int
) -> StandIn:
    """Return the weights of judged rows.

    `seen` and `unseen` are an approval's chances of a loan whose outcome is known, and of one
    whose outcome is not. `cell` is a reject's chance of being seen.
    """
    kappa, found = trust(share + cell, rows), 1 / (seen + odds * cell)
    control = kappa * gap * (1 - share)
    if np.any(cell):
        control *= share / (share + cell + 1e-12)
    return StandIn(unseen * found, kappa * odds * (1 - cell) * found, control)
