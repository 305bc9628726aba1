"""Signs that loans were marked as matured because they defaulted, or that good is read as bad."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data.table import Table
from bayes_onesided.specification.likelihood import Rows

# The tests use at most this many loans, to save time.
_MAX_LOANS = 30_000
# A symptom must reach this many standard errors. It is strict because many columns are searched.
_MIN_Z_TO_WARN = 4.0
# A column of numbers or dates is grouped into this many bands of its ranks.
_QUANTILE_BANDS = 10


def follow_up_doubts(table: Table, rows: Rows) -> Iterator[Doubt]:
    """Yield any doubt about `matured=` or, if the table has durations, about `bad=`."""
    if (durations := table.durations) is None:
        yield from _early_default_doubts(table, rows)
    elif (durations.age == durations.horizon)[durations.defaulted].sum() > max(
        10, 0.25 * durations.defaulted.sum()
    ):
        yield Doubt(
            f"In column {table.roles.outcome!r}, {table.levels[durations.bad]!r} is read as a "
            "default, but many such loans end just at their horizon, as repaid ones do. If it "
            "means that the loan was good, name the other value with bad=. If not, give each "
            "default's age when it happened."
        )


def _early_default_doubts(table: Table, rows: Rows) -> Iterator[Doubt]:
    """Yield a doubt if whether a loan is marked as matured seems to depend on its outcome."""
    loans = np.flatnonzero(table.funnel.booked)
    loans = loans[:: 1 + len(loans) // _MAX_LOANS]
    matured = table.funnel.seen[loans]
    if min(matured.sum(), (~matured).sum()) < 30:
        return
    outcome = table.target_coefficients[1:] @ rows.targets[:, loans]
    symptom = _young_group_symptom(
        table, table.frame.iloc[loans], outcome, matured
    ) or _risk_symptom(np.vstack(rows[loans].outcome_terms).T, outcome, matured)
    if symptom:
        yield Doubt(
            f"Column {table.roles.matured!r} (the matured loans) may follow the outcome: "
            f"{symptom}. If young loans count as matured only once they have defaulted, the answer "
            "is too grim. To learn from early defaults, pass duration= and horizon= in place of "
            "matured=. Otherwise mark loans as matured by their age alone."
        )


def _young_group_symptom(table: Table, frame: pd.DataFrame, outcome: Floats, matured: Bools) -> str:
    """Look for a column, such as the date, whose young groups have unusual outcomes.

    A group is young if under half of its loans have matured. Return the symptom in words, or "".
    """
    for name, series in frame.drop(columns=list(table.roles.after_the_decision)).items():
        if name in table.roles.modelled and len(table.roles.modelled) > 30:
            continue
        ordered = series.dtype.kind in "iufM"
        codes = (
            series.rank(pct=True).fillna(0).to_numpy() * _QUANTILE_BANDS // 1
            if ordered
            else pd.factorize(series.astype(str))[0]
        )
        if codes.max() > len(codes) / 30:
            continue
        young = pd.Series(matured).groupby(codes).transform("mean").to_numpy() < 0.5
        young_outcomes, old_outcomes = outcome[young & matured], outcome[~young & matured]
        # A column that records how loans ended, unlike their age, sorts the old outcomes too.
        residuals = old_outcomes - pd.Series(old_outcomes).groupby(
            codes[~young & matured]
        ).transform("mean")
        if (
            min(len(young_outcomes), len(old_outcomes)) >= 10
            and residuals.var(ddof=0) > 0.8 * old_outcomes.var()
        ):
            gap = abs(young_outcomes.mean() - old_outcomes.mean())
            if gap > old_outcomes.std() * max(1.2, _MIN_Z_TO_WARN / np.sqrt(len(young_outcomes))):
                return (
                    f"where column {name!r} has few matured loans, their outcomes are far from "
                    "those of the rest"
                )
    return ""


def _risk_symptom(terms: Floats, outcome: Floats, matured: Bools) -> str:
    """Test whether being matured follows the predicted risk, and nothing else in the terms.

    `terms` is (loan, term). Return the symptom in words, or "".
    """

    def ridge_prediction(target: Floats, among: Bools) -> Floats:
        x, y = terms[among], target[among] - target[among].mean()
        return terms @ np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)

    # The rare outcomes, such as defaults, lie on the side to which the outcome is skewed.
    skew = np.sign(np.mean((outcome[matured] - outcome[matured].mean()) ** 3))
    risk, count = skew * ridge_prediction(outcome, matured), len(matured)
    if risk.std() == 0:
        return ""
    z_risk = np.corrcoef(risk, matured)[0, 1] * np.sqrt(count)
    explained = (
        count
        * ridge_prediction(matured.astype(float), np.ones(count, dtype=bool)).var()
        / matured.var()
    )
    unexplained_by_risk = explained - z_risk**2 - terms.shape[1]
    if z_risk > _MIN_Z_TO_WARN and unexplained_by_risk < 0.25 * z_risk**2:
        return (
            "the riskier a loan looks, the likelier it is to be marked, and nothing else "
            "explains it"
        )
    return ""
