"""Reading a credit score, and who is eligible to be approved by it."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats
from bayes_onesided.data import columns
from bayes_onesided.data.alignment import aligned, is_name
from bayes_onesided.data.reader import READER, Reader
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError


class CreditScore(NamedTuple):
    """A credit score's column, its direction, and the user's policy for who is `eligible`, if any.

    `eligibility` says in a sentence who that is.
    """

    name: Hashable
    higher_is_better: bool
    reader: Reader = READER
    eligible: Any = None
    eligibility: str = ""

    def rule(self, cutoff: str) -> str:
        first = "" if self.eligible is None else "eligible and "
        return f"Approve if {first}{self.name} {'≥' if self.higher_is_better else '≤'} {cutoff}"

    def read(self, frame: pd.DataFrame) -> Floats:
        return self.values(columns.column(frame, self.name))

    def values(self, series: pd.Series) -> Floats:
        if (coded := self.reader.special_code_index(series) >= 0).any():
            raise DataError(
                f"Column {series.name!r} (the score) has a special code in "
                f"{columns.row_count(coded)}, first {columns.describe_first_cell(series, coded)}, "
                "which has no place in a ranking. Pass a score in which those applicants have the "
                "rank that you would give them."
            )
        return self.reader.complete_numbers(series, "the score")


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
