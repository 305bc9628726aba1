"""What a learned policy earns on applicants that it has not seen."""

from concurrent.futures import Executor

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import SAMPLE, Axes, Displayed, gain_table, tree
from bayes_onesided._util.parallel import spread
from bayes_onesided.evaluation.inputs import STATUS_QUO, status_quo
from bayes_onesided.evaluation.question import (
    Question,
    approval_rates,
    make_ledger,
    per_applicant,
)
from bayes_onesided.evaluation.values import evaluate
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.ledger import Totals
from bayes_onesided.learning.learners import Learner
from bayes_onesided.learning.tree.axes import Sample

HELD_OUT, IN_SAMPLE = "held out", "in sample"


def held_out_decisions(
    learner: Learner,
    sample: Sample,
    scores: Floats,
    fold: Ints,
    executor: Executor | None,
    label: str | None,
) -> Bools:
    """Decide each fold but the first by a rule learned on the folds before it.

    With ordinary cross-validation the folds' errors would be correlated, because each fold
    helps to choose the others' rules, and the interval would be too narrow.
    """
    decisions = np.zeros(len(sample), dtype=bool)
    tasks = [(learner, sample, scores, fold, k) for k in range(1, int(fold.max()) + 1)]
    for k, decided in enumerate(spread(_decide_fold, tasks, executor, label=label), start=1):
        decisions[fold == k] = decided
    return decisions


def _decide_fold(learner: Learner, sample: Sample, scores: Floats, fold: Ints, k: int) -> Bools:
    rule, these = learner(sample.take(fold < k), scores[fold < k]), fold == k
    return rule.decide({f: sample.values[f][these] for f in rule.features}, int(these.sum()))


class LearnedValue(Displayed):
    """What a learned policy earns per applicant, as `LearnedPolicy.value`.

    Quote the `held out` row. It is the value of the learning procedure, whose rules saw fewer
    rows than the final one, so it errs on the low side. The `in sample` row scores the final
    rule on the rows that chose it, and flatters it.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `posterior` holds `value`, `gain` and `approval_rate` by `policy`.
        Each gain is over the status quo on the same rows, so `held out` omits the first fold.
    """

    def __init__(self, idata: xr.DataTree) -> None:
        self.idata = idata

    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return the value and the gain, each with its interval, and the chance of a gain.

        Parameters
        ----------
        prob
            The mass of the intervals.

        Returns
        -------
        pandas.DataFrame
        """
        draws = self.idata["posterior"].to_dataset()
        return gain_table(draws, prob).assign(approval_rate=draws["approval_rate"].mean(SAMPLE))

    def plot(self, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw the three values' intervals.

        Parameters
        ----------
        prob
            The mass of the intervals.
        ax
            The Axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from bayes_onesided.plots.forest import forest

        value = self.idata["posterior"].dataset["value"]
        past = float(value.sel(policy=STATUS_QUO).mean())
        return forest(
            value, row="policy", xlabel="Payoff per applicant", prob=prob, reference=past, ax=ax
        )

    def _display(self) -> tuple[str, pd.DataFrame]:
        title = "Value per applicant, with 90% intervals (the in-sample value is too high)"
        return title, self.summary().drop(columns="sd")


def learned_value(
    influence: Influence,
    payoff: Floats,
    held_out: Bools,
    in_sample: Bools,
    fold: Ints,
    estimator: str,
    executor: Executor | None,
) -> tuple[xr.DataTree, tuple[Doubt, ...]]:
    """Evaluate both sets of decisions, with the doubts that `Fit.evaluate` would have."""
    posterior = influence.posterior
    table, names = posterior.spec.table, [STATUS_QUO, HELD_OUT, IN_SAMPLE]
    decisions = np.stack([status_quo(table), [held_out] * 2, [in_sample] * 2])
    ledger = make_ledger(table, decisions, payoff, (fold > 0).astype(int))
    question = Question(names, ledger, "fold", ["first", "later"])
    values = evaluate(influence, question, estimator, executor)
    whole = Totals(*(part.sum(axis=1, keepdims=True) for part in values.totals)).held()
    later = Totals(*(part[:, 1:] for part in values.totals)).held()
    rows = np.array([False, True, False])  # Only the held-out row leaves out the first fold.
    value, later_value = (per_applicant(totals)[:, 0] for totals in (whole, later))
    named = {
        "value": np.where(rows, later_value, value),
        "gain": np.where(rows, later_value - later_value[:, :1], value - value[:, :1]),
        "approval_rate": np.where(rows, approval_rates(later), approval_rates(whole))[:, 0],
    }
    draws = xr.Dataset(
        {name: ((*SAMPLE, "policy"), posterior.by_chain(v)) for name, v in named.items()},
        coords={"policy": names},
        attrs={"estimator": estimator},
    )
    return tree(posterior=draws), values.doubts
