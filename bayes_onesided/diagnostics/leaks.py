"""The leak that would explain all of γ."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.errors import DataError
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.root import solve_at
from bayes_onesided.specification.spec import Specification


def scored_shadows(spec: Specification) -> dict[Hashable, Floats]:
    """Return the shadows in SDs, but for those of unordered levels, whose leak is no number."""
    shadows = {}
    for name in spec.table.roles.shadow:
        with suppress(DataError):
            shadows[name] = spec.standardised(name, spec.table.frame)
    return shadows


def explaining_leaks(influence: Influence) -> dict[Hashable, float]:
    """Return each scored shadow's direct effect on approval, per SD, if γ were 0."""
    shadows = scored_shadows(influence.spec)
    if not shadows:
        return {}

    # The shadows join the approval model's terms, each with a wide prior.
    tile, count = influence.centre, len(shadows)
    covariates, shadow, approval = tile.likelihood.widths
    likelihood = replace(tile.likelihood, widths=(covariates, shadow, approval + count))
    rows = replace(tile.rows, approval=np.vstack([tile.rows.approval, *shadows.values()]))
    point = replace(
        tile.draws, coef=np.pad(tile.draws.coef, ((0, 0), (0, count))), leak=np.zeros(1)
    )
    precision = np.insert(influence.prior.precision, -1, np.full(count, 0.1))
    root = solve_at(likelihood, rows, point, replace(influence.prior, precision=precision), 0.0)
    return dict(zip(shadows, root.eta.coef[0, -count:].tolist(), strict=True)) if root.found else {}
