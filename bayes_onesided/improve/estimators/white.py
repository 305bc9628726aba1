"""The white box: the backdoor adjustment for all that the incumbent read."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import expit

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Check
from bayes_onesided.improve.estimators.checks import weight_checks
from bayes_onesided.improve.estimators.estimator import Cells, Draws, Estimator
from bayes_onesided.improve.estimators.features import require_few_features
from bayes_onesided.improve.estimators.regression import Basis, Classifier, Target, divide

_SHUFFLES = 8
_MOST_PAIRS = 20_000


class Backdoor(Estimator):
    """Regress μ(a, o¹, o) = E[Y | a, o¹, o] on o, over the logged pairs of views.

    A smooth μ is never quite right, so its residuals are added back, each over its action's
    fitted probability. Either model then suffices. In a table the residuals are zero.
    """

    def targets(self, draws: Draws) -> Iterator[Target]:
        chances = self.chances(draws)
        for action, coefficients in enumerate(self._outcome_models(draws)):
            fitted = self.cells.bases["both"].predict(coefficients)
            residual = np.where(self.cells.action == action, (draws.returns - fitted) / chances, 0)
            yield self._average(draws, coefficients, residual)

    def printed(self, draws: Draws) -> Iterator[Target]:
        for coefficients in self._outcome_models(draws):
            yield self._average(draws, coefficients, np.zeros_like(draws.mass))

    def chances(self, draws: Draws) -> Floats:
        chances = np.empty_like(draws.mass)
        for action, (yes, no) in enumerate(self._classes(draws)):
            model, taken = self._incumbent[action], self.cells.action == action
            chances[:, taken] = expit(model.basis.predict(model.fit(yes, no))[:, taken])
        return chances

    def forecasts(self, target: Target) -> Floats:
        basis = self.cells.bases["both"]
        return np.stack([basis.predict(basis.fit(own)) for own in self.cells.by_action(target)])

    def checks(self) -> list[Check]:
        cells, logged = self.cells, self.cells.as_logged
        chance = self.chances(logged)[0]
        weights = weight_checks(cells.action, chance, logged.mass[0], cells.levels)
        if cells.bases["both"].width == 1:
            # Frequencies balance exactly, but for empty cells, which are already set aside.
            weights = weights[:-1]
        return [cells.support("both"), *weights]

    def _outcome_models(self, draws: Draws) -> Iterator[Floats]:
        return map(self.cells.bases["both"].fit, self.cells.by_action(draws.logged))

    def _classes(self, draws: Draws) -> Iterator[tuple[Floats, Floats]]:
        for taken in self.cells.by_action(draws.logged):
            yield taken.mass, draws.mass - taken.mass

    @cached_property
    def _incumbent(self) -> list[Classifier]:
        """Each action against the rest."""
        basis = self.cells.bases["both"]
        return [Classifier(basis, yes, no) for yes, no in self._classes(self.cells.as_logged)]

    def _average(self, draws: Draws, coefficients: Floats, residual: Floats) -> Target:
        """Return the target that averages one action's μ over the incumbent's view."""
        return Target(draws.mass, self.cells.bases["both"].predict(coefficients) + residual)


class DensityRatio(Backdoor):
    """Average ratio(o¹, o)·μ over shuffled pairs of views: the paper's equation 10.

    The ratio is the odds from a balanced classifier of logged against shuffled pairs. Where
    the views take few values, every pairing is used in place of random shuffles.
    """

    def __init__(self, cells: Cells, rng: np.random.Generator) -> None:
        super().__init__(cells)
        theirs, ours = cells.views["incumbent"], cells.views["observed"]
        (their_rows, their_group), (our_rows, our_group) = theirs.distinct(), ours.distinct()
        self._theirs = Basis.table(their_group, len(their_rows))
        self._ours = Basis.table(our_group, len(our_rows))
        if min(len(their_rows), len(our_rows)) <= _SHUFFLES or (
            cells.views["both"].discrete and len(their_rows) * len(our_rows) <= _MOST_PAIRS
        ):
            self._partners = np.tile(np.arange(len(their_rows))[:, None], len(our_rows))
        else:
            self._partners = rng.integers(len(their_rows), size=(_SHUFFLES, len(our_rows)))
        left = theirs[their_rows[self._partners.ravel()]]
        right = ours[np.tile(our_rows, len(self._partners))]
        self._shuffled = cells.maps["both"](left + right)
        self.points = ours[our_rows]
        self.basis = cells.maps["observed"](self.points)

        width = cells.bases["incumbent"].width * cells.bases["observed"].width
        require_few_features(width, cells.views["both"])
        pairs = [
            cells.maps["incumbent"](a).crossed(cells.maps["observed"](b))
            for a, b in ((theirs, ours), (left, right))
        ]
        stacked = Basis(
            np.concatenate([basis.strata for basis in pairs]),
            pairs[0].size,
            np.vstack([basis.matrix for basis in pairs]),
        )
        self._pairs = pairs[1]
        logged = cells.as_logged.mass
        self._classifier = Classifier(stacked, *_classes(logged, self._unpaired(logged)))

    def _average(self, draws: Draws, coefficients: Floats, residual: Floats) -> Target:
        unpaired = self._unpaired(draws.mass)
        ratio = np.exp(self._pairs.predict(self._classifier.fit(*_classes(draws.mass, unpaired))))
        shape = (len(ratio), *self._partners.shape)
        mass = (unpaired * ratio).reshape(shape)
        outcome = np.where(mass > 0, self._shuffled.predict(coefficients).reshape(shape), 0)
        total, correction = mass.sum(axis=1), self._ours.fit(Target(draws.mass, residual))[..., 0]
        return Target(total, divide((mass * outcome).sum(axis=1), total) + correction)

    def _unpaired(self, mass: Floats) -> Floats:
        """Return each shuffled pair's mass, scaled to the total of the logged pairs."""
        pairs = self._theirs.totals(mass)[:, self._partners] * self._ours.totals(mass)[:, None]
        pairs = pairs.reshape(len(mass), -1)
        return pairs * (mass.sum(axis=1) / pairs.sum(axis=1))[:, None]


def _classes(paired: Floats, unpaired: Floats) -> tuple[Floats, Floats]:
    return np.hstack([paired, 0 * unpaired]), np.hstack([0 * paired, unpaired])
