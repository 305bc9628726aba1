"""The best rule in each of many draws, and what the recommended rule forgoes against it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.arrays import Bools, Floats, Ints, blocks
from bayes_onesided._util.display import SAMPLE, Axes, Displayed, intervals, tree
from bayes_onesided._util.parallel import spread
from bayes_onesided.influence.pseudo_outcomes import PseudoOutcome
from bayes_onesided.influence.rows import drawn_payoffs
from bayes_onesided.learning.learners import Learner, Rule
from bayes_onesided.learning.tree.axes import Sample

# Beyond this many rows, the draws' trees choose their thresholds among `BANDS` quantiles.
EVERY_THRESHOLD_UP_TO = 5000
BANDS = 256
_DRAWS_A_TASK = 4


class Rivals(NamedTuple):
    """Each draw's best rule and regret, and how many of those rules approve each row."""

    rules: list[Rule]
    regret: Floats
    votes: Ints


def find_rivals(
    learner: Learner,
    sample: Sample,
    pseudo: PseudoOutcome,
    payoff: Floats,
    recommended: Rule,
    label: str | None,
) -> Rivals:
    """Learn a rule from W·ψ of each of the pseudo-outcome's draws."""
    decisions = recommended.decide(sample.values, len(sample))
    if len(sample) > EVERY_THRESHOLD_UP_TO:
        sample = sample.coarsened(BANDS)
    tasks = [
        (learner, sample, pseudo.only(draws), payoff, recommended, decisions)
        for draws in blocks(len(pseudo), _DRAWS_A_TASK)
    ]
    rules, regret, votes = [], [], np.zeros(len(sample), dtype=int)
    for part in spread(_find_some, tasks, label=label):
        rules += part.rules
        regret.append(part.regret)
        votes += part.votes
    return Rivals(rules, np.concatenate(regret), votes)


def _find_some(
    learner: Learner,
    sample: Sample,
    pseudo: PseudoOutcome,
    payoff: Floats,
    recommended: Rule,
    decisions: Bools,
) -> Rivals:
    rules, regret, votes = [], [], np.zeros(len(sample), dtype=int)
    for weights, scores in drawn_payoffs(pseudo, payoff):
        for weight, weighted in zip(weights, scores, strict=True):
            rule = learner(sample, weighted)
            decided = rule.decide(sample.values, len(sample))
            lead = (decided.astype(float) - decisions) @ weighted / weight.sum()
            # A search on a grid, or a greedy one, may miss what the recommended rule achieves.
            rules.append(rule if lead > 0 else recommended)
            regret.append(max(lead, 0.0))
            votes += decided if lead > 0 else decisions
    return Rivals(rules, np.array(regret), votes)


class Regret(Displayed):
    """How much less per applicant a policy earns than the best of its class, as `.regret`.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `posterior` holds `regret`.
    """

    def __init__(self, draws: Floats) -> None:
        self.idata = tree(posterior=xr.Dataset({"regret": (SAMPLE, draws[None])}))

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
