"""One column to a few matrix columns, by rules learned from the fitted table."""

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

SMOOTH_FROM = 10  # distinct values
POOL_FROM = 13  # levels
MOST_STEPS = 12  # of a walk over periods
MISSING = "(missing)"
SHRUNK = "shrunk columns"


class Piece(NamedTuple):
    """Matrix columns that share a prior. `units` are the user's units in one unit of each.

    Penalised pieces have a learned scale each, unless they name one that is `shared`.
    """

    name: str
    labels: list[str]
    units: list[float]
    penalised: bool
    shared: str = ""


@dataclass(frozen=True)
class Numeric:
    """A standardised line, an indicator for gaps if there were any, and perhaps a smooth.

    Values are held within `fences`, far outside the bulk, so that no single one steers a term.
    Each of the special `codes` has an indicator too, and is paired with its number of rows.
    In a wide table, the `shrunk` columns share one learned scale.
    """

    factor: Factor
    fences: tuple[float, float]
    centre: float
    unit: float
    gaps: int
    held: int
    knots: tuple[float, ...]
    basis: tuple[tuple[float, ...], ...]
    codes: tuple[tuple[Code, int], ...] = ()
    shrunk: bool = False

    def straight(self) -> "Numeric":
        """Return this encoder without its smooth."""
        return replace(self, knots=(), basis=())

    def pieces(self, reduced: bool) -> list[Piece]:
        name = self.factor.name
        labels = [name, f"{name}[{MISSING}]"][: 1 + bool(self.gaps)]
        labels += [f"{name}[{spelled(code)}]" for code, _ in self.codes]
        units = [self.unit] + [1.0] * (len(labels) - 1)
        pieces = [Piece(name, labels, units, self.shrunk, SHRUNK * self.shrunk)]
        if self.knots:
            labels = [f"s({name})[{i + 1}]" for i in range(len(self.basis[0]))]
            pieces.append(Piece(f"s({name})", labels, [1.0] * len(labels), True))
        return pieces

    def encode(self, frame: pd.DataFrame, reader: Reader, reduced: bool) -> list[Floats]:
        series = columns.column(frame, self.factor.column)
        values = _transformed(reader, series, self.factor)
        absent, coded = np.isnan(values), reader.coded(series)
        gaps = absent & (coded < 0)
        if not self.gaps:
            columns.refuse_gaps(series, gaps, columns.NEW_GAPS.format("fitting"))
        known = [reader.codes(series.name).index(code) for code, _ in self.codes]
        if (new := (coded >= 0) & ~np.isin(coded, known)).any():
            raise DataError(
                f"Column {series.name!r} has a special code that no row had in fitting, first "
                f"{columns.first(series, new)}, so nothing says what it means. Replace it with an "
                "amount, or with a code that was seen."
            )
        x = np.where(absent, 0.0, (np.clip(values, *self.fences) - self.centre) / self.unit)
        line = x if reduced else x + self.centre / self.unit
        matrices = [np.stack([line, *[gaps] * bool(self.gaps), *(coded == i for i in known)])]
        if self.knots:
            matrices.append(spline_basis(x, np.array(self.knots), np.array(self.basis)))
            matrices[-1][:, absent] = 0.0
        return matrices

    def notes(self) -> list[str]:
        notes = []
        if self.gaps:
            notes.append(f"{self.gaps:,} missing values kept, with an indicator and the mean")
        for code, rows in self.codes:
            notes.append(f"special code {spelled(code)} kept, with an indicator: {rows:,}")
        if self.held:
            notes.append(f"extreme values held at a fence: {self.held:,}")
        if self.fences[0] == self.fences[1] and not (self.gaps or self.codes):
            notes.append("constant, so it has no effect")
        return notes


@dataclass(frozen=True)
class Categorical:
    """Indicators of levels, commonest first. Pooled levels share a learned scale."""

    factor: Factor
    levels: tuple[str, ...]
    pooled: bool
    gaps: int

    def pieces(self, reduced: bool) -> list[Piece]:
        name = self.factor.name
        labels = [f"{name}[{level}]" for level in self.levels[self._skipped(reduced) :]]
        title = f"pool({name})" if self.pooled else f"C({name})"
        return [Piece(title, labels, [1.0] * len(labels), self.pooled)]

    def encode(self, frame: pd.DataFrame, reader: Reader, reduced: bool) -> list[Floats]:
        wanted = np.arange(self._skipped(reduced), len(self.levels))
        return [(self.positions(frame, reader) == wanted[:, None]).astype(float)]

    def positions(self, frame: pd.DataFrame, reader: Reader) -> Ints:
        """Return each row's level. New levels of a pooled column are numbered after the known."""
        series = columns.column(frame, self.factor.column)
        codes, labels = _levels_of(reader, series)
        known = {level: i for i, level in enumerate(self.levels)}
        position = np.array([known.setdefault(label, len(known)) for label in labels], dtype=int)
        new = (position[codes] >= len(self.levels)) & (not self.pooled)
        columns.refuse_unknown(
            series, new, self.levels, "a level not seen in fitting (pool() allows them)"
        )
        return position[codes]

    def notes(self) -> list[str]:
        return [f"{self.gaps:,} missing values kept, as a level of their own"] if self.gaps else []

    def _skipped(self, reduced: bool) -> int:
        return int(reduced and not self.pooled)


