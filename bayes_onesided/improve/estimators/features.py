"""Turn views into regression features: tables for discrete columns, curves for the others."""

import warnings
from collections.abc import Callable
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

FEATURE_KINDS = ("table", "linear", "spline", "learned")
# The limits on a table's cells and a regression's features bound each draw's time and memory.
MAX_CELLS = 2_000
MAX_FEATURES = 300
# Up to this many strata each get their own curves. More would leave too few rows for each.
_MAX_STRATA_WITH_CURVES = 8
# A proxy's table is kept small, since a bridge pays dearly for needless flexibility.
_MAX_PROXY_CELLS = 64
# These are Harrell's default quantiles for a natural cubic spline with five knots.
_KNOT_QUANTILES = (0.05, 0.275, 0.5, 0.725, 0.95)
# A network or a transformer is fitted to at most this many rows, to bound its time.
_MAX_TRAINING_ROWS = 5_000
# This many wild rows are enough to estimate a coefficient of their own.
_MIN_ROWS_FOR_WILD_INDICATOR = 30

type FeatureMap = Callable[[View], Basis]
type Transform = Callable[[Floats], Floats]


def no_features(view: View) -> Basis:
    return Basis.table(np.zeros(len(view), dtype=np.int64), 1)


@dataclass(frozen=True, eq=False)
class _Features:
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
            blocks.append(self.transform(_continuous_values(view)))
        blocks += [
            _is_wild(view, *column_and_side)[:, None] for column_and_side in self.wild_indicators
        ]
        matrix = np.hstack(blocks)
        require_few_features(matrix.shape[1], view)
        return Basis(strata, size, matrix)


