"""The approval model at one γ: weights under which the approved resemble the rejected."""

from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats, Stack, combine, gram, summed
from bayes_onesided.inference.newton import Peak, climb
from bayes_onesided.influence import formulas


def balance(
    basis: Stack,
    offset: Floats,
    approved: Floats,
    rejected: Floats,
    start: Floats,
    precision: Floats,
    close: float = 0.01,
) -> Peak:
    """Solve Σ (approved·o − rejected)·B = P·b, where logit φ = b·B + `offset`.

    `approved` and `rejected` are the rows' weights, `share` included. The equations are the
    gradient of a concave function, so they have one solution. The peak's curvature is J − P.
    """
    wanted = summed(basis, rejected)

    def expand(coef: Floats) -> tuple[float, Floats, Any]:
        weighted = approved * formulas.odds(combine(coef, basis) + offset)
        gradient = summed(basis, weighted) - wanted
        return float(-weighted.sum() - wanted @ coef), gradient, lambda: gram(basis, weighted)

    return climb(expand, start, np.asarray(precision), close)
