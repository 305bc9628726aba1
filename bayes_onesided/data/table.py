"""The user's table, checked: who was approved, and what was seen."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data import alignment, columns, durations, sampling
from bayes_onesided.data.book import (
    Course,
    read_cell,
    read_course,
    read_decisions,
    require_likely_cell,
)
from bayes_onesided.data.durations import Durations
from bayes_onesided.data.outcome import read_outcome
from bayes_onesided.data.period import Period, read_period
from bayes_onesided.data.reader import READER, Reader
from bayes_onesided.data.roles import Roles, attach
from bayes_onesided.errors import DataError


@dataclass(frozen=True, eq=False)
class Table:
    """One entry an applicant, so a row with a count of 3 has three.

    `approved` is what the process decided, so a test-cell row is not. `outcome` is NaN wherever it
    was not seen. For an outcome with `levels` it is the level's position,
    and `scores` gives each level's number. `weight` has mean 1, and `applicants` is the sum of the
    weights as they were given. `kept` marks the rows of the user's table that are neither wholly
    empty nor counted 0 times, and `repeats` is the count of each of those. With `durations`, the
    outcome is that at the horizon, in the `frame` too, and a running loan's is not seen. `rules`
    describe the automatic decisions that were found in the table, as opposed to declared.
    """

    frame: pd.DataFrame
    roles: Roles
    approved: Bools
    outcome: Floats
    levels: tuple[str, ...]
    scores: tuple[float, ...]
    weight: Floats
    cluster: Ints
    kept: Bools
    reader: Reader
    repeats: Ints
    applicants: float
    course: Course
    durations: Durations | None = None
    rules: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def period(self) -> Period | None:
        """When each application was decided, if the table says."""
        if (name := self.roles.period) is None or name not in self.frame.columns:
            return None
        return read_period(self.reader, self.frame[name])

    @property
    def own_rows(self) -> Ints:
        """The first entry of each of the user's rows that was kept."""
        return self.repeats.cumsum() - self.repeats

    @property
    def own_frame(self) -> pd.DataFrame:
        """The user's rows that were kept, once each whatever their counts."""
        return self.frame if len(self.repeats) == len(self) else self.frame.iloc[self.own_rows]

    def column(self, given: Any, what: str) -> pd.Series:
        """Return a column by name, a Series by its index or an array, with an entry an applicant.

        A Series or an array refers to the user's rows. `what` says what it is for.
        """
        if alignment.is_name(given):
            return columns.column(self.frame, given)
        own = self.frame.index[self.own_rows]
        if isinstance(given, pd.Series):
            if (given := columns.in_pandas(given)).index.equals(self.frame.index):
                return given
            if len(given) == len(self.kept) and given.index[self.kept].equals(own):
                given = given[self.kept]
            series = alignment.aligned(given, own, what)
        else:
            series = alignment.as_series(given, what, len(self.kept))
            if len(series) == len(self.kept):
                series = series[self.kept]
            elif len(series) == len(self):
                return series.set_axis(self.frame.index)
            elif len(series) != len(own):
                raise alignment.wrong_length(series.shape, what, len(self.kept))
        return series.iloc[np.arange(len(own)).repeat(self.repeats)].set_axis(self.frame.index)

    @property
    def typical(self) -> Bools:
        """The rows whose outcomes the family describes: judged approvals or, if none, all seen.

        Where loans still run, those that ended early are not typical, so only periods in which
        none runs count.
        """
        seen = self.course.seen
        if self.durations is not None:
            codes = self.period.codes if self.period else np.zeros(len(self), dtype=int)
            seen = seen & (np.bincount(codes, self.durations.running) == 0)[codes]
        picked = seen & self.approved & ~self.course.automatic
        return picked if picked.any() else seen

    @property
    def event_codes(self) -> tuple[str, str]:
        """With `event=`, what each of the two `levels` may also be called: the event is "1"."""
        return ("1", "0") if self.scores[0] > self.scores[1] else ("0", "1")

    @property
    def targets(self) -> Floats:
        """What payoffs are linear in: the outcome, or an indicator for each level but the first.

        The shape is (target, row), with 0 where the outcome was not seen.
        """
        if self.levels:
            return (self.outcome == np.arange(1, len(self.levels))[:, None]).astype(float)
        return np.where(self.course.seen, self.outcome, 0.0)[None]

    @property
    def outcome_terms(self) -> Floats:
        """The outcome as a number: a constant, then a slope for each of the `targets`."""
        if self.levels:
            return np.array([self.scores[0], *np.subtract(self.scores[1:], self.scores[0])])
        return np.array([0.0, 1.0])

    @property
    def outcome_name(self) -> str:
        """What a mean of the outcome is called on an axis."""
        name, event = self.roles.outcome, self.roles.event
        return f"{name}" if event is None else f"{name} = {event}"


