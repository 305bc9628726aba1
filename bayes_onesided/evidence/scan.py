"""The scan: each source's evidence on a grid of γ, and the posterior that a prior makes of it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import softmax

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.parallel import spread
from bayes_onesided._util.seeds import stratified
from bayes_onesided.evidence.added import Added
from bayes_onesided.evidence.balance import Approval, Balanced
from bayes_onesided.evidence.density import Density
from bayes_onesided.evidence.nodes import Node, node_at, sources, walk
from bayes_onesided.evidence.regressions import Regressions
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.evidence.source import Source
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.spec import Specification

_LEAST_TO_TELL = 15  # judged approvals, and judged rejections, in a group
_REACH = 3.5  # in the prior's normal scores, unless the evidence pushes further
_MOST_REACH, _TAILS = 40.0, 3.5
_SKETCHED, _LEAST_UNITS = 40_000, 100  # in the sample that stands in for a long table
_LEAST_OVERLAP = 0.04  # as a share of that at γ = 0
_LEVELS, _ANCHORED = (0.03, 0.25, 0.5, 0.75, 0.97), (0.5, 0.1, 0.9)  # of the mass


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    """All that is known of one γ: that of the `group` whose rows are the `members`.

    The `prior` is `stated` unless it is the default, whose SD is `unit`. A group is `silent` if its
    rows are too few to tell of γ. `power` tempers all the evidence, and `reach` is how far out
    the nodes follow the prior.

    On a long table the `nodes` come from a `sketch`, which has one unit in so many `times`. They
    give each statistic its shape, and a few `anchors` on every row give it its level.
    """

    group: int
    members: slice | Ints
    model: Regressions
    form: Approval
    prior: Belief
    stated: bool
    unit: float
    sources: tuple[Source, ...]
    silent: bool = False
    power: float = 1.0
    reach: float = _REACH
    sketch: Regressions
    times: int = 1
    nodes: tuple[Node, ...] = ()
    anchors: tuple[Node, ...] = ()

    def find[S: Source](self, kind: type[S]) -> S | None:
        return next((source for source in self.sources if isinstance(source, kind)), None)

    @property
    def measured(self) -> list[Source]:
        """The sources that are read from the table."""
        return [source for source in self.sources if not isinstance(source, Added)]

    @property
    def rests_on_one_assumption(self) -> bool:
        """Tell whether the only source is a shadow that may be taken for sound."""
        shadow = self.find(Shadow) if len(self.sources) == 1 and not self.prior.fixed else None
        return bool(shadow and shadow.sound and len(self.model.rows.shadow))

    def balanced(self, selection: float, *, shadows: bool = True) -> Balanced:
        """Return the balance at a γ, with the shadows' own terms or, as in the paper, without."""
        form = self.form if shadows else replace(self.form, shadows=False)
        return Balanced(self.model, form, selection, self.starts(selection))

    @cached_property
    def usable(self) -> list[Node]:
        """The nodes in order, up to where rare huge weights drown the evidence.

        Beyond that every statistic fades to zero without any balance, so there it goes on
        growing if it was, and is otherwise held.
        """
        least = _LEAST_OVERLAP * self.nodes[0].overlap if self.nodes else 0.0
        found = (node for node in self.nodes if node.overlap >= least and node.finite)
        return sorted(found, key=lambda node: node.selection)

    @cached_property
    def grid(self) -> Floats:
        return np.array([node.selection for node in self.usable])

    def statistic(self, source: Source, selection: Floats) -> tuple[Floats, Floats]:
        """Return a source's t at each γ, and its slope."""
        t, slope = self._sketched(source, selection)
        if self.anchors and source.name in self._curves:
            at, exact = np.transpose(sorted((n.selection, n.t[source.name]) for n in self.anchors))
            t = t + np.interp(selection, at, exact - self._sketched(source, at)[0])
        return t, slope

    def _sketched(self, source: Source, selection: Floats) -> tuple[Floats, Floats]:
        if (curve := self._curves.get(source.name)) is None:
            return (nothing := np.zeros(len(selection))), nothing
        inside = np.clip(selection, self.grid[0], self.grid[-1])
        t, slope, beyond = curve(inside), curve(inside, 1), selection - inside
        for side, ends in ((-1, self.grid[:2]), (1, self.grid[-2:])):
            trend = np.diff(curve(ends)) / np.diff(ends)
            slope = np.where(side * beyond > 0, trend * (side * trend * t > 0), slope)
        return (t + slope * beyond) * self.times**0.5, slope * self.times**0.5

    def log_evidence(self, selection: Floats, among: Iterable[Source] | None = None) -> Floats:
        """Return the log evidence at each γ, from some sources or from all."""
        among = self.sources if among is None else among
        each = (np.logaddexp(*self._readings(source, selection)) for source in among)
        return sum(each, np.zeros(len(selection)))

    def given(self, among: Sequence[Source]) -> Density:
        """Return the prior times the evidence of some sources."""
        return Density.of(self.prior, partial(self.log_evidence, among=among), self.reach + _TAILS)

    @cached_property
    def density(self) -> Density:
        """The posterior of γ."""
        return self.given(self.sources)

    def chance_sound(self, source: Source) -> float:
        """Return the posterior chance that a source's assumption holds."""
        readings = self._readings(source, self.density.middles)
        return float(self.density.mass @ softmax(readings, axis=0)[0])

    @property
    def chances_sound(self) -> dict[str, float]:
        """`chance_sound` of each doubted source, by name, if another source can test it."""
        tested = self.measured if len(self.sources) > 1 and not self.prior.fixed else ()
        return {s.name: self.chance_sound(s) for s in tested if 0 < s.sound < 1}

    def conflict(self, source: Source, others: Sequence[Source]) -> float:
        """Return a source's t where some other sources put γ, allowing for their doubt."""
        density = self.given(others)
        t, slope = (part.item() for part in self.statistic(source, np.array([density.median])))
        scale = np.sqrt(self.power * source.trust / (1 + (density.sd * slope) ** 2))
        return float(source.against(density.median, t) * scale)

    @cached_property
    def conflicts(self) -> dict[str, float]:
        """Each source's conflict with all the others, by name."""
        if self.prior.fixed or len(self.sources) < 2:
            return {}
        others = {s: [other for other in self.sources if other is not s] for s in self.measured}
        return {source.name: self.conflict(source, rest) for source, rest in others.items()}

    def pulls(self) -> tuple[Floats, float]:
        """Return how far each unit moves γ, and the SD of γ that the units do not account for."""
        ends, pulls, precision = self.density.quantile([0.2, 0.8]), [], 0.0
        for source in (s for s in self.sources if s.name in self._curves):
            slope = np.diff(self.statistic(source, ends)[0]).item() / max(np.ptp(ends), 1e-300)
            weight = self.power * source.trust * self.chance_sound(source)
            parts = sum(self._nearest(at).parts[source.name] for at in ends) / 2
            pulls.append(-weight * slope * parts)
            precision += weight * slope**2
        before = self.given([s for s in self.sources if s not in self.measured]).sd ** -2
        variance = 1 / (before + precision)
        left = max(before * variance**2, self.density.sd**2 - precision * variance**2)
        return np.multiply(variance, sum(pulls, np.zeros(1))), float(np.sqrt(left))

    def covering(self) -> "Evidence":
        """Return the scan with the nodes that its prior needs: over its range, and in its mass."""
        scan, prior = replace(self, reach=_REACH), self.prior
        if prior.fixed:
            return scan
        while True:
            scan = scan._spanning(*prior.value([-scan.reach, scan.reach]))
            ends = scan.density.below(prior.value(np.array([-1, 1]) * (scan.reach - 0.5)))
            if max(ends[0], 1 - ends[1]) < 0.01 or scan.reach >= _MOST_REACH:
                break
            scan = replace(scan, reach=1.6 * scan.reach)
        for _ in range(8 if scan.nodes else 0):
            if wanted := scan._gaps(scan.nodes, _LEVELS, 0.7):
                scan = scan._with([([at], scan._between(at)) for at in wanted])
            elif scan.times > 1 and (wanted := scan._gaps(scan.anchors, _ANCHORED, 3.0)):
                scan = scan._anchored(wanted)
            else:
                break
        return scan

    def starts(self, selection: float) -> dict[Hashable, Floats]:
        """Return where searches at a γ should start."""
        found = self._between(selection)
        if not self.anchors:
            return found
        near = self._nearest(selection)
        off = self._between(near.selection)
        return {key: start + near.solutions[key] - off[key] for key, start in found.items()}

    def _between(self, selection: float) -> dict[Hashable, Floats]:
        """Read between the neighbouring nodes' solutions."""
        keys = self.usable[0].solutions if self.usable else ()
        known = {key: np.array([node.solutions[key] for node in self.usable]) for key in keys}
        return {
            key: np.array([np.interp(selection, self.grid, column) for column in each.T])
            for key, each in known.items()
        }

    def _readings(self, source: Source, selection: Floats) -> Floats:
        t, slope = self.statistic(source, selection)
        tempered = replace(source, trust=self.power * source.trust)
        return tempered.readings(selection, t, self.unit * slope)

    @cached_property
    def _curves(self) -> dict[str, PchipInterpolator]:
        names = self.usable[0].t if len(self.usable) > 1 else ()
        return {n: PchipInterpolator(self.grid, [node.t[n] for node in self.usable]) for n in names}

    def _nearest(self, selection: float) -> Node:
        return min(self.anchors or self.usable, key=lambda node: abs(node.selection - selection))

    def _gaps(self, nodes: Sequence[Node], levels: Sequence[float], errors: float) -> list[float]:
        """Return the points of the mass that lie over so many standard `errors` from any node."""
        wanted, known = self.density.quantile(levels), [np.inf, *(node.selection for node in nodes)]
        slopes = (s.trust * self.statistic(s, wanted)[1] ** 2 for s in self.sources)
        steepness = np.sqrt(self.power * sum(slopes, 0 * wanted) + self.unit**-2)
        for at, room in zip(wanted.tolist(), errors / steepness, strict=True):
            if np.abs(np.subtract(known, at)).min() > room and self.grid[0] < at < self.grid[-1]:
                known.append(at)
        return known[1 + len(nodes) :]

    def _spanning(self, low: float, high: float) -> "Evidence":
        """Add evenly spaced nodes, ever wider far from 0, until they enclose a range."""
        if not self.measured:
            return self
        scan = self if self.nodes else self._with([([0.0], {})])
        ladder = self.unit * np.r_[np.arange(0.5, 3.6, 0.5), 3.5 * 1.4 ** np.arange(1, 7)]
        tasks = []
        for side, end in ((1, high), (-1, -low)):
            last = max(scan.nodes, key=lambda node: side * node.selection)
            rungs = ladder[: np.searchsorted(ladder, end * (1 - 1e-9)) + 1 if end > 0 else 0]
            rungs = rungs[rungs > side * last.selection * (1 + 1e-9)]
            if len(rungs) and last.selection in scan.grid:
                least = _LEAST_OVERLAP * scan.nodes[0].overlap
                tasks.append(((side * rungs).tolist(), last.solutions, least))
        return scan._with(tasks) if tasks else scan

    def _with(self, walks: list) -> "Evidence":
        tasks = [(self.sketch, self.form, self.measured, *each) for each in walks]
        found = (node for nodes in spread(walk, tasks) for node in nodes)
        return replace(self, nodes=(*self.nodes, *found))

    def _anchored(self, points: list[float]) -> "Evidence":
        tasks = [(self.model, self.form, self.measured, at, self.starts(at)) for at in points]
        return replace(self, anchors=(*self.anchors, *spread(node_at, tasks)))


