"""The shape of a set of rows, such as a rule's rejects: which columns mark it, and its edges.

The table says who was decided by rule, and not what the rule was. It is read back here, as a few
cut-offs on single columns or, failing those, as one on a linear combination of the columns.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data.design import Design
from bayes_onesided.data.design.encoders import Categorical, RandomWalk
from bayes_onesided.specification.targets import Target, fit_additive, subsample_rows

# The search sees at most this many of the marked rows, and as many of the others, to save time.
_MAX_ROWS_PER_CLASS = 10_000
_MAX_CUT_OFFS = 20
# A cut-off must take in this many more marked rows than others.
_MIN_GAIN = 5
_MIN_GAP = 1e-9  # Values that are closer differ only by rounding, and no edge falls between them.
# Single columns are preferred unless they misplace this much more of the marked rows.
_TOLERANCE = 0.02
# Loose enough for a linear rule's coefficients to show its direction, though it separates the rows.
_LOOSE_PRIOR_SD = 30.0


class Zone(NamedTuple):
    """The rows whose index, `weights`·terms, is under the `edge`.

    The index has an SD of 1 over the table. `columns` are those that it reads, weightiest first.
    `spread` is its SD among the approved loans.
    """

    weights: Floats
    edge: float
    columns: tuple[Hashable, ...]
    spread: float = 1.0

    @property
    def knock_out(self) -> bool:
        """Whether the index is the same in all the loans, so that it shows no trend."""
        return self.spread < 1e-9

    def index_of(self, terms: Floats) -> Floats:
        used = np.flatnonzero(self.weights)
        return self.weights[used] @ terms[used]

    def holds(self, terms: Floats) -> Bools:
        return self.index_of(terms) < self.edge


def in_any(zones: list[Zone], terms: Floats) -> Bools:
    """Mark the rows that lie in one zone or more."""
    return np.logical_or.reduce([np.zeros(terms.shape[1], bool), *(z.holds(terms) for z in zones)])


def varies_among(terms: Floats, rows: Bools) -> Bools:
    """Mark the terms that take more than one value among some rows."""
    return np.array([np.ptp(term[rows]) > 1e-9 for term in terms], dtype=bool)


class ZoneFinder:
    """Finds zones in a design's `terms`, which are (term, row). `loans` marks the approved loans.

    It searches along axes: each number's line, and the indicator of each level, gap and code.
    """

    def __init__(self, design: Design, terms: Floats, loans: Bools) -> None:
        self.terms, self.loans = terms, loans
        self.columns, self.axes = _axes(design)

    def find(self, marked: Bools, others: Bools) -> list[Zone]:
        """Return the zones that hold the `marked` rows, and as few as may be of the `others`."""
        if not (marked.any() and others.any() and self.columns):
            return []
        everywhere = np.ones(len(self.axes), dtype=bool)
        by_columns = self._cut_offs(marked, others, everywhere)
        tolerated = _TOLERANCE * marked.sum()
        if (errors := self._misplaced(by_columns, marked, others)) <= tolerated:
            return by_columns
        knock_outs = self._cut_offs(marked, others, ~self._varying_axes())
        left = ~in_any(knock_outs, self.terms)
        combined = knock_outs + self.combination(marked & left, others & left)
        better = self._misplaced(combined, marked, others) + tolerated < errors
        return combined if better or not by_columns else by_columns

    def combination(self, marked: Bools, others: Bools) -> list[Zone]:
        """Return the zone of a logistic regression's linear predictor, if there can be one."""
        usable = np.flatnonzero(self._varying_axes())
        if not (marked.any() and others.any() and len(usable)):
            return []
        rows, count = _subsample(marked, others)
        values = self.axes[usable] @ self.terms[:, rows]
        sd = values.std(axis=1) + 1e-9
        matrix = np.vstack([np.ones(len(rows)), values / sd[:, None]])
        target = Target("zone", others[rows].astype(float), count / count.mean(), True)
        prior_sd = np.full(len(matrix), _LOOSE_PRIOR_SD)
        coef = fit_additive(matrix, prior_sd, target, np.arange(len(rows)))[0][1:]
        by_weight = usable[np.argsort(-np.abs(coef), kind="stable")]
        columns = tuple(dict.fromkeys(self.columns[i] for i in by_weight))
        return [self._zone(coef / sd @ self.axes[usable], columns, marked, others)]

    def _cut_offs(self, marked: Bools, others: Bools, allowed: Bools) -> list[Zone]:
        """Cover the marked rows greedily, by the cut-off that gains most on those left."""
        rows, count = _subsample(marked, others)
        gain, axes = np.where(marked[rows], count, -count), np.flatnonzero(allowed)
        values = self.axes[axes] @ self.terms[:, rows]
        orders = np.argsort(values, axis=1)
        can_split = np.diff(np.take_along_axis(values, orders, axis=1)) > _MIN_GAP
        zones, left = list[Zone](), np.ones(len(marked), dtype=bool)
        while len(axes) and len(zones) < _MAX_CUT_OFFS and (marked & left).any():
            under = (gain * left[rows])[orders].cumsum(axis=1)
            sides = under[:, :-1], under[:, -1:] - under[:, :-1]
            gains = np.transpose([side.max(axis=1, where=can_split, initial=0) for side in sides])
            best, flipped = divmod(int(np.argmax(gains)), 2)
            if gains.max() < _MIN_GAIN:
                break
            weights, column = (-1) ** flipped * self.axes[axes[best]], self.columns[axes[best]]
            zones.append(self._zone(weights, (column,), marked & left, others & left))
            left &= ~zones[-1].holds(self.terms)
        return zones

    def _zone(
        self, weights: Floats, columns: tuple[Hashable, ...], marked: Bools, others: Bools
    ) -> Zone:
        """Standardise an index, and place its edge on all the rows."""
        index = Zone(weights, 0.0, columns).index_of(self.terms)
        unit, order = index.std() or 1.0, np.argsort(index)
        edge = _best_edge(index[order], (1.0 * marked - others)[order])
        return Zone(weights / unit, edge / unit, columns, float(index[self.loans].std() / unit))

    def _varying_axes(self) -> Bools:
        return np.abs(self.axes) @ varies_among(self.terms, self.loans) > 0

    def _misplaced(self, zones: list[Zone], marked: Bools, others: Bools) -> int:
        return int(np.where(in_any(zones, self.terms), others, marked).sum())


