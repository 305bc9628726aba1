"""Which terms earn a place: a wide table's lines and splines, a step, and boosted guesses.

Each is set against an additive fit. A term keeps in both equations whatever it earns in either,
since to drop one that clearly drives one of them would leave confounding in the other.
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
    at_most,
    fit_additive,
    shadow_targets,
)

WIDE_ABOVE = 30  # numeric covariates
MOST_SPLINES = 10
_MOST_ROWS, _MOST_CELLS = 50_000, 20_000_000
_FALSE_PICKS = 0.05  # expected among all the columns, for one target
_SHAPES = 3  # the smoothest functions of a spline, which its test reads
_PRIOR_SD = 0.5
_STANDARD_ERRORS = 2.0  # by which a guess must lower the loss


def screen(table: Table, encoders: Mapping[Factor, Encoder]) -> dict[Factor, Encoder]:
    """Return the covariates' default encoders that change. In a narrow table none does."""
    factors = [Factor(name, "default") for name in table.roles.covariates]
    numeric = {f: e for f in factors if isinstance(e := encoders[f], Numeric)}
    if len(numeric) <= WIDE_ABOVE:
        return {}
    straight: dict[Factor, Encoder] = {**encoders, **{f: e.straight() for f, e in numeric.items()}}
    widths = [sum(len(piece.labels) for piece in straight[f].pieces(True)) for f in factors]
    rows = at_most(np.arange(len(table)), min(_MOST_ROWS, _MOST_CELLS // sum(widths)))
    frame, terms = table.frame.iloc[rows], tuple((f,) for f in factors)
    matrix = learn_design(
        frame, table.reader, list(terms), intercept=True, formula=terms, encoders=straight
    )[1]
    owner = np.repeat(np.arange(len(factors)), widths)
    equations = [approval_target(table), _outcome_target(table)]
    others = list(shadow_targets(table, encoders.values()))
    if table.course.automatic.any():  # The jump is measured along the columns that the rule read.
        others.append(Target("rule", table.approved.astype(float), table.weight, False))

    clear, residuals, sd = set[Factor](), [], np.r_[10.0, np.full(len(owner), _PRIOR_SD)]
    for i, target in enumerate(equations + others):
        if target.varies(rows):
            coef, error, residual = effects(matrix, sd, target, rows)
            z = (coef / error)[1:]
            clear |= {factors[j] for j in owner[np.abs(z) > -ndtri(_FALSE_PICKS / 2 / len(z))]}
            residuals += [residual] * (i < len(equations))
    p_values = {
        f: _bend(e.encode(frame, table.reader, True), residuals)
        for f, e in numeric.items()
        if e.knots
    }
    earned = [f for f, p in p_values.items() if p < _FALSE_PICKS / len(p_values)]
    curved = sorted(earned, key=p_values.__getitem__)[:MOST_SPLINES]
    return {
        f: replace(e.straight(), shrunk=f not in clear and f not in earned)
        for f, e in numeric.items()
        if f not in curved
    }


def _outcome_target(table: Table) -> Target:
    seen, binary = table.course.seen, len(table.levels) == 2
    values = table.targets[0] if binary else table.outcome_terms[1:] @ table.targets
    if not binary:
        values = (values - values[seen].mean()) / (values[seen].std() or 1.0)
    return Target("outcome", values, table.weight * seen, binary)


def effects(matrix: Floats, sd: Floats, target: Target, rows: Ints) -> tuple[Floats, ...]:
    """Fit a ridge regression with these prior SDs. `matrix` holds only the `rows`.

    Return the coefficients, their errors, and each row's residual beside its working weight.
    """
    target = target.discounted(rows)
    weight = target.weight[rows]
    known = weight > 0
    coef, curvature = fit_additive(matrix[:, known], sd, target, rows[known])
    mean = target.mean(coef @ matrix)
    residual, variance = target.values[rows] - mean, np.diag(np.linalg.inv(curvature))
    if target.binary:
        working = weight * mean * (1 - mean)
    else:
        working, spent = weight, np.sum(1 - variance / sd**2)
        variance = variance * max(
            float(weight @ residual**2 / max(weight.sum() - spent, 1.0)), 1e-6
        )
    return coef, np.sqrt(variance), np.stack([weight * residual, working])


def lowers_the_loss(folds: Iterable[tuple[Ints, Floats]], target: Target, unit: Ints) -> bool:
    """Tell whether a guess adds to the additive fit, stopping once it has fallen behind.

    Each fold gives its held-out rows, and the additive and the boosted guess for them. The model
    will hold both, so it is their average that is set against the additive fit.
    """
    gains = np.empty(0)
    for held, both in folds:
        gain = target.loss(both[0], held) - target.loss(both.mean(axis=0), held)
        gains = np.r_[gains, np.bincount(pd.factorize(unit[held])[0], gain)]
        if gains.sum() <= 0:
            return False
    return bool(gains.sum() > _STANDARD_ERRORS * gains.std() * np.sqrt(len(gains)))


def _bend(encoded: list[Floats], residuals: list[Floats]) -> float:
    """Return the least p-value of a score test of a column's spline, beside its line."""
    lines, shapes = np.vstack([np.ones(encoded[0].shape[1]), encoded[0]]), encoded[1][:_SHAPES]
    least = 1.0
    for residual, working in residuals:
        weighted = lines * working
        beyond = shapes - shapes @ weighted.T @ np.linalg.pinv(lines @ weighted.T) @ lines
        slopes = beyond * residual
        total = slopes.sum(axis=1)
        statistic = total @ np.linalg.pinv(slopes @ slopes.T) @ total
        least = min(least, float(chdtrc(len(shapes), max(statistic, 0))))
    return least
