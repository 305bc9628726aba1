"""Reading an argument that gives one number for each row, such as an amount or a decision."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.data import columns, extremes
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError


def read_row_numbers(argument: Any, table: Table, what: str, *, gaps: bool = False) -> Floats:
    """Read a number, a column name, a Series (aligned by index) or an array.

    With `gaps`, an empty cell or a special code gives NaN, for the caller to judge.
    """
    if isinstance(argument, str) and argument == table.roles.outcome:
        raise DataError(
            f"Column {argument!r} is the outcome, which nobody knows when they decide, "
            f"so it cannot be {what}."
        )
    if np.ndim(argument) == 0 and not isinstance(argument, str):
        if not isinstance(argument, int | float | np.number | np.bool_) or not np.isfinite(
            argument
        ):
            raise DataError(
                f"Cannot use {argument!r} as {what}. Give a number, a column name, or an array "
                "with one entry a row."
            )
        return np.broadcast_to(float(argument), len(table))
    series = table.column(list(argument) if isinstance(argument, tuple) else argument, what)
    series = series.rename(what if series.name is None else series.name)
    if table.reader.special and series.equals(table.frame.get(series.name)):
        series = table.reader.without_special_codes(series)
    values = table.reader.numbers(series)
    values = np.where(_from_special_codes(values, table), np.nan, values)
    if not gaps:
        refuse_missing_amounts(argument, table, what, np.isnan(values))
    return values


def refuse_missing_amounts(argument: Any, table: Table, what: str, missing: Bools) -> None:
    """Raise a `DataError` if any row is `missing`, as a blank or as a special code."""
    if not missing.any():
        return
    series = table.column(list(argument) if isinstance(argument, tuple) else argument, what)
    source = f"column {argument!r} ({what})" if isinstance(argument, str) else what
    if (blank := missing & columns.blanks(series)).any():
        raise DataError(
            f"Values are missing in {source}: {columns.row_count(blank)}, first row "
            f"{columns.first_row(series.index, blank)}. Give one to every applicant who may be "
            "approved."
        )
    raise DataError(
        f"In {source} there is a special code in {columns.row_count(missing)}, or a figure worked "
        f"out from one, first {columns.describe_first_cell(series, missing)}. Give those rows an "
        "amount."
    )


def _from_special_codes(values: Floats, table: Table) -> Bools:
    """Mark the amounts that are a code of all the model's columns, or were worked out from a code.

    The latter are in a coded row, and over twice as large as any amount in the other rows.
    """
    reader, from_code = table.reader, np.zeros(len(values), dtype=bool)
    if not reader.special or not (np.abs(values) > 1).any():  # Those may be a policy's chances.
        return from_code
    shared_codes = set.intersection(
        *(set(reader.special_codes(name)) for name in table.roles.modelled or [None])
    )
    from_code |= extremes.likely_codes(values) & pd.Series(values).isin(shared_codes).to_numpy()
    for name in (name for name, _ in reader.special if name in table.frame.columns):
        coded = reader.special_code_index(table.frame[name]) >= 0
        plain_sizes = np.abs(values[~coded & ~from_code & ~np.isnan(values)])
        if len(np.unique(plain_sizes)) > 2:
            from_code |= coded & (np.abs(values) > 2 * plain_sizes.max())
    return from_code
