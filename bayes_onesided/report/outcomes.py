"""Outcomes and ages in a committee's words, in place of the table's codes."""

import numpy as np

from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.data.time_units import unit_name
from bayes_onesided.report.blocks import quoted


def bad_loan_sentence(table: Table, levels: list[str]) -> str:
    """Say which loans count as bad. Without `levels`, a function of the analyst's says."""
    if table.durations and levels == [table.levels[table.durations.bad]]:
        first, *others = np.unique(table.durations.horizon[table.funnel.booked])
        term = f"its term of {first:g} to {others[-1]:g}" if others else f"{first:g}"
        return f"A bad loan is one that defaults within {term} {period_words(table)}."
    recorded = " or ".join(recorded_as(table, level) for level in levels)
    return f"A bad loan is one that is {recorded or 'counted as such by the analyst'}."


def recorded_as(table: Table, level: str) -> str:
    """Say how the user's table records a level of the outcome."""
    if set(table.levels) == {"0", "1"}:
        return f"{'not ' * (level == '0')}marked {quoted(table.roles.outcome)}"
    has_level = table.outcome == table.levels.index(level)
    label = columns.as_python(table.frame[table.roles.outcome].iloc[has_level.argmax()])
    label = (f"{label:g}" if isinstance(label, float) else str(label)) if has_level.any() else level
    return f"recorded as {quoted(label.strip())}"


def period_words(table: Table) -> str:
    """Return the unit of the loans' ages, in the plural.

    Where no dates show it, it is named after the user's column.
    """
    if table.durations and table.durations.months_in_period:
        return unit_name(table.durations.months_in_period)
    name = table.roles.duration
    return "months" if "month" in str(name).lower() else f"units of {quoted(name)}"
