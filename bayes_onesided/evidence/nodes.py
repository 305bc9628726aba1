"""What the table says at one value of γ: each source's statistic, in standard errors."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.balance import Approval, Balanced
from bayes_onesided.evidence.cell import Cell
from bayes_onesided.evidence.jump import Jump
from bayes_onesided.evidence.regressions import Regressions
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.evidence.source import Source
from bayes_onesided.specification.spec import Specification

# Each assumes less than those before it, and so is believed before them.
SOURCES: list[type[Source]] = [Shadow, Jump, Cell]


class Node(NamedTuple):
    """`t` is each source's statistic by name, and `parts` its part from each unit.

    `overlap` is the rejects' summed `share`. The `solutions` start the next node's searches.
    """

    selection: float
    t: dict[str, float]
    parts: dict[str, Floats]
    overlap: float
    solutions: dict[Hashable, Floats]

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(list(self.t.values())).all())


def sources(spec: Specification, model: Regressions) -> tuple[Source, ...]:
    """Return what the rows of a model have that can tell of γ."""
    found = (kind.of(spec, model) for kind in SOURCES if model.rows.judged.any())
    return tuple(source for source in found if source is not None)


@np.errstate(all="ignore")
def node_at(
    model: Regressions,
    form: Approval,
    among: Sequence[Source],
    selection: float,
    starts: dict[Hashable, Floats],
) -> Node:
    """Return the statistics at a γ.

    Those that lean on the same weighted approvals are made uncorrelated, and the source that
    assumes more gives way.
    """
    at, rows = Balanced(model, form, selection, dict(starts)), model.rows
    t: dict[str, float] = {}
    parts: dict[str, Floats] = {}
    shared: list[str] = []
    for source in reversed(among):
        if (found := source.statistic(at)) is None:
            continue
        sums, prior = found.parts, found.prior
        if model.hazards:
            units, more = model.hazard_errors(0 * sums if found.swing is None else found.swing)
            sums, prior = units + np.bincount(rows.unit, sums, len(units)), prior + more
        elif model.clustered:
            sums = np.bincount(rows.cluster, sums)
        error = np.sqrt(sums @ sums + prior + 1e-300)
        total, sums = found.total / error, sums / error
        for other in () if found.apart else shared:
            tie = np.clip(sums @ parts[other], -0.95, 0.95)
            total = (total - tie * t[other]) / np.sqrt(1 - tie**2)
            sums = (sums - tie * parts[other]) / np.sqrt(1 - tie**2)
        t[source.name], parts[source.name] = float(total), sums
        shared += [source.name] * (not found.apart)
    unit = rows.unit
    if model.clustered:
        unit = np.zeros(rows.cluster.max() + 1, dtype=int)
        unit[rows.cluster] = rows.unit
    by_unit = parts if model.hazards else {k: np.bincount(unit, sums) for k, sums in parts.items()}
    overlap = float(rows.weight * rows.turned_down @ at.share)
    return Node(selection, t, by_unit, overlap, at.solutions)


def walk(
    model: Regressions,
    form: Approval,
    among: Sequence[Source],
    grid: list[float],
    starts: dict[Hashable, Floats],
    least: float = 0.0,
) -> list[Node]:
    """Make nodes in turn, each from the last, until their overlap falls under the `least`."""
    nodes, before = [], starts
    for selection in grid:
        nodes.append(found := node_at(model, form, among, selection, starts))
        if not (found.overlap >= least and found.finite):
            break
        # The next node starts on the line through the last two, which are about as far apart.
        starts = {key: 2 * now - before.get(key, now) for key, now in found.solutions.items()}
        before = found.solutions
    return nodes
