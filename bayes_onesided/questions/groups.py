"""Reading `by=` into a group number for each row, and a label for each group."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Ints
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data.alignment import is_name
from bayes_onesided.data.doubts import merged_labels
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError

MAX_GROUPS = 200


def group_name(by: Any, table: Table) -> Hashable | None:
    """Return what to call the groups of `by=`."""
    if by is None:
        return None
    names = [
        column if is_name(column) else getattr(column, "name", None) or "group"
        for column in group_columns(by, table)
    ]
    return names[0] if len(names) == 1 else ", ".join(map(str, names))


def read_groups(by: Any, table: Table, what: str = "by=") -> tuple[Ints, list[Any]]:
    """Return each row's group, and the groups as the user spells them.

    `by` is a column's name, a Series or an array, or a list of them whose groups are crossed.
    """
    if by is None:
        return np.zeros(len(table), dtype=int), []
    by_column = [
        _read_group_column(table.column(column, what), table, what)
        for column in group_columns(by, table)
    ]
    if len(by_column) == 1:
        return by_column[0]
    crossed, group = np.unique([codes for codes, _ in by_column], axis=1, return_inverse=True)
    if crossed.shape[1] > MAX_GROUPS:
        raise DataError(
            f"Columns {group_name(by, table)} make {crossed.shape[1]:,} groups together, and by= "
            f"takes at most {MAX_GROUPS}. Use fewer columns, or wider bands."
        )
    column_labels = (
        [str(names[i]) for i in codes] for codes, (_, names) in zip(crossed, by_column, strict=True)
    )
    return group.ravel(), [", ".join(labels) for labels in zip(*column_labels, strict=True)]


def group_columns(by: Any, table: Table) -> list[Any]:
    """Return the columns of `by=` as a list.

    A list as long as the table is one column, with a group for each row. Any other lists columns.
    """
    if not isinstance(by, list | tuple) or (isinstance(by, tuple) and by in table.frame.columns):
        return [by]
    if not by:
        raise DataError("by= is an empty list. Name a column, or leave it out.")
    return [list(by)] if len(by) in (len(table.included), len(table)) else list(by)


def _read_group_column(series: pd.Series, table: Table, what: str) -> tuple[Ints, list[Any]]:
    if series.name is None:
        series = series.rename(what)
    if series.name in table.roles.after_the_decision:
        raise DataError(
            f"Column {series.name!r} records the past decision or its result, so it cannot be "
            f"{what}. "
            "For the approved and the rejected apart, see fit.mean() and values.swap_set()."
        )
    codes, labels = table.reader.factorize(series)
    if len(labels) > MAX_GROUPS:
        raise DataError(
            f"Column {series.name!r} has {len(labels):,} values, and {what} takes at most "
            f"{MAX_GROUPS}. Cut it into bands first, for instance with pd.qcut."
        )
    present, examples = np.unique(codes[codes >= 0], return_index=True)
    values = series[codes >= 0].iloc[examples].reset_index(drop=True)
    if isinstance(values.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(values):
        values = values.sort_values()
    position = np.full(len(labels) + 1, len(values))
    position[present[values.index]] = np.arange(len(values))
    names = [v if isinstance(v, int | float) else str(v).strip() for v in values.tolist()]
    if (codes < 0).any():  # All become text, and 600 must not turn into "600.0" for having a gap.
        names = [*(str(v).removesuffix(".0" * isinstance(v, float)) for v in names), "(missing)"]
    return position[codes], names


def group_doubts(by: Any, table: Table) -> Iterator[Doubt]:
    """Name the labels of `by=` that were taken to be the same."""
    for column in () if by is None else group_columns(by, table):
        series = table.column(column, "by=")
        yield from map(
            Doubt, merged_labels(table.reader, series.rename(group_name([column], table)))
        )
