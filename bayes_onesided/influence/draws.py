"""From draws of γ to draws of everything else that the debiased estimator needs."""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr

from bayes_onesided._util.arrays import Floats, Ints, combine
from bayes_onesided._util.parallel import spread
from bayes_onesided.inference.newton import Peak, climb
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.bootstrap import Bootstrap, unit_sums
from bayes_onesided.influence.nodes import Approval, Balanced
from bayes_onesided.influence.open_model import OpenModel, OpenRows
from bayes_onesided.influence.regression import CHANCE
from bayes_onesided.influence.scorers import Drawn, ScanScorer
from bayes_onesided.influence.scores import Book

_STRAIGHT = 0.15  # in default prior SDs: over a shorter range of γ, everything is a line
_MOST_PIVOTS = 11
_LOOSE = 10.0  # the prior SD of a coefficient that has to follow a cut-off


class Solved(NamedTuple):
    """A peak, and each unit's part of its gradient."""

    peak: Peak
    pulls: Floats


def law_deviations(posterior: Posterior) -> Floats:
    """Return what is left of the outcome's coefficients once γ and δ are regressed out."""
    draws = posterior.draws
    coef = draws.coef[:, : posterior.spec.likelihood.approval_span.start]
    both = np.c_[draws.selection, draws.leak].T[: len(draws) // 2]
    varying = [(x - x.mean()) / x.std() for x in both if np.ptp(x) > 0]
    causes = np.column_stack([np.ones(len(draws)), *varying])
    left = coef - causes @ np.linalg.lstsq(causes, coef)[0]
    return left * np.sqrt(len(draws) / (len(draws) - causes.shape[1]))


def booking_draws(model: OpenModel, bootstrap: Bootstrap, rng: np.random.Generator) -> Drawn | None:
    """Return draws of the model of who takes up an offer, if some did not."""
    rows = model.rows
    return model.booking and _chance_draws(
        model.booking, rows, rows.booked, rows.offered, bootstrap, rng
    )


def approval_draws(model: OpenModel, bootstrap: Bootstrap, rng: np.random.Generator) -> Drawn:
    """Return draws of the whole process's chance of approval, its automatic decisions included."""
    rows, everyone = model.rows, np.ones(len(model.rows))
    expand = CHANCE.expansion(rows.outcome_terms, rows.approved, rows.weight)
    precision = np.full(len(model.precision), _LOOSE**-2)
    peak = climb(expand, np.zeros(len(precision)), precision)
    return _chance_draws(peak, rows, rows.approved, everyone, bootstrap, rng)


def _chance_draws(
    peak: Peak,
    rows: OpenRows,
    event: Floats,
    among: Floats,
    bootstrap: Bootstrap,
    rng: np.random.Generator,
) -> Drawn:
    pull = rows.weight * among * CHANCE.pull(combine(peak.point, rows.outcome_terms), event)
    noise = rng.standard_normal((len(bootstrap.weights), len(peak.point)))
    steps = bootstrap.steps(peak, unit_sums(rows.outcome_terms, pull, rows.unit), noise)
    return Drawn(np.broadcast_to(peak.point, steps.shape), steps)


def scan_scorer(
    model: OpenModel,
    book: Book,
    form: Approval,
    selection: Floats,
    unit: float,
    bootstrap: Bootstrap,
    deviations: Floats,
    booking: Drawn | None,
    rng: np.random.Generator,
    executor: Executor | None,
) -> ScanScorer:
    """Solve at a few of the draws' γs, read between them, and step each draw by its weights."""
    pivots, count = _pivots(selection, unit), len(selection)
    grid, middle = selection[pivots], len(pivots) // 2
    sides = [
        (model, book, form, side) for side in (grid[:middle][::-1], grid[middle:]) if len(side)
    ]
    *below, above = spread(_solve_along, sides, executor)
    solved = [*(below[0][::-1] if below else []), *above]
    nearest = np.abs(selection[:, None] - grid).argmin(axis=1)
    drawn = []
    for same in zip(*solved, strict=True):
        points = np.array([peak.point for peak, _ in same])
        centre = PchipInterpolator(grid, points)(selection) if len(grid) > 1 else points[nearest]
        steps = rng.standard_normal(centre.shape)
        for i, (peak, pulls) in enumerate(same):
            mine = np.flatnonzero(nearest == i)
            steps[mine] = bootstrap.steps(peak, pulls, steps[mine], mine)
        drawn.append(Drawn(centre, steps))
    law = np.broadcast_to(model.law, (count, len(model.law)))
    return ScanScorer(
        likelihood=model.likelihood,
        book=book,
        rows=model.rows,
        weights=bootstrap.weights,
        selection=selection,
        converged=np.array([all(peak.found for peak, _ in each) for each in solved])[nearest],
        booking=booking,
        form=form,
        approval=drawn[0],
        law=[Drawn(law[:, s], deviations[:, s]) for s in model.likelihood.predictor_spans],
        automatic=drawn[1:],
        links=model.links,
        pivots=pivots,
    )


def _pivots(selection: Floats, unit: float) -> Ints:
    values, first = np.unique(selection, return_index=True)
    width = np.ptp(np.quantile(values, [0.01, 0.99])) / unit
    if width < _STRAIGHT:
        levels = np.array([0.16, 0.84])
    else:
        count = min(3 + int(2 * width), _MOST_PIVOTS - 2)
        levels = np.r_[0, ndtr(np.linspace(-1.8, 1.8, count)), 1]
    return first[np.unique(np.round(levels * (len(values) - 1)).astype(int))]


@np.errstate(all="ignore")
def _solve_along(model: OpenModel, book: Book, form: Approval, grid: Floats) -> list[list[Solved]]:
    """Return, at each γ, the balance and then each target's mean among automatic rows."""
    rows, found = model.rows, []
    start, starts = None, [np.zeros(len(model.precision)) for _ in model.links]
    for selection in grid.tolist():
        at = Balanced(model, form, selection, start)
        solved = [Solved(at.peak, np.nan_to_num(unit_sums(at.basis, at.score, rows.unit)))]
        for i, link in enumerate(model.links if book.automatic else ()):
            target, weight = at.stand_ins[0][i], at.stand_ins[1]
            peak = climb(
                link.expansion(rows.outcome_terms, target, weight), starts[i], model.precision
            )
            pull = weight * link.pull(combine(peak.point, rows.outcome_terms), target)
            solved.append(Solved(peak, unit_sums(rows.outcome_terms, pull, rows.unit)))
            starts[i] = peak.point
        found.append(solved)
        start = at.peak.point
    return found
