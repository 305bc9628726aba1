"""Counting bad outcomes with a ledger, the rejected applicants' included."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, ratio
from bayes_onesided.data import columns
from bayes_onesided.data.outcome import sounds_bad
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import Ledger, seen_amounts
from bayes_onesided.questions.ledgers import PAYOFF, map_ledgers
from bayes_onesided.regression.links import LOGIT
from bayes_onesided.regression.newton import newton


def with_bad_count(influence: InfluenceFunctions, ledger: Ledger, bad: Any) -> Ledger:
    """Return the ledger with one more quantity, the number of bad loans.

    With levels, being bad is linear in the targets, like a payoff. For a number it is not, so it
    becomes a target of its own, predicted from the outcome's mean. Where there is overlap the
    estimate is consistent with any prediction, and a good one lowers its variance.
    """
    table, payoff = influence.spec.table, ledger.amounts[PAYOFF]
    if table.levels:
        return map_ledgers(
            ledger, partial(_count_bad_levels, is_bad=bad_levels(table, payoff, bad))
        )
    if bad is not None and not callable(bad):
        raise DataError(
            f"Column {table.roles.outcome!r} is a number, so bad= must be a function of it, "
            f"such as lambda y: y < 0; got {bad!r}."
        )
    seen = table.funnel.seen
    seen_bad = np.zeros(len(table), dtype=bool)
    if bad is None:
        seen_bad = seen_amounts(payoff, seen.astype(float), table.targets) < 0
    else:
        seen_bad[seen] = bad(table.outcome[seen])
    event = np.vstack([seen_bad, *_bad_log_odds(influence, payoff, seen_bad)])
    return replace(map_ledgers(ledger, _count_bad_target), event=event)


def _count_bad_levels(ledger: Ledger, is_bad: Bools) -> Ledger:
    terms = np.r_[is_bad[0], is_bad[1:].astype(float) - is_bad[0]]
    count = np.broadcast_to(terms[:, None], ledger.amounts.shape[1:])
    return replace(ledger, amounts=np.vstack([ledger.amounts, count[None]]))


def _count_bad_target(ledger: Ledger) -> Ledger:
    amounts = np.pad(ledger.amounts, ((0, 1), (0, 1), (0, 0)))
    amounts[-1, -1] = 1.0
    return replace(ledger, amounts=amounts, extremes=np.c_[ledger.extremes, [0, 1]])


def bad_levels(table: Table, payoff: Floats | None, bad: Any) -> Bools:
    """Mark the levels that count as bad. They are the same for every applicant and every call.

    Unless `bad` names them, it is the worse of two levels, and of more those that lose money on
    the average loan. Where no payoff tells, it is the event if its name is a bad one.
    """
    if bad is None and table.durations:
        return np.arange(2) == table.durations.bad
    if bad is None:
        earned = np.zeros(len(table.levels))
        if payoff is not None:
            loans = table.funnel.booked
            terms = np.average(payoff[:, loans], axis=1, weights=table.weight[loans])
            earned = terms[0] + np.r_[0, terms[1:]]
        if len(earned) > 2:
            return earned < 0
        if not np.ptp(earned):
            event = table.levels[np.argmax(table.level_values)]
            is_bad = sounds_bad(event, table.roles.outcome)
            earned = np.array(table.level_values) * (-1 if is_bad else 1)
        return earned == earned.min()
    stated = list(bad) if isinstance(bad, list | tuple | set) else [bad]
    keys = {table.reader.level(level) for level in stated}
    coded = table.roles.event is not None and not keys <= set(table.levels)
    levels = table.event_codes if coded else table.levels
    if not keys or not keys <= set(levels):
        raise DataError(
            f"bad={bad!r} does not name levels of column {table.roles.outcome!r}. Use one or "
            f"more of {columns.listing(list(table.levels))}."
        )
    return np.array([level in keys for level in levels])


def _bad_log_odds(
    influence: InfluenceFunctions, payoff: Floats, seen_bad: Bools
) -> tuple[Floats, Floats]:
    """Return each row's log odds of being bad, as an intercept and a slope in its mean outcome.

    They come from a logistic regression on the seen rows, and both arrays are (row,).
    """
    model = influence.model
    rows, seen = model.rows, model.rows.seen > 0
    mean = model.likelihood.law(rows.law_inputs[:, None]).tilted_outcomes(np.zeros((1, 1)))[0][0]
    centre, unit = rows.targets[0, seen].mean(), rows.targets[0, seen].std()
    # The payoff enters by how far the mean lies on the gaining side of breaking even.
    direction = np.sign(payoff[1])
    break_even = np.nan_to_num(
        (ratio(-payoff[0] * direction, np.abs(payoff[1])) - centre) / unit
    ).clip(-6, 6)
    x = (mean - centre) / unit
    terms = np.stack(
        [np.ones(len(x)), x, direction * (x - break_even), (direction == 0) * np.sign(payoff[0])]
    )
    expand = LOGIT.expansion([terms], seen_bad.astype(float), rows.weight * seen)
    coef = newton(expand, np.zeros(len(terms)), np.full(len(terms), 0.01)).point
    slope = (coef[1] + coef[2] * direction) / unit
    return coef @ terms - slope * mean, slope
