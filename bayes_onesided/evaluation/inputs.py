"""Policies and payoffs as users give them, read into one number a row."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import columns, extremes
from bayes_onesided.data.alignment import is_name
from bayes_onesided.data.doubts import merged_labels
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.functions import decide
from bayes_onesided.evaluation.population.table import NewTable
from bayes_onesided.evaluation.sides import both_sides

STATUS_QUO, BASELINE = "status quo", "baseline"
MOST_GROUPS = 200
_FEW_ROWS = 10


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


@dataclass(frozen=True, kw_only=True, eq=False)
class Strategy:
    """A policy with a third action, which is to refer an applicant to the underwriters.

    A referred applicant who was judged gets the verdict that was given. For one whom a rule
    decided, the verdict and the loan's outcome are estimated from like applicants who were judged.

    Parameters
    ----------
    approve
        A policy, as in `Fit.evaluate`, for whom to approve at once.
    refer
        A policy for whom to refer, among the others. The rest are rejected.
    refer_cost
        What each referral costs, whatever its verdict, in the payoff's units. It is a number, a
        column name or an array.

    Examples
    --------
    >>> wider = bo.Strategy(
    ...     approve=lambda d: d["bureau_score"] >= 720,
    ...     refer=lambda d: d["bureau_score"] >= 600,
    ...     refer_cost=0.01,
    ... )
    >>> "referral_rate" in fit.evaluate({"wider": wider}, payoff={1: 0.2, 0: -1.0}).summary()
    True
    """

    approve: Any = False
    refer: Any = False
    refer_cost: Any = 0


def per_row(given: Any, table: Table, what: str, *, gaps: bool = False) -> Floats:
    """Read a number, a column name, a Series (aligned by index) or an array.

    With `gaps`, an empty cell or a special code gives NaN, for the caller to judge.
    """
    if isinstance(given, str) and given == table.roles.outcome:
        raise DataError(
            f"Column {given!r} is the outcome, which nobody knows when they decide, "
            f"so it cannot be {what}."
        )
    if np.ndim(given) == 0 and not isinstance(given, str):
        if not isinstance(given, int | float | np.number | np.bool_) or not np.isfinite(given):
            raise DataError(
                f"Cannot use {given!r} as {what}. Give a number, a column name, or an array "
                "with one entry a row."
            )
        return np.broadcast_to(float(given), len(table))
    series = table.column(list(given) if isinstance(given, tuple) else given, what)
    series = series.rename(what if series.name is None else series.name)
    if table.reader.special and series.equals(table.frame.get(series.name)):
        series = table.reader.uncoded(series)
    values = table.reader.numbers(series)
    values = np.where(_from_codes(values, table), np.nan, values)
    if not gaps:
        _refuse_absent(given, table, what, np.isnan(values))
    return values


def _refuse_absent(given: Any, table: Table, what: str, absent: Bools) -> None:
    if not absent.any():
        return
    series = table.column(list(given) if isinstance(given, tuple) else given, what)
    source = f"column {given!r} ({what})" if isinstance(given, str) else what
    if (blank := absent & columns.blanks(series)).any():
        raise DataError(
            f"Values are missing in {source}: {columns.row_count(blank)}, first row "
            f"{columns.first_row(series.index, blank)}. Give one to every applicant who may be "
            "approved."
        )
    raise DataError(
        f"In {source} there is a special code in {columns.row_count(absent)}, or a figure worked "
        f"out from one, first {columns.first(series, absent)}. Give those rows an amount."
    )


def _from_codes(values: Floats, table: Table) -> Bools:
    """Mark the amounts that are a code of all the model's columns, or a multiple of a code."""
    reader, found = table.reader, np.zeros(len(values), dtype=bool)
    if not reader.special or not (np.abs(values) > 1).any():  # Those may be a policy's chances.
        return found
    shared = set.intersection(*(set(reader.codes(name)) for name in table.roles.modelled or [None]))
    found |= extremes.likely_codes(values) & pd.Series(values).isin(shared).to_numpy()
    for name in (name for name, _ in reader.special if name in table.frame.columns):
        coded = reader.coded(table.frame[name]) >= 0
        others = np.abs(values[~coded & ~found & ~np.isnan(values)])
        if len(np.unique(others)) > 2:
            found |= coded & (np.abs(values) > 2 * others.max())
    return found


