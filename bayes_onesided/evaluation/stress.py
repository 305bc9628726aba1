"""Stressing the outcomes that were counted, as opposed to those that the model expects.

A policy may read a score that the model lacks, and its loans are then safer than the model's law
says. So the law is first calibrated to each policy's counted bad rate, by exponential tilting:

    logit q̃ = logit q + Σ λ·π        over the policies, where q is a row's chance of ending badly

The stress then multiplies the odds of q̃. One law serves all the policies, so their totals add up.
"""

from collections.abc import Callable

import numpy as np

from bayes_onesided._util.arrays import Floats, ratio
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.loan_endings import BAD, LOANS, LoanEndings
from bayes_onesided.regression.newton import newton

_PRIOR_SD = 2.5  # of each λ. It keeps a policy with no bad loan from a chance of exactly 0.
_RANK_TOLERANCE = 1e-9  # Beyond this, one policy is a sum of the others.


def calibrated(endings: LoanEndings, counted: Floats, rows: int) -> LoanEndings:
    """Tilt the law to the bad rates of `counted`, (policy, quantity), from so many `rows`.

    λ is the mode of a logistic regression on the policies' decisions, with logit q as an offset.
    """
    chance, size = endings.means[BAD].clip(0, 1), rows * endings.weight * endings.booking
    loans, rate = endings.offers @ size, ratio(counted[:, BAD], counted[:, LOANS]).clip(0, 1)
    target = np.where(np.isnan(rate), endings.offers @ (size * chance), rate * loans)

    def expand(coef: Floats) -> tuple[float, Floats, Callable[[], Floats]]:
        raised = chance * np.exp(coef @ endings.offers)
        tilted = raised / (total := 1 - chance + raised)
        return (
            float(coef @ target - size @ np.log(total)),
            target - endings.offers @ (size * tilted),
            lambda: endings.offers * (size * tilted * (1 - tilted)) @ endings.offers.T,
        )

    mode = newton(expand, np.zeros(len(target)), np.full(len(target), _PRIOR_SD**-2))
    return endings.tilted(mode.point @ endings.offers)


def under_stress(endings: LoanEndings, counted: Floats, stress: float) -> Floats:
    """Return `counted`, (draw, policy, quantity), at `stress` times the odds of going bad.

    A draw's loans and bad loans differ a little from the law's. To first order, the law matches
    them if each row's weight is multiplied by 1 + Σ a·π, and its log odds move by Σ b·π. The draw
    then moves as that law does under the stress.
    """
    if not (endings.total(endings.slopes[BAD]) > 0).any():
        raise DataError(
            "No outcome counts as bad, so there is nothing to stress. Say which outcomes are bad "
            "with bad=."
        )

    def by_pair(per_loan: Floats) -> Floats:
        return endings.total(endings.offers * per_loan)

    def solve(per_loan: Floats, gaps: Floats) -> Floats:
        return gaps @ np.linalg.pinv(by_pair(per_loan), _RANK_TOLERANCE, hermitian=True)

    means, slopes, stressed = endings.means, endings.slopes, endings.tilted(np.log(stress))
    gaps = counted - endings.total(means).T
    a = solve(means[LOANS], gaps[..., LOANS])
    b = solve(slopes[BAD], gaps[..., BAD] - a @ by_pair(means[BAD]))
    shifts = [
        endings.total(change) + a @ by_pair(change) + b @ by_pair(change_of_slope)
        for change, change_of_slope in zip(
            stressed.means - means, stressed.slopes - slopes, strict=True
        )
    ]
    moved = counted + np.stack(shifts, axis=-1)
    moved[..., BAD] = moved[..., BAD].clip(0, moved[..., LOANS])
    return moved