def read_table(
    data: Any,
    roles: Roles,
    levels: Mapping[Hashable, float] | None,
    reader: Reader = READER,
    *,
    detect_event: bool,
) -> Table:
    """Check the user's table.

    `levels` are the family's, or None for a numeric outcome. With `detect_event`, an outcome
    of two values is read as an event all the same.
    """
    given = columns.as_frame(data)
    frame, roles = attach(given, roles)
    durations.require_whole(roles)
    for name, _ in reader.special:
        columns.column(frame, name)
    kept = _rows_with_content(given, frame, roles)
    repeats = sampling.read_counts(reader, frame if kept.all() else frame[kept], roles.counts)
    rows = np.flatnonzero(kept).repeat(repeats)
    kept[kept], repeats = repeats > 0, repeats[repeats > 0]
    frame = frame.copy() if kept.all() and len(rows) == len(kept) else frame.take(rows)
    if frame.empty:
        raise DataError("The table has no rows. Pass one row for every applicant.")
    cell = read_cell(reader, frame, roles)
    approved = _read_approval(reader, frame, roles, cell)
    course = read_course(reader, frame, roles, approved, cell)
    seen = frame[roles.outcome][course.seen]
    if roles.duration is not None:
        durations.require_two_levels(reader, seen)
    values, names, scores = read_outcome(
        reader, seen, roles.event, levels, detect_event=detect_event
    )
    outcome = np.full(len(frame), np.nan)
    outcome[course.seen] = values
    watched = None
    if roles.duration is not None:
        bad = durations.bad_level(reader, roles, names)
        watched = durations.read_durations(reader, frame, roles, course.booked, outcome, bad)
        course = course._replace(seen=course.booked & ~watched.running)
        outlived = course.seen & ~watched.defaulted & (outcome != 1 - bad)
        good = seen.iloc[int(np.argmax(values != bad))]
        frame[roles.outcome], outcome[outlived] = frame[roles.outcome].mask(outlived, good), 1 - bad
    for name in roles.shadow:
        if reader.distinct(frame[name][course.seen]) < 2:
            raise DataError(
                f"Shadow column {name!r} is constant among the approved, so it cannot predict "
                "the outcome. Choose a shadow that varies."
            )
    weight = sampling.read_weights(reader, frame, roles.weights)
    cluster = sampling.read_clusters(reader, frame, roles.cluster, weight)
    require_likely_cell(frame, roles, course, ~approved, weight, cluster)
    return Table(
        frame=frame,
        roles=roles,
        approved=approved,
        outcome=outcome,
        levels=names,
        scores=scores,
        weight=weight / weight.mean(),
        cluster=cluster,
        kept=kept,
        reader=reader,
        repeats=repeats,
        applicants=float(weight.sum()),
        course=course,
        durations=watched,
    )


def _rows_with_content(given: pd.DataFrame, frame: pd.DataFrame, roles: Roles) -> Bools:
    """A weight or a cluster that was passed beside the table does not make an applicant."""
    empty = columns.empty_rows(given)
    for name in {roles.outcome, roles.approved} - {None} if empty.any() else ():
        empty &= columns.blanks(frame[name])
    if empty.any() and roles.approved is None:
        raise DataError(
            f"Every column is empty in {columns.row_count(empty)}, first row "
            f"{columns.first_row(frame.index, empty)}. With no outcome in "
            f"{roles.outcome!r} they would count as rejected applicants. Remove them with "
            "dropna(how='all'), or name an approval column with approved=."
        )
    return ~empty


def _read_approval(reader: Reader, frame: pd.DataFrame, roles: Roles, cell: Bools) -> Bools:
    approved = read_decisions(reader, frame, roles) & ~cell
    gaps = f"the missing values in column {roles.outcome!r}"
    source = f"Going by {gaps if roles.approved is None else f'column {roles.approved!r}'}"
    if approved.all():
        raise DataError(
            f"{source}, everybody was approved. Include the rejected applicants and, if their "
            "outcome holds a filler such as 0, name the approval column with approved=."
        )
    if not approved.any():
        raise DataError(f"{source}, nobody was approved. Include the approved applicants.")
    return approved
