"""What the table says at one value of γ: each source's statistic, in standard errors."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.balance import ApprovalForm, Balanced
from bayes_onesided.evidence.cell import Cell
from bayes_onesided.evidence.instrument import Instrument
from bayes_onesided.evidence.jump import Jump
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.evidence.source import Source
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.spec import Specification

# Each assumes less than those before it, and so is believed before them.
SOURCES: list[type[Source]] = [Shadow, Instrument, Jump, Cell]
_MAX_CORRELATION = 0.95  # Nearer to 1, a statistic's residual would be mostly noise in r.


class Node(NamedTuple):
    """The statistics at one γ. `t` is each source's by name, and `unit_errors` its part by unit.

    `overlap` is the sum of the rejects' overlap weights. The `solutions` start the next node's
    searches.
    """

    selection: float
    t: dict[str, float]
    unit_errors: dict[str, Floats]
    overlap: float
    solutions: dict[Hashable, Floats]

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(list(self.t.values())).all())


def available_sources(spec: Specification, model: Regressions) -> tuple[Source, ...]:
    """Return the sources of evidence that the rows of a model have."""
    candidates = (
        kind.of(spec, model) for kind in SOURCES if model.rows.in_approval_regression.any()
    )
    return tuple(source for source in candidates if source is not None)


@np.errstate(all="ignore")
def node_at(
    model: Regressions,
    form: ApprovalForm,
    sources: Sequence[Source],
    selection: float,
    starts: dict[Hashable, Floats],
) -> Node:
    """Return each source's statistic at a γ, over its sandwich standard error.

    Statistics that rest on the same weighted approvals are correlated. So each that is not marked
    `independent` is replaced by its standardised residual on those of the sources that assume less,
    as in Gram–Schmidt. `sources` run from the most assumptions to the fewest, and `selection` is γ.

        t ← (t − r·t_other) / √(1 − r²),    r their correlation
    """
    at, rows = Balanced(model, form, selection, dict(starts)), model.rows
    t: dict[str, float] = {}
    unit_errors: dict[str, Floats] = {}
    correlated: dict[str, Floats] = {}
    for source in reversed(sources):
        if (statistic := source.statistic(at)) is None:
            continue
        errors, unit, variance = model.follow_up.statistic_errors(
            rows, statistic.influence, model.clustered
        )
        sd = np.sqrt(errors @ errors + statistic.prior_variance + variance + 1e-300)
        value, errors = statistic.total / sd, errors / sd
        if not statistic.independent:
            for other, other_errors in correlated.items():
                r = np.clip(errors @ other_errors, -_MAX_CORRELATION, _MAX_CORRELATION)
                value = (value - r * t[other]) / np.sqrt(1 - r**2)
                errors = (errors - r * other_errors) / np.sqrt(1 - r**2)
            correlated[source.name] = errors
        t[source.name], unit_errors[source.name] = (
            float(value),
            np.asarray(np.bincount(unit, errors)),
        )
    overlap = float(rows.weight * rows.judged_reject @ at.overlap)
    return Node(selection, t, unit_errors, overlap, at.solutions)


def nodes_along(
    model: Regressions,
    form: ApprovalForm,
    sources: Sequence[Source],
    grid: list[float],
    starts: dict[Hashable, Floats],
    min_overlap: float = 0.0,
) -> list[Node]:
    """Make nodes in turn, each starting from the last, until their overlap is too small."""
    nodes, previous = [], starts
    for selection in grid:
        nodes.append(node := node_at(model, form, sources, selection, starts))
        if not (node.overlap >= min_overlap and node.finite):
            break
        # The next node starts on the line through the last two, which are about as far apart.
        starts = {key: 2 * now - previous.get(key, now) for key, now in node.solutions.items()}
        previous = node.solutions
    return nodes
