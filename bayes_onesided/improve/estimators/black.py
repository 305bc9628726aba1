"""The black box: proximal causal inference from two proxies, Z and W, of the hidden state."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.checks import Check
from bayes_onesided.improve.estimators.canonical import (
    CanonicalCorrelations,
    canonical_correlations,
)
from bayes_onesided.improve.estimators.checks import make_check
from bayes_onesided.improve.estimators.estimator import CellDraws, Cells, Estimator
from bayes_onesided.improve.estimators.products import Response, select_modifiers
from bayes_onesided.improve.estimators.regression import (
    RegressionTarget,
    solve_normal_equations,
    weighted_moment,
)
from bayes_onesided.improve.estimators.solvers import (
    SOLVERS,
    BridgeEquation,
    bridge_features,
)

# A stratum is estimated only if its proxies pass the rank test at this conventional level.
_RANK_TEST_LEVEL = 0.05
# The test for one more state is stricter, so that noise seldom adds a state or a warning.
_EXTRA_STATE_TEST_LEVEL = 0.005
# Proxies are weak below this n·ρ² for each coefficient, as in the rule F < 10 for instruments.
_MIN_STRENGTH = 10
# A further direction needs this n·ρ² for each coefficient, since a weak one adds only noise.
_MIN_STRENGTH_TO_ADD_STATE = 50
# A proxy's coefficient varies with at most this many features of X, since each costs precision.
_MAX_EFFECT_MODIFIERS = 8


@dataclass(frozen=True, eq=False)
class _Arm:
    """One action within one stratum of X, with each proxy cut to `rank` − 1 canonical variates.

    `rows` lists all cells of the stratum, and `taken` marks those among them that have this action.
    `w_features` holds the outcome bridge's features for all of `rows`. `outcome_equation` is for
    the bridge g(X, W), given Z, and `action_equation` is for the bridge q(X, Z), given W.
    """

    action: int
    stratum: int
    rows: Ints
    taken: Bools
    proxies: CanonicalCorrelations
    rank: int
    w_features: Floats
    outcome_equation: BridgeEquation
    action_equation: BridgeEquation

    @property
    def strength(self) -> float:
        """n·ρ² of the last canonical direction in use, divided by its number of coefficients."""
        return self.proxies.strength(self.rank) / self.outcome_equation.modifiers.shape[1]


class OutcomeBridge(Estimator):
    """Estimates Q by the outcome bridge g, as in the paper's Theorem 2.3.

        E[Y − g(a, X, W) | a, X, Z] = 0,    Q(a, X) = E[g(a, X, W) | X]

    Nothing is estimated in a stratum of X where the proxies fail the rank test under any action.
    """

    def __init__(
        self, cells: Cells, n_states: int | None, solver: str, rng: np.random.Generator
    ) -> None:
        super().__init__(cells)
        self._solve = SOLVERS[solver]
        self._arms = list(_make_arms(cells, n_states, rng))
        self._unidentified_strata = {
            arm.stratum for arm in self._arms if arm.proxies.p_value(arm.rank) > _RANK_TEST_LEVEL
        }

    def targets(self, draws: CellDraws) -> Iterator[RegressionTarget]:
        return self.printed_targets(draws)

    def printed_targets(self, draws: CellDraws) -> Iterator[RegressionTarget]:
        for arms in self._identified_arms():
            bridge = np.full_like(draws.mass, np.nan)
            for arm in arms:
                action_cells = arm.rows[arm.taken]
                coefficients = self._solve(
                    arm.outcome_equation,
                    RegressionTarget(draws.mass[:, action_cells], draws.returns[:, action_cells]),
                )
                bridge[:, arm.rows] = np.where(
                    arm.proxies.covered, coefficients @ arm.w_features.T, np.nan
                )
            yield RegressionTarget(draws.mass, bridge)

    def checks(self) -> list[Check]:
        arms = self._arms
        worst_rank = max(arms, key=lambda arm: arm.proxies.p_value(arm.rank))
        weakest = min(arms, key=lambda arm: arm.strength)
        most_states = min(arms, key=lambda arm: arm.proxies.p_value(arm.rank + 1))
        strength = weakest.strength
        extra_state_p_value = min(1, len(arms) * most_states.proxies.p_value(most_states.rank + 1))
        return [
            self.cells.support_check("x"),
            make_check(
                "proxy rank (p-value)",
                worst_rank.proxies.p_value(worst_rank.rank),
                not self._unidentified_strata,
                f"The proxies do not tell {worst_rank.rank} states apart "
                f"{self._describe_arm(worst_rank)}. "
                f"Nothing is estimated in {len(self._unidentified_strata)} of "
                f"{len(self.cells.bases['x'].groups)} strata, and the policy defers there. "
                "Log more episodes or find better proxies.",
            ),
            make_check(
                "proxy strength (n·ρ²)",
                strength,
                strength >= _MIN_STRENGTH,
                f"The proxies are weak {self._describe_arm(weakest)}: n·ρ² is {strength:.1f}, "
                f"below {_MIN_STRENGTH}. Intervals are wide, means unstable, and both lean to the "
                "naive figure.",
            ),
            make_check(
                "further states (p-value)",
                extra_state_p_value,
                extra_state_p_value > _EXTRA_STATE_TEST_LEVEL,
                f"The proxies share more than {most_states.rank} states can explain "
                f"{self._describe_arm(most_states)}. "
                "Raise n_states, or doubt that the proxies are valid.",
            ),
        ]

    def _identified_arms(self) -> Iterator[list[_Arm]]:
        """Yield each action's arms, in the strata that passed the rank test."""
        for action in range(len(self.cells.action_levels)):
            yield [
                a
                for a in self._arms
                if a.action == action and a.stratum not in self._unidentified_strata
            ]

    def _describe_arm(self, arm: _Arm) -> str:
        """Return a phrase that names the arm's action and stratum, for a message."""
        x, place = self.cells.views["x"], f"under action {self.cells.action_levels[arm.action]!r}"
        if self.cells.bases["x"].n_strata == 1:
            return place
        stratum = x.only([variable.name for variable in x.variables if variable.levels])
        return f"{place} where {stratum[arm.rows[:1]].labels()[0]}"


