"""Reading the outcome's column, which holds an event, named levels or an amount."""

import re
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.data.reader import READER, Reader
from bayes_onesided.errors import DataError

EVENT_LEVELS: Mapping[Hashable, float] = {0: 0.0, 1: 1.0}
_BAD_WORD_STEMS = ("bad", "default", "delinq", "charge", "writ", "arrear", "fraud", "loss")
_NEGATIONS = {"no", "non", "not", "never", "without", "free"}


class Outcome(NamedTuple):
    """The outcomes that were seen.

    If there are `levels`, `values` are positions among them, and `level_values` gives the number
    that each level stands for. Otherwise `values` are the amounts.
    """

    values: Floats
    levels: tuple[str, ...] = ()
    level_values: tuple[float, ...] = ()


def read_outcome(
    reader: Reader,
    seen: pd.Series,
    event: Hashable | None,
    levels: Mapping[Hashable, float] | None,
    *,
    detect_event: bool,
) -> Outcome:
    """Read the outcomes that are known. The options are those of `read_table`."""
    if (coded := reader.special_code_index(seen) >= 0).any():
        raise DataError(
            f"Column {seen.name!r} (the outcome) has a special code for {coded.sum():,} approved "
            f"applicants, first {columns.describe_first_cell(seen, coded)}, so their outcome is "
            "not known. Fill in their outcomes, or empty those cells if they were in fact "
            "rejected."
        )
    if levels is not None:
        if event is not None:
            return _event_among_levels(reader, seen, event, levels)
        return Outcome(*_read_levels(reader, seen, levels), tuple(levels.values()))
    if event is not None or (detect_event and reader.distinct(seen) == 2):
        values, names = _read_event(reader, seen, event)
        return Outcome(values, names, (0.0, 1.0)) if detect_event else Outcome(values)
    return Outcome(_read_amounts(reader, seen))


def sounds_bad(level: str, column: Hashable) -> bool:
    """Tell whether a level is named like a default or, if it is "1" or yes, its column is."""
    name = str(column) if level == "1" else level
    words = set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    return any(word.startswith(_BAD_WORD_STEMS) for word in words) and not words & _NEGATIONS


def read_full_outcome(series: pd.Series, event: Hashable | None) -> Floats:
    """Return an outcome that is known for everybody: an event as 0 and 1, else the numbers."""
    remedy = "Start from a table in which every outcome is known."
    columns.refuse_gaps(series, columns.blanks(series), remedy)
    is_event = event is not None or READER.distinct(series) == 2
    return _read_event(READER, series, event)[0] if is_event else _read_amounts(READER, series)


def _event_among_levels(
    reader: Reader, seen: pd.Series, event: Hashable, levels: Mapping[Hashable, float]
) -> Outcome:
    """Read an event for a family with two levels. The event takes the higher level's value."""
    keys, level_values = [reader.level(level) for level in levels], tuple(levels.values())
    lower = keys[int(np.argmin(level_values))]
    if len(keys) != 2 or (lower == reader.level(event) and set(keys) != {"0", "1"}):
        raise DataError(f"Column {seen.name!r} has its levels from the family. Leave out event=.")
    values, names = _read_event(reader, seen, event)
    if level_values[0] > level_values[1]:
        return Outcome(1 - values, names[::-1], level_values)
    return Outcome(values, names, level_values)


def _level_keys(reader: Reader, seen: pd.Series) -> tuple[Ints, list[str]]:
    codes, labels = reader.factorize(seen)
    return codes, [reader.level(key) or key for key in labels]


def _read_event(
    reader: Reader, seen: pd.Series, event: Hashable | None
) -> tuple[Floats, tuple[str, ...]]:
    """Return the outcome as 0 and 1, and the labels that those two stand for."""
    codes, keys = _level_keys(reader, seen)
    labels = sorted(set(keys))
    if len(labels) > 2:
        raise DataError(
            f"Column {seen.name!r} has {len(labels):,} values ({columns.listing(labels)}), but "
            "event= is for two. Merge them into two, or use family=bo.families.Levels."
        )
    if event is None and labels != ["0", "1"]:
        raise DataError(
            f"Column {seen.name!r} has the values {columns.listing(labels)}. Say which one "
            "counts as 1 with event=, since only you know which is the good one."
        )
    event_label = "1" if event is None else reader.level(event)
    if event_label is None or event_label not in labels:
        raise DataError(
            f"event={event!r} is not a value of column {seen.name!r} among the approved. "
            f"Use one of {columns.listing(labels)}."
        )
    labels.remove(event_label)
    return (np.array(keys) == event_label)[codes].astype(float), (labels[0], event_label)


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
            f"Column {seen.name!r} has {columns.describe_first_cell(seen, position < 0)}, which is "
            f"not among the family's levels, {columns.listing(list(levels))}. {remedy}"
        )
    return position.astype(float), names


def _read_amounts(reader: Reader, seen: pd.Series) -> Floats:
    if not reader.has_numbers(seen):
        raise DataError(
            f"Column {seen.name!r} holds labels ({columns.listing(reader.factorize(seen)[1])}), "
            "not numbers. Give each a score with family=bo.families.Levels({label: score})."
        )
    return reader.numbers(seen)