def _axes(design: Design) -> tuple[list[Hashable], Floats]:
    """Return each axis's column, and its weights on the design's terms as (axis, term)."""
    position = {label: i for i, label in enumerate(design.labels)}
    columns, axes, identity = list[Hashable](), list[Floats](), np.eye(design.width)
    for (encoder, reduced), *interacting in design.terms:
        if interacting or isinstance(encoder, RandomWalk):
            continue
        lines = list(identity[[position[label] for label in encoder.pieces(reduced)[0].labels]])
        if isinstance(encoder, Categorical) and 1 < len(lines) < len(encoder.levels):
            lines.append(np.sum(lines, axis=0))  # This marks the reference level.
        axes += lines
        columns += [encoder.factor.column] * len(lines)
    return columns, np.reshape(axes, (len(axes), design.width))


def _subsample(marked: Bools, others: Bools) -> tuple[Ints, Floats]:
    """Return some rows of each kind, and for how many rows each stands."""
    sides = [subsample_rows(np.flatnonzero(side), _MAX_ROWS_PER_CLASS) for side in (marked, others)]
    sizes = np.array([len(side) for side in sides])
    return np.concatenate(sides), np.repeat([marked.sum(), others.sum()] / sizes, sizes)


def _best_edge(ascending: Floats, gain: Floats) -> float:
    """Return the threshold under which the rows' total gain is greatest."""
    if not len(gaps := np.flatnonzero(np.diff(ascending) > _MIN_GAP)):
        return -np.inf
    last = gaps[np.cumsum(gain)[gaps].argmax()]
    return float(ascending[last : last + 2].mean())
