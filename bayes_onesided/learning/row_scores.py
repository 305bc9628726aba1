"""What approving each row is worth: in the posterior mean, and in single draws."""

from collections.abc import Iterator
from concurrent.futures import Executor

import numpy as np

from bayes_onesided._util.arrays import Floats, blocks
from bayes_onesided._util.parallel import spread
from bayes_onesided.evidence.scores import Scores
from bayes_onesided.influence.scorers import Scorer
from bayes_onesided.influence.totals import batches


def thinned(scorer: Scorer, draws: int) -> Scorer:
    """Keep that many evenly spaced draws, or all of them if there are fewer."""
    step = max(1, len(scorer) // draws)
    return scorer.only(slice(0, step * draws, step))


def payoff_scores(scorer: Scorer, payoff: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Yield W, and W times the payoff's score aψ + c, as (draw, row), for a few draws at a time."""
    rows = scorer.rows
    for batch in batches(scorer):
        weights = scorer.weights[batch][:, rows.unit] * rows.weight
        varying, steady = _worth(scorer.only(batch).scores(), payoff)
        yield weights, weights * varying + rows.weight * steady


def mean_scores(
    scorer: Scorer, payoff: Floats, executor: Executor | None = None, label: str | None = None
) -> Floats:
    """Return each row's posterior mean score, times its sampling weight."""
    count = len(scorer.rows)
    tasks = [
        (scorer.on(rows), payoff[:, rows]) for rows in blocks(count, min(4096, -(-count // 2)))
    ]
    sums = np.concatenate(list(spread(_summed, tasks, executor, label=label)))
    return sums * scorer.rows.weight / len(scorer)


def _worth(scores: Scores, payoff: Floats) -> tuple[Floats, Floats | float]:
    """Return the part of the score that takes a bootstrap weight, and the part that does not."""
    varying = payoff[0] * (scores.kept_loans + scores.added_loans)
    for slope, kept, added in zip(payoff[1:], scores.kept, scores.added, strict=True):
        varying = varying + slope * (kept + added)
    return varying, sum(a * part for a, part in zip(payoff[1:], scores.steady, strict=False))


def _summed(scorer: Scorer, payoff: Floats) -> Floats:
    parts = (np.add(*_worth(scorer.only(batch).scores(), payoff)) for batch in batches(scorer))
    return sum((part.sum(axis=0) for part in parts), np.zeros(len(scorer.rows)))
