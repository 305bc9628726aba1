"""Does the score for γ vanish once? If it does so twice, the data cannot tell which γ is true."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Bools
from bayes_onesided._util.checks import Check
from bayes_onesided._util.display import figure
from bayes_onesided._util.parallel import spread
from bayes_onesided.diagnostics.moments import centre, imbalance
from bayes_onesided.evaluation.question import Question, per_applicant, point_totals
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.root import solve_at
from bayes_onesided.influence.steps import Prior
from bayes_onesided.influence.tile import Tile
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.description import selection_label

_MOST_ROWS = 40_000
_MOST_POLICIES = 4
_REACH, _POINTS = 2.5, 19  # in the prior's normal scores
_NEAR, _CLEAR = 2.0, 3.0  # in standard errors
_LINGER = 7.0  # in SDs of γ's draws; a score that passes through is near zero for about 4
_LEAST_SHARE = 0.04
_MEASURE = "roots of the score for γ"
_SHOW_RANGE = "Show the range of answers with bo.sensitivity.selection."
_SIMPLIFY = (
    "This happens when the shadow moves the outcome's spread as well as its mean. If you can, "
    "model a simpler outcome, such as repaid or not, and put the amounts in the payoff."
)


def one_root(influence: Influence, question: Question | None = None) -> Check:
    """Count the roots. If there are several, value the question, or the mean, at each."""
    spec = influence.spec
    if spec.selection.fixed or not spec.table.roles.shadow:
        return Check(_MEASURE, np.nan, "untestable", "No shadow is used to learn γ.")
    evidence = scan(influence)
    grid, score = evidence["selection"].to_numpy(), evidence["score"].to_numpy()
    size = np.abs(score)
    if len(size) < 3 or size.max() < _CLEAR:
        advice = "The score is near zero over the prior's whole range: no γ is ruled out."
        return Check(_MEASURE, np.nan, "untestable", advice, evidence)

    remedy = _SHOW_RANGE if len(spec.table.levels) == 2 else f"{_SIMPLIFY} {_SHOW_RANGE}"
    left = np.flatnonzero(np.diff(score > 0))
    roots = grid[left] + np.diff(grid)[left] * size[left] / (size[left] + size[left + 1])
    if len(roots) > 1:
        values = "; ".join(_valued(influence, question, root) for root in roots[:3])
        advice = (
            "The score for γ has a second root, so the data fit more than one answer and the "
            f"interval may hold only one of them: {values}. {remedy}"
        )
        return Check(_MEASURE, len(roots), "fail", advice, evidence)

    # Two roots may merge: the score then nears zero and turns back, or lingers there although
    # the draws claim to know γ well. Only that claim tells lingering from a weak shadow.
    rims = np.minimum(np.maximum.accumulate(size), np.maximum.accumulate(size[::-1])[::-1])
    dip = np.argmax(rims - size)
    turns_back = not len(roots) and rims[dip] - size[dip] > 0.5 and size[dip] < _CLEAR
    ends = _stretch(size < _NEAR, dip if turns_back else np.argmax(size < _NEAR))
    long = np.ptp(grid[ends]) > _LINGER * influence.posterior.draws.selection.std()
    lingers = long and spec.leak.fixed and min(score.max(), -score.min()) < _NEAR
    if turns_back or lingers:
        values = "; ".join(_valued(influence, question, x) for x in np.unique(grid[ends]))
        advice = (
            "The score for γ nears zero without passing clearly through it. That is a double root, "
            "or two roots too close to tell apart, so the interval may be misplaced and too "
            f"narrow. The data allow that {values}. {remedy}"
        )
        return Check(_MEASURE, len(roots), "fail", advice, evidence)
    if len(roots) == 1:
        advice = f"The score crosses zero once, near γ = {roots[0]:.2g}."
        return Check(_MEASURE, 1, "ok", advice, evidence)
    if size.min() > _NEAR and spec.leak.fixed:
        advice = (
            f"The score for γ has no root from {grid[0]:.2g} to {grid[-1]:.2g}: no such γ explains "
            "how the shadow goes with approval. The shadow may leak, or the prior be too narrow."
        )
        return Check(_MEASURE, 0, "fail", advice, evidence)
    advice = (
        f"The score only fades towards γ = {grid[np.argmin(size)]:.2g}, so the data bound γ on one "
        "side and the prior on the other. Try a wider prior with bo.sensitivity.priors."
    )
    return Check(_MEASURE, 0, "warn", advice, evidence)


def scan(influence: Influence) -> xr.Dataset:
    """Return the score for γ, in standard errors, over its prior's range, with b solved anew."""
    tile, prior = centre(influence, _MOST_ROWS), influence.prior
    drawn = prior.selection.score(influence.posterior.draws.selection)
    ends = min(-_REACH, drawn.min() - 0.5), max(_REACH, drawn.max() + 0.5)
    grid = prior.selection.value(np.linspace(*ends, _POINTS))
    score = np.array(list(spread(_score_at, [(tile, prior, selection) for selection in grid])))
    known = np.isfinite(score)
    return xr.Dataset(
        {
            "score": ("selection", score[known]),
            "draws": ("sample", influence.posterior.draws.selection),
        },
        {"selection": grid[known]},
        {"limit": _NEAR, "label": selection_label(influence.spec)},
    )


def _score_at(tile: Tile, prior: Prior, selection: float) -> float:
    root = solve_at(tile.likelihood, tile.rows, tile.draws, prior, selection)
    if not root.found:
        return np.nan
    fixed = replace(prior, selection=Belief.of(selection))
    score = imbalance(root, fixed, root.tile.direction, 0.0)[0]
    return np.nan if abs(score) < _NEAR and _drowned(root.tile) else score


def _drowned(tile: Tile) -> bool:
    """Tell whether rare huge weights drown the score, so that it is small without any balance."""
    h = tile.direction[0]
    weight = (1 - tile.approval_probability[0]) * (h - h.mean()) ** 2
    return bool(tile.share[0] @ weight < _LEAST_SHARE * weight.sum())


def _stretch(marked: Bools, inside: np.intp) -> list[int]:
    """Return the first and last positions of the run of marks around a position."""
    others = np.flatnonzero(~marked)
    before, after = others[others < inside], others[others > inside]
    return [int(before.max(initial=-1)) + 1, int(after.min(initial=len(marked))) - 1]


def _valued(influence: Influence, question: Question | None, selection: float) -> str:
    table = influence.spec.table
    tile, asked = influence.centre, question or Question.mean(table)
    root = solve_at(tile.likelihood, tile.rows, tile.draws, influence.prior, selection)
    values = per_applicant(point_totals(influence, asked.ledger, root))[0, 0]
    if question is None:
        return f"at γ = {selection:.2g} the mean of {table.outcome_name} is {figure(values[1])}"
    pairs = list(zip(question.names, values, strict=True))[1 : 1 + _MOST_POLICIES]
    worth = " and ".join(f"{name!r} is worth {figure(value)}" for name, value in pairs)
    return f"at γ = {selection:.2g} {worth}"
