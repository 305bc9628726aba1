"""The formulas of Chu, Yang, Lu and Ghosh (ICLR 2025), on arrays that broadcast to (draw, row).

A is 1 for an approval, Y is the outcome, and φ is the chance of approval given x and y. K(t) is
the log moment generating function of the approved outcomes given x. Its derivative M(t) is their
mean after tilting by exp(ty). M(−γ) is the tilted mean, which is the rejects' mean outcome, and
M(−2γ) is the doubly tilted mean.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats

_MAX_LOG_ODDS = 40.0  # This only keeps the exponential from overflowing.


def rejection_odds(approval_logit: Floats) -> Floats:
    """Return the odds of rejection, o = (1 − φ)/φ = exp(−logit φ)."""
    return np.exp(np.fmin(-approval_logit, _MAX_LOG_ODDS))


def overlap(
    approval_logit: Floats, tilted_log_mgf: Floats, doubly_tilted_log_mgf: Floats
) -> Floats:
    """Return the overlap weight of the efficient score, which falls to 0 where o is huge.

        ω(x) = E[o | x, A = 1] / E[o + o² | x, A = 1] = expit(logit p + 2K(−γ) − K(−2γ))

    `approval_logit` is that of p = P(A = 1 | x). At γ = 0 the weight is p itself.
    """
    return np.fmax(expit(approval_logit + 2 * tilted_log_mgf - doubly_tilted_log_mgf), 0.0)


def imbalance(odds: Floats, approved: Floats, rejected: Floats) -> Floats:
    """Return A·o − (1 − A), which is A/φ − 1. Under the true φ its mean given x is zero."""
    return approved * odds - rejected


def efficient_score(imbalance: Floats, overlap: Floats, direction: Any = 1.0) -> Floats:
    """Return each row's term of the efficient score for φ's parameters: Theorem 4.5.

        S = (A·o − (1 − A))·ω(x)·direction

    The direction is a term B(u) of the approval model, or the tilted mean for γ.
    """
    return imbalance * overlap * direction


def efficient_imputation(overlap: Floats, tilted: Floats, doubly_tilted: Floats) -> Floats:
    """Return the imputation under which `augmented_ipw` has the least variance: Theorem 4.6.

    m(x) = ω·M(−γ) + (1 − ω)·M(−2γ)
    """
    return doubly_tilted + overlap * (tilted - doubly_tilted)


def augmented_ipw(missing: Any, weight: Any, outcome: Floats, imputed: Floats) -> Floats:
    """Return each row's part in the total of unseen outcomes, by augmented inverse weighting.

        missing·m + weight·(Y − m)

    `missing` marks the rows whose outcome is imputed by m. `weight` is the number of such rows for
    which a seen row stands, and is 0 for an unseen one. With missing = 1 − A, weight = A·o and the
    `efficient_imputation`, this plus A·Y is the ψ of Theorem 4.6.
    """
    return missing * imputed + weight * (outcome - imputed)


def trimming_factor(overlap: Floats, rows: int) -> Floats:
    """Return κ = min(1, ω·√n·ln n / 5), which shrinks the weights to 0 where overlap is poor.

    The bound √n·ln n / 5 on a weight is that of Gruber et al. (2022) for n rows.
    """
    return np.minimum(1.0, overlap * (np.sqrt(rows) * np.log(rows) / 5))


class InverseWeights(NamedTuple):
    """For how many unseen `approvals` and `rejections` like itself a seen row stands.

    `control` is the coefficient of the control variate, which has mean zero given x.
    """

    approvals: Floats
    rejections: Floats
    control: Floats


def inverse_weights(
    odds: Floats,
    overlap: Floats,
    imbalance: Floats,
    seen_chance: Floats,
    unseen_chance: Floats,
    cell_chance: Floats,
    rows: int,
) -> InverseWeights:
    """Return the inverse probability weights of judged rows.

        approvals = u / (q + o·s),    rejections = κ·o·(1 − s) / (q + o·s)
        control = κ·(A·o − (1 − A))·ω / (ω + s)

    q and u are an approval's chances of a loan whose outcome is seen, and of one whose outcome is
    not. s is a reject's chance of being seen in the test cell. In the paper q = 1 and u = s = 0.
    """
    trimming = trimming_factor(overlap + cell_chance, rows)
    inverse_chance = 1 / (seen_chance + odds * cell_chance)
    control = trimming * imbalance
    if np.any(cell_chance):
        control *= overlap / (overlap + cell_chance + 1e-12)
    rejections = trimming * odds * (1 - cell_chance) * inverse_chance
    return InverseWeights(unseen_chance * inverse_chance, rejections, control)
