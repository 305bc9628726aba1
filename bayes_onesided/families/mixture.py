"""A multinomial logit over parts, each with a fixed law: what levels and bins have in common."""

from collections.abc import Sequence

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.families.math import Tensor, atoms_log_mgf, atoms_mean, log, shifted_exps
from bayes_onesided.families.protocol import Law, Predictor


def part_predictors(part: Ints, names: Sequence[str]) -> list[Predictor]:
    """Return the log odds of each part against the first, centred on the observed odds."""
    counts = np.bincount(part, minlength=len(names)) + 0.5
    centres = np.log(counts[1:] / counts[0])
    return [Predictor(name, centre=c) for name, c in zip(names[1:], centres, strict=True)]


def encode_parts(score: Floats, log_density: Floats, part: Ints, parts: int) -> Floats:
    """Return the rows that `Mixture.logp` reads. `log_density` is that within the part."""
    return np.vstack([score, log_density, part == np.arange(1, parts)[:, None]])


class Mixture(Law):
    """`atoms[k]` are equally likely values of part k."""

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
        shift, masses = self._masses(tilt)
        return log(sum(masses)) + shift - self.log_sum

    def tilted_mean(self, tilt: Floats) -> Floats:
        masses = self._masses(tilt)[1]
        means = (atoms_mean(tilt, atoms, atoms) for atoms in self.atoms)
        total: Tensor = sum(mass * mean for mass, mean in zip(masses, means, strict=True))
        return total / sum(masses)

    def sample(self, rng: np.random.Generator) -> Floats:
        part = self._sample_part(rng)
        return np.array(self.atoms)[part, rng.integers(len(self.atoms[0]), size=part.shape)]

    def _sample_part(self, rng: np.random.Generator) -> Ints:
        below = np.cumsum(self.odds[:-1], axis=0) / sum(self.odds)
        return (rng.random(below.shape[1:]) > below).sum(axis=0)

    def _masses(self, tilt: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return a shift, and each part's tilted odds divided by exp(shift)."""
        shift, factors = shifted_exps([atoms_log_mgf(tilt, atoms) for atoms in self.atoms])
        return shift, [odds * factor for odds, factor in zip(self.odds, factors, strict=True)]
