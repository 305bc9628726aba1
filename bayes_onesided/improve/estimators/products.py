"""Find the curves and the products of columns that an additive regression misses."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.improve.estimators.regression import (
    Basis,
    RegressionTarget,
    WeightedLogit,
    divide,
)

# A product joins the features if its score test passes at this level, by Bonferroni.
_PRODUCT_TEST_LEVEL = 0.01
# These limits bound the search's time, and the width of every regression that follows it.
_MAX_PRODUCTS = 15
_MAX_FACTORS_FOR_TRIPLES = 20
_SHORTLIST = 20

type Product = tuple[int, ...]


class Response(NamedTuple):
    """Something that features should predict: its `values` and `counts` in the listed `rows`."""

    rows: Ints
    values: Floats
    counts: Floats
    binary: bool = False


class WorkingFit(NamedTuple):
    """A linear or logistic regression of a `Response`, as one step of reweighted least squares.

    `basis` holds the response's rows. `residual` is the working residual (y − mean)/`variance`,
    where the variance is 1, or p·(1 − p) for a binary response.
    """

    basis: Basis
    coefficients: Floats
    residual: Floats
    variance: Floats
    counts: Floats

    @classmethod
    def of(cls, basis: Basis, response: Response) -> "WorkingFit":
        basis, y, counts = basis[response.rows], response.values, response.counts
        if not response.binary:
            coefficients = basis.fit(RegressionTarget(counts[None], y[None]))[0]
            residual = np.nan_to_num(y - basis.predict(coefficients))
            # What an exact fit leaves is rounding error, which must not pass for a signal.
            residual *= residual.std() > 1e-7 * y.std()
            return cls(basis, np.nan_to_num(coefficients), residual, np.ones(len(y)), counts)
        classes = (counts * y)[None], (counts * (1 - y))[None]
        coefficients = np.nan_to_num(WeightedLogit(basis, *classes).fit(*classes)[0]).clip(-50, 50)
        probability = expit(basis.predict(coefficients))
        # The floor keeps one surprising row from outweighing all the others.
        variance = np.maximum(probability * (1 - probability), 0.01)
        return cls(basis, coefficients, (y - probability) / variance, variance, counts)

    def partial_out(self, candidates: Floats) -> Floats:
        """Return the residuals of `candidates`, which are (row, candidate), on the basis."""
        residuals, weight = np.empty_like(candidates), self.counts * self.variance
        for rows in self.basis.groups.values():
            x = self.basis.matrix[rows]
            weighted = x.T * weight[rows]
            slopes = np.linalg.lstsq(weighted @ x, weighted @ candidates[rows], rcond=1e-12)[0]
            residuals[rows] = candidates[rows] - x @ slopes
        return residuals * (residuals.std(axis=0) > 1e-5 * np.abs(candidates).mean(axis=0))

    def score_tests(self, candidates: Floats) -> Floats:
        """Return each candidate feature's robust score statistic, |Σ e·x| / √Σ (e·x)².

        e is the response's residual, and x is the candidate's residual on the basis.
        """
        terms = self.partial_out(candidates) * (self.residual * self.variance)[:, None]
        return np.nan_to_num(np.abs(divide(self.counts @ terms, np.sqrt(self.counts @ terms**2))))


def multiply(factors: Floats, products: Sequence[Product]) -> Floats:
    """Return each product of the columns of `factors`, as (row, product)."""
    columns = (factors[:, list(product)].prod(axis=1) for product in products)
    return np.column_stack([np.empty((len(factors), 0)), *columns])


def select_products(
    basis: Basis, factors: Floats, responses: Sequence[Response], *, triples: bool = True
) -> list[Product]:
    """Return the products of two or three `factors` that any response needs beyond `basis`.

    This is forward selection by score tests. `factors` is (row, factor), and is centred. A factor
    may repeat in a product.
    """
    n_factors = factors.shape[1]
    degrees = (2, 3) if triples and n_factors <= _MAX_FACTORS_FOR_TRIPLES else (2,)
    candidates = [
        product
        for degree in degrees
        for product in combinations_with_replacement(range(n_factors), degree)
    ]
    critical = norm.isf(_PRODUCT_TEST_LEVEL / 2 / max(1, len(candidates) * len(responses)))
    chosen: list[Product] = []
    for response in responses if candidates else ():
        response_factors = factors[response.rows]
        while len(chosen) < _MAX_PRODUCTS:
            fit = WorkingFit.of(basis.beside(multiply(factors, chosen)), response)
            rough_z = _rough_scores(
                response_factors, fit.residual * fit.variance, fit.counts, degrees
            )
            shortlist = [candidates[i] for i in np.argsort(-rough_z, kind="stable")[:_SHORTLIST]]
            z = fit.score_tests(multiply(response_factors, shortlist))
            if z.max() < critical or shortlist[z.argmax()] in chosen:
                break
            chosen.append(shortlist[z.argmax()])
    return chosen


def select_modifiers(
    x: Floats, proxies: Sequence[Floats], responses: Sequence[Response], limit: int
) -> list[int]:
    """Return up to `limit` features of `x` that change how any proxy predicts any response.

    This is forward selection by score tests. `x` is (row, feature) and starts with the constant,
    which is always returned. Each proxy is (row,).
    """
    basis, chosen = Basis(np.zeros(len(x), dtype=np.int64), 1, x), [0]
    critical = norm.isf(_PRODUCT_TEST_LEVEL / 2 / x.shape[1])
    while len(chosen) < limit:
        z = np.zeros(x.shape[1])
        for proxy in proxies:
            products = x * proxy[:, None]
            for response in responses:
                fit = WorkingFit.of(basis.beside(products[:, chosen]), response)
                z = np.maximum(z, fit.score_tests(products[response.rows]))
        z[chosen] = 0
        if z.max() < critical:
            break
        chosen.append(int(z.argmax()))
    return chosen


def _rough_scores(factors: Floats, error: Floats, counts: Floats, degrees: Sequence[int]) -> Floats:
    """Return |z| for every product, without partialling out, in `select_products`' order."""
    squares, scores = factors**2, []
    leads = [(0, error)]
    if 3 in degrees:
        leads += [(first, error * factors[:, first]) for first in range(factors.shape[1])]
    for first, lead in leads:
        total = (factors[:, first:].T * (counts * lead)) @ factors[:, first:]
        variance = (squares[:, first:].T * (counts * lead**2)) @ squares[:, first:]
        scores.append(divide(total, np.sqrt(variance))[np.triu_indices(len(total))])
    return np.nan_to_num(np.abs(np.concatenate(scores)))


def rank_curves(basis: Basis, curves: Sequence[Floats], responses: Sequence[Response]) -> Ints:
    """Order blocks of features by the most that each adds to `basis` for any response.

    The measure is the score statistic n·R², from regressing the residual on the block's residuals.
    """
    statistic = np.zeros(len(curves))
    for response in responses:
        fit = WorkingFit.of(basis, response)
        root_weight = np.sqrt(fit.counts * fit.variance)
        y = root_weight * fit.residual
        blocks = fit.partial_out(np.hstack(curves)[response.rows]) * root_weight[:, None]
        ends = np.cumsum([curve.shape[1] for curve in curves])
        for i, x in enumerate(np.split(blocks, ends[:-1], axis=1)):
            explained = y @ x @ np.linalg.lstsq(x.T @ x, x.T @ y, rcond=1e-10)[0]
            statistic[i] = max(statistic[i], fit.counts.sum() * explained / (y @ y or 1))
    return np.argsort(-statistic, kind="stable")
