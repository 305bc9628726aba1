"""The user's table, checked: who was approved, and what was seen."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.data.reader import READER, Reader
from bayes_onesided.errors import DataError

EVENT_LEVELS: Mapping[Hashable, float] = {0: 0.0, 1: 1.0}


@dataclass(frozen=True)
class Roles:
    """Which column plays which part."""

    outcome: Hashable
    approved: Hashable | None = None
    covariates: tuple[Hashable, ...] = ()
    shadow: tuple[Hashable, ...] = ()
    event: Hashable | None = None
    weights: Hashable | None = None
    cluster: Hashable | None = None


@dataclass(frozen=True, eq=False)
class Table:
    """One entry an applicant.

    `outcome` is NaN for the rejected. For an outcome with `levels` it is the level's position,
    and `scores` gives each level's number. `weight` has mean 1. `kept` marks the rows of the
    user's table that are not wholly empty.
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

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def targets(self) -> Floats:
        """What payoffs are linear in: the outcome, or an indicator for each level but the first.

        The shape is (target, row), with 0 for the rejected.
        """
        if self.levels:
            return (self.outcome == np.arange(1, len(self.levels))[:, None]).astype(float)
        return np.where(self.approved, self.outcome, 0.0)[None]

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
    frame = columns.as_frame(data)
    _require_distinct_roles(frame, roles)
    kept = _rows_with_content(frame, roles)
    frame = frame.copy() if kept.all() else frame[kept].copy()
    if frame.empty:
        raise DataError("The table has no rows. Pass one row for every applicant.")
    approved = _read_approval(reader, frame, roles)
    seen = frame[roles.outcome][approved]
    if roles.event is not None or (detect_event and _distinct(reader, seen) == 2):
        if levels is not None and levels is not EVENT_LEVELS:
            raise DataError(
                f"Column {roles.outcome!r} has its levels from the family. Leave out event=."
            )
        values, names = _read_event(reader, seen, roles.event)
        scores = tuple(EVENT_LEVELS.values())
        if levels is None and not detect_event:
            names, scores = (), ()
    elif levels is not None:
        values, names = _read_levels(reader, seen, levels)
        scores = tuple(levels.values())
    else:
        values, names, scores = _read_amounts(reader, seen), (), ()
    outcome = np.full(len(frame), np.nan)
    outcome[approved] = values
    for name in roles.shadow:
        if _distinct(reader, frame[name][approved]) < 2:
            raise DataError(
                f"Shadow column {name!r} is constant among the approved, so it cannot predict "
                "the outcome. Choose a shadow that varies."
            )
    weight, cluster = (
        _read_weights(reader, frame, roles.weights),
        _read_clusters(reader, frame, roles.cluster),
    )
    return Table(frame, roles, approved, outcome, names, scores, weight, cluster, kept, reader)


def read_full_outcome(series: pd.Series, event: Hashable | None) -> Floats:
    """Return an outcome that is known for everybody: an event as 0 and 1, else the numbers."""
    remedy = "Start from a table in which every outcome is known."
    columns.refuse_gaps(series, columns.blanks(series), remedy)
    is_event = event is not None or _distinct(READER, series) == 2
    return _read_event(READER, series, event)[0] if is_event else _read_amounts(READER, series)


def columns_that_reveal_approval(table: Table) -> list[str]:
    """Describe each column that is empty or constant among the rejected, and only there."""
    found, reader = [], table.reader
    if (~table.approved).sum() >= 10:
        for name in (*table.roles.covariates, *table.roles.shadow):
            rejected, approved = (table.frame[name][table.approved == side] for side in (0, 1))
            count = _distinct(reader, rejected)
            empty = columns.blanks(rejected)
            if empty.all() and not columns.blanks(approved).all():
                found.append(f"{name!r} is empty")
            elif count == 1 and not empty.any() and _distinct(reader, approved) > 1:
                found.append(f"{name!r} is constant")
    return found


def _distinct(reader: Reader, series: pd.Series) -> int:
    if pd.api.types.is_numeric_dtype(series):
        return int(series.nunique())
    return len({reader.level(key) for key in reader.factorize(series)[1]})


def _require_distinct_roles(frame: pd.DataFrame, roles: Roles) -> None:
    given: list[tuple[Hashable | None, str]] = [
        (roles.outcome, "the outcome"),
        (roles.approved, "the approval"),
        *((name, "a covariate") for name in roles.covariates),
        *((name, "a shadow") for name in roles.shadow),
        (roles.weights, "the weights"),
    ]
    if roles.cluster in (roles.outcome, roles.approved, roles.weights):
        given.append((roles.cluster, "the cluster"))
    taken: dict[Hashable, str] = {}
    for name, role in given:
        if name is None:
            continue
        columns.column(frame, name)
        if name in taken:
            raise DataError(
                f"Column {name!r} is given as {taken[name]} and again as {role}. "
                "Give each column one role."
            )
        taken[name] = role


