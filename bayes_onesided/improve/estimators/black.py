"""The black box: two proxies, Z and W, stand in for the hidden state."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.checks import Check
from bayes_onesided.improve.estimators.canonical import Canonical, canonical
from bayes_onesided.improve.estimators.checks import judged
from bayes_onesided.improve.estimators.estimator import Cells, Draws, Estimator
from bayes_onesided.improve.estimators.regression import Target, moment, solve
from bayes_onesided.improve.estimators.solvers import SOLVERS, Equation, bridge_features, modifiers

_RANK_LEVEL = 0.05
_SPARE_LEVEL = 0.005
_WEAK, _STRONG = 10, 50  # in n·ρ² for each coefficient


@dataclass(frozen=True, eq=False)
class _Arm:
    """One action within one stratum of X, with the proxies cut to `rank` directions."""

    action: int
    stratum: int
    rows: Ints  # all cells of the stratum
    taken: Bools  # those among them that have this action
    proxies: Canonical
    rank: int
    w_features: Floats  # for all of `rows`
    outcome: Equation  # for g(X, W), given Z
    balance: Equation  # for q(X, Z), given W

    @property
    def strength(self) -> float:
        return self.proxies.strength(self.rank) / modifiers(self.outcome.x).shape[1]


class OutcomeBridge(Estimator):
    """Theorem 2.3: solve E[Y − g(a, X, W) | a, X, Z] = 0, then average g over W given X."""

    def __init__(
        self, cells: Cells, n_states: int | None, solver: str, rng: np.random.Generator
    ) -> None:
        super().__init__(cells)
        self._solve = SOLVERS[solver]
        self._tested = list(_arms(cells, n_states, rng))
        self._blind = {
            arm.stratum for arm in self._tested if arm.proxies.p_value(arm.rank) > _RANK_LEVEL
        }

    def targets(self, draws: Draws) -> Iterator[Target]:
        return self.printed(draws)

    def printed(self, draws: Draws) -> Iterator[Target]:
        for arms in self._identified():
            bridge = np.full_like(draws.mass, np.nan)
            for arm in arms:
                own = arm.rows[arm.taken]
                g = self._solve(arm.outcome, Target(draws.mass[:, own], draws.returns[:, own]))
                bridge[:, arm.rows] = np.where(arm.proxies.covered, g @ arm.w_features.T, np.nan)
            yield Target(draws.mass, bridge)

    def checks(self) -> list[Check]:
        arms = self._tested
        blindest = max(arms, key=lambda arm: arm.proxies.p_value(arm.rank))
        weakest = min(arms, key=lambda arm: arm.strength)
        richest = min(arms, key=lambda arm: arm.proxies.p_value(arm.rank + 1))
        strength = weakest.strength
        spare = min(1, len(arms) * richest.proxies.p_value(richest.rank + 1))
        return [
            self.cells.support("x"),
            judged(
                "proxy rank (p-value)",
                blindest.proxies.p_value(blindest.rank),
                not self._blind,
                f"The proxies do not tell {blindest.rank} states apart {self._place(blindest)}. "
                f"Nothing is estimated in {len(self._blind)} of "
                f"{len(self.cells.bases['x'].groups)} strata, and the policy defers there. "
                "Log more episodes or find better proxies.",
            ),
            judged(
                "proxy strength (n·ρ²)",
                strength,
                strength >= _WEAK,
                f"The proxies are weak {self._place(weakest)}: n·ρ² is {strength:.1f}, below "
                f"{_WEAK}. Intervals are wide, means unstable, and both lean to the naive figure.",
            ),
            judged(
                "further states (p-value)",
                spare,
                spare > _SPARE_LEVEL,
                f"The proxies share more than {richest.rank} states can explain "
                f"{self._place(richest)}. Raise n_states, or doubt that the proxies are valid.",
            ),
        ]

    def _identified(self) -> Iterator[list[_Arm]]:
        for action in range(len(self.cells.levels)):
            yield [a for a in self._tested if a.action == action and a.stratum not in self._blind]

    def _place(self, arm: _Arm) -> str:
        x, place = self.cells.views["x"], f"under action {self.cells.levels[arm.action]!r}"
        if self.cells.bases["x"].size == 1:
            return place
        stratum = x.only([variable.name for variable in x.variables if variable.levels])
        return f"{place} where {stratum[arm.rows[:1]].labels()[0]}"


class ActionBridge(OutcomeBridge):
    """Solve E[q(a, X, Z) | a, X, W] = 1/P(a | X, W); then Q = E[1{a}·q·Y | X, W].

    The paper reads g(a, X, W) as Q, though only its mean over W is right: see `printed`.
    """

    def targets(self, draws: Draws) -> Iterator[Target]:
        # 1{a}·q averages 1 given o, so centring Y at V(o) keeps the mean and cuts the noise.
        v = self.basis.predict(self.basis.fit(draws.logged))
        for arms in self._identified():
            q = np.full_like(draws.mass, np.nan)
            for arm in arms:
                own = arm.rows[arm.taken]
                theta = self._solve(arm.balance, _inverse_chance(arm, draws.mass))
                q[:, arm.rows[arm.proxies.covered]] = 0
                q[:, own] = theta @ arm.balance.features.T  # It may be negative, and must stay so.
            yield Target(draws.mass, v + q * (draws.returns - v))


def _inverse_chance(arm: _Arm, mass: Floats) -> Target:
    """Return 1/P(a | X, W), projected on the instruments ψ within the action's rows.

    That needs no model of P, since E[1{a}·ψ/P] is the mean of ψ over all rows.
    """
    psi, own = arm.balance.instruments, mass[:, arm.rows[arm.taken]]
    everyone = mass[:, arm.rows] @ arm.w_features
    return Target(own, solve(moment(own, psi, psi), everyone[..., None])[..., 0] @ psi.T)


def _arms(cells: Cells, n_states: int | None, rng: np.random.Generator) -> Iterator[_Arm]:
    all_z, all_w = cells.bases["z"].dense(), cells.bases["w"].dense()
    for stratum, rows in cells.bases["x"].groups.items():
        x, counts = cells.bases["x"].matrix[rows], cells.as_logged.mass[0, rows]
        for action in np.unique(cells.action[rows]):
            taken = cells.action[rows] == action
            proxies = canonical(x, all_z[rows], all_w[rows], counts * taken)
            rank = n_states or _supported_rank(proxies, modifiers(x).shape[1])
            z, w = proxies.z[:, : rank - 1], proxies.w[:, : rank - 1]
            outcome, balance = (
                Equation(
                    x[taken],
                    proxy[taken],
                    other[taken],
                    counts[taken],
                    cells.views[role].discrete,
                    int(rng.integers(2**32)),
                )
                for role, proxy, other in (("w", w, z), ("z", z, w))
            )
            features = bridge_features(x, w)
            yield _Arm(int(action), stratum, rows, taken, proxies, rank, features, outcome, balance)


def _supported_rank(proxies: Canonical, coefficients: int) -> int:
    """Add directions while each is strong enough for its coefficients; weak ones add only noise."""
    rank = 2
    while (
        proxies.p_value(rank + 1) < _SPARE_LEVEL
        and proxies.strength(rank + 1) >= _STRONG * coefficients
    ):
        rank += 1
    return rank
