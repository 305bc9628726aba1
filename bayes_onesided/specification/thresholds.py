"""Cut-offs and knock-outs that show in the table, though the user did not declare them.

One that had no exceptions is a `DetectedRule`. It may decide only a few rows, so it is found by
counting. One that had exceptions is an `ApprovalStep`, a jump in the odds of approval, which must
be told from a steep curve.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided.data.design import Design
from bayes_onesided.data.table import Table
from bayes_onesided.specification.boosting import prior_sds
from bayes_onesided.specification.screen import ridge_effects
from bayes_onesided.specification.targets import Target, subsample_rows

# A rule must decide at least this many rows that no larger rule explains.
_MIN_RULE_ROWS = 20
# A rule needs this many opposite decisions just past its edge, or expected at its label. Chance
# gives that about once in 65,000.
_MIN_OPPOSITE_DECISIONS = 16
# Along one column, rules and the runs that chance makes beside them alternate no more than this.
_MAX_ALTERNATIONS = 8
# The search for a step uses at most this many rows, to save time.
_MAX_STEP_SEARCH_ROWS = 16_000
# A step needs this many of each decision on each side. With fewer it is more like a rule.
_MIN_EXCEPTIONS = 10
# A step must be at least this high, in log odds.
_MIN_STEP_LOG_ODDS = 1.5
# It must also reach this many standard errors. The threshold is the best of many, so chance alone
# reaches 3 or 4.
_MIN_STEP_Z = 6.0


class DetectedRule(NamedTuple):
    """A condition on one `column` under which every decision was the same.

    `description` is the condition in words, and `expression` is the same in pandas code. `rows`
    marks the rows that meet it, and `approved` is their decision.
    """

    column: Hashable
    description: str
    expression: str
    approved: bool
    rows: Bools

    def __str__(self) -> str:
        who = "everybody" if self.approved else "nobody"
        return f"{who} with {self.description} was approved ({self.rows.sum():,} rows)"


class ApprovalStep(NamedTuple):
    """A jump in the odds of approval where column `line` of the design passes `threshold`."""

    line: int
    threshold: float

    @classmethod
    def between(cls, matrix: Floats, line: int, passed: Bools) -> "ApprovalStep":
        """Return the step that lies halfway between the rows that `passed` it and the rest."""
        return cls(line, float(matrix[line, passed].min() + matrix[line, ~passed].max()) / 2)

    def added_to(self, matrix: Floats) -> Floats:
        """Return the matrix with the step's indicator appended as its last term."""
        return np.vstack([matrix, matrix[self.line] > self.threshold])


def find_step(design: Design, matrix: Floats, approval: Target) -> ApprovalStep | None:
    """Return the one split that best tells the decisions apart, if the curves cannot explain it."""
    from sklearn.tree import DecisionTreeClassifier

    curved = [i for i, label in enumerate(design.labels) if f"s({label})[1]" in design.labels]
    if not (curved and approval.varies()):
        return None
    rows = subsample_rows(np.flatnonzero(approval.weight), _MAX_STEP_SEARCH_ROWS)
    subsample, decided, weight = matrix[:, rows], approval.values[rows], approval.weight[rows]
    stump = DecisionTreeClassifier(criterion="log_loss", max_depth=1, random_state=0)
    tree = stump.fit(subsample[curved].T, decided, sample_weight=weight).tree_
    if tree.node_count == 1:
        return None
    step = ApprovalStep(curved[tree.feature[0]], float(tree.threshold[0]))
    terms = step.added_to(subsample)
    if np.bincount((2 * terms[-1] + decided).astype(int), minlength=4).min() < _MIN_EXCEPTIONS:
        return None
    coef, standard_error, _ = ridge_effects(terms, prior_sds(design, len(terms)), approval, rows)
    return (
        step if abs(coef[-1]) > max(_MIN_STEP_LOG_ODDS, _MIN_STEP_Z * standard_error[-1]) else None
    )


