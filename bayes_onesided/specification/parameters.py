"""The coefficient vector: each entry's prior, its name, and its value in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.data.design.encoders import Piece
from bayes_onesided.families import Predictor
from bayes_onesided.families.math import Tensor, exp
from bayes_onesided.specification.priors import Priors


@dataclass(frozen=True, eq=False)
class Variable:
    """A variable of the posterior: `shift + factor * coef[index]`, exponentiated if `log`."""

    dims: tuple[str, ...]
    index: Ints
    shift: Tensor
    factor: Tensor
    log: bool = False

    def report(self, coef: Tensor) -> Tensor:
        value = self.shift + self.factor * coef[..., self.index]
        return exp(value) if self.log else value

    def internal(self, reported: Floats) -> Floats:
        """Undo `report`."""
        return ((np.log(reported) if self.log else reported) - self.shift) / self.factor


class Parts(NamedTuple):
    """Where each part lies in a point: coefficients, then the normal scores of δ and of γ."""

    coef: slice
    leak: int
    selection: int
    nuisance: slice  # everything but γ
    size: int


@dataclass(frozen=True, eq=False)
class Parameters:
    """`group` is each coefficient's position among the penalised `smooths`, or -1 if linear."""

    labels: list[str]
    group: Ints
    smooths: list[str]
    variables: dict[str, Variable]
    coords: dict[str, list[str]]
    priors: Priors

    @property
    def parts(self) -> Parts:
        count = len(self.group)
        return Parts(slice(count), count, count + 1, slice(count + 1), count + 2)

    def prior_sd(self, scales: Floats) -> Floats:
        """Return each coefficient's prior standard deviation, given the smooths' scales."""
        linear = np.full((*scales.shape[:-1], 1), self.priors.coefficient_scale)
        return np.concatenate([scales, linear], axis=-1)[..., self.group]

    def log_prior(self, coef: Floats, scales: Floats) -> tuple[Floats, Floats]:
        """Return the log prior of each standardised coefficient, and of each scale."""
        return (
            _normal_logpdf(coef, self.prior_sd(scales)),
            _normal_logpdf(scales, self.priors.smooth_scale) + np.log(2),
        )


def lay_out(
    predictors: Sequence[Predictor], outcome: list[Piece], approval: list[Piece], priors: Priors
) -> Parameters:
    """Name the coefficients in the order of `Likelihood.channels`."""
    labels: list[str] = []
    group: list[int] = []
    smooths: list[str] = []

    def add(owner: Predictor, pieces: list[Piece]) -> tuple[Ints, Floats, Floats]:
        start = len(labels)
        for piece in pieces:
            labels.extend(f"{owner.name}: {label}" for label in piece.labels)
            scale = f"{owner.name}: {piece.shared or piece.name}"
            if piece.penalised and scale not in smooths:
                smooths.append(scale)
            group.extend([smooths.index(scale) if piece.penalised else -1] * len(piece.labels))
        units = np.concatenate([piece.units for piece in pieces])
        shift = np.where(np.arange(len(units)) == 0, owner.centre, 0.0)
        return np.arange(start, len(labels)), shift, owner.unit / units

    variables, varying = {}, []
    for predictor in predictors:
        if predictor.varies:
            varying.append(add(predictor, outcome))
        else:
            index, shift, factor = (part[0] for part in add(predictor, outcome[:1]))
            variables[predictor.name] = Variable((), index, shift, factor, predictor.link == "log")
    index, shift, factor = (np.array(parts) for parts in zip(*varying, strict=True))
    variables["outcome_coef"] = Variable(("predictor", "outcome_term"), index, shift, factor)
    variables["approval_coef"] = Variable(("approval_term",), *add(Predictor("approval"), approval))
    coords = {
        "predictor": [
            p.name if p.link != "log" else f"log_{p.name}" for p in predictors if p.varies
        ],
        "outcome_term": [label for piece in outcome for label in piece.labels],
        "approval_term": [label for piece in approval for label in piece.labels],
        "smooth": smooths,
    }
    return Parameters(labels, np.array(group), smooths, variables, coords, priors)


def _normal_logpdf(value: Floats, sd: Any) -> Floats:
    return -0.5 * (value / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
