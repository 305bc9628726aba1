"""Find the rows in which the incumbent would not have taken an action, whatever it went by."""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.improve.data.log import Log
from bayes_onesided.improve.data.views import View, ViewVariable
from bayes_onesided.improve.estimators.checks import MEAN_WEIGHT_TEST_LEVEL, rounding_error
from bayes_onesided.improve.overlap.gaps import (
    is_ruled_out,
)
from bayes_onesided.improve.overlap.region import Region

# Its name is a tuple, so that it cannot clash with the name of a column.
_STEP = ViewVariable(("the step",))
CERTAIN = 1 - 1e-12


class PooledRows(NamedTuple):
    """The rows of all steps, end to end. Each view has the step as its last column."""

    observed: View
    seen: View
    action: Ints
    propensity: Floats
    counts: Floats

    @classmethod
    def of(cls, log: Log) -> "PooledRows":
        seen = View.stacked([with_step(step.seen, t) for t, step in enumerate(log.steps)])
        action, propensity, episode = (
            np.concatenate([getattr(step, name) for step in log.steps])
            for name in ("action", "propensity", "episode")
        )
        observed = seen.only([*log.observed, _STEP.name])
        return cls(observed, seen, action, propensity, log.counts[episode].astype(float))


def with_step(view: View, t: int) -> View:
    return view + View((_STEP,), np.full((len(view), 1), float(t)))


def barred_by_probability(rows: PooledRows, taken: Bools, lacking: Bools) -> Bools:
    """Return a grey box's barred rows.

    Where another action was logged with probability p, this one had at most 1 − p. A row is barred
    if that is 0, or is less than the action was ever taken with and too many rows are so.
    """
    at_most = np.where(taken, rows.propensity, 1 - rows.propensity)
    least_shown = at_most[taken].min() - 2 * rounding_error(rows.propensity)
    unshown, barred = at_most < least_shown, ~taken & (rows.propensity >= CERTAIN)
    if size := rows.counts[unshown & ~lacking].sum():
        # Rows with equal probabilities count together, whatever their order.
        group = np.unique(at_most[~unshown].round(9), return_inverse=True)[1]
        totals, shown = (np.bincount(group, (rows.counts * w)[~unshown]) for w in (1, taken))
        nearby = np.interp(size, np.append(0, totals.cumsum()), np.append(0, shown.cumsum()))
        barred |= unshown & is_ruled_out(size, nearby, np.log(2 * (rows.action.max() + 1)))
    return barred


def sometimes_impossible(rows: PooledRows, kept: Bools, n_actions: int) -> Bools:
    """Mark the actions that a grey box's `kept` rows suggest were not always possible.

    The mean of 1/p is the mean number of possible actions, and is far better known than one
    action's mean weight. If it falls short, the suspects are the actions whose own mean weight
    could be short by a fair share of it.
    """
    if (n := (counts := rows.counts[kept]).sum()) < 2:
        return np.zeros(n_actions, dtype=bool)
    weight, action = 1 / rows.propensity[kept], rows.action[kept]
    mean, mean_square = (np.bincount(action, counts * weight**k, n_actions) / n for k in (1, 2))
    shortfall = n_actions - mean.sum() - rounding_error(rows.propensity) * mean_square.sum()
    critical = norm.isf(MEAN_WEIGHT_TEST_LEVEL) / np.sqrt(n)
    if shortfall <= critical * np.sqrt(max(mean_square.sum() - mean.sum() ** 2, 0)):
        return np.zeros(n_actions, dtype=bool)
    return 1 - mean + critical * np.sqrt(mean_square - mean**2) >= shortfall / n_actions


def barred_by_gaps(rows: PooledRows, taken: Bools, lacking: Bools) -> Bools:
    """Return a white box's barred rows, from the gaps that remain in all that it read."""
    barred = np.zeros(len(taken), dtype=bool)
    if (rest := np.flatnonzero(~lacking)).size:
        view = rows.seen[rest]
        barred[rest] = Region.search(view, taken[rest], rows.counts[rest]).ruled_out(view)
    return barred
