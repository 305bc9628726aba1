"""The likelihood, written once for NumPy arrays, PyTensor variables and jets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, spaced
from bayes_onesided.families import Family, Law, Predictor
from bayes_onesided.families.math import Tensor, exp, softplus


@dataclass(frozen=True, eq=False)
class Features:
    """What is known of applicants before the decision, with rows on the last axis.

    The outcome's terms are split into those with a `shadow` and the other `covariates`.
    `leak` is the standardised shadow that δ multiplies, and `stratum` says whose γ applies.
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
        return type(self)(**{f.name: getattr(self, f.name)[..., rows] for f in fields(self)})


@dataclass(frozen=True, eq=False)
class Rows(Features):
    """The fitted table as arrays. Where not `seen`, `encoded` holds a filler and `targets` 0.

    A row is `judged` unless a rule decided it. `chance` is a reject's chance of the test cell.
    """

    approved: Floats
    encoded: Floats
    targets: Floats
    weight: Floats
    cluster: Ints
    seen: Floats
    judged: Floats
    booked: Floats
    chance: Floats


@dataclass(frozen=True, eq=False)
class Draws:
    """Parameters on the internal scale, with draws on the first axis.

    `coef` runs through the `Likelihood.channels`; `scales` are those of the penalised terms.
    `selection` has a second axis if groups have a γ each.
    """

    coef: Floats
    scales: Floats
    selection: Floats
    leak: Floats

    def __len__(self) -> int:
        return len(self.selection)

    def __getitem__(self, draws: Any) -> "Draws":
        return Draws(*(getattr(self, field.name)[draws] for field in fields(self)))

    def gamma(self, rows: Features) -> Floats:
        """Return γ so that it broadcasts to (draw, row)."""
        return self.selection[:, None if self.selection.ndim == 1 else rows.stratum]

    def mean(self) -> "Draws":
        """Return the mean as a single draw."""
        return Draws(*(getattr(self, f.name).mean(axis=0, keepdims=True) for f in fields(self)))

    def thinned(self, most: int) -> "Draws":
        """Return at most `most` evenly spaced draws."""
        return self[spaced(len(self), most)]


class Channel(NamedTuple):
    """Coefficients, and the field of `Features` that they multiply (None for a lone number)."""

    matrix: str | None
    span: slice


@dataclass(frozen=True)
class _Certain:
    """A stand-in for the law at z̄ that turns α(u) into b(u), with the outcome centred."""

    value: Tensor

    def log_mgf(self, tilt: Tensor) -> Tensor:
        return tilt * self.value

    def tilted_mean(self, tilt: Floats) -> Floats:
        return self.value + 0 * tilt


