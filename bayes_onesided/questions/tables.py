"""The one reader of tables other than the book, behind `population=`, `predict` and `monitor`."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import columns, sampling
from bayes_onesided.data.book import Funnel, read_decisions, read_flags
from bayes_onesided.data.durations import read_durations, read_horizon, stated_horizons
from bayes_onesided.data.roles import ONE_COLUMN, Roles
from bayes_onesided.data.table import Table
from bayes_onesided.data.time_units import require_same_unit
from bayes_onesided.errors import DataError
from bayes_onesided.specification.horizon import with_drawn_horizons

# What a table stands for. A "population" is applicants yet to be decided, and "loans" are those
# that were made, with their follow-up. In a plain "table", each row stands for itself alone.
type Kind = Literal["population", "loans", "table"]


@dataclass(frozen=True, eq=False, kw_only=True)
class NewTable(Table):
    """Another table, read by the rules of the fitted `book`.

    `roles` are the book's, and `present` are those whose columns this table has. Unless it is a
    table of loans, it has no decisions and no outcomes. `notes` are the doubts from reading it.
    """

    book: Table
    present: Roles
    notes: list[Doubt]

    @property
    def absent(self) -> list[Hashable]:
        """The modelled columns that these rows lack: shadows, or the horizon."""
        return [name for name in self.roles.modelled if name not in self.frame.columns]

    @cached_property
    def automatic(self) -> Bools:
        """A mask of the rows that a rule decides, if the table says."""
        return read_flags(self.reader, self.frame, self.present, "automatic")

    @cached_property
    def horizon(self) -> Ints:
        """Each row's horizon, which must then be known."""
        return read_horizon(self.reader, self.frame, self.roles, np.ones(len(self), dtype=bool))

    def completed(self, names: list[Hashable]) -> pd.DataFrame:
        """Return the frame, with those of the named columns that it lacks from rows of the book."""
        donors = np.random.default_rng(0).integers(len(self.book), size=len(self))
        frame = self.frame.copy(deep=False)
        for name in (name for name in names if name is not None and name not in frame.columns):
            frame[name] = self.book.frame[name].array[donors]
        return frame

    def column(self, argument: Any, what: str) -> pd.Series:
        if self.made_for_book(argument) and not self._within_book():
            raise DataError(
                f"The index of {what} is that of the fitted table, but it must describe the new "
                "applicants. Give a column that both tables have, a function, or a Series with "
                "the new table's index."
            )
        return super().column(argument, what)

    def made_for_book(self, argument: Any) -> bool:
        """Tell whether something is a Series on the fitted table's rows, and not on these."""
        if not isinstance(argument, pd.Series) or len(argument) in (len(self.included), len(self)):
            return False
        return argument.index.equals(self.book.user_frame.index)

    def _within_book(self) -> bool:
        """Tell whether these rows are rows of the book, by their index and covariates."""
        names = [name for name in self.roles.covariates if name != self.roles.horizon]
        book, new = (t.user_frame[names] for t in (self.book, self))
        return book.index.is_unique and book.reindex(new.index).equals(new)


def book_of(table: Table) -> Table:
    """Return the fitted table."""
    return table.book if isinstance(table, NewTable) else table


def read_new_table(data: Any, book: Table, kind: Kind) -> NewTable:
    """Check another table. A column has the role that the book's column of that name has."""
    user_frame, reader = columns.as_frame(data), book.reader
    roles = _present_roles(user_frame, book.roles, kind)
    included = _rows_with_content(user_frame, book)
    notes = []
    if not included.all():
        message = (
            f"Every column of the {kind} is empty in {columns.row_count(~included)}, first row "
            f"{columns.first_row(user_frame.index, ~included)}. Those rows are not counted as "
            "applicants."
        )
        notes.append(Doubt(message))
    if kind == "loans" and included.any():
        included[included] = _became_loans(user_frame[included], book, roles)
    repeats = sampling.read_counts(reader, user_frame[included], roles.counts)
    rows = np.flatnonzero(included).repeat(repeats)
    included[included], repeats = repeats > 0, repeats[repeats > 0]
    if not len(rows):
        raise DataError(
            "The table has no loans. Pass a row for each loan that was made."
            if kind == "loans"
            else f"The {kind} has no rows. Pass one row for every applicant."
        )
    frame = _without_blank_columns(user_frame[included], book, kind)
    if roles.horizon in frame.columns:
        frame = _with_checked_horizons(frame, book, kind, notes)
    frame = frame.iloc[np.arange(len(frame)).repeat(repeats)].copy()
    weight, nobody = sampling.read_weights(reader, frame, roles.weights), np.zeros(len(frame), bool)
    new_fields: dict[str, Any] = {
        "frame": frame,
        "approved": nobody,
        "outcome": np.full(len(frame), np.nan),
        "weight": weight / weight.mean(),
        "cluster": sampling.read_clusters(reader, frame, roles.cluster),
        "included": included,
        "repeats": repeats,
        "total_weight": float(weight.sum()),
        "funnel": Funnel(nobody, nobody, np.zeros(len(frame)), nobody, nobody),
        "durations": None,
        "recorded_outcome": None,
    }
    book_fields = {field.name: getattr(book, field.name) for field in fields(Table)}
    table = NewTable(**book_fields | new_fields, book=book, present=roles, notes=notes)
    if kind == "population" and roles.cluster is not None:
        sampling.require_usable_clusters(reader, frame[roles.cluster], table.cluster, weight)
    return _with_follow_up(table) if kind == "loans" else table


