"""An instrument moves approval and not the outcome, so the true γ leaves it no effect on that."""

from typing import Self

import numpy as np

from bayes_onesided.evidence import everybody
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.cell import Cell
from bayes_onesided.evidence.source import SOUND_IF_TESTED, Source, Statistic
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.instrument import WEAK_F
from bayes_onesided.specification.likelihood import Rows
from bayes_onesided.specification.spec import Specification


class Instrument(Source):
    """It measures γ among the marginal cases alone, so it has a `doubt`.

    Its tempering is ρ = 1 − 10/F, where F is the strength of its effect on approval. A group of
    `selection_by` has the share of F that it has of the instrument's variation.
    """

    name = "instrument"
    advice = (
        "An instrument misleads if cases were sorted by something that the table lacks, or if it "
        "changes the outcome, as an underwriter who also sets the limit does. Add such columns to "
        "the covariates, or leave instrument= out."
    )

    @classmethod
    def of(cls, spec: Specification, model: Regressions) -> Self | None:
        if not (spec.instrument and spec.instrumented):
            return None
        strength = spec.instrument.strength * _variation(model.rows) / _variation(spec.rows)
        if strength <= WEAK_F:
            return None
        return cls(
            tempering=1 - WEAK_F / strength,
            prior_sound=SOUND_IF_TESTED if Cell.of(spec, model) else 1.0,
            doubt=spec.instrument_doubt / spec.default_selection_sd,
        )

    def description(self, spec: Specification) -> tuple[str, str]:
        reach = (
            "That speaks only of borderline cases, and the figures allow for others differing."
            if self.doubt
            else "What holds for those borderline cases is taken to hold for everybody."
        )
        return "The instrument", (
            f"“{spec.table.roles.instrument}” changed the chance of approval, and is said to have "
            "no other tie to the outcome. How outcomes differ where it made approval easier shows "
            f"how much those who decided knew. {reach}"
        )

    def statistic(self, at: Balanced) -> Statistic:
        """Return the instrument's coefficient in a regression of everybody's mean outcome."""
        return everybody.coefficient(at, len(at.model.rows.covariates) - 1)


def _variation(rows: Rows) -> float:
    """Return the instrument's sum of squares among the judged rows."""
    weight, values = rows.weight * rows.in_approval_regression, rows.covariates[-1]
    return float(weight @ (values - np.average(values, weights=weight)) ** 2)
