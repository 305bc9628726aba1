"""A log likelihood with its gradient and Hessian, summed over blocks of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayes_onesided._util.arrays import (
    Floats,
    Stack,
    blocks,
    gram,
    group_sums,
    hessian_dtype,
    sum_of_tuples,
)
from bayes_onesided._util.parallel import parallel_map
from bayes_onesided.families.jets import Jet
from bayes_onesided.regression.newton import Mode, newton_with_scales
from bayes_onesided.specification.likelihood import Rows
from bayes_onesided.specification.parameters import CoefficientPrior

_MAX_SQUARED_DISTANCE = 1e4  # a squared distance in posterior SDs
_PILOT_ROWS = 20_000  # The search on a long table starts from the mode on this many of its rows.

# Takes coefficients and rows. It gives each row's term, and the matrices behind the jet's inputs.
type RowLogLikelihood = Callable[[Floats, Rows], tuple[Jet, Stack]]


@dataclass(frozen=True, eq=False)
class LogLikelihood:
    """A regression's log likelihood, as a function of its coefficients."""

    terms: RowLogLikelihood
    rows: Rows

    def expand(self, coef: Floats) -> tuple[float, Floats, Callable[[], Floats]]:
        dtype = hessian_dtype(len(self.rows))
        tasks = [(self.terms, coef, self.rows[b], dtype) for b in task_blocks(len(self.rows))]
        value, gradient, information = sum_of_tuples(parallel_map(_accumulate, tasks))
        return value, gradient, lambda: information

    def mode(self, prior: CoefficientPrior) -> Mode:
        """Return the posterior mode, with the scales of its penalised terms learned."""
        pilot = None
        if (stride := len(self.rows) // _PILOT_ROWS) > 3:
            pilot = replace(self, rows=self.rows[::stride]).mode(prior)
        return newton_with_scales(self.expand, prior, pilot)

    def is_true_mode(self, mode: Mode) -> bool:
        """Tell whether a search ended at a mode, and not where the likelihood has no bound."""
        value, gradient, _ = self.expand(mode.point)
        posterior_gradient = gradient - mode.prior_precision * (mode.point - mode.prior_mean)
        return bool(
            mode.converged
            and np.isfinite(value)
            and posterior_gradient @ mode.solve(posterior_gradient) < _MAX_SQUARED_DISTANCE
        )

    @np.errstate(all="ignore")
    def sandwich(self, mode: Mode, clustered: bool) -> Floats:
        """Return the sandwich covariance H⁻¹(V + P)H⁻¹, for sampling weights or clusters.

        H is the posterior's precision, P the prior's, and V the variance of the gradient. G
        clusters cannot fill a matrix of k terms, so their estimate of V has the weight G/(G + k).
        The rest goes to that of single rows, scaled by the clusters' mean design effect.
        """
        count, variance, sums = int(self.rows.resampling_unit.max()) + 1, np.zeros(()), np.zeros(())
        for rows in (self.rows[block] for block in task_blocks(len(self.rows))):
            terms, matrices = self.terms(mode.point, rows)
            gradients = np.vstack([m * terms.first.get(i, 0.0) for i, m in enumerate(matrices)])
            variance = variance + gradients @ gradients.T
            if clustered:
                sums = sums + group_sums([gradients], np.ones(1), rows.resampling_unit, count)
        if clustered and (informed := np.diag(variance) > 0).any():
            by_unit, cluster_share = (
                sums.T @ sums * count / (count - 1),
                count / (count + len(variance)),
            )
            inflation = np.mean(np.diag(by_unit)[informed] / np.diag(variance)[informed])
            variance = cluster_share * by_unit + (1 - cluster_share) * inflation * variance
        return mode.covariance @ (variance + np.diag(mode.prior_precision)) @ mode.covariance


def task_blocks(count: int) -> Iterator[slice]:
    """Cut rows into tasks. Even a modest table is cut in two, so that two cores can share it."""
    return blocks(count, min(8192, count if count < 4000 else -(-count // 2)))


@np.errstate(all="ignore")  # A step too far gives NaN, which the line search then turns down.
def _accumulate(
    row_log_likelihood: RowLogLikelihood, coef: Floats, rows: Rows, dtype: type
) -> tuple[float, Floats, Floats]:
    """Return the sum of the rows' log likelihoods, its gradient, and minus its Hessian.

    The jet's input i is the product of `matrices[i]` and the next coefficients in turn. `dtype` is
    that in which the Hessian is computed.
    """
    terms, matrices = row_log_likelihood(coef, rows)
    ends = np.cumsum([0, *map(len, matrices)])
    spans = list(map(slice, ends[:-1], ends[1:]))
    gradient, information = np.zeros(ends[-1]), np.zeros((ends[-1], ends[-1]))
    for i, first in terms.first.items():
        gradient[spans[i]] = matrices[i].dot(first)
    for (i, j), second in terms.second.items():
        if i == j and np.all(second <= 0):  # Then half of the products will do.
            curvature = np.broadcast_to(-second, len(rows))
            information[spans[i], spans[i]] = gram([matrices[i]], curvature, dtype)
            continue
        narrow, wide = sorted((i, j), key=lambda k: len(matrices[k]))
        scaled = np.multiply(matrices[narrow], -second, dtype=dtype, casting="same_kind")
        block = scaled @ matrices[wide].T.astype(dtype, copy=False)
        information[spans[narrow], spans[wide]] = block
        information[spans[wide], spans[narrow]] = block.T
    return float(terms.value.sum()), gradient, information
