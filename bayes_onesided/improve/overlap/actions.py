"""Where the log shows each action, judged from all its steps together and from no reward."""

from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided._util.checks import Check
from bayes_onesided._util.display import format_figure
from bayes_onesided.data import columns
from bayes_onesided.improve.data.log import Log
from bayes_onesided.improve.data.views import View, distinct
from bayes_onesided.improve.estimators.checks import make_check
from bayes_onesided.improve.estimators.features import FeatureRecipe
from bayes_onesided.improve.overlap.barred import (
    CERTAIN,
    PooledRows,
    barred_by_gaps,
    barred_by_probability,
    sometimes_impossible,
    with_step,
)
from bayes_onesided.improve.overlap.region import Region


class Positivity:
    """Says for which observations the log cannot value an action.

    That is so in a gap of the learner's observations. It is also so wherever they are like those of
    a *barred* row: one in which the incumbent, for reasons that the learner does not see, would not
    have taken the action. A grey box shows such rows by its probabilities, and a white box by gaps
    in all that the incumbent read. A table's empty cells are left to `estimators.support`.

    `ruled_out` is (step, action), and marks where a rule kept the action from some rows, so that
    its average over all rows is not identified.
    """

    def __init__(self, log: Log, recipe: FeatureRecipe, *, white: bool, grey: bool) -> None:
        rows, levels = PooledRows.of(log), log.action.levels
        is_table = recipe.for_judge().is_table(log.observations(0))
        has_hidden_columns = white and len(rows.seen.variables) > len(rows.observed.variables)
        search_hidden = has_hidden_columns and not recipe.for_judge().is_table(log.steps[0].seen)
        cell = distinct(len(rows.action), rows.observed.values.T)[1] if is_table else None
        t = rows.observed.values[:, -1].astype(np.int64)
        continuous = rows.observed.continuous.values[:, :-1]
        taken = rows.action == np.arange(log.n_actions)[:, None]
        self._ranges = [(continuous[k].min(axis=0), continuous[k].max(axis=0)) for k in taken]
        if cell is None:
            uncertain = rows.propensity < CERTAIN if grey else True
            regions = [Region.search(rows.observed, k, rows.counts, k | uncertain) for k in taken]
            lacking = np.array([region.holds(rows.observed) for region in regions])
        else:
            regions = [Region.empty(rows.observed, rows.counts)] * log.n_actions
            lacking = np.array([(np.bincount(cell, k) == 0)[cell] for k in taken])
        settled = lacking | np.array([_outside(continuous, *limits) for limits in self._ranges])
        barred = np.zeros_like(taken)
        if grey or search_hidden:
            find = barred_by_probability if grey else barred_by_gaps
            barred = np.array([find(rows, *pair) for pair in zip(taken, lacking, strict=True)])
        self.ruled_out = np.zeros((len(log.steps), log.n_actions), dtype=bool)
        suspects = np.zeros(log.n_actions, dtype=bool)
        self._regions = [
            region.covering(rows.observed, barred[a], settled[a], rows.counts)
            for a, region in enumerate(regions)
        ]
        if grey and log.n_actions > 2:
            deferred = np.array([region.holds(rows.observed) for region in self._regions])
            suspects = sometimes_impossible(rows, ~(settled | deferred).any(axis=0), log.n_actions)
        self._findings = []
        for a, region in enumerate(self._regions):
            self.ruled_out[t[barred[a] | region.ruled_out(rows.observed) | suspects[a]], a] = True
            self._findings.append(_finding(rows, region, barred[a] & ~settled[a], levels[a]))
        if suspects.any():
            self._findings = [_suspicion([levels[a] for a in np.flatnonzero(suspects)])]
        self._suspects = suspects

    def unidentified(self, t: int, view: View) -> Bools:
        """Mark, by row and action, the observations near which the log does not show the action."""
        view = with_step(view, t)
        return np.column_stack([region.holds(view) for region in self._regions]) | self._suspects

    def out_of_range(self, view: View) -> Bools:
        """Mark, by row and action, where a column passes every logged row that has the action."""
        values = view.continuous.values
        return np.column_stack([_outside(values, *limits) for limits in self._ranges])

    @property
    def check(self) -> Check:
        """The greatest share of the logged decisions for which an action cannot be valued."""
        share, advice = max(self._findings)
        return make_check("unsupported share", share, not share, advice)


def _outside(values: Floats, least: Floats, greatest: Floats) -> Bools:
    return ((values < least) | (values > greatest)).any(axis=1)


def _finding(rows: PooledRows, region: Region, barred: Bools, action: Any) -> tuple[float, str]:
    """Return the share of the rows that the region holds, and words for it."""
    inside = region.holds(rows.observed)
    share = float(rows.counts[inside].sum() / rows.counts.sum())
    if not share:
        return 0.0, ""
    if region.tree is None:
        cause = f"The log hardly shows action {action!r}{_place(rows.observed, inside)}."
    else:
        cause = (
            f"The incumbent never takes it in some states: action {action!r} had next to no "
            f"chance in {rows.counts[barred].sum():,.0f} rows{_place(rows.seen, barred)}, which "
            "the learner cannot tell from others."
        )
    return share, (
        f"{cause} It has no value for {share:.1%} of the decisions, and the policy never takes it "
        "there. Try it there at random, or add what the incumbent went by to `observed`."
    )


def _suspicion(actions: list[Any]) -> tuple[float, str]:
    return 1.0, (
        "The probabilities show that some action was impossible in some states. It may be "
        f"{columns.listing(actions)}, which the policy therefore never takes. Add what the "
        "incumbent went by to `observed`, or check the probabilities."
    )


def _place(view: View, marked: Bools) -> str:
    """Describe the marked rows by the column that sets them apart most, if any does."""
    best, words = 0.5, ""
    for variable, x in zip(view.variables[:-1], view.values.T, strict=False):
        if variable.levels:
            level = np.bincount(x[marked].astype(np.int64)).argmax()
            matches, phrase = x == level, f"is {variable.levels[level]!r}"
        else:
            low, high = np.quantile(x[marked], [0.05, 0.95])
            matches = (low <= x) & (x <= high)
            phrase = f"is from {format_figure(low)} to {format_figure(high)}"
        if (contrast := matches[marked].mean() - matches.mean()) > best:
            best, words = contrast, f", mostly where {variable.name!r} {phrase}"
    return words