def _present_roles(frame: pd.DataFrame, roles: Roles, kind: Kind) -> Roles:
    """Return the roles whose columns the table has, or refuse it if it lacks a covariate."""
    if missing := [n for n in roles.covariates if n not in frame.columns and n != roles.horizon]:
        remedy = ", but no shadow, decision or outcome" * (kind != "loans")
        raise DataError(
            f"The {'population' if kind == 'population' else 'table'} has no column "
            f"{columns.listing(missing)}. It needs every covariate{remedy}."
        )
    unused = [role for role in ONE_COLUMN if getattr(roles, role) not in frame.columns]
    unused += ["weights", "counts", "cluster"] * (kind == "table")
    no_columns: Any = dict.fromkeys(unused)
    return replace(roles, **no_columns)


def _rows_with_content(frame: pd.DataFrame, book: Table) -> Bools:
    """Mark the rows that are not wholly empty, unless an applicant in the book could be so too."""
    if all(_has_gaps(book, name) for name in frame.columns):
        return np.ones(len(frame), dtype=bool)
    return ~columns.empty_rows(frame)


def _without_blank_columns(frame: pd.DataFrame, book: Table, kind: Kind) -> pd.DataFrame:
    """Drop the shadows, and the horizon of those who have no loan, if no row has a value.

    A few rows may all lack a shadow as some of the book's did, and that then counts as a gap.
    """
    optional = [*book.roles.shadow, *[book.roles.horizon] * (kind != "loans")]
    blank = [name for name in optional if name in frame and columns.blanks(frame[name]).all()]
    if kind != "population":
        blank = [name for name in blank if not _has_gaps(book, name)]
    return frame.drop(columns=blank)


def _has_gaps(book: Table, name: Hashable) -> bool:
    """Tell whether the model has learned what an empty cell means in this column."""
    return name in book.roles.modelled and bool(columns.blanks(book.frame[name]).any())


def _with_checked_horizons(
    frame: pd.DataFrame, book: Table, kind: Kind, notes: list[Doubt]
) -> pd.DataFrame:
    """Refuse horizons of which the book says nothing, and fill in those that the model needs."""
    assert book.durations is not None
    name, known = book.roles.horizon, book.durations.horizon
    stated = stated_horizons(frame[name])
    if (longer := stated > known.max()).any():
        raise DataError(
            f"Column {name!r} (the horizon) has "
            f"{columns.describe_first_cell(frame[name], longer)}, but no loan in the fitted table "
            f"goes beyond {known.max()}. Leave out the longer loans."
        )
    if kind == "loans" or _has_gaps(book, name):
        return frame
    if np.isnan(stated).all():
        read_horizon(book.reader, frame, book.roles, np.ones(len(frame), dtype=bool))
    if name in book.roles.modelled:
        return with_drawn_horizons(frame, book, notes)
    if (shorter := stated < known.min()).any():
        message = (
            f"Column {name!r} (the horizon) has {columns.describe_first_cell(frame[name], shorter)}"
            f", but no fitted loan's is under {known.min()}, so their outcomes are those at the "
            "book's horizon. Fit on a table that has such loans."
        )
        notes.append(Doubt(message))
    return frame


def _became_loans(frame: pd.DataFrame, book: Table, roles: Roles) -> Bools:
    offered = np.ones(len(frame), dtype=bool)
    if roles.approved is not None:
        in_cell = read_flags(book.reader, frame, roles, "test_cell")
        offered = read_decisions(book.reader, frame, roles) | in_cell
    return read_flags(book.reader, frame, roles, "booked", offered, default=True)


def _with_follow_up(table: NewTable) -> NewTable:
    """Read how each loan was decided, how long it was followed and how it ended."""
    frame, roles, reader = table.frame, table.roles, table.reader
    assert table.book.durations is not None
    outcome, everyone = _read_levels(table), np.ones(len(table), dtype=bool)
    columns.column(frame, roles.duration)
    bad, opened = table.book.durations.bad, None
    with suppress(DataError):  # New loans need no period, but dates can check their durations.
        opened = table.period.days if table.period else None
    durations = read_durations(reader, frame, roles, everyone, outcome, bad, opened)
    require_same_unit(roles, table.book.durations.months_in_period, durations.months_in_period)
    cell = read_flags(reader, frame, table.present, "test_cell")
    return replace(
        table,
        approved=~cell,
        outcome=np.where(durations.running, np.nan, durations.defaulted == bool(durations.bad)),
        funnel=table.funnel._replace(cell=cell, booked=everyone, seen=~durations.running),
        durations=durations,
    )


def _read_levels(table: NewTable) -> Floats:
    """Return the position of each row's outcome among the book's levels, or NaN."""
    series, reader = columns.column(table.frame, table.roles.outcome), table.reader
    codes, labels = reader.factorize(series)
    known = {level: float(i) for i, level in enumerate(table.levels)}
    outcome = np.array([*(known.get(str(reader.level(key)), -1) for key in labels), np.nan])[codes]
    columns.refuse_unknown(series, outcome == -1, table.levels, "an outcome not seen in fitting")
    return outcome
