"""Three ways to find the bridge h with E[y − h(X, proxy) | X, other proxy] = 0.

Each returns the coefficients of h's features, for every draw of the rows' weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.improve.estimators.regression import BLOCK, Target, moment, solve, tensor

_MOST_INTERACTIONS = 8
_SIMULATIONS = 32


def modifiers(x: Floats) -> Floats:
    """Return the features that a proxy's coefficient varies with: all of x, unless it is wide."""
    return x if x.shape[1] <= _MOST_INTERACTIONS else x[:, :1]


def bridge_features(x: Floats, proxy: Floats) -> Floats:
    """Return x ⊗ (1, proxy); or, if x is wide, the two side by side."""
    own = np.broadcast_to(x, (*proxy.shape[:-1], x.shape[1]))
    return np.concatenate([own, tensor(modifiers(x), proxy)], axis=-1)


@dataclass(frozen=True, eq=False)
class Equation:
    """The features of one action's rows."""

    x: Floats
    proxy: Floats  # the bridge's argument
    other: Floats  # the proxy that is conditioned on
    counts: Floats
    discrete: bool  # whether the bridge's argument is
    seed: int

    @cached_property
    def features(self) -> Floats:
        return bridge_features(self.x, self.proxy)

    @cached_property
    def instruments(self) -> Floats:
        return bridge_features(self.x, self.other)

    def expected_proxy(self, mass: Floats) -> Floats:
        """Regress the proxy's features on the instruments; by draw, row and feature."""
        psi = self.instruments
        return psi @ solve(moment(mass, psi, psi), moment(mass, psi, self.proxy))

    @cached_property
    def noise(self) -> Floats:
        """Two independent sets of simulated deviations from `expected_proxy`, each averaged."""
        residuals = self.proxy - self.expected_proxy(self.counts[None])[0]
        rng, n = np.random.default_rng(self.seed), len(residuals)
        law = self.counts / self.counts.sum()
        picks = (rng.choice(n, size=(2, n), p=law) for _ in range(_SIMULATIONS))
        return sum((residuals[rows] for rows in picks), np.zeros(1)) / _SIMULATIONS


def game(equation: Equation, y: Target) -> Floats:
    """Solve min over h, max over f, of E[f·(y − h) − f²/2]. The best reply f has a closed form."""
    psi = equation.instruments
    cross = moment(y.mass, psi, equation.features)
    reply = solve(moment(y.mass, psi, psi), cross).mT
    return solve(reply @ cross, reply @ ((y.mass * y.value) @ psi)[..., None])[..., 0]


def generative(equation: Equation, y: Target) -> Floats:
    """Model the proxy's law, then minimise E[(y − h′)(y − h″)] over independent draws from it.

    A continuous proxy's features are their conditional mean plus a resampled residual. For a
    discrete proxy, the sum over its levels is that conditional mean, so nothing is simulated.
    """
    return _double_regression(equation, y, None if equation.discrete else equation.noise)


def two_stage(equation: Equation, y: Target) -> Floats:
    """Regress the proxy's features on the instruments, then y on x ⊗ those predictions."""
    return _double_regression(equation, y, None)


def _double_regression(equation: Equation, y: Target, noise: Floats | None) -> Floats:
    expected = equation.expected_proxy(y.mass)
    size, coefficients = max(1, BLOCK // equation.features.size), []
    for start in range(0, len(expected), size):
        part = slice(start, start + size)
        if noise is None:
            first = second = bridge_features(equation.x, expected[part])
        else:
            # Each draw deals the simulations to other rows, from its heaviest on, so that
            # their error averages out over the draws and shows in the intervals.
            rows = np.arange(len(equation.x)) - y.mass[part].argmax(axis=1)[:, None]
            first, second = (bridge_features(equation.x, expected[part] + e[rows]) for e in noise)
        gram = (first * y.mass[part, :, None]).mT @ second
        right = (first + second).mT @ (y.mass[part] * y.value[part])[..., None]
        coefficients.append(solve(gram + gram.mT, right)[..., 0])
    return np.vstack(coefficients)


SOLVERS: dict[str, Callable[[Equation, Target], Floats]] = {
    "game": game,
    "generative": generative,
    "two_stage": two_stage,
}
