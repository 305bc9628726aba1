"""Counting bad outcomes with a ledger, the rejected applicants' included."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, ratio
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.population.totals import each
from bayes_onesided.evaluation.question import PAYOFF
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.ledger import Ledger, seen_amounts
from bayes_onesided.regression.links import CHANCE
from bayes_onesided.regression.newton import climb


def with_bad(influence: Influence, ledger: Ledger, bad: Any) -> Ledger:
    """Return the ledger with one more quantity, the number of bad loans.

    With levels, being bad is linear in the targets, like a payoff. For a number it is not, so it
    becomes a target of its own, guessed from the outcome's mean. Where there is overlap any guess
    is consistent, and a good one lowers the noise.
    """
    table, payoff = influence.spec.table, ledger.amounts[PAYOFF]
    if table.levels:
        return each(ledger, lambda one: _with_levels(one, table, bad))
    if bad is not None and not callable(bad):
        raise DataError(
            f"Column {table.roles.outcome!r} is a number, so bad= must be a function of it, "
            f"such as lambda y: y < 0; got {bad!r}."
        )
    known = table.course.seen
    happened = np.zeros(len(table), dtype=bool)
    if bad is None:
        happened = seen_amounts(payoff, known.astype(float), table.targets) < 0
    else:
        happened[known] = bad(table.outcome[known])
    event = np.vstack([happened, *_guess(influence, payoff, happened)])
    return replace(each(ledger, _with_target), event=event)


def _with_levels(ledger: Ledger, table: Table, bad: Any) -> Ledger:
    is_bad = bad_levels(table, ledger.amounts[PAYOFF], bad).astype(float)
    count = np.vstack([is_bad[:1], is_bad[1:] - is_bad[0]])
    return replace(ledger, amounts=np.vstack([ledger.amounts, count[None]]))


def _with_target(ledger: Ledger) -> Ledger:
    amounts = np.pad(ledger.amounts, ((0, 1), (0, 1), (0, 0)))
    amounts[-1, -1] = 1.0
    return replace(ledger, amounts=amounts, extremes=np.c_[ledger.extremes, [0, 1]])


def bad_levels(table: Table, payoff: Floats, bad: Any) -> Bools:
    """Mark, as (level, row), the levels that are named or, if none is, that lose money."""
    if bad is None:
        return np.vstack([payoff[:1], payoff[0] + payoff[1:]]) < 0
    given = list(bad) if isinstance(bad, list | tuple | set) else [bad]
    keys = {table.reader.level(level) for level in given}
    coded = table.roles.event is not None and not keys <= set(table.levels)
    levels = table.event_codes if coded else table.levels
    if not keys or not keys <= set(levels):
        raise DataError(
            f"bad={bad!r} does not name levels of column {table.roles.outcome!r}. Use one or "
            f"more of {columns.listing(list(table.levels))}."
        )
    return np.repeat([[level in keys] for level in levels], payoff.shape[1], axis=1)


def _guess(influence: Influence, payoff: Floats, happened: Bools) -> tuple[Floats, Floats]:
    """Return each row's log odds of being bad, as an intercept and a slope in its mean outcome."""
    model = influence.model
    rows, seen = model.rows, model.rows.seen > 0
    mean = model.likelihood.law(rows.inputs[:, None]).tilted_outcomes(np.zeros((1, 1)))[0][0]
    centre, unit = rows.targets[0, seen].mean(), rows.targets[0, seen].std()
    # The payoff enters by how far the mean lies on the gaining side of breaking even.
    side = np.sign(payoff[1])
    even = np.nan_to_num((ratio(-payoff[0] * side, np.abs(payoff[1])) - centre) / unit).clip(-6, 6)
    x = (mean - centre) / unit
    terms = np.stack([np.ones(len(x)), x, side * (x - even), (side == 0) * np.sign(payoff[0])])
    expand = CHANCE.expansion([terms], happened.astype(float), rows.weight * seen)
    coef = climb(expand, np.zeros(len(terms)), np.full(len(terms), 0.01)).point
    slope = (coef[1] + coef[2] * side) / unit
    return coef @ terms - slope * mean, slope
