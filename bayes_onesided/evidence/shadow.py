"""A shadow predicts the outcome but played no part in approval, so the true γ balances it."""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import log_ndtr

from bayes_onesided._util.arrays import Floats, combine, summed
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.regressions import Regressions
from bayes_onesided.evidence.source import Source, Statistic
from bayes_onesided.specification.spec import Specification

_SOUND = 1 / 3  # the prior chance of a shadow that nobody has vouched for
_NUDGE = 0.005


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
        return cls(trust=_relevance(spec, model), sound=sound)

    def story(self, spec: Specification) -> tuple[str, str]:
        if not (names := ", ".join(f"“{name}”" for name in spec.table.roles.shadow)):
            return "The shape of the terms", "The analyst's formulas are taken to be exactly right."
        uses = {0.0: "It is used only as a bound", 1.0: "That is taken on trust"}
        return "The shadow", (
            f"{names} predicts the outcome, and is said to have played no part in past decisions. "
            f"{uses.get(self.sound, 'The figures allow for that being wrong')}."
        )

    def statistic(self, at: Balanced) -> Statistic:
        """Return Σ S·h, the efficient score along h, when only the paper's terms are balanced."""
        at = replace(at, form=replace(at.form, shadows=False)) if at.form.shadows else at
        through = at.peak.solve(summed(at.basis, at.curvature * at.direction))
        left = at.direction - combine(through, at.basis)
        swing = at.swing and at.model.rows.weight * at.share * at.swing.gap * left
        prior = float(at.peak.precision @ through**2)
        return Statistic(float(at.score @ at.direction), at.score * left, prior, True, swing)

    def if_unsound(self, selection: Floats, t: Floats) -> Floats:
        """A shadow that leaks overstates γ, so it still bounds it: Φ(sign(γ)·t) to the power ρ."""
        return np.asarray(self.trust * log_ndtr(np.sign(selection) * t))

    def against(self, selection: float, t: float) -> float:
        return t if self.sound else min(0.0, t * np.sign(selection))


def _relevance(spec: Specification, model: Regressions) -> float:
    """Return 1 − 2/F, where F sets the shadows' effect on the outcome's mean against noise."""
    likelihood, (covariates, shadows, _) = model.likelihood, model.likelihood.widths
    rows, coef = model.rows, model.outcome.point
    inputs, effect = rows.inputs[:, None, :: 1 + len(rows) // 5000], np.zeros((shadows, len(coef)))
    for i, span in enumerate(likelihood.predictor_spans):
        if likelihood.predictors[i].varies:
            nudge = _NUDGE * np.eye(len(inputs))[i, :, None, None]
            up, down = (
                likelihood.law(inputs + s * nudge).tilted_mean(np.zeros((1, 1))) for s in (1, -1)
            )
            effect[:, span.start + covariates : span.stop] = np.mean(up - down) * np.eye(shadows)
    squares = effect.T @ ((spec.rows.shadow * spec.rows.weight) @ spec.rows.shadow.T) @ effect
    noise = np.sum(squares * model.covariances[0])
    return max(0.0, 1 - 2 * float(noise / (coef @ squares @ coef + 1e-300)))
