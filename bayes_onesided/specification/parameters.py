"""The coefficient vector: each entry's prior, its name, and its value in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.data.design.encoders import Piece
from bayes_onesided.errors import DataError
from bayes_onesided.families import Predictor
from bayes_onesided.specification.priors import Priors

STRATUM = "selection_group"  # the dimension of γ, if groups have one each


@dataclass(frozen=True, eq=False)
class Variable:
    """A variable of the posterior: `shift + factor * coef[index]`, exponentiated if `log`."""

    dims: tuple[str, ...]
    index: Ints
    shift: Floats
    factor: Floats
    log: bool = False

    def to_reported(self, coef: Floats) -> Floats:
        """Return the variable in the user's units. `coef` has coefficients on its last axis."""
        value = self.shift + self.factor * coef[..., self.index]
        return np.exp(value) if self.log else value

    def to_internal(self, reported: Floats) -> Floats:
        """Return the coefficients behind a value in the user's units, inverting `to_reported`."""
        return ((np.log(reported) if self.log else reported) - self.shift) / self.factor


class CoefficientPrior(NamedTuple):
    """Independent normal priors on coefficients. Each array has one entry for each coefficient.

    Penalised coefficients have a number from 0 in `groups`. Those of one group share an SD, called
    its scale, whose prior is HalfNormal(`smooth_scale`). Those in group −1 have the fixed `sd`.
    """

    groups: Ints
    mean: Floats
    sd: Floats
    smooth_scale: float

    def subset(self, index: Any) -> "CoefficientPrior":
        """Return the prior of the coefficients that `index` selects."""
        return CoefficientPrior(
            self.groups[index], self.mean[index], self.sd[index], self.smooth_scale
        )

    def standard_deviations(self, scales: Floats) -> Floats:
        """Return each coefficient's standard deviation. `scales` may have an axis of draws."""
        padded = np.concatenate([scales, np.ones((*scales.shape[:-1], 1))], axis=-1)
        return np.where(self.groups < 0, self.sd, padded[..., self.groups])

    def precision(self, scales: Floats) -> Floats:
        return self.standard_deviations(scales) ** -2

    def scales(self, precision: Floats | None = None) -> Floats:
        """Return each group's scale from the coefficients' precision, or else a starting value."""
        scales = np.full(self.groups.max() + 2, self.smooth_scale, dtype=float)
        if precision is not None:
            scales[self.groups] = precision**-0.5
        return scales[:-1]


@dataclass(frozen=True, eq=False)
class Parameters:
    """The layout of the coefficient vector.

    Attributes
    ----------
    labels
        Each coefficient's name.
    group
        Each coefficient's position among the `smooths`, or -1 if it is not penalised.
    smooths
        The names of the learned scales.
    variables, coords
        The posterior's named variables, and the labels along their dimensions.
    """

    labels: list[str]
    group: Ints
    smooths: list[str]
    variables: dict[str, Variable]
    coords: dict[str, list[Any]]
    priors: Priors

    @cached_property
    def stated_mean_and_sd(self) -> tuple[Floats, Floats]:
        """Each coefficient's prior mean, and the SD that the user stated for it or else NaN."""
        mean, sd = np.zeros(len(self.group)), np.full(len(self.group), np.nan)
        for name, belief in self.priors.coefficients.items():
            i, shift, factor = self._find(name)
            if np.isfinite(sd[i]):
                raise DataError(f"Priors.coefficients names {self.labels[i]!r} twice. Keep one.")
            mean[i] = (belief.value(0.0) - shift) / factor
            sd[i] = belief.sd_equivalent / abs(factor)
        return mean, sd

    @cached_property
    def default_prior(self) -> CoefficientPrior:
        """The prior of a model in which no coefficient has a stated one."""
        zeros = np.zeros(len(self.group))
        scale, smooth = self.priors.coefficient_scale, self.priors.smooth_scale
        return CoefficientPrior(self.group, zeros, zeros + scale, smooth)

    @cached_property
    def prior(self) -> CoefficientPrior:
        mean, sd = self.stated_mean_and_sd
        return self.default_prior._replace(
            mean=mean, sd=np.where(np.isnan(sd), self.default_prior.sd, sd)
        )

    def has_coefficient(self, name: str) -> bool:
        """Tell whether `Priors.coefficients` may use this name."""
        try:
            return bool(self._find(name))
        except DataError:
            return False

    def _find(self, name: str) -> tuple[int, float, float]:
        """Return a named coefficient's position, and its shift and factor to the user's units."""
        by_name: dict[str, tuple[int, float, float]] = {}
        for title in ("outcome_coef", "approval_coef"):
            variable = self.variables[title]
            names = product(*(self.coords[dim] for dim in variable.dims))
            entries = (np.ravel(a) for a in (variable.index, variable.shift, variable.factor))
            for labels, entry in zip(names, zip(*entries, strict=True), strict=True):
                if self.group[entry[0]] < 0:
                    by_name[f"{title}[{', '.join(labels)}]"] = by_name[self.labels[entry[0]]] = (
                        entry
                    )
                    by_name.setdefault(labels[-1], entry)
        squeezed = {key.replace(" ", "").casefold(): entry for key, entry in by_name.items()}
        if match := by_name.get(name) or squeezed.get(name.replace(" ", "").casefold()):
            return match
        raise DataError(
            f"Priors.coefficients names {name!r}, which is not a plain coefficient of this model. "
            f"Use any of {columns.listing([key for key in by_name if '_coef[' in key])}. The parts "
            "of a curve, and pooled levels, share a learned scale instead."
        )

    def log_prior(self, coef: Floats, scales: Floats) -> tuple[Floats, Floats]:
        """Return the log prior of each standardised coefficient, and of each scale.

        A penalised coefficient gets 0. Its distribution is the middle level of a hierarchy, and
        power-scaling is meant for the top level alone.
        """
        return (
            _normal_logpdf(coef - self.prior.mean, self.prior.sd) * (self.group < 0),
            _normal_logpdf(scales, self.priors.smooth_scale) + np.log(2),
        )


