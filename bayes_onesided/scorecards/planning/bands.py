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
from bayes_onesided.evaluation.inputs import group_doubts, read_groups, stated_policy
from bayes_onesided.evaluation.strategy import eligible_rows

MOST_BANDS = 50


class Bands(NamedTuple):
    """A column of labels, and who is `eligible`. `positions` has each label's band.

    The book's rows have the labels `own`, and are `allowed` in. `source` is the column of numbers
    that the labels were cut from, if they bear its name, as those of `pd.cut` do.
    """

    name: Hashable
    positions: dict[str | None, int]
    own: pd.Series
    source: pd.Series | None
    eligible: Any
    allowed: Floats
    reader: Reader

    @classmethod
    def read(
        cls, bands: Any, eligible: Any, table: Table, doubts: list[Doubt]
    ) -> tuple["Bands", Ints, list[Any]]:
        """Return the bands, each applicant's, and their labels. Add to the `doubts`."""
        series = table.column(bands, "bands=")
        series = series.rename(name := "band" if series.name is None else series.name)
        group, labels = read_groups(bands if is_name(bands) else series, table, "bands=")
        if len(labels) > MOST_BANDS:
            raise DataError(
                f"Column {name!r} has {len(labels)} values, and bands= takes at most "
                f"{MOST_BANDS}. Cut it into fewer, for instance with pd.qcut."
            )
        codes, keys = table.reader.factorize(series)
        first = np.unique(codes, return_index=True)[1]
        positions = {[*keys, None][codes[row]]: int(group[row]) for row in first}
        own, source = series.iloc[table.own_rows].copy(), table.own_frame.get(name)
        if source is not None and (source.dtype.kind not in "iuf" or source.equals(own)):
            source = None
        allowed = stated_policy(1 if eligible is None else eligible, table, "eligible", doubts)[1]
        doubts.extend(group_doubts(series, table))
        kept = eligible if callable(eligible) else deepcopy(eligible)
        found = cls(name, positions, own, source, kept, allowed[table.own_rows], table.reader)
        return found, group, labels

    def chances(self, data: Any, by_band: Floats) -> pd.Series:
        """Return the chances for the book, for a table, or for a column of labels."""
        if data is None:
            series, allowed = self.own, self.allowed
        elif hasattr(data, "columns"):
            frame = columns.as_frame(data)
            series = self._cut(columns.column(frame, self.name))
            allowed = eligible_rows(self.eligible, frame, self.reader)
        elif self.eligible is None:
            given = isinstance(data, pd.Series)
            series, allowed = data if given else as_series(data, "the bands", 0), np.ones(1)
        else:
            raise DataError("The plan has eligible=, so pass the applicants' whole table.")
        band, cause = self._bands(series), "a band that the plan does not have"
        columns.refuse_unknown(series.rename(self.name), band < 0, list(self.positions), cause)
        return pd.Series(by_band[band] * allowed, series.index, name="test_chance")

    def _bands(self, series: pd.Series) -> Ints:
        codes, labels = self.reader.factorize(series)
        return np.array([self.positions.get(key, -1) for key in [*labels, None]])[codes]

    def _cut(self, series: pd.Series) -> pd.Series:
        """Give each number the label of the book's nearest, unless the column holds labels."""
        if self.source is None or series.dtype.kind not in "iuf":
            return series
        if self._bands(series).min(initial=0) >= 0 > self._bands(self.source).min():
            return series
        old, new = (self.reader.numbers(each) for each in (self.source, series))
        known, first, row = np.unique(old, return_index=True, return_inverse=True)
        band = self._bands(self.own)
        runs = np.count_nonzero(np.diff(band[first][~np.isnan(known)]))
        if (band[first][row] != band).any() or runs > len(self.positions):
            return series  # The labels do not follow from this column alone.
        nearest = np.searchsorted(np.nan_to_num(known[:-1] + known[1:], nan=np.inf) / 2, new)
        labels = self.own.iloc[first[nearest]].set_axis(series.index)
        return labels if np.isnan(known[-1]) else labels.mask(np.isnan(new))