def read_policy(
    policy: Any, table: Table, name: Hashable, doubts: list[Doubt] | None = None
) -> Floats:
    """Return (side, row): each row's chance of approval had it been approved, and rejected."""
    decisions = stated_policy(policy, table, name, doubts)
    if isinstance(table, NewTable):
        return decisions
    return both_sides(decisions, table, f"policy {name!r}", as_given=callable(policy))


def stated_policy(
    policy: Any, table: Table, name: Hashable, doubts: list[Doubt] | None = None
) -> Floats:
    """Return `read_policy`, but with only each row's own side sure to be right."""
    what, approval = f"policy {name!r}", table.roles.approved
    if isinstance(policy, Strategy):
        raise DataError(
            f"A bo.Strategy cannot be {what}, which must say yes or no by itself. Give a column, "
            "a Series, an array or a function of the table."
        )
    named = policy if isinstance(policy, str) else getattr(policy, "name", None)
    if approval is not None and named == approval and not callable(policy):
        own = table.frame.get(approval)
        if isinstance(policy, str) or (own is not None and table.column(policy, what).equals(own)):
            return status_quo(table)
    if callable(policy):
        read = partial(per_row, table=table, what=what)
        sides = decide(policy, table, what, read, [] if doubts is None else doubts)
    else:
        sides = [per_row(policy, table, what)]
    decisions = np.stack(sides[:1] if np.array_equal(sides[0], sides[-1]) else sides)
    if (outside := ((decisions < 0) | (decisions > 1)).any(axis=0)).any():
        worst = pd.Series(decisions[np.abs(decisions - 0.5).argmax(axis=0), range(len(table))])
        raise DataError(
            f"The values of {what} must be booleans or probabilities in [0, 1], but "
            f"{outside.sum():,} are not, first "
            f"{columns.first(worst.set_axis(table.frame.index), outside)}. "
            "If it is a score, compare it with a cut-off."
        )
    return np.broadcast_to(decisions, (2, len(table)))


def status_quo(table: Table) -> Floats:
    """Return the decisions that repeat the past."""
    return np.repeat([[1.0], [0.0]], len(table), axis=1)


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
    parts, book = _payoff_parts(payoff, table), slice(len(table))
    loans = table.course.booked
    needed = loans | (True if decisions is None else decisions[:, 1].any(axis=0))
    read = read or partial(per_row, gaps=True)
    amounts = np.stack([read(given, table, what) for what, given in parts.items()])
    for (what, given), values in zip(parts.items(), amounts, strict=True):
        _refuse_absent(given, table, what, needed & np.isnan(values[book]))
    # An amount that is 0 wherever no loan was made, and seldom elsewhere, was never filled in.
    zeros = amounts[:, book] == 0
    if table.levels:
        amounts[1:] -= amounts[0]
    zeros = np.vstack([zeros, ~amounts[1:, book].any(axis=0)])
    offered = table.approved | table.course.cell
    for unmade in (rows for rows in (~offered, offered & ~loans) if rows.sum() >= _FEW_ROWS):
        if (zeros[:, unmade].all(axis=1) & (zeros[:, loans].mean(axis=1) < 0.5)).any():
            if (lacking := unmade & needed).any():
                raise DataError(
                    f"The payoff{_named(parts.values())} has nothing at stake wherever no loan was "
                    f"made, first at row {columns.first_row(table.frame.index, lacking)}, so "
                    "approving those applicants would look free. Work it out from the amount "
                    "that each would be lent, and not from the amount granted."
                )
            amounts[:, book][:, unmade] = np.nan
    return np.where(np.isnan(amounts).any(axis=0), np.nan, amounts)


def _named(parts: Iterable[Any]) -> str:
    names = [part for part in parts if isinstance(part, str)]
    return f" in {columns.listing(names)}" if names else ""


