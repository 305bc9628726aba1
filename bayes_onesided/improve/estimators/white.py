"""The white box: the backdoor adjustment for all that the incumbent read."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Check
from bayes_onesided.improve.estimators.checks import MIN_ROWS, weight_checks
from bayes_onesided.improve.estimators.estimator import CellDraws, Cells, Estimator
from bayes_onesided.improve.estimators.regression import (
    Basis,
    RegressionTarget,
    WeightedLogit,
    divide,
)
from bayes_onesided.improve.estimators.terms import require_few_features

# Each observation is paired with this many random incumbent views. The cost grows in proportion.
_PARTNERS_PER_OBSERVATION = 8
# Discrete views with at most this many pairings use them all, and so have no simulation error.
_MAX_ENUMERATED_PAIRS = 20_000


class Backdoor(Estimator):
    """Estimates Q by the doubly robust (augmented inverse-propensity) backdoor adjustment.

        Q(a, o) = E[μ(a, o¹, o) + 1{a}·(Y − μ)/p | o],    μ(a, o¹, o) = E[Y | a, o¹, o]

    o¹ is the incumbent's view, o is the learner's, and p is the action's fitted probability given
    both. It suffices that either μ or p is right. In a table the residuals are zero.
    """

    def targets(self, draws: CellDraws) -> Iterator[RegressionTarget]:
        propensities = self.propensities(draws)
        for action, coefficients in enumerate(self._outcome_models(draws)):
            fitted = self.cells.bases["both"].predict(coefficients)
            residual = np.where(
                self.cells.action == action, (draws.returns - fitted) / propensities, 0
            )
            yield self._average(draws, coefficients, residual)

    def printed_targets(self, draws: CellDraws) -> Iterator[RegressionTarget]:
        for coefficients in self._outcome_models(draws):
            yield self._average(draws, coefficients, np.zeros_like(draws.mass))

    def propensities(self, draws: CellDraws) -> Floats:
        propensities = np.empty_like(draws.mass)
        for action, (positive, negative) in enumerate(self._class_weights(draws)):
            (model, floor), taken = self._propensity_models[action], self.cells.action == action
            log_odds = model.basis[np.flatnonzero(taken)].predict(model.fit(positive, negative))
            propensities[:, taken] = np.maximum(expit(log_odds), floor)
        return propensities

    def fitted_returns(self, target: RegressionTarget) -> Floats:
        basis = self.cells.bases["both"]
        return np.stack(
            [
                basis.predict(basis.fit(action_target))
                for action_target in self.cells.by_action(target)
            ]
        )

    def checks(self) -> list[Check]:
        cells, logged = self.cells, self.cells.as_logged
        propensity = self.propensities(logged)[0]
        overlap_checks = weight_checks(
            cells.action, propensity, logged.mass[0], cells.action_levels
        )
        if cells.bases["both"].width == 1:
            # Frequencies balance exactly, but for empty cells, which are already set aside.
            overlap_checks = overlap_checks[:-1]
        return [cells.support_check("both"), *overlap_checks]

    def _outcome_models(self, draws: CellDraws) -> Iterator[Floats]:
        """Yield the coefficients of μ for each action."""
        return map(self.cells.bases["both"].fit, self.cells.by_action(draws.returns_target))

    def _class_weights(self, draws: CellDraws) -> Iterator[tuple[Floats, Floats]]:
        """Yield, for each action, the cells' mass with that action and with any other."""
        for taken in self.cells.by_action(draws.returns_target):
            yield taken.mass, draws.mass - taken.mass

    @cached_property
    def _propensity_models(self) -> list[tuple[WeightedLogit, float]]:
        """A logistic regression of each action against the rest, and a floor on its probability."""
        basis, models = self.cells.bases["both"], []
        for positive, negative in self._class_weights(self.cells.as_logged):
            model = WeightedLogit(basis, positive, negative)
            log_odds = basis.predict(model.fit(positive, negative))[0]
            floor = _least_rate(log_odds, positive[0], negative[0]) if basis.width > 1 else 0.0
            models.append((model, floor))
        return models

    def _average(
        self, draws: CellDraws, coefficients: Floats, residual: Floats
    ) -> RegressionTarget:
        """Return the target that averages one action's μ over the incumbent's view."""
        return RegressionTarget(
            draws.mass, self.cells.bases["both"].predict(coefficients) + residual
        )