class Applicants(NamedTuple):
    """The model for each row: the approved `law` at x, the `anchor` at (u, z̄), and b(u) + δz."""

    law: Law
    anchor: Law | _Certain
    base: Tensor

    def alpha(self, selection: Tensor) -> Tensor:
        """Return α, where logit φ = α + γy."""
        return self.base + self.anchor.log_mgf(-selection)

    def approval_logit(self, selection: Tensor) -> Tensor:
        """Return logit P(A = 1 | x)."""
        return self.alpha(selection) - self.law.log_mgf(-selection)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """How coefficients and rows combine. It holds no rows, so it is cheap to send to a worker.

    `widths` are those of the covariate, shadow and approval matrices. `centre` is None if γ is
    learned from the shadow alone, and otherwise the mean of what selection acts on. If the
    model is `open`, approval is free in the shadows' terms. It is `judged` if any row was, and
    `mixed` if some rows were decided by a rule or a lottery.
    """

    family: Family
    predictors: Sequence[Predictor]
    constants: Mapping[str, Tensor]
    widths: tuple[int, int, int]
    centre: Tensor | None
    open: bool = False
    judged: bool = True
    mixed: bool = False

    @cached_property
    def channels(self) -> list[Channel]:
        """Each predictor's channels in turn, then the approval model's."""
        covariates, shadow, approval = self.widths
        layout: list[tuple[str | None, int]] = []
        for predictor in self.predictors:
            terms = [("covariates", covariates), ("shadow", shadow)]
            layout += [term for term in terms if term[1]] if predictor.varies else [(None, 1)]
        channels, start = [], 0
        for matrix, width in [*layout, ("approval", approval), *[("shadow", shadow)] * self.open]:
            channels.append(Channel(matrix, slice(start, start + width)))
            start += width
        return channels

    @property
    def approval_span(self) -> slice:
        return slice(self.predictor_spans[-1].stop, self.channels[-1].span.stop)

    def linear(self, coef: Tensor, rows: Features) -> list[Tensor]:
        """Return each channel's value for each row. `coef` may have a leading axis of draws."""
        return [
            coef[..., span] @ getattr(rows, matrix) if matrix else coef[..., span.start, None]
            for matrix, span in self.channels
        ]

    @cached_property
    def predictor_spans(self) -> list[slice]:
        """Where each predictor's coefficients lie: those of the covariates, then the shadows."""
        ends = np.cumsum([0, *(sum(self.widths[:2]) if p.varies else 1 for p in self.predictors)])
        return list(map(slice, ends[:-1].tolist(), ends[1:].tolist()))

    def law(self, inputs: Iterable[Tensor]) -> Law:
        """Return the outcome's law, given the sum of each predictor's terms."""
        scaled = [p.centre + p.unit * x for p, x in zip(self.predictors, inputs, strict=True)]
        linked = [
            exp(x) if p.link == "log" else x for p, x in zip(self.predictors, scaled, strict=True)
        ]
        return self.family.law(linked, self.constants)

    def anchor(self, inputs: Iterable[Tensor]) -> Law | _Certain:
        """Return the law at (u, z̄), given the sums without the shadows' terms."""
        return self.law(inputs) if self.centre is None else _Certain(self.centre)

    def applicants(self, linear: Sequence[Tensor], offset: Tensor) -> Applicants:
        """Return the model for each row, from `linear` and the leak's offset δz."""
        channels = iter(linear)
        at_x, at_anchor = [], []
        for predictor in self.predictors:
            at_anchor.append(part := next(channels))
            at_x.append(part + next(channels) if predictor.varies and self.widths[1] else part)
        law = self.law(at_x)
        return Applicants(law, law if self.open else self.anchor(at_anchor), sum(channels, offset))

    def at(self, draws: Draws, rows: Features) -> Applicants:
        """Return the model for each draw and row."""
        offset = draws.leak[:, None] * rows.leak if draws.leak.any() else 0.0
        return self.applicants(self.linear(draws.coef, rows), offset)

    def row_terms(self, draws: Draws, rows: Rows) -> Floats:
        """Return the log likelihood of each row under each draw."""
        people, selection = self.at(draws, rows), draws.gamma(rows)
        logit = people.approval_logit(selection)
        outcome = self.outcome_logp(people.law, logit, selection, rows)
        return joint_logp(rows.approved, logit, outcome, rows.judged, rows.weight)

    def outcome_logp(self, law: Law, logit: Tensor, selection: Tensor, rows: Rows) -> Tensor:
        """Return the log density of each seen outcome, given the decision, and 0 for the rest.

        A judged reject has the approved law tilted by −γ. An automatic row was never judged, so
        it has the mixture of the two.
        """
        logp = law.logp(rows.encoded)
        if self.mixed and self.judged:
            tilt = -(selection * rows.encoded[0]) - law.log_mgf(-selection)
            logp = logp + tilt * (1 - rows.judged * rows.approved)
            logp = logp + (softplus(logit - tilt) - softplus(logit)) * (1 - rows.judged)
        return logp * rows.seen


def joint_logp(
    approved: Tensor, logit: Tensor, outcome_logp: Tensor, judged: Tensor, weight: Tensor
) -> Tensor:
    """Return a row's term: its approval if it was judged, and its outcome."""
    return weight * (judged * (approved * logit - softplus(logit)) + outcome_logp)
