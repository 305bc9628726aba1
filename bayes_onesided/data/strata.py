"""The groups of `selection_by`, each of which has a separate γ."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Ints
from bayes_onesided.data import columns
from bayes_onesided.data.reader import Reader
from bayes_onesided.errors import DataError

MAX_STRATA = 20
_WHAT = "the groups of selection_by"


class Strata(NamedTuple):
    """The groups in a `column`.

    `names` are the groups as the user spells them, and `keys` as the `reader` compares them.
    """

    column: Hashable
    reader: Reader
    names: tuple[Any, ...]
    keys: tuple[str, ...]

    @classmethod
    def of(cls, series: pd.Series, reader: Reader) -> "Strata":
        codes, keys = reader.factorize(series)
        columns.refuse_gaps(series, codes < 0, "Give every row its group.", _WHAT)
        if not 2 <= len(keys) <= MAX_STRATA:
            raise DataError(
                f"Column {series.name!r} has {len(keys):,} different values, and selection_by= "
                f"takes "
                f"from 2 to {MAX_STRATA} groups. Merge small groups, or cut a number into bands."
            )
        examples = series.iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True)
        if isinstance(series.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(series):
            examples = examples.sort_values()
        names = (v if isinstance(v, int | float) else str(v).strip() for v in examples.tolist())
        return cls(series.name, reader, tuple(names), tuple(keys[i] for i in examples.index))

    def positions(self, frame: pd.DataFrame) -> Ints:
        """Return each row's group."""
        series = columns.column(frame, self.column)
        positions = self.reader.positions(series, self.keys, "a group that has no γ in this model")
        columns.refuse_gaps(series, np.isnan(positions), "Give every row its group.", _WHAT)
        return positions.astype(int)

    def position(self, name: Any, what: str) -> int:
        """Return the position of a group that the user names in the argument `what`."""
        for read in (self.reader.label, self.reader.level):
            if read(name) in (spellings := [read(key) for key in self.keys]):
                return spellings.index(read(name))
        raise DataError(
            f"{what} names the group {name!r}, but column {self.column!r} has "
            f"{columns.listing(list(self.names))}. Use those."
        )
