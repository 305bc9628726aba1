"""The likelihood, written once for NumPy arrays, PyTensor variables and jets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, take_rows
from bayes_onesided.families import Family, Law, Predictor
from bayes_onesided.families.math import Tensor, exp, softplus


@dataclass(frozen=True, eq=False)
class Features:
    """What is known of applicants before the decision, with rows on the last axis.

    Attributes
    ----------
    covariates, shadow
        The outcome's terms that have no shadow and those that have one, each as (term, row).
    approval
        The approval model's terms, as (term, row).
    leak
        The standardised shadow that δ multiplies, or zeros if there is no leak.
    stratum
        The group whose γ applies to each row.
    """

    covariates: Floats
    shadow: Floats
    approval: Floats
    leak: Floats
    stratum: Ints

    @property
    def outcome_terms(self) -> tuple[Floats, Floats]:
        return self.covariates, self.shadow

    def __len__(self) -> int:
        return len(self.leak)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(**{f.name: take_rows(getattr(self, f.name), rows) for f in fields(self)})


@dataclass(frozen=True, eq=False)
class Rows(Features):
    """The fitted table as arrays, with rows on the last axis. Flags are 0.0 or 1.0.

    Attributes
    ----------
    encoded
        The outcome as the family encodes it, as (quantity, row). It is a filler where not `seen`.
    targets
        What payoffs are linear in, as (target, row). It is 0 where not `seen`.
    judged
        1 unless a rule decided the row.
    override
        1 if the row was judged only because somebody picked it by hand from a rule's zone. It
        speaks for itself, and for nobody else.
    offered
        1 if the row was approved or is in the test cell.
    test_chance
        The chance of entering the test cell if rejected.
    resampling_unit
        The cluster, or bundle of clusters, with which the row shares its bootstrap weight.
    """

    approved: Floats
    encoded: Floats
    targets: Floats
    weight: Floats
    cluster: Ints
    seen: Floats
    judged: Floats
    override: Floats
    offered: Floats
    booked: Floats
    test_chance: Floats
    resampling_unit: Ints

    @property
    def in_outcome_regression(self) -> Floats:
        """1 where the outcome was seen and follows f₁, as all do but those of judged rejects."""
        return self.seen * (1 - self.judged * (1 - self.approved))

    @property
    def in_approval_regression(self) -> Floats:
        """1 where the row was judged in the usual way, and so tells how underwriters decide."""
        return self.judged - self.override

    @property
    def automatic_approval(self) -> Floats:
        """1 where a rule approved."""
        return (1 - self.judged) * self.approved

    @property
    def judged_reject(self) -> Floats:
        """1 for the judged rejects."""
        return self.judged * (1 - self.approved)


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws of the parameters on the internal scale.

    `coef` is (draw, coefficient). `scales` are those of the penalised terms, as (draw, scale).
    `selection` is γ, as (draw, group).
    """

    coef: Floats
    scales: Floats
    selection: Floats

    def __len__(self) -> int:
        return len(self.selection)

    def __getitem__(self, draws: Any) -> "Draws":
        return Draws(*(getattr(self, field.name)[draws] for field in fields(self)))

    def gamma(self, rows: Features) -> Floats:
        """Return γ so that it broadcasts to (draw, row)."""
        return self.selection if self.selection.shape[1] == 1 else self.selection[:, rows.stratum]

    def mean(self) -> "Draws":
        """Return the mean as a single draw."""
        return Draws(*(getattr(self, f.name).mean(axis=0, keepdims=True) for f in fields(self)))


class Channel(NamedTuple):
    """One matrix product within a linear predictor.

    `span` selects the coefficients. `matrix` names the field of `Features` that they multiply, and
    is None for a predictor that is one number for everybody.
    """

    matrix: str | None
    span: slice


@dataclass(frozen=True)
class _PointMass:
    """A law with all its mass at `value`, so that K(t) = t·value and M(t) = value.

    With `identify="formula"` it replaces the law at (u, z̄). The approval model then has no term
    K(−γ | u, z̄), and the outcome is only centred.
    """

    value: Tensor

    def log_mgf(self, tilt: Tensor) -> Tensor:
        return tilt * self.value

    def tilted_mean(self, tilt: Floats) -> Floats:
        return self.value + 0 * tilt


