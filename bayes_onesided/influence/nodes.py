"""What the table says at one value of γ: the balance, and each source's evidence against it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from bayes_onesided._util.arrays import Floats, Stack, combine, summed
from bayes_onesided.inference.newton import Peak, climb
from bayes_onesided.influence import formulas
from bayes_onesided.influence.balance import balance
from bayes_onesided.influence.open_model import OpenModel, OpenRows
from bayes_onesided.influence.scores import Book, Means, Scores, influence
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.likelihood import Likelihood

SHADOW, JUMP, CELL = "shadow", "jump", "test cell"


@dataclass(frozen=True)
class Approval:
    """The form of α. Its terms are b's, then a leak's and the shadows' if they are free.

    The last term is K(−γ | u, z̄), so that a plain linear logit lies inside the model.
    """

    centre: float
    leak: float = 0.0
    leak_sd: float = 0.0
    shadows: bool = False

    @classmethod
    def under(cls, model: OpenModel, leak: Belief, shadows: bool) -> "Approval":
        values = leak.value(ndtri((np.arange(400) + 0.5) / 400))
        return cls(model.centre, float(values.mean()), 0 if leak.fixed else values.std(), shadows)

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
        return anchor + selection * (rows.encoded[0] - self.centre) + self.leak * rows.leak

    def arranged(self, model: OpenModel, own: Floats, leak: float, last: float) -> Floats:
        """Lay out numbers for the terms, given those of the open model's approval."""
        base, shadows = np.split(own, [len(model.rows.approval)])
        return np.r_[
            base, [leak][: bool(self.leak_sd)], shadows[: None if self.shadows else 0], last
        ]


@dataclass(frozen=True, eq=False)
class Balanced:
    """The open model at one γ, row by row. It is large, so it is made, read and let go."""

    model: OpenModel
    form: Approval
    selection: float
    start: Floats | None = None

    @cached_property
    def law(self) -> Any:
        return self.model.likelihood.law(self.model.rows.inputs[:, None])

    @cached_property
    def share(self) -> Floats:
        once, twice = (self.law.log_mgf(times * self._tilt)[0] for times in (1, 2))
        return self.model.rows.judged * formulas.share(self.model.rows.logit, once, twice)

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
        start = (
            form.arranged(model, model.approval.point, 0, 0) if self.start is None else self.start
        )
        weight = rows.weight * self.share
        sides = weight * rows.standing, weight * rows.turned_down
        return balance(self.basis, self._offset, *sides, start, precision, _close(rows))

    @cached_property
    def odds(self) -> Floats:
        return formulas.odds(combine(self.peak.point, self.basis) + self._offset)

    @cached_property
    def score(self) -> Floats:
        """Each row's efficient score along a direction of 1, with its sampling weight."""
        rows = self.model.rows
        gap = formulas.gap(self.odds, rows.standing, rows.turned_down)
        return rows.weight * formulas.efficient_score(gap, self.share)

    @cached_property
    def pressure(self) -> Floats:
        """How fast `score` falls as logit φ rises."""
        return self.model.rows.weight * self.share * self.model.rows.standing * self.odds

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
    def scores(self) -> Scores:
        """ψ of the judged rows, as if there were no test cell."""
        rows = self.model.rows
        book = replace(Book.of(rows), cell=False, automatic=False)
        return influence(book, rows, rows.targets, self.means, self.odds, self.share, None)

    @cached_property
    def stand_ins(self) -> tuple[Floats, Floats]:
        """Each row's best stand-in for its targets, whoever decided it, and the row's weight."""
        rows = self.model.rows
        psi = np.add(self.scores.kept, self.scores.added)
        weight = np.where(rows.judged, expit(rows.logit) * rows.seeing, rows.seen)
        return np.where(rows.judged, psi, rows.targets), rows.weight * weight

    @property
    def _tilt(self) -> Floats:
        return np.full((1, 1), -self.selection)

    @cached_property
    def _offset(self) -> Floats:
        return self.form.offset(self.model.rows, self.basis[-1], -self._tilt)[0]


class Node(NamedTuple):
    """`t` is each source's statistic, and `parts` its part from each unit, as (unit, source).

    `overlap` is the rejects' summed `share`. `coef` and `jump` start the next node's search.
    """

    selection: float
    t: Floats
    parts: Floats
    overlap: float
    coef: Floats
    jump: Floats | None


