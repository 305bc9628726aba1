"""The approval model at one γ, fitted by covariate balancing.

    logit φ = b·B(u) + K(−γ | u, z̄) + γy + δz

b is chosen so that the approved, weighted by their odds of rejection, resemble the rejected.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_onesided._util.arrays import (
    LONG_BLOCK,
    Floats,
    Stack,
    blocks,
    gram,
    linear_predictor,
    weighted_sums,
)
from bayes_onesided._util.parallel import thread_map
from bayes_onesided.followup.interface import Influence, OfOutcome
from bayes_onesided.influence import formulas
from bayes_onesided.influence.pseudo_outcomes import (
    BookTraits,
    ConditionalMeans,
    PseudoOutcomes,
    pseudo_outcomes,
)
from bayes_onesided.nuisance.extrapolation import ALMOST_NEVER
from bayes_onesided.nuisance.regressions import FittedRows, Regressions
from bayes_onesided.nuisance.trend_means import MeanModel
from bayes_onesided.regression.links import WeightedTerms
from bayes_onesided.regression.newton import Expansion, Mode, added_up, newton
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.likelihood import Likelihood


def solve_balance(
    basis: Stack,
    offset: Floats,
    approved: Floats,
    rejected: Floats,
    start: Floats,
    precision: Floats,
    tolerance: float = 0.01,
    mean: Any = 0.0,
) -> Mode:
    """Solve the balancing equations for b, by Newton's method.

        Σ (approved·o − rejected)·B = P·(b − mean),    o = exp(−b·B − offset)

    `basis` is B as (term, row), and P is the prior's `precision`. `approved` and `rejected` are the
    rows' weights, with the overlap weight included. The equations are the gradient of the concave
    function −Σ (approved·o + rejected·b·B) − ½·(b − mean)ᵀP(b − mean), so they have one solution.
    `offset` is the rest of logit φ, chiefly γY, and the `tolerance` is as in `newton`.
    """

    def of_block(rows: slice) -> Expansion:
        terms = [matrix[:, rows] for matrix in basis]
        rejected_sums = weighted_sums(terms, rejected[rows])

        def expand(coef: Floats) -> tuple[float, Floats, Any]:
            odds = formulas.rejection_odds(linear_predictor(coef, terms) + offset[rows])
            weighted = approved[rows] * odds
            gradient = weighted_sums(terms, weighted) - rejected_sums
            value = float(-weighted.sum() - rejected_sums @ coef)
            return value, gradient, partial(gram, terms, weighted)

        return expand

    expand = added_up([of_block(rows) for rows in blocks(len(offset), LONG_BLOCK)])
    return newton(expand, start, np.asarray(precision), tolerance, mean)


@dataclass(frozen=True)
class ApprovalForm:
    """Which terms the approval model has: B(u), then the leak's if its `leak_sd` is not 0.

    With `shadows`, the shadows' own terms follow, so that they are balanced too. The last term is
    the anchor K(−γ | u, z̄), so that a plain linear logit lies inside the model. `leak` is the
    prior mean of δ, and the outcome is measured from its `centre`.
    """

    centre: float
    leak: float = 0.0
    leak_sd: float = 0.0
    shadows: bool = True

    @classmethod
    def under(cls, model: Regressions, leak: Belief, shadows: bool = True) -> "ApprovalForm":
        values = leak.value(ndtri((np.arange(400) + 0.5) / 400))
        sd = 0.0 if leak.fixed else float(values.std())
        return cls(
            model.outcome_centre,
            float(values.mean()),
            sd,
            shadows and bool(len(model.rows.shadow)),
        )

    def terms(self, rows: FittedRows) -> list[Floats]:
        """Return all the terms but the last."""
        return [
            rows.approval,
            rows.leak[None][: bool(self.leak_sd)],
            rows.shadow[: None if self.shadows else 0],
        ]

    def anchor(self, likelihood: Likelihood, rows: FittedRows, selection: Floats) -> Floats:
        """Return K(−γ | u, z̄) of the centred outcome as (draw, row). γ is (draw, 1)."""
        anchor = likelihood.law_at_mean_shadow(rows.anchor_inputs[:, None]).log_mgf(-selection)
        return np.broadcast_to(anchor + selection * self.centre, (len(selection), len(rows)))

    def offset(self, rows: FittedRows, anchor: Floats, selection: Floats) -> Floats:
        """Return logit φ less b·B, which is K(−γ | u, z̄) + γy + δz."""
        selection_term = rows.outcomes.selection_term(rows, selection) - selection * self.centre
        return anchor + selection_term + self.leak * rows.leak

    def arrange(self, model: Regressions, of_approval: Floats, leak: float, last: float) -> Floats:
        """Lay out a number for each term, given those for the regression of approval."""
        base, shadows = np.split(of_approval, [len(model.rows.approval)])
        return np.r_[
            base, [leak][: bool(self.leak_sd)], shadows[: None if self.shadows else 0], last
        ]


@dataclass(frozen=True, eq=False)
class Balanced:
    """The balanced approval model at one γ, with arrays of shape (row,).

    It is large, so it is not kept. Each Newton search starts from its entry in `solutions`, and
    leaves its own solution there. If it is on a block of the rows, `whole` is that on all of them.
    """

    model: Regressions
    form: ApprovalForm
    selection: float
    solutions: dict[Hashable, Floats] = field(default_factory=dict)
    whole: "Balanced | None" = None

    def by_blocks(self, function: Callable[["Balanced"], Floats | Influence]) -> Any:
        """Return `function(self)`, whose arrays end in the rows, with little memory on the way."""
        _ = self.mode, self._judged_book  # The blocks share these, so they are worked out first.
        return self._joined(function)

    def _joined(self, function: Callable[["Balanced"], Floats | Influence]) -> Any:
        rows = self.model.rows
        if len(rows) <= LONG_BLOCK:
            return function(self)

        def of_block(block: slice) -> Any:
            with np.errstate(all="ignore"):
                return function(
                    replace(self, model=replace(self.model, rows=rows[block]), whole=self)
                )

        parts = list(thread_map(of_block, zip(blocks(len(rows), LONG_BLOCK))))
        if isinstance(parts[0], Influence):
            known = (x for x in zip(*parts, strict=True) if x[0] is not None)
            return Influence(*(np.concatenate(x, axis=-1) for x in known))
        return np.concatenate(parts, axis=-1)

    @cached_property
    def law(self) -> Any:
        return self.model.likelihood.law(self.model.rows.law_inputs[:, None])

    @cached_property
    def overlap(self) -> Floats:
        """The overlap weight ω, which is 0 on automatic rows and overrides."""
        return self._joined(Balanced._overlap)

    def _overlap(self) -> Floats:
        tilted, doubly_tilted = (self.law.log_mgf(multiple * self._tilt)[0] for multiple in (1, 2))
        rows = self.model.rows  # Where no loan has matured, there is nothing to balance.
        followed = rows.in_approval_regression * (rows.maturing >= ALMOST_NEVER)
        return followed * formulas.overlap(rows.approval_logit, tilted, doubly_tilted)

    @cached_property
    def basis(self) -> Stack:
        rows = self.model.rows
        return [
            *self.form.terms(rows),
            self.form.anchor(self.model.likelihood, rows, -self._tilt).copy(),
        ]

    @cached_property
    def mode(self) -> Mode:
        """The solution b of the balancing equations."""
        if self.whole:
            return self.whole.mode
        model, form, rows = self.model, self.form, self.model.rows
        precision = form.arrange(
            model, model.approval.prior_precision, (form.leak_sd or 1) ** -2, 1.0
        )
        mean = form.arrange(model, model.approval.prior_mean, 0, 0)
        start = self.solutions.get(form, form.arrange(model, model.approval.point, 0, 0))
        sides = rows.approval_weight * rows.weight, rows.judged_reject * rows.weight
        for side in sides:
            side *= self.overlap
        mode = solve_balance(
            self.basis, self._offset, *sides, start, precision, self._tolerance, mean
        )
        self.solutions[form] = mode.point
        return mode

    @cached_property
    def odds(self) -> Floats:
        return formulas.rejection_odds(linear_predictor(self.mode.point, self.basis) + self._offset)

    @cached_property
    def efficient_score(self) -> Floats:
        """Each row's efficient score along a direction of 1, with its sampling weight."""
        rows = self.model.rows
        imbalance = formulas.imbalance(self.odds, rows.approval_weight, rows.judged_reject)
        return rows.weight * formulas.efficient_score(imbalance, self.overlap)

    @cached_property
    def information_weight(self) -> Floats:
        """Minus the derivative of each row's `efficient_score` in its logit φ."""
        return self.model.rows.weight * self.overlap * self.model.rows.approval_weight * self.odds

    @cached_property
    def anchor_mean(self) -> Floats:
        """M(−γ | u, z̄)."""
        anchor = self.model.likelihood.law_at_mean_shadow(self.model.rows.anchor_inputs[:, None])
        return anchor.tilted_mean(self._tilt)[0]

    @cached_property
    def shadow_direction(self) -> Floats:
        """h = M(−γ | x) − M(−γ | u, z̄), the shadow's effect on the tilted mean."""
        return self.law.tilted_mean(self._tilt)[0] - self.anchor_mean

    @cached_property
    def means(self) -> list[ConditionalMeans]:
        tilted = (self.law.tilted_outcomes(multiple * self._tilt) for multiple in (0, 1, 2))
        return [ConditionalMeans(a[0], b[0], c[0], 0.0) for a, b, c in zip(*tilted, strict=True)]

    def pseudo_outcomes_at(self, targets: Floats, odds: Floats) -> PseudoOutcomes:
        """Return ψ of the judged rows, as if there were no test cell."""
        rows = self.model.rows
        book = (self.whole or self)._judged_book
        return pseudo_outcomes(book, rows, targets, self.means, odds, self.overlap, None)

    def responses_at(self, targets: Floats, odds: Floats) -> Floats:
        """Return each row's unbiased response, as (target, row): ψ if it was judged, and else Y."""
        psi = self.pseudo_outcomes_at(targets, odds)
        return np.where(self.model.rows.judged, np.add(psi.approved, psi.rejected), targets)

    @cached_property
    def responses(self) -> Influence:
        """`responses_at` the rows' own outcomes, known or to come."""
        return self.by_blocks(lambda part: part.influence(part.responses_at))

    def expectation[T](self, function: OfOutcome[T]) -> T:
        """Return `function(targets, odds)` at the rows' own outcomes, known or to come."""
        rows = self.model.rows
        return rows.outcomes.expectation(function, rows, self.odds, self.selection)

    def influence(self, function: OfOutcome[Floats]) -> Influence:
        """Return each row's part in the error of a total, which is `function(targets, odds)`."""
        rows = self.model.rows
        return rows.outcomes.influence(function, rows, self.odds, self.selection)

    def regress_mean(
        self, name: Hashable, mean_model: MeanModel, parts: Sequence[WeightedTerms], target: Floats
    ) -> tuple[Mode, list[Floats]]:
        """Regress a response on terms that come in `parts`, each with its rows' weights.

        Return the mode and, for each part, the derivative of each row's quasi-likelihood in its
        linear predictor.
        """
        link, prior_mean, precision, _ = mean_model
        start = self.solutions.get(name)
        mode = link.regress(parts, target, precision, self._tolerance, prior_mean, start)
        self.solutions[name] = mode.point
        return mode, [
            w * link.gradient(linear_predictor(mode.point, terms), target[rows])
            for rows, terms, w in parts
        ]

    @cached_property
    def _judged_book(self) -> BookTraits:
        return replace(
            BookTraits.of(self.model.rows), cell=False, automatic=False, extrapolated=False
        )

    @property
    def _tolerance(self) -> float:
        """The last Newton step is always taken, and leaves less error on a longer table."""
        return max(0.01, len(self.model.rows) * 2e-5)

    @property
    def _tilt(self) -> Floats:
        return np.full((1, 1), -self.selection)

    @property
    def _offset(self) -> Floats:
        return self.form.offset(self.model.rows, self.basis[-1], -self._tilt)[0]
