"""What an estimator says of single rows: on average over the draws, and in each of them."""

from collections.abc import Iterator

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, blocks, evenly_spaced
from bayes_onesided._util.parallel import parallel_map
from bayes_onesided.estimation.draws import NuisanceDraws
from bayes_onesided.estimation.totals import draw_batches
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.pseudo_outcomes import PseudoOutcomes

_MAX_CELLS = 10_000_000  # of draws by rows, beyond which fewer draws are averaged
_MIN_DRAWS, _MAX_DRAWS = 20, 400


def stacked_parts(psi: PseudoOutcomes) -> Floats:
    """Return ψ for past approvals and for past rejections, as (side, term, draw, row).

    The first term is the loan itself, and the others are the targets.
    """
    parts = np.broadcast_arrays(
        psi.approved_loans, *psi.approved, psi.rejected_loans, *psi.rejected
    )
    return np.reshape(parts, (2, -1, *parts[0].shape))


def mean_parts(
    nuisance: NuisanceDraws,
    max_draws: int | None = None,
    *,
    loans: bool = False,
    label: str | None = None,
) -> Floats:
    """Return the mean of `stacked_parts` over at most `max_draws`, as (side, term, row).

    By default, the longer the table, the fewer the draws.
    """
    count = len(nuisance.rows)
    max_draws = max_draws or min(_MAX_DRAWS, max(_MIN_DRAWS, _MAX_CELLS // count))
    thinned = nuisance.only(evenly_spaced(len(nuisance), max_draws))
    tasks = [(thinned.on(rows), loans) for rows in blocks(count, min(4096, -(-count // 2)))]
    return np.concatenate(list(parallel_map(_mean, tasks, label=label)), axis=2)


def _mean(nuisance: NuisanceDraws, loans: bool) -> Floats:
    sums = (
        stacked_parts(nuisance.only(batch).pseudo_outcomes(loans)).sum(axis=2)
        for batch in draw_batches(nuisance)
    )
    return sum(sums, np.zeros(1)) / len(nuisance)


def mean_payoffs(
    nuisance: NuisanceDraws,
    payoff: Floats,
    max_draws: int,
    label: str | None = None,
) -> Floats:
    """Return what approving each row is worth in the posterior mean, times its sampling weight."""
    parts = mean_parts(nuisance, max_draws, loans=True, label=label)
    return (payoff * parts).sum(axis=(0, 1)) * nuisance.rows.weight


def drawn_payoffs(nuisance: NuisanceDraws, payoff: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Yield W, and W times the payoff's aψ + c, as (draw, row), for a few draws at a time."""
    rows = nuisance.rows
    for batch in draw_batches(nuisance):
        weights = nuisance.weights[batch][:, rows.resampling_unit] * rows.weight
        psi = nuisance.only(batch).pseudo_outcomes()
        worth = payoff[0] * (psi.approved_loans + psi.rejected_loans)
        for slope, approved, rejected in zip(payoff[1:], psi.approved, psi.rejected, strict=True):
            worth = worth + slope * (approved + rejected)
        yield weights, weights * worth


def running_chances(posterior: Posterior, draws: Ints) -> tuple[Ints, Floats]:
    """Return the loans that still run, and their chances of an outcome of 1 as (draw, loan)."""
    model, coef = posterior.regressions, posterior.follow_up_draws[draws]
    return model.follow_up.pending_chances(model.rows, coef, posterior.draws.selection[draws])
