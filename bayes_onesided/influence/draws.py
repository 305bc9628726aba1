"""From the posterior's draws to draws of everything else that ψ needs."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr

from bayes_onesided._util.arrays import Floats, Ints, combine
from bayes_onesided._util.parallel import spread
from bayes_onesided.evidence.balance import Approval, Balanced
from bayes_onesided.evidence.pseudo_values import BookTraits
from bayes_onesided.evidence.regressions import OpenRows, Regressions, varying_spans
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.inference.bootstrap import Bootstrap, unit_sums
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.pseudo_outcomes import (
    Drawn,
    DrawnHazards,
    DrawnSurprises,
    GroupOutcome,
)
from bayes_onesided.regression.links import CHANCE
from bayes_onesided.regression.newton import Peak, climb

_STRAIGHT = 0.15  # in default prior SDs: over a shorter range of γ, everything is a line
_MOST_PIVOTS = 11
_LOOSE = 10.0  # the prior SD of a coefficient that has to follow a cut-off


class Solved(NamedTuple):
    """A peak, and each unit's part of its gradient."""

    peak: Peak
    pulls: Floats


def booking_draws(
    model: Regressions, bootstrap: Bootstrap, rng: np.random.Generator
) -> Drawn | None:
    """Return draws of the model of who takes up an offer, if some did not."""
    rows = model.rows
    return model.booking and _chance_draws(
        model.booking, rows, rows.booked, rows.offered, bootstrap, rng
    )


def approval_draws(model: Regressions, bootstrap: Bootstrap, rng: np.random.Generator) -> Drawn:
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


def draw_pseudo_outcome(posterior: Posterior, evidence: Evidence, form: Approval) -> GroupOutcome:
    """Solve at a few of a group's γs, read between them, and step each draw by its weights."""
    model, bootstrap, book = (
        evidence.model,
        posterior.bootstrap,
        BookTraits.of(posterior.regressions.rows),
    )
    selection, rng = posterior.draws.selection[:, evidence.group], posterior.rng("steps")
    booking = booking_draws(posterior.regressions, bootstrap, rng)
    rng = rng.spawn(evidence.group + 1)[-1]
    pivots = _pivots(selection, evidence.unit)
    grid, middle = selection[pivots], len(pivots) // 2
    sides = [
        (model, book, form, side, evidence.starts(side[0]))
        for side in (grid[:middle][::-1], grid[middle:])
        if len(side)
    ]
    *below, above = spread(_solve_along, sides)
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
    coef = posterior.draws.coef
    law = Drawn(np.broadcast_to(mean := coef.mean(axis=0), coef.shape), coef - mean)
    if posterior.run.own_terms:  # What they did to the law, they do to the means that extrapolate.
        moved = [mean[s] - model.outcome.point[s] for s in varying_spans(model.likelihood)]
        pairs = zip(drawn[1:], model.targets, strict=False)
        drawn[1:] = [Drawn(d.centre + kind.slopes @ moved, d.deviation) for d, kind in pairs]
    hazards = list[Drawn]()
    if model.hazards:
        moves = (posterior.hazard_draws - model.hazards.centre)[:, model.hazards.moving]
        own = moves[:, : len(model.hazards.default.labels)]
        hazards = [DrawnHazards(0 * moves, moves), DrawnSurprises(0 * own, own)]
    return GroupOutcome(
        likelihood=model.likelihood,
        book=book,
        rows=model.rows,
        weights=bootstrap.weights,
        selection=selection,
        converged=np.array([all(peak.found for peak, _ in each) for each in solved])[nearest],
        booking=booking,
        form=form,
        approval=drawn[0],
        law=[
            Drawn(law.centre[:, s], law.deviation[:, s]) for s in model.likelihood.predictor_spans
        ],
        automatic=drawn[1:],
        hazards=hazards,
        links=model.links,
        pivots=pivots,
        events=bool(posterior.spec.table.levels),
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
def _solve_along(
    model: Regressions,
    book: BookTraits,
    form: Approval,
    grid: Floats,
    solutions: dict[Hashable, Floats],
) -> list[list[Solved]]:
    """Return, at each γ, the balance and then each target's mean among automatic rows."""
    rows, found = model.rows, []
    for selection in grid.tolist():
        at = Balanced(model, form, selection, solutions)
        solved = [Solved(at.peak, np.nan_to_num(unit_sums(at.basis, at.score, rows.unit)))]
        for i, kind in enumerate(model.targets if book.automatic else ()):
            peak, pull = at.regression(i, kind, rows.outcome_terms, at.stand_ins[0][i])
            solved.append(Solved(peak, unit_sums(rows.outcome_terms, pull, rows.unit)))
        found.append(solved)
    return found
