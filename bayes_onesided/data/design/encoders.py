"""Encoders, which turn one column of a table into columns of a design matrix.

An encoder's settings are learned from the fitted table. Its `pieces` describe the matrix columns,
and `encode` returns one array for each piece, as (column, row). Both take `reduced`, which is True
if the model also has the term without this factor. A category that is not pooled then drops its
first level, and a number is centred. `notes` are remarks for the model's repr.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.data import columns, extremes
from bayes_onesided.data.design.formula import Factor
from bayes_onesided.data.design.spline import learn_spline, spline_basis
from bayes_onesided.data.period import Clock, Period
from bayes_onesided.data.reader import Code, Reader
from bayes_onesided.errors import DataError

# A numeric column gets a spline by default if it has at least this many distinct values.
MIN_DISTINCT_FOR_SPLINE = 10
# A category is pooled by default if it has at least this many levels.
MIN_LEVELS_TO_POOL = 13
# The random walk over periods has at most this many segments, which bounds its columns.
MAX_WALK_SEGMENTS = 12
MISSING = "(missing)"
# The name of the scale that a wide table's shrunk columns share.
SHRUNK = "shrunk columns"


class Piece(NamedTuple):
    """A run of matrix columns that share a prior.

    Attributes
    ----------
    name, labels
        The name of the run, and the label of each column.
    units
        How many of the user's units make one unit of each column.
    penalised
        Whether the prior's scale is learned from the data.
    shared
        The name of a learned scale that several pieces share. If it is empty, a penalised piece
        has a scale to itself.
    """

    name: str
    labels: list[str]
    units: list[float]
    penalised: bool
    shared: str = ""


@dataclass(frozen=True)
class Numeric:
    """A numeric column as a standardised linear term, indicators, and perhaps a spline.

    Attributes
    ----------
    fences
        The limits to which values are clipped. They lie far outside the bulk of the column, and
        keep a single extreme value from steering the term.
    centre, unit
        The linear term is (clipped value − centre) / unit.
    gaps
        The number of missing values in the fitted table. If there were any, they get an indicator.
    clipped
        The number of fitted values that lay beyond the fences.
    knots, basis
        The spline's knots, and its functions' values as (knot, function). Both are empty if there
        is no spline.
    codes
        Each special code that the fitted table had, with its number of rows. Each has an indicator.
    shrunk
        Whether the term is one of those in a wide table that share one learned scale.
    """

    factor: Factor
    fences: tuple[float, float]
    centre: float
    unit: float
    gaps: int
    clipped: int
    knots: tuple[float, ...]
    basis: tuple[tuple[float, ...], ...]
    codes: tuple[tuple[Code, int], ...] = ()
    shrunk: bool = False

    def without_spline(self) -> "Numeric":
        """Return this encoder without its spline."""
        return replace(self, knots=(), basis=())

    def pieces(self, reduced: bool) -> list[Piece]:
        name = self.factor.name
        labels = [name, f"{name}[{MISSING}]"][: 1 + bool(self.gaps)]
        labels += [f"{name}[{format_code(code)}]" for code, _ in self.codes]
        units = [self.unit] + [1.0] * (len(labels) - 1)
        pieces = [Piece(name, labels, units, self.shrunk, SHRUNK * self.shrunk)]
        if self.knots:
            labels = [f"s({name})[{i + 1}]" for i in range(len(self.basis[0]))]
            pieces.append(Piece(f"s({name})", labels, [1.0] * len(labels), True))
        return pieces

    def encode(self, frame: pd.DataFrame, reader: Reader, reduced: bool) -> list[Floats]:
        series = columns.column(frame, self.factor.column)
        values = _transformed(reader, series, self.factor)
        absent, code_index = np.isnan(values), reader.special_code_index(series)
        gaps = absent & (code_index < 0)
        if not self.gaps:
            columns.refuse_gaps(series, gaps, columns.NEW_GAPS.format("fitting"))
        code_indices = [reader.special_codes(series.name).index(code) for code, _ in self.codes]
        if (unseen_code := (code_index >= 0) & ~np.isin(code_index, code_indices)).any():
            raise DataError(
                f"Column {series.name!r} has a special code that no row had in fitting, first "
                f"{columns.describe_first_cell(series, unseen_code)}, so nothing says what it "
                "means. Replace it with an amount, or with a code that was seen."
            )
        x = np.where(absent, 0.0, (np.clip(values, *self.fences) - self.centre) / self.unit)
        line = x if reduced else x + self.centre / self.unit
        matrices = [
            np.stack([line, *[gaps] * bool(self.gaps), *(code_index == i for i in code_indices)])
        ]
        if self.knots:
            matrices.append(spline_basis(x, np.array(self.knots), np.array(self.basis)))
            matrices[-1][:, absent] = 0.0
        return matrices

    def notes(self) -> list[str]:
        notes = []
        if self.gaps:
            notes.append(f"{self.gaps:,} missing values kept, with an indicator and the mean")
        for code, rows in self.codes:
            notes.append(f"special code {format_code(code)} kept, with an indicator: {rows:,}")
        if self.clipped:
            notes.append(f"extreme values held at a fence: {self.clipped:,}")
        if self.fences[0] == self.fences[1] and not (self.gaps or self.codes):
            notes.append("constant, so it has no effect")
        return notes


@dataclass(frozen=True)
class Categorical:
    """A categorical column as indicators of its `levels`, with the commonest first.

    If `pooled`, the levels' effects share a learned scale, and new levels are allowed. `gaps` is
    the number of missing values in the fitted table, which form a level.
    """

    factor: Factor
    levels: tuple[str, ...]
    pooled: bool
    gaps: int

    def pieces(self, reduced: bool) -> list[Piece]:
        name = self.factor.name
        labels = [f"{name}[{level}]" for level in self.levels[self._reference_levels(reduced) :]]
        title = f"pool({name})" if self.pooled else f"C({name})"
        return [Piece(title, labels, [1.0] * len(labels), self.pooled)]

    def encode(self, frame: pd.DataFrame, reader: Reader, reduced: bool) -> list[Floats]:
        wanted = np.arange(self._reference_levels(reduced), len(self.levels))
        return [(self.positions(frame, reader) == wanted[:, None]).astype(float)]

    def positions(self, frame: pd.DataFrame, reader: Reader) -> Ints:
        """Return each row's level. A pooled column's new levels are numbered after the others."""
        series = columns.column(frame, self.factor.column)
        codes, labels = _levels_of(reader, series)
        index_of = {level: i for i, level in enumerate(self.levels)}
        position = np.array(
            [index_of.setdefault(label, len(index_of)) for label in labels], dtype=int
        )
        unseen = (position[codes] >= len(self.levels)) & (not self.pooled)
        columns.refuse_unknown(
            series, unseen, self.levels, "a level not seen in fitting (pool() allows them)"
        )
        return position[codes]

    def notes(self) -> list[str]:
        return [f"{self.gaps:,} missing values kept, as a level of their own"] if self.gaps else []

    def _reference_levels(self, reduced: bool) -> int:
        """Return how many leading levels have no indicator: 1 if there is a reference, else 0."""
        return int(reduced and not self.pooled)


@dataclass(frozen=True)
class RandomWalk:
    """A random walk over time, with one step at each of the `edges`. The steps share a scale.

    `labels` name the period that each step begins. The walk stays level after its last step, so
    nothing is extrapolated. Rows without the period's column are taken to be of the latest period.
    """

    factor: Factor
    clock: Clock
    edges: tuple[float, ...]
    labels: tuple[str, ...]

    @classmethod
    def over(cls, column: Hashable, period: Period) -> "RandomWalk":
        """Space the steps evenly over the periods that have rows, each at the start of one."""
        count = len(period.labels)
        first_periods = np.unique(np.ceil(np.linspace(0, count, MAX_WALK_SEGMENTS + 1)[1:-1]))
        first_periods = first_periods[first_periods < count].astype(int)
        labels = tuple(str(period.labels[i]) for i in first_periods)
        return cls(
            Factor(column, "walk"),
            period.clock,
            tuple(period.starts[first_periods].tolist()),
            labels,
        )

    @property
    def name(self) -> str:
        return f"walk({self.factor.name})"

    def pieces(self, reduced: bool) -> list[Piece]:
        labels = [f"{self.factor.name}[from {label}]" for label in self.labels]
        return [Piece(self.name, labels, [1 / self._step] * len(labels), True)]

    def encode(self, frame: pd.DataFrame, reader: Reader, reduced: bool) -> list[Floats]:
        times = np.full(len(frame), np.inf)
        if self.factor.column in frame.columns:
            times = self.clock.times(reader, frame[self.factor.column])
        return [np.where(times >= np.array(self.edges)[:, None], self._step, 0.0)]

    def notes(self) -> list[str]:
        return []

    @property
    def _step(self) -> float:
        """The step size at which standard normal steps give a variance near 1 about the mean."""
        return float(np.sqrt(6 / (len(self.edges) + 2)))


type Encoder = Numeric | Categorical | RandomWalk


def learn_encoder(frame: pd.DataFrame, reader: Reader, factor: Factor) -> Encoder:
    """Choose and calibrate the encoding of one factor."""
    series = columns.column(frame, factor.column)
    if factor.kind in ("category", "pooled"):
        return _learn_categorical(reader, series, factor)
    if (
        factor.kind == "smooth"
        or factor.transforms
        or reader.is_numeric(reader.without_special_codes(series))
    ):
        return _learn_numeric(reader, series, factor)
    return _learn_categorical(reader, series, factor)


def format_code(code: Code) -> str:
    """Write a special code as the user would."""
    return code if isinstance(code, str) else f"{code:.15g}"


def _learn_numeric(reader: Reader, series: pd.Series, factor: Factor) -> Numeric:
    values = _transformed(reader, series, factor)
    present, code_index = values[~np.isnan(values)], reader.special_code_index(series)
    if not len(present):
        state = "is empty or a special code" if (code_index >= 0).any() else "is empty"
        raise DataError(f"Column {series.name!r} {state} in every row. Leave it out.")
    distinct = np.unique(present)
    outliers = extremes.isolated_outliers(reader.numbers(reader.without_special_codes(series)))
    fences = extremes.clipping_limits(values[~np.isnan(values) & ~outliers])
    clipped = np.clip(present, *fences)
    centre = float(clipped.mean())
    unit = float(np.ptp(clipped) if len(distinct) <= 2 else clipped.std()) or 1.0
    knots, basis = np.empty(0), np.empty((0, 0))
    min_distinct = {"default": MIN_DISTINCT_FOR_SPLINE, "smooth": 3}.get(factor.kind, np.inf)
    if len(distinct) >= min_distinct:
        knots, basis = learn_spline((clipped - centre) / unit)
    return Numeric(
        factor,
        fences,
        centre,
        unit,
        gaps=int((np.isnan(values) & (code_index < 0)).sum()),
        clipped=int((clipped != present).sum()),
        knots=tuple(knots.tolist()),
        basis=tuple(map(tuple, basis.tolist())),
        codes=tuple(
            (code, int((code_index == i).sum()))
            for i, code in enumerate(reader.special_codes(series.name))
            if (code_index == i).any()
        ),
    )


def _learn_categorical(reader: Reader, series: pd.Series, factor: Factor) -> Categorical:
    codes, labels = _levels_of(reader, series)
    level_count = len(labels) - 1  # The last stands for an empty cell.
    if factor.kind != "pooled" and level_count > max(20, len(series) / 2):
        raise DataError(
            f"Column {series.name!r} has {level_count:,} different labels in {len(series):,} "
            f"rows, such as {columns.as_python(series.iloc[0])!r}, so it looks like an ID. Leave "
            "it out or, if it marks repeat applicants, pass it as cluster=."
        )
    counts = np.bincount(codes, minlength=len(labels))
    order = [i for i in np.argsort(-counts, kind="stable") if counts[i]]
    pooled = factor.kind == "pooled" or (
        factor.kind != "category" and len(order) >= MIN_LEVELS_TO_POOL
    )
    return Categorical(factor, tuple(labels[i] for i in order), pooled, gaps=int(counts[-1]))


def _levels_of(reader: Reader, series: pd.Series) -> tuple[Ints, list[str]]:
    """Return each row's position among the labels, and the labels. The last is for empty cells."""
    codes, labels = reader.factorize(series)
    return codes % (len(labels) + 1), [*labels, MISSING]


def _transformed(reader: Reader, series: pd.Series, factor: Factor) -> Floats:
    """Return a column's numbers after the factor's transforms, with NaN for gaps and codes."""
    raw = values = reader.numbers(reader.without_special_codes(series))
    with np.errstate(all="ignore"):
        for step in factor.transforms:
            functions = {"log": np.log, "log1p": np.log1p, "sqrt": np.sqrt}
            values = functions[step](values) if step in functions else values ** int(step)
    if (undefined := ~np.isfinite(values) & ~np.isnan(raw)).any():
        raise DataError(
            f"{factor.name} is not finite where column {series.name!r} is "
            f"{columns.describe_first_cell(series, undefined)}. Use log1p() for zeros, s() for any "
            "shape, or special= for a code."
        )
    return values
