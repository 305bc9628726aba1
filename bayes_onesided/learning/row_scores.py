"""What approving each row is worth: in the posterior mean, and in single draws."""

from collections.abc import Iterator
from concurrent.futures import Executor

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.parallel import spread
from bayes_onesided.influence.estimators import Scorer
from bayes_onesided.influence.totals import seen_amounts


def thinned(scorer: Scorer, draws: int) -> Scorer:
    """Keep that many evenly spaced draws, or all of them if there are fewer."""
    step = max(1, len(scorer.keys) // draws)
    return scorer.only(slice(0, step * draws, step))


def payoff_scores(scorer: Scorer, payoff: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Yield W and the payoff's score, aψ + c, as (draw, row), for a few draws at a time."""
    known = seen_amounts(payoff, np.ones(len(scorer.rows)), scorer.rows.targets)
    for _, weights, scores in scorer.tiles():
        hidden = (slope * part for slope, part in zip(payoff[1:], scores.hidden, strict=True))
        yield weights, sum(hidden, known)


def mean_scores(
    scorer: Scorer, payoff: Floats, executor: Executor | None = None, label: str | None = None
) -> Floats:
    """Return each row's posterior mean score, times its sampling weight."""
    pieces, total = scorer.pieces(), np.zeros(len(scorer.rows))
    tasks = [(scorer.only(draws).on(rows), payoff[:, rows]) for draws, rows in pieces]
    for (_, rows), part in zip(pieces, spread(_summed, tasks, executor, label=label), strict=True):
        total[rows] += part
    return total * scorer.rows.weight / len(scorer.keys)


def _summed(scorer: Scorer, payoff: Floats) -> Floats:
    parts = (scores.sum(axis=0) for _, scores in payoff_scores(scorer, payoff))
    return sum(parts, np.zeros(len(scorer.rows)))