def lay_out_parameters(
    predictors: Sequence[Predictor],
    outcome: list[Piece],
    approval: list[Piece],
    priors: Priors,
    strata: Sequence[Any],
    shifted: bool,
) -> Parameters:
    """Name the coefficients in the order in which `Likelihood` reads them."""
    labels: list[str] = []
    group: list[int] = []
    smooths: list[str] = []

    def add(predictor: Predictor, pieces: list[Piece]) -> tuple[Ints, Floats, Floats]:
        start = len(labels)
        for piece in pieces:
            labels.extend(f"{predictor.name}: {label}" for label in piece.labels)
            scale = f"{predictor.name}: {piece.shared or piece.name}"
            if piece.penalised and scale not in smooths:
                smooths.append(scale)
            group.extend([smooths.index(scale) if piece.penalised else -1] * len(piece.labels))
        units = np.concatenate([piece.units for piece in pieces])
        shift = np.where(np.arange(len(units)) == 0, predictor.centre, 0.0)
        return np.arange(start, len(labels)), shift, predictor.unit / units

    variables, varying = {}, []
    for predictor in predictors:
        if predictor.varies:
            varying.append(add(predictor, outcome))
        else:
            index, shift, factor = (array[0] for array in add(predictor, outcome[:1]))
            variables[predictor.name] = Variable((), index, shift, factor, predictor.link == "log")
    index, shift, factor = (np.array(arrays) for arrays in zip(*varying, strict=True))
    variables["outcome_coef"] = Variable(("predictor", "outcome_term"), index, shift, factor)
    if shifted:
        index = len(labels) + np.arange(len(varying))
        labels += [f"{p.name}: automatic" for p in predictors if p.varies]
        group += [-1] * len(varying)
        units = np.array([p.unit for p in predictors if p.varies])
        variables["automatic_shift"] = Variable(("predictor",), index, 0 * units, units)
    variables["approval_coef"] = Variable(("approval_term",), *add(Predictor("approval"), approval))
    coords = {
        "predictor": [
            p.name if p.link != "log" else f"log_{p.name}" for p in predictors if p.varies
        ],
        "outcome_term": [label for piece in outcome for label in piece.labels],
        "approval_term": [label for piece in approval for label in piece.labels],
        "smooth": smooths,
        STRATUM: list(strata),
    }
    return Parameters(labels, np.array(group), smooths, variables, coords, priors)


def _normal_logpdf(value: Floats, sd: Any) -> Floats:
    return -0.5 * (value / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
