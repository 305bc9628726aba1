"""The columns that a learned policy may use, read the same way in learning and on new rows."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data import columns
from bayes_onesided.data.doubts import merged_labels
from bayes_onesided.data.reader import READER, Reader
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError

MAX_FEATURES = 100
MAX_LEVELS = 1000


@dataclass(frozen=True)
class Feature:
    """A column whose `kind` is "number", "yes/no", "category" or "ordered category".

    `levels` are a category's labels, as the user spells them. `has_missing` says whether any cell
    was empty. Among numbers, a special code counts as empty, so no threshold takes it for an
    amount.
    """

    name: Hashable
    kind: str
    has_missing: bool
    levels: tuple[str, ...] = ()
    reader: Reader = field(default=READER, compare=False, repr=False)

    @classmethod
    def of(cls, series: pd.Series, reader: Reader = READER) -> "Feature":
        """Work out a column's kind and levels from its values."""
        if reader.special_codes(series.name) and reader.is_numeric(
            amounts := reader.without_special_codes(series)
        ):
            series = amounts
        missing = columns.blanks(series)
        if missing.all():
            raise DataError(f"Column {series.name!r} is empty in every row. Leave it out.")
        if reader.is_numeric(series):
            is_yes_no = pd.api.types.infer_dtype(series) in ("boolean", "string", "categorical")
            is_yes_no = is_yes_no and set(reader.factorize(series)[1]) <= {*reader.yes, *reader.no}
            return cls(
                series.name, "yes/no" if is_yes_no else "number", bool(missing.any()), (), reader
            )
        ordered = isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered
        distinct = series[~missing].drop_duplicates()
        spellings: dict[str, str] = {}
        for value in distinct.sort_values() if ordered else distinct:
            key = reader.label(value) or ""
            spellings.setdefault(key, " ".join(value.split()) if isinstance(value, str) else key)
        if len(spellings) > min(MAX_LEVELS, max(20, len(series) / 2)):
            raise DataError(
                f"Column {series.name!r} has {len(spellings):,} different labels in "
                f"{len(series):,} rows, too many for a rule. Leave it out of features=, "
                "or merge its labels into a few groups."
            )
        levels = tuple(spellings[key] for key in (spellings if ordered else sorted(spellings)))
        kind = "ordered category" if ordered else "category"
        return cls(series.name, kind, bool(missing.any()), levels, reader)

    def read(self, frame: pd.DataFrame) -> Floats:
        """Return the numbers, or each level's position, with NaN for an empty cell."""
        series = columns.column(frame, self.name)
        if self.levels:
            values = self.reader.positions(series, self.levels, "a level not seen in learning")
        else:
            values = self.reader.numbers(self.reader.without_special_codes(series))
        if not self.has_missing:
            columns.refuse_gaps(series, np.isnan(values), columns.NEW_GAPS.format("learning"))
        return values


def choose_features(table: Table, requested: Any) -> tuple[Feature, ...]:
    """Return the named columns or, by default, the covariates and shadows."""
    roles = table.roles
    names = roles.modelled if requested is None else columns.as_names(requested)
    names = tuple(dict.fromkeys(names))
    if not 0 < len(names) <= MAX_FEATURES:
        raise DataError(
            f"A policy is learned from 1 to {MAX_FEATURES} columns, not {len(names):,}. "
            "Name them with features=."
        )
    for name in names:
        if name in roles.after_the_decision:
            raise DataError(
                f"Column {name!r} records the past decision or its result, which a new "
                "applicant does not have. Leave it out of features=."
            )
    return tuple(Feature.of(columns.column(table.frame, name), table.reader) for name in names)


def feature_doubts(table: Table, features: Sequence[Feature]) -> Iterator[Doubt]:
    """Yield a doubt for merged labels, except in the columns that the model has checked."""
    for name in (f.name for f in features if f.name not in table.roles.modelled):
        yield from map(Doubt, merged_labels(table.reader, columns.column(table.frame, name)))


type FeatureValues = dict[Feature, Floats]


def read_features(features: Sequence[Feature], frame: pd.DataFrame) -> FeatureValues:
    return {feature: feature.read(frame) for feature in features}
