"""Choose a view's features: additive terms, then the products and trees that the log calls for."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError
from bayes_onesided.improve.data.log import Log
from bayes_onesided.improve.data.views import MAX_DISCRETE_VALUES, View
from bayes_onesided.improve.estimators.learned import BoostedColumns
from bayes_onesided.improve.estimators.products import (
    Product,
    Response,
    multiply,
    rank_curves,
    select_products,
)
from bayes_onesided.improve.estimators.regression import Basis
from bayes_onesided.improve.estimators.responses import SearchRows
from bayes_onesided.improve.estimators.terms import (
    KNOT_QUANTILES,
    MAX_FEATURES,
    AdditiveTerms,
    Curves,
    FittedTransformer,
    Standardiser,
    Transform,
    common_wild_values,
)

FEATURE_KINDS = ("table", "linear", "spline", "learned")
# The limit on a table's cells bounds each draw's time and memory.
MAX_CELLS = 2_000
# Up to this many strata each get their own curves. More would leave too few rows for each.
_MAX_STRATA_WITH_CURVES = 8
# A proxy's table is kept small, since a bridge pays dearly for needless flexibility.
_MAX_PROXY_CELLS = 64
# This many columns always get curves. Further ones do while each coefficient keeps enough rows.
_MIN_CURVES = 4
_ROWS_PER_COEFFICIENT = 25


class _Interactions(NamedTuple):
    """What the additive terms miss, found from all steps together.

    `terms` are the additive terms of those pooled rows, and `factors` standardises their columns.
    """

    terms: AdditiveTerms
    factors: Standardiser
    products: list[Product]
    learned: BoostedColumns | None

    def __call__(self, view: View, t: int, fold: Ints | None) -> Floats:
        factors = self.factors(view.numeric())
        products = multiply(factors, self.products)
        if self.learned is None:
            return products
        raw = np.column_stack([factors, np.full(len(view), t)])
        return np.hstack([products, self.learned(self.terms(view).beside(products), raw, fold)])


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Turns any rows of one view, at step `t`, into a `Basis`."""

    terms: AdditiveTerms
    interactions: _Interactions | None = None
    t: int = 0

    @property
    def cross_fitted(self) -> bool:
        return self.interactions is not None and self.interactions.learned is not None

    def rough(self) -> "FeatureMap | None":
        """Return the map with its trees grown on far fewer rows, or None if it has none such."""
        if self.interactions is None or (learned := self.interactions.learned) is None:
            return None
        if not learned.rough_trees:
            return None
        rough = replace(learned, trees=learned.rough_trees, rough_trees=[])
        return replace(self, interactions=self.interactions._replace(learned=rough))

    def __call__(self, view: View, fold: Ints | None = None) -> Basis:
        """Return the features. Rows that they were fitted to must come with their `fold`."""
        basis = self.terms(view)
        if self.interactions is None:
            return basis
        return basis.beside(self.interactions(view, self.t, fold))


type StepFeatures = Mapping[int, FeatureMap]

NO_FEATURES = FeatureMap(AdditiveTerms(crossed=False))


