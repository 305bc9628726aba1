"""A shadow predicts the outcome but played no part in approval, so the true γ balances it."""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import log_ndtr

from bayes_onesided._util.arrays import Floats, linear_predictor, weighted_sums
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.source import Source, Statistic
from bayes_onesided.influence import formulas
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.spec import Specification

_SOUND = 1 / 3  # the prior chance of a shadow that nobody has vouched for
_FINITE_STEP = 0.005


class Shadow(Source):
    """With `identify="formula"`, the shape of the terms does a shadow's work too."""

    name = "shadow"
    advice = (
        "A shadow misleads if those who decided saw anything that goes with it. Move it from "
        "shadow= to covariates=, and refit."
    )

    @classmethod
    def of(cls, spec: Specification, model: Regressions) -> Self | None:
        if spec.identify == "formula":
            return cls()
        if not len(model.rows.shadow):
            return None
        sound = _SOUND if spec.weighs_shadow else float(spec.identify != "bound")
        return cls(tempering=_relevance(spec, model), prior_sound=sound)

    def description(self, spec: Specification) -> tuple[str, str]:
        if not (names := ", ".join(f"“{name}”" for name in spec.table.roles.shadow)):
            return "The shape of the terms", "The analyst's formulas are taken to be exactly right."
        uses = {0.0: "It is used only as a bound", 1.0: "That is taken on trust"}
        return "The shadow", (
            f"{names} predicts the outcome, and is said to have played no part in past decisions. "
            f"{uses.get(self.prior_sound, 'The figures allow for that being wrong')}."
        )

    def statistic(self, at: Balanced) -> Statistic:
        """Return Σ S·h, the imbalance that is left in the shadow when only B(u) is balanced.

        S is the efficient score and h the shadow's effect on the tilted mean. Solving for b removes
        the part of h that B explains, so a row's influence is S times the residual of h on B.
        That influence is given as a function of the row's outcome, which may still be to come.
        """
        # With the shadow's own terms in B, nothing would be left to test.
        at = replace(at, form=replace(at.form, shadows=False)) if at.form.shadows else at
        rows, direction = at.model.rows, at.shadow_direction
        projection = at.mode.solve(weighted_sums(at.basis, at.information_weight * direction))
        residual = rows.weight * (direction - linear_predictor(projection, at.basis))

        def row_influence(targets: Floats, odds: Floats) -> Floats:
            imbalance = formulas.imbalance(odds, rows.approval_weight, rows.judged_reject)
            return formulas.efficient_score(imbalance, at.overlap, residual)

        total = float(at.efficient_score @ direction)
        prior_variance = float(at.mode.prior_precision @ projection**2)
        return Statistic(total, at.influence(row_influence), prior_variance, independent=True)

    def if_unsound(self, selection: Floats, t: Floats) -> Floats:
        """Return ρ·log Φ(sign(γ)·t). A shadow that leaks overstates γ, so it still bounds it."""
        return np.asarray(self.tempering * log_ndtr(np.sign(selection) * t))

    def conflicting_part(self, selection: float, t: float) -> float:
        return t if self.prior_sound else min(0.0, t * np.sign(selection))


def _relevance(spec: Specification, model: Regressions) -> float:
    """Return the tempering ρ = max(0, 1 − 2/F), which is the part of the effect that is not noise.

    F is the sum of squares of the shadows' fitted effect on the outcome's mean, over its
    expectation if they had no effect.
    """
    likelihood, (covariates, shadows, _) = model.likelihood, model.likelihood.widths
    rows, coef = model.rows, model.outcome.point
    inputs, effect = (
        rows.law_inputs[:, None, :: 1 + len(rows) // 5000],
        np.zeros((shadows, len(coef))),
    )
    for i, span in enumerate(likelihood.predictor_spans):
        if likelihood.predictors[i].varies:
            step = _FINITE_STEP * np.eye(len(inputs))[i, :, None, None]
            up, down = (
                likelihood.law(inputs + s * step).tilted_mean(np.zeros((1, 1))) for s in (1, -1)
            )
            effect[:, span.start + covariates : span.stop] = np.mean(up - down) * np.eye(shadows)
    quadratic_form = (
        effect.T @ ((spec.rows.shadow * spec.rows.weight) @ spec.rows.shadow.T) @ effect
    )
    noise = np.sum(quadratic_form * model.covariances[0])
    return max(0.0, 1 - 2 * float(noise / (coef @ quadratic_form @ coef + 1e-300)))
