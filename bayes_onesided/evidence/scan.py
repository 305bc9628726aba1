"""The scan: each source's evidence on a grid of γ, and the posterior that a prior makes of it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import softmax

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.parallel import parallel_map
from bayes_onesided._util.seeds import stratified_uniforms
from bayes_onesided.evidence.added import AddedEvidence
from bayes_onesided.evidence.balance import ApprovalForm, Balanced
from bayes_onesided.evidence.density import Density
from bayes_onesided.evidence.nodes import Node, available_sources, node_at, nodes_along
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.evidence.source import Source
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.spec import Specification

_MIN_ROWS = 15  # With fewer judged approvals or rejections, a group's t is far from normal.
_REACH = 3.5  # in the prior's normal scores, unless the evidence pushes further
_MAX_REACH, _TAILS = 40.0, 3.5
_SUBSAMPLE_ROWS, _MIN_UNITS = 40_000, 100  # in the sample that stands in for a long table
_MIN_OVERLAP = 0.04  # as a share of that at γ = 0
_LEVELS, _FULL_LEVELS = (0.03, 0.25, 0.5, 0.75, 0.97), (0.5, 0.1, 0.9)  # of the mass


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    """All that is known of one γ: that of the `group` whose rows are the `members`.

    The `prior` is `stated` unless it is the default, whose SD is `default_sd`. `power` tempers all
    the evidence. The nodes follow the prior out to a normal score of `reach`.

    On a long table the `nodes` come from a `subsample`, which has one unit in `subsample_factor`.
    They give each statistic its shape, and a few `full_nodes` on every row give it its level.
    """

    group: int
    members: slice | Ints
    model: Regressions
    form: ApprovalForm
    prior: Belief
    stated: bool
    default_sd: float
    sources: tuple[Source, ...]
    too_few_rows: bool = False
    power: float = 1.0
    reach: float = _REACH
    subsample: Regressions
    subsample_factor: int = 1
    nodes: tuple[Node, ...] = ()
    full_nodes: tuple[Node, ...] = ()

    def find[S: Source](self, kind: type[S]) -> S | None:
        return next((source for source in self.sources if isinstance(source, kind)), None)

    @property
    def table_sources(self) -> list[Source]:
        """The sources that are read from the table."""
        return [source for source in self.sources if not isinstance(source, AddedEvidence)]

    @property
    def rests_on_one_assumption(self) -> bool:
        """Tell whether the only source is a shadow that may be taken for sound."""
        shadow = self.find(Shadow) if len(self.sources) == 1 and not self.prior.fixed else None
        return bool(shadow and shadow.prior_sound and len(self.model.rows.shadow))

    def balanced(self, selection: float, *, shadows: bool = True) -> Balanced:
        """Return the balance at a γ, with the shadows' own terms or, as in the paper, without."""
        form = self.form if shadows else replace(self.form, shadows=False)
        return Balanced(self.model, form, selection, self.starts(selection))

    @cached_property
    def usable_nodes(self) -> list[Node]:
        """The nodes in order of γ, as far as overlap is left.

        Beyond them a few huge weights make every statistic fade to zero without any balance. So
        there t is extended in a straight line if it was growing, and is otherwise constant.
        """
        min_overlap = _MIN_OVERLAP * self.nodes[0].overlap if self.nodes else 0.0
        usable = (node for node in self.nodes if node.overlap >= min_overlap and node.finite)
        return sorted(usable, key=lambda node: node.selection)

    @cached_property
    def grid(self) -> Floats:
        return np.array([node.selection for node in self.usable_nodes])

    def statistic(self, source: Source, selection: Floats) -> tuple[Floats, Floats]:
        """Return a source's t and dt/dγ at each γ, by monotone cubic interpolation."""
        t, slope = self._subsample_statistic(source, selection)
        if self.full_nodes and source.name in self._curves:
            at, exact = np.transpose(
                sorted((n.selection, n.t[source.name]) for n in self.full_nodes)
            )
            t = t + np.interp(selection, at, exact - self._subsample_statistic(source, at)[0])
        return t, slope

    def _subsample_statistic(self, source: Source, selection: Floats) -> tuple[Floats, Floats]:
        """Return t and its slope from the subsample, scaled by √factor to the whole table."""
        if (curve := self._curves.get(source.name)) is None:
            return (nothing := np.zeros(len(selection))), nothing
        inside = np.clip(selection, self.grid[0], self.grid[-1])
        t, slope, beyond = curve(inside), curve(inside, 1), selection - inside
        for side, ends in ((-1, self.grid[:2]), (1, self.grid[-2:])):
            trend = np.diff(curve(ends)) / np.diff(ends)
            slope = np.where(side * beyond > 0, trend * (side * trend * t > 0), slope)
        return (t + slope * beyond) * self.subsample_factor**0.5, slope * self.subsample_factor**0.5

    def log_evidence(self, selection: Floats, among: Iterable[Source] | None = None) -> Floats:
        """Return the log evidence at each γ, from some sources or from all.

            Σ log[w·(evidence if sound) + (1 − w)·(evidence if unsound)]

        The sum is over the sources, and w is each one's `prior_sound`.
        """
        among = self.sources if among is None else among
        by_source = (
            np.logaddexp(*self._weighted_log_evidence(source, selection)) for source in among
        )
        return sum(by_source, np.zeros(len(selection)))

    def posterior_given(self, among: Sequence[Source]) -> Density:
        """Return the posterior of γ given only some of the sources."""
        return Density.of(self.prior, partial(self.log_evidence, among=among), self.reach + _TAILS)

    @cached_property
    def density(self) -> Density:
        """The posterior of γ."""
        return self.posterior_given(self.sources)

    def chance_sound(self, source: Source) -> float:
        """Return the posterior chance that a source's assumption holds."""
        log_evidence = self._weighted_log_evidence(source, self.density.midpoints)
        return float(self.density.mass @ softmax(log_evidence, axis=0)[0])

    @property
    def chances_sound(self) -> dict[str, float]:
        """`chance_sound` of each doubted source, by name, if another source can test it."""
        tested = self.table_sources if len(self.sources) > 1 and not self.prior.fixed else ()
        return {s.name: self.chance_sound(s) for s in tested if 0 < s.prior_sound < 1}

    def conflict(self, source: Source, others: Sequence[Source]) -> float:
        """Return a source's t at the median γ of some other sources, as a z-score.

        It is divided by √(k + (sd·dt/dγ)²), where sd is that of γ given the others, and k is the
        source's `inflation`.
        """
        density = self.posterior_given(others)
        t, slope = (part.item() for part in self.statistic(source, np.array([density.median])))
        variance = source.inflation(self.default_sd * slope) + (density.sd * slope) ** 2
        scale = np.sqrt(self.power * source.tempering / variance)
        return float(source.conflicting_part(density.median, t) * scale)

    @cached_property
    def conflicts(self) -> dict[str, float]:
        """Each source's conflict with all the others, by name."""
        if self.prior.fixed or len(self.sources) < 2:
            return {}
        others = {
            s: [other for other in self.sources if other is not s] for s in self.table_sources
        }
        return {source.name: self.conflict(source, rest) for source, rest in others.items()}

    def unit_influence(self) -> tuple[Floats, float]:
        """Return each unit's influence on γ, and the SD of γ that the units do not account for.

            influence = −v·Σ ρ·(dt/dγ)·(the unit's part in t)
            v = 1/(prior precision + Σ ρ·(dt/dγ)²)

        The sums are over the sources, and ρ here is multiplied by the chance that the source is
        sound, and divided by its `inflation`. This treats γ as the weighted least squares solution
        of t = 0. dt/dγ is the secant across the middle of the posterior, and the prior includes any
        evidence from outside the table. The variance left is the posterior's less the units' part.
        """
        quantiles, influence, precision = self.density.quantile([0.2, 0.8]), [], 0.0
        from_doubts = 0.0  # the part of the precision whose error is no unit's
        for source in (s for s in self.sources if s.name in self._curves):
            slope = np.diff(self.statistic(source, quantiles)[0]).item() / max(
                np.ptp(quantiles), 1e-300
            )
            inflation = source.inflation(self.default_sd * slope)
            weight = self.power * source.tempering * self.chance_sound(source) / inflation
            unit_errors = sum(self._nearest(at).unit_errors[source.name] for at in quantiles) / 2
            influence.append(-weight * slope * unit_errors)
            precision += weight * slope**2
            from_doubts += weight * slope**2 * (1 - 1 / inflation)
        prior_precision = (
            self.posterior_given([s for s in self.sources if s not in self.table_sources]).sd ** -2
        )
        variance = 1 / (prior_precision + precision)
        residual_variance = from_doubts * variance**2 + max(
            prior_precision * variance**2, self.density.sd**2 - precision * variance**2
        )
        return np.multiply(variance, sum(influence, np.zeros(1))), float(np.sqrt(residual_variance))

    def refined(self) -> "Evidence":
        """Return the scan with nodes over the prior's range, and densely where the mass is."""
        scan, prior = replace(self, reach=_REACH), self.prior
        if prior.fixed:
            return scan
        while True:
            scan = scan._spanning(*prior.value([-scan.reach, scan.reach]))
            ends = scan.density.cdf(prior.value(np.array([-1, 1]) * (scan.reach - 0.5)))
            if max(ends[0], 1 - ends[1]) < 0.01 or scan.reach >= _MAX_REACH:
                break
            scan = replace(scan, reach=1.6 * scan.reach)
        for _ in range(8 if scan.nodes else 0):
            if wanted := scan._uncovered_quantiles(scan.nodes, _LEVELS, 0.7):
                scan = scan._with_nodes([([at], scan._interpolated_solutions(at)) for at in wanted])
            elif scan.subsample_factor > 1 and (
                wanted := scan._uncovered_quantiles(scan.full_nodes, _FULL_LEVELS, 3.0)
            ):
                scan = scan._with_full_nodes(wanted)
            else:
                break
        return scan

    def starts(self, selection: float) -> dict[Hashable, Floats]:
        """Return where searches at a γ should start."""
        solutions = self._interpolated_solutions(selection)
        if not self.full_nodes:
            return solutions
        near = self._nearest(selection)
        interpolated = self._interpolated_solutions(near.selection)
        return {
            key: start + near.solutions[key] - interpolated[key] for key, start in solutions.items()
        }

    def _interpolated_solutions(self, selection: float) -> dict[Hashable, Floats]:
        """Interpolate the neighbouring nodes' solutions."""
        keys = self.usable_nodes[0].solutions if self.usable_nodes else ()
        known = {key: np.array([node.solutions[key] for node in self.usable_nodes]) for key in keys}
        return {
            key: np.array([np.interp(selection, self.grid, column) for column in by_node.T])
            for key, by_node in known.items()
        }

    def _weighted_log_evidence(self, source: Source, selection: Floats) -> Floats:
        t, slope = self.statistic(source, selection)
        tempered = replace(source, tempering=self.power * source.tempering)
        return tempered.weighted_log_evidence(selection, t, self.default_sd * slope)

    @cached_property
    def _curves(self) -> dict[str, PchipInterpolator]:
        names = self.usable_nodes[0].t if len(self.usable_nodes) > 1 else ()
        return {
            n: PchipInterpolator(self.grid, [node.t[n] for node in self.usable_nodes])
            for n in names
        }

    def _nearest(self, selection: float) -> Node:
        return min(
            self.full_nodes or self.usable_nodes, key=lambda node: abs(node.selection - selection)
        )

    def _uncovered_quantiles(
        self, nodes: Sequence[Node], levels: Sequence[float], standard_errors: float
    ) -> list[float]:
        """Return the posterior's quantiles that lie over so many standard errors from any node."""
        wanted, known = self.density.quantile(levels), [np.inf, *(node.selection for node in nodes)]
        slopes = (s.tempering * self.statistic(s, wanted)[1] ** 2 for s in self.sources)
        steepness = np.sqrt(self.power * sum(slopes, 0 * wanted) + self.default_sd**-2)
        for at, max_distance in zip(wanted.tolist(), standard_errors / steepness, strict=True):
            if (
                np.abs(np.subtract(known, at)).min() > max_distance
                and self.grid[0] < at < self.grid[-1]
            ):
                known.append(at)
        return known[1 + len(nodes) :]

    def _spanning(self, low: float, high: float) -> "Evidence":
        """Add evenly spaced nodes, ever wider far from 0, until they enclose a range."""
        if not self.table_sources:
            return self
        scan = self if self.nodes else self._with_nodes([([0.0], {})])
        candidates = self.default_sd * np.r_[np.arange(0.5, 3.6, 0.5), 3.5 * 1.4 ** np.arange(1, 7)]
        tasks = []
        for side, end in ((1, high), (-1, -low)):
            last = max(scan.nodes, key=lambda node: side * node.selection)
            new_points = candidates[
                : np.searchsorted(candidates, end * (1 - 1e-9)) + 1 if end > 0 else 0
            ]
            new_points = new_points[new_points > side * last.selection * (1 + 1e-9)]
            if len(new_points) and last.selection in scan.grid:
                min_overlap = _MIN_OVERLAP * scan.nodes[0].overlap
                tasks.append(((side * new_points).tolist(), last.solutions, min_overlap))
        return scan._with_nodes(tasks) if tasks else scan

    def _with_nodes(self, walks: list) -> "Evidence":
        tasks = [(self.subsample, self.form, self.table_sources, *walk) for walk in walks]
        new_nodes = (node for nodes in parallel_map(nodes_along, tasks) for node in nodes)
        return replace(self, nodes=(*self.nodes, *new_nodes))

    def _with_full_nodes(self, points: list[float]) -> "Evidence":
        tasks = [(self.model, self.form, self.table_sources, at, self.starts(at)) for at in points]
        return replace(self, full_nodes=(*self.full_nodes, *parallel_map(node_at, tasks)))