@dataclass(frozen=True)
class Walk:
    """A random walk over time: steps at the `edges` that share a learned scale.

    It stays level after its last step, so nothing is extrapolated. Rows that have no such column
    are taken to be of the latest period.
    """

    factor: Factor
    clock: Clock
    edges: tuple[float, ...]
    labels: tuple[str, ...]

    @classmethod
    def over(cls, column: Hashable, period: Period) -> "Walk":
        """Space the steps evenly in time, each at the start of a period."""
        wanted = np.linspace(period.places[0], period.places[-1] + 1, MOST_STEPS + 1)[1:-1]
        at = np.unique(np.searchsorted(period.places, wanted))
        at = at[at < len(period.places)]
        labels = tuple(str(period.labels[i]) for i in at)
        return cls(Factor(column, "walk"), period.clock, tuple(period.starts[at].tolist()), labels)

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
        """With standard normal steps of this size, the walk's variance about its mean is near 1."""
        return float(np.sqrt(6 / (len(self.edges) + 2)))


type Encoder = Numeric | Categorical | Walk


def learn_encoder(frame: pd.DataFrame, reader: Reader, factor: Factor) -> Encoder:
    """Choose and calibrate the encoding of one factor."""
    series = columns.column(frame, factor.column)
    if factor.kind in ("category", "pooled"):
        return _learn_categorical(reader, series, factor)
    if factor.kind == "smooth" or factor.transforms or reader.is_numeric(reader.uncoded(series)):
        return _learn_numeric(reader, series, factor)
    return _learn_categorical(reader, series, factor)


def spelled(code: Code) -> str:
    """Write a special code as the user would."""
    return code if isinstance(code, str) else f"{code:.15g}"


def _learn_numeric(reader: Reader, series: pd.Series, factor: Factor) -> Numeric:
    values = _transformed(reader, series, factor)
    present, coded = values[~np.isnan(values)], reader.coded(series)
    if not len(present):
        state = "is empty or a special code" if (coded >= 0).any() else "is empty"
        raise DataError(f"Column {series.name!r} {state} in every row. Leave it out.")
    distinct = np.unique(present)
    wild = extremes.wild(reader.numbers(reader.uncoded(series)))
    fences = extremes.fences(values[~np.isnan(values) & ~wild])
    tamed = np.clip(present, *fences)
    centre = float(tamed.mean())
    unit = float(np.ptp(tamed) if len(distinct) <= 2 else tamed.std()) or 1.0
    knots, basis = np.empty(0), np.empty((0, 0))
    least = {"default": SMOOTH_FROM, "smooth": 3}.get(factor.kind, np.inf)
    if len(distinct) >= least:
        knots, basis = learn_spline((tamed - centre) / unit)
    return Numeric(
        factor,
        fences,
        centre,
        unit,
        gaps=int((np.isnan(values) & (coded < 0)).sum()),
        held=int((tamed != present).sum()),
        knots=tuple(knots.tolist()),
        basis=tuple(map(tuple, basis.tolist())),
        codes=tuple(
            (code, int((coded == i).sum()))
            for i, code in enumerate(reader.codes(series.name))
            if (coded == i).any()
        ),
    )


def _learn_categorical(reader: Reader, series: pd.Series, factor: Factor) -> Categorical:
    codes, labels = _levels_of(reader, series)
    named = len(labels) - 1  # The last stands for an empty cell.
    if factor.kind != "pooled" and named > max(20, len(series) / 2):
        raise DataError(
            f"Column {series.name!r} has {named:,} different labels in {len(series):,} "
            f"rows, such as {columns.plain(series.iloc[0])!r}, so it looks like an ID. Leave it "
            "out or, if it marks repeat applicants, pass it as cluster=."
        )
    counts = np.bincount(codes, minlength=len(labels))
    order = [i for i in np.argsort(-counts, kind="stable") if counts[i]]
    pooled = factor.kind == "pooled" or (factor.kind != "category" and len(order) >= POOL_FROM)
    return Categorical(factor, tuple(labels[i] for i in order), pooled, gaps=int(counts[-1]))


def _levels_of(reader: Reader, series: pd.Series) -> tuple[Ints, list[str]]:
    codes, labels = reader.factorize(series)
    return codes % (len(labels) + 1), [*labels, MISSING]


def _transformed(reader: Reader, series: pd.Series, factor: Factor) -> Floats:
    raw = values = reader.numbers(reader.uncoded(series))
    with np.errstate(all="ignore"):
        for step in factor.transforms:
            named = {"log": np.log, "log1p": np.log1p, "sqrt": np.sqrt}
            values = named[step](values) if step in named else values ** int(step)
    if (undefined := ~np.isfinite(values) & ~np.isnan(raw)).any():
        raise DataError(
            f"{factor.name} is not finite where column {series.name!r} is "
            f"{columns.first(series, undefined)}. Use log1p() for zeros, s() for any shape, or "
            "special= for a code."
        )
    return values
