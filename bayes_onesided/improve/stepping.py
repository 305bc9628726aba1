"""What a policy gains when it is consulted with probability ε, and how large ε may be."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.parallel import numba_kernel
from bayes_onesided.improve.data.views import View
from bayes_onesided.improve.estimators.checks import WeightMoments
from bayes_onesided.improve.estimators.estimator import CellDraws
from bayes_onesided.improve.estimators.regression import Basis, RegressionTarget, divide
from bayes_onesided.improve.values import ValueFunctions, Values

# The policy's choice where it leaves the decision to the incumbent.
DEFER = -1
# The values of ε that the walk tries: 0, 0.05, …, 1.
STEP_GRID = np.arange(21) / 20
# The walk stops before the weights rest on fewer effective episodes than this, or than half of all.
_MIN_EFFECTIVE_EPISODES = 100


@dataclass(frozen=True, eq=False)
class Policy:
    """The greedy policy: the best action where its advantage is positive, and otherwise `DEFER`.

    `training` and `held_out` hold each step's Q and V from the two halves of the episodes. The
    held-out half is asked only whether an action is identified, and never how good it is.
    """

    training: list[ValueFunctions]
    held_out: list[ValueFunctions]

    def __call__(self, t: int, view: View) -> Ints:
        if not len(view):
            return np.empty(0, dtype=np.int64)
        q, v = self.training[t](view)
        advantage = q[0] - v[0, :, None]
        # A tie up to rounding, as when the incumbent already always takes the action, defers.
        usable = np.isfinite(self.held_out[t](view)[0][0]) & (advantage > 1e-9 * np.abs(q[0]))
        usable &= ~self.training[t].overlap.out_of_range(view)
        return np.where(usable.any(axis=1), np.where(usable, advantage, 0).argmax(axis=1), DEFER)


class _HeldOutRows(NamedTuple):
    """The held-out steps, episode after episode.

    `ends` is the row after each episode's last. `consulted` marks where the policy does not defer,
    and `agrees` where its action is the logged one. `propensity_index` and `cell` are the row's
    positions among all steps' propensities and fitted returns.
    """

    ends: Ints
    consulted: Bools
    agrees: Bools
    propensity_index: Ints
    cell: Ints
    reward: Floats


class _FittedReturns(NamedTuple):
    """The return that is expected in each cell, after the logged action and the policy's."""

    logged: Floats
    chosen: Floats