def _subsample(model: Regressions) -> tuple[Regressions, int]:
    """Return the model on one unit in so many, or on all of them unless the table is long."""
    rows = model.rows
    factor = min(
        len(rows) // _SUBSAMPLE_ROWS, (int(np.ptp(rows.resampling_unit)) + 1) // _MIN_UNITS
    )
    if factor < 4:
        return model, 1
    sampled = rows[np.flatnonzero(rows.resampling_unit % factor == 0)]
    return replace(model, rows=replace(sampled, weight=sampled.weight * factor)), factor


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
    by_group, form = [], ApprovalForm.under(model, spec.leak_prior)
    for group, (prior, stated_prior) in enumerate(
        zip(spec.selection_priors, spec.stated_selection_priors, strict=True)
    ):
        members = np.flatnonzero(model.rows.stratum == group) if spec.strata else slice(None)
        group_model = replace(model, rows=model.rows[members])
        fewest = min(
            (group_model.rows.approval_weight > 0).sum(), group_model.rows.judged_reject.sum()
        )
        too_few_rows = bool(spec.strata and fewest < _MIN_ROWS)
        previous = earlier[group] if earlier else None
        added = [
            source
            for source in (previous.sources if previous else ())
            if isinstance(source, AddedEvidence)
        ]
        reusable = previous and previous.form == form
        reusable = (
            reusable
            and previous
            and np.array_equal(previous.model.rows.leak, group_model.rows.leak)
        )
        subsample, factor = _subsample(group_model)
        evidence = Evidence(
            group=group,
            members=members,
            model=group_model,
            form=form,
            prior=prior,
            stated=stated_prior is not None,
            default_sd=spec.default_selection_sd,
            sources=(*(() if too_few_rows else available_sources(spec, group_model)), *added),
            too_few_rows=too_few_rows,
            power=power,
            subsample=subsample,
            subsample_factor=factor,
            nodes=previous.nodes if previous and reusable else (),
            full_nodes=previous.full_nodes if previous and reusable else (),
        )
        by_group.append(evidence.refined())
    return tuple(by_group)


def draw_selection(evidence: Sequence[Evidence], count: int, rng: np.random.Generator) -> Floats:
    """Draw γ as (draw, group), with one draw from each slice of its posterior's mass."""
    return np.stack(
        [group.density.quantile(stratified_uniforms(count, rng)) for group in evidence], axis=1
    )


def with_added(
    evidence: Sequence[Evidence], added: Sequence[AddedEvidence | None]
) -> tuple[Evidence, ...]:
    """Return each group's evidence with one more source, where there is one."""
    return tuple(
        group if curve is None else replace(group, sources=(*group.sources, curve)).refined()
        for group, curve in zip(evidence, added, strict=True)
    )
