"""Solving the balance and the trend for each draw of the posterior."""

from collections.abc import Hashable
from functools import reduce
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr

from bayes_onesided._util.arrays import (
    LONG_BLOCK,
    Floats,
    Ints,
    Stack,
    group_sums,
    linear_predictor,
)
from bayes_onesided._util.parallel import parallel_map
from bayes_onesided.estimation.draws import (
    CoefficientDraws,
    GroupDraws,
)
from bayes_onesided.evidence.balance import ApprovalForm, Balanced
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.inference.bootstrap import Bootstrap, unit_sums
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.pseudo_outcomes import BookTraits
from bayes_onesided.nuisance.regressions import FittedRows, Regressions, varying_spans
from bayes_onesided.regression.links import LOGIT
from bayes_onesided.regression.newton import Mode, newton

_LINEAR_RANGE = 0.15  # Within this many default prior SDs of γ, everything is linear in it.
_MAX_PIVOTS = 11
_LOOSE_PRIOR_SD = 10.0  # the prior SD of a coefficient that has to follow a cut-off


class Solved(NamedTuple):
    """A mode, and each unit's part of the gradient there, as (unit, term)."""

    mode: Mode
    unit_gradients: Floats


def booking_draws(
    model: Regressions, bootstrap: Bootstrap, rng: np.random.Generator
) -> CoefficientDraws | None:
    """Return draws of the model of who takes up an offer, if some did not."""
    rows = model.rows
    return model.booking and _chance_draws(
        model.booking, rows, rows.booked, rows.offered, bootstrap, rng
    )


def approval_draws(
    model: Regressions, bootstrap: Bootstrap, rng: np.random.Generator
) -> CoefficientDraws:
    """Return draws of the whole process's chance of approval, its automatic decisions included."""
    rows, everyone = model.rows, np.ones(len(model.rows))
    expand = LOGIT.expansion(rows.outcome_terms, rows.approved, rows.weight)
    precision = np.full(len(model.mean_precision), _LOOSE_PRIOR_SD**-2)
    mode = newton(expand, np.zeros(len(precision)), precision)
    return _chance_draws(mode, rows, rows.approved, everyone, bootstrap, rng)


def _chance_draws(
    mode: Mode,
    rows: FittedRows,
    event: Floats,
    among: Floats,
    bootstrap: Bootstrap,
    rng: np.random.Generator,
) -> CoefficientDraws:
    gradient = (
        rows.weight
        * among
        * LOGIT.gradient(linear_predictor(mode.point, rows.outcome_terms), event)
    )
    noise = rng.standard_normal((len(bootstrap.weights), len(mode.point)))
    steps = bootstrap.one_step(
        mode, unit_sums(rows.outcome_terms, gradient, rows.resampling_unit), noise
    )
    return CoefficientDraws(np.broadcast_to(mode.point, steps.shape), steps)


