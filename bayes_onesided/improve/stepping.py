"""What a policy gains when it is consulted with probability ε, and how large ε may be."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.parallel import kernel
from bayes_onesided.improve.data.views import View
from bayes_onesided.improve.estimators.checks import Balance
from bayes_onesided.improve.estimators.estimator import Draws
from bayes_onesided.improve.estimators.regression import Basis, Target, divide
from bayes_onesided.improve.values import Surface, Values

DEFER = -1
WALK = np.arange(21) / 20


@dataclass(frozen=True, eq=False)
class Policy:
    """Takes the best action where its advantage is positive, and otherwise defers."""

    learned: list[Surface]
    judged: list[Surface]  # asked only whether an action is identified, never how good it is

    def __call__(self, t: int, view: View) -> Ints:
        if not len(view):
            return np.empty(0, dtype=np.int64)
        q, v = self.learned[t](view)
        advantage = q[0] - v[0, :, None]
        # A tie up to rounding, as when the incumbent already always takes the action, defers.
        usable = np.isfinite(self.judged[t](view)[0][0]) & (advantage > 1e-9 * np.abs(q[0]))
        return np.where(usable.any(axis=1), np.where(usable, advantage, 0).argmax(axis=1), DEFER)


class _Rows(NamedTuple):
    """The held-out steps, episode after episode."""

    ends: Ints  # where each episode stops
    consulted: Bools  # the policy does not defer
    agrees: Bools  # the policy's action is the logged one
    group: Ints  # where to find that action's probability
    cell: Ints  # where to find the forecasts
    reward: Floats


class _Forecasts(NamedTuple):
    """The return that is expected in each cell, after the logged action and the policy's."""

    logged: Floats
    chosen: Floats


class Judge:
    """Values a policy on episodes that it was not learned from."""

    def __init__(self, values: Values, policy: Policy, *, walk: bool) -> None:
        self.values, self.walk = values, walk
        steps = list(enumerate(values.estimators))
        size = values.log.n_actions + 1
        # Tables by the policy's choice, with deferral first.
        self._points = [Basis.table(policy(t, e.points) + 1, size) for t, e in steps]
        self._cells = [
            Basis.table(policy(t, e.cells.views["observed"]) + 1, size) for t, e in steps
        ]
        log = values.log
        self._choice = np.concatenate([self._cells[t].strata[e.cells.of_row] - 1 for t, e in steps])
        self._episode = np.concatenate([step.episode for step in log.steps])
        self._agrees = self._choice == np.concatenate([step.action for step in log.steps])
        order = np.argsort(self._episode, kind="stable")
        sizes = [e.chances(e.cells.as_logged).shape[1] for _, e in steps]
        groups = np.concatenate([e.chance_groups + sum(sizes[:t]) for t, e in steps])
        starts = np.cumsum([0, *(len(e.cells.action) for _, e in steps)])
        cells = np.concatenate([e.cells.of_row + starts[t] for t, e in steps])
        self._rows = _Rows(
            ends=np.cumsum(np.bincount(self._episode)),
            consulted=(self._choice != DEFER)[order],
            agrees=self._agrees[order],
            group=groups[order],
            cell=cells[order],
            reward=np.concatenate([step.reward for step in log.steps])[order],
        )
        self._later = self._later_gains() if walk else None

    def tallies(self) -> tuple[float, float, float]:
        """Return the numbers of all steps, those not deferred, and those where both agree."""
        counts = self.values.log.counts[self._episode].astype(float)
        return counts.sum(), counts[self._choice != DEFER].sum(), counts[self._agrees].sum()

    def balances(self) -> dict[str, Balance]:
        """Return the weights behind each of the policy's actions, where they are known."""
        log, found = self.values.log, {}
        for t, estimator in enumerate(self.values.estimators):
            cells, step = estimator.cells, log.steps[t]
            chance = estimator.chances(cells.as_logged)[0, estimator.chance_groups]
            counts = log.counts[step.episode]
            choice = self._cells[t].strata[cells.of_row] - 1
            for action in np.unique(choice[(choice == step.action) & np.isfinite(chance)]):
                rows = choice == action
                name = f"action {cells.levels[action]!r} at step {log.times[t]}"
                found[name] = Balance.of(step.action[rows] == action, chance[rows], counts[rows])
        return found

    def __call__(self, weights: Floats) -> tuple[Floats, Floats | None]:
        """Return the slope G by draw and, on a walk, the gain by draw and step."""
        draws = [estimator.cells.weigh(weights) for estimator in self.values.estimators]
        slope = self._summed_advantage(draws) / weights.sum(axis=1)
        return slope, self._gains(weights, draws) if self.walk else None

    def _summed_advantage(self, draws: list[Draws]) -> Floats:
        total = np.zeros(len(draws[0].episodes))
        for t, (estimator, own) in enumerate(zip(self.values.estimators, draws, strict=True)):
            mass, v = self._cells[t].totals(own.mass), self._cells[t].fit(own.logged)
            for group, target in enumerate(estimator.targets(own), start=1):
                if group in self._cells[t].groups:
                    q = self._points[t].fit(target)
                    total += mass[:, group] * (q - v)[:, group, 0]
        return total

    def _forecasts(self, t: int, target: Target) -> _Forecasts | None:
        """Return the target's forecasts by row of the target and cell, if the setting has any."""
        estimator = self.values.estimators[t]
        if not len(estimator.cells.action):
            return _Forecasts(target.value, target.value)
        if (fitted := estimator.forecasts(target)) is None:
            return None
        # Where an action has too few rows for a regression, the overall mean stands in.
        fitted = np.where(np.isnan(fitted), target.mean()[:, None], fitted)
        action, choice = estimator.cells.action, self._cells[t].strata - 1
        cells, chosen = np.arange(len(action)), np.where(choice == DEFER, action, choice)
        return _Forecasts(fitted[action, :, cells].T, fitted[chosen, :, cells].T)

    def _later_gains(self) -> _Forecasts | None:
        """Return what consulting the policy at later steps adds to Q, by cell and ε.

        It is found backwards from the last step, once, with the episodes weighted as logged.
        """
        log, found = self.values.log, []
        ahead = np.zeros((len(WALK), len(log.counts)))  # each episode's gain from the next step on
        for t, estimator in reversed(list(enumerate(self.values.estimators))):
            cells = estimator.cells
            if (q := self._forecasts(t, cells.as_logged.logged)) is None:
                return None
            mass = np.repeat(cells.as_logged.mass, len(WALK), axis=0)
            later = self._forecasts(t, Target(mass, cells.means(ahead)))
            assert later is not None
            change = (q.chosen + later.chosen) - (q.logged + later.logged)
            ahead[:, log.steps[t].episode] = (later.logged + WALK[:, None] * change)[
                :, cells.of_row
            ]
            found.append(later)
        sides = zip(*found[::-1], strict=True)
        return _Forecasts(*(np.ascontiguousarray(np.hstack(side).T) for side in sides))

    def _gains(self, weights: Floats, draws: list[Draws]) -> Floats:
        chances = [e.chances(own) for e, own in zip(self.values.estimators, draws, strict=True)]
        q = later = _Forecasts(np.empty((0, 0)), np.empty((0, 0)))
        if self._later is not None:
            steps = [self._forecasts(t, own.logged) for t, own in enumerate(draws)]
            sides = zip(*filter(None, steps), strict=True)
            q = _Forecasts(*(np.ascontiguousarray(np.hstack(side)) for side in sides))
            later = self._later
        earned, added = _reweigh(weights, np.hstack(chances), q, later, self._rows, len(draws))
        mass = weights.sum(axis=1)[:, None, None] + added.cumsum(axis=1)
        # If no episode follows the policy throughout, the mass at ε = 1 is rounding error.
        value = divide(earned, np.where(mass > 1e-9 * mass[..., :1], mass, np.nan)).sum(axis=1)
        return value - value[:, :1]


