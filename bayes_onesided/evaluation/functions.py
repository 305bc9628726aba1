"""Calling a policy that is a function of the table, and lining its answer up with the rows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.population.table import book_of

type Function = Callable[[pd.DataFrame], Any]


def decide(
    policy: Function, table: Table, what: str, read: Callable[[Any], Floats], doubts: list[Doubt]
) -> Sequence[Floats]:
    """Return a function's decisions had each row been approved, and had it been rejected.

    It never sees the outcome. It sees the approval as the user spells it or, if it can make nothing
    of that, as True and False. `read` turns its answer into one number a row. Any reason to
    mistrust that reading is added to `doubts`.
    """
    book, approved, rng = book_of(table), table.roles.approved, np.random.default_rng(0)
    view = table.frame.drop(columns=[table.roles.outcome], errors="ignore")
    if approved is None:
        return [read(_in_line(policy, view, table, what, doubts))]
    # New applicants have no past decisions, so they are lent some at the book's rate.
    lent = rng.permutation(len(table)) < book.approved.mean() * len(table)
    past, series = table.approved if table is book else lent, book.frame[approved]
    rows, shuffled = [_spelling(table, side) for side in (True, False)], rng.permutation(past)

    def sides(spelled: bool) -> tuple[Floats, Floats]:
        def answer(flags: Bools) -> Floats:
            view[approved] = series.iloc[np.where(flags, *rows)].array if spelled else flags
            return read(_in_line(policy, view, table, what, doubts))

        real, turned = answer(past), answer(~past)
        found = np.where(past, real, turned), np.where(past, turned, real)
        if np.array_equal(*found) or np.array_equal(
            third := answer(shuffled), np.where(shuffled, *found)
        ):
            return found
        if np.array_equal(third, real):  # It reads the approval rate, and no row's own decision.
            return real, real
        if not np.array_equal(answer(past), real):  # It draws lots.
            return found
        raise DataError(
            f"The answer of {what} for one applicant depends on which others were approved. Work "
            "out that figure beforehand, and let the function decide each row from that row, as "
            f"in cut = ...; lambda d: d[{approved!r}] | (d['score'] >= cut)."
        )

    if not table.roles.approved_as and series.dtype.kind in "biu":
        return sides(True)
    try:
        found = sides(True)
    except (TypeError, NotImplementedError):
        return sides(False)
    if np.array_equal(*found):
        # In `rule | d["approved"]`, pandas may take "N" to be true.
        with suppress(TypeError, ValueError, AttributeError, KeyError):
            if not np.array_equal(*(flagged := sides(False))):
                return flagged
    return found


def _spelling(table: Table, side: bool) -> Ints:
    """Return, for each row, a row of the book that spells this decision in the commonest way."""
    book = book_of(table)
    series, there = book.frame[book.roles.approved], book.approved == side
    if (there & ~book.course.cell).any():  # A test-cell reject may be spelled as approved.
        there &= ~book.course.cell
    codes = pd.factorize(series[there].astype(str), sort=True)[0]
    commonest = np.flatnonzero(there)[np.argmax(codes == np.bincount(codes).argmax())]
    # Labels that the user listed are different decisions, not different spellings.
    if table is book and table.roles.approved_as:
        return np.where(there, np.arange(len(table)), commonest)
    return np.full(len(table), commonest)


def _in_line(
    policy: Function, view: pd.DataFrame, table: Table, what: str, doubts: list[Doubt]
) -> Any:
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
        doubts.append(Doubt(message))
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
