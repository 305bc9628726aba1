"""A policy's two sides, worked out from one decision a row.

A value needs each applicant's decision had they been approved, and had they been rejected. The
two differ for a policy such as `approved | rule`, and a column of decisions shows only one.
"""

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError

_MOST_TO_SEARCH, _MOST_TO_LEARN = 5_000, 200_000  # rows
_LEAVES = 32
_NO_ACCIDENT = 1e-3
_FEW_MISSES = 10
_EXACT = 0.02  # the share of held-out rows that a recovered rule may miss


def both_sides(sides: Floats, table: Table, what: str, *, as_given: bool) -> Floats:
    """Complete (side, row), of which only each row's own side is sure.

    If the two are alike, and yet the past decision explains them where the table's columns do
    not, each side's rule is found among its own rows and applied to the others. A rule that
    cannot be found is refused, unless the policy is to be taken `as_given`.
    """
    # Many tables call a lottery's loans approved, so those rows speak for neither side. A pilot
    # that took everybody in a band, or well might have, is no lottery.
    drawn = table.course.cell & (table.course.chance < 1)
    drawn &= table.course.chance[drawn].prod() < _NO_ACCIDENT and (~table.approved > drawn).any()
    own = np.stack([table.approved, ~table.approved & ~drawn])
    flat = ~((sides != sides[(0, 1), own.argmax(axis=1), None]) & own).any(axis=1)
    sides = sides.copy() if flat.any() else sides
    if not flat.all() and np.array_equal(*sides) and (found := _rules(sides[0], own, flat, table)):
        guesses, exact = found
        if exact or flat[1]:
            sides = np.where(own, sides, guesses)
        elif not as_given:
            raise DataError(
                f"The decisions of {what} follow the past approvals, and do not show what an "
                "approved applicant would get had they been rejected. Give it as a function, such "
                f"as lambda d: d[{table.roles.approved or 'approved'!r}] | rule(d). If it reads a "
                "column that drove approval, add that column to the covariates."
            )
    for side, rows in zip(np.flatnonzero(flat), own[flat], strict=True):
        sides[side] = sides[side, rows.argmax()]
    return sides


def _rules(decided: Floats, own: Bools, flat: Bools, table: Table) -> tuple[Floats, bool] | None:
    """Return each side's rule, and whether the rejects' is exact, unless one rule will do."""
    from sklearn.tree import DecisionTreeRegressor

    rng, known = np.random.default_rng(0), np.flatnonzero(own.any(axis=0))
    some = rng.choice(known, min(len(known), _MOST_TO_SEARCH), replace=False)
    if not (named := _plain_columns(table.frame.iloc[some], own[0, some], decided[some], table)):
        return None
    x = column_ranks(table.frame.iloc[some], named)

    def grown(inputs: Floats, rows: Ints) -> DecisionTreeRegressor:
        tree = DecisionTreeRegressor(max_leaf_nodes=_LEAVES, random_state=0)
        return tree.fit(inputs, decided[rows])

    def misses(among: Bools) -> float:
        halves = np.array_split(np.flatnonzero(among), 2)
        return sum(
            np.sum((grown(x[a], some[a]).predict(x[b]) - decided[some[b]]) ** 2)
            for a, b in (halves, halves[::-1])
            if len(a) and len(b)
        )

    if (together := misses(np.ones(len(some), dtype=bool))) <= _FEW_MISSES:
        return None
    apart = [misses(rows[some]) for rows in own]
    # A score from outside the table also differs by side, but hardly ever decides one side alike.
    if together <= (1.25 if flat.any() else 4) * sum(apart) + _FEW_MISSES:
        return None
    guesses = np.empty(own.shape)
    for guess, rows in zip(guesses, own, strict=True):
        first, train = rows[some], rng.permutation(np.flatnonzero(rows))[:_MOST_TO_LEARN]
        used = grown(x[first], some[first]).feature_importances_ > 0 if first.any() else []
        whole = column_ranks(table.frame, [named[i] for i in np.flatnonzero(used)] or named[:1])
        guess[:] = grown(whole[train], train).predict(whole)
    return guesses, apart[1] <= _EXACT * own[1, some].sum()


def _plain_columns(frame: pd.DataFrame, approved: Bools, decided: Floats, table: Table) -> list:
    """Return the columns that a rule may read: not those that restate a decision, old or new."""

    def restates(name: object) -> bool:
        values = column_ranks(frame, [name])[:, 0]
        one, other = (np.unique(values[approved == side]) for side in (True, False))
        if min(len(one), len(other)) <= 1 or np.array_equal(values, decided):
            return True
        return frame[name].dtype.kind not in "biufM" and not np.isin(one, other).any()

    roles = table.roles
    barred = {*roles.after_the_decision, roles.weights, roles.counts, roles.test_chance}
    others = (name for name in frame.columns if name not in (*barred, *roles.modelled))
    return [*roles.modelled, *(name for name in others if not restates(name))]


def column_ranks(frame: pd.DataFrame, names: list) -> Floats:
    """Return (row, column) of ranks, which is all that a tree needs. A gap comes first."""

    def ranks(series: pd.Series) -> Ints:
        if series.dtype.kind in "biuf":
            series = pd.Series(series.to_numpy(dtype=float, na_value=np.nan))
        elif series.dtype.kind not in "mM":
            series = series.astype(str)
        return pd.factorize(series, sort=True)[0]

    return np.stack([ranks(frame[name]) for name in names], axis=1).astype(np.float32)
