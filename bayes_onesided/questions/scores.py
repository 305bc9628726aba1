"""Reading a credit score, who is eligible to be approved by it, and a range of it as a policy."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.data import columns
from bayes_onesided.data.alignment import aligned, is_name
from bayes_onesided.data.reader import READER, Reader
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.questions.export import REJECTED, sql_condition
from bayes_onesided.questions.rounding import format_exactly


class GivenScores(NamedTuple):
    """The `values` of a score that is no column of the table for which the user gave it.

    `index` and `approved` identify that table. Unless `named`, the score has no name, or that of
    another column.
    """

    values: Floats
    index: pd.Index
    approved: Bools
    named: bool

    @classmethod
    def of(cls, score: Any, values: Floats, table: Table) -> "GivenScores | None":
        """Return None for a score that is a column of the table."""
        if is_name(score):
            return None
        name = getattr(score, "name", None)
        if (taken := name in table.frame.columns) and table.column(score, "the score").equals(
            table.frame[name]
        ):
            return None
        return cls(values, table.frame.index, table.approved, bool(name) and not taken)

    def are_for(self, table: Table) -> bool:
        same_rows = table.frame.index.equals(self.index)
        return same_rows and np.array_equal(table.approved, self.approved)


class CreditScore(NamedTuple):
    """A credit score's column, its direction, and the user's policy for who is `eligible`, if any.

    `eligibility` says in a sentence who that is.
    """

    name: Hashable
    higher_is_better: bool
    reader: Reader = READER
    eligible: Any = None
    eligibility: str = ""
    given: GivenScores | None = None

    def rule(self, cutoff: str) -> str:
        first = "" if self.eligible is None else "eligible and "
        return f"Approve if {first}{self.comparison(cutoff)}"

    def comparison(self, cutoff: str) -> str:
        return f"{self.name} {'≥' if self.higher_is_better else '≤'} {cutoff}"

    def values(self, series: pd.Series) -> Floats:
        if (coded := self.reader.special_code_index(series) >= 0).any():
            raise DataError(
                f"Column {series.name!r} (the score) has a special code in "
                f"{columns.row_count(coded)}, first {columns.describe_first_cell(series, coded)}, "
                "which has no place in a ranking. Pass a score in which those applicants have the "
                "rank that you would give them."
            )
        return self.reader.complete_numbers(series, "the score")


@dataclass(frozen=True, eq=False)
class ScoreRange:
    """The policy of taking eligible applicants with a score of `worst` or better.

    It leaves out any who reach the score `short_of`. `values` stand in for the score's column.
    """

    score: CreditScore
    worst: float
    short_of: float | None = None
    values: Floats | None = None

    def on(self, table: Table) -> "ScoreRange":
        """Return the policy for a table, for which the user may have given the score's values."""
        score, given = self.score, self.score.given
        if not (callable(score.eligible) or is_name(score.eligible)):
            score = score._replace(eligible=table.column(score.eligible, "eligible="))
        values = given.values if given and given.are_for(table) else None
        return replace(self, score=score, values=values)

    def __call__(self, frame: pd.DataFrame) -> Floats:
        score, sign = self.score, 1 if self.score.higher_is_better else -1
        chance = eligible_rows(score.eligible, frame, score.reader)
        values = np.full(len(frame), np.nan) if self.values is None else self.values
        if self.values is None:  # One who is knocked out needs no score.
            values[chance > 0] = score.values(columns.column(frame, score.name)[chance > 0])
        inside = sign * values >= sign * self.worst
        if self.short_of is not None:
            inside &= sign * values < sign * self.short_of
        return inside * chance

    @property
    def condition(self) -> str:
        """The condition in words, for one who does not reach `short_of`."""
        return self.score.rule(format_exactly(self.worst)).removeprefix("Approve if ")

    def sql(self, writer: Any, if_inside: Any, if_outside: Any) -> Any:
        """Return the choice of two results for an eligible applicant, whatever `short_of` is."""
        from bayes_onesided.questions.sql.writing import literal

        if self.score.given and not self.score.given.named:
            raise TypeError(
                "This policy cannot be written as SQL, because its score is an array, and no "
                "column. Pass a Series with the name that the score will have in production, as in "
                "score.rename('new_score'). No other column of the table may have that name."
            )
        score, worst = writer.number(self.score.name, self.score.reader), literal(self.worst)
        inside = score >= worst if self.score.higher_is_better else score <= worst
        return writer.choose(inside, if_inside, if_outside)


def if_eligible(eligible: Any, decision: Any, writer: Any) -> Any:
    """Return a decision in SQL that first rejects those who fail the user's `eligible=`."""
    if eligible is None:
        return decision
    return writer.choose(sql_condition(eligible, writer, "eligible="), decision, REJECTED)


def eligible_rows(eligible: Any, frame: pd.DataFrame, reader: Reader) -> Floats:
    """Return each row's chance of passing the user's `eligible=`."""
    passes = 1.0 if eligible is None else eligible
    passes = passes(frame) if callable(passes) else passes
    if isinstance(passes, str):
        passes = columns.column(frame, passes)
    if np.ndim(passes) == 0:
        return np.full(len(frame), float(passes))
    return reader.complete_numbers(aligned(passes, frame.index, "eligible="), "eligible=")


def read_score(ranking: CreditScore, score: Any, table: Table) -> Floats:
    """Return a column, a Series or an array as numbers that rank the applicants."""
    series = table.column(score, "the score")
    if is_name(score) and score in table.roles.after_the_decision:
        raise DataError(
            f"Column {score!r} records the past decision or its result, so it cannot be a score."
        )
    values = ranking.values(series.rename(ranking.name))
    if values.min() == values.max():
        raise DataError(f"Column {ranking.name!r} (the score) is constant, so it ranks nobody.")
    return values
