"""The leak that would explain all of γ."""

from collections.abc import Hashable
from contextlib import suppress

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evidence.balance import solve_balance
from bayes_onesided.specification.spec import Specification


def standardised_shadows(spec: Specification) -> dict[Hashable, Floats]:
    """Return each shadow in SDs. Those with unordered levels have no one δ and are left out."""
    shadows = {}
    for name in spec.table.roles.shadow:
        with suppress(DataError):
            shadows[name] = spec.standardised(name, spec.table.frame)
    return shadows


def explaining_leaks(influence: InfluenceFunctions) -> dict[Hashable, float]:
    """Return each standardised shadow's direct effect δ on approval, per SD, if γ were 0.

    The result is empty if the balance equations could not be solved.
    """
    shadows = standardised_shadows(influence.spec)
    if not shadows:
        return {}

    # The shadows join the approval model's terms, each with a wide prior.
    model, count = influence.model, len(shadows)
    rows, width = model.rows, len(model.rows.approval)
    weight = rows.weight * expit(rows.approval_logit)
    mode = solve_balance(
        [rows.approval, np.array(list(shadows.values()))],
        np.zeros(len(rows)),
        weight * rows.approval_weight,
        weight * rows.judged_reject,
        np.append(model.approval.point[:width], np.zeros(count)),
        np.append(model.approval.prior_precision[:width], np.full(count, 0.1)),
    )
    return dict(zip(shadows, mode.point[width:].tolist(), strict=True)) if mode.converged else {}
