"""The binned family, for outcomes of any shape, such as those with spikes, skew or many zeros."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.families.math import Tensor
from bayes_onesided.families.mixture import Mixture, component_predictors, encode_components
from bayes_onesided.families.protocol import Calibration, Family, Law

# Within a bin, the law is this many equally likely values, from which K and M are computed.
_ATOMS_PER_BIN = 32
# Within a bin, the density is a histogram of this many slices. It serves only to compare models.
_SLICES_PER_BIN = 8
# Each bin has a separate regression, and a smaller bin than this only adds noise.
_MIN_ROWS_PER_BIN = 50


@dataclass(frozen=True, kw_only=True)
class Binned(Family):
    """Cuts the outcome into at most `bins` bins, and models the bin by a multinomial logit.

    Use it for profits and other lumpy amounts. The approved outcomes are cut by k-means, and bins
    of under 50 rows are merged. The shape within a bin comes from the data, is the same for
    everybody, and has no uncertainty. Bins are too coarse where the columns nearly determine the
    outcome.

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
        component = np.argsort(order)
        names = [
            f"bin {k + 1}: {v[0]:.3g} to {v[-1]:.3g}" for k, v in zip(order, members, strict=True)
        ]
        edges = np.array([np.quantile(v, np.linspace(0, 1, _SLICES_PER_BIN + 1)) for v in members])
        constants = {
            "cuts": cuts,
            "part": component.astype(float),
            "atoms": np.array([_slice_means(values) for values in members]),
            "edges": edges,
            "log_density": _log_density(edges, np.array([len(values) for values in members])),
        }
        predictors = component_predictors(component[np.searchsorted(cuts, y, side="right")], names)
        return Calibration(predictors, constants=constants)

    def encode(self, y: Floats, constants: Mapping[str, Floats]) -> Floats:
        component = constants["part"][np.searchsorted(constants["cuts"], y, side="right")].astype(
            int
        )
        edges = constants["edges"]
        slice_index = (y[:, None] > edges[component, 1:-1]).sum(axis=1)
        return encode_components(
            y, constants["log_density"][component, slice_index], component, len(edges)
        )

    def law(self, inputs: Sequence[Tensor], constants: Mapping[str, Tensor]) -> Law:
        return Mixture(inputs, constants["atoms"])


def _cuts(y: Floats, bins: int) -> Floats:
    """Return the boundaries of a k-means of sorted `y`, with small bins merged into a neighbour."""
    from sklearn.cluster import KMeans

    points = np.quantile(y, np.linspace(0.0005, 0.9995, 1000), method="nearest")
    # A tail with too few rows to be a bin would only waste clusters, so it is clipped.
    tail = min(_MIN_ROWS_PER_BIN, len(y) // 4)
    points = points.clip(y[tail], y[-1 - tail])
    points = points if np.ptp(points) else y[[0, -1]]
    scaled = ((points - points.mean()) / points.std())[:, None]
    clustering = KMeans(min(bins, len(np.unique(points))), n_init=4, random_state=0).fit(scaled)
    changes = np.flatnonzero(np.diff(clustering.labels_))
    cuts = (points[changes] + points[changes + 1]) / 2
    while len(cuts) > 1:
        counts = np.diff(np.searchsorted(y, cuts), prepend=0, append=len(y))
        if counts.min() >= _MIN_ROWS_PER_BIN:
            break
        adjacent_cuts = [k for k in (counts.argmin() - 1, counts.argmin()) if 0 <= k < len(cuts)]
        cuts = np.delete(cuts, min(adjacent_cuts, key=lambda k: counts[k] + counts[k + 1]))
    return cuts


def _log_density(edges: Floats, counts: Ints) -> Floats:
    """Return the log density of a new outcome within its bin, as (bin, slice).

    This histogram does not touch the posterior, but lets az.compare set the family against
    continuous ones. A spike has no density, so it gets a thousandth of the range as its width.
    Leave-one-out cannot see that the edges were fitted to these outcomes, so each edge is charged
    for as in Akaike's criterion. Otherwise bins would beat the true family.
    """
    widths = np.maximum(np.diff(edges), np.ptp(edges) / 1000 / _SLICES_PER_BIN)
    return -np.log(_SLICES_PER_BIN * widths) - edges.shape[1] / counts[:, None]


def _slice_means(values: Floats) -> Floats:
    """Return the means of equal slices of sorted values, which keep the mean of the whole."""
    cumulative = np.concatenate([[0.0], np.cumsum(values - values[0])]) / len(values)
    at_edges = np.interp(
        np.linspace(0, len(values), _ATOMS_PER_BIN + 1), range(len(cumulative)), cumulative
    )
    return values[0] + np.diff(at_edges) * _ATOMS_PER_BIN
