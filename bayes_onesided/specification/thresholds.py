"""Cut-offs and knock-outs that show in the table, though the user did not declare them.

One that had no exceptions is a `Rule`. It may decide only a few rows, so it is found by counting.
One that had them is a `Step` in the odds of approval, which must be told from a steep curve.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.data.design import Design
from bayes_onesided.data.table import Table
from bayes_onesided.specification.boosting import prior_sds
from bayes_onesided.specification.screen import effects
from bayes_onesided.specification.targets import Target, at_most

_LEAST_ROWS = 20
_LEAST_CONTRAST = 16  # decisions the other way just past the edge; by chance, once in 65,000
_MOST_ROWS = 16_000  # in the search for a step
_LEAST_EXCEPTIONS = 10  # with fewer, it is a rule
_LEAST_HEIGHT = 1.5  # in log odds
_STANDARD_ERRORS = 6.0  # The threshold is the best of many, so chance alone reaches 3 or 4.


class Rule(NamedTuple):
    """All `rows`, which are those that the `words` describe, were approved or all were not."""

    column: Hashable
    words: str
    code: str
    approved: bool
    rows: Bools

    def __str__(self) -> str:
        who = "everybody" if self.approved else "nobody"
        return f"{who} with {self.words} was approved ({self.rows.sum():,} rows)"


class Step(NamedTuple):
    """Approval jumps where a `line` of the design's matrix passes `threshold`."""

    line: int
    threshold: float

    @classmethod
    def between(cls, matrix: Floats, line: int, passed: Bools) -> "Step":
        """Return the step that lies halfway between the rows that `passed` it and the rest."""
        return cls(line, float(matrix[line, passed].min() + matrix[line, ~passed].max()) / 2)

    def added_to(self, matrix: Floats) -> Floats:
        return np.vstack([matrix, matrix[self.line] > self.threshold])


def find_step(design: Design, matrix: Floats, approval: Target) -> Step | None:
    """Return the one split that best tells the decisions apart, if the curves cannot explain it."""
    from sklearn.tree import DecisionTreeClassifier

    curved = [i for i, label in enumerate(design.labels) if f"s({label})[1]" in design.labels]
    if not (curved and approval.varies()):
        return None
    rows = at_most(np.flatnonzero(approval.weight), _MOST_ROWS)
    some, decided, weight = matrix[:, rows], approval.values[rows], approval.weight[rows]
    stump = DecisionTreeClassifier(criterion="log_loss", max_depth=1, random_state=0)
    tree = stump.fit(some[curved].T, decided, sample_weight=weight).tree_
    if tree.node_count == 1:
        return None
    step = Step(curved[tree.feature[0]], float(tree.threshold[0]))
    terms = step.added_to(some)
    if np.bincount((2 * terms[-1] + decided).astype(int), minlength=4).min() < _LEAST_EXCEPTIONS:
        return None
    coef, error, _ = effects(terms, prior_sds(design, len(terms)), approval, rows)
    return step if abs(coef[-1]) > max(_LEAST_HEIGHT, _STANDARD_ERRORS * error[-1]) else None


def find_rules(table: Table) -> list[Rule]:
    """Search the model's columns. Each rule that is returned explains rows that no other does."""
    found, judged = list[Rule](), ~table.course.automatic
    for name in table.roles.modelled:
        series = table.frame[name]
        if series.dtype.kind in "biuf":
            values = series.to_numpy(dtype=float, na_value=np.nan)
            found += _thresholds(name, np.where(judged, values, np.nan), table.approved)
        else:
            found += _levels(name, table, judged)
    rules, explained = [], np.zeros(len(table), dtype=bool)
    for rule in sorted(found, key=lambda rule: -rule.rows.sum()):
        if (rule.rows & ~explained).sum() >= _LEAST_ROWS:
            rules.append(rule)
            explained |= rule.rows
    return rules


def _thresholds(name: Hashable, values: Floats, approved: Bools) -> Iterator[Rule]:
    """Find an end of the column where decisions are all alike, and change abruptly."""
    known = ~np.isnan(values)
    for decision in (False, True):
        others = known & (approved != decision)
        for sign in (1.0, -1.0) if others.any() else ():
            x = sign * values
            edge = x[others].min()
            if (count := int((beyond := x < edge).sum())) < _LEAST_ROWS:
                continue
            inside = x[x >= edge]
            window = min(count, max(40, len(x) // 50), len(inside))
            near = (x >= edge) & (x <= np.partition(inside, window - 1)[window - 1])
            if others[near].mean() * window >= _LEAST_CONTRAST:
                limit = _shortest(x[beyond].max(), edge) * sign + 0.0
                side, symbol = ("under", "<") if sign > 0 else ("over", ">")
                text = f"{limit}".removesuffix(".0")
                code = f"(data[{name!r}] {symbol} {text})"
                yield Rule(name, f"{name!r} {side} {text}", code, decision, beyond)


def _shortest(low: float, high: float) -> float:
    """Return the number with the fewest digits in (low, high]."""
    rounded = (
        float(f"{x:.{digits}g}") for digits in range(1, 18) for x in (high, (low + high) / 2)
    )
    return next(x for x in rounded if low < x <= high)


def _levels(name: Hashable, table: Table, judged: Bools) -> Iterator[Rule]:
    """Find labels whose decisions are all alike, though many should have gone the other way."""
    codes = table.reader.factorize(table.frame[name])[0]
    known = judged & (codes >= 0)
    sizes = np.bincount(codes[known])
    for decision in (False, True) if known.any() else ():
        others = np.bincount(codes[known], table.approved[known] != decision)
        expected = sizes * others.sum() / sizes.sum()
        for code in np.flatnonzero(
            (others == 0) & (sizes >= _LEAST_ROWS) & (expected >= _LEAST_CONTRAST)
        ):
            rows = known & (codes == code)
            label = table.frame[name].iloc[int(rows.argmax())]
            yield Rule(
                name, f"{name!r} of {label!r}", f"(data[{name!r}] == {label!r})", decision, rows
            )