def _least_rate(log_odds: Floats, positive: Floats, negative: Floats) -> float:
    """Return an action's rate in the cells where it is least likely, out to its tenth row.

    A logistic curve falls without end, but an incumbent who explores has a least chance. The log
    cannot vouch for a probability below this rate, and one would give a single row a huge weight.
    """
    order = np.argsort(log_odds)
    if not (enough := log_odds[order][positive[order].cumsum() >= MIN_ROWS]).size:
        return 0.0
    unlikely = log_odds <= enough[0] + 1e-9
    return float(positive[unlikely].sum() / (positive + negative)[unlikely].sum())


class DensityRatio(Backdoor):
    """Average ratio(o¹, o)·μ over shuffled pairs of views: the paper's equation 10.

    The ratio is the odds from a balanced classifier of logged against shuffled pairs. Where
    the views take few values, every pairing is used in place of random shuffles.
    """

    def __init__(self, cells: Cells, rng: np.random.Generator) -> None:
        super().__init__(cells)
        incumbent_view, learner_view = cells.views["incumbent"], cells.views["observed"]
        (incumbent_rows, incumbent_group), (learner_rows, learner_group) = (
            incumbent_view.distinct(),
            learner_view.distinct(),
        )
        self._incumbent_groups = Basis.table(incumbent_group, len(incumbent_rows))
        self._learner_groups = Basis.table(learner_group, len(learner_rows))
        if min(len(incumbent_rows), len(learner_rows)) <= _PARTNERS_PER_OBSERVATION or (
            cells.views["both"].discrete
            and len(incumbent_rows) * len(learner_rows) <= _MAX_ENUMERATED_PAIRS
        ):
            self._partners = np.tile(np.arange(len(incumbent_rows))[:, None], len(learner_rows))
        else:
            self._partners = rng.integers(
                len(incumbent_rows), size=(_PARTNERS_PER_OBSERVATION, len(learner_rows))
            )
        shuffled_incumbent = incumbent_view[incumbent_rows[self._partners.ravel()]]
        shuffled_learner = learner_view[np.tile(learner_rows, len(self._partners))]
        self._shuffled_basis = cells.feature_maps["both"](shuffled_incumbent + shuffled_learner)
        self.target_observations = learner_view[learner_rows]
        self.basis = cells.feature_maps["observed"](self.target_observations)

        width = cells.bases["incumbent"].width * cells.bases["learner"].width
        require_few_features(width, cells.views["both"])
        pair_bases = [
            cells.feature_maps["incumbent"](a).crossed(cells.feature_maps["learner"](b))
            for a, b in ((incumbent_view, learner_view), (shuffled_incumbent, shuffled_learner))
        ]
        stacked = Basis(
            np.concatenate([basis.strata for basis in pair_bases]),
            pair_bases[0].n_strata,
            np.vstack([basis.matrix for basis in pair_bases]),
        )
        self._ratio_basis = pair_bases[1]
        logged = cells.as_logged.mass
        self._classifier = WeightedLogit(
            stacked, *_class_weights(logged, self._shuffled_mass(logged))
        )

    def _average(
        self, draws: CellDraws, coefficients: Floats, residual: Floats
    ) -> RegressionTarget:
        shuffled_mass = self._shuffled_mass(draws.mass)
        ratio = np.exp(
            self._ratio_basis.predict(
                self._classifier.fit(*_class_weights(draws.mass, shuffled_mass))
            )
        )
        shape = (len(ratio), *self._partners.shape)
        mass = (shuffled_mass * ratio).reshape(shape)
        outcome = np.where(mass > 0, self._shuffled_basis.predict(coefficients).reshape(shape), 0)
        total, correction = (
            mass.sum(axis=1),
            self._learner_groups.fit(RegressionTarget(draws.mass, residual))[..., 0],
        )
        return RegressionTarget(total, divide((mass * outcome).sum(axis=1), total) + correction)

    def _shuffled_mass(self, mass: Floats) -> Floats:
        """Return each shuffled pair's mass, scaled to the total of the logged pairs."""
        pairs = (
            self._incumbent_groups.totals(mass)[:, self._partners]
            * self._learner_groups.totals(mass)[:, None]
        )
        pairs = pairs.reshape(len(mass), -1)
        return pairs * (mass.sum(axis=1) / pairs.sum(axis=1))[:, None]


def _class_weights(logged_mass: Floats, shuffled_mass: Floats) -> tuple[Floats, Floats]:
    """Return the weights in the two classes, for the logged pairs followed by the shuffled ones."""
    return np.hstack([logged_mass, 0 * shuffled_mass]), np.hstack([0 * logged_mass, shuffled_mass])