def _close(rows: OpenRows) -> float:
    """The last Newton step is always taken, and the longer the table the less it leaves."""
    return max(0.01, len(rows) * 2e-5)


def sources(model: OpenModel) -> list[str]:
    """Name what this table has that can tell of γ."""
    rows = model.rows
    present = {
        SHADOW: len(rows.shadow) > 0 or model.likelihood.centre is not None,
        JUMP: (rows.seen > rows.judged).any(),
        CELL: (rows.seen * rows.turned_down).any(),
    }
    return [name for name, has in present.items() if has and rows.judged.any() and not model.silent]


@np.errstate(all="ignore")
def node_at(model: OpenModel, form: Approval, selection: float, near: Node | None) -> Node:
    rows, names, jump = model.rows, sources(model), None
    plain = Balanced(model, replace(form, shadows=False), selection, near.coef if near else None)
    balanced = Balanced(model, form, selection) if form.shadows else plain
    found = {}
    if SHADOW in names:
        found[SHADOW] = _standardised(model, *_shadow(plain))
    if JUMP in names:
        jump, step, parts, prior = _jump(balanced, near.jump if near else None)
        found[JUMP] = _standardised(model, step, parts, prior)
    if CELL in names:
        found[CELL] = _standardised(model, *_cell(balanced))
    if JUMP in names and CELL in names:  # Both lean on the same weighted approvals.
        tie = float(
            np.clip(
                _clustered(model, found[JUMP][1]) @ _clustered(model, found[CELL][1]), -0.95, 0.95
            )
        )
        t, part = (
            (c - tie * j) / np.sqrt(1 - tie**2)
            for c, j in zip(found[CELL], found[JUMP], strict=True)
        )
        found[CELL] = t, part
    return Node(
        selection,
        np.array([t for t, _ in found.values()]),
        np.stack([np.bincount(rows.unit, part) for _, part in found.values()], axis=1),
        float(rows.weight * rows.turned_down @ plain.share),
        plain.peak.point,
        jump,
    )


def _shadow(at: Balanced) -> tuple[float, Floats, float]:
    """Return the imbalance in h, its rows' parts net of b, and the variance from b's prior."""
    through = at.peak.solve(summed(at.basis, at.pressure * at.direction))
    parts = at.score * (at.direction - combine(through, at.basis))
    return float(at.score @ at.direction), parts, float(at.peak.precision @ through**2)


def _jump(at: Balanced, start: Floats | None) -> tuple[Floats, float, Floats, float]:
    """Return the regression's coefficients, then the step in the mean at automatic rows."""
    model, (targets, weight) = at.model, at.stand_ins
    terms = [*model.rows.outcome_terms, 1 - model.rows.judged[None]]
    outcome = model.outcome_terms[0] + model.outcome_terms[1:] @ targets
    precision = np.append(model.precision, model.precision[0])
    start = np.zeros(len(precision)) if start is None else start
    peak = climb(model.link.expansion(terms, outcome, weight), start, precision, _close(model.rows))
    indicator = np.eye(len(precision))[len(model.precision)]
    through = peak.solve(indicator)
    parts = weight * model.link.pull(combine(peak.point, terms), outcome) * combine(through, terms)
    return peak.point, float(indicator @ peak.point), parts, float(precision @ through**2)


def _cell(at: Balanced) -> tuple[float, Floats, float]:
    """Set what the weighted approvals say of the rejects against what the test cell says."""
    rows, slopes = at.model.rows, at.model.outcome_terms[1:]
    once, chance = slopes @ np.array([m.once for m in at.means]), rows.chance * rows.seeing
    tested = rows.seen * rows.turned_down / np.maximum(chance, 1e-9)
    parts = slopes @ np.array(at.scores.added) - rows.turned_down * once
    parts -= tested * (slopes @ rows.targets - once)
    parts *= rows.weight * rows.judged * (chance > 0)
    return float(parts.sum()), parts, 0.0


def _standardised(model: OpenModel, total: float, parts: Floats, prior: float) -> tuple[Any, Any]:
    sums = _clustered(model, parts)
    error = np.sqrt(sums @ sums + prior + 1e-300)
    return total / error, parts / error


def _clustered(model: OpenModel, parts: Floats) -> Floats:
    return np.bincount(model.rows.cluster, parts) if model.clustered else parts
