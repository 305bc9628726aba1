"""Views to regression features: tables for discrete columns, curves for continuous ones."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.seeds import seeded
from bayes_onesided.data import columns
from bayes_onesided.data.design.spline import spline_basis
from bayes_onesided.errors import DataError
from bayes_onesided.improve.data.views import FEW_VALUES, View
from bayes_onesided.improve.estimators.regression import Basis

KINDS = ("table", "linear", "spline", "learned")
MOST_CELLS = 2_000
MOST_FEATURES = 300
_MOST_CURVES = 8  # strata that may each have a curve of their own
_MOST_PROXY_CELLS = 64
_KNOTS = (0.05, 0.275, 0.5, 0.725, 0.95)
_TRAINING_ROWS = 5_000
_COMMON_CODE = 30  # wild rows, from which they get an indicator of their own

type FeatureMap = Callable[[View], Basis]
type Transform = Callable[[Floats], Floats]


def no_features(view: View) -> Basis:
    return Basis.table(np.zeros(len(view), dtype=np.int64), 1)


@dataclass(frozen=True, eq=False)
class _Features:
    """Turns any rows of one view into a `Basis`."""

    crossed: bool  # whether discrete columns form strata, or add an indicator for each level
    transform: Transform | None = None  # of the continuous columns
    marked: tuple[tuple[int, int], ...] = ()  # each column and side whose wild values are marked

    def __call__(self, view: View) -> Basis:
        strata, size = np.zeros(len(view), dtype=np.int64), 1
        parts: list[Any] = [np.ones((len(view), 1))]
        for variable, values in zip(view.variables, view.values.T, strict=True):
            if (levels := len(variable.levels)) and self.crossed:
                strata, size = strata * levels + values.astype(np.int64), size * levels
            elif levels:
                parts.append(values[:, None] == np.arange(1, levels))
        if self.transform is not None:
            parts.append(self.transform(_continuous(view)))
        parts += [_wild(view, *place)[:, None] for place in self.marked]
        matrix = np.hstack(parts)
        require_few_features(matrix.shape[1], view)
        return Basis(strata, size, matrix)


@dataclass(frozen=True)
class Recipe:
    """The user's `features` choice, and how large a table the log can fill."""

    features: Any
    most_cells: int
    most_splines: int = 4  # continuous columns, beyond which the default is linear

    @classmethod
    def of(cls, features: Any, episodes: int, n_actions: int) -> "Recipe":
        named = features is None or (isinstance(features, str) and features in KINDS)
        if not (named or hasattr(features, "fit_transform")):
            raise ValueError(
                f"features must be one of {columns.listing(list(KINDS))} or a scikit-learn "
                f"transformer; got {features!r}."
            )
        fillable = MOST_CELLS if features == "table" else max(64, episodes // 25) // n_actions
        return cls(features, int(np.clip(fillable, 4, MOST_CELLS)))

    def for_proxy(self, view: View, n_states: int) -> "Recipe":
        """Return the recipe for a proxy, which stays linear if that can tell the states apart.

        A bridge is an inverse problem, so needless flexibility costs it far more than it would
        cost a regression.
        """
        enough = _continuous(view).shape[1] + 1 >= n_states
        most_cells = min(self.most_cells, _MOST_PROXY_CELLS)
        return Recipe(self.features, most_cells, 0 if enough else self.most_splines)

    def crosses(self, view: View) -> bool:
        """Tell whether the view's discrete columns form strata."""
        cells = view.cells
        if self.features == "table" and not (view.discrete and cells <= self.most_cells):
            continuous = [variable.name for variable in view.variables if not variable.levels]
            cause = f"{continuous[0]!r} is continuous" if continuous else f"they make {cells:,}"
            raise DataError(
                f"A table of {columns.listing(list(view.names))} needs discrete columns (text, "
                f"categories or at most {FEW_VALUES} numbers) and at most {self.most_cells:,} "
                f"cells, but {cause}. Group the values into bands, or leave `features` out."
            )
        most = self.most_cells if view.discrete else _MOST_CURVES
        return self.features != "linear" and cells <= most

    def kind(self, view: View) -> Any:
        """Return the treatment of the view's continuous columns."""
        if self.features is not None:
            return self.features
        return "spline" if _continuous(view).shape[1] <= self.most_splines else "linear"

    def describe(self, view: View) -> str:
        if view.discrete:
            return "a table" if self.crosses(view) else "additive in the columns' levels"
        return str(self.kind(view))

    def fit(
        self, view: View, counts: Ints, lesson: Callable[[], Floats], rng: np.random.Generator
    ) -> FeatureMap:
        """Fit the map to these rows. `lesson` gives what a network should learn to predict."""
        crossed, kind = self.crosses(view), self.kind(view)
        if view.discrete or not len(view):
            return _Features(crossed)
        values = _continuous(view)
        places = product(range(len(view.variables)), (-1, 1))
        marked = tuple(p for p in places if counts[_wild(view, *p)].sum() >= _COMMON_CODE)
        if kind == "linear":
            return _Features(crossed, _Standardised(values, counts), marked)
        if kind == "spline":
            return _Features(crossed, _Splines(values, counts), marked)
        rows = _training_rows(counts, rng)
        if kind == "learned":
            return _Features(crossed, _Network(values[rows], lesson()[rows], rng), marked)
        return _Features(crossed, _Transformer(kind, values[rows], rng), marked)


def require_few_features(width: int, view: View) -> None:
    if width > MOST_FEATURES:
        widest = max(view.variables, key=lambda variable: len(variable.levels))
        many = len(widest.levels) > FEW_VALUES
        culprit = f" Column {widest.name!r} alone has {len(widest.levels)} levels." if many else ""
        raise DataError(
            f"Columns {columns.listing(list(view.names))} make {width:,} features, and the limit "
            f"is {MOST_FEATURES}.{culprit} Use fewer columns or levels, or features='linear'."
        )


class _Standardised:
    def __init__(self, values: Floats, counts: Ints | None = None) -> None:
        self.centre = np.average(values, axis=0, weights=counts)
        spread = np.sqrt(np.average((values - self.centre) ** 2, axis=0, weights=counts))
        self.scale = np.where(np.ptp(values, axis=0) > 0, spread, 1)

    def __call__(self, values: Floats) -> Floats:
        return (values - self.centre) / self.scale


class _Splines:
    """A natural cubic spline in each column, straight beyond the outer knots."""

    def __init__(self, values: Floats, counts: Ints) -> None:
        self.knots = []
        for x in values.T:
            knots = np.unique(np.quantile(x, _KNOTS, weights=counts, method="inverted_cdf"))
            if len(knots) == 1:
                knots = np.append(knots, knots + (np.ptp(x) or 1))
            self.knots.append(knots)

    def __call__(self, values: Floats) -> Floats:
        pairs = zip(self.knots, values.T, strict=True)
        return np.hstack(
            [spline_basis(x, knots, np.eye(len(knots))[:, 1:]).T for knots, x in pairs]
        )


class _Network:
    """The last, narrow layer of a small network that was trained to predict `lesson`."""

    def __init__(self, values: Floats, lesson: Floats, rng: np.random.Generator) -> None:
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
            warnings.simplefilter("ignore", ConvergenceWarning)  # Stopping early is meant.
            network.fit(self.inputs(values), _Standardised(lesson)(lesson))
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
        self.fitted = seeded(transformer, lambda: rng.integers(2**32))
        self.fitted.fit(self.inputs(values))

    def __call__(self, values: Floats) -> Floats:
        features = self.fitted.transform(self.inputs(values))
        return np.asarray(features.toarray() if hasattr(features, "toarray") else features)


def _continuous(view: View) -> Floats:
    return view.only([variable.name for variable in view.variables if not variable.levels]).held


def _wild(view: View, column: int, side: int) -> Bools:
    return view.variables[column].fence.side(view.values[:, column]) == side


def _training_rows(counts: Ints, rng: np.random.Generator) -> Ints:
    if counts.sum() <= _TRAINING_ROWS:
        return np.repeat(np.arange(len(counts)), counts)
    return rng.choice(len(counts), _TRAINING_ROWS, p=counts / counts.sum())