def draw_nuisance(posterior: Posterior, evidence: Evidence, form: ApprovalForm) -> GroupDraws:
    """Return every draw's nuisance coefficients, for one group.

    The balance and the trend's coefficients depend on γ. They are solved for at the γ of a few
    draws, the pivots, and then

        coefficients = interpolated solution at the draw's γ + one-step change under its weights W

    The step is that of the nearest pivot, and includes a fresh draw of the prior's mean. The
    outcome's law has the posterior's own draws. `form` says which terms are balanced.
    """
    model, bootstrap, book = (
        evidence.model,
        posterior.bootstrap,
        BookTraits.of(posterior.regressions.rows),
    )
    selection, rng = posterior.draws.selection[:, evidence.group], posterior.rng("steps")
    booking = booking_draws(posterior.regressions, bootstrap, rng)
    rng = rng.spawn(evidence.group + 1)[-1]
    pivots = _pivots(selection, evidence.default_sd)
    grid, middle = selection[pivots], len(pivots) // 2
    # Solve outwards from the middle, each from the last. A pivot gives [balance, *trends].
    # One walk along a long table fills the cores by itself, and two would double the memory.
    middle *= len(model.rows) <= 2 * LONG_BLOCK
    sides = [
        (model, book, form, side, evidence.starts(side[0]), len(selection) > 1)
        for side in (grid[:middle][::-1], grid[middle:])
        if len(side)
    ]
    *below, above = parallel_map(_solve_along, sides)
    solved = [*(below[0][::-1] if below else []), *above]
    nearest = np.abs(selection[:, None] - grid).argmin(axis=1)
    drawn = []
    for along_grid in zip(*solved, strict=True):
        points = np.array([mode.point for mode, _ in along_grid])
        centre = PchipInterpolator(grid, points)(selection) if len(grid) > 1 else points[nearest]
        steps = rng.standard_normal(centre.shape)
        for i, (mode, unit_gradients) in enumerate(along_grid):
            members = np.flatnonzero(nearest == i)
            steps[members] = bootstrap.one_step(mode, unit_gradients, steps[members], members)
        drawn.append(CoefficientDraws(centre, steps))
    balance, trends = drawn[0], [d._replace(design=model.trend.fitted_terms) for d in drawn[1:]]
    coef = posterior.draws.coef
    law = CoefficientDraws(np.broadcast_to(mean := coef.mean(axis=0), coef.shape), coef - mean)
    if posterior.run.user_terms:  # They shift the trend as they shifted the law.
        shift = [mean[s] - model.outcome.point[s] for s in varying_spans(model.likelihood)]
        for i, (trend, mean_model) in enumerate(
            zip(trends, model.trend_means.models, strict=False)
        ):
            step = mean_model.input_derivatives @ shift
            step = np.pad(step, (0, trend.centre.shape[1] - len(step)))
            trends[i] = trend._replace(centre=trend.centre + step)
    follow_up = [
        CoefficientDraws(0 * deviation, deviation, design)
        for deviation, design in model.follow_up.predictors(posterior.follow_up_draws)
    ]
    return GroupDraws(
        likelihood=model.likelihood,
        book=book,
        rows=model.rows,
        weights=bootstrap.weights,
        selection=selection,
        converged=np.array([all(mode.converged for mode, _ in at_pivot) for at_pivot in solved])[
            nearest
        ],
        booking=booking,
        form=form,
        approval=balance,
        law=[
            CoefficientDraws(law.centre[:, s], law.deviation[:, s])
            for s in model.likelihood.predictor_spans
        ],
        trend=trends,
        follow_up=follow_up,
        trend_means=model.trend_means,
        pivots=pivots,
    )


def _pivots(selection: Floats, default_sd: float) -> Ints:
    """Choose the draws at whose γ to solve: more of them the wider γ ranges, and at least two."""
    values, first = np.unique(selection, return_index=True)
    width = np.ptp(np.quantile(values, [0.01, 0.99])) / default_sd
    if width < _LINEAR_RANGE:
        levels = np.array([0.16, 0.84])
    else:
        count = min(3 + int(2 * width), _MAX_PIVOTS - 2)
        levels = np.r_[0, ndtr(np.linspace(-1.8, 1.8, count)), 1]
    return first[np.unique(np.round(levels * (len(values) - 1)).astype(int))]


@np.errstate(all="ignore")
def _solve_along(
    model: Regressions,
    book: BookTraits,
    form: ApprovalForm,
    grid: Floats,
    solutions: dict[Hashable, Floats],
    resampled: bool,
) -> list[list[Solved]]:
    """Return, at each γ, the balance and then each target's trend.

    Unless the rows will be `resampled`, the units' gradients are of no use, and are left at 0.
    """
    rows, solutions_along = model.rows, []
    parts = model.trend.weighted_terms(rows, rows.response_weight) if book.needs_trend else []
    unit, units = rows.resampling_unit, int(rows.resampling_unit.max()) + 1

    def by_unit(terms: Stack, gradient: Floats, at: slice | Ints = slice(None)) -> Floats:
        if not resampled:
            return np.zeros((units, sum(map(len, terms))))
        return group_sums(terms, gradient, unit[at], units)

    for selection in grid.tolist():
        at = Balanced(model, form, selection, solutions)
        score = at.by_blocks(attrgetter("efficient_score"))
        solved = [Solved(at.mode, np.nan_to_num(by_unit(at.basis, score)))]
        for i, mean_model in enumerate(model.trend_means.models if book.needs_trend else ()):
            response = model.trend_means.responses(at.responses.by_row)[i]
            mode, gradients = at.regress_mean(i, mean_model, parts, response)
            by_part = (
                by_unit(part.terms, gradient, part.rows)
                for part, gradient in zip(parts, gradients, strict=True)
            )
            solved.append(Solved(mode, reduce(np.add, by_part)))
        solutions_along.append(solved)
    return solutions_along
