"""The fast path: a grid on γ, and a normal approximation to the rest at each of its points."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicHermiteSpline, CubicSpline
from scipy.linalg import cho_solve, solve_triangular

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.parallel import progress, single_threaded
from bayes_onesided.inference.derivatives import Quadratic, Surface
from bayes_onesided.inference.newton import factorise
from bayes_onesided.inference.scales import draw_scales, match_scales
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.spec import Specification

_CLOSE = 0.02  # The Newton decrement, a squared distance in posterior SDs, that counts as arrived.
_TAIL = 7.0  # How far the log posterior of γ falls before the grid ends.
_MOST_STEPS = 60
_CHECKED_DRAWS, _CHECKED_CELLS = 48, 2_000_000
_MOST_MISFIT = 0.5
_HELD = 1e8  # a prior precision that keeps a γ where it starts
_NUDGE = 0.005
_PILOT_ROWS = 20_000  # The search on a long table starts from the peak on this many of its rows.
_SHARP = 0.03  # From this SD of γ's normal score down, its posterior is close to normal.


class Approximation(NamedTuple):
    """Draws, how far the posterior is from normal given γ, and reasons to use NUTS instead."""

    draws: Draws
    misfit: float
    problems: list[str]


@dataclass(frozen=True, eq=False)
class _Node:
    """The normal approximation at one value of γ's normal score."""

    local: Quadratic
    precision: Floats
    factor: Floats
    """The Cholesky factor of the posterior precision of everything but γ."""
    step: Floats
    decrement: float

    @classmethod
    def at(cls, local: Quadratic, precision: Floats) -> "_Node":
        rest = local.parts.nuisance
        factor = factorise((local.curvature + np.diag(precision))[rest, rest])
        gradient = (local.gradient - precision * local.point)[rest]
        step = cho_solve((factor, True), gradient, check_finite=False)
        return cls(local, precision, factor, step, float(step @ gradient))

    @property
    def score(self) -> float:
        return float(self.local.point[self.local.parts.selection])

    @property
    def mode(self) -> Floats:
        return self.local.point + np.append(self.step, 0)

    @property
    def peak(self) -> float:
        return _log_posterior(self.local, self.precision) + self.decrement / 2

    @property
    def log_evidence(self) -> float:
        return self.peak - float(np.log(np.diag(self.factor)).sum())

    @property
    def drift(self) -> Floats:
        """How the mode moves with γ's score."""
        cross = self.local.curvature[self.local.parts.nuisance, self.local.parts.selection]
        return np.append(-cho_solve((self.factor, True), cross, check_finite=False), 1)

    def profile(self) -> tuple[float, float]:
        """Return the slope of the peak in γ's score, and a positive curvature for it."""
        drift = self.drift
        slope = drift @ (self.local.gradient - self.precision * self.local.point)
        bend = drift @ self.local.curvature @ drift + drift**2 @ self.precision
        return float(slope), max(float(bend), 1.0)


class _Search:
    """Newton's method over the grid."""

    def __init__(self, surface: Surface, label: str | None) -> None:
        self.surface, self.parameters = surface, surface.spec.parameters
        self.scales = np.full(len(self.parameters.smooths), self.parameters.priors.smooth_scale)
        self.bar = progress(None, label)
        self.ended, self.held = True, False

    @property
    def precision(self) -> Floats:
        precision = self.parameters.precision(self.scales)
        precision[self.parameters.parts.selections] = _HELD if self.held else 1.0
        return precision

    def expand(self, point: Floats) -> Quadratic | None:
        self.bar.update()
        local = self.surface.expand(point)
        return local if np.isfinite(local.value + local.curvature.sum()) else None

    def settle(self, local: Quadratic, close: float = _CLOSE) -> _Node:
        """Climb to the mode at this point's γ."""
        precision, length = self.precision, 1.0
        node = _Node.at(local, precision)
        for _ in range(_MOST_STEPS):
            if node.decrement < close:
                break
            tried = self.expand(node.local.point + length * np.append(node.step, 0))
            if tried and _log_posterior(tried, precision) > _log_posterior(node.local, precision):
                node, length = _Node.at(tried, precision), min(1.0, 2 * length)
            else:
                length /= 4
        return node

    def move(self, node: _Node, distance: float, close: float = _CLOSE) -> _Node:
        """Return the node at a `distance` in γ's score, or nearer if that is out of reach."""
        for _ in range(10):
            if local := self.expand(node.mode + distance * node.drift):
                return self.settle(local, close)
            distance /= 4
        return node

    def summit(self) -> _Node:
        """Find the posterior's peak, and the smooths' scales there."""
        point, stride = np.zeros(len(self.precision)), len(self.surface.spec.rows) // _PILOT_ROWS
        if piloted := stride > 2 and self.surface.stride == 1:
            pilot = _Search(replace(self.surface, stride=stride), None)
            point = pilot.summit().mode
        start = self.expand(point)
        if start is None:
            raise ValueError(
                "The likelihood is not finite at the centre of the priors. Check that "
                "Priors.selection is in the outcome's own units."
            )
        if self.parameters.selections > 1 and not piloted:
            # Until the outcome is roughly fitted, a step in a group's γ could end at a far peak.
            self.held = True
            start, self.held = self.settle(start, close=1.0).local, False
        node, reach = self.settle(start, close=np.inf if piloted else 1.0), 1.0
        if piloted:  # The peak is near, so γ can move with the first step.
            self.scales = pilot.scales
            self._rescale(node)
            node = _Node.at(start, self.precision)
            node = self.move(node, float(np.clip(np.divide(*node.profile()), -0.5, 0.5)), close=1.0)
        for _ in range(_MOST_STEPS):
            changed = self._rescale(node)
            node = self.settle(node.local, close=1.0)
            slope, bend = node.profile()
            if slope**2 / bend < 0.25 or reach**2 * bend < 0.01:
                if not changed:
                    break
                continue
            tried = self.move(node, float(np.clip(slope / bend, -reach, reach)), close=1.0)
            if tried.peak > node.peak:
                node, reach = tried, 1.5 * reach
            else:
                reach = abs(tried.score - node.score) / 3
        return self.settle(node.local, close=1.0 if piloted else _CLOSE)

    def grid(self) -> list[_Node]:
        """Walk down both sides of the peak, in steps that suit the local curvature."""
        nodes = [self.summit()]
        for side in () if _gridded(self.surface.spec).fixed else (-1, 1):
            node = nodes[0]
            for _ in range(_MOST_STEPS):
                sd = node.profile()[1] ** -0.5
                far, close = (4.8 * sd, 1.0) if sd < _SHARP else (min(0.6, 1.8 * sd), _CLOSE)
                ahead = self.move(node, side * far, close)
                if ahead is node:
                    self.ended = False
                    break
                nodes.append(node := ahead)
                if node.log_evidence < max(other.log_evidence for other in nodes) - _TAIL:
                    break
            else:
                self.ended = False
        return sorted(nodes, key=lambda node: node.score)

    def skew(self, node: _Node) -> Floats:
        """Return the posterior mean less the mode, as far as lone parameters such as σ cause it.

        A joint mode makes no allowance for degrees of freedom. The mean lies towards where the
        other parameters have more room, which the slope of the log determinant measures.
        """
        slope = np.zeros(len(node.factor))
        for matrix, span in self.surface.spec.likelihood.channels:
            if matrix is None:
                point = node.local.point.copy()
                point[span] += _NUDGE
                nudged = _Node.at(self.surface.expand(point), node.precision)
                slope[span] = np.log(np.diag(node.factor) / np.diag(nudged.factor)).sum() / _NUDGE
        return cho_solve((node.factor, True), slope)

    def _rescale(self, node: _Node) -> bool:
        before = self.scales
        for _ in range(3 if len(before) else 0):
            node = _Node.at(node.local, self.precision)
            covariance = cho_solve((node.factor, True), np.eye(len(node.factor)))
            self.scales = match_scales(
                self.parameters.group,
                self.parameters.priors.smooth_scale,
                self.scales,
                node.mode,
                covariance,
            )
        return bool(np.any(np.abs(np.log(self.scales / before)) > 0.1))


