"""A lottery shows some rejects' outcomes, and at the true γ the weighted approvals agree."""

from typing import Self

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.source import Source, Statistic
from bayes_onesided.followup.interface import Influence
from bayes_onesided.influence.formulas import augmented_ipw
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.spec import Specification


class Cell(Source):
    name = "test cell"

    @classmethod
    def of(cls, spec: Specification, model: Regressions) -> Self | None:
        return cls() if (model.rows.seen * model.rows.judged_reject).any() else None

    def description(self, spec: Specification) -> tuple[str, str]:
        course = spec.table.funnel
        offers, known = course.cell.sum(), (course.cell & course.seen).sum()
        seen = "their loans" if known == offers else f"{known:,} of those loans"
        return "The test cell", (
            f"A lottery made offers to {offers:,} rejected applicants, and the outcomes of {seen} "
            "are known. This is the best evidence that a lender can have."
        )

    def statistic(self, at: Balanced) -> Statistic:
        """Return the difference between two estimates of the judged rejects' total outcome.

            Σ [ψ_rejected − (1 − A)·(M + seen·(Y − M)/s)]

        The first is from the weighted approvals, and the second from the test cell alone, in which
        a reject is seen with chance s. The sum is over the rows that the cell could reach.
        """
        influence = at.by_blocks(_differences)
        return Statistic(float(influence.by_row.sum()), influence)


def _differences(at: Balanced) -> Influence:
    rows, slopes = at.model.rows, at.model.outcome_terms[1:]
    tilted = slopes @ np.array([mean.tilted for mean in at.means])
    inverse_chance = rows.seen * rows.judged_reject / np.maximum(rows.cell_chance, 1e-9)
    weight = rows.weight * rows.judged * (rows.cell_chance > 0)

    def difference(targets: Floats, odds: Floats) -> Floats:
        from_approvals = slopes @ np.array(at.pseudo_outcomes_at(targets, odds).rejected)
        from_cell = augmented_ipw(rows.judged_reject, inverse_chance, slopes @ targets, tilted)
        return np.asarray(weight * (from_approvals - from_cell))

    return at.influence(difference)
