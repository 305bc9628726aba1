"""Values that a numeric outcome can take, lent by seen rows that are like the unseen one."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from bayes_onesided._util.arrays import Floats, Ints, blocks
from bayes_onesided.regression.links import Link
from bayes_onesided.regression.newton import climb

_MOST_DONORS, _CELLS = 20_000, 2_000_000
_NEIGHBOURS = (48, 256)  # Many reach far into the tails, and few are quick on a long table.
_PILE = 0.005  # of the outcomes, at one value
_MOST_TILT = 2.0  # per SD of the neighbours. Beyond it, too few of them would count.


def log_spread(lines: Floats, seen: Ints, residual: Floats) -> Floats:
    """Regress the size of the `seen` rows' residuals, and return its log for every row."""
    link = Link("log", unit=float(np.abs(residual).mean()) or 1.0)
    expand = link.expansion([lines[:, seen]], np.abs(residual), np.ones(len(seen)))
    return climb(expand, np.zeros(len(lines)), np.ones(len(lines))).point @ lines


def lend(
    places: Floats,
    guesses: Floats,
    outcomes: Floats,
    acted_on: Floats,
    own: Floats,
    means: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Draw a value with each of the `means`, for rows whose `own` places lie among the donors'.

    Neighbours lend their residuals from their own `guesses`, but a value at which outcomes pile up
    is lent as it is. They are tilted along what selection `acted_on`
    until they have the row's mean. Whatever is out of their reach is added to the value.
    """
    some = rng.permutation(len(outcomes))[:_MOST_DONORS]
    tree = KDTree(places[some] + 0.01 * rng.standard_normal(places[some].shape))
    _, position, counts = np.unique(outcomes, return_inverse=True, return_counts=True)
    loose = counts[position] <= max(2, _PILE * len(outcomes))
    found, count = np.empty(len(means)), int(np.clip(_CELLS // (len(means) + 1), *_NEIGHBOURS))
    count = min(count, -(-len(some) // 3))
    for block in blocks(len(means), 2048):
        spots = own[block] + 0.01 * rng.standard_normal(own[block].shape)
        near = some[tree.query(spots, range(1, count + 1))[1]].T
        y, x, tilt = outcomes[near], acted_on[near], np.zeros(near.shape[1])
        y = y - loose[near] * (guesses[near] - guesses[near].mean(axis=0))
        x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12)
        for _ in range(8):
            chance = softmax(tilt * x, axis=0)
            mean = (chance * y).sum(axis=0)
            slope = (chance * x * (y - mean)).sum(axis=0)
            step = np.clip((means[block] - mean) / (slope + 1e-12), -0.7, 0.7)
            tilt = np.clip(tilt + step, -_MOST_TILT, _MOST_TILT)
        picked = (chance.cumsum(axis=0)[:-1] < rng.random(len(tilt))).sum(axis=0)
        found[block] = y[picked, range(len(tilt))] + means[block] - mean
    return _possible(found, outcomes)


def _possible(values: Floats, outcomes: Floats) -> Floats:
    """Move values to the nearest that was seen, except past an end that is no limit.

    An end is a limit if outcomes pile up there. So is the lower end if none is negative.
    """
    seen, counts = np.unique(outcomes, return_counts=True)
    nearest = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, values)]
    piled = counts[[0, -1]] > max(2, _PILE * len(outcomes))
    under = (values < seen[0]) & ~piled[0] & ((seen[0] < 0) | (values >= 0.5 * seen[0]))
    free = under | ((values > seen[-1]) & ~piled[1])
    step = np.diff(seen).min()
    if np.allclose(steps := (seen - seen[0]) / step, steps.round(), rtol=0, atol=1e-6):
        values = seen[0] + step * np.round((values - seen[0]) / step)
    return np.where(free, values if (seen % 1).any() else values.round(), nearest)
