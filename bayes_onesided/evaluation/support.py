"""Where a policy's value leans on something that the data cannot vouch for."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints, ratio
from bayes_onesided._util.checks import Doubt
from bayes_onesided.evaluation.population.totals import in_book
from bayes_onesided.evaluation.question import COUNT, PAYOFF
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.influence.ledger import UNBOUNDED, Ledger, Totals
from bayes_onesided.influence.totals import add_up

NOTABLE_SHARE = 0.01  # of a policy's approvals
_STANDARD_ERRORS = 4.0
_NOTABLE_IMBALANCE = 0.03
_LEAST_REJECTIONS = 30


class Overlap(NamedTuple):
    """As (group, policy): the share of approvals that go to `unsupported_rows`.

    `worst` and `best` are the value if all of those turn out as badly, or as well, as they
    can. They are NaN for an unbounded outcome.
    """

    share: Floats
    worst: Floats
    best: Floats


def unsupported_rows(influence: InfluenceFunctions) -> Bools:
    """Mark the applicants whose outcome is unknown, as is that of nearly all their like."""
    rows = influence.model.rows
    return (rows.support < 1) & (rows.seen == 0)


def unsupported_share(influence: InfluenceFunctions) -> Iterator[Doubt]:
    """Doubt an answer about all applicants, if many of them are `unsupported_rows`."""
    share = np.average(unsupported_rows(influence), weights=influence.spec.table.weight)
    if share >= 5 * NOTABLE_SHARE:
        yield Doubt(
            f"Poor overlap: {share:.0%} of the applicants are like those whose outcomes were "
            "almost never seen, so theirs are extrapolated from the model's columns. A test cell "
            "would measure the rejects among them: see fit.plan_test()."
        )


def overlap(
    influence: InfluenceFunctions, ledger: Ledger, estimator: str, values: Floats
) -> Overlap:
    """Measure each policy's reach into such applicants. `values` are its draws."""
    pseudo, ledger = in_book(influence.pseudo_outcome(estimator), ledger)
    rows, rare = pseudo.rows, np.flatnonzero(unsupported_rows(influence))
    if not len(rare):
        return Overlap(*np.multiply.outer([0, np.nan, np.nan], np.ones(values.shape[1:])))
    some, weight = ledger.on(rare), rows.weight[rare]

    def by_group(terms: Any, group: Ints) -> Floats:
        return np.stack([np.bincount(group, t, ledger.groups) for t in terms], axis=1)

    offers = (rows.weight * np.where(rows.approved, *sides) for sides in ledger.decisions)
    unknown = np.where(rows.approved[rare], *some.decisions.swapaxes(0, 1)) * weight
    share = np.nan_to_num(ratio(by_group(unknown, some.group), by_group(offers, ledger.group)))
    if np.abs(ledger.extremes).max() >= UNBOUNDED or share.max() < NOTABLE_SHARE:
        return Overlap(share, share * np.nan, share * np.nan)
    size = np.bincount(ledger.group, rows.weight, ledger.groups)[:, None] + 1e-300
    value = values.mean(axis=0)
    totals = add_up(pseudo.on(rare), some)
    guessed = (totals.kept + totals.added)[..., PAYOFF].mean(axis=0)
    unknown *= rows.booking[rare] if ledger.loans else 1.0
    worst, best = (
        value + (by_group(unknown * end[PAYOFF], some.group) - guessed) / size
        for end in some.bounds()
    )
    return Overlap(share, np.minimum(worst, value), np.maximum(best, value))


def outside_information(names: list[str], totals: Totals) -> list[str]:
    """Name the policies that, alone or with the payoff, know what drove approval beyond the model.

    Weighted by their odds of rejection, the approved should stand in for the rejected among any
    set of applicants. They do not if the set was picked with such knowledge.
    """
    imbalance, size = (part[..., [COUNT, PAYOFF]] for part in (totals.imbalance, totals.size))
    off = unbalanced(imbalance, size).any(axis=(0, 2))
    return [name for name, bad in zip(names, off, strict=True) if bad]


def unbalanced(imbalance: Floats, size: Floats) -> Bools:
    """Mark the firm imbalances, given draws whose last axis starts with the count."""
    mean, sd = np.abs(np.median(imbalance, axis=0)), imbalance.std(axis=0)
    off = (mean > _STANDARD_ERRORS * sd) & (mean > _NOTABLE_IMBALANCE * size.mean(axis=0))
    # The bootstrap cannot see rejections that did not happen, so it fails where they are few.
    rejections = (size[..., :1] + np.maximum(imbalance[..., :1], 0)).mean(axis=0)
    return off & (rejections >= _LEAST_REJECTIONS)
