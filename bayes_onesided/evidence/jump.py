"""Risk is smooth across the edge of an automatic zone, so the true γ leaves no step there."""

from typing import Self

from bayes_onesided.data.book import read_flags
from bayes_onesided.data.table import Table
from bayes_onesided.evidence import everybody
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.cell import Cell
from bayes_onesided.evidence.source import SOUND_IF_TESTED, Source, Statistic
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.spec import Specification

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
        sound = SOUND_IF_TESTED if Cell.of(spec, model) else 1.0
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
        """Return the step at automatic rows, in a regression of everybody's mean outcome."""
        return everybody.coefficient(at, -1)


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
