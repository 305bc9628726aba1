"""The additive terms of a view: strata or indicators for discrete columns, curves for others."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.seeds import seeded_copy
from bayes_onesided.data import columns
from bayes_onesided.data.design.spline import spline_basis
from bayes_onesided.errors import DataError
from bayes_onesided.improve.data.views import MAX_DISCRETE_VALUES, View
from bayes_onesided.improve.estimators.regression import Basis

# The limit on a regression's features bounds each draw's time and memory.
MAX_FEATURES = 300
# These are Harrell's default quantiles for a natural cubic spline with five knots.
KNOT_QUANTILES = (0.05, 0.275, 0.5, 0.725, 0.95)
# A transformer is fitted to at most this many rows, to bound its time.
_MAX_TRAINING_ROWS = 5_000
# This many wild rows are enough to estimate a coefficient of their own.
_MIN_ROWS_FOR_WILD_INDICATOR = 30

type Transform = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class AdditiveTerms:
    """Turns any rows of one view into a `Basis`.

    If `crossed`, the discrete columns form strata; otherwise each level adds an indicator.
    `transform` makes the continuous columns' features. `wild_indicators` lists each pair of column
    and side (−1 or 1) whose wild values get an indicator.
    """

    crossed: bool
    transform: Transform | None = None
    wild_indicators: tuple[tuple[int, int], ...] = ()

    def __call__(self, view: View) -> Basis:
        strata, size = np.zeros(len(view), dtype=np.int64), 1
        blocks: list[Any] = [np.ones((len(view), 1))]
        for variable, values in zip(view.variables, view.values.T, strict=True):
            if (levels := len(variable.levels)) and self.crossed:
                strata, size = strata * levels + values.astype(np.int64), size * levels
            elif levels:
                blocks.append(values[:, None] == np.arange(1, levels))
        if self.transform is not None:
            blocks.append(self.transform(view.continuous.clipped))
        blocks += [
            _is_wild(view, *column_and_side)[:, None] for column_and_side in self.wild_indicators
        ]
        matrix = np.hstack(blocks)
        require_few_features(matrix.shape[1], view)
        return Basis(strata, size, matrix)


def common_wild_values(view: View, counts: Ints) -> tuple[tuple[int, int], ...]:
    """Return each pair of column and side that has enough wild rows for an indicator."""
    return tuple(
        pair
        for pair in product(range(len(view.variables)), (-1, 1))
        if counts[_is_wild(view, *pair)].sum() >= _MIN_ROWS_FOR_WILD_INDICATOR
    )


def require_few_features(width: int, view: View) -> None:
    if width > MAX_FEATURES:
        widest = max(view.variables, key=lambda variable: len(variable.levels))
        many = len(widest.levels) > MAX_DISCRETE_VALUES
        culprit = f" Column {widest.name!r} alone has {len(widest.levels)} levels." if many else ""
        raise DataError(
            f"Columns {columns.listing(list(view.names))} make {width:,} features, and the limit "
            f"is {MAX_FEATURES}.{culprit} Use fewer columns or levels, or features='linear'."
        )


class Standardiser:
    """Centres each column and scales it to a standard deviation of 1."""

    def __init__(self, values: Floats, counts: Floats | Ints | None = None) -> None:
        weights = np.ones(len(values)) if counts is None else counts
        self.centre = weights @ values / weights.sum()
        sd = np.sqrt(weights @ (values - self.centre) ** 2 / weights.sum())
        self.scale = np.where(np.ptp(values, axis=0) > 0, sd, 1)

    def __call__(self, values: Floats) -> Floats:
        return (values - self.centre) / self.scale


class Curves:
    """A natural cubic spline in each of the `curved` columns, and a line in each other one."""

    def __init__(self, values: Floats, counts: Ints, curved: Collection[int]) -> None:
        self.lines, self.knots = Standardiser(values, counts), {}
        for column in curved:
            x = values[:, column]
            knots = np.unique(np.quantile(x, KNOT_QUANTILES, weights=counts, method="inverted_cdf"))
            if len(knots) > 2:
                self.knots[column] = knots

    def bends(self, values: Floats, column: int) -> Floats:
        """Return the spline's features beyond the line: those that are 0 at the outer knots."""
        if (knots := self.knots.get(column)) is None:
            return np.empty((len(values), 0))
        return spline_basis(values[:, column], knots, np.eye(len(knots))[:, 1:-1]).T

    def __call__(self, values: Floats) -> Floats:
        return np.hstack([self.lines(values), *(self.bends(values, i) for i in self.knots)])


class FittedTransformer:
    """A fitted copy of the user's scikit-learn transformer, which gets standardised columns."""

    def __init__(
        self, transformer: Any, values: Floats, counts: Ints, rng: np.random.Generator
    ) -> None:
        values = values[_training_rows(counts, rng)]
        self.inputs = Standardiser(values)
        self.fitted = seeded_copy(transformer, lambda: rng.integers(2**32))
        self.fitted.fit(self.inputs(values))

    def __call__(self, values: Floats) -> Floats:
        features = self.fitted.transform(self.inputs(values))
        return np.asarray(features.toarray() if hasattr(features, "toarray") else features)


def _is_wild(view: View, column: int, side: int) -> Bools:
    """Mark the rows whose value in `column` is wild on `side`: −1 for below, and 1 for above."""
    return view.variables[column].fence.side(view.values[:, column]) == side


def _training_rows(counts: Ints, rng: np.random.Generator) -> Ints:
    """Return each row as often as it occurred, or a random subsample if that would be too many."""
    if counts.sum() <= _MAX_TRAINING_ROWS:
        return np.repeat(np.arange(len(counts)), counts)
    return rng.choice(len(counts), _MAX_TRAINING_ROWS, p=counts / counts.sum())
