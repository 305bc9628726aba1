"""Risk is smooth across the edge of an automatic zone, so the true γ leaves no step there."""

from typing import Self

import numpy as np

from bayes_onesided._util.arrays import Floats, linear_predictor
from bayes_onesided.data.book import read_flags
from bayes_onesided.data.table import Table
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.cell import Cell
from bayes_onesided.evidence.source import Source, Statistic
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.spec import Specification

_SOUND = 0.9  # the prior chance that risk is smooth, where a test cell can tell
_APPROVALS_FOR_EVEN_ODDS = 500  # A guessed rule that approved this many is as likely real as not.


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
        sound = _SOUND if Cell.of(spec, model) else 1.0
        return cls(prior_sound=sound * _chance_of_real_rule(spec.table))

    def description(self, spec: Specification) -> tuple[str, str]:
        course = spec.table.funnel
        automatic = course.automatic & course.seen
        counts = {
            "were approved by rule": (automatic & ~course.cell).sum(),
            "are test loans to applicants whom a rule declined": (automatic & course.cell).sum(),
        }
        loans = ", and ".join(f"{count:,} {words}" for words, count in counts.items() if count)
        return "Loans that nobody judged", (
            f"Of the loans with a known outcome, {loans}. How far hand-picked loans beat similar "
            "ones among these shows how much those who picked them knew, provided that risk is "
            "smooth across the rule's cut-off."
        )

    def statistic(self, at: Balanced) -> Statistic:
        """Return the step at automatic rows, in a regression of everybody's mean outcome.

            link(E[response]) = β·x + step·automatic

        The response is ψ for a judged row, and the outcome for an automatic one.
        """
        model, mean_model = at.model, at.model.outcome_mean
        terms = [*model.rows.outcome_terms, 1 - model.rows.judged[None]]
        constant, slopes = model.outcome_terms[0], model.outcome_terms[1:]
        precision = np.append(mean_model.prior_precision, model.mean_precision[0])
        with_step = mean_model._replace(
            prior_mean=np.append(mean_model.prior_mean, 0), prior_precision=precision
        )
        mode, _ = at.regress_mean(self.name, with_step, terms, constant + slopes @ at.responses)
        covariance = mode.solve(np.eye(len(precision))[-1])  # of the step with each coefficient
        fitted = linear_predictor(mode.point, terms)
        leverage = at.response_weight * linear_predictor(covariance, terms)

        def effect_on_step(targets: Floats, odds: Floats) -> Floats:
            response = constant + slopes @ at.responses_at(targets, odds)
            return leverage * mean_model.link.gradient(fitted, response)

        prior_variance = float(precision @ covariance**2)
        return Statistic(float(mode.point[-1]), at.influence(effect_on_step), prior_variance)


def _chance_of_real_rule(table: Table) -> float:
    """Return the prior chance that the automatic loans are a fair sample, if we guessed their rule.

        1 − (n / all the automatic loans)·500/(n + 500)

    for n loans that a guessed rule approved. So a few hundred of them cannot settle γ.
    """
    declared = read_flags(table.reader, table.frame, table.roles, "automatic")
    loans = table.funnel.automatic & table.funnel.booked
    guessed = int((loans & table.approved & ~declared).sum())
    doubt = _APPROVALS_FOR_EVEN_ODDS / (guessed + _APPROVALS_FOR_EVEN_ODDS)
    return 1 - doubt * guessed / int(loans.sum())