def _payoff_parts(payoff: Any, table: Table) -> dict[str, Any]:
    """Return the intercept and the slope, or the amount at each level, by what to call them."""
    outcome = table.roles.outcome
    if not table.levels:
        payoff = Payoff() if payoff is None else payoff
        if not isinstance(payoff, Payoff):
            raise DataError(
                f"Column {outcome!r} is a number, so its payoff is itself or a "
                f"bo.Payoff(slope=..., intercept=...), not a {type(payoff).__name__}."
            )
        return {"the payoff's intercept": payoff.intercept, "the payoff's slope": payoff.slope}
    example = "payoff={" + ", ".join(f"{_spelled(level)}: ..." for level in table.levels) + "}"
    if not isinstance(payoff, Mapping):
        raise DataError(
            f"Column {outcome!r} has levels, and only you know what each is worth. "
            f"Give the gain from approving at each level: {example}."
        )
    given = {table.reader.level(level): amount for level, amount in payoff.items()}
    # With event=, the keys may also be 1 for the event and 0 for the other level.
    coded = table.roles.event is not None and set(given) == {"0", "1"} != set(table.levels)
    keys = table.event_codes if coded else table.levels
    if set(given) != set(keys) or len(given) < len(payoff):
        raise DataError(
            f"The payoff has the levels {columns.listing(list(payoff))}, which do not match "
            f"those of column {outcome!r}. Give one amount for each: {example}."
        )
    return {f"the payoff at {key!r}": given[key] for key in keys}


def outcome_as_payoff(table: Table) -> Floats:
    """Return the terms under which a policy's value is in the outcome's own units."""
    return np.repeat(table.outcome_terms[:, None], len(table), axis=1)


def group_name(by: Any, table: Table) -> Hashable | None:
    """Return what to call the groups of `by=`."""
    if by is None:
        return None
    names = [
        part if is_name(part) else getattr(part, "name", None) or "group"
        for part in group_parts(by, table)
    ]
    return names[0] if len(names) == 1 else ", ".join(map(str, names))


def read_groups(by: Any, table: Table, what: str = "by=") -> tuple[Ints, list[Any]]:
    """Return each row's group, and the groups as the user spells them.

    `by` is a column's name, a Series or an array, or a list of them whose groups are crossed.
    """
    if by is None:
        return np.zeros(len(table), dtype=int), []
    found = [_groups(table.column(part, what), table, what) for part in group_parts(by, table)]
    if len(found) == 1:
        return found[0]
    crossed, group = np.unique([codes for codes, _ in found], axis=1, return_inverse=True)
    if crossed.shape[1] > MOST_GROUPS:
        raise DataError(
            f"Columns {group_name(by, table)} make {crossed.shape[1]:,} groups together, and by= "
            f"takes at most {MOST_GROUPS}. Use fewer columns, or wider bands."
        )
    parts = (
        [str(names[i]) for i in codes] for codes, (_, names) in zip(crossed, found, strict=True)
    )
    return group.ravel(), [", ".join(labels) for labels in zip(*parts, strict=True)]


def group_parts(by: Any, table: Table) -> list[Any]:
    """A list as long as the table holds a group for each row. Any other holds columns."""
    if not isinstance(by, list | tuple) or (isinstance(by, tuple) and by in table.frame.columns):
        return [by]
    if not by:
        raise DataError("by= is an empty list. Name a column, or leave it out.")
    return [list(by)] if len(by) in (len(table.kept), len(table)) else list(by)


def _groups(series: pd.Series, table: Table, what: str) -> tuple[Ints, list[Any]]:
    if series.name is None:
        series = series.rename(what)
    if series.name in table.roles.after_the_decision:
        raise DataError(
            f"Column {series.name!r} records the past decision or its result, so it cannot be "
            f"{what}. "
            "For the approved and the rejected apart, see fit.mean() and values.swap_set()."
        )
    codes, labels = table.reader.factorize(series)
    if len(labels) > MOST_GROUPS:
        raise DataError(
            f"Column {series.name!r} has {len(labels):,} values, and {what} takes at most "
            f"{MOST_GROUPS}. Cut it into bands first, for instance with pd.qcut."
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
    for part in () if by is None else group_parts(by, table):
        series = table.column(part, "by=")
        yield from map(Doubt, merged_labels(table.reader, series.rename(group_name([part], table))))


def ambiguous_keys(payoff: Any, table: Table) -> list[Doubt]:
    """With event="no", the key 1 could mean the event, as with other labels, or yes."""
    event = table.roles.event
    if event is None or table.reader.level(event) != "0" or set(table.levels) != {"0", "1"}:
        return []
    if any(isinstance(key, str | bool | np.bool_) for key in payoff):
        return []
    series = table.frame[table.roles.outcome]
    no, yes = (
        columns.plain(series.iloc[int(np.argmax(table.outcome == table.levels.index(key)))])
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


def _spelled(level: str) -> str:
    return level if level.lstrip("-").isdigit() else repr(level)
