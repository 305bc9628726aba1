"""Any shape: spikes, skew, many zeros."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.families.math import Tensor
from bayes_onesided.families.mixture import Mixture, encode_parts, part_predictors
from bayes_onesided.families.protocol import Calibration, Family, Law

_ATOMS = 32
_SLICES = 8
_LEAST_ROWS = 50  # Each bin has a regression of its own, and a thin one only adds noise.


@dataclass(frozen=True, kw_only=True)
class Binned(Family):
    """Cuts the outcome into at most `bins` bins, and models the bin by a multinomial logit.

    The shape within a bin comes from the data. Use it for profits and other lumpy amounts. It is
    too coarse where the columns nearly determine the outcome.

    Parameters
    ----------
    bins
        The most bins, from 2 to 20.

    Examples
    --------
    >>> world = bo.datasets.simulate("profit", 1000, random_seed=0)
    >>> family = bo.families.Binned(bins=4)
    >>> model = bo.OneSidedModel(world.data, **world.roles, family=family)
    """

    bins: int = 8

    def __post_init__(self) -> None:
        if not (isinstance(self.bins, int | np.integer) and 2 <= self.bins <= 20):
            raise ValueError(f"bins must be a whole number from 2 to 20; got {self.bins!r}.")

    def calibrate(self, y: Floats) -> Calibration:
        y = np.sort(y)
        cuts = _cuts(y, self.bins)
        members = np.split(y, np.searchsorted(y, cuts))
        # The fullest bin comes first, as the base of the log odds.
        order = np.argsort([-len(values) for values in members], kind="stable")
        members = [members[k] for k in order]
        part = np.argsort(order)
        names = [
            f"bin {k + 1}: {v[0]:.3g} to {v[-1]:.3g}" for k, v in zip(order, members, strict=True)
        ]
        edges = np.array([np.quantile(v, np.linspace(0, 1, _SLICES + 1)) for v in members])
        constants = {
            "cuts": cuts,
            "part": part.astype(float),
            "atoms": np.array([_slice_means(values) for values in members]),
            "edges": edges,
            "log_density": _log_density(edges, np.array([len(values) for values in members])),
        }
        predictors = part_predictors(part[np.searchsorted(cuts, y, side="right")], names)
        return Calibration(predictors, constants=constants)

    def encode(self, y: Floats, constants: Mapping[str, Floats]) -> Floats:
        part = constants["part"][np.searchsorted(constants["cuts"], y, side="right")].astype(int)
        edges = constants["edges"]
        within = (y[:, None] > edges[part, 1:-1]).sum(axis=1)
        return encode_parts(y, constants["log_density"][part, within], part, len(edges))

    def law(self, inputs: Sequence[Tensor], constants: Mapping[str, Tensor]) -> Law:
        return Mixture(inputs, constants["atoms"])


def _cuts(y: Floats, bins: int) -> Floats:
    """Return the boundaries of a k-means of sorted `y`, with thin bins merged into a neighbour."""
    from sklearn.cluster import KMeans

    points = np.quantile(y, np.linspace(0.0005, 0.9995, 1000), method="nearest")
    # A tail too thin to be a bin would only waste clusters, so it is pulled in.
    tail = min(_LEAST_ROWS, len(y) // 4)
    points = points.clip(y[tail], y[-1 - tail])
    points = points if np.ptp(points) else y[[0, -1]]
    scaled = ((points - points.mean()) / points.std())[:, None]
    means = KMeans(min(bins, len(np.unique(points))), n_init=4, random_state=0).fit(scaled)
    changes = np.flatnonzero(np.diff(means.labels_))
    cuts = (points[changes] + points[changes + 1]) / 2
    while len(cuts) > 1:
        counts = np.diff(np.searchsorted(y, cuts), prepend=0, append=len(y))
        if counts.min() >= _LEAST_ROWS:
            break
        beside = [k for k in (counts.argmin() - 1, counts.argmin()) if 0 <= k < len(cuts)]
        cuts = np.delete(cuts, min(beside, key=lambda k: counts[k] + counts[k + 1]))
    return cuts


def _log_density(edges: Floats, counts: Ints) -> Floats:
    """Return the log density of a new outcome within its bin, as (bin, slice).

    This histogram does not touch the posterior, but lets az.compare set the family against
    continuous ones. A spike has no density, so it gets a thousandth of the range as its width.
    Leave-one-out cannot see that the edges were fitted to these outcomes, so each edge is charged
    for as in Akaike's criterion. Otherwise bins would beat the true family.
    """
    widths = np.maximum(np.diff(edges), np.ptp(edges) / 1000 / _SLICES)
    return -np.log(_SLICES * widths) - edges.shape[1] / counts[:, None]


def _slice_means(values: Floats) -> Floats:
    """Return the means of equal slices of sorted values, which keep the mean of the whole."""
    running = np.concatenate([[0.0], np.cumsum(values - values[0])]) / len(values)
    at_edges = np.interp(np.linspace(0, len(values), _ATOMS + 1), range(len(running)), running)
    return values[0] + np.diff(at_edges) * _ATOMS