class Applicants(NamedTuple):
    """The model for each row: the approved outcomes' `law`, and the `logit` of P(A = 1 | x)."""

    law: Law
    logit: Tensor


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The likelihood of the two regressions: the approved outcomes' law f₁, and approval p.

    It holds no rows, so it is cheap to send to a worker. The two regressions share no parameter,
    and neither depends on γ.

    Attributes
    ----------
    predictors, constants
        Those of the family's calibration.
    widths
        The numbers of columns in the covariate, shadow and approval matrices.
    outcome_centre
        With `identify="formula"`, the mean of what selection acts on. Otherwise it is None.
    judged
        Whether any row was judged.
    shifted
        Whether outcomes under a rule have a separate intercept. They need one if there are judged
        rows too, since nobody picked a rule's loans for their outcome.
    instrumented
        Whether the last column of the covariate matrix, and of the approval's, is an instrument.
    """

    family: Family
    predictors: Sequence[Predictor]
    constants: Mapping[str, Tensor]
    widths: tuple[int, int, int]
    outcome_centre: float | None
    judged: bool = True
    shifted: bool = False
    instrumented: bool = False

    @cached_property
    def predictor_spans(self) -> list[slice]:
        """Where each predictor's coefficients lie: those of the covariates, then the shadows."""
        ends = np.cumsum([0, *(sum(self.widths[:2]) if p.varies else 1 for p in self.predictors)])
        return list(map(slice, ends[:-1].tolist(), ends[1:].tolist()))

    @property
    def outcome_span(self) -> slice:
        """The predictors' coefficients, and then a shift for each predictor that varies."""
        shifts = self.shifted * sum(p.varies for p in self.predictors)
        return slice(0, self.predictor_spans[-1].stop + shifts)

    @property
    def approval_span(self) -> slice:
        """The coefficients of the approval terms, and then of the shadows'."""
        return slice(start := self.outcome_span.stop, start + self.widths[2] + self.widths[1])

    @cached_property
    def channels(self) -> list[Channel]:
        """Each predictor's channels in turn, then the chance of approval's."""
        (covariates, shadow, approval), channels = self.widths, []

        def with_shadow(name: str, width: int, span: slice) -> list[Channel]:
            main = Channel(name, slice(span.start, span.start + width))
            return [main, *[Channel("shadow", slice(span.start + width, span.stop))] * bool(shadow)]

        for p, span in zip(self.predictors, self.predictor_spans, strict=True):
            channels += (
                with_shadow("covariates", covariates, span) if p.varies else [Channel(None, span)]
            )
        return channels + with_shadow("approval", approval, self.approval_span)

    def linear(self, coef: Tensor, rows: Features) -> list[Tensor]:
        """Return each channel's value for each row. `coef` may have a leading axis of draws."""
        return [_value(channel, coef, rows) for channel in self.channels]

    def law(self, inputs: Iterable[Tensor]) -> Law:
        """Return the outcome's law, given the sum of each predictor's terms."""
        scaled = [p.centre + p.unit * x for p, x in zip(self.predictors, inputs, strict=True)]
        linked = [
            exp(x) if p.link == "log" else x for p, x in zip(self.predictors, scaled, strict=True)
        ]
        return self.family.law(linked, self.constants)

    def law_at_mean_shadow(self, inputs: Iterable[Tensor]) -> Law | _PointMass:
        """Return the law at (u, z̄), given each predictor's sum without the shadows' terms."""
        return self.law(inputs) if self.outcome_centre is None else _PointMass(self.outcome_centre)

    def applicants(self, linear: Sequence[Tensor]) -> Applicants:
        """Return the model for each row, from `linear`."""
        channels = iter(linear)
        law = self.law(self._inputs(channels))
        return Applicants(law, reduce(add, channels))

    def at(self, coef: Tensor, rows: Features) -> Applicants:
        """Return the model for each draw and row, as if every row had been judged."""
        return self.applicants(self.linear(coef, rows))

    def outcome_law(self, coef: Tensor, rows: Rows) -> Law:
        """Return f₁ for each draw and row of the fitted table, shifted where a rule decided."""
        inputs = self._inputs(_value(channel, coef, rows) for channel in self.channels)
        varying = (i for i, predictor in enumerate(self.predictors) if predictor.varies)
        shifts = range(self.predictor_spans[-1].stop, self.outcome_span.stop)
        for i, shift in zip(varying, shifts, strict=False):
            inputs[i] = inputs[i] + coef[..., shift, None] * (1 - rows.judged)
        return self.law(inputs)

    def approval_logit(self, coef: Tensor, rows: Features) -> Tensor:
        """Return logit P(A = 1 | x) for each draw and row."""
        approval_channels = (c for c in self.channels if c.span.start >= self.approval_span.start)
        return reduce(add, (_value(channel, coef, rows) for channel in approval_channels))

    def pointwise_log_likelihood(self, coef: Floats, rows: Rows) -> Floats:
        """Return each row's weighted log likelihood under each draw, as (draw, row)."""
        outcome = self.outcome_law(coef, rows).logp(rows.encoded) * rows.in_outcome_regression
        logit = self.approval_logit(coef, rows)
        return row_logp(rows.approved, logit, outcome, rows.in_approval_regression, rows.weight)

    def _inputs(self, channels: Iterator[Tensor]) -> list[Tensor]:
        """Return each predictor's sum, taking its channels from the iterator.

        The channels of approval are left in the iterator.
        """
        has_shadow_channel = (p.varies and self.widths[1] for p in self.predictors)
        return [
            next(channels) + next(channels) if paired else next(channels)
            for paired in has_shadow_channel
        ]


def _value(channel: Channel, coef: Tensor, rows: Features) -> Tensor:
    matrix, span = channel
    return coef[..., span] @ getattr(rows, matrix) if matrix else coef[..., span.start, None]


def approval_logp(approved: Tensor, logit: Tensor) -> Tensor:
    """Return the Bernoulli log likelihood of a decision, a·logit − log(1 + exp(logit))."""
    return approved * logit - softplus(logit)


def row_logp(
    approved: Tensor, logit: Tensor, outcome_logp: Tensor, judged: Tensor, weight: Tensor
) -> Tensor:
    """Return each row's weighted log likelihood.

        weight·(judged·log p(a | x) + log f₁(y | x))

    The caller sets `outcome_logp` to 0 where the outcome does not count. The arrays broadcast, with
    rows on the last axis.
    """
    return weight * (judged * approval_logp(approved, logit) + outcome_logp)
