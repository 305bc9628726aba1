"""Policies and payoffs as users give them, read into one number a row."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError

STATUS_QUO = "status quo"
MOST_GROUPS = 200


@dataclass(frozen=True, kw_only=True, eq=False)
class Payoff:
    """The gain from approving, `slope * outcome + intercept`, for a numeric outcome.

    Each of the two is a number, a column name or an array.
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
        return table.reader.complete(columns.column(table.frame, given), what)
    if isinstance(given, pd.Series):
        series = _aligned(given, table, what)
    elif np.ndim(given) == 0:
        if not isinstance(given, int | float | np.number | np.bool_) or not np.isfinite(given):
            raise DataError(
                f"Cannot use {given!r} as {what}. Give a number, a column name, or an array "
                "with one entry a row."
            )
        return np.broadcast_to(float(given), len(table))
    else:
        values = np.asarray(given)
        if values.ndim != 1 or len(values) not in (len(table), len(table.kept)):
            raise DataError(
                f"The length of {what} is wrong: its shape is {values.shape}, and the table has "
                f"{len(table):,} rows. Give one entry for every applicant, the rejected too."
            )
        values = values if len(values) == len(table) else values[table.kept]
        series = pd.Series(values, index=table.frame.index)
    if (gaps := columns.blanks(series)).any():
        raise DataError(
            f"There are gaps in {what}: no value in {columns.row_count(gaps)}, first row "
            f"{columns.first_row(series.index, gaps)}. Give every applicant one, "
            "for instance with fillna()."
        )
    return table.reader.numbers(series.rename(what if series.name is None else series.name))


def read_policy(policy: Any, table: Table, name: Hashable) -> Floats:
    """Return (side, row): each row's chance of approval had it been approved, and rejected."""
    what = f"policy {name!r}"
    if callable(policy):
        sides = [per_row(_call(policy, view, table, what), table, what) for view in _views(table)]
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
    return status_quo(table) if (decisions == table.approved).all() else decisions


def status_quo(table: Table) -> Floats:
    """Return the decisions that repeat the past."""
    return np.repeat([[1.0], [0.0]], len(table), axis=1)


def read_policies(policies: Any, table: Table) -> dict[str, Floats]:
    """Read a mapping of names to policies, or one policy, and put the status quo first."""
    if not isinstance(policies, Mapping):
        policies = {policies if isinstance(policies, str) else "policy": policies}
    read = {str(name): read_policy(policy, table, name) for name, policy in policies.items()}
    if len(read) < len(policies):
        raise DataError(f"Two of the policies {list(policies)!r} have the same name. Rename one.")
    past = status_quo(table)
    if not np.array_equal(read.get(STATUS_QUO, past), past):
        raise DataError(f"The name {STATUS_QUO!r} is kept for past decisions. Rename that policy.")
    return {STATUS_QUO: past} | read


def read_payoff(payoff: Any, table: Table) -> Floats:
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
        return np.stack([per_row(v, table, f"the payoff's {key}") for key, v in parts.items()])
    example = "payoff={" + ", ".join(f"{_spelled(level)}: ..." for level in table.levels) + "}"
    if not isinstance(payoff, Mapping):
        raise DataError(
            f"Column {outcome!r} has levels, and only you know what each is worth. "
            f"Give the gain from approving at each level: {example}."
        )
    given = {table.reader.level(level): amount for level, amount in payoff.items()}
    # With event=, the keys may also be 1 for the event and 0 for the other level.
    coded = table.roles.event is not None and set(given) == {"0", "1"} != set(table.levels)
    keys = ("0", "1") if coded else table.levels
    if set(given) != set(keys) or len(given) < len(payoff):
        raise DataError(
            f"The payoff has the levels {columns.listing(list(payoff))}, which do not match "
            f"those of column {outcome!r}. Give one amount for each: {example}."
        )
    amounts = np.stack([per_row(given[key], table, f"the payoff at {key!r}") for key in keys])
    amounts[1:] -= amounts[0]
    return amounts


def outcome_as_payoff(table: Table) -> Floats:
    """Return the terms under which a policy's value is in the outcome's own units."""
    return np.repeat(table.outcome_terms[:, None], len(table), axis=1)


def read_groups(by: Hashable | None, table: Table) -> tuple[Ints, list[Any]]:
    """Return each row's group, and the groups as the user spells them."""
    if by is None:
        return np.zeros(len(table), dtype=int), []
    if by in (table.roles.outcome, table.roles.approved):
        raise DataError(
            f"Column {by!r} records the past decision or its result, so it cannot be by=. "
            "For the approved and the rejected apart, see fit.mean() and values.swap_set()."
        )
    series = columns.column(table.frame, by)
    codes, labels = table.reader.factorize(series)
    if len(labels) > MOST_GROUPS:
        raise DataError(
            f"Column {by!r} has {len(labels):,} values, and by= takes at most {MOST_GROUPS}. "
            "Cut it into bands first, for instance with pd.qcut."
        )
    present, examples = np.unique(codes[codes >= 0], return_index=True)
    values = series[codes >= 0].iloc[examples].reset_index(drop=True)
    if isinstance(values.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(values):
        values = values.sort_values()
    position = np.full(len(labels) + 1, len(values))
    position[present[values.index]] = np.arange(len(values))
    names = [v if isinstance(v, int | float) else str(v).strip() for v in values.tolist()]
    return position[codes], [*map(str, names), "(missing)"] if (codes < 0).any() else names


def _aligned(series: pd.Series, table: Table, what: str) -> pd.Series:
    index = table.frame.index
    if len(series) == len(table.kept) and series.index[table.kept].equals(index):
        return series[table.kept]
    if series.index.equals(index):
        return series
    if not (series.index.is_unique and index.is_unique):
        raise DataError(
            f"Cannot align {what} with the table: their indexes differ and have repeated "
            "labels. Pass it in the table's order, with .to_numpy()."
        )
    if (absent := ~index.isin(series.index)).any():
        raise DataError(
            f"The index of {what} lacks {absent.sum():,} of the table's {len(index):,} rows, first "
            f"row {columns.first_row(index, absent)}. Give every applicant a value or, "
            "if it is in the table's order, pass it with .to_numpy()."
        )
    return series.reindex(index)


def _views(table: Table) -> list[pd.DataFrame]:
    """Return the table without its outcome: with everybody approved, and everybody rejected."""
    outcome, approved = table.roles.outcome, table.roles.approved
    if approved is None:
        return [table.frame.drop(columns=[outcome])]
    views = []
    for side in (table.approved, ~table.approved):
        spellings = table.frame[approved][side]
        commonest = spellings.iloc[[np.argmax(spellings == spellings.mode().iloc[0])]]
        view = table.frame.drop(columns=[outcome])
        view[approved] = commonest.repeat(len(view)).array
        views.append(view)
    return views


def _call(policy: Callable[..., Any], view: pd.DataFrame, table: Table, what: str) -> Any:
    try:
        return policy(view)
    except (KeyError, AttributeError) as error:
        wanted = error.name if isinstance(error, AttributeError) else next(iter(error.args), None)
        if wanted == table.roles.outcome:
            per_row(wanted, table, f"used by {what}")
        if isinstance(error, KeyError) and isinstance(wanted, str):
            columns.column(view, wanted)
        raise


def _spelled(level: str) -> str:
    return level if level.lstrip("-").isdigit() else repr(level)
