"""What an estimator says of single rows: on average over the draws, and in each of them."""

from collections.abc import Iterator

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, blocks, combine, spaced
from bayes_onesided._util.parallel import spread
from bayes_onesided.evidence import pending
from bayes_onesided.evidence.pseudo_values import PseudoValues
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.pseudo_outcomes import PseudoOutcome
from bayes_onesided.influence.totals import batches

_CELLS = 10_000_000  # of draws by rows, beyond which fewer draws are averaged
_LEAST_DRAWS, _MOST_DRAWS = 20, 400


def sides(scores: PseudoValues) -> Floats:
    """Return ψ for past approvals and for past rejections, as (side, term, draw, row).

    The first term is the loan itself, and the others are the targets.
    """
    parts = np.broadcast_arrays(scores.kept_loans, *scores.kept, scores.added_loans, *scores.added)
    return np.reshape(parts, (2, -1, *parts[0].shape))


def mean_sides(
    pseudo: PseudoOutcome,
    most: int | None = None,
    *,
    loans: bool = False,
    label: str | None = None,
) -> Floats:
    """Return the mean of `sides` over `most` draws or fewer, as (side, term, row).

    By default, the longer the table, the fewer the draws.
    """
    count = len(pseudo.rows)
    most = most or min(_MOST_DRAWS, max(_LEAST_DRAWS, _CELLS // count))
    some = pseudo.only(spaced(len(pseudo), most))
    tasks = [(some.on(rows), loans) for rows in blocks(count, min(4096, -(-count // 2)))]
    return np.concatenate(list(spread(_mean, tasks, label=label)), axis=2)


def _mean(pseudo: PseudoOutcome, loans: bool) -> Floats:
    sums = (sides(pseudo.only(batch).values(loans)).sum(axis=2) for batch in batches(pseudo))
    return sum(sums, np.zeros(1)) / len(pseudo)


def mean_payoffs(
    pseudo: PseudoOutcome,
    payoff: Floats,
    most: int,
    label: str | None = None,
) -> Floats:
    """Return what approving each row is worth in the posterior mean, times its sampling weight."""
    found = mean_sides(pseudo, most, loans=True, label=label)
    return (payoff * found).sum(axis=(0, 1)) * pseudo.rows.weight


def drawn_payoffs(pseudo: PseudoOutcome, payoff: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Yield W, and W times the payoff's aψ + c, as (draw, row), for a few draws at a time."""
    rows = pseudo.rows
    for batch in batches(pseudo):
        weights = pseudo.weights[batch][:, rows.unit] * rows.weight
        scores = pseudo.only(batch).values()
        worth = payoff[0] * (scores.kept_loans + scores.added_loans)
        for slope, kept, added in zip(payoff[1:], scores.kept, scores.added, strict=True):
            worth = worth + slope * (kept + added)
        yield weights, weights * worth


def running_chances(posterior: Posterior, draws: Ints) -> tuple[Ints, Floats]:
    """Return the loans that still run, and their chances of an outcome of 1 as (draw, loan)."""
    model = posterior.regressions
    running = np.flatnonzero(model.rows.running)
    found = np.empty((len(draws), len(running)))
    if hazards := model.hazards:
        moves = (posterior.hazard_draws[draws] - hazards.centre)[:, hazards.moving]
        for block in blocks(len(running)):
            rows = model.rows[running[block]]
            gamma, shift = (
                posterior.draws[draws].gamma(rows),
                combine(moves, rows.hazard_terms(rows.slopes)),
            )
            found[:, block] = pending.chance(rows, gamma, shift).clip(0, 1)
    return running, found
