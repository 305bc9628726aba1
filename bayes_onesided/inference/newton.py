"""Newton's method for a log likelihood with a normal prior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.inference.scales import match_scales
from bayes_onesided.specification.priors import Priors

# Takes a point, and gives the log likelihood, its gradient, and minus its Hessian. The last is
# a function, since a step that is turned down has no use for it.
type Expansion = Callable[[Floats], tuple[float, Floats, Callable[[], Floats]]]

_MOST_STEPS = 60


class Peak(NamedTuple):
    """`curvature` is the likelihood's, and `factor` the Cholesky factor of it plus `precision`."""

    point: Floats
    precision: Floats
    curvature: Floats
    factor: Floats
    found: bool

    def solve(self, pull: Floats) -> Floats:
        """Return how far the peak moves if `pull` is added to the gradient."""
        return cho_solve((self.factor, True), pull, check_finite=False)


@np.errstate(all="ignore")  # A step too far gives NaN, which the line search then turns down.
def climb(expand: Expansion, point: Floats, precision: Floats, close: float = 0.01) -> Peak:
    """Climb until the step left is under `close`, a squared distance in posterior SDs."""
    value, gradient, bend = expand(point)
    for _ in range(_MOST_STEPS):
        curvature, slope = np.nan_to_num(bend(), posinf=0, neginf=0), gradient - precision * point
        peak = Peak(point, precision, curvature, factorise(curvature + np.diag(precision)), False)
        step = peak.solve(slope)
        if step @ slope < close:
            return peak._replace(point=point + step, found=True)
        height = value - precision @ point**2 / 2
        for length in 0.5 ** np.arange(30):
            tried = point + length * step
            value, gradient, bend = expand(tried)
            if value - precision @ tried**2 / 2 >= height - 1e-13 * abs(height):
                break
        else:
            break
        point, slope = tried, gradient - precision * tried
        # If the old curvature says that little is left, a new one would say the same.
        if (step := peak.solve(slope)) @ slope < close and length == 1:
            return peak._replace(point=point + step, found=True)
    return peak


def climb_with_scales(
    expand: Expansion, point: Floats, groups: Ints, scales: Floats, priors: Priors
) -> Peak:
    """Climb while learning the `scales` of penalised `groups`. Group −1 has a fixed prior."""
    for _ in range(8):
        precision = np.append(scales, priors.coefficient_scale)[groups] ** -2.0
        peak, before = climb(expand, point, precision), scales
        pull = peak.curvature @ peak.point + precision * peak.point
        for _ in range(4):
            precision = np.append(scales, priors.coefficient_scale)[groups] ** -2.0
            factor = factorise(peak.curvature + np.diag(precision))
            covariance = cho_solve((factor, True), np.eye(len(point)), check_finite=False)
            point = covariance @ pull
            scales = match_scales(groups, priors.smooth_scale, scales, point, covariance)
        if np.all(np.abs(np.log(scales / before)) < 0.3):
            break
    return peak._replace(point=point, precision=precision, factor=factor)


def factorise(matrix: Floats) -> Floats:
    """Factor a precision matrix. Far from the peak it may need a ridge to be positive."""
    ridge, size = 0.0, np.abs(np.diag(matrix)) + 1e-8
    while True:
        try:
            return cholesky(matrix + np.diag(ridge * size), lower=True, check_finite=False)
        except LinAlgError:
            ridge = max(4 * ridge, 1e-3)
