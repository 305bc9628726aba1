"""Which band of a lottery each applicant is in, in the book and in a new table."""

from collections.abc import Hashable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import columns
from bayes_onesided.data.alignment import as_series, is_name
from bayes_onesided.data.reader import Reader
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.questions.groups import group_doubts, read_groups
from bayes_onesided.questions.policies import stated_policy
from bayes_onesided.questions.scores import eligible_rows

MAX_BANDS = 50


class Bands(NamedTuple):
    """The bands of a lottery, and who may enter it.

    `positions` maps each label to its band's index, and `eligible` is the user's argument.
    `book_labels` and `book_eligible` give the label and the eligibility of each of the book's rows.
    `cut_from` is the column of numbers that the labels were cut from, if they bear its name, as
    those of `pd.cut` do.
    """

    name: Hashable
    positions: dict[str | None, int]
    book_labels: pd.Series
    cut_from: pd.Series | None
    eligible: Any
    book_eligible: Floats
    reader: Reader

    @classmethod
    def read(
        cls, bands: Any, eligible: Any, table: Table, doubts: list[Doubt]
    ) -> tuple["Bands", Ints, list[Any]]:
        """Return the bands, each row's band index and the bands' labels, and add to `doubts`."""
        series = table.column(bands, "bands=")
        series = series.rename(name := "band" if series.name is None else series.name)
        group, labels = read_groups(bands if is_name(bands) else series, table, "bands=")
        if len(labels) > MAX_BANDS:
            raise DataError(
                f"Column {name!r} has {len(labels)} values, and bands= takes at most "
                f"{MAX_BANDS}. Cut it into fewer, for instance with pd.qcut."
            )
        codes, keys = table.reader.factorize(series)
        first_rows = np.unique(codes, return_index=True)[1]
        positions = {[*keys, None][codes[row]]: int(group[row]) for row in first_rows}
        book_labels, cut_from = series.iloc[table.first_entries].copy(), table.user_frame.get(name)
        if cut_from is not None and (
            cut_from.dtype.kind not in "iuf" or cut_from.equals(book_labels)
        ):
            cut_from = None
        is_eligible = stated_policy(1 if eligible is None else eligible, table, "eligible", doubts)[
            1
        ]
        doubts.extend(group_doubts(series, table))
        stored_eligible = eligible if callable(eligible) else deepcopy(eligible)
        lottery = cls(
            name,
            positions,
            book_labels,
            cut_from,
            stored_eligible,
            is_eligible[table.first_entries],
            table.reader,
        )
        return lottery, group, labels

    def chances(self, data: Any, by_band: Floats) -> pd.Series:
        """Return each row's chance in the lottery, for the book, a table or a column of labels."""
        if data is None:
            series, is_eligible = self.book_labels, self.book_eligible
        elif hasattr(data, "columns"):
            frame = columns.as_frame(data)
            series = self._labels_from_numbers(columns.column(frame, self.name))
            is_eligible = eligible_rows(self.eligible, frame, self.reader)
        elif self.eligible is None:
            is_series = isinstance(data, pd.Series)
            series, is_eligible = data if is_series else as_series(data, "the bands", 0), np.ones(1)
        else:
            raise DataError("The plan has eligible=, so pass the applicants' whole table.")
        band, cause = self._band_indices(series), "a band that the plan does not have"
        columns.refuse_unknown(series.rename(self.name), band < 0, list(self.positions), cause)
        return pd.Series(by_band[band] * is_eligible, series.index, name="test_chance")

    def _band_indices(self, series: pd.Series) -> Ints:
        """Return the band index of each label, or −1 for a label that the plan does not have."""
        codes, labels = self.reader.factorize(series)
        return np.array([self.positions.get(key, -1) for key in [*labels, None]])[codes]

    def _labels_from_numbers(self, series: pd.Series) -> pd.Series:
        """Give each number the label of the nearest in the book. Labels are left as they are."""
        if self.cut_from is None or series.dtype.kind not in "iuf":
            return series
        if self._band_indices(series).min(initial=0) >= 0 > self._band_indices(self.cut_from).min():
            return series
        book_values, new_values = (
            self.reader.numbers(column) for column in (self.cut_from, series)
        )
        distinct, first_rows, row = np.unique(book_values, return_index=True, return_inverse=True)
        band = self._band_indices(self.book_labels)
        band_changes = np.count_nonzero(np.diff(band[first_rows][~np.isnan(distinct)]))
        if (band[first_rows][row] != band).any() or band_changes > len(self.positions):
            return series  # The labels do not follow from this column alone.
        nearest = np.searchsorted(
            np.nan_to_num(distinct[:-1] + distinct[1:], nan=np.inf) / 2, new_values
        )
        labels = self.book_labels.iloc[first_rows[nearest]].set_axis(series.index)
        return labels if np.isnan(distinct[-1]) else labels.mask(np.isnan(new_values))
