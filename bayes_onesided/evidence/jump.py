"""Risk is smooth across the edge of an automatic zone, so the true γ leaves no step there."""

from typing import Self

import numpy as np

from bayes_onesided._util.arrays import combine
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.cell import Cell
from bayes_onesided.evidence.regressions import Regressions
from bayes_onesided.evidence.source import Source, Statistic
from bayes_onesided.specification.spec import Specification

_SOUND = 0.9  # the prior chance that risk is smooth, where a test cell can tell


class Jump(Source):
    name = "jump"
    advice = (
        "The jump misleads if risk is not smooth across the edge of an automatic zone. Add what "
        "changes there, such as the price or the limit, to the covariates, and refit."
    )

    @classmethod
    def of(cls, spec: Specification, model: Regressions) -> Self | None:
        if not (model.rows.seen > model.rows.judged).any():
            return None
        return cls(sound=_SOUND if Cell.of(spec, model) else 1.0)

    def story(self, spec: Specification) -> tuple[str, str]:
        course = spec.table.course
        ruled = course.automatic & course.seen
        counts = {
            "were approved by rule": (ruled & ~course.cell).sum(),
            "are test loans to applicants whom a rule declined": (ruled & course.cell).sum(),
        }
        loans = ", and ".join(f"{count:,} {words}" for words, count in counts.items() if count)
        return "Loans that nobody judged", (
            f"Of the loans with a known outcome, {loans}. How far hand-picked loans beat similar "
            "ones among these shows how much those who picked them knew, provided that risk is "
            "smooth across the rule's cut-off."
        )

    def statistic(self, at: Balanced) -> Statistic:
        """Return the step at automatic rows, in a regression of everybody's mean outcome."""
        model, kind = at.model, at.model.number
        terms = [*model.rows.outcome_terms, 1 - model.rows.judged[None]]
        outcome = model.outcome_terms[0] + model.outcome_terms[1:] @ at.stand_ins[0]
        precision = np.append(kind.precision, model.precision[0])
        stepped = kind._replace(mean=np.append(kind.mean, 0), precision=precision)
        peak, pull = at.regression(self.name, stepped, terms, outcome)
        through = peak.solve(np.eye(len(precision))[-1])
        prior = float(precision @ through**2)
        leverage, swing = combine(through, terms), None
        if at.swing:
            moved = np.where(model.rows.judged, at.swing.kept + at.swing.added, at.swing.target)
            swing = at.stand_ins[1] * moved * leverage
        return Statistic(float(peak.point[-1]), pull * leverage, prior, swing=swing)
