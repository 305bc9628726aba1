"""Applicants who have not been decided yet, as a table that policies and payoffs can read."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import columns, sampling
from bayes_onesided.data.book import Funnel
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError


@dataclass(frozen=True, eq=False, kw_only=True)
class NewTable(Table):
    """A table with no decisions and no outcomes, read by the rules of the fitted `book`.

    `notes` are the doubts that came up in reading it.
    """

    book: Table
    notes: list[Doubt]

    @property
    def absent(self) -> list[Hashable]:
        """The shadows that these applicants do not have."""
        return [name for name in self.roles.shadow if name not in self.frame.columns]

    def column(self, argument: Any, what: str) -> pd.Series:
        if self.made_for_book(argument) and not self._within_book():
            raise DataError(
                f"The index of {what} is that of the fitted table, but with population= it must "
                "describe the new applicants. Give a column that both tables have, a function, "
                "or a Series with the population's index."
            )
        return super().column(argument, what)

    def made_for_book(self, argument: Any) -> bool:
        """Tell whether something is a Series on the fitted table's rows, and not on these."""
        if not isinstance(argument, pd.Series) or len(argument) in (len(self.included), len(self)):
            return False
        return argument.index.equals(self.book.user_frame.index)

    def _within_book(self) -> bool:
        """Tell whether these rows are rows of the book, by their index and covariates."""
        book, new = (t.user_frame[list(self.roles.covariates)] for t in (self.book, self))
        return book.index.is_unique and book.reindex(new.index).equals(new)


def book_of(table: Table) -> Table:
    """Return the fitted table, which alone has decisions and outcomes."""
    return table.book if isinstance(table, NewTable) else table


def read_new_table(data: Any, book: Table) -> NewTable:
    """Check the user's `population=`. It uses the book's weights, counts and clusters by name."""
    user_frame, roles, reader = columns.as_frame(data), book.roles, book.reader
    if missing := [name for name in roles.covariates if name not in user_frame.columns]:
        raise DataError(
            f"The population has no column {columns.listing(missing)}. It needs every covariate, "
            "but no shadow, decision or outcome."
        )
    weights, counts, cluster = (
        name if name in user_frame.columns else None
        for name in (roles.weights, roles.counts, roles.cluster)
    )
    counted = ~columns.empty_rows(user_frame) | (user_frame.shape[1] <= 1)
    notes = []
    if not counted.all():
        message = (
            f"Every column of the population is empty in {columns.row_count(~counted)}, first row "
            f"{columns.first_row(user_frame.index, ~counted)}. Those rows are not counted as "
            "applicants."
        )
        notes.append(Doubt(message))
    repeats = sampling.read_counts(reader, user_frame[counted], counts)
    rows = np.flatnonzero(counted).repeat(repeats)
    counted[counted], repeats = repeats > 0, repeats[repeats > 0]
    if not len(rows):
        raise DataError("The population has no rows. Pass one row for every applicant.")
    frame = user_frame.iloc[rows].copy()
    frame = frame.drop(
        columns=[n for n in roles.shadow if n in frame.columns and columns.blanks(frame[n]).all()]
    )
    weight, nobody = sampling.read_weights(reader, frame, weights), np.zeros(len(frame), dtype=bool)
    new_fields = {
        "frame": frame,
        "approved": nobody,
        "outcome": np.full(len(frame), np.nan),
        "weight": weight / weight.mean(),
        "cluster": sampling.read_clusters(reader, frame, cluster, weight),
        "included": counted,
        "repeats": repeats,
        "total_weight": float(weight.sum()),
        "funnel": Funnel(nobody, nobody, np.zeros(len(frame)), nobody, nobody),
    }
    return NewTable(
        **{f.name: getattr(book, f.name) for f in fields(Table)} | new_fields,
        book=book,
        notes=notes,
    )