def _rows_with_content(frame: pd.DataFrame, roles: Roles) -> Bools:
    empty = columns.empty_rows(frame)
    if empty.any() and roles.approved is None:
        raise DataError(
            f"Every column is empty in {columns.row_count(empty)}, first row "
            f"{columns.first_row(frame.index, empty)}. With no outcome in "
            f"{roles.outcome!r} they would count as rejected applicants. Remove them with "
            "dropna(how='all'), or name an approval column with approved=."
        )
    return ~empty


def _read_approval(reader: Reader, frame: pd.DataFrame, roles: Roles) -> Bools:
    outcome = frame[roles.outcome]
    if roles.approved is None:
        approved = ~columns.blanks(outcome)
        source = f"Going by the gaps in column {roles.outcome!r}"
    else:
        approved = reader.flags(frame[roles.approved], "the approval")
        source = f"Going by column {roles.approved!r}"
    if approved.all():
        raise DataError(
            f"{source}, everybody was approved. Include the rejected applicants and, if their "
            "outcome holds a filler such as 0, name the approval column with approved=."
        )
    if not approved.any():
        raise DataError(f"{source}, nobody was approved. Include the approved applicants.")
    seen = outcome[approved]
    if (gaps := columns.blanks(seen)).any():
        raise DataError(
            f"Column {roles.outcome!r} is empty for {gaps.sum():,} of {len(seen):,} approved "
            f"applicants, first at row {columns.first_row(seen.index, gaps)}. Dropping "
            "them, or recoding them as rejected or repaid, biases the answer, because which "
            "loans have ended depends on how they went. Fill in their outcomes, or keep only "
            "application periods whose loans have all ended."
        )
    if _distinct(reader, seen) < 2:
        raise DataError(
            f"Column {roles.outcome!r} is constant: it is {columns.plain(seen.iloc[0])!r} for "
            "every approved applicant, so there is nothing to learn. Use an outcome that varies."
        )
    return approved


def _level_keys(reader: Reader, seen: pd.Series) -> tuple[Ints, list[str]]:
    codes, labels = reader.factorize(seen)
    return codes, [reader.level(key) or key for key in labels]


def _read_event(
    reader: Reader, seen: pd.Series, event: Hashable | None
) -> tuple[Floats, tuple[str, ...]]:
    codes, keys = _level_keys(reader, seen)
    found = sorted(set(keys))
    if len(found) > 2:
        raise DataError(
            f"Column {seen.name!r} has {len(found):,} values ({columns.listing(found)}), but "
            "event= is for two. Merge them into two, or use family=bo.families.Levels."
        )
    if event is None and found != ["0", "1"]:
        raise DataError(
            f"Column {seen.name!r} has the values {columns.listing(found)}. Say which one "
            "counts as 1 with event=, since only you know which is the good one."
        )
    one = "1" if event is None else reader.level(event)
    if one is None or one not in found:
        raise DataError(
            f"event={event!r} is not a value of column {seen.name!r} among the approved. "
            f"Use one of {columns.listing(found)}."
        )
    found.remove(one)
    return (np.array(keys) == one)[codes].astype(float), (found[0], one)


def _read_levels(
    reader: Reader, seen: pd.Series, levels: Mapping[Hashable, float]
) -> tuple[Floats, tuple[str, ...]]:
    codes, keys = _level_keys(reader, seen)
    names = tuple(reader.level(name) or "" for name in levels)
    position = np.array([names.index(key) if key in names else -1 for key in keys])[codes]
    if (position < 0).any():
        remedy = (
            "If the column has two values, say which counts as 1 with event=."
            if levels is EVENT_LEVELS
            else "Give that level a score, or correct the cell."
        )
        raise DataError(
            f"Column {seen.name!r} has {columns.first(seen, position < 0)}, which is not among "
            f"the family's levels, {columns.listing(list(levels))}. {remedy}"
        )
    return position.astype(float), names


def _read_amounts(reader: Reader, seen: pd.Series) -> Floats:
    if not reader.is_numeric(seen):
        raise DataError(
            f"Column {seen.name!r} holds labels ({columns.listing(reader.factorize(seen)[1])}), "
            "not numbers. Give each a score with family=bo.families.Levels({label: score})."
        )
    return reader.numbers(seen)


def _read_weights(reader: Reader, frame: pd.DataFrame, name: Hashable | None) -> Floats:
    if name is None:
        return np.ones(len(frame))
    weight = reader.complete(frame[name], "the weights")
    if (weight <= 0).any():
        raise DataError(
            f"Column {name!r} (the weights) has {columns.first(frame[name], weight <= 0)}. "
            "A weight is the number of applicants that a row stands for, so it must be positive."
        )
    return weight / weight.mean()


def _read_clusters(reader: Reader, frame: pd.DataFrame, name: Hashable | None) -> Ints:
    if name is None:
        return np.arange(len(frame))
    series = columns.column(frame, name)
    codes, labels = reader.factorize(series)
    remedy = "Give each such row an identifier of its own."
    columns.refuse_gaps(series, codes < 0, remedy, "the cluster")
    if len(labels) < 10:
        raise DataError(
            f"Column {name!r} (the cluster) has only {len(labels)} values, too few to measure "
            "how clusters vary; 10 are needed. Use it as a covariate instead."
        )
    return codes
