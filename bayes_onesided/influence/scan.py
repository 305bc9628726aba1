"""The scan: each source's evidence on a grid of γ, and the posterior that any prior makes of it."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import log_ndtr, softmax

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.parallel import spread
from bayes_onesided.inference.posterior import Added
from bayes_onesided.influence.bootstrap import Bootstrap
from bayes_onesided.influence.nodes import SHADOW, Approval, Node, node_at, sources
from bayes_onesided.influence.open_model import OpenModel
from bayes_onesided.specification.beliefs import Belief

ADDED = "added evidence"

_REACH = 3.5  # in the prior's normal scores, unless the evidence pushes further
_MOST_REACH = 40.0
_LONG = 200_000  # rows, from which the evidence is smooth enough for half as many first nodes
_LEAST_OVERLAP = 0.04  # as a share of that at γ = 0
_LEVELS = (0.03, 0.25, 0.5, 0.75, 0.97)


class Density(NamedTuple):
    """A distribution of γ, as the `mass` between `edges`."""

    edges: Floats
    mass: Floats

    @property
    def middles(self) -> Floats:
        return (self.edges[1:] + self.edges[:-1]) / 2

    @property
    def mean(self) -> float:
        return float(self.mass @ self.middles)

    @property
    def sd(self) -> float:
        return float(np.sqrt(self.mass @ (self.middles - self.mean) ** 2))

    def quantile(self, levels: Sequence[float] | Floats) -> Floats:
        return np.interp(levels, np.append(0, self.mass.cumsum()), self.edges)

    def below(self, selection: Floats) -> Floats:
        return np.interp(selection, self.edges, np.append(0, self.mass.cumsum()))


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan:
    """`unit` is the default prior's SD. With `bound`, the shadow only bounds γ.

    `power` tempers all the evidence, and `reach` is how far out the prior is followed.
    """

    model: OpenModel
    form: Approval
    unit: float
    bound: bool = False
    added: Added | None = None
    power: float = 1.0
    reach: float = _REACH
    nodes: tuple[Node, ...] = ()

    @cached_property
    def sources(self) -> list[str]:
        return sources(self.model)

    @property
    def all_sources(self) -> list[str]:
        return self.sources + [ADDED] * (self.added is not None)

    @cached_property
    def trust(self) -> Floats:
        """ρ for each source."""
        return self.power * np.array(
            [self.model.relevance if s == SHADOW else 1 for s in self.sources]
        )

    @cached_property
    def sound(self) -> list[Node]:
        """The nodes in order, up to where rare huge weights drown the evidence.

        Beyond that every statistic fades to zero without any balance, so there it goes on
        growing if it was, and is otherwise held.
        """
        least = _LEAST_OVERLAP * min(self.nodes, key=lambda node: abs(node.selection)).overlap
        usable = (n for n in self.nodes if n.overlap >= least and np.isfinite(n.t).all())
        return sorted(usable, key=lambda node: node.selection)

    @cached_property
    def grid(self) -> Floats:
        return np.array([node.selection for node in self.sound] if self.nodes else [])

    def statistics(self, selection: Floats) -> tuple[Floats, Floats]:
        """Return each source's t and its slope in γ, as (γ, source)."""
        if len(self.grid) < 2:
            return (nothing := np.zeros((len(selection), len(self.sources)))), nothing
        inside = np.clip(selection, self.grid[0], self.grid[-1])
        t, slope, beyond = self._curve(inside), self._curve(inside, 1), selection - inside
        for side, ends in ((-1, self.grid[:2]), (1, self.grid[-2:])):
            out = (side * beyond > 0)[:, None]
            trend = np.diff(self._curve(ends), axis=0) / np.diff(ends)
            slope = np.where(out, trend * (side * trend * t > 0), slope)
        return t + slope * beyond[:, None], slope

    def log_evidence(self, selection: Floats, among: Iterable[str]) -> Floats:
        (t, slope), among = self.statistics(selection), set(among)
        trust, total = self.trust * [name in among for name in self.sources], np.zeros(len(t))
        if self.bound and SHADOW in self.sources:
            shadow = self.sources.index(SHADOW)
            total += trust[shadow] * log_ndtr(np.sign(selection) * t[:, shadow])
            trust[shadow] = 0.0
        if ADDED in among and self.added is not None:
            inside = np.clip(selection, *self.added.selection[[0, -1]])
            total += self.power * PchipInterpolator(*self.added)(inside)
        # The last term gives each root its share, and keeps flat stretches from taking too much.
        return total - t**2 @ trust / 2 + np.log1p((self.unit * slope) ** 2 @ trust) / 2

    def density(self, prior: Belief, among: Iterable[str] | None = None) -> Density:
        """Return the prior times the evidence of some sources, or of all."""
        if prior.fixed:
            return Density(prior.table[:2], np.ones(1))
        knots = (
            self.grid if self.added is None else np.union1d(self.grid, self.added.selection[::8])
        )
        between = np.linspace(knots[:-1], knots[1:], 48).ravel()
        scores = np.r_[np.linspace(-self.reach, self.reach, 1401), prior.score(between)]
        scores = np.unique(scores.clip(-self.reach, self.reach).round(9))
        middles = (scores[1:] + scores[:-1]) / 2
        evidence = self.log_evidence(
            prior.value(middles), self.all_sources if among is None else among
        )
        mass = softmax(np.log(np.diff(scores)) - middles**2 / 2 + evidence)
        return Density(prior.value(scores), mass)

    def conflict(self, prior: Belief, name: str, others: Iterable[str]) -> float:
        """Return a source's t where some other sources put γ, allowing for their doubt."""
        i, density = self.sources.index(name), self.density(prior, others)
        centre = density.quantile([0.5])
        t, slope = (float(part[0, i]) for part in self.statistics(centre))
        if self.bound and name == SHADOW:  # Only a γ beyond the bound conflicts with it.
            t = min(0.0, t * np.sign(centre[0]))
        return float(t * np.sqrt(self.trust[i] / (1 + (density.sd * slope) ** 2)))

    def conflicts(self, prior: Belief) -> dict[str, float]:
        """Return each source's conflict with all the others."""
        names = self.sources if len(self.all_sources) > 1 else []
        return {name: self.conflict(prior, name, set(self.all_sources) - {name}) for name in names}

    def covering(self, prior: Belief, executor: Executor | None = None) -> "Scan":
        """Return the scan with the nodes that a prior needs: over its range, and in its mass."""
        scan = replace(self, reach=_REACH)
        if prior.fixed:
            return scan
        while True:
            low, high = prior.value([-scan.reach, scan.reach])
            scan = scan._spanning(low, high, executor)
            ends = scan.density(prior).below(prior.value(np.array([-1, 1]) * (scan.reach - 0.5)))
            if max(ends[0], 1 - ends[1]) < 0.01 or scan.reach >= _MOST_REACH:
                break
            scan = replace(scan, reach=1.6 * scan.reach)
        for _ in range(4 if scan.nodes else 0):
            density, tasks = scan.density(prior), []
            known = [node.selection for node in scan.nodes]
            wanted = density.quantile(_LEVELS)
            # Near each point of the mass, nodes should lie closer than the evidence can resolve.
            steepness = np.sqrt(scan.statistics(wanted)[1] ** 2 @ scan.trust + self.unit**-2)
            for at, room in zip(wanted.tolist(), 0.7 / steepness, strict=True):
                if (
                    np.abs(np.subtract(known, at)).min() > room
                    and scan.grid[0] < at < scan.grid[-1]
                ):
                    known.append(at)
                    tasks.append((self.model, self.form, [at], scan._near(at)))
            if not tasks:
                break
            scan = scan._with(tasks, executor)
        return scan

    def draw(self, prior: Belief, bootstrap: Bootstrap, rng: np.random.Generator) -> Floats:
        """Return a γ for each draw, ranked as that draw's bootstrap weights would move it."""
        count, density = len(bootstrap.weights), self.density(prior)
        values = density.quantile((np.arange(count) + rng.random(count)) / count)
        if prior.fixed:
            return values
        rank = rng.standard_normal(count) / self.density(prior, [ADDED]).sd
        if len(self.grid) > 1:
            ends = density.quantile([0.2, 0.8])
            slope = np.diff(self.statistics(ends)[0], axis=0)[0] / max(np.ptp(ends), 1e-300)
            slope *= [not (self.bound and name == SHADOW) for name in self.sources]
            parts = sum(self._nearest(at).parts for at in ends) / 2
            rank -= bootstrap.shifts(parts @ (self.trust * slope))
        return values[rank.argsort().argsort()]

    @cached_property
    def _curve(self) -> PchipInterpolator:
        return PchipInterpolator(self.grid, [node.t for node in self.sound])

    def _nearest(self, selection: float) -> Node:
        return self.sound[int(np.abs(self.grid - selection).argmin())]

    def _near(self, selection: float) -> Node:
        """Return a node to start a search from, with coefficients read between its neighbours."""
        coef = np.array([node.coef for node in self.sound])
        between = np.array([np.interp(selection, self.grid, column) for column in coef.T])
        return self._nearest(selection)._replace(coef=between, selection=selection)

    def _spanning(self, low: float, high: float, executor: Executor | None) -> "Scan":
        """Add evenly spaced nodes, ever wider far from 0, until they enclose a range."""
        if not self.sources:
            return self
        scan = self if self.nodes else self._with([(self.model, self.form, [0.0], None)], executor)
        step = 0.5 if len(self.model.rows) < _LONG else 0.875
        ladder = self.unit * np.r_[np.arange(step, 3.6, step), 3.5 * 1.4 ** np.arange(1, 7)]
        tasks = []
        for side, end in ((1, high), (-1, -low)):
            last = max(scan.nodes, key=lambda node: side * node.selection)
            rungs = (
                ladder[: np.searchsorted(ladder, end * (1 - 1e-9)) + 1] if end > 0 else ladder[:0]
            )
            rungs = rungs[rungs > side * last.selection * (1 + 1e-9)]
            if len(rungs) and last.selection in scan.grid:
                least = _LEAST_OVERLAP * scan.nodes[0].overlap
                tasks.append((self.model, self.form, (side * rungs).tolist(), last, least))
        return scan._with(tasks, executor) if tasks else scan

    def _with(self, tasks: list, executor: Executor | None) -> "Scan":
        found = (node for nodes in spread(_walk, tasks, executor) for node in nodes)
        return replace(self, nodes=(*self.nodes, *found))


def _walk(
    model: OpenModel, form: Approval, grid: list[float], near: Node | None, least: float = 0.0
) -> list[Node]:
    """Make nodes in turn, each from the last, until their overlap falls under the `least`."""
    nodes: list[Node] = []
    for selection in grid:
        nodes.append(found := node_at(model, form, selection, near))
        if not (found.overlap >= least and np.isfinite(found.t).all()):
            break
        # The next node starts on the line through the last two, which are about as far apart.
        before = nodes[-2] if len(nodes) > 1 else near or found
        near = found._replace(coef=2 * found.coef - before.coef)
    return nodes
