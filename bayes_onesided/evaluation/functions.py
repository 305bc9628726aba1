"""Calling a policy that is a function of the table, and lining its answer up with the rows."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Doubt, warn
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.population.table import book_of

type Function = Callable[[pd.DataFrame], Any]


def decide(
    policy: Function, table: Table, what: str, read: Callable[[Any], Floats]
) -> list[Floats]:
    """Return a function's decisions had everybody been approved, and had everybody been rejected.

    It never sees the outcome. It sees the approval as the user spells it or, if it can make nothing
    of that, as True and False. `read` turns its answer into one number a row.
    """
    outcome, approved = table.roles.outcome, table.roles.approved

    def answer(decision: Any) -> Floats:
        view = table.frame.drop(columns=[outcome], errors="ignore")
        if approved is not None:
            view[approved] = decision
        return read(_in_line(policy, view, table, what))

    if approved is None:
        return [answer(None)]
    dtype = book_of(table).frame[approved].dtype
    spellings = (_spelling(table, side) for side in (True, False))
    if not table.roles.approved_as and (
        types.is_bool_dtype(dtype) or types.is_integer_dtype(dtype)
    ):
        return list(map(answer, spellings))
    try:
        sides = list(map(answer, spellings))
    except (TypeError, NotImplementedError):
        return [answer(True), answer(False)]
    if np.array_equal(sides[0], sides[1]):
        # In `rule | d["approved"]`, pandas may take "N" to be true.
        with suppress(TypeError, ValueError, AttributeError, KeyError):
            flagged = [answer(True), answer(False)]
            if not np.array_equal(flagged[0], flagged[1]):
                return flagged
    return sides


def _spelling(table: Table, side: bool) -> Any:
    """Return the approval column with every row on one side, under that side's commonest label."""
    book = book_of(table)
    series, there = book.frame[book.roles.approved], book.approved == side
    if (there & ~book.course.cell).any():  # A test-cell reject may be spelled as approved.
        there &= ~book.course.cell
    codes = pd.factorize(series[there].astype(str), sort=True)[0]
    commonest = np.flatnonzero(there)[np.argmax(codes == np.bincount(codes).argmax())]
    if table is not book:
        return series.iloc[np.full(len(table), commonest)].array
    # Labels that the user listed are different decisions, not different spellings.
    own = there & bool(table.roles.approved_as)
    return series.iloc[np.where(own, np.arange(len(series)), commonest)].array


def _in_line(policy: Function, view: pd.DataFrame, table: Table, what: str) -> Any:
    """Call the function. If its answer has a fresh index, find out which rows that refers to.

    After a merge, 0, 1, 2, … are positions. After `sort_index` they are the table's own labels.
    Only in the first case does the answer turn round when the table does.
    """
    result = _call(policy, view.copy(deep=False), table, what)
    fresh = pd.RangeIndex(len(view))
    if not isinstance(result, pd.Series) or view.index.equals(fresh):
        return result
    if not result.index.equals(fresh):
        return result
    turned = _call(policy, view.iloc[::-1].copy(), table, what)
    if _same(np.asarray(turned)[::-1], result):
        return result.set_axis(view.index)
    remedy = "Keep the table's index, or return an array in the table's order with .to_numpy()."
    if not _same(turned, result):
        raise DataError(
            f"The answer of {what} has a fresh index 0, 1, 2, …, unlike the table, and it is not "
            f"clear which rows those are. {remedy}"
        )
    if view.index.isin(fresh).all() and view.index.is_unique:
        message = (
            f"The answer of {what} has the index 0, 1, 2, …, and the table is in another order. It "
            f"is matched by label, which is wrong if those are positions. {remedy}"
        )
        warn([Doubt(message)])
    return result


def _same(left: Any, right: pd.Series) -> bool:
    one, other = np.asarray(left), right.to_numpy()
    if one.shape == other.shape and one.dtype.kind == other.dtype.kind == "f":
        return bool(np.allclose(one, other, equal_nan=True))
    return one.shape == other.shape and pd.Series(one).equals(pd.Series(other))


def _call(policy: Function, view: pd.DataFrame, table: Table, what: str) -> Any:
    try:
        return policy(view)
    except (KeyError, AttributeError) as error:
        wanted = error.name if isinstance(error, AttributeError) else next(iter(error.args), None)
        if isinstance(wanted, str | int) and wanted == table.roles.outcome:
            raise DataError(
                f"Column {wanted!r} is the outcome, which nobody knows when they decide, "
                f"so it cannot be used by {what}."
            ) from error
        if isinstance(error, KeyError) and isinstance(wanted, str):
            columns.column(view, wanted)
        raise
