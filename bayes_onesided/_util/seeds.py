"""Seeds, folds, and seeded copies of the user's estimators."""

from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints

MAX_UNITS = 4096


def as_seed(random_seed: int | np.random.Generator | None) -> int:
    """Return an integer seed, drawing one if none is given."""
    if isinstance(random_seed, int | np.integer) and 0 <= random_seed < 2**63:
        return int(random_seed)
    return int(np.random.default_rng(random_seed).integers(2**63))


def stratified_uniforms(count: int, rng: np.random.Generator) -> Floats:
    """Return a uniform draw from each of so many equal slices, in a random order."""
    return (rng.permutation(count) + rng.random(count)) / count


def shuffle_into_folds(cluster: Ints, folds: int, rng: np.random.Generator) -> Ints:
    """Return each row's fold. A cluster's rows stay together."""
    return (rng.permutation(int(cluster.max()) + 1) % folds)[cluster]


def sampling_units(cluster: Ints, rng: np.random.Generator, group: Ints | int = 0) -> Ints:
    """Return the unit that each row varies with: its cluster or, of very many, a random bundle.

    Random bundles of independent clusters are independent too, and this many of them measure a
    standard error to about 1%. A bundle stays within a `group` if its clusters do.
    """
    count = int(cluster.max()) + 1
    home = np.zeros(count, dtype=int)
    home[cluster] = group
    place = np.empty(count, dtype=int)
    place[np.argsort(home + rng.random(count))] = np.arange(count)
    bundle = home * MAX_UNITS + place * min(count, MAX_UNITS) // count
    return np.unique(bundle, return_inverse=True)[1][cluster]


def effective_count(unit: Ints, weight: Floats) -> float:
    """Return the number of equal units that would be worth as much as these."""
    sizes = np.bincount(unit, weight)
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def design_effect(cluster: Ints, residual: Floats) -> float:
    """Return the variance of a sum of residuals over that for independent rows, or at least 1."""
    by_cluster = np.bincount(cluster, residual)
    return float(np.maximum(1.0, by_cluster @ by_cluster / (residual @ residual or 1.0)))


def seeded_copy(estimator: Any, seed: Any) -> Any:
    """Return a copy of a scikit-learn estimator, with a `seed()` in each part that had none."""
    from sklearn.base import clone

    from bayes_onesided._util.estimators import components

    copy = clone(estimator)
    for part in components(copy):
        if getattr(part, "random_state", 0) is None:
            part.random_state = int(seed())
    return copy
