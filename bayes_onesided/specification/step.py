"""A cut-off with exceptions: a step in the odds of approval, which no smooth term can follow."""

from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided.data.design import Design
from bayes_onesided.specification.boosting import prior_sds
from bayes_onesided.specification.targets import Target, at_most, fit_additive

_MOST_ROWS = 16_000
_LEAST_EXCEPTIONS = 10  # with fewer, it is a rule, which the user is asked to declare
_LEAST_HEIGHT = 1.5  # in log odds
_STANDARD_ERRORS = 6.0  # The threshold is the best of many, so chance alone reaches 3 or 4.


class Step(NamedTuple):
    """Approval jumps where the `column`, which is a `line` of the matrix, passes `threshold`."""

    column: str
    line: int
    threshold: float

    def of(self, matrix: Floats) -> Floats:
        return 1.0 * (matrix[self.line] > self.threshold)


def find_step(design: Design, matrix: Floats, approval: Target) -> Step | None:
    """Return the one split that best tells the decisions apart, if the curves cannot explain it."""
    from sklearn.tree import DecisionTreeClassifier

    names = [piece.name for piece in design.pieces]
    starts = np.cumsum([0, *(len(piece.labels) for piece in design.pieces)])
    curved = [i for i, name in enumerate(names) if f"s({name})" in names]
    if not (curved and approval.varies()):
        return None
    rows = at_most(np.flatnonzero(approval.weight), _MOST_ROWS)
    some, decided, weight = matrix[:, rows], approval.values[rows], approval.weight[rows]
    stump = DecisionTreeClassifier(criterion="log_loss", max_depth=1, random_state=0)
    tree = stump.fit(some[starts[curved]].T, decided, sample_weight=weight).tree_
    if tree.node_count == 1:
        return None
    best = curved[tree.feature[0]]
    step = Step(names[best], int(starts[best]), float(tree.threshold[0]))
    passed = step.of(some)
    if np.bincount((2 * passed + decided).astype(int), minlength=4).min() < _LEAST_EXCEPTIONS:
        return None
    terms, scaled = np.vstack([some, passed]), approval.discounted(rows)
    coef, curvature = fit_additive(terms, prior_sds(design, len(terms)), scaled, rows)
    error = np.sqrt(np.linalg.inv(curvature)[-1, -1])
    return step if abs(coef[-1]) > max(_LEAST_HEIGHT, _STANDARD_ERRORS * error) else None
