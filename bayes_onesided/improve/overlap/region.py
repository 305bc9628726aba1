"""The part of a view's space in which the log does not show one action."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.improve.data.views import View
from bayes_onesided.improve.estimators.terms import Standardiser
from bayes_onesided.improve.overlap.gaps import (
    GAP_TEST_LEVEL,
    Gap,
    find_gaps,
    search_costs,
)
from bayes_onesided.improve.overlap.rule_scores import RuleScores


@dataclass(frozen=True, eq=False)
class Region:
    """The part of a view's space that lacks one action: its `gaps`, and some leaves of a tree."""

    standardise: Standardiser
    scores: RuleScores | None = None
    gaps: tuple[Gap, ...] = ()
    tree: Any = None

    @classmethod
    def empty(cls, view: View, counts: Floats) -> "Region":
        return cls(Standardiser(view.numeric(every_level=True), counts))

    @classmethod
    def search(
        cls, view: View, taken: Bools, counts: Floats, possible: Bools | None = None
    ) -> "Region":
        """Return the gaps in these rows. Knowing where the action was `possible` sharpens them."""
        region = cls.empty(view, counts)
        if taken.all() or not taken.any():
            return region
        if np.count_nonzero(np.ptp(x := region.inputs(view), axis=0)[:-1]) > 1:
            labels = taken if possible is None or possible.all() else possible
            region = replace(region, scores=RuleScores.fit(x, labels, counts))
        inputs = region.inputs(view)
        costs = search_costs(inputs, region.scores)
        return replace(region, gaps=tuple(find_gaps(inputs, taken, counts, costs)))

    def inputs(self, view: View) -> Floats:
        x = self.standardise(view.numeric(every_level=True))
        return x if self.scores is None else np.hstack([x, self.scores(x)])

    def holds(self, view: View) -> Bools:
        inside = np.zeros(len(view), dtype=bool)
        if len(view) and (self.gaps or self.tree is not None):
            inputs = self.inputs(view)
            for gap in self.gaps:
                inside |= gap.holds(inputs)
            if self.tree is not None:
                inside |= self.tree.predict_proba(inputs)[:, -1] > 0
        return inside

    def ruled_out(self, view: View) -> Bools:
        """Mark the rows in a gap where the action is ruled out, leaving aside its margin."""
        gaps = tuple(replace(gap, margin=0) for gap in self.gaps if gap.ruled_out)
        return replace(self, gaps=gaps).holds(view)

    def covering(self, view: View, barred: Bools, settled: Bools, counts: Floats) -> "Region":
        """Return the region, enlarged to hold every `barred` row that is not already `settled`.

        A gap widens to take in those among its neighbours. For the others a tree splits the
        observations while a likelihood-ratio test allows, and every leaf that has one is given up.
        """
        from sklearn.tree import DecisionTreeClassifier

        if not (barred & ~settled).any():
            return self
        inputs, gaps = self.inputs(view), []
        for gap in self.gaps:
            near = gap.neighbours(inputs, counts)
            reach = gap.distance(inputs[near[barred[near]]]).max(initial=-1)
            gaps.append(replace(gap, margin=max(gap.margin, reach + 1e-9)))
        region = replace(self, gaps=tuple(gaps))
        rows = ~(settled | region.holds(view))
        if not barred[rows].any():
            return region
        threshold = search_costs(inputs, None).max() - np.log(GAP_TEST_LEVEL)
        tree = DecisionTreeClassifier(
            criterion="entropy",
            min_impurity_decrease=threshold / np.log(2) / counts[rows].sum(),
            random_state=0,
        )
        return replace(region, tree=tree.fit(inputs[rows], barred[rows], counts[rows]))
