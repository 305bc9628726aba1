"""The family for an outcome with named levels, each of which stands for a number."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.data import columns
from bayes_onesided.data.reader import READER
from bayes_onesided.families.math import Tensor
from bayes_onesided.families.mixture import Mixture, component_predictors, encode_components
from bayes_onesided.families.protocol import Calibration, Family, Law


@dataclass(frozen=True)
class Levels(Family):
    """An outcome such as `Levels({"repaid": 1, "late": 0.5, "default": 0})`.

    Selection acts on the score, and means are mean scores. Payoffs are given level by level,
    and need not follow the scores.

    Parameters
    ----------
    scores
        Each level, and its score.

    Examples
    --------
    >>> named = book.data.assign(repaid=book.data["repaid"].map({1: "good", 0: "bad"}))
    >>> family = bo.families.Levels({"good": 1, "bad": 0})
    >>> model = bo.OneSidedModel(named, **book.roles, family=family)
    """

    scores: Mapping[Hashable, float]

    def __post_init__(self) -> None:
        if not hasattr(self.scores, "items"):
            raise TypeError(
                "Levels needs a mapping from each level to its score, such as "
                f"{{'repaid': 1, 'late': 0.5, 'default': 0}}; got {self.scores!r}."
            )
        scores = {columns.as_python(level): float(score) for level, score in self.scores.items()}
        if len({READER.level(level) for level in scores} - {None}) < len(scores):
            raise ValueError(f"The levels {list(scores)} must differ by more than case or spaces.")
        if len(set(scores.values())) < 2 or not np.isfinite(list(scores.values())).all():
            raise ValueError("Levels needs finite scores, and at least two different ones.")
        object.__setattr__(self, "scores", scores)

    @property
    def levels(self) -> Mapping[Hashable, float]:
        return self.scores

    def calibrate(self, y: Floats) -> Calibration:
        predictors = component_predictors(y.astype(int), [str(level) for level in self.scores])
        return Calibration(predictors, constants={"atoms": np.c_[list(self.scores.values())]})

    def encode(self, y: Floats, constants: Mapping[str, Floats]) -> Floats:
        component = y.astype(int)
        return encode_components(
            constants["atoms"][component, 0], 0 * y, component, len(self.scores)
        )

    def law(self, inputs: Sequence[Tensor], constants: Mapping[str, Tensor]) -> Law:
        return _CategoricalLaw(inputs, constants["atoms"])


class _CategoricalLaw(Mixture):
    """A categorical law: a mixture in which each component is one level, with a single atom."""

    def tilted_outcomes(self, tilt: Floats) -> Sequence[Floats]:
        masses = self._tilted_odds(tilt)[1]
        total = sum(masses)
        return [mass / total for mass in masses[1:]]

    def sample(self, rng: np.random.Generator) -> Floats:
        return self._sample_component(rng).astype(float)
