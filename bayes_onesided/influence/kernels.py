"""The loops over draws and rows that are the same for every family, fused and free of the GIL."""

import numpy as np
from numba import njit

from bayes_onesided._util.arrays import Floats, Ints

_MOST_LOG_ODDS = 50.0


@njit(inline="always")
def _mix(x: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@njit(nogil=True, cache=True)
def _uniforms(keys: Ints, cluster: Ints) -> Floats:
    out = np.empty((len(keys), len(cluster)), dtype=np.float32)
    for d in range(len(keys)):
        for i in range(len(cluster)):
            bits = _mix(np.uint64(keys[d]) + np.uint64(cluster[i]) * np.uint64(0x9E3779B97F4A7C15))
            out[d, i] = (np.int32(bits >> np.uint64(41)) + np.float32(0.5)) * np.float32(2.0**-23)
    return out  # type: ignore[return-value]


def bootstrap_weights(keys: Ints, cluster: Ints, weight: Floats) -> Floats:
    """Return W ~ Exponential(1) times the sampling weight, as (draw, row).

    W is a function of the draw's key and the row's cluster alone. So any tile can be made
    anywhere, any number of times, and rows of a cluster agree wherever they lie.
    """
    uniforms = _uniforms(keys, np.ascontiguousarray(cluster))
    return np.log(uniforms, out=uniforms) * -weight


@njit(nogil=True, cache=True)
def _odds_gap(alpha: Floats, selection: Floats, y: Floats, approved: Ints) -> Floats:
    out = np.full(alpha.shape, -1.0)
    for d in range(len(alpha)):
        for i in approved:
            out[d, i] = np.exp(min(-alpha[d, i] - selection[d] * y[i], _MOST_LOG_ODDS))
    return out


def odds_gap(alpha: Floats, selection: Floats, y: Floats, approved: Floats) -> Floats:
    """Return A·o − (1 − A), where o = exp(−α − γy). Given x, its mean is zero."""
    contiguous = map(np.ascontiguousarray, (alpha, selection, y))
    return _odds_gap(*contiguous, np.flatnonzero(approved))
