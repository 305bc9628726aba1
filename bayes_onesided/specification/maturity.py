"""Signs that loans were marked as matured because they defaulted, or that good is read as bad."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data.table import Table
from bayes_onesided.specification.likelihood import Rows

_MOST_ROWS = 30_000
_STANDARD_ERRORS = 4.0
_BANDS = 10


def follow_up_doubts(table: Table, rows: Rows) -> Iterator[Doubt]:
    if (watched := table.durations) is None:
        yield from _early_defaults(table, rows)
    elif (watched.age == watched.horizon)[watched.defaulted].sum() > max(
        10, 0.25 * watched.defaulted.sum()
    ):
        yield Doubt(
            f"In column {table.roles.outcome!r}, {table.levels[watched.bad]!r} is read as a "
            "default, but many such loans end just at their horizon, as repaid ones do. If it "
            "means that the loan was good, name the other value with bad=. If not, give each "
            "default's age when it happened."
        )


def _early_defaults(table: Table, rows: Rows) -> Iterator[Doubt]:
    loans = np.flatnonzero(table.course.booked)
    loans = loans[:: 1 + len(loans) // _MOST_ROWS]
    matured = table.course.seen[loans]
    if min(matured.sum(), (~matured).sum()) < 30:
        return
    outcome = table.outcome_terms[1:] @ rows.targets[:, loans]
    sign = _in_young_groups(table, table.frame.iloc[loans], outcome, matured) or _by_risk(
        np.vstack(rows[loans].outcome_terms).T, outcome, matured
    )
    if sign:
        yield Doubt(
            f"Column {table.roles.matured!r} (the matured loans) may follow the outcome: {sign}. "
            "If young loans count as matured only once they have defaulted, the answer is too "
            "grim. To learn from early defaults, pass duration= and horizon= in place of matured=. "
            "Otherwise mark loans as matured by their age alone."
        )


def _in_young_groups(table: Table, frame: pd.DataFrame, outcome: Floats, matured: Bools) -> str:
    """Look for a column, such as the date, in whose young groups the few outcomes are all odd."""
    for name, series in frame.drop(columns=list(table.roles.after_the_decision)).items():
        if name in table.roles.modelled and len(table.roles.modelled) > 30:
            continue
        ordered = series.dtype.kind in "iufM"
        codes = (
            series.rank(pct=True).fillna(0).to_numpy() * _BANDS // 1
            if ordered
            else pd.factorize(series.astype(str))[0]
        )
        if codes.max() > len(codes) / 30:
            continue
        young = pd.Series(matured).groupby(codes).transform("mean").to_numpy() < 0.5
        few, usual = outcome[young & matured], outcome[~young & matured]
        # A column that records how loans ended, unlike their age, sorts the old outcomes too.
        within = usual - pd.Series(usual).groupby(codes[~young & matured]).transform("mean")
        if min(len(few), len(usual)) >= 10 and within.var(ddof=0) > 0.8 * usual.var():
            gap = abs(few.mean() - usual.mean())
            if gap > usual.std() * max(1.2, _STANDARD_ERRORS / np.sqrt(len(few))):
                return (
                    f"where column {name!r} has few matured loans, their outcomes are far from "
                    "those of the rest"
                )
    return ""


def _by_risk(terms: Floats, outcome: Floats, matured: Bools) -> str:
    """Test whether being matured follows the predicted rare outcome, and nothing but that."""

    def fitted(target: Floats, among: Bools) -> Floats:
        x, y = terms[among], target[among] - target[among].mean()
        return terms @ np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)

    # The rare outcomes, such as defaults, lie on the side to which the outcome is skewed.
    skew = np.sign(np.mean((outcome[matured] - outcome[matured].mean()) ** 3))
    risk, count = skew * fitted(outcome, matured), len(matured)
    if risk.std() == 0:
        return ""
    along = np.corrcoef(risk, matured)[0, 1] * np.sqrt(count)
    explained = (
        count * fitted(matured.astype(float), np.ones(count, dtype=bool)).var() / matured.var()
    )
    beyond = explained - along**2 - terms.shape[1]
    if along > _STANDARD_ERRORS and beyond < 0.25 * along**2:
        return (
            "the riskier a loan looks, the likelier it is to be marked, and nothing else "
            "explains it"
        )
    return ""
