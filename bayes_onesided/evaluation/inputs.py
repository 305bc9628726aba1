"""Policies and payoffs as users give them, read into one number a row."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.checks import Doubt, warn
from bayes_onesided.data import columns
from bayes_onesided.data.alignment import is_name
from bayes_onesided.data.doubts import merged_labels
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.functions import decide
from bayes_onesided.evaluation.population.table import NewTable

STATUS_QUO = "status quo"
MOST_GROUPS = 200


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


def per_row(given: Any, table: Table, what: str) -> Floats:
    """Read a number, a column name, a Series (aligned by index) or an array."""
    if isinstance(given, str):
        if given == table.roles.outcome:
            raise DataError(
                f"Column {given!r} is the outcome, which nobody knows when they decide, "
                f"so it cannot be {what}."
            )
        series = columns.column(table.frame, given)
        if (coded := table.reader.coded(series) >= 0).any():
            raise DataError(
                f"Column {given!r} ({what}) has a special code in {columns.row_count(coded)}, "
                f"first {columns.first(series, coded)}. Give those rows an amount."
            )
        return table.reader.complete(series, what)
    if np.ndim(given) == 0:
        if not isinstance(given, int | float | np.number | np.bool_) or not np.isfinite(given):
            raise DataError(
                f"Cannot use {given!r} as {what}. Give a number, a column name, or an array "
                "with one entry a row."
            )
        return np.broadcast_to(float(given), len(table))
    series = table.column(list(given) if isinstance(given, tuple) else given, what)
    if (gaps := columns.blanks(series)).any():
        raise DataError(
            f"Values are missing in {what}: {columns.row_count(gaps)}, first row "
            f"{columns.first_row(series.index, gaps)}. Give every applicant one, "
            "for instance with fillna()."
        )
    return table.reader.numbers(series.rename(what if series.name is None else series.name))


def read_policy(policy: Any, table: Table, name: Hashable) -> Floats:
    """Return (side, row): each row's chance of approval had it been approved, and rejected."""
    what = f"policy {name!r}"
    undecided = isinstance(table, NewTable)
    if undecided and isinstance(policy, str) and policy == table.roles.approved:
        return status_quo(table)
    if callable(policy):
        sides = decide(policy, table, what, lambda result: per_row(result, table, what))
    else:
        sides = [per_row(policy, table, what)]
    decisions = np.stack([sides[0], sides[-1]])
    if (outside := ((decisions < 0) | (decisions > 1)).any(axis=0)).any():
        worst = pd.Series(decisions[np.abs(decisions - 0.5).argmax(axis=0), range(len(table))])
        raise DataError(
            f"The values of {what} must be booleans or probabilities in [0, 1], but "
            f"{outside.sum():,} are not, first "
            f"{columns.first(worst.set_axis(table.frame.index), outside)}. "
            "If it is a score, compare it with a cut-off."
        )
    past = () if undecided else (table.approved, table.approved | table.course.cell)
    return status_quo(table) if any((decisions == each).all() for each in past) else decisions


def status_quo(table: Table) -> Floats:
    """Return the decisions that repeat the past."""
    return np.repeat([[1.0], [0.0]], len(table), axis=1)


def read_policies(policies: Any, table: Table) -> dict[str, Floats]:
    """Read a mapping of names to policies, or one policy, and put the status quo first."""
    return named_policies(policies, lambda p, name: read_policy(p, table, name), status_quo(table))


def named_policies[T](policies: Any, read_one: Callable[[Any, Any], T], past: T) -> dict[str, T]:
    """Read each policy under its name, after the `past` decisions."""
    if not isinstance(policies, Mapping):
        policies = {policies if isinstance(policies, str) else "policy": policies}
    read = {str(name): read_one(policy, name) for name, policy in policies.items()}
    if len(read) < len(policies):
        raise DataError(f"Two of the policies {list(policies)!r} have the same name. Rename one.")
    given: Any = read.get(STATUS_QUO, past)
    if not all(map(np.array_equal, given, cast(Any, past))):
        raise DataError(f"The name {STATUS_QUO!r} is kept for past decisions. Rename that policy.")
    return {STATUS_QUO: past} | read


def read_payoff(
    payoff: Any, table: Table, read: Callable[[Any, Table, str], Floats] = per_row
) -> Floats:
    """Return (term, row): the payoff's constant, then its slope in each of the table's targets."""
    outcome = table.roles.outcome
    if not table.levels:
        payoff = Payoff() if payoff is None else payoff
        if not isinstance(payoff, Payoff):
            raise DataError(
                f"Column {outcome!r} is a number, so its payoff is itself or a "
                f"bo.Payoff(slope=..., intercept=...), not a {type(payoff).__name__}."
            )
        parts = {"intercept": payoff.intercept, "slope": payoff.slope}
        return np.stack([read(v, table, f"the payoff's {key}") for key, v in parts.items()])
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
    warn(_ambiguous_keys(payoff, table))
    amounts = np.stack([read(given[key], table, f"the payoff at {key!r}") for key in keys])
    amounts[1:] -= amounts[0]
    return amounts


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
    warn(map(Doubt, merged_labels(table.reader, series)))
    present, examples = np.unique(codes[codes >= 0], return_index=True)
    values = series[codes >= 0].iloc[examples].reset_index(drop=True)
    if isinstance(values.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(values):
        values = values.sort_values()
    position = np.full(len(labels) + 1, len(values))
    position[present[values.index]] = np.arange(len(values))
    names = [v if isinstance(v, int | float) else str(v).strip() for v in values.tolist()]
    return position[codes], [*map(str, names), "(missing)"] if (codes < 0).any() else names


def _ambiguous_keys(payoff: Mapping[Any, Any], table: Table) -> list[Doubt]:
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
