"""Scores along which an incumbent's rule on several columns at once is a plain threshold."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import expit

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.improve.estimators.products import (
    Product,
    Response,
    WorkingFit,
    multiply,
    select_products,
)
from bayes_onesided.improve.estimators.regression import Basis

# These limits bound the fit's time.
_MAX_ROWS = 20_000
_MAX_ITERATIONS = 100


class RuleScores(NamedTuple):
    """The two linear predictors of a bivariate logit with partial observability.

        P(action | x) = expit(β₁ᵀφ)·expit(β₂ᵀφ)

    φ holds a constant, the columns and some `products` of them. One factor is free to sharpen into
    the rule's edge, while the other follows the incumbent's habits. `slopes` is (feature, 2).
    """

    products: list[Product]
    slopes: Floats

    @classmethod
    def fit(cls, x: Floats, taken: Bools, counts: Floats) -> "RuleScores":
        """Fit standardised columns `x`, with or without products, whichever has the lower BIC."""
        rows = np.random.default_rng(0).permutation(len(x))[:_MAX_ROWS]
        x, taken, counts = x[rows], taken[rows], counts[rows]
        lines = Basis.table(np.zeros(len(x), dtype=np.int64), 1).beside(x)
        response = Response(np.arange(len(x)), taken.astype(float), counts, binary=True)
        pairs = select_products(lines, x, [response], triples=False)
        candidates = []
        for products in [[], pairs] if pairs else [[]]:
            basis = lines.beside(multiply(x, products))
            best = _maximum_likelihood(basis, response)
            bic = 2 * best.fun + len(best.x) * np.log(counts.sum())
            slopes = best.x.reshape(-1, 2)[1:]
            sd = np.maximum((basis.matrix[:, 1:] @ slopes).std(axis=0), 1e-12)
            candidates.append((bic, cls(products, slopes / sd)))
        return min(candidates, key=lambda candidate: candidate[0])[1]

    def __call__(self, x: Floats) -> Floats:
        """Return the scores, as (row, 2), each with a standard deviation of 1."""
        return np.hstack([x, multiply(x, self.products)]) @ self.slopes


def _maximum_likelihood(basis: Basis, response: Response) -> OptimizeResult:
    """Return the better fit from two starts, since the likelihood has several modes.

    The edge starts along the logistic regression's own slope, or else along the principal Hessian
    direction (Li, 1992), in which that regression's residuals bend down most.
    """
    features, taken, counts = basis.matrix, response.values > 0, response.counts

    def loss(flat: Floats) -> tuple[float, Floats]:
        factors = expit(flat.reshape(-1, 2).T @ features.T)
        p = (factors[0] * factors[1]).clip(1e-12, 1 - 1e-12)
        slope = counts * np.where(taken, -1, p / (1 - p))
        gradient = (slope * (1 - factors)) @ features
        return -counts @ np.log(np.where(taken, p, 1 - p)), gradient.T.ravel()

    fit, x = WorkingFit.of(basis, response), features[:, 1:]
    habit, error = fit.coefficients[0], counts * fit.residual * fit.variance
    bend = np.linalg.eigh((x.T * error) @ x)[1][:, 0]
    results = []
    for direction in (habit[1:], bend * np.sign(error @ (x @ bend) ** 3)):
        edge = np.append(5, 3 * direction / ((x @ direction).std() or 1))
        start, options = np.column_stack([edge, habit]).ravel(), {"maxiter": _MAX_ITERATIONS}
        results.append(
            minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-6, options=options)
        )
    return min(results, key=lambda result: result.fun)
