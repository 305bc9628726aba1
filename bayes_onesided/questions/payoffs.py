"""Reading a payoff into a constant and slopes for each row."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.questions.amounts import read_row_numbers, refuse_missing_amounts

_MIN_ROWS_WITHOUT_LOAN = 10  # with fewer, amounts that are all 0 may be a coincidence


@dataclass(frozen=True, kw_only=True, eq=False)
class Payoff:
    """The gain from approving, `slope * outcome + intercept`, for a numeric outcome.

    Parameters
    ----------
    slope, intercept
        Each is a number, a column name or an array.

    Examples
    --------
    >>> payoff = bo.Payoff(slope="amount", intercept=-25)
    >>> payoff.intercept
    -25
    """

    slope: Any = 1.0
    intercept: Any = 0.0


def read_payoff(
    payoff: Any,
    table: Table,
    read: Callable[[Any, Table, str], Floats] | None = None,
    *,
    decisions: Floats | None = None,
) -> Floats:
    """Return (term, row): the payoff's constant, then its slope in each of the table's targets.

    It is needed for each loan that was made, and for whoever the `decisions`, as (policy, side,
    row), may approve beyond those. The default is everybody. Any other row may be NaN.
    """
    stated, book_rows = _payoff_amounts(payoff, table), slice(len(table))
    loans = table.funnel.booked
    needed = loans | (True if decisions is None else decisions[:, 1].any(axis=0))
    read = read or partial(read_row_numbers, gaps=True)
    amounts = np.stack([read(amount, table, what) for what, amount in stated.items()])
    for (what, amount), values in zip(stated.items(), amounts, strict=True):
        refuse_missing_amounts(amount, table, what, needed & np.isnan(values[book_rows]))
    # An amount that is 0 wherever no loan was made, and seldom elsewhere, was never filled in.
    zeros = amounts[:, book_rows] == 0
    if table.levels:
        amounts[1:] -= amounts[0]
    zeros = np.vstack([zeros, ~amounts[1:, book_rows].any(axis=0)])
    offered = table.approved | table.funnel.cell
    for no_loan in (
        rows for rows in (~offered, offered & ~loans) if rows.sum() >= _MIN_ROWS_WITHOUT_LOAN
    ):
        if (zeros[:, no_loan].all(axis=1) & (zeros[:, loans].mean(axis=1) < 0.5)).any():
            if (unfilled := no_loan & needed).any():
                raise DataError(
                    f"The payoff{_in_columns(stated.values())} has nothing at stake wherever no "
                    "loan was made, first at row "
                    f"{columns.first_row(table.frame.index, unfilled)}, so approving those "
                    "applicants would look free. Work it out from the amount that each would be "
                    "lent, and not from the amount granted."
                )
            amounts[:, book_rows][:, no_loan] = np.nan
    return np.where(np.isnan(amounts).any(axis=0), np.nan, amounts)


def _in_columns(amounts: Iterable[Any]) -> str:
    names = [amount for amount in amounts if isinstance(amount, str)]
    return f" in {columns.listing(names)}" if names else ""


def _payoff_amounts(payoff: Any, table: Table) -> dict[str, Any]:
    """Return the intercept and the slope, or each level's amount, keyed by its name in messages."""
    outcome = table.roles.outcome
    if not table.levels:
        payoff = Payoff() if payoff is None else payoff
        if not isinstance(payoff, Payoff):
            raise DataError(
                f"Column {outcome!r} is a number, so its payoff is itself or a "
                f"bo.Payoff(slope=..., intercept=...), not a {type(payoff).__name__}."
            )
        return {"the payoff's intercept": payoff.intercept, "the payoff's slope": payoff.slope}
    example = "payoff={" + ", ".join(f"{_as_dict_key(level)}: ..." for level in table.levels) + "}"
    if not isinstance(payoff, Mapping):
        raise DataError(
            f"Column {outcome!r} has levels, and only you know what each is worth. "
            f"Give the gain from approving at each level: {example}."
        )
    by_level = {table.reader.level(level): amount for level, amount in payoff.items()}
    # With event=, the keys may also be 1 for the event and 0 for the other level.
    coded = table.roles.event is not None and set(by_level) == {"0", "1"} != set(table.levels)
    keys = table.event_codes if coded else table.levels
    if set(by_level) != set(keys) or len(by_level) < len(payoff):
        raise DataError(
            f"The payoff has the levels {columns.listing(list(payoff))}, which do not match "
            f"those of column {outcome!r}. Give one amount for each: {example}."
        )
    return {f"the payoff at {key!r}": by_level[key] for key in keys}


def outcome_as_payoff(table: Table) -> Floats:
    """Return the terms under which a policy's value is in the outcome's own units."""
    return np.repeat(table.target_coefficients[:, None], len(table), axis=1)


def ambiguous_keys(payoff: Any, table: Table) -> list[Doubt]:
    """Doubt a payoff keyed by 1 and 0 when event="no", since 1 could mean the event or yes."""
    event = table.roles.event
    if event is None or table.reader.level(event) != "0" or set(table.levels) != {"0", "1"}:
        return []
    if any(isinstance(key, str | bool | np.bool_) for key in payoff):
        return []
    series = table.frame[table.roles.outcome]
    no, yes = (
        columns.as_python(series.iloc[int(np.argmax(table.outcome == table.levels.index(key)))])
        for key in "01"
    )
    if not isinstance(yes, str | bool) or str(yes).strip() in ("1", "1.0"):
        return []
    message = (
        f"The payoff's key 1 is read as {yes!r} in column {series.name!r}, and 0 as {no!r}, "
        f"although event={event!r}. To leave no doubt, use the labels: "
        f"payoff={{{no!r}: ..., {yes!r}: ...}}."
    )
    return [Doubt(message)]


def _as_dict_key(level: str) -> str:
    return level if level.lstrip("-").isdigit() else repr(level)
