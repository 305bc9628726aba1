"""A multinomial-logit mixture of fixed components, which `Levels` and `Binned` share."""

from collections.abc import Sequence

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.families.math import Tensor, atoms_log_mgf, atoms_mean, log, shifted_exps
from bayes_onesided.families.protocol import Law, Predictor


def component_predictors(component: Ints, names: Sequence[str]) -> list[Predictor]:
    """Return a predictor for the log odds of each later component against the first.

    Each is centred on the observed log odds, with a half added to every count.
    """
    counts = np.bincount(component, minlength=len(names)) + 0.5
    centres = np.log(counts[1:] / counts[0])
    return [Predictor(name, centre=c) for name, c in zip(names[1:], centres, strict=True)]


def encode_components(
    value: Floats, log_density: Floats, component: Ints, component_count: int
) -> Floats:
    """Return what `Mixture.logp` reads, as (quantity, row).

    The quantities are the value that selection acts on, its log density within its component, and
    an indicator for each component but the first.
    """
    return np.vstack([value, log_density, component == np.arange(1, component_count)[:, None]])


class Mixture(Law):
    """A mixture whose component k is uniform on `atoms[k]`, and has probability πₖ.

        K(t) = log Σ πₖ·exp(Kₖ(t)),    M(t) = Σ πₖ·exp(Kₖ(t))·Mₖ(t) / exp(K(t))

    `log_odds` holds log(πₖ/π₀) for each k from 1, and `atoms` is (component, atom).
    """

    def __init__(self, log_odds: Sequence[Tensor], atoms: Tensor) -> None:
        self.log_odds = log_odds
        self.atoms = [atoms[k] for k in range(len(log_odds) + 1)]
        # Odds, unlike probabilities, each depend on one predictor, which keeps derivatives few.
        shift, self.odds = shifted_exps([0.0, *log_odds])
        self.log_sum = log(sum(self.odds))
        self.log_total = self.log_sum + shift

    def logp(self, y: Tensor) -> Tensor:
        return y[1] + sum(y[2 + k] * odds for k, odds in enumerate(self.log_odds)) - self.log_total

    def log_mgf(self, tilt: Tensor) -> Tensor:
        shift, masses = self._tilted_odds(tilt)
        return log(sum(masses)) + shift - self.log_sum

    def tilted_mean(self, tilt: Floats) -> Floats:
        masses = self._tilted_odds(tilt)[1]
        means = (atoms_mean(tilt, atoms, atoms) for atoms in self.atoms)
        total: Tensor = sum(mass * mean for mass, mean in zip(masses, means, strict=True))
        return total / sum(masses)

    def sample(self, rng: np.random.Generator) -> Floats:
        component = self._sample_component(rng)
        return np.array(self.atoms)[
            component, rng.integers(len(self.atoms[0]), size=component.shape)
        ]

    def _sample_component(self, rng: np.random.Generator) -> Ints:
        cumulative = np.cumsum(self.odds[:-1], axis=0) / sum(self.odds)
        return (rng.random(cumulative.shape[1:]) > cumulative).sum(axis=0)

    def _tilted_odds(self, tilt: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return a shift, and each component's tilted odds divided by exp(shift)."""
        shift, factors = shifted_exps([atoms_log_mgf(tilt, atoms) for atoms in self.atoms])
        return shift, [odds * factor for odds, factor in zip(self.odds, factors, strict=True)]