class Judge:
    """Estimates a policy's gain on episodes that it was not learned from.

    It always gives the slope G of the gain at ε = 0. With `walk`, it also gives the gain at each ε
    of `steps`, by importance weighting. Unless given, those are `STEP_GRID`, or a twentieth of it
    if episodes are too long for its first step, and `supported` marks the ones that leave enough
    effective episodes.
    """

    def __init__(
        self, values: Values, policy: Policy, *, walk: bool, steps: Floats | None = None
    ) -> None:
        self.values, self.policy, self.walk = values, policy, walk
        estimators = list(enumerate(values.estimators))
        n_choices = values.log.n_actions + 1
        # These tables group rows by the policy's choice. Stratum 0 is deferral.
        self._choice_by_target_row = [
            Basis.table(policy(t, e.target_observations) + 1, n_choices) for t, e in estimators
        ]
        self._choice_by_cell = [
            Basis.table(policy(t, e.cells.views["observed"]) + 1, n_choices) for t, e in estimators
        ]
        log = values.log
        self._choice = np.concatenate(
            [self._choice_by_cell[t].strata[e.cells.cell_of_row] - 1 for t, e in estimators]
        )
        self._episode = np.concatenate([step.episode for step in log.steps])
        self._agrees = self._choice == np.concatenate([step.action for step in log.steps])
        order = np.argsort(self._episode, kind="stable")
        sizes = [e.propensities(e.cells.as_logged).shape[1] for _, e in estimators]
        propensity_index = np.concatenate(
            [e.propensity_index + sum(sizes[:t]) for t, e in estimators]
        )
        starts = np.cumsum([0, *(len(e.cells.action) for _, e in estimators)])
        cells = np.concatenate([e.cells.cell_of_row + starts[t] for t, e in estimators])
        self._rows = _HeldOutRows(
            ends=np.cumsum(np.bincount(self._episode)),
            consulted=(self._choice != DEFER)[order],
            agrees=self._agrees[order],
            propensity_index=propensity_index[order],
            cell=cells[order],
            reward=np.concatenate([step.reward for step in log.steps])[order],
        )
        self.steps = STEP_GRID if steps is None else steps
        self.supported = np.ones(len(self.steps), dtype=bool)
        if walk and steps is None:
            if not self._leaves_enough_episodes(STEP_GRID)[1]:
                self.steps = STEP_GRID / 20
            self.supported = self._leaves_enough_episodes(self.steps)
        self._later = self._later_gains() if walk else None

    def _leaves_enough_episodes(self, steps: Floats) -> Bools:
        """Mark the steps up to which the weights at the last decision keep enough episodes.

        The effective number is Kish's, (Σ ρ)²/Σ ρ². A log that happens to lack the heaviest
        weights overstates it. So it is held to n/Π E[w²], its value if each decision's factor w
        were independent of the earlier ones.
        """
        log = self.values.log
        counts, n = log.counts.astype(float), float(log.counts.sum())
        rho, second_moment = np.ones((len(steps), len(counts))), np.ones(len(steps))
        for t, step in enumerate(log.steps):
            choice, propensity = self._choices_and_propensities(t)
            ratio = np.where(choice == step.action, 1 / propensity, 1.0 * (choice == DEFER))
            factor = 1 + steps[:, None] * (ratio - 1)
            rho[:, step.episode] *= factor
            rho /= np.maximum(rho.max(axis=1, keepdims=True), 1e-300)
            mean, mean_square = (1 + (factor**k - 1) @ counts[step.episode] / n for k in (1, 2))
            second_moment = np.minimum(second_moment * divide(mean_square, mean**2), n)
        effective = np.minimum(divide((rho @ counts) ** 2, rho**2 @ counts), n / second_moment)
        return np.logical_and.accumulate(effective >= min(_MIN_EFFECTIVE_EPISODES, n / 2))

    def _choices_and_propensities(self, t: int) -> tuple[Ints, Floats]:
        """Return the policy's choice and the logged action's probability in each row of a step."""
        estimator = self.values.estimators[t]
        cells = estimator.cells
        propensity = estimator.propensities(cells.as_logged)[0, estimator.propensity_index]
        return self._choice_by_cell[t].strata[cells.cell_of_row] - 1, propensity

    def step_counts(self) -> tuple[float, float, float]:
        """Return the numbers of all steps, those not deferred, and those where both agree."""
        counts = self.values.log.counts[self._episode].astype(float)
        return counts.sum(), counts[self._choice != DEFER].sum(), counts[self._agrees].sum()

    def weight_moments(self) -> dict[str, WeightMoments]:
        """Return the moments of the weights behind each of the policy's actions, if known."""
        log, moments = self.values.log, {}
        for t, step in enumerate(log.steps):
            choice, propensity = self._choices_and_propensities(t)
            counts = log.counts[step.episode]
            for action in np.unique(choice[(choice == step.action) & np.isfinite(propensity)]):
                rows = choice == action
                name = f"action {log.action.levels[action]!r} at step {log.times[t]}"
                moments[name] = WeightMoments.of(
                    step.action[rows] == action, propensity[rows], counts[rows]
                )
        return moments

    def __call__(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the slope G by draw and, on a walk, the gain by draw and step."""
        draws = [estimator.cells.reweight(weights) for estimator in self.values.estimators]
        slope = self._summed_advantage(draws) / weights.sum(axis=1)
        return slope, self._gains(weights, draws) if self.walk else np.empty((len(weights), 0))

    def change_from(self, rival: Values) -> tuple[Floats, Floats]:
        """Return the estimates of the slope and the gain, less those from other estimators."""
        logged = self.values.log.counts[None].astype(float)
        slope, gain = self(logged)
        rival_slope, rival_gain = Judge(rival, self.policy, walk=self.walk, steps=self.steps)(
            logged
        )
        return slope - rival_slope, gain - rival_gain

    def _summed_advantage(self, draws: list[CellDraws]) -> Floats:
        """Return Σ mass·(Q − V) over all steps and cells where the policy acts, for each draw."""
        total = np.zeros(len(draws[0].episode_weights))
        for t, (estimator, step_draws) in enumerate(
            zip(self.values.estimators, draws, strict=True)
        ):
            mass = self._choice_by_cell[t].totals(step_draws.mass)
            v = self._choice_by_cell[t].fit(step_draws.returns_target)
            for group, target in enumerate(estimator.targets(step_draws), start=1):
                if group in self._choice_by_cell[t].groups:
                    q = self._choice_by_target_row[t].fit(target)
                    total += mass[:, group] * (q - v)[:, group, 0]
        return total

    def _fitted_returns(self, t: int, target: RegressionTarget) -> _FittedReturns | None:
        """Return the target's fitted values as (draw, cell), or None without an outcome model."""
        estimator = self.values.estimators[t]
        if not len(estimator.cells.action):
            return _FittedReturns(target.value, target.value)
        if (fitted := estimator.fitted_returns(target)) is None:
            return None
        # Where an action has too few rows for a regression, the overall mean stands in.
        fitted = np.where(np.isnan(fitted), target.mean()[:, None], fitted)
        action, choice = estimator.cells.action, self._choice_by_cell[t].strata - 1
        cells, chosen = np.arange(len(action)), np.where(choice == DEFER, action, choice)
        return _FittedReturns(fitted[action, :, cells].T, fitted[chosen, :, cells].T)

    def _later_gains(self) -> _FittedReturns | None:
        """Return what consulting the policy at later steps adds to Q, as (cell, ε).

        It is found by backward induction from the last step, once, with the episodes weighted as
        logged. It is None if the setting has no model of the returns.
        """
        log, later_by_step = self.values.log, []
        # This is each episode's gain from the next step onwards, for each ε.
        gain_ahead = np.zeros((len(self.steps), len(log.counts)))
        for t, estimator in reversed(list(enumerate(self.values.estimators))):
            cells = estimator.cells
            if (q := self._fitted_returns(t, cells.as_logged.returns_target)) is None:
                return None
            mass = np.repeat(cells.as_logged.mass, len(self.steps), axis=0)
            later = self._fitted_returns(t, RegressionTarget(mass, cells.means(gain_ahead)))
            assert later is not None
            change = (q.chosen + later.chosen) - (q.logged + later.logged)
            gain_ahead[:, log.steps[t].episode] = (later.logged + self.steps[:, None] * change)[
                :, cells.cell_of_row
            ]
            later_by_step.append(later)
        sides = zip(*later_by_step[::-1], strict=True)
        return _FittedReturns(*(np.ascontiguousarray(np.hstack(side).T) for side in sides))

    def _gains(self, weights: Floats, draws: list[CellDraws]) -> Floats:
        """Return the mixed policy's value less the incumbent's, as (draw, ε).

        The importance weights are self-normalised at each time step. The gain is NaN at a step that
        is not `supported`.
        """
        propensities = [
            e.propensities(step_draws)
            for e, step_draws in zip(self.values.estimators, draws, strict=True)
        ]
        q = later = _FittedReturns(np.empty((0, 0)), np.empty((0, 0)))
        if self._later is not None:
            steps = [
                self._fitted_returns(t, step_draws.returns_target)
                for t, step_draws in enumerate(draws)
            ]
            sides = zip(*filter(None, steps), strict=True)
            q = _FittedReturns(*(np.ascontiguousarray(np.hstack(side)) for side in sides))
            later = self._later
        weighted_reward, weight_change = _importance_sums(
            weights, np.hstack(propensities), q, later, self._rows, self.steps, len(draws)
        )
        mass = weights.sum(axis=1)[:, None, None] + weight_change.cumsum(axis=1)
        # If no episode follows the policy throughout, the mass at ε = 1 is rounding error.
        value = divide(weighted_reward, np.where(mass > 1e-9 * mass[..., :1], mass, np.nan)).sum(
            axis=1
        )
        return np.where(self.supported, value - value[:, :1], np.nan)


@numba_kernel
def _importance_sums(
    weights: Floats,
    propensities: Floats,
    q: _FittedReturns,
    later: _FittedReturns,
    rows: _HeldOutRows,
    steps: Floats,
    horizon: int,
) -> tuple[Floats, Floats]:
    """Return the sums of per-decision importance sampling, for each ε of `steps`.

        ρ_t = ρ_{t−1}·(1 − ε + ε·1{agrees}/p)    where the policy is consulted

    ρ starts at the episode's weight. Without fitted returns, a step earns ρ_t·r. With them, the
    mixed policy's Q is `q + later`, and a step earns the doubly robust ρ_t·(r − Q) + ρ_{t−1}·V
    (Jiang and Li, 2016). V takes the logged action to stand for the incumbent's, so it does not
    depend on the fitted p.

    `weights` is (draw, episode), the arrays of `q` are (draw, cell), and those of `later` are
    (cell, ε). The results are the weighted reward and the change in total weight, both as (draw,
    number of steps taken, ε).
    """
    weighted_reward = np.zeros((len(weights), horizon + 1, len(steps)))
    weight_change = np.zeros_like(weighted_reward)
    rho = np.empty(len(steps))
    for draw in range(len(weights)):
        start = 0
        for episode, end in enumerate(rows.ends):
            rho.fill(weights[draw, episode])
            for row in range(start, end):
                t, reward, cell = row - start, rows.reward[row], rows.cell[row]
                if q.logged.size:
                    logged, chosen = q.logged[draw, cell], q.chosen[draw, cell]
                    for i in range(len(steps)):
                        q_logged = logged + later.logged[cell, i]
                        q_chosen = chosen + later.chosen[cell, i]
                        weighted_reward[draw, t, i] += rho[i] * (
                            q_logged + steps[i] * (q_chosen - q_logged)
                        )
                if rows.consulted[row]:
                    ratio_less_one = (
                        1 / propensities[draw, rows.propensity_index[row]] - 1
                        if rows.agrees[row]
                        else -1.0
                    )
                    for i in range(len(steps)):
                        change = rho[i] * steps[i] * ratio_less_one
                        rho[i] += change
                        weight_change[draw, t + 1, i] += change
                if q.logged.size:
                    reward -= q.logged[draw, cell]
                    for i in range(len(steps)):
                        weighted_reward[draw, t + 1, i] += rho[i] * (reward - later.logged[cell, i])
                else:
                    for i in range(len(steps)):
                        weighted_reward[draw, t + 1, i] += rho[i] * reward
            start = end
    return weighted_reward, weight_change


def largest_probable_step(steps: Floats, gain: Floats, probability: float) -> float:
    """Return the last of `steps` before P(gain > 0) first falls below `probability`.

    `gain` is (draw, ε). The walk also stops before a step at which any draw is not finite.
    """
    passes = ((gain > 0).mean(axis=0) >= probability) & np.isfinite(gain).all(axis=0)
    return float(steps[np.cumprod(passes[1:]).sum()])


def curvature(reward_range: float, horizon: int) -> float:
    """Return the curvature bound C of Theorem 2.1: the gain at ε is within Cε² of εG.

        C = R·T·(T² − 1)/3

    R is the range of one step's reward, and T is the horizon.
    """
    return reward_range * horizon * (horizon**2 - 1) / 3


def safe_step(slope: float, curvature: float) -> float:
    """Return the ε in [0, 1] that maximises the guaranteed gain, εG − Cε².

    ε = min(1, G/2C),    or 0 unless the slope G is positive
    """
    if not slope > 0:
        return 0.0
    return 1.0 if slope >= 2 * curvature else slope / (2 * curvature)
