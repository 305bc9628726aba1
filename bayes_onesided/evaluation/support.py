"""Where a policy's value rests on extrapolation, or on information that the model lacks."""

from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints, ratio
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import UNBOUNDED, Ledger, Totals
from bayes_onesided.estimation.totals import add_up
from bayes_onesided.evaluation.totals import reweighted_book
from bayes_onesided.questions.ledgers import COUNT, PAYOFF

NOTABLE_SHARE = 0.01  # of a policy's approvals
WARNING_SHARE = 0.05  # Under this share of an answer's rows, extrapolation is flagged but no more.
# An imbalance must be both significant and large, since many policies and groups are tested.
_STANDARD_ERRORS = 4.0
_NOTABLE_IMBALANCE = 0.03  # of the rejected part's size
_MIN_REJECTIONS = 30


class Overlap(NamedTuple):
    """As (group, policy): the share of approvals that go to `unsupported_rows`.

    `worst` and `best` are the value if all of those turn out as badly, or as well, as they
    can. They are NaN for an unbounded outcome.
    """

    share: Floats
    worst: Floats
    best: Floats


def unsupported_rows(influence: InfluenceFunctions) -> Bools:
    """Mark the applicants whose outcome is unseen, as are those of nearly all similar rows."""
    rows = influence.model.rows
    return (rows.support < 1) & (rows.seen == 0)


def overlap(
    influence: InfluenceFunctions, ledger: Ledger, estimator: str, values: Floats
) -> Overlap:
    """Return each policy's share of unsupported approvals, and Manski's worst-case bounds.

        bound = value + Σ w·π·(the least or greatest payoff − ψ) / (the group's weight)

    The sum is over the unsupported rows. `values` is (draw, group, policy).
    """
    pseudo, ledger = reweighted_book(influence.draws(estimator), ledger)
    rows, unsupported = pseudo.rows, np.flatnonzero(unsupported_rows(influence))
    if not len(unsupported):
        return Overlap(*np.multiply.outer([0, np.nan, np.nan], np.ones(values.shape[1:])))
    unsupported_ledger, weight = ledger.on(unsupported), rows.weight[unsupported]

    def by_group(terms: Any, group: Ints) -> Floats:
        return np.stack([np.bincount(group, t, ledger.groups) for t in terms], axis=1)

    offers = (rows.weight * np.where(rows.approved, *sides) for sides in ledger.decisions)
    unsupported_offers = (
        np.where(rows.approved[unsupported], *unsupported_ledger.decisions.swapaxes(0, 1)) * weight
    )
    share = np.nan_to_num(
        ratio(
            by_group(unsupported_offers, unsupported_ledger.group), by_group(offers, ledger.group)
        )
    )
    if np.abs(ledger.extremes).max() >= UNBOUNDED or share.max() < NOTABLE_SHARE:
        return Overlap(share, share * np.nan, share * np.nan)
    size = np.bincount(ledger.group, rows.weight, ledger.groups)[:, None] + 1e-300
    value = values.mean(axis=0)
    totals = add_up(pseudo.on(unsupported), unsupported_ledger)
    extrapolated = (totals.approved + totals.rejected)[..., PAYOFF].mean(axis=0)
    unsupported_offers *= rows.booking[unsupported] if ledger.loans else 1.0
    worst, best = (
        value
        + (by_group(unsupported_offers * end[PAYOFF], unsupported_ledger.group) - extrapolated)
        / size
        for end in unsupported_ledger.bounds()
    )
    return Overlap(share, np.minimum(worst, value), np.maximum(best, value))


def outside_information(names: list[str], totals: Totals) -> list[str]:
    """Name the policies that, alone or with the payoff, know what drove approval beyond the model.

    Weighted by their odds of rejection, the approved should stand in for the rejected among any
    set of applicants. They do not if the set was picked with such knowledge.
    """
    imbalance, size = (
        total[..., [COUNT, PAYOFF]] for total in (totals.imbalance, totals.imbalance_scale)
    )
    flagged = unbalanced(imbalance, size).any(axis=(0, 2))
    return [name for name, is_flagged in zip(names, flagged, strict=True) if is_flagged]


def unbalanced(imbalance: Floats, size: Floats) -> Bools:
    """Mark large and significant imbalances, given draws whose last axis starts with the count."""
    centre, sd = np.abs(np.median(imbalance, axis=0)), imbalance.std(axis=0)
    significant = (centre > _STANDARD_ERRORS * sd) & (
        centre > _NOTABLE_IMBALANCE * size.mean(axis=0)
    )
    # The bootstrap understates the variance where few rejections were seen.
    rejections = (size[..., :1] + np.maximum(imbalance[..., :1], 0)).mean(axis=0)
    return significant & (rejections >= _MIN_REJECTIONS)