def _sketch(model: Regressions) -> tuple[Regressions, int]:
    """Return the model on one unit in so many, or on all of them unless the table is long."""
    rows = model.rows
    times = min(len(rows) // _SKETCHED, (int(np.ptp(rows.unit)) + 1) // _LEAST_UNITS)
    if times < 4:
        return model, 1
    some = rows[np.flatnonzero(rows.unit % times == 0)]
    return replace(model, rows=replace(some, weight=some.weight * times)), times


def scan(
    spec: Specification,
    model: Regressions,
    earlier: Sequence[Evidence] = (),
    power: float = 1.0,
) -> tuple[Evidence, ...]:
    """Return the evidence on each group's γ.

    The `earlier` evidence, on the same regressions, lends what was added to it, and its nodes
    too unless the leak has changed.
    """
    found, form = [], Approval.under(model, spec.leak)
    for group, (prior, own) in enumerate(zip(spec.selections, spec.own_priors, strict=True)):
        members = np.flatnonzero(model.rows.stratum == group) if spec.strata else slice(None)
        part = replace(model, rows=model.rows[members])
        fewest = min((part.rows.approval_weight > 0).sum(), part.rows.turned_down.sum())
        silent = bool(spec.strata and fewest < _LEAST_TO_TELL)
        before = earlier[group] if earlier else None
        added = [
            source for source in (before.sources if before else ()) if isinstance(source, Added)
        ]
        same = before and before.form == form
        same = same and before and np.array_equal(before.model.rows.leak, part.rows.leak)
        sketch, times = _sketch(part)
        evidence = Evidence(
            group=group,
            members=members,
            model=part,
            form=form,
            prior=prior,
            stated=own is not None,
            unit=spec.unit,
            sources=(*(() if silent else sources(spec, part)), *added),
            silent=silent,
            power=power,
            sketch=sketch,
            times=times,
            nodes=before.nodes if before and same else (),
            anchors=before.anchors if before and same else (),
        )
        found.append(evidence.covering())
    return tuple(found)


def draw_selection(evidence: Sequence[Evidence], count: int, rng: np.random.Generator) -> Floats:
    """Draw γ as (draw, group), with one draw from each slice of its posterior's mass."""
    return np.stack([own.density.quantile(stratified(count, rng)) for own in evidence], axis=1)


def with_added(evidence: Sequence[Evidence], added: Sequence[Added | None]) -> tuple[Evidence, ...]:
    """Return each group's evidence with one more source, where there is one."""
    return tuple(
        own if curve is None else replace(own, sources=(*own.sources, curve)).covering()
        for own, curve in zip(evidence, added, strict=True)
    )