def find_rules(table: Table) -> list[DetectedRule]:
    """Return the rules in the modelled columns, largest first. Each explains some further rows.

    They are looked for among the judged rows, and must also hold of the automatic ones.
    """
    candidates, judged = list[DetectedRule](), ~table.funnel.automatic
    for name in table.roles.modelled:
        series = table.frame[name]
        if series.dtype.kind in "biuf":
            values = series.to_numpy(dtype=float, na_value=np.nan)
            candidates += _threshold_rules(name, values, table.approved, judged)
        else:
            candidates += _level_rules(name, table, judged)
    rules, explained = [], ~judged
    for rule in sorted(candidates, key=lambda rule: -(rule.rows & judged).sum()):
        holds = (table.approved[rule.rows] == rule.approved).all()
        if holds and (rule.rows & ~explained).sum() >= _MIN_RULE_ROWS:
            rules.append(rule)
            explained |= rule.rows
    return rules


def _threshold_rules(
    name: Hashable, values: Floats, approved: Bools, judged: Bools
) -> Iterator[DetectedRule]:
    """Yield a rule for each end of a column where decisions are all alike and change abruptly."""
    present = judged & ~np.isnan(values)
    for decision in (False, True):
        opposite = present & (approved != decision)
        for sign in (1.0, -1.0) if opposite.any() else ():
            x = np.where(judged, sign * values, np.nan)
            edge = x[opposite].min()
            if (count := int((beyond := x < edge).sum())) < _MIN_RULE_ROWS:
                continue
            inside = x[x >= edge]
            window = min(count, max(40, len(x) // 50), len(inside))
            near = (x >= edge) & (x <= np.partition(inside, window - 1)[window - 1])
            if opposite[near].mean() * window >= _MIN_OPPOSITE_DECISIONS:
                if _gives_decision_away(values[present], approved[present]):
                    return
                limit = _shortest_number(x[beyond].max(), edge) * sign + 0.0
                side, symbol = ("under", "<") if sign > 0 else ("over", ">")
                text = f"{limit}".removesuffix(".0")
                code = f"(data[{name!r}] {symbol} {text})"
                rows = sign * values < sign * limit
                yield DetectedRule(name, f"{name!r} {side} {text}", code, decision, rows)


def _gives_decision_away(values: Floats, approved: Bools) -> bool:
    """Tell whether long runs of either decision alternate along a column.

    No cut-off does that. It is the mark of a column that was worked out from the decisions, such as
    an underwriter's approval rate on their other cases.
    """
    position = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(position)
    rates = np.bincount(position, approved) / sizes
    starts = np.flatnonzero(np.diff(rates, prepend=-1))
    long_runs = rates[starts][np.add.reduceat(sizes, starts) >= _MIN_RULE_ROWS]
    alike = long_runs[np.isin(long_runs, (0, 1))]
    return bool(np.count_nonzero(np.diff(alike)) > _MAX_ALTERNATIONS)


def _shortest_number(low: float, high: float) -> float:
    """Return the number with the fewest digits in (low, high]."""
    rounded = (
        float(f"{x:.{digits}g}") for digits in range(1, 18) for x in (high, (low + high) / 2)
    )
    return next(x for x in rounded if low < x <= high)


def _level_rules(name: Hashable, table: Table, judged: Bools) -> Iterator[DetectedRule]:
    """Yield a rule for each label whose decisions are all alike, though many should differ."""
    codes = table.reader.factorize(table.frame[name])[0]
    present = judged & (codes >= 0)
    sizes = np.bincount(codes[present])
    for decision in (False, True) if present.any() else ():
        opposite_counts = np.bincount(codes[present], table.approved[present] != decision)
        expected = sizes * opposite_counts.sum() / sizes.sum()
        for code in np.flatnonzero(
            (opposite_counts == 0)
            & (sizes >= _MIN_RULE_ROWS)
            & (expected >= _MIN_OPPOSITE_DECISIONS)
        ):
            rows = codes == code
            label = table.frame[name].iloc[int(rows.argmax())]
            yield DetectedRule(
                name, f"{name!r} of {label!r}", f"(data[{name!r}] == {label!r})", decision, rows
            )
