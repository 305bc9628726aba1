"""Newton's method for a log likelihood with a normal prior."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky

from bayes_onesided._util.arrays import Floats
from bayes_onesided.regression.scales import match_scales
from bayes_onesided.specification.parameters import Prior

# Takes a point, and gives the log likelihood, its gradient, and minus its Hessian. The last is
# a function, since a step that is turned down has no use for it.
type Expansion = Callable[[Floats], tuple[float, Floats, Callable[[], Floats]]]

_MOST_STEPS = 60


class Peak(NamedTuple):
    """`curvature` is the likelihood's, and `factor` the Cholesky factor of it plus `precision`.

    `precision` and `mean` are the prior's.
    """

    point: Floats
    precision: Floats
    curvature: Floats
    factor: Floats
    found: bool
    mean: Floats

    def solve(self, pull: Floats) -> Floats:
        """Return how far the peak moves if `pull` is added to the gradient."""
        return cho_solve((self.factor, True), pull, check_finite=False)

    @property
    def covariance(self) -> Floats:
        return self.solve(np.eye(len(self.point)))


@np.errstate(all="ignore")  # A step too far gives NaN, which the line search then turns down.
def climb(
    expand: Expansion, point: Floats, precision: Floats, close: float = 0.01, mean: Any = 0.0
) -> Peak:
    """Climb until the step left is under `close`, a squared distance in posterior SDs."""
    (value, gradient, bend), mean = expand(point), np.broadcast_to(mean, len(point))
    for _ in range(_MOST_STEPS):
        curvature = np.nan_to_num(bend(), posinf=0, neginf=0)
        factor = factorise(curvature + np.diag(precision))
        peak = Peak(point, precision, curvature, factor, False, mean)
        slope = gradient - precision * (point - mean)
        step = peak.solve(slope)
        if step @ slope < close:
            return peak._replace(point=point + step, found=True)
        height = value - precision @ (point - mean) ** 2 / 2
        for length in 0.5 ** np.arange(30):
            tried = point + length * step
            value, gradient, bend = expand(tried)
            if value - precision @ (tried - mean) ** 2 / 2 >= height - 1e-13 * abs(height):
                break
        else:
            break
        point, slope = tried, gradient - precision * (tried - mean)
        # If the old curvature says that little is left, a new one would say the same.
        if (step := peak.solve(slope)) @ slope < close and length == 1:
            return peak._replace(point=point + step, found=True)
    return peak


def climb_with_scales(expand: Expansion, prior: Prior, start: Peak | None = None) -> Peak:
    """Climb while learning the scales of the penalised terms, from the prior or from a `start`."""
    point, scales = (prior.mean, prior.scales()) if start is None else _resumed(prior, start)
    for _ in range(8):
        peak, before = climb(expand, point, prior.precision(scales), mean=prior.mean), scales
        pull = peak.curvature @ peak.point + peak.precision * peak.point
        for _ in range(4):
            precision = prior.precision(scales)
            factor = factorise(peak.curvature + np.diag(precision))
            covariance = cho_solve((factor, True), np.eye(len(point)), check_finite=False)
            point = covariance @ pull
            scales = match_scales(prior.groups, prior.smooth_scale, scales, point, covariance)
        if np.all(np.abs(np.log(scales / before)) < 0.3):
            break
    return peak._replace(point=point, precision=precision, factor=factor)


def _resumed(prior: Prior, peak: Peak) -> tuple[Floats, Floats]:
    return peak.point, prior.scales(peak.precision)


def factorise(matrix: Floats) -> Floats:
    """Factor a precision matrix. Far from the peak it may need a ridge to be positive."""
    ridge, size = 0.0, np.abs(np.diag(matrix)) + 1e-8
    while True:
        try:
            return cholesky(matrix + np.diag(ridge * size), lower=True, check_finite=False)
        except LinAlgError:
            ridge = max(4 * ridge, 1e-3)
