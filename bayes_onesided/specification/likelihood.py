"""The likelihood, written once for NumPy arrays, PyTensor variables and jets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.families import Family, Law, Predictor
from bayes_onesided.families.math import Tensor, exp, softplus


@dataclass(frozen=True, eq=False)
class Features:
    """What is known of applicants before the decision, with rows on the last axis.

    The outcome's terms are split into those with a `shadow` and the other `covariates`.
    `leak` is the standardised shadow that δ multiplies.
    """

    covariates: Floats
    shadow: Floats
    approval: Floats
    leak: Floats

    @property
    def outcome_terms(self) -> tuple[Floats, Floats]:
        return self.covariates, self.shadow

    def __len__(self) -> int:
        return len(self.leak)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(**{f.name: getattr(self, f.name)[..., rows] for f in fields(self)})


@dataclass(frozen=True, eq=False)
class Rows(Features):
    """The fitted table as arrays. Where rejected, `encoded` holds a filler and `targets` 0."""

    approved: Floats
    encoded: Floats
    targets: Floats
    weight: Floats
    cluster: Ints
    seen: Any = None
    judged: Any = None
    booked: Any = None
    chance: Any = None

    def __post_init__(self) -> None:
        if self.seen is None:
            plain = self.approved, np.ones(len(self)), self.approved, np.zeros(len(self))
            for name, value in zip(("seen", "judged", "booked", "chance"), plain, strict=True):
                object.__setattr__(self, name, value)


@dataclass(frozen=True, eq=False)
class Draws:
    """Parameters on the internal scale, with draws on the first axis.

    `coef` runs through the `Likelihood.channels`; `scales` are those of the penalised terms.
    """

    coef: Floats
    scales: Floats
    selection: Floats
    leak: Floats

    def __len__(self) -> int:
        return len(self.selection)

    def __getitem__(self, draws: Any) -> "Draws":
        return Draws(*(getattr(self, field.name)[draws] for field in fields(self)))

    def mean(self) -> "Draws":
        """Return the mean as a single draw."""
        return Draws(*(getattr(self, f.name).mean(axis=0, keepdims=True) for f in fields(self)))

    def thinned(self, most: int) -> "Draws":
        """Return at most `most` evenly spaced draws."""
        return self[np.linspace(0, len(self) - 1, min(most, len(self))).astype(int)]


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
    learned from the shadow alone, and otherwise the mean of what selection acts on.
    """

    family: Family
    predictors: Sequence[Predictor]
    constants: Mapping[str, Tensor]
    widths: tuple[int, int, int]
    centre: Tensor | None

    @cached_property
    def channels(self) -> list[Channel]:
        """Each predictor's channels in turn, then the approval model's."""
        covariates, shadow, approval = self.widths
        layout: list[tuple[str | None, int]] = []
        for predictor in self.predictors:
            terms = [("covariates", covariates), ("shadow", shadow)]
            layout += [term for term in terms if term[1]] if predictor.varies else [(None, 1)]
        channels, start = [], 0
        for matrix, width in [*layout, ("approval", approval)]:
            channels.append(Channel(matrix, slice(start, start + width)))
            start += width
        return channels

    @property
    def approval_span(self) -> slice:
        return self.channels[-1].span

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
        return Applicants(self.law(at_x), self.anchor(at_anchor), next(channels) + offset)

    def at(self, draws: Draws, rows: Features) -> Applicants:
        """Return the model for each draw and row."""
        offset = draws.leak[:, None] * rows.leak if draws.leak.any() else 0.0
        return self.applicants(self.linear(draws.coef, rows), offset)

    def row_terms(self, draws: Draws, rows: Rows) -> Floats:
        """Return the log likelihood of each row under each draw."""
        people = self.at(draws, rows)
        logit = people.approval_logit(draws.selection[:, None])
        return joint_logp(rows.approved, logit, people.law.logp(rows.encoded), rows.weight)


def joint_logp(approved: Tensor, logit: Tensor, outcome_logp: Tensor, weight: Tensor) -> Tensor:
    """Return a row's term: its approval, and its outcome if it was approved."""
    return weight * (approved * (logit + outcome_logp) - softplus(logit))
