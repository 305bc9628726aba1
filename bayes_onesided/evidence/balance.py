"""The approval model at one γ: weights under which the approved resemble the rejected."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from bayes_onesided._util.arrays import Floats, Stack, combine, gram, summed
from bayes_onesided.evidence import formulas, pending
from bayes_onesided.evidence.pseudo_values import BookTraits, Means, PseudoValues, influence
from bayes_onesided.evidence.regressions import ALMOST_NEVER, MeanModel, OpenRows, Regressions
from bayes_onesided.regression.newton import Peak, climb
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.likelihood import Likelihood


def balance(
    basis: Stack,
    offset: Floats,
    approved: Floats,
    rejected: Floats,
    start: Floats,
    precision: Floats,
    close: float = 0.01,
    mean: Any = 0.0,
) -> Peak:
    """Solve Σ (approved·o − rejected)·B = P·(b − mean), where logit φ = b·B + `offset`.

    `approved` and `rejected` are the rows' weights, `share` included. The equations are the
    gradient of a concave function, so they have one solution. The peak's curvature is J − P.
    """
    wanted = summed(basis, rejected)

    def expand(coef: Floats) -> tuple[float, Floats, Any]:
        weighted = approved * formulas.odds(combine(coef, basis) + offset)
        gradient = summed(basis, weighted) - wanted
        return float(-weighted.sum() - wanted @ coef), gradient, lambda: gram(basis, weighted)

    return climb(expand, start, np.asarray(precision), close, mean)


@dataclass(frozen=True)
class Approval:
    """The form of α. Its terms are b's, then a leak's and the shadows' if they are free.

    The last term is K(−γ | u, z̄), so that a plain linear logit lies inside the model.
    """

    centre: float
    leak: float = 0.0
    leak_sd: float = 0.0
    shadows: bool = True

    @classmethod
    def under(cls, model: Regressions, leak: Belief, shadows: bool = True) -> "Approval":
        values = leak.value(ndtri((np.arange(400) + 0.5) / 400))
        spread = 0.0 if leak.fixed else float(values.std())
        return cls(
            model.centre, float(values.mean()), spread, shadows and bool(len(model.rows.shadow))
        )

    def terms(self, rows: OpenRows) -> list[Floats]:
        """Return all the terms but the last."""
        return [
            rows.approval,
            rows.leak[None][: bool(self.leak_sd)],
            rows.shadow[: None if self.shadows else 0],
        ]

    def anchor(self, likelihood: Likelihood, rows: OpenRows, selection: Floats) -> Floats:
        """Return the last term, for a column of γs. The outcome is centred in it."""
        anchor = likelihood.anchor(rows.anchors[:, None]).log_mgf(-selection)
        return np.broadcast_to(anchor + selection * self.centre, (len(selection), len(rows)))

    def offset(self, rows: OpenRows, anchor: Floats, selection: Floats) -> Floats:
        """Return logit φ less b·B."""
        selected = pending.selected(rows, selection) - selection * self.centre
        return anchor + selected + self.leak * rows.leak

    def arranged(self, model: Regressions, own: Floats, leak: float, last: float) -> Floats:
        """Lay out numbers for the terms, given those of the regression of approval."""
        base, shadows = np.split(own, [len(model.rows.approval)])
        return np.r_[
            base, [leak][: bool(self.leak_sd)], shadows[: None if self.shadows else 0], last
        ]


class Swing(NamedTuple):
    """The slopes of a row's `target`, of ψ's two parts, and of its `gap`."""

    target: Floats
    kept: Floats
    added: Floats
    gap: Floats


@dataclass(frozen=True, eq=False)
class Balanced:
    """The model at one γ, row by row. It is large, so it is made, read and let go.

    Each search starts from its entry in `solutions`, and leaves its own solution there.
    """

    model: Regressions
    form: Approval
    selection: float
    solutions: dict[Hashable, Floats] = field(default_factory=dict)

    @cached_property
    def law(self) -> Any:
        return self.model.likelihood.law(self.model.rows.inputs[:, None])

    @cached_property
    def share(self) -> Floats:
        once, twice = (self.law.log_mgf(times * self._tilt)[0] for times in (1, 2))
        rows = self.model.rows  # Where no loan has matured, there is nothing to balance.
        followed = rows.judged * (rows.maturing >= ALMOST_NEVER)
        return followed * formulas.share(rows.logit, once, twice)

    @cached_property
    def basis(self) -> Stack:
        rows = self.model.rows
        return [
            *self.form.terms(rows),
            self.form.anchor(self.model.likelihood, rows, -self._tilt).copy(),
        ]

    @cached_property
    def peak(self) -> Peak:
        model, form, rows = self.model, self.form, self.model.rows
        precision = form.arranged(model, model.approval.precision, (form.leak_sd or 1) ** -2, 1.0)
        mean = form.arranged(model, model.approval.mean, 0, 0)
        start = self.solutions.get(form, form.arranged(model, model.approval.point, 0, 0))
        weight = rows.weight * self.share
        sides = weight * rows.approval_weight, weight * rows.turned_down
        peak = balance(self.basis, self._offset, *sides, start, precision, self._close, mean)
        self.solutions[form] = peak.point
        return peak

    @cached_property
    def odds(self) -> Floats:
        return formulas.odds(combine(self.peak.point, self.basis) + self._offset)

    @cached_property
    def score(self) -> Floats:
        """Each row's efficient score along a direction of 1, with its sampling weight."""
        rows = self.model.rows
        gap = formulas.gap(self.odds, rows.approval_weight, rows.turned_down)
        return rows.weight * formulas.efficient_score(gap, self.share)

    @cached_property
    def curvature(self) -> Floats:
        """How fast `score` falls as logit φ rises."""
        return self.model.rows.weight * self.share * self.model.rows.approval_weight * self.odds

    @cached_property
    def anchor_mean(self) -> Floats:
        """M(−γ | u, z̄)."""
        anchor = self.model.likelihood.anchor(self.model.rows.anchors[:, None])
        return anchor.tilted_mean(self._tilt)[0]

    @cached_property
    def direction(self) -> Floats:
        """h, the function of x along which the shadow tells of γ."""
        return self.law.tilted_mean(self._tilt)[0] - self.anchor_mean

    @cached_property
    def means(self) -> list[Means]:
        tilted = (self.law.tilted_outcomes(times * self._tilt) for times in (0, 1, 2))
        return [Means(a[0], b[0], c[0], 0.0) for a, b, c in zip(*tilted, strict=True)]

    @cached_property
    def pseudo_values(self) -> PseudoValues:
        """ψ of the judged rows, as if there were no test cell."""
        if self.model.hazards:
            return pending.averaged(self._levels, self.targets[0])
        return self._score(self.targets, self.odds)

    @cached_property
    def targets(self) -> Floats:
        """The rows' targets, with a running loan's chance at this γ in place of its own."""
        rows = self.model.rows
        return pending.chance(rows, self.selection)[None] if rows.has_hazards else rows.targets

    @cached_property
    def swing(self) -> Swing | None:
        """What moves with the log odds of a running loan's outcome, if the book has durations."""
        if not self.model.hazards:
            return None
        (low, high), target = self._levels, self.targets[0] * (1 - self.targets[0])
        kept, added, gap = (
            high.kept[0] - low.kept[0],
            high.added[0] - low.added[0],
            high.gap - low.gap,
        )
        return Swing(target, target * kept, target * added, target * gap)

    @cached_property
    def _levels(self) -> list[PseudoValues]:
        return pending.at_levels(self._score, self.model.rows, self.odds, self.selection)

    def _score(self, targets: Floats, odds: Floats) -> PseudoValues:
        rows = self.model.rows
        book = replace(BookTraits.of(rows), cell=False, automatic=False)
        return influence(book, rows, targets, self.means, odds, self.share, None)

    @cached_property
    def stand_ins(self) -> tuple[Floats, Floats]:
        """Each row's best stand-in for its targets, whoever decided it, and the row's weight."""
        rows = self.model.rows
        psi = np.add(self.pseudo_values.kept, self.pseudo_values.added)
        weight = np.where(rows.judged, expit(rows.logit) * rows.seeing, rows.seen)
        return np.where(rows.judged, psi, rows.targets), rows.weight * weight

    def regression(
        self, name: Hashable, kind: MeanModel, terms: Stack, target: Floats
    ) -> tuple[Peak, Floats]:
        """Regress a mean of the `stand_ins`. Return its peak, and each row's pull on it."""
        weight, link = self.stand_ins[1], kind.link
        expand, start = link.expansion(terms, target, weight), self.solutions.get(name, kind.mean)
        peak = climb(expand, start, kind.precision, self._close, kind.mean)
        self.solutions[name] = peak.point
        return peak, weight * link.pull(combine(peak.point, terms), target)

    @property
    def _close(self) -> float:
        """The last Newton step is always taken, and the longer the table the less it leaves."""
        return max(0.01, len(self.model.rows) * 2e-5)

    @property
    def _tilt(self) -> Floats:
        return np.full((1, 1), -self.selection)

    @cached_property
    def _offset(self) -> Floats:
        return self.form.offset(self.model.rows, self.basis[-1], -self._tilt)[0]
