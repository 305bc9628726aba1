"""A policy's two sides, worked out from one decision a row.

A value needs each applicant's decision had they been approved, and had they been rejected. The
two differ for a policy such as `approved | rule`, and a column of decisions shows only one.
"""

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError

_MAX_TO_SEARCH, _MAX_TO_LEARN = 5_000, 200_000  # rows
_LEAVES = 32
_LOTTERY_LEVEL = 1e-3  # a cell is a lottery if all its rows were less likely than this to be drawn
_TOLERATED_ERROR = 10  # held-out squared error, or about that many wrong decisions
_MAX_MISSED_SHARE = 0.02  # the share of held-out rows that a recovered rule may miss


def both_sides(sides: Floats, table: Table, what: str, *, as_given: bool) -> Floats:
    """Complete (side, row), of which only each row's actual side is sure.

    If the two are equal, and yet the past decision explains them where the table's columns do
    not, each side's rule is learned from its own rows and applied to the others. A rule that
    cannot be recovered is refused, unless the policy is to be taken `as_given`.
    """
    # Many tables call a lottery's loans approved, so those rows are used for neither side. A pilot
    # that took everybody in a band, or well might have, is no lottery. Nor is it a sign of one that
    # the few rejects whom a policy approves were all drawn.
    lottery = table.funnel.cell & (table.funnel.test_chance < 1)
    lottery &= (
        table.funnel.test_chance[lottery & (sides[1] > 0)].prod() < _LOTTERY_LEVEL
        and (~table.approved > lottery).any()
    )
    on_side = np.stack([table.approved, ~table.approved & ~lottery])
    constant = ~((sides != sides[(0, 1), on_side.argmax(axis=1), None]) & on_side).any(axis=1)
    sides = sides.copy() if constant.any() else sides
    if (
        not constant.all()
        and np.array_equal(*sides)
        and (rules := _recover_rules(sides[0], on_side, constant, table))
    ):
        recovered, exact = rules
        if exact or constant[1]:
            sides = np.where(on_side, sides, recovered)
        elif not as_given:
            raise DataError(
                f"The decisions of {what} follow the past approvals, and do not show what an "
                "approved applicant would get had they been rejected. Give it as a function, such "
                f"as lambda d: d[{table.roles.approved or 'approved'!r}] | rule(d). If it reads a "
                "column that drove approval, add that column to the covariates."
            )
    for side, rows in zip(np.flatnonzero(constant), on_side[constant], strict=True):
        sides[side] = sides[side, rows.argmax()]
    return sides


def _recover_rules(
    decided: Floats, on_side: Bools, constant: Bools, table: Table
) -> tuple[Floats, bool] | None:
    """Return each side's rule applied to every row, and whether the rejects' rule is exact.

    Return None if a single tree for both sides predicts the decisions about as well as two do.
    """
    from sklearn.tree import DecisionTreeRegressor

    rng, known = np.random.default_rng(0), np.flatnonzero(on_side.any(axis=0))
    sample = rng.choice(known, min(len(known), _MAX_TO_SEARCH), replace=False)
    if not (
        names := _plain_columns(
            table.frame.iloc[sample], on_side[0, sample], decided[sample], table
        )
    ):
        return None
    x = column_ranks(table.frame.iloc[sample], names)

    def fit_tree(inputs: Floats, rows: Ints) -> DecisionTreeRegressor:
        tree = DecisionTreeRegressor(max_leaf_nodes=_LEAVES, random_state=0)
        return tree.fit(inputs, decided[rows])

    def held_out_error(among: Bools) -> float:
        halves = np.array_split(np.flatnonzero(among), 2)
        return sum(
            np.sum((fit_tree(x[a], sample[a]).predict(x[b]) - decided[sample[b]]) ** 2)
            for a, b in (halves, halves[::-1])
            if len(a) and len(b)
        )

    if (pooled_error := held_out_error(np.ones(len(sample), dtype=bool))) <= _TOLERATED_ERROR:
        return None
    side_errors = [held_out_error(rows[sample]) for rows in on_side]
    # A score from outside the table also differs by side, but hardly ever decides one side alike.
    if pooled_error <= (1.25 if constant.any() else 4) * sum(side_errors) + _TOLERATED_ERROR:
        return None
    recovered = np.empty(on_side.shape)
    for decisions, rows in zip(recovered, on_side, strict=True):
        in_sample, train = rows[sample], rng.permutation(np.flatnonzero(rows))[:_MAX_TO_LEARN]
        used = (
            fit_tree(x[in_sample], sample[in_sample]).feature_importances_ > 0
            if in_sample.any()
            else []
        )
        all_ranks = column_ranks(table.frame, [names[i] for i in np.flatnonzero(used)] or names[:1])
        decisions[:] = fit_tree(all_ranks[train], train).predict(all_ranks)
    return recovered, side_errors[1] <= _MAX_MISSED_SHARE * on_side[1, sample].sum()


def _plain_columns(frame: pd.DataFrame, approved: Bools, decided: Floats, table: Table) -> list:
    """Return the columns that a rule may read: not those that restate a decision, old or new."""

    def restates(name: object) -> bool:
        values = column_ranks(frame, [name])[:, 0]
        if_approved, if_rejected = (np.unique(values[approved == side]) for side in (True, False))
        if min(len(if_approved), len(if_rejected)) <= 1 or np.array_equal(values, decided):
            return True
        return frame[name].dtype.kind not in "biufM" and not np.isin(if_approved, if_rejected).any()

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
