"""Correcting the fast path's draws, by elliptical slice sampling (Murray, Adams and MacKay, 2010).

    log posterior(β) = log N(β; mode, H⁻¹) + Σ remainder(β)

A row's remainder is its log likelihood less the quadratic expansion at the mode. It is negligible
except on a few rows, such as those of a rare level in which no loan went bad. So the sum is taken
over a sample that favours them, and its cost does not grow with the table. Each draw starts a chain
of its own. The sampler's prior is that normal, widened by leaving out the information of rows that
are far from quadratic, since the true tail is heavier there. Its likelihood is all the rest.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from bayes_onesided._util.arrays import Floats, blocks
from bayes_onesided._util.parallel import thread_map
from bayes_onesided.regression.log_likelihood import LogLikelihood
from bayes_onesided.regression.newton import Mode, ridged_cholesky
from bayes_onesided.specification.likelihood import Rows

_SAMPLE_ROWS = 1500
_PROBES = 32  # draws from which each row's remainder is sized
_SWEEPS = 40
_MAX_SHRINKS = 40
_CHAINS_PER_TASK = 128
_FINITE_STEP = 0.01

# Takes coefficients as (draw, term) and rows, and gives the log likelihood as (draw, row).
type Pointwise = Callable[[Floats, Rows], Floats]


def corrected(
    log_likelihood: LogLikelihood,
    pointwise: Pointwise,
    mode: Mode,
    coef: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Move normal draws of one regression's coefficients, as (draw, term), to its posterior.

    Return them with the log posterior that each was taken to have, less that at the mode.
    """
    every_row, centre = log_likelihood.rows, mode.point
    size, relative_size = _sizes(every_row, pointwise, centre, coef[:_PROBES] - centre)
    rows = _sample(every_row, size, rng)
    curved_rows = replace(every_row, weight=every_row.weight * relative_size**2)
    # The mode's own Hessian dates from before Newton's last step, which matters in a flat tail.
    _, gradient, information = log_likelihood.expand(centre)
    sample_value, sample_gradient, sample_information = replace(log_likelihood, rows=rows).expand(
        centre
    )
    precision = information() + np.diag(mode.prior_precision)
    widened = ridged_cholesky(
        precision - replace(log_likelihood, rows=curved_rows).expand(centre)[2]()
    )
    linear = gradient - sample_gradient - mode.prior_precision * (centre - mode.prior_mean)
    quadratic = precision - sample_information()

    @np.errstate(all="ignore")
    def log_posterior(step: Floats) -> Floats:
        exact = pointwise(centre + step, rows).sum(axis=1) - sample_value
        total = exact + step @ linear - (step @ quadratic * step).sum(axis=1) / 2
        return np.where(np.isfinite(total), total, -np.inf)

    def over_normal(step: Floats) -> Floats:
        return log_posterior(step) + ((step @ widened) ** 2).sum(axis=1) / 2

    def run(chains: slice, rng: np.random.Generator) -> tuple[Floats, Floats]:
        step = coef[chains] - centre
        current = over_normal(step)
        for _ in range(_SWEEPS):
            normal = solve_triangular(widened.T, rng.standard_normal(step.shape).T).T
            _slice_step(over_normal, step, current, normal, rng)
        return centre + step, log_posterior(step)

    tasks = list(blocks(len(coef), _CHAINS_PER_TASK))
    moved, log_densities = zip(
        *thread_map(run, zip(tasks, rng.spawn(len(tasks)), strict=True)), strict=True
    )
    return np.concatenate(moved), np.concatenate(log_densities)


@np.errstate(all="ignore")
def _sizes(
    rows: Rows, pointwise: Pointwise, centre: Floats, steps: Floats
) -> tuple[Floats, Floats]:
    """Return the mean size of each row's remainder, and its ratio to the second-order term."""
    sizes = []
    for block in blocks(len(rows)):
        part = rows[block]
        at_mode = pointwise(centre[None], part)
        up, down, far = (
            pointwise(centre + length * steps, part) - at_mode
            for length in (_FINITE_STEP, -_FINITE_STEP, 1.0)
        )
        first, second = (up - down) / (2 * _FINITE_STEP), (up + down) / (2 * _FINITE_STEP**2)
        terms = np.nan_to_num(np.abs([far - first - second, second]), nan=1.0)
        sizes.append(terms.clip(0, 1).mean(axis=1))
    remainder, second_order = np.hstack(sizes)
    return remainder, np.minimum(remainder / (second_order + 1e-12), 1)


def _sample(rows: Rows, size: Floats, rng: np.random.Generator) -> Rows:
    """Sample rows in proportion to the `size` of their remainder, with Horvitz–Thompson weights."""
    chance = np.zeros(len(size))
    for _ in range(10):  # Rows that are certain to be taken leave their excess to the others.
        certain = chance >= 1
        scale = max(_SAMPLE_ROWS - int(certain.sum()), 1) / (size[~certain].sum() + 1e-300)
        chance = np.where(certain, 1.0, np.minimum(scale * size, 1))
    taken = np.flatnonzero(rng.random(len(size)) < chance)
    return replace(rows[taken], weight=rows.weight[taken] / chance[taken])


def _slice_step(
    log_likelihood: Callable[[Floats], Floats],
    point: Floats,
    current: Floats,
    normal: Floats,
    rng: np.random.Generator,
) -> None:
    """Move each chain's `point` along its ellipse, and update its `current` log likelihood.

    The proposal is point·cos θ + normal·sin θ. If it is turned down, θ shrinks towards 0.
    """
    level = current - rng.exponential(size=len(point))
    angle = rng.uniform(0, 2 * np.pi, len(point))
    low, high, waiting = angle - 2 * np.pi, angle.copy(), np.arange(len(point))
    for _ in range(_MAX_SHRINKS):
        turn = angle[waiting, None]
        proposal = point[waiting] * np.cos(turn) + normal[waiting] * np.sin(turn)
        value = log_likelihood(proposal)
        taken = value > level[waiting]
        point[waiting[taken]], current[waiting[taken]] = proposal[taken], value[taken]
        if not len(waiting := waiting[~taken]):
            return
        low, high = np.where(angle < 0, angle, low), np.where(angle < 0, high, angle)
        angle = rng.uniform(low, high)
