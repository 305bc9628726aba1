"""Three ways to find the bridge function h with E[y − h(X, proxy) | X, other proxy] = 0.

Each returns the coefficients of h's features, as (draw, feature).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.improve.estimators.regression import (
    MAX_BLOCK_ENTRIES,
    RegressionTarget,
    row_products,
    solve_normal_equations,
    weighted_moment,
)

# The generative solver averages this many resampled residuals, to cut its simulation error.
_RESIDUAL_RESAMPLES = 32


def bridge_features(x: Floats, modifiers: Floats, proxy: Floats) -> Floats:
    """Return x beside modifiers ⊗ proxy. The proxy may have a leading axis of draws."""
    broadcast_x = np.broadcast_to(x, (*proxy.shape[:-1], x.shape[1]))
    return np.concatenate([broadcast_x, row_products(modifiers, proxy)], axis=-1)


@dataclass(frozen=True, eq=False)
class BridgeEquation:
    """The conditional moment equation of one bridge, on the cells that have one action.

    `x`, `proxy` and `other_proxy` are (row, feature). `proxy` is the bridge's argument, and
    `discrete` says whether it is discrete. `other_proxy` is conditioned on, so it makes the
    instruments. `counts` are the rows' logged counts, and `seed` sets the simulated residuals.
    `modifiers` are the features of `x` with which a proxy's coefficients vary.
    """

    x: Floats
    modifiers: Floats
    proxy: Floats
    other_proxy: Floats
    counts: Floats
    discrete: bool
    seed: int

    @cached_property
    def features(self) -> Floats:
        return bridge_features(self.x, self.modifiers, self.proxy)

    @cached_property
    def instruments(self) -> Floats:
        return bridge_features(self.x, self.modifiers, self.other_proxy)

    def expected_proxy(self, mass: Floats) -> Floats:
        """Return the first-stage fit of the proxy on the instruments, as (draw, row, feature)."""
        instruments = self.instruments
        return instruments @ solve_normal_equations(
            weighted_moment(mass, instruments, instruments),
            weighted_moment(mass, instruments, self.proxy),
        )

    @cached_property
    def simulated_residuals(self) -> Floats:
        """Two independent means of resampled first-stage residuals, as (2, row, feature)."""
        residuals = self.proxy - self.expected_proxy(self.counts[None])[0]
        rng, n = np.random.default_rng(self.seed), len(residuals)
        probabilities = self.counts / self.counts.sum()
        resamples = (
            rng.choice(n, size=(2, n), p=probabilities) for _ in range(_RESIDUAL_RESAMPLES)
        )
        return sum((residuals[rows] for rows in resamples), np.zeros(1)) / _RESIDUAL_RESAMPLES


def game(equation: BridgeEquation, y: RegressionTarget) -> Floats:
    """Solve the minimax game: min over h, max over f, of E[f·(y − h) − f²/2].

    With h linear in the features H, and f in the instruments F, this is two-stage least squares:

        θ = (HᵀWF·(FᵀWF)⁻¹·FᵀWH)⁻¹·HᵀWF·(FᵀWF)⁻¹·FᵀWy

    W holds one draw's weights on the rows.
    """
    instruments = equation.instruments
    cross_moment = weighted_moment(y.mass, instruments, equation.features)
    first_stage = solve_normal_equations(
        weighted_moment(y.mass, instruments, instruments), cross_moment
    ).mT
    return solve_normal_equations(
        first_stage @ cross_moment, first_stage @ ((y.mass * y.value) @ instruments)[..., None]
    )[..., 0]


def generative(equation: BridgeEquation, y: RegressionTarget) -> Floats:
    """Model the proxy's law, then minimise E[(y − h′)(y − h″)] over independent draws from it.

    A continuous proxy's features are their conditional mean plus a resampled residual. For a
    discrete proxy, the sum over its levels is that conditional mean, so nothing is simulated.
    """
    return _second_stage(equation, y, None if equation.discrete else equation.simulated_residuals)


def two_stage(equation: BridgeEquation, y: RegressionTarget) -> Floats:
    """Regress the proxy's features on the instruments, then y on x ⊗ those predictions."""
    return _second_stage(equation, y, None)


def _second_stage(equation: BridgeEquation, y: RegressionTarget, noise: Floats | None) -> Floats:
    """Minimise Σ mass·(y − h′)·(y − h″), where h′ and h″ are the bridge at two simulated proxies.

    Each is the first-stage fit plus one half of `noise`. With no noise, this is least squares.
    """
    expected = equation.expected_proxy(y.mass)
    block_draws, coefficients = max(1, MAX_BLOCK_ENTRIES // equation.features.size), []
    for start in range(0, len(expected), block_draws):
        block = slice(start, start + block_draws)
        if noise is None:
            first = second = bridge_features(equation.x, equation.modifiers, expected[block])
        else:
            # Each draw rotates the simulated residuals by the position of its heaviest row, so
            # that simulation error averages out over the draws and shows in the intervals.
            rows = np.arange(len(equation.x)) - y.mass[block].argmax(axis=1)[:, None]
            first, second = (
                bridge_features(equation.x, equation.modifiers, expected[block] + residuals[rows])
                for residuals in noise
            )
        gram = (first * y.mass[block, :, None]).mT @ second
        right = (first + second).mT @ (y.mass[block] * y.value[block])[..., None]
        coefficients.append(solve_normal_equations(gram + gram.mT, right)[..., 0])
    return np.vstack(coefficients)


SOLVERS: dict[str, Callable[[BridgeEquation, RegressionTarget], Floats]] = {
    "game": game,
    "generative": generative,
    "two_stage": two_stage,
}