@kernel
def _reweigh(
    weights: Floats, chances: Floats, q: _Forecasts, later: _Forecasts, rows: _Rows, horizon: int
) -> tuple[Floats, Floats]:
    """Carry each episode's weight ρ through its factors 1 − ε + ε·1{agrees}/p.

    Return the weighted reward and the change in total weight, by draw, number of steps taken
    and ε. Given forecasts, the mixed policy's Q is `q + later`, and a step earns the doubly
    robust ρ_t·(r − Q) + ρ_{t−1}·V. V takes the logged action to stand for the incumbent's, so
    it owes nothing to the fitted p.
    """
    earned = np.zeros((len(weights), horizon + 1, len(WALK)))
    added = np.zeros_like(earned)
    running = np.empty(len(WALK))
    for draw in range(len(weights)):
        start = 0
        for episode, end in enumerate(rows.ends):
            running.fill(weights[draw, episode])
            for row in range(start, end):
                t, reward, cell = row - start, rows.reward[row], rows.cell[row]
                if q.logged.size:
                    logged, chosen = q.logged[draw, cell], q.chosen[draw, cell]
                    for i in range(len(WALK)):
                        kept = logged + later.logged[cell, i]
                        switched = chosen + later.chosen[cell, i]
                        earned[draw, t, i] += running[i] * (kept + WALK[i] * (switched - kept))
                if rows.consulted[row]:
                    tilt = 1 / chances[draw, rows.group[row]] - 1 if rows.agrees[row] else -1.0
                    for i in range(len(WALK)):
                        change = running[i] * WALK[i] * tilt
                        running[i] += change
                        added[draw, t + 1, i] += change
                if q.logged.size:
                    reward -= q.logged[draw, cell]
                    for i in range(len(WALK)):
                        earned[draw, t + 1, i] += running[i] * (reward - later.logged[cell, i])
                else:
                    for i in range(len(WALK)):
                        earned[draw, t + 1, i] += running[i] * reward
            start = end
    return earned, added


def walked_step(gain: Floats, probability: float) -> float:
    """Raise ε for as long as a gain stays probable enough."""
    passes = (gain[:, 1:] > 0).mean(axis=0) >= probability
    return float(WALK[np.cumprod(passes).sum()])


def curvature(reward_range: float, horizon: int) -> float:
    """Return C, where the gain at ε is within Cε² of εG."""
    return reward_range * horizon * (horizon**2 - 1) / 3


def safe_step(slope: float, curvature: float) -> float:
    """Return the ε in [0, 1] that maximises the guaranteed gain, εG − Cε²."""
    if not slope > 0:
        return 0.0
    return 1.0 if slope >= 2 * curvature else slope / (2 * curvature)