@dataclass(frozen=True)
class FeatureRecipe:
    """The user's `features` choice, with limits that suit the size of the log.

    `max_cells` is the largest table that the log can fill. With more than `max_splines` continuous
    columns, the default is linear.
    """

    features: Any
    max_cells: int
    max_splines: int = 4

    @classmethod
    def of(cls, features: Any, episodes: int, n_actions: int) -> "FeatureRecipe":
        named = features is None or (isinstance(features, str) and features in FEATURE_KINDS)
        if not (named or hasattr(features, "fit_transform")):
            raise ValueError(
                f"features must be one of {columns.listing(list(FEATURE_KINDS))} or a scikit-learn "
                f"transformer; got {features!r}."
            )
        fillable_cells = MAX_CELLS if features == "table" else max(64, episodes // 25) // n_actions
        return cls(features, int(np.clip(fillable_cells, 4, MAX_CELLS)))

    def for_proxy(self, view: View, n_states: int) -> "FeatureRecipe":
        """Return the recipe for a proxy, which stays linear if that can tell the states apart.

        A bridge is an inverse problem, so needless flexibility costs it far more than it would
        cost a regression.
        """
        linear_suffices = _continuous_values(view).shape[1] + 1 >= n_states
        max_cells = min(self.max_cells, _MAX_PROXY_CELLS)
        return FeatureRecipe(self.features, max_cells, 0 if linear_suffices else self.max_splines)

    def forms_strata(self, view: View) -> bool:
        """Tell whether the view's discrete columns form strata."""
        cells = view.cells
        if self.features == "table" and not (view.discrete and cells <= self.max_cells):
            continuous = [variable.name for variable in view.variables if not variable.levels]
            cause = f"{continuous[0]!r} is continuous" if continuous else f"they make {cells:,}"
            raise DataError(
                f"A table of {columns.listing(list(view.names))} needs discrete columns (text, "
                f"categories or at most {MAX_DISCRETE_VALUES} numbers) and at most "
                f"{self.max_cells:,} cells, but {cause}. Group the values into bands, or leave "
                "`features` out."
            )
        max_strata = self.max_cells if view.discrete else _MAX_STRATA_WITH_CURVES
        return self.features != "linear" and cells <= max_strata

    def kind(self, view: View) -> Any:
        """Return the treatment of the view's continuous columns."""
        if self.features is not None:
            return self.features
        return "spline" if _continuous_values(view).shape[1] <= self.max_splines else "linear"

    def describe(self, view: View) -> str:
        if view.discrete:
            return "a table" if self.forms_strata(view) else "additive in the columns' levels"
        return str(self.kind(view))

    def fit(
        self,
        view: View,
        counts: Ints,
        network_targets: Callable[[], Floats],
        rng: np.random.Generator,
    ) -> FeatureMap:
        """Fit a feature map to these rows. A network learns to predict `network_targets()`."""
        crossed, kind = self.forms_strata(view), self.kind(view)
        if view.discrete or not len(view):
            return _Features(crossed)
        values = _continuous_values(view)
        columns_and_sides = product(range(len(view.variables)), (-1, 1))
        wild_indicators = tuple(
            p
            for p in columns_and_sides
            if counts[_is_wild(view, *p)].sum() >= _MIN_ROWS_FOR_WILD_INDICATOR
        )
        if kind == "linear":
            return _Features(crossed, _Standardised(values, counts), wild_indicators)
        if kind == "spline":
            return _Features(crossed, _Splines(values, counts), wild_indicators)
        rows = _training_rows(counts, rng)
        if kind == "learned":
            return _Features(
                crossed, _Network(values[rows], network_targets()[rows], rng), wild_indicators
            )
        return _Features(crossed, _Transformer(kind, values[rows], rng), wild_indicators)


def require_few_features(width: int, view: View) -> None:
    if width > MAX_FEATURES:
        widest = max(view.variables, key=lambda variable: len(variable.levels))
        many = len(widest.levels) > MAX_DISCRETE_VALUES
        culprit = f" Column {widest.name!r} alone has {len(widest.levels)} levels." if many else ""
        raise DataError(
            f"Columns {columns.listing(list(view.names))} make {width:,} features, and the limit "
            f"is {MAX_FEATURES}.{culprit} Use fewer columns or levels, or features='linear'."
        )


class _Standardised:
    """Centres each column and scales it to a standard deviation of 1."""

    def __init__(self, values: Floats, counts: Ints | None = None) -> None:
        self.centre = np.average(values, axis=0, weights=counts)
        sd = np.sqrt(np.average((values - self.centre) ** 2, axis=0, weights=counts))
        self.scale = np.where(np.ptp(values, axis=0) > 0, sd, 1)

    def __call__(self, values: Floats) -> Floats:
        return (values - self.centre) / self.scale


class _Splines:
    """A natural cubic spline in each column, straight beyond the outer knots."""

    def __init__(self, values: Floats, counts: Ints) -> None:
        self.knots = []
        for x in values.T:
            knots = np.unique(
                np.quantile(x, _KNOT_QUANTILES, weights=counts, method="inverted_cdf")
            )
            if len(knots) == 1:
                knots = np.append(knots, knots + (np.ptp(x) or 1))
            self.knots.append(knots)

    def __call__(self, values: Floats) -> Floats:
        pairs = zip(self.knots, values.T, strict=True)
        return np.hstack(
            [spline_basis(x, knots, np.eye(len(knots))[:, 1:]).T for knots, x in pairs]
        )


class _Network:
    """The last, narrow hidden layer of a small network that was trained to predict `targets`."""

    def __init__(self, values: Floats, targets: Floats, rng: np.random.Generator) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor

        self.inputs = _Standardised(values)
        network = MLPRegressor(
            hidden_layer_sizes=(12, 4),
            activation="tanh",
            solver="lbfgs",
            alpha=1.0,
            max_iter=60,
            random_state=rng.integers(2**32),
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # It stops early on purpose.
            network.fit(self.inputs(values), _Standardised(targets)(targets))
        self.layers = list(zip(network.coefs_, network.intercepts_, strict=True))[:-1]
        self.outputs = _Standardised(self._hidden(values))

    def _hidden(self, values: Floats) -> Floats:
        values = self.inputs(values)
        for slopes, intercepts in self.layers:
            values = np.tanh(values @ slopes + intercepts)
        return values

    def __call__(self, values: Floats) -> Floats:
        return self.outputs(self._hidden(values))


class _Transformer:
    """A fitted copy of the user's scikit-learn transformer, which gets standardised columns."""

    def __init__(self, transformer: Any, values: Floats, rng: np.random.Generator) -> None:

        self.inputs = _Standardised(values)
        self.fitted = seeded_copy(transformer, lambda: rng.integers(2**32))
        self.fitted.fit(self.inputs(values))

    def __call__(self, values: Floats) -> Floats:
        features = self.fitted.transform(self.inputs(values))
        return np.asarray(features.toarray() if hasattr(features, "toarray") else features)


def _continuous_values(view: View) -> Floats:
    return view.only([variable.name for variable in view.variables if not variable.levels]).clipped


def _is_wild(view: View, column: int, side: int) -> Bools:
    """Mark the rows whose value in `column` is wild on `side`: −1 for below, and 1 for above."""
    return view.variables[column].fence.side(view.values[:, column]) == side


def _training_rows(counts: Ints, rng: np.random.Generator) -> Ints:
    """Return each row as often as it occurred, or a random subsample if that would be too many."""
    if counts.sum() <= _MAX_TRAINING_ROWS:
        return np.repeat(np.arange(len(counts)), counts)
    return rng.choice(len(counts), _MAX_TRAINING_ROWS, p=counts / counts.sum())
