"""Hot-deck imputation of a numeric outcome, from seen rows that are like the unseen one."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from bayes_onesided._util.arrays import Floats, Ints, blocks
from bayes_onesided.regression.links import Link
from bayes_onesided.regression.newton import newton

_MAX_DONORS, _NEIGHBOUR_CELLS = 20_000, 2_000_000
_NEIGHBOURS = (48, 256)  # Many reach far into the tails, and few are quick on a long table.
_POINT_MASS_SHARE = 0.005  # of the outcomes, from which one value counts as a point mass
_MAX_TILT = 2.0  # per SD of the neighbours. Beyond it, too few of them would count.


def log_residual_scale(terms: Floats, seen: Ints, residual: Floats) -> Floats:
    """Return the log of each row's mean absolute residual, by a regression on the `seen` rows.

    `terms` is (term, row).
    """
    link = Link("log", unit=float(np.abs(residual).mean()) or 1.0)
    expand = link.expansion([terms[:, seen]], np.abs(residual), np.ones(len(seen)))
    return newton(expand, np.zeros(len(terms)), np.ones(len(terms))).point @ terms


def draw_from_donors(
    donor_places: Floats,
    donor_means: Floats,
    outcomes: Floats,
    encoded: Floats,
    places: Floats,
    means: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Draw an outcome with each of the `means`, by local residual draws with exponential tilting.

    Each row takes its nearest donors by `places`, which are (row, 2). A donor offers the
    neighbours' average fitted mean plus its own residual or, if its outcome is a point mass, that
    outcome. One is picked with chance ∝ exp(t·x), where x is its standardised `encoded` outcome, on
    which selection acted. Newton's method sets t so that the offers have the row's mean, and any
    gap that a bounded t leaves is added to the value.
    """
    donors = rng.permutation(len(outcomes))[:_MAX_DONORS]
    tree = KDTree(donor_places[donors] + 0.01 * rng.standard_normal(donor_places[donors].shape))
    _, position, counts = np.unique(outcomes, return_inverse=True, return_counts=True)
    continuous = counts[position] <= max(2, _POINT_MASS_SHARE * len(outcomes))
    values, count = (
        np.empty(len(means)),
        int(np.clip(_NEIGHBOUR_CELLS // (len(means) + 1), *_NEIGHBOURS)),
    )
    count = min(count, -(-len(donors) // 3))
    for block in blocks(len(means), 2048):
        jittered = places[block] + 0.01 * rng.standard_normal(places[block].shape)
        near = donors[tree.query(jittered, range(1, count + 1))[1]].T
        y, x, tilt = outcomes[near], encoded[near], np.zeros(near.shape[1])
        y = y - continuous[near] * (donor_means[near] - donor_means[near].mean(axis=0))
        x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12)
        for _ in range(8):
            chance = softmax(tilt * x, axis=0)
            mean = (chance * y).sum(axis=0)
            slope = (chance * x * (y - mean)).sum(axis=0)
            step = np.clip((means[block] - mean) / (slope + 1e-12), -0.7, 0.7)
            tilt = np.clip(tilt + step, -_MAX_TILT, _MAX_TILT)
        picked = (chance.cumsum(axis=0)[:-1] < rng.random(len(tilt))).sum(axis=0)
        values[block] = y[picked, range(len(tilt))] + means[block] - mean
    return _snap_to_support(values, outcomes)


def _snap_to_support(values: Floats, outcomes: Floats) -> Floats:
    """Move values to the nearest that was seen, except past an end that is no limit.

    An end is a limit if it is a point mass. If no outcome is negative, a value under half the least
    one is moved too.
    """
    seen, counts = np.unique(outcomes, return_counts=True)
    nearest = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, values)]
    has_mass = counts[[0, -1]] > max(2, _POINT_MASS_SHARE * len(outcomes))
    under = (values < seen[0]) & ~has_mass[0] & ((seen[0] < 0) | (values >= 0.5 * seen[0]))
    beyond_range = under | ((values > seen[-1]) & ~has_mass[1])
    step = np.diff(seen).min()
    if np.allclose(steps := (seen - seen[0]) / step, steps.round(), rtol=0, atol=1e-6):
        values = seen[0] + step * np.round((values - seen[0]) / step)
    return np.where(beyond_range, values if (seen % 1).any() else values.round(), nearest)