def approximate(
    spec: Specification,
    *,
    draws: int,
    rng: np.random.Generator,
    progressbar: bool,
    executor: Executor | None,
) -> Approximation:
    """Return independent draws from the approximation, and its check of itself."""
    parts = spec.parameters.parts
    search = _Search(Surface(spec, executor), "Newton steps" if progressbar else None)
    with search.bar, single_threaded():
        nodes = search.grid()
        grid = np.array([node.score for node in nodes])
        if len(nodes) == 1:
            points, peaks = np.tile(nodes[0].mode, (draws, 1)), np.full(draws, nodes[0].peak)
        else:
            scores = _draw_scores(grid, np.array([n.log_evidence for n in nodes]), draws, rng)
            modes, drifts = [n.mode for n in nodes], [n.drift for n in nodes]
            points = CubicHermiteSpline(grid, modes, drifts)(scores)
            peaks = CubicSpline(grid, [node.peak for node in nodes])(scores)
        noise = rng.standard_normal((draws, parts.nuisance.stop))
        nearest = np.abs(points[:, [parts.selection]] - grid).argmin(axis=1)
        for i, node in enumerate(nodes):
            mine = nearest == i
            points[mine, parts.nuisance] += solve_triangular(node.factor.T, noise[mine].T).T
        drawn = spec.draws(points, draw_scales(spec.parameters, points[:, parts.coef], rng))

        # Set the true log posterior of some draws against what the approximation claims.
        some = slice(max(6, min(_CHECKED_DRAWS, _CHECKED_CELLS // len(spec.rows))))
        actual = search.surface.values(drawn[some]) - 0.5 * points[some] ** 2 @ search.precision
        skew = search.skew(max(nodes, key=lambda node: node.log_evidence))
        drawn = replace(drawn, coef=drawn.coef + skew[parts.coef])
        errors = actual - (peaks[some] - 0.5 * (noise[some] ** 2).sum(axis=1))
    misfit = float(np.sqrt(np.mean(errors**2) / noise.shape[1]))
    problems = []
    if not search.ended or max(node.decrement for node in nodes) > 1:
        problems.append("Newton's method did not settle at every value of γ")
    if not misfit < _MOST_MISFIT:
        problems.append(f"the posterior is far from normal given γ (misfit {misfit:.2g})")
    return Approximation(drawn, misfit, problems)


def _gridded(spec: Specification) -> Belief:
    """Return the prior of the γ on the grid. Any other group's γ is among the rest."""
    return spec.selections[-1] if isinstance(spec.selections, tuple) else spec.selection


def _draw_scores(grid: Floats, log_mass: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """Draw from the interpolated posterior of γ's score, one draw in each slice of its mass."""
    fine = np.linspace(grid[0], grid[-1], 2001)
    density = np.exp(CubicSpline(grid, log_mass - log_mass.max())(fine))
    below = np.concatenate([[0.0], np.cumsum(density[1:] + density[:-1])])
    return np.interp((rng.permutation(draws) + rng.random(draws)) / draws, below / below[-1], fine)


def _log_posterior(local: Quadratic, precision: Floats) -> float:
    return local.value - 0.5 * float(local.point**2 @ precision)
