"""Where a policy's value leans on something that the data cannot vouch for."""

from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, ratio
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.question import COUNT, PAYOFF, Question
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.totals import Totals, seen_amounts

ALMOST_NEVER = 0.02  # a past chance of approval
NOTABLE_SHARE = 0.01  # of a policy's approvals
_STANDARD_ERRORS = 4.0
_NOTABLE_IMBALANCE = 0.03
_LEAST_REJECTIONS = 30


class Overlap(NamedTuple):
    """As (group, policy): the share of approvals that the past rule almost never made.

    `worst` and `best` are the value if all of those turn out as badly, or as well, as they
    can. They are NaN for an unbounded outcome.
    """

    share: Floats
    worst: Floats
    best: Floats


def overlap(
    influence: Influence, question: Question, outcome_range: tuple[float, float] | None
) -> Overlap:
    """Measure each policy's reach into applicants like those who were almost never approved."""
    ledger = question.ledger
    rows, payoff = influence.rows, ledger.amounts[PAYOFF]
    rare = influence.centre.approval_probability[0] < ALMOST_NEVER
    unknown = rare * (1 - rows.approved)

    def total(seen: Floats | float, hidden: Floats) -> Floats:
        """Sum what is `seen` of past approvals and `hidden` of past rejections."""
        terms = (d[0] * seen + d[1] * hidden for d in ledger.decisions)
        return np.stack([np.bincount(ledger.group, rows.weight * t) for t in terms], axis=1)

    share = ratio(total(0.0, unknown), total(rows.approved, 1 - rows.approved))
    extremes = _extreme_targets(influence.spec.table, outcome_range)
    if extremes is None:
        return Overlap(np.nan_to_num(share), share * np.nan, share * np.nan)
    root = influence.root if influence.root.found else None
    scores = root.tile.scores(root.eta) if root else influence.centre.plugin_scores()
    hidden = seen_amounts(payoff, 1 - rows.approved, np.concatenate(scores.hidden)) * ~rare
    seen = seen_amounts(payoff, rows.approved, rows.targets)
    possible = payoff[0] + extremes @ payoff[1:]
    weight = np.bincount(ledger.group, rows.weight)[:, None]
    worst, best = (
        total(seen, hidden + unknown * end(possible, axis=0)) for end in (np.min, np.max)
    )
    return Overlap(np.nan_to_num(share), worst / weight, best / weight)


def outside_information(question: Question, totals: Totals) -> list[str]:
    """Name the policies that, alone or with the payoff, know what drove approval beyond the model.

    Weighted by their odds of rejection, the approved should stand in for the rejected among any
    set of applicants. They do not if the set was picked with such knowledge.
    """
    imbalance, size = (part[..., [COUNT, PAYOFF]] for part in (totals.imbalance, totals.size))
    mean, sd = np.abs(np.median(imbalance, axis=0)), imbalance.std(axis=0)
    off = (mean > _STANDARD_ERRORS * sd) & (mean > _NOTABLE_IMBALANCE * size.mean(axis=0))
    # The bootstrap cannot see rejections that did not happen, so it fails where they are few.
    rejections = (size[..., :1] + np.maximum(imbalance[..., :1], 0)).mean(axis=0)
    off &= rejections >= _LEAST_REJECTIONS
    return [name for name, bad in zip(question.names, off.any(axis=(0, 2)), strict=True) if bad]


def _extreme_targets(table: Table, outcome_range: tuple[float, float] | None) -> Floats | None:
    """Return the targets at each outcome that could be the worst or the best."""
    if table.levels:
        return np.eye(len(table.levels))[:, 1:]
    if outcome_range is None:
        return None
    low, high = np.nanmin(table.outcome), np.nanmax(table.outcome)
    if not outcome_range[0] <= low <= high <= outcome_range[1]:
        raise DataError(
            f"Column {table.roles.outcome!r} runs from {low:g} to {high:g}, beyond "
            f"outcome_range={outcome_range!r}. Give the least and greatest possible outcomes."
        )
    return np.array(outcome_range, dtype=float)[:, None]
