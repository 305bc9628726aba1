"""The white box: the backdoor adjustment for all that the incumbent read."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import expit

from bayes_onesided.arrays import Floats
from bayes_onesided.improve.checks import Check, weight_checks
from bayes_onesided.improve.estimator import Cells, Draws, Estimator
from bayes_onesided.improve.features import require_few_features
from bayes_onesided.improve.regression import Basis, Classifier, Target, divide

_SHUFFLES = 8
_MOST_PAIRS = 20_000


class Backdoor(Estimator):
    """Regress μ(a, o¹, o) = E[Y | a, o¹, o] on o, over the logged pairs of views."""

    def targets(self, draws: Draws) -> Iterator[Target]:
        for coefficients in self._outcome_models(draws):
            yield Target(draws.mass, self.cells.bases["both"].predict(coefficients))

    def chances(self, draws: Draws) -> Floats:
        return self._cell_chances(draws)[:, self.cells.of_row]

    def checks(self) -> list[Check]:
        cells, logged = self.cells, self.cells.as_logged
        chance = self._cell_chances(logged)[0]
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

    def _cell_chances(self, draws: Draws) -> Floats:
        chances = np.empty_like(draws.mass)
        for action, (yes, no) in enumerate(self._classes(draws)):
            model, taken = self._incumbent[action], self.cells.action == action
            chances[:, taken] = expit(model.basis.predict(model.fit(yes, no))[:, taken])
        return chances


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

    def targets(self, draws: Draws) -> Iterator[Target]:
        unpaired = self._unpaired(draws.mass)
        ratio = np.exp(self._pairs.predict(self._classifier.fit(*_classes(draws.mass, unpaired))))
        shape = (len(ratio), *self._partners.shape)
        mass = (unpaired * ratio).reshape(shape)
        for coefficients in self._outcome_models(draws):
            outcome = np.where(mass > 0, self._shuffled.predict(coefficients).reshape(shape), 0)
            total = mass.sum(axis=1)
            yield Target(total, divide((mass * outcome).sum(axis=1), total))

    def _unpaired(self, mass: Floats) -> Floats:
        """Return each shuffled pair's mass, scaled to the total of the logged pairs."""
        pairs = self._theirs.totals(mass)[:, self._partners] * self._ours.totals(mass)[:, None]
        pairs = pairs.reshape(len(mass), -1)
        return pairs * (mass.sum(axis=1) / pairs.sum(axis=1))[:, None]


def _classes(paired: Floats, unpaired: Floats) -> tuple[Floats, Floats]:
    return np.hstack([paired, 0 * unpaired]), np.hstack([0 * paired, unpaired])
