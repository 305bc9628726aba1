"""The best rule in each of many draws, and what the recommended rule forgoes against it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.arrays import Bools, Floats, Ints, blocks
from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    Axes,
    Displayed,
    data_tree,
    intervals,
    reworded,
)
from bayes_onesided._util.parallel import parallel_map
from bayes_onesided.estimation.draws import NuisanceDraws
from bayes_onesided.estimation.rows import drawn_payoffs
from bayes_onesided.learning.learners import DecisionRule, Learner
from bayes_onesided.learning.tree.axes import TrainingSample

# Beyond this many rows, the draws' trees choose their thresholds among quantiles, to save time.
EVERY_THRESHOLD_UP_TO = 5000
THRESHOLD_QUANTILES = 256
_DRAWS_PER_TASK = 4


class Rivals(NamedTuple):
    """Each draw's best rule and regret. `votes` counts those rules that approve each row."""

    rules: list[DecisionRule]
    regret: Floats
    votes: Ints


def find_rivals(
    learner: Learner,
    sample: TrainingSample,
    pseudo: NuisanceDraws,
    payoff: Floats,
    recommended: DecisionRule,
    label: str | None,
) -> Rivals:
    """Learn a rule π* from each draw, and measure the regret of the recommended rule π against it.

        regret = max(0, Σ W·(π* − π)·r / Σ W)

    W are the draw's Bayesian bootstrap weights times the sampling weights, and r is the payoff at
    its pseudo-outcome ψ. `payoff` is (term, row), and holds the payoff's intercept and slopes.
    """
    decisions = recommended.decide(sample.values, len(sample))
    if len(sample) > EVERY_THRESHOLD_UP_TO:
        sample = sample.coarsened(THRESHOLD_QUANTILES)
    tasks = [
        (learner, sample, pseudo.only(draws), payoff, recommended, decisions)
        for draws in blocks(len(pseudo), _DRAWS_PER_TASK)
    ]
    rules, regret, votes = [], [], np.zeros(len(sample), dtype=int)
    for batch in parallel_map(_find_batch_rivals, tasks, label=label):
        rules += batch.rules
        regret.append(batch.regret)
        votes += batch.votes
    return Rivals(rules, np.concatenate(regret), votes)


def _find_batch_rivals(
    learner: Learner,
    sample: TrainingSample,
    pseudo: NuisanceDraws,
    payoff: Floats,
    recommended: DecisionRule,
    decisions: Bools,
) -> Rivals:
    rules, regret, votes = [], [], np.zeros(len(sample), dtype=int)
    for weights, weighted_payoffs in drawn_payoffs(pseudo, payoff):
        for weight, payoffs in zip(weights, weighted_payoffs, strict=True):
            rule = learner(sample, payoffs)
            rival_decisions = rule.decide(sample.values, len(sample))
            lead = (rival_decisions.astype(float) - decisions) @ payoffs / weight.sum()
            # A search on a grid, or a greedy one, may miss what the recommended rule achieves.
            rules.append(rule if lead > 0 else recommended)
            regret.append(max(lead, 0.0))
            votes += rival_decisions if lead > 0 else decisions
    return Rivals(rules, np.array(regret), votes)


class Regret(Displayed):
    """How much less per applicant a policy earns than the best of its class, as `.regret`.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `posterior` holds `regret`.
    """

    def __init__(self, draws: Floats) -> None:
        self.idata = data_tree(posterior=xr.Dataset({"regret": (SAMPLE_DIMS, draws[None])}))

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return the regret's mean and interval.

        Parameters
        ----------
        prob
            The mass of the intervals.

        Returns
        -------
        pandas.DataFrame
        """
        return intervals(self.idata["posterior"].dataset["regret"], prob)

    @reworded
    def plot(self, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw the regret's interval.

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

        draws = self.idata["posterior"].dataset["regret"].expand_dims(policy=["learned"])
        xlabel = "Payoff forgone per applicant"
        return forest(draws, row="policy", xlabel=xlabel, prob=prob, reference=0.0, ax=ax)

    def _display(self) -> tuple[str, pd.DataFrame]:
        return "Regret per applicant against the best of the class (90% interval)", self.summary()
