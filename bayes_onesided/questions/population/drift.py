"""How far new applicants are from the fitted ones, column by column."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.checks import Doubt, percent
from bayes_onesided.data import columns
from bayes_onesided.data.design.encoders import Categorical
from bayes_onesided.data.table import Table
from bayes_onesided.specification.spec import Specification

_BANDS = 10
_NOTABLE_OUTSIDE_SHARE = 0.01  # of the new rows


class _ColumnPair(NamedTuple):
    """A column in the book and among the new rows: amounts if it is `numeric`, else codes."""

    name: Hashable
    numeric: bool
    old: Floats
    new: Floats

    @property
    def outside(self) -> Bools:
        if not self.numeric:
            return ~np.isin(self.new, self.old)
        return (self.new < np.nanmin(self.old)) | (self.new > np.nanmax(self.old))

    @property
    def far(self) -> bool:
        """Whether some row lies further out than the fitted range is wide."""
        low, high = np.nanmin(self.old), np.nanmax(self.old)
        return self.numeric and bool(
            np.any(np.abs(self.new - (low + high) / 2) > 1.5 * (high - low))
        )


def drift_table(spec: Specification, new: Table) -> pd.DataFrame:
    """Return a row for each of the model's columns that the new applicants have."""
    book, rows = spec.table, {}
    for pair in _column_pairs(spec, new.frame):
        (before, sd), (after, _) = (
            _moments(values, table.weight) if pair.numeric else (np.nan, np.nan)
            for values, table in ((pair.old, book), (pair.new, new))
        )
        rows[pair.name] = {
            "book_mean": before,
            "population_mean": after,
            "shift": (after - before) / sd if sd > 0 else np.nan,
            "psi": _stability_index(*_band_codes(pair, book.weight), book.weight, new.weight),
            "outside": np.average(pair.outside, weights=new.weight),
        }
    names = ["book_mean", "population_mean", "shift", "psi", "outside"]
    index = pd.Index(list(rows), name="column", tupleize_cols=False)
    return pd.DataFrame(list(rows.values()), index, names)


def drift_within(spec: Specification, before: Bools, after: Bools) -> pd.DataFrame:
    """Compare two parts of the book in each of the model's columns, as `score_drift` does."""
    pairs = _column_pairs(spec, spec.table.frame)
    parts = (pair._replace(old=pair.old[before], new=pair.new[after]) for pair in pairs)
    return _means_and_index(parts, spec.table.weight[before], spec.table.weight[after])


def score_drift(
    scores: Mapping[str, tuple[Floats, Floats]], old_weight: Floats, new_weight: Floats
) -> pd.DataFrame:
    """Return each score's mean `before` and `after`, and its population stability index, `psi`."""
    pairs = (_ColumnPair(name, True, *values) for name, values in scores.items())
    return _means_and_index(pairs, old_weight, new_weight)


def _means_and_index(
    pairs: Iterable[_ColumnPair], old_weight: Floats, new_weight: Floats
) -> pd.DataFrame:
    rows = {}
    for pair in pairs:
        if np.isnan(pair.old).all():  # It has no bands but known and missing.
            pair = _ColumnPair(pair.name, False, np.isnan(pair.old) * 1.0, np.isnan(pair.new) * 1.0)
        means = [
            _moments(values, weight)[0] if pair.numeric else np.nan
            for values, weight in ((pair.old, old_weight), (pair.new, new_weight))
        ]
        index = _stability_index(*_band_codes(pair, old_weight), old_weight, new_weight)
        rows[pair.name] = [*means, index]
    names = pd.Index(list(rows), tupleize_cols=False)
    return pd.DataFrame(list(rows.values()), names, ["before", "after", "psi"], dtype=float)


def out_of_range(spec: Specification, frame: pd.DataFrame) -> Iterator[Doubt]:
    """Doubt rows beyond the fitted range, unless a sample like the book would have as many."""
    by_chance = 2 * len(frame) / len(spec.table)
    many = max(_NOTABLE_OUTSIDE_SHARE * len(frame), 5 * by_chance, min(3, len(frame) - 1))
    flagged = [p for p in _column_pairs(spec, frame) if p.far or p.outside.sum() > many]
    if flagged:
        outside = np.any([pair.outside for pair in flagged], axis=0)
        yield Doubt(
            f"The new applicants lie outside the fitted range of "
            f"{columns.listing([pair.name for pair in flagged])} in {columns.row_count(outside)} "
            f"({percent(outside.mean())}), first row {columns.first_row(frame.index, outside)}. "
            "The book has nobody like them, so their outcomes are extrapolated. Check that the "
            "units and labels are those of the book."
        )


def _column_pairs(spec: Specification, frame: pd.DataFrame) -> Iterator[_ColumnPair]:
    book, reader = spec.table.frame, spec.table.reader
    numeric = {e.factor.column: not isinstance(e, Categorical) for e in spec.encoders}
    for name in spec.table.roles.modelled:
        if name not in numeric or name not in frame.columns:
            continue
        if numeric[name]:
            old, new = (
                reader.numbers(reader.without_special_codes(f[name])) for f in (book, frame)
            )
        else:
            known: dict[str | None, int] = {}
            old, new = (
                np.array([known.setdefault(key, len(known)) for key in [*labels, None]])[codes]
                for codes, labels in (reader.factorize(f[name]) for f in (book, frame))
            )
        yield _ColumnPair(name, numeric[name], old, new)


def _moments(values: Floats, weight: Floats) -> tuple[float, float]:
    """Return the weighted mean and standard deviation of the values that are not missing."""
    if not (known := ~np.isnan(values)).any():
        return np.nan, np.nan
    mean = np.average(values[known], weights=weight[known])
    return mean, np.sqrt(np.average((values[known] - mean) ** 2, weights=weight[known]))


def _band_codes(pair: _ColumnPair, weight: Floats) -> tuple[Ints, Ints]:
    """Number the book's deciles, or its categories. Missing values are a band of their own.

    So is a value that a tenth of the book shares, and each value of a column that has few.
    """
    if not pair.numeric:
        return pair.old.astype(int), pair.new.astype(int)
    known = ~np.isnan(pair.old)
    values, position = np.unique(pair.old[known], return_inverse=True)
    counts, tenths = np.bincount(position, weight[known]), np.arange(1, _BANDS) / _BANDS
    edges = np.quantile(values, tenths, weights=counts, method="inverted_cdf")
    masses = values[(counts >= counts.sum() / _BANDS) | (len(values) <= _BANDS)]
    edges = np.union1d(edges, np.r_[masses, np.nextafter(masses, -np.inf)])
    old, new = (np.where(np.isnan(v), len(edges) + 1, np.searchsorted(edges, v)) for v in pair[2:])
    return old, new


def _stability_index(old: Ints, new: Ints, old_weight: Floats, new_weight: Floats) -> float:
    """Return the population stability index, Σ (q − p)·log(q/p), over the bands.

    p and q are the bands' shares of the book and of the new rows, whose band numbers are `old` and
    `new`. A band that is empty in one table counts as half a row.
    """
    bands = max(old.max(), new.max()) + 1
    counts = np.stack([np.bincount(old, old_weight, bands), np.bincount(new, new_weight, bands)])
    counts = counts[:, counts.any(axis=0)]
    counts[counts == 0] = 0.5
    before, after = counts / counts.sum(axis=1, keepdims=True)
    return float((after - before) @ np.log(after / before))
