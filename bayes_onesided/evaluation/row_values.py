"""What the estimator says of single rows, on average over the draws."""

from dataclasses import replace

import numpy as np

from bayes_onesided._util.arrays import Floats, blocks
from bayes_onesided.evidence.scores import Scores
from bayes_onesided.influence.scorers import Scorer

_CELLS = 10_000_000  # of draws by rows, beyond which fewer draws are averaged
_LEAST_DRAWS = 20


def sides(scores: Scores) -> tuple[list[Floats], list[Floats]]:
    """Return each target's ψ for past approvals, and for past rejections."""
    steady = scores.steady or [np.zeros(1)] * len(scores.added)
    return scores.kept, [a + s for a, s in zip(scores.added, steady, strict=True)]


def spaced(count: int, most: int) -> np.ndarray:
    """Return the positions of at most so many evenly spaced draws."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def mean_sides(scorer: Scorer, most: int = 400) -> Floats:
    """Return the mean of `sides` over `most` draws or fewer, as (side, target, row)."""
    some = scorer.only(
        spaced(len(scorer), min(most, max(_LEAST_DRAWS, _CELLS // len(scorer.rows))))
    )
    parts = [
        [[np.atleast_2d(part).mean(axis=0) for part in side] for side in sides(scores)]
        for scores in (
            some.on(block).scores(loans=False)
            for block in blocks(len(some.rows), max(64, 65_536 // len(some)))
        )
    ]
    return np.concatenate(parts, axis=2)


def own_guesses(scorer: Scorer) -> Floats:
    """Return each target's mean for each row, given its decision but not its outcome.

    It is ψ with nothing seen. A book of one row gives the weights no trust, so that ψ is the
    model's own guess.
    """
    rows = scorer.rows
    blind = replace(rows, seen=0 * rows.seen, targets=0 * rows.targets)
    book = replace(scorer.book, size=1, unseen=True)
    return mean_sides(replace(scorer, rows=blind, book=book), _LEAST_DRAWS).sum(axis=0)
