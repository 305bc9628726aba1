"""A prior on one number, stored as a table of its quantiles."""

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri_exp

from bayes_onesided._util.arrays import Floats

# The standard normal points at which a prior's quantiles are stored. Saved files rely on them.
NORMAL_GRID = np.linspace(-6, 6, 481)
NORMAL_GRID_STEP = float(NORMAL_GRID[1] - NORMAL_GRID[0])


@dataclass(frozen=True, repr=False)
class Belief:
    """A prior F on one number, stored as a transform of a standard normal variable t.

        value(t) = F⁻¹(Φ(t))

    Every prior is standard normal in t. So the sampler and the scan need no case for each
    distribution, a new prior needs no new compilation, and a saved prior is plain numbers.

    Attributes
    ----------
    description
        The prior in words.
    quantiles
        The values at the points of `NORMAL_GRID`. They are interpolated and extrapolated linearly,
        which is exact for a normal prior and for a fixed value.
    favouring
        If set, a positive value favours this level of the outcome, however the levels are coded.
    """

    description: str
    quantiles: tuple[float, ...]
    favouring: Hashable | None = None

    @classmethod
    def normal(cls, mean: float, sd: float) -> "Belief":
        return cls(
            f"Normal(mu={mean:.3g}, sigma={sd:.3g})", tuple((mean + sd * NORMAL_GRID).tolist())
        )

    @classmethod
    def of(cls, prior: Any) -> "Belief":
        """Convert a number, a PreliZ distribution or a `pm.X.dist(...)`."""
        if isinstance(prior, Belief):
            return prior
        if isinstance(prior, int | float | np.number):
            if not np.isfinite(prior):
                raise ValueError(f"A fixed value must be finite; got {prior!r}.")
            return cls(f"fixed at {prior:g}", (float(prior),) * len(NORMAL_GRID))
        return _tabulate(prior)

    def __repr__(self) -> str:
        return self.description

    @cached_property
    def table(self) -> Floats:
        return np.array(self.quantiles)

    @property
    def fixed(self) -> bool:
        return self.quantiles[0] == self.quantiles[-1]

    @property
    def sd_equivalent(self) -> float:
        """Half the width of the central 68% interval: the standard deviation of a normal prior."""
        return float(self.value(1.0) - self.value(-1.0)) / 2

    def value(self, t: Any) -> Floats:
        """Return F⁻¹(Φ(t)), the value at the standard normal point t."""
        position = (np.asarray(t, dtype=float) - NORMAL_GRID[0]) / NORMAL_GRID_STEP
        interval = np.clip(np.floor(position), 0, len(NORMAL_GRID) - 2).astype(int)
        return self.table[interval] + (position - interval) * (
            self.table[interval + 1] - self.table[interval]
        )

    def slope(self, t: Any) -> Floats:
        """Return the derivative of `value` with respect to t, smoothed across the grid's points."""
        return np.interp(t, NORMAL_GRID, np.gradient(self.table, NORMAL_GRID_STEP))

    def to_standard_normal(self, value: Any) -> Floats:
        """Return t = Φ⁻¹(F(value)), which inverts `value`. It is 0 if the belief is fixed."""
        value = np.asarray(value, dtype=float)
        if self.fixed:
            return np.zeros_like(value)
        inside = np.clip(value, self.table[0], self.table[-1])
        t = np.interp(inside, self.table, NORMAL_GRID)
        return t + (value - inside) / np.maximum(self.slope(t), 1e-12 * self.sd_equivalent)

    def log_density(self, value: Any) -> Floats:
        """Return the log density, log φ(t) − log(d value/dt), of a belief that is not fixed."""
        t = self.to_standard_normal(value)
        slope = np.maximum(self.slope(t), 1e-12 * self.sd_equivalent)
        return -0.5 * t**2 - np.log(slope * np.sqrt(2 * np.pi))

    def scaled(self, factor: float, description: str) -> "Belief":
        """Return the belief about this number times a factor."""
        return Belief(description, tuple(np.sort(factor * self.table).tolist()))

    def powered(self, power: float) -> "Belief":
        """Return the belief whose density is proportional to this one's raised to `power`."""
        if self.fixed:
            return self
        edges = np.linspace(-15, 15, 6001)
        middle = (edges[1:] + edges[:-1]) / 2
        slope = np.maximum(self.slope(middle), 1e-300)
        log_mass = -0.5 * power * middle**2 + (1 - power) * np.log(slope)
        table = self.value(histogram_quantiles(edges, log_mass))
        return Belief(f"{self.description} to the power {power:g}", tuple(table.tolist()))


class Beliefs(tuple[Belief, ...]):
    """Independent beliefs, used like one `Belief` on arrays whose last axis runs over them."""

    @property
    def fixed(self) -> bool:
        return all(belief.fixed for belief in self)

    @property
    def table(self) -> Floats:
        return np.stack([belief.table for belief in self])

    def value(self, t: Floats) -> Floats:
        return np.stack([b.value(t[..., i]) for i, b in enumerate(self)], axis=-1)

    def to_standard_normal(self, value: Floats) -> Floats:
        return np.stack([b.to_standard_normal(value[..., i]) for i, b in enumerate(self)], axis=-1)

    def log_density(self, value: Floats) -> Floats:
        """Return each belief's log density, as (draw, belief). A fixed belief gives 0."""
        log_densities = [
            0 * x if b.fixed else b.log_density(x) for x, b in zip(value.T, self, strict=True)
        ]
        return np.stack(log_densities, axis=-1)