@dataclass(frozen=True)
class FeatureRecipe:
    """The user's `features` choice, with limits that suit the size of the log.

    `max_cells` is the largest table that the log can fill. `products` and `trees` say whether to
    search for what the additive terms miss, and `curves` whether continuous columns may bend.
    """

    features: Any
    max_cells: int
    curves: bool
    products: bool
    trees: bool

    @classmethod
    def of(cls, features: Any, episodes: int, n_actions: int) -> "FeatureRecipe":
        named = features is None or (isinstance(features, str) and features in FEATURE_KINDS)
        if not (named or hasattr(features, "fit_transform")):
            raise ValueError(
                f"features must be one of {columns.listing(list(FEATURE_KINDS))} or a scikit-learn "
                f"transformer; got {features!r}."
            )
        fillable_cells = MAX_CELLS if features == "table" else max(64, episodes // 25) // n_actions
        max_cells = int(np.clip(fillable_cells, 4, MAX_CELLS))
        search = features in (None, "learned")
        return cls(features, max_cells, features != "linear", products=search, trees=search)

    def for_judge(self) -> "FeatureRecipe":
        """Return a recipe that searches for what the user's choice of features would miss."""
        features = None if self.features in ("linear", "spline") else self.features
        return replace(self, features=features, curves=True, products=True, trees=True)

    def narrow(self, view: View) -> "FeatureRecipe":
        """Return a recipe of few additive terms, such as each side of the density ratio needs."""
        few = len(view.continuous.variables) <= _MIN_CURVES
        return replace(self, curves=self.curves and few, products=False, trees=False)

    def for_proxy(self, view: View, n_states: int) -> "FeatureRecipe":
        """Return the recipe for a proxy, which stays linear if that can tell the states apart.

        A bridge is an inverse problem, so needless flexibility costs it far more than it would
        cost a regression.
        """
        linear_suffices = len(view.continuous.variables) + 1 >= n_states
        return FeatureRecipe(
            self.features,
            min(self.max_cells, _MAX_PROXY_CELLS),
            curves=self.features == "spline" or (self.curves and not linear_suffices),
            products=False,
            trees=self.features == "learned",
        )

    def forms_strata(self, view: View) -> bool:
        """Tell whether the view's discrete columns form strata."""
        cells = view.cells
        if self.features == "table" and not (view.discrete and cells <= self.max_cells):
            continuous = view.continuous.names
            cause = f"{continuous[0]!r} is continuous" if continuous else f"they make {cells:,}"
            raise DataError(
                f"A table of {columns.listing(list(view.names))} needs discrete columns (text, "
                f"categories or at most {MAX_DISCRETE_VALUES} numbers) and at most "
                f"{self.max_cells:,} cells, but {cause}. Group the values into bands, or leave "
                "`features` out."
            )
        max_strata = self.max_cells if view.discrete else _MAX_STRATA_WITH_CURVES
        return self.features != "linear" and cells <= max_strata

    def is_table(self, view: View) -> bool:
        return view.discrete and self.forms_strata(view)

    def describe(self, view: View) -> str:
        if self.is_table(view):
            return "a table"
        kinds = "products and trees" if self.features == "learned" else "products"
        search = f", with {kinds} where the log shows them" * self.products
        if view.discrete:
            return f"additive in the columns' levels{search}"
        return f"splines{search}" if self.products else str(self.features)

    def fit(
        self,
        log: Log,
        views: Mapping[int, View],
        responses: Callable[[SearchRows], list[Response]],
        rng: np.random.Generator,
    ) -> StepFeatures:
        """Return a feature map for each step in `views`.

        Each step has additive terms of its own. Which columns bend, and what else is needed to
        predict the `responses`, is learned from all steps together.
        """
        example = next(iter(views.values()))
        n_continuous = len(example.continuous.variables)
        curved: Collection[int] = range(n_continuous * self.curves)
        interactions = None
        if (self.products or self.trees) and not self.is_table(example):
            rows = SearchRows.of(log, views)
            view, wanted = rows.view(views), responses(rows)
            if (n_curves := self._affordable_curves(example, log)) < len(curved):
                curved = self._most_curved(view, rows.counts, wanted, rng)[:n_curves].tolist()
            terms = self._terms(view, rows.counts, curved, rng)
            interactions = self._interactions(terms, view, rows, wanted)
        return {
            t: FeatureMap(
                self._terms(view, log.counts[log.steps[t].episode], curved, rng), interactions, t
            )
            for t, view in views.items()
        }

    def _terms(
        self, view: View, counts: Ints, curved: Collection[int], rng: np.random.Generator
    ) -> AdditiveTerms:
        if view.discrete:
            return AdditiveTerms(self.forms_strata(view))
        values = view.continuous.clipped
        transform: Transform = (
            FittedTransformer(self.features, values, counts, rng)
            if hasattr(self.features, "fit_transform")
            else Curves(values, counts, curved)
        )
        return AdditiveTerms(self.forms_strata(view), transform, common_wild_values(view, counts))

    def _affordable_curves(self, view: View, log: Log) -> int:
        """Return how many columns can have a spline, given each action's rows in a stratum."""
        crossed = self.forms_strata(view)
        rows = log.counts.sum() / log.n_actions / (view.cells if crossed else 1)
        lines = 1 + (view.continuous if crossed else view)[np.arange(0)].numeric().shape[1]
        bends = len(KNOT_QUANTILES) - 2
        affordable = (min(rows / _ROWS_PER_COEFFICIENT, MAX_FEATURES / 2) - lines) // bends
        return int(np.clip(affordable, _MIN_CURVES, None).clip(0, (MAX_FEATURES - lines) // bends))

    def _most_curved(
        self, view: View, counts: Ints, responses: list[Response], rng: np.random.Generator
    ) -> Ints:
        """Return the continuous columns, starting with those that most need a curve."""
        values = view.continuous.clipped
        curves = Curves(values, counts, range(values.shape[1]))
        bends = [curves.bends(values, column) for column in range(values.shape[1])]
        return rank_curves(self._terms(view, counts, (), rng)(view), bends, responses)

    def _interactions(
        self,
        terms: AdditiveTerms,
        view: View,
        rows: SearchRows,
        responses: list[Response],
    ) -> _Interactions | None:
        standardise = Standardiser(view.numeric(), rows.counts)
        basis, factors = terms(view), standardise(view.numeric())
        products = select_products(basis, factors, responses) if self.products else []
        learned = BoostedColumns.fit(
            basis.beside(multiply(factors, products)),
            np.column_stack([factors, rows.t]),
            rows.fold,
            responses,
        )
        return _Interactions(terms, standardise, products, learned) if products or learned else None
