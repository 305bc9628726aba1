"""Newton's method for a log likelihood with a normal prior."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky

from bayes_onesided._util.arrays import Floats, sum_of_tuples
from bayes_onesided._util.parallel import thread_map
from bayes_onesided.regression.scales import match_scales
from bayes_onesided.specification.parameters import CoefficientPrior

# Takes a point, and gives the log likelihood, its gradient, and minus its Hessian. The last is
# a function, since a step that is turned down has no use for it.
type Expansion = Callable[[Floats], tuple[float, Floats, Callable[[], Floats]]]

_MAX_STEPS = 60


class Mode(NamedTuple):
    """A posterior mode at `point`, under a normal prior with a diagonal precision.

    `information` is minus the Hessian of the log likelihood, as (term, term). `cholesky` is the
    lower Cholesky factor of the information plus the prior's precision.
    """

    point: Floats
    prior_precision: Floats
    information: Floats
    cholesky: Floats
    converged: bool
    prior_mean: Floats

    def solve(self, gradient: Floats) -> Floats:
        """Return how far the mode moves, to first order, if this is added to the gradient."""
        return cho_solve((self.cholesky, True), gradient, check_finite=False)

    @property
    def covariance(self) -> Floats:
        return self.solve(np.eye(len(self.point)))


@np.errstate(all="ignore")  # A step too far gives NaN, which the line search then turns down.
def newton(
    expand: Expansion,
    point: Floats,
    prior_precision: Floats,
    tolerance: float = 0.01,
    prior_mean: Any = 0.0,
) -> Mode:
    """Find the posterior mode by Newton's method, with a backtracking line search.

        step = (information + P)⁻¹·(gradient − P·(point − prior_mean))

    P is the prior's precision, as (term,). The search stops when the step's squared length, in
    posterior SDs, is under the `tolerance`. That last step is still taken.
    """
    (value, gradient, information_at), prior_mean = (
        expand(point),
        np.broadcast_to(prior_mean, len(point)),
    )
    for _ in range(_MAX_STEPS):
        information = np.nan_to_num(information_at(), posinf=0, neginf=0)
        factor = ridged_cholesky(information + np.diag(prior_precision))
        mode = Mode(point, prior_precision, information, factor, False, prior_mean)
        posterior_gradient = gradient - prior_precision * (point - prior_mean)
        step = mode.solve(posterior_gradient)
        if step @ posterior_gradient < tolerance:
            return mode._replace(point=point + step, converged=True)
        log_posterior = value - prior_precision @ (point - prior_mean) ** 2 / 2
        for length in 0.5 ** np.arange(30):
            candidate = point + length * step
            value, gradient, information_at = expand(candidate)
            if value - prior_precision @ (
                candidate - prior_mean
            ) ** 2 / 2 >= log_posterior - 1e-13 * abs(log_posterior):
                break
        else:
            break
        point, posterior_gradient = candidate, gradient - prior_precision * (candidate - prior_mean)
        # If the old information says that little is left, a new one would say the same.
        if (
            step := mode.solve(posterior_gradient)
        ) @ posterior_gradient < tolerance and length == 1:
            return mode._replace(point=point + step, converged=True)
    return mode


def added_up(parts: Sequence[Expansion]) -> Expansion:
    """Return the expansion of a sum of log likelihoods, such as those of blocks of rows."""

    @np.errstate(all="ignore")
    def called(function: Callable[..., Any], *arguments: Floats) -> Any:
        return function(*arguments)

    def expand(point: Floats) -> tuple[float, Floats, Callable[[], Floats]]:
        expanded = list(thread_map(called, [(part, point) for part in parts]))
        value, gradient = sum_of_tuples(terms[:2] for terms in expanded)
        informations = [terms[2:] for terms in expanded]
        return value, gradient, lambda: reduce(np.add, thread_map(called, informations))

    return parts[0] if len(parts) == 1 else expand


def newton_with_scales(
    expand: Expansion, prior: CoefficientPrior, start: Mode | None = None
) -> Mode:
    """Find the mode while learning the prior scales of the penalised terms, by empirical Bayes.

    It alternates between Newton's method at fixed scales, and `match_scales` under a quadratic
    approximation of the likelihood, until no scale moves by more than about 30%.
    """
    point, scales = (prior.mean, prior.scales()) if start is None else _resumed(prior, start)
    for _ in range(8):
        mode, previous = (
            newton(expand, point, prior.precision(scales), prior_mean=prior.mean),
            scales,
        )
        natural_mean = mode.information @ mode.point + mode.prior_precision * mode.point
        for _ in range(4):
            precision = prior.precision(scales)
            factor = ridged_cholesky(mode.information + np.diag(precision))
            covariance = cho_solve((factor, True), np.eye(len(point)), check_finite=False)
            point = covariance @ natural_mean
            scales = match_scales(prior.groups, prior.smooth_scale, scales, point, covariance)
        if np.all(np.abs(np.log(scales / previous)) < 0.3):
            break
    return mode._replace(point=point, prior_precision=precision, cholesky=factor)


def _resumed(prior: CoefficientPrior, mode: Mode) -> tuple[Floats, Floats]:
    return mode.point, prior.scales(mode.prior_precision)


def approximate_posterior(
    prior_mean: Any, prior_sd: Any, information: Any, gradient: Any
) -> tuple[Any, Any]:
    """Return a coefficient's posterior mean and SD, if its log likelihood is quadratic.

        variance = 1 / (prior_sd⁻² + information),    mean = prior_mean + variance·gradient

    The gradient is taken at the prior mean. The arguments may be arrays or PyTensor variables.
    """
    sd = prior_sd / (1 + information * prior_sd**2) ** 0.5
    return prior_mean + sd * (sd * gradient), sd


def ridged_cholesky(matrix: Floats) -> Floats:
    """Return the Cholesky factor, after adding the least ridge that makes the matrix positive."""
    ridge, size = 0.0, np.abs(np.diag(matrix)) + 1e-8
    while True:
        try:
            return cholesky(matrix + np.diag(ridge * size), lower=True, check_finite=False)
        except LinAlgError:
            ridge = max(4 * ridge, 1e-3)
