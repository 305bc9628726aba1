"""What a learned policy earns on applicants that it has not seen."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    Axes,
    Displayed,
    data_tree,
    gain_table,
    reworded,
)
from bayes_onesided._util.parallel import parallel_map
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import Totals
from bayes_onesided.evaluation.totals import approval_rates, gains, per_applicant
from bayes_onesided.evaluation.values import evaluate
from bayes_onesided.learning.learners import Learner
from bayes_onesided.learning.tree.axes import TrainingSample
from bayes_onesided.questions.question import Question

HELD_OUT, IN_SAMPLE = "held out", "in sample"


def held_out_decisions(
    learner: Learner,
    sample: TrainingSample,
    payoffs: Floats,
    fold: Ints,
    label: str | None,
) -> Bools:
    """Decide each fold but the first by a rule learned on the folds before it.

    This is sequential validation. With ordinary cross-validation the folds' errors would be
    correlated, because each fold helps to choose the others' rules, and the interval would be too
    narrow. `payoffs` and `fold` are (row,).
    """
    decisions = np.zeros(len(sample), dtype=bool)
    tasks = [(learner, sample, payoffs, fold, k) for k in range(1, int(fold.max()) + 1)]
    for k, fold_decisions in enumerate(parallel_map(_decide_fold, tasks, label=label), start=1):
        decisions[fold == k] = fold_decisions
    return decisions


def _decide_fold(
    learner: Learner, sample: TrainingSample, payoffs: Floats, fold: Ints, k: int
) -> Bools:
    rule, in_fold = learner(sample.take(fold < k), payoffs[fold < k]), fold == k
    return rule.decide({f: sample.values[f][in_fold] for f in rule.features}, int(in_fold.sum()))


class LearnedValue(Displayed):
    """What a learned policy earns per applicant, as `LearnedPolicy.value`.

    Quote the `held out` row. It is the value of the learning procedure, whose rules saw fewer
    rows than the final one, so it errs on the low side. The `in sample` row scores the final
    rule on the rows that chose it, and flatters it.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `posterior` holds `value`, `gain` and `approval_rate` by `policy`.
        Each gain is over the baseline on the same rows, so `held out` omits the first fold.
    """

    def __init__(self, idata: xr.DataTree) -> None:
        self.idata = idata

    @reworded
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
        return gain_table(draws, prob).assign(
            approval_rate=draws["approval_rate"].mean(SAMPLE_DIMS)
        )

    @reworded
    def plot(self, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw the values' intervals.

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
        past = float(value.sel(policy=self.idata["posterior"].attrs["baseline"]).mean())
        return forest(
            value, row="policy", xlabel="Payoff per applicant", prob=prob, reference=past, ax=ax
        )

    def _display(self) -> tuple[str, pd.DataFrame]:
        title = "Value per applicant, with 90% intervals (the in-sample value is too high)"
        return title, self.summary().drop(columns="sd")


def learned_value(
    influence: InfluenceFunctions, question: Question, estimator: str
) -> tuple[xr.DataTree, tuple[Doubt, ...]]:
    """Return draws of each policy's value, gain and approval rate, and the doubts about them.

    They are computed as in `Fit.evaluate`. The question's two groups must be the first fold and the
    later folds.
    """
    values = evaluate(influence, question, estimator)
    all_folds = values.totals.merged()
    later_folds = Totals(*(field[:, 1:] for field in values.totals))

    def value_gain_and_rate(totals: Totals) -> Floats:
        gain = gains(totals, question.ledger, question.baseline_position)
        return np.stack([per_applicant(totals.clipped()), gain, approval_rates(totals)])

    # Only the held-out row leaves out the first fold.
    figure_draws = np.where(
        np.array(question.names) == HELD_OUT,
        value_gain_and_rate(later_folds),
        value_gain_and_rate(all_folds),
    )[:, :, 0]
    named_draws = zip(("value", "gain", "approval_rate"), figure_draws, strict=True)
    draws = xr.Dataset(
        {
            name: ((*SAMPLE_DIMS, "policy"), influence.posterior.by_chain(v))
            for name, v in named_draws
        },
        coords={"policy": question.names},
        attrs={"estimator": estimator, "baseline": question.baseline},
    )
    return data_tree(posterior=draws), values.doubts