class ActionBridge(OutcomeBridge):
    """Estimates Q by the action bridge q, which takes the place of the inverse propensity.

        E[q(a, X, Z) | a, X, W] = 1/P(a | X, W),    Q = E[1{a}·q·Y | X, W]

    The paper reads the outcome bridge g(a, X, W) as Q, though only its mean over W is right.
    `printed_targets` gives that version.
    """

    def targets(self, draws: CellDraws) -> Iterator[RegressionTarget]:
        # 1{a}·q averages 1 given o, so centring Y at V(o) keeps the mean and cuts the noise.
        v = self.basis.predict(self.basis.fit(draws.returns_target))
        for arms in self._identified_arms():
            q = np.full_like(draws.mass, np.nan)
            for arm in arms:
                action_cells = arm.rows[arm.taken]
                coefficients = self._solve(
                    arm.action_equation, _inverse_propensity(arm, draws.mass)
                )
                q[:, arm.rows[arm.proxies.covered]] = 0
                # The bridge may be negative, and clipping it would bias Q.
                q[:, action_cells] = coefficients @ arm.action_equation.features.T
            yield RegressionTarget(draws.mass, v + q * (draws.returns - v))


def _inverse_propensity(arm: _Arm, mass: Floats) -> RegressionTarget:
    """Return 1/P(a | X, W), projected on the instruments f within the action's rows.

        projection = f·(Σ mass·1{a}·f·fᵀ)⁻¹·Σ mass·f

    That needs no model of P, since E[1{a}·f/P] is the mean of f over all rows. `mass` is (draw,
    cell), and the result covers the arm's cells that have its action.
    """
    instruments, action_mass = arm.action_equation.instruments, mass[:, arm.rows[arm.taken]]
    stratum_totals = mass[:, arm.rows] @ arm.w_features
    gram = weighted_moment(action_mass, instruments, instruments)
    coefficients = solve_normal_equations(gram, stratum_totals[..., None])[..., 0]
    return RegressionTarget(action_mass, coefficients @ instruments.T)


def _make_arms(cells: Cells, n_states: int | None, rng: np.random.Generator) -> Iterator[_Arm]:
    """Yield an arm for each stratum of X and each action that was logged in it."""
    all_z, all_w = cells.bases["z"].dense(), cells.bases["w"].dense()
    for stratum, rows in cells.bases["x"].groups.items():
        x, counts = cells.bases["x"].matrix[rows], cells.as_logged.mass[0, rows]
        modifiers = _effect_modifiers(cells, rows, all_z[rows], all_w[rows])
        for action in np.unique(cells.action[rows]):
            taken = cells.action[rows] == action
            proxies = canonical_correlations(x, all_z[rows], all_w[rows], counts * taken)
            rank = n_states or _supported_rank(proxies, modifiers.shape[1])
            z, w = proxies.z[:, : rank - 1], proxies.w[:, : rank - 1]
            outcome_equation, action_equation = (
                BridgeEquation(
                    x[taken],
                    modifiers[taken],
                    proxy[taken],
                    other_proxy[taken],
                    counts[taken],
                    cells.views[role].discrete,
                    int(rng.integers(2**32)),
                )
                for role, proxy, other_proxy in (("w", w, z), ("z", z, w))
            )
            features = bridge_features(x, modifiers, w)
            yield _Arm(
                int(action),
                stratum,
                rows,
                taken,
                proxies,
                rank,
                features,
                outcome_equation,
                action_equation,
            )


def _effect_modifiers(cells: Cells, rows: Ints, z: Floats, w: Floats) -> Floats:
    """Return the features of X with which the proxies' coefficients vary, in one stratum's `rows`.

    That is all of them if they are few. Otherwise it is those that change how the proxies predict
    the action or the return.
    """
    x, action = cells.bases["x"].matrix[rows], cells.action[rows]
    if x.shape[1] <= _MAX_EFFECT_MODIFIERS:
        return x
    counts, returns = cells.as_logged.mass[0, rows], cells.as_logged.returns[0, rows]
    actions, responses = np.unique(action), []
    for taken in action == actions[:, None]:
        responses.append(Response(np.flatnonzero(taken), returns[taken], counts[taken]))
        responses.append(Response(np.arange(len(x)), taken.astype(float), counts, binary=True))
    proxies = canonical_correlations(x, z, w, counts)
    leading = [*proxies.z.T[:1], *proxies.w.T[:1]]
    # Of two actions, one says it all.
    responses = responses[:3] if len(actions) == 2 else responses
    return x[:, select_modifiers(x, leading, responses, _MAX_EFFECT_MODIFIERS)]


def _supported_rank(proxies: CanonicalCorrelations, n_coefficients: int) -> int:
    """Return the number of hidden states that the proxies clearly show, which is at least 2.

    A canonical direction is added while it is significant and strong enough for its
    `n_coefficients`, since weak directions add only noise.
    """
    rank = 2
    while (
        proxies.p_value(rank + 1) < _EXTRA_STATE_TEST_LEVEL
        and proxies.strength(rank + 1) >= _MIN_STRENGTH_TO_ADD_STATE * n_coefficients
    ):
        rank += 1
    return rank
