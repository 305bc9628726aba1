"""Counting bad outcomes with a ledger, the rejected applicants' included."""

from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.data import columns
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.totals import Totals, seen_amounts


def bad_amounts(influence: Influence, payoff: Floats, bad: Any) -> Floats:
    """Return quantities to put last in a ledger, from whose totals `bad_totals` counts.

    With levels, being bad is linear in the targets, like a payoff. For a number it is not, so
    its score A·b + (A·o − (1 − A))·(b − m) is put together from b, which marks the bad among the
    approved, and a guess m of b from x. Any guess is consistent, and a good one lowers the noise.
    """
    table = influence.spec.table
    if table.levels:
        is_bad = _bad_levels(table, payoff, bad).astype(float)
        return np.vstack([is_bad[:1], is_bad[1:] - is_bad[0]])[None]
    if bad is not None and not callable(bad):
        raise DataError(
            f"Column {table.roles.outcome!r} is a number, so bad= must be a function of it, "
            f"such as lambda y: y < 0; got {bad!r}."
        )
    seen = np.zeros(len(table), dtype=bool)
    if bad is None:
        seen = seen_amounts(payoff, table.approved.astype(float), table.targets) < 0
    else:
        seen[table.approved] = bad(table.outcome[table.approved])
    amounts = np.zeros((2, *payoff.shape))
    amounts[:, 0] = seen, _guess(influence, payoff, seen)
    return amounts


def bad_totals(table: Table, totals: Totals) -> tuple[Floats, Floats]:
    """Return the bad among past approvals and among past rejections, as (draw, group, policy)."""
    if table.levels:
        return totals.kept[..., -1], totals.added[..., -1]
    # The imbalance of an amount c ≥ 0 is Σ W (A·o − (1 − A)) c.
    return totals.kept[..., -2], totals.imbalance[..., -2] - totals.imbalance[..., -1]


def _bad_levels(table: Table, payoff: Floats, bad: Any) -> Bools:
    """Mark, as (level, row), the levels that are named or, if none is, that lose money."""
    if bad is None:
        return np.vstack([payoff[:1], payoff[0] + payoff[1:]]) < 0
    given = list(bad) if isinstance(bad, list | tuple | set) else [bad]
    keys = {table.reader.level(level) for level in given}
    coded = table.roles.event is not None and not keys <= set(table.levels)
    levels = ("0", "1") if coded else table.levels
    if not keys or not keys <= set(levels):
        raise DataError(
            f"bad={bad!r} does not name levels of column {table.roles.outcome!r}. Use one or "
            f"more of {columns.listing(list(table.levels))}."
        )
    return np.repeat([[level in keys] for level in levels], len(table), axis=1)


def _guess(influence: Influence, payoff: Floats, seen: Bools) -> Floats:
    """Regress being bad on the model's imputed outcome and payoff, by the odds of rejection."""
    from scipy.stats import rankdata
    from sklearn.linear_model import LogisticRegression

    centre, approved = influence.centre, influence.spec.table.approved
    if seen[approved].all() or not seen.any():
        return np.full(len(seen), float(seen.any()))
    outcome = centre.imputed(centre.eta)[0][0]
    # Ranks keep the guess free of units and of outliers.
    both = np.c_[outcome, payoff[0] + payoff[1] * outcome]
    x = (rankdata(both, axis=0) / len(seen) - 0.5) * np.sqrt(12)
    odds = (centre.rows.weight * centre.gap(centre.eta)[0])[approved]
    model = LogisticRegression().fit(x[approved], seen[approved], odds / odds.mean())
    return model.predict_proba(x)[:, 1]
