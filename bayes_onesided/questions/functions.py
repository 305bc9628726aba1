"""Calling a policy that is a function of the table, and aligning its answer with the rows."""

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
from bayes_onesided.questions.tables import book_of

type PolicyFunction = Callable[[pd.DataFrame], Any]


def call_policy(
    policy: PolicyFunction,
    table: Table,
    what: str,
    read: Callable[[Any], Floats],
    doubts: list[Doubt],
) -> Sequence[Floats]:
    """Return a function's decisions had each row been approved, and had it been rejected.

    The function never sees the outcome. It sees the approval as the user spells it or, if it fails
    on that or ignores it, as True and False. `read` turns its answer into one number a row. Any
    reason to mistrust that reading is added to `doubts`.
    """
    book, approved, rng = book_of(table), table.roles.approved, np.random.default_rng(0)
    view = table.frame.drop(columns=[table.roles.outcome], errors="ignore")
    if approved is None:
        return [read(_aligned_answer(policy, view, table, what, doubts))]
    # New applicants have no past decisions, so they are assigned some at the book's rate.
    assigned = rng.permutation(len(table)) < book.approved.mean() * len(table)
    past, series = table.approved if table is book else assigned, book.frame[approved]
    spelling_rows, shuffled = (
        [_rows_spelling(table, side) for side in (True, False)],
        rng.permutation(past),
    )

    def sides(spelled: bool) -> tuple[Floats, Floats]:
        def answer(flags: Bools) -> Floats:
            view[approved] = (
                series.iloc[np.where(flags, *spelling_rows)].array if spelled else flags
            )
            return read(_aligned_answer(policy, view, table, what, doubts))

        on_actual, on_flipped = answer(past), answer(~past)
        by_side = np.where(past, on_actual, on_flipped), np.where(past, on_flipped, on_actual)
        if np.array_equal(*by_side) or np.array_equal(
            on_shuffled := answer(shuffled), np.where(shuffled, *by_side)
        ):
            return by_side
        if np.array_equal(
            on_shuffled, on_actual
        ):  # It reads the approval rate, and no row's own decision.
            return on_actual, on_actual
        if not np.array_equal(answer(past), on_actual):  # It is random.
            return by_side
        raise DataError(
            f"The answer of {what} for one applicant depends on which others were approved. Work "
            "out that figure beforehand, and let the function decide each row from that row, as "
            f"in cut = ...; lambda d: d[{approved!r}] | (d['score'] >= cut)."
        )

    if not table.roles.approved_as and series.dtype.kind in "biu":
        return sides(True)
    try:
        by_side = sides(True)
    except (TypeError, NotImplementedError):
        return sides(False)
    if np.array_equal(*by_side):
        # In `rule | d["approved"]`, pandas may take "N" to be true.
        with suppress(TypeError, ValueError, AttributeError, KeyError):
            if not np.array_equal(*(with_booleans := sides(False))):
                return with_booleans
    return by_side


def _rows_spelling(table: Table, side: bool) -> Ints:
    """Return, for each row, a row of the book that spells this decision in the commonest way."""
    book = book_of(table)
    series, on_side = book.frame[book.roles.approved], book.approved == side
    if (on_side & ~book.funnel.cell).any():  # A test-cell reject may be spelled as approved.
        on_side &= ~book.funnel.cell
    codes = pd.factorize(series[on_side].astype(str), sort=True)[0]
    commonest = np.flatnonzero(on_side)[np.argmax(codes == np.bincount(codes).argmax())]
    # Labels that the user listed are different decisions, not different spellings.
    if table is book and table.roles.approved_as:
        return np.where(on_side, np.arange(len(table)), commonest)
    return np.full(len(table), commonest)


def _aligned_answer(
    policy: PolicyFunction, view: pd.DataFrame, table: Table, what: str, doubts: list[Doubt]
) -> Any:
    """Call the function. If its answer has a fresh index, find out which rows that refers to.

    After a merge, 0, 1, 2, … are positions. After `sort_index` they are the table's own labels.
    Only in the first case does reversing the table reverse the answer.
    """
    result = _call(policy, view.copy(deep=False), table, what)
    fresh = pd.RangeIndex(len(view))
    if not isinstance(result, pd.Series) or view.index.equals(fresh):
        return result
    if not result.index.equals(fresh):
        return result
    on_reversed = _call(policy, view.iloc[::-1].copy(), table, what)
    if _equal_answers(np.asarray(on_reversed)[::-1], result):
        return result.set_axis(view.index)
    remedy = "Keep the table's index, or return an array in the table's order with .to_numpy()."
    if not _equal_answers(on_reversed, result):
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


def _equal_answers(left: Any, right: pd.Series) -> bool:
    first, second = np.asarray(left), right.to_numpy()
    if first.shape == second.shape and first.dtype.kind == second.dtype.kind == "f":
        return bool(np.allclose(first, second, equal_nan=True))
    return first.shape == second.shape and pd.Series(first).equals(pd.Series(second))


def _call(policy: PolicyFunction, view: pd.DataFrame, table: Table, what: str) -> Any:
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
