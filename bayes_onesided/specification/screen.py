"""Tests of which terms to use: a wide table's linear terms and splines, and boosted predictions.

Each candidate is compared with an additive fit. A term that matters to either approval or the
outcome is used in both regressions, since dropping it from one would leave confounding there. This
is the idea of double selection (Belloni, Chernozhukov and Hansen, 2014).
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.data.design import Factor, learn_design
from bayes_onesided.data.design.encoders import Encoder, Numeric
from bayes_onesided.data.table import Table
from bayes_onesided.specification.targets import (
    Target,
    approval_target,
    fit_additive,
    shadow_targets,
    subsample_rows,
)

# A table with more numeric covariates than this is wide, and is screened.
MAX_UNSCREENED_COVARIATES = 30
# At most this many covariates of a wide table keep their splines.
MAX_SCREENED_SPLINES = 10
# The screen uses a subsample within both of these limits, to bound its time and memory.
_MAX_SCREEN_ROWS = 50_000
_MAX_SCREEN_CELLS = 20_000_000
# The expected number of false picks among all the columns, for one target (Bonferroni).
_FAMILYWISE_ERROR = 0.05
# The test of a spline reads only this many of its functions, the smoothest.
_TESTED_SPLINE_FUNCTIONS = 3
# The prior SD of each coefficient but the intercept in the screen's ridge regressions.
_SCREEN_PRIOR_SD = 0.5
# Boosting must lower the held-out loss by this many standard errors.
_MIN_GAIN_Z = 2.0


def screen(table: Table, encoders: Mapping[Factor, Encoder]) -> dict[Factor, Encoder]:
    """Screen a wide table's numeric covariates, and return the encoders that change.

    Only the few columns that are most clearly nonlinear keep their splines. Columns with neither a
    clear linear effect nor a clear curve are shrunk together. In a narrow table nothing changes.
    """
    factors = [Factor(name, "default") for name in table.roles.covariates]
    numeric = {f: e for f in factors if isinstance(e := encoders[f], Numeric)}
    if len(numeric) <= MAX_UNSCREENED_COVARIATES:
        return {}
    linear: dict[Factor, Encoder] = {
        **encoders,
        **{f: e.without_spline() for f, e in numeric.items()},
    }
    widths = [sum(len(piece.labels) for piece in linear[f].pieces(True)) for f in factors]
    rows = subsample_rows(
        np.arange(len(table)), min(_MAX_SCREEN_ROWS, _MAX_SCREEN_CELLS // sum(widths))
    )
    frame, terms = table.frame.iloc[rows], tuple((f,) for f in factors)
    matrix = learn_design(
        frame, table.reader, list(terms), intercept=True, formula=terms, encoders=linear
    )[1]
    factor_of_column = np.repeat(np.arange(len(factors)), widths)
    equations = [approval_target(table), _outcome_target(table)]
    other_targets = list(shadow_targets(table, encoders.values()))
    if table.funnel.automatic.any():  # The jump is measured along the columns that the rule read.
        other_targets.append(Target("rule", table.approved.astype(float), table.weight, False))

    significant, residuals, sd = (
        set[Factor](),
        [],
        np.r_[10.0, np.full(len(factor_of_column), _SCREEN_PRIOR_SD)],
    )
    for i, target in enumerate(equations + other_targets):
        if target.varies(rows):
            coef, error, residual = ridge_effects(matrix, sd, target, rows)
            z = (coef / error)[1:]
            significant |= {
                factors[j]
                for j in factor_of_column[np.abs(z) > -ndtri(_FAMILYWISE_ERROR / 2 / len(z))]
            }
            residuals += [residual] * (i < len(equations))
    p_values = {
        f: _spline_p_value(e.encode(frame, table.reader, True), residuals)
        for f, e in numeric.items()
        if e.knots
    }
    nonlinear = [f for f, p in p_values.items() if p < _FAMILYWISE_ERROR / len(p_values)]
    with_spline = sorted(nonlinear, key=p_values.__getitem__)[:MAX_SCREENED_SPLINES]
    return {
        f: replace(e.without_spline(), shrunk=f not in significant and f not in nonlinear)
        for f, e in numeric.items()
        if f not in with_spline
    }


def _outcome_target(table: Table) -> Target:
    """Return the seen outcomes as a target: 0 or 1 for two levels, and otherwise standardised."""
    seen, binary = table.funnel.seen, len(table.levels) == 2
    values = table.targets[0] if binary else table.target_coefficients[1:] @ table.targets
    if not binary:
        values = (values - values[seen].mean()) / (values[seen].std() or 1.0)
    return Target("outcome", values, table.weight * seen, binary)


def ridge_effects(matrix: Floats, sd: Floats, target: Target, rows: Ints) -> tuple[Floats, ...]:
    """Fit a ridge regression with these prior SDs, and return it with its standard errors.

    `matrix` is (term, row) and holds only the `rows`. Return the coefficients, their standard
    errors from the inverse Hessian, and a (2, row) array of weighted residuals and working weights.
    """
    target = target.with_effective_weights(rows)
    weight = target.weight[rows]
    observed = weight > 0
    coef, hessian = fit_additive(matrix[:, observed], sd, target, rows[observed])
    mean = target.mean(coef @ matrix)
    residual, variance = target.values[rows] - mean, np.diag(np.linalg.inv(hessian))
    if target.binary:
        working_weight = weight * mean * (1 - mean)
    else:
        working_weight, degrees_of_freedom = weight, np.sum(1 - variance / sd**2)
        variance = variance * max(
            float(weight @ residual**2 / max(weight.sum() - degrees_of_freedom, 1.0)), 1e-6
        )
    return coef, np.sqrt(variance), np.stack([weight * residual, working_weight])


def boosting_lowers_loss(
    folds: Iterable[tuple[Ints, Floats]], target: Target, cluster: Ints
) -> bool:
    """Tell whether boosting clearly lowers the held-out loss of the additive fit.

    Each fold gives its held-out rows, and the additive and boosted predictions as (2, row). The
    model will hold both, so it is their average that is compared with the additive fit. The gains
    are summed by cluster. The test stops at the first fold after which their total is not positive.
    """
    gains = np.empty(0)
    for held_out, predictions in folds:
        gain = target.loss(predictions[0], held_out) - target.loss(
            predictions.mean(axis=0), held_out
        )
        gains = np.r_[gains, np.bincount(pd.factorize(cluster[held_out])[0], gain)]
        if gains.sum() <= 0:
            return False
    return bool(gains.sum() > _MIN_GAIN_Z * gains.std() * np.sqrt(len(gains)))


def _spline_p_value(encoded: list[Floats], residuals: list[Floats]) -> float:
    """Return the smallest p-value, over the regressions, of a test that a column needs its spline.

    It is Rao's Lagrange multiplier test with a sandwich variance. Let gᵢ be row i's residual times
    the smoothest spline functions, after the column's linear terms are projected out of them. Then

        (Σ gᵢ)ᵀ (Σ gᵢgᵢᵀ)⁻¹ (Σ gᵢ)

    is χ². `encoded` is from `Numeric.encode`, and each of `residuals` is from `ridge_effects`.
    """
    linear, spline = (
        np.vstack([np.ones(encoded[0].shape[1]), encoded[0]]),
        encoded[1][:_TESTED_SPLINE_FUNCTIONS],
    )
    p_value = 1.0
    for residual, working_weight in residuals:
        weighted = linear * working_weight
        orthogonal = spline - spline @ weighted.T @ np.linalg.pinv(linear @ weighted.T) @ linear
        gradients = orthogonal * residual
        total = gradients.sum(axis=1)
        statistic = total @ np.linalg.pinv(gradients @ gradients.T) @ total
        p_value = min(p_value, float(chdtrc(len(spline), max(statistic, 0))))
    return p_value
