"""A lottery shows some rejects' outcomes, and at the true γ the weighted approvals agree."""

from typing import Self

import numpy as np

from bayes_onesided.evidence.balance import Balanced
from bayes_onesided.evidence.regressions import Regressions
from bayes_onesided.evidence.source import Source, Statistic
from bayes_onesided.specification.spec import Specification


class Cell(Source):
    name = "test cell"

    @classmethod
    def of(cls, spec: Specification, model: Regressions) -> Self | None:
        return cls() if (model.rows.seen * model.rows.turned_down).any() else None

    def story(self, spec: Specification) -> tuple[str, str]:
        course = spec.table.course
        offers, known = course.cell.sum(), (course.cell & course.seen).sum()
        seen = "their loans" if known == offers else f"{known:,} of those loans"
        return "The test cell", (
            f"A lottery made offers to {offers:,} rejected applicants, and the outcomes of {seen} "
            "are known. This is the best evidence that a lender can have."
        )

    def statistic(self, at: Balanced) -> Statistic:
        """Return what the weighted approvals say of the rejects, less what the cell says."""
        rows, slopes = at.model.rows, at.model.outcome_terms[1:]
        once, chance = slopes @ np.array([m.once for m in at.means]), rows.reached
        tested = rows.seen * rows.turned_down / np.maximum(chance, 1e-9)
        parts = slopes @ np.array(at.pseudo_values.added) - rows.turned_down * once
        parts -= tested * (slopes @ at.targets - once)
        weight = rows.weight * rows.judged * (chance > 0)
        swing = at.swing and weight * (at.swing.added - tested * at.swing.target)
        return Statistic(float(weight @ parts), weight * parts, swing=swing)