def histogram_quantiles(edges: Floats, log_mass: Floats) -> Floats:
    """Return the quantiles, at `NORMAL_GRID`, of a distribution that is given as a histogram.

    `log_mass` is the unnormalised log mass between each pair of `edges`. The sums are taken in
    logarithms from both ends, so they stay accurate far into the tails.
    """
    log_mass = log_mass - np.logaddexp.reduce(log_mass)
    below = np.logaddexp.accumulate(log_mass)[:-1]
    above = np.logaddexp.accumulate(log_mass[::-1])[::-1][1:]
    t = np.sign(above - below) * ndtri_exp(np.minimum(below, above))
    return np.interp(NORMAL_GRID, t, edges[1:-1])


def _import_preliz() -> ModuleType:
    """Import PreliZ, which needs a folder for Numba's cache even in a read-only install."""
    before = set(sys.modules)
    try:
        return import_module("preliz")
    except RuntimeError as error:
        if "cannot cache" not in str(error):
            raise
    from numba.core import config

    for name in set(sys.modules) - before:  # The failed import left some of its modules behind.
        if name.startswith("preliz."):
            del sys.modules[name]
    folder = tempfile.mkdtemp(prefix="numba-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    # Numba reads its settings again whenever the environment changes, so both must say so.
    config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = folder
    return import_module("preliz")


def _from_pymc(original: Any) -> Belief:
    """Convert a PyMC distribution through PreliZ.

    PreliZ may misread the parameters, so the two densities are compared afterwards.
    """
    import pymc as pm
    import pytensor
    from pytensor.graph.traversal import graph_inputs
    from pytensor.tensor.random.type import RandomType

    if any(length != 1 for length in original.type.shape):
        raise TypeError(
            f"A prior must describe one number, but this one has the shape {original.type.shape}. "
            "Leave out shape= and size=, and give each parameter as one number."
        )
    preliz = _import_preliz()
    remedy = "Give it as a PreliZ distribution, such as preliz.Normal(0, 1)."
    try:
        converted = preliz.from_pymc(original)
    except Exception as error:  # PreliZ has no one error for a distribution that it lacks.
        raise TypeError(f"Cannot convert this PyMC distribution to a prior. {remedy}") from error
    belief = _tabulate(converted)
    points = belief.value(np.linspace(-2.5, 2.5, 11))
    value = original.type()
    density = pm.logp(original, value, warn_rvs=False)
    if any(isinstance(source.type, RandomType) for source in graph_inputs([density])):
        raise TypeError(f"A prior's parameters must be numbers, not distributions. {remedy}")
    log_density_at = pytensor.function([value], density, mode="FAST_COMPILE")
    expected = [log_density_at(np.full(value.type.shape, x, value.dtype)).item() for x in points]
    if not np.allclose(np.ravel(converted.logpdf(points)), expected, atol=1e-3):
        raise ValueError(
            f"This PyMC distribution changes when it is converted: it would become {belief!r}, "
            f"whose density is not the same. {remedy}"
        )
    return belief


def _mixture(components: Sequence[Belief], weights: Floats) -> Belief:
    """Return the mixture of beliefs. The CDFs are mixed in logarithms, to keep the tails exact."""
    weights, table = (
        weights / weights.sum(),
        np.concatenate([component.table for component in components]),
    )
    values = np.union1d(table, np.linspace(table.min(), table.max(), 2001))
    below, above = (
        logsumexp(
            [log_ndtr(side * component.to_standard_normal(values)) for component in components],
            0,
            weights[:, None],
        )
        for side in (1, -1)
    )
    t = np.sign(above - below) * ndtri_exp(np.minimum(below, above))
    description = " + ".join(
        f"{w:.2g} × {component!r}" for w, component in zip(weights, components, strict=True)
    )
    return Belief(description, tuple(np.interp(NORMAL_GRID, t, values).tolist()))


def _tabulate(distribution: Any) -> Belief:
    """Return the belief for a PreliZ or PyMC distribution of one continuous number."""
    if hasattr(distribution, "owner"):
        return _from_pymc(distribution)
    if getattr(distribution, "kind", None) != "continuous" or not distribution.is_frozen:
        raise TypeError(
            "A prior must be a number, or a continuous distribution with all its parameters, "
            f"such as preliz.Normal(0, 1) or pm.Normal.dist(0, 1); got {distribution!r}."
        )
    name = type(distribution).__name__
    if name == "Mixture":
        return _mixture(list(map(_tabulate, distribution.dist)), np.ravel(distribution.weights))
    if any(np.size(parameter) != 1 for parameter in distribution.params):
        raise TypeError(f"A prior must describe one number, but this {name} has several.")
    if name == "Normal":
        return Belief.normal(float(distribution.mu), float(distribution.sigma))
    quantiles = np.maximum.accumulate(np.ravel(distribution.ppf(ndtr(NORMAL_GRID))).astype(float))
    if not np.isfinite(quantiles).all():
        raise ValueError(f"This {name} prior has quantiles that are not finite.")
    for end, inner_end, bound in zip((0, -1), (1, -2), distribution.support, strict=True):
        if np.isfinite(bound):  # A flat last cell keeps the continued line within the bound.
            quantiles[end] = quantiles[inner_end]
    if inner := getattr(distribution, "dist", None):
        name += f" {type(inner).__name__}"
    pairs = zip(distribution.param_names, distribution.params, strict=True)
    settings = ", ".join(f"{key}={float(value):.3g}" for key, value in pairs)
    return Belief(f"{name}({settings})", tuple(quantiles.tolist()))
