"""The root of the efficient score at one outcome law, and the straight lines through it."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, blocks
from bayes_onesided._util.parallel import spread
from bayes_onesided.influence.kernels import bootstrap_weights
from bayes_onesided.influence.steps import Prior
from bayes_onesided.influence.tile import Eta, Scores, Tile, hidden_scores, weighted_products
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.likelihood import Draws, Likelihood, Rows

_MOST_STEPS = 40
_FARTHEST = 5.0  # in prior SDs of γ. Far enough out, every score fades to zero without a root.


@dataclass(frozen=True, eq=False)
class Root:
    """A tile of one draw, with η where the unweighted score vanishes, if it was `found`."""

    tile: Tile
    eta: Eta
    found: bool = True

    @cached_property
    def gap(self) -> Floats:
        return self.tile.gap(self.eta)[0]

    @cached_property
    def imputed(self) -> list[Floats]:
        return self.tile.imputed(self.eta)

    def jacobian(self) -> Floats:
        """Return minus the derivative of the summed score in η."""
        rows, h, pull = self.tile.rows, self.tile.direction[0], self.tile.pull(self.eta)[0]
        weight = rows.weight * self.tile.share[0] * rows.approved * self.gap
        basis = rows.approval
        top = np.c_[weighted_products(basis, weight, basis), basis @ (weight * pull)]
        return np.vstack([top, np.append(basis @ (weight * h), weight @ (h * pull))])

    def scores(self, eta: Eta) -> Scores:
        """Return the scores at each η, to first order in its distance from the root."""
        rows = self.tile.rows
        gap = (self.eta.coef - eta.coef) @ rows.approval
        gap += (self.eta.selection - eta.selection)[:, None] * self.tile.pull(self.eta)
        gap *= rows.approved * self.gap
        gap += self.gap
        return Scores(gap, hidden_scores(gap, rows.targets, self.imputed))


@np.errstate(all="ignore")
def solve(tile: Tile, prior: Prior) -> Root:
    """Find the root by Newton's method, from the tile's single draw. A fixed γ stays."""
    prior = replace(prior, fresh=np.zeros((1, len(prior.precision))))
    weighted_share = tile.rows.weight * tile.share

    def residual(position: Floats) -> Floats:
        score = tile.efficient_score(prior.eta(position), weighted_share)
        return prior.penalised(score, position)[0]

    position = prior.position(tile.eta)
    now, start = residual(position), position[0, -1]
    for _ in range(_MOST_STEPS):
        if abs(position[0, -1] - start) > _FARTHEST:
            break
        jacobian = _penalised_jacobian(Root(tile, prior.eta(position)), prior)
        if not np.isfinite(jacobian.sum() + now.sum()):
            break
        inverse = np.linalg.pinv(jacobian)
        step = inverse @ now
        if np.abs(step * now).sum() < 1e-3:
            return Root(tile, prior.eta(position + step))
        for length in 0.5 ** np.arange(12):
            tried = residual(position + length * step)
            if np.linalg.norm(inverse @ tried) < np.linalg.norm(step):
                position, now = position + length * step, tried
                break
        else:
            break
    return Root(tile, prior.eta(position), found=False)


def solve_at(
    likelihood: Likelihood, rows: Rows, point: Draws, prior: Prior, selection: float
) -> Root:
    """Return the root for b alone, with γ held at `selection` and the outcome law at `point`."""
    fixed = replace(prior, selection=Belief.of(selection))
    drawn = Tile(likelihood, rows, point)
    point = replace(point, coef=point.coef.copy(), selection=np.array([selection]))
    # Start from the b that keeps the approval probabilities closest to what they were.
    change = drawn.people.approval_logit(drawn.eta.selection)
    change = (change - drawn.people.approval_logit(point.selection))[0]
    some = slice(None, None, 1 + len(rows) // 5000)
    basis = rows.approval[:, some]
    gram = basis @ basis.T + np.diag(prior.precision[:-1])
    point.coef[0, likelihood.approval_span] += np.linalg.solve(gram, basis @ change[some])
    return solve(Tile(likelihood, rows, point), fixed)


def linearised(
    root: Root, keys: Ints, prior: Prior, executor: Executor | None, label: str | None
) -> Eta:
    """Return each draw's η from one Newton step at the root: enough when rows are very many."""
    tile = root.tile
    tasks = [
        (tile.likelihood, tile.rows[block], tile.draws, root.eta, keys)
        for block in blocks(len(tile.rows))
    ]
    score = sum(spread(_weighted_score, tasks, executor, label=label), np.zeros_like(prior.fresh))
    position = np.repeat(prior.position(root.eta), len(keys), axis=0)
    step = np.linalg.solve(_penalised_jacobian(root, prior), prior.penalised(score, position).T)
    return prior.eta(position + step.T)


def _weighted_score(
    likelihood: Likelihood, rows: Rows, point: Draws, eta: Eta, keys: Ints
) -> Floats:
    tile = Tile(likelihood, rows, point)
    terms = (np.vstack([rows.approval, tile.direction]) * (tile.gap(eta) * tile.share)).T
    return np.vstack(
        [
            bootstrap_weights(keys[b], rows.cluster, rows.weight) @ terms
            for b in blocks(len(keys), 32)
        ]
    )


def _penalised_jacobian(root: Root, prior: Prior) -> Floats:
    slope = np.ones(len(prior.precision))
    slope[-1] = prior.selection.slope(prior.position(root.eta)[0, -1])
    return root.jacobian() * np.outer(slope, slope) + np.diag(prior.precision)
