"""The posterior predictive totals of one batch of applications.

In each draw, a total for N applications is

    N·(expected + shift) + √(d·N/m)·Σ (a simulated applicant's amount − the mean of those amounts)

The expected amount is the estimator's, and the `shift` is that of `evaluation.stress`. The sum runs
over m = min(N, 1,000) applicants whom every policy decides, and gives the luck of who applies and
who defaults. d is the design effect of any clusters. With `period=`, the `shift` also holds a swing
of the batch's own time, from `evaluation.swings`.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.seeds import design_effect
from bayes_onesided.data.table import Table
from bayes_onesided.estimation.ledger import Ledger
from bayes_onesided.evaluation.bad_counts import with_bad_count
from bayes_onesided.evaluation.loan_endings import BAD, LOANS, QUANTITIES, loan_endings
from bayes_onesided.evaluation.stress import calibrated, under_stress
from bayes_onesided.evaluation.swings import draw_swings
from bayes_onesided.evaluation.totals import draw_totals
from bayes_onesided.evaluation.values import ValueDraws
from bayes_onesided.questions.ledgers import COUNT, OUTCOME

# Enough batches for steady quantiles, and enough applicants that a longer sum is about normal.
_BATCHES, _MAX_SUMMED = 4000, 1000


class Batches(NamedTuple):
    """Totals as (draw, repeat, policy, quantity), and what is `expected` in each draw."""

    totals: Floats
    expected: Floats


def simulate_batches(
    values: ValueDraws, volume: float, stresses: Sequence[float], bad: Any = None
) -> Iterator[Batches]:
    """Yield the totals of many batches, of all groups together, under each stress."""
    influence, rng = values.influence, values.influence.posterior.rng("batches")
    ledger = with_bad_count(influence, values.question.ungrouped().ledger, bad)
    per_applicant = _expected_per_applicant(values, ledger)
    endings = loan_endings(influence.draws(values.estimator), ledger, bad, rng)
    endings = calibrated(endings, per_applicant.mean(axis=0), len(influence.spec.table))
    repeats, simulated = (
        -(-_BATCHES // len(per_applicant)),
        int(np.clip(round(volume), 1, _MAX_SUMMED)),
    )
    swings = draw_swings(
        influence, volume, len(per_applicant) * repeats, influence.posterior.rng("swings")
    )
    swings = (swings - swings.mean()).reshape(-1, repeats, 1, 1)
    start = rng.bit_generator.state
    for stress in stresses:
        expected = per_applicant if stress == 1 else under_stress(endings, per_applicant, stress)
        stressed = endings.tilted(np.log(stress))
        rng.bit_generator.state = start  # Each stress gets the numbers that it would get alone.
        pool = stressed.simulate_applicants(rng)
        pool = (pool - pool.mean(axis=0)).reshape(len(pool), -1)
        picks = rng.integers(
            len(pool), size=len(per_applicant) * repeats * simulated, dtype=np.int32
        )
        starts = np.arange(0, len(picks) + 1, simulated, dtype=np.int32)
        members = csr_array((np.ones(len(picks)), picks, starts), (len(starts) - 1, len(pool)))
        noise = (members @ pool).reshape(len(per_applicant), repeats, -1, 3) * np.sqrt(
            _batch_design_effect(values, volume) * volume / simulated
        )
        totals = (
            volume * (expected[:, None] + swings * stressed.total(stressed.outcome_slopes).T)
            + noise
        )
        totals[..., LOANS] = totals[..., LOANS].clip(0, volume)
        totals[..., BAD] = totals[..., BAD].clip(0, totals[..., LOANS])
        yield Batches(totals, volume * expected)


def _expected_per_applicant(values: ValueDraws, ledger: Ledger) -> Floats:
    """Return the estimator's draws, as (draw, policy, quantity), for a ledger with a bad count."""
    if len(values.influence.spec.table.levels) == 2:
        # Being bad is then linear in the outcome, whose totals are known already.
        totals = values.totals.merged().clipped()
        sums, terms = (totals.approved + totals.rejected)[:, 0], ledger.amounts[..., 0]
        bad_coef = np.linalg.solve(terms[[COUNT, OUTCOME]].T, terms[-1])
        sums = np.dstack([sums, sums[..., [COUNT, OUTCOME]] @ bad_coef])
    else:
        totals = draw_totals(values.influence, ledger, values.estimator).clipped()
        sums = (totals.approved + totals.rejected)[:, 0]
    return np.asarray(sums[..., QUANTITIES] / totals.weight[..., None])


def _batch_design_effect(values: ValueDraws, volume: float) -> float:
    """Return Kish's design effect, 1 + ρ·(m − 1), for applicants who come in clusters.

    ρ is the correlation of the book's outcomes within a cluster. m is the size of the average
    applicant's cluster, in the population if it has the column, and is at most the whole batch.
    """

    def size(table: Table) -> float:
        return float(np.average(np.bincount(table.cluster)[table.cluster], weights=table.weight))

    book, seen = values.influence.spec.table, values.influence.spec.table.funnel.seen
    if size(book) == 1:
        return 1.0
    outcome, weight = book.outcome[seen], book.weight[seen]
    residuals = weight * (outcome - np.average(outcome, weights=weight))
    correlation = (design_effect(book.cluster[seen], residuals) - 1) / (size(book) - 1)
    new = values.population.table if values.population else None
    members = size(new if new is not None and new.present.cluster is not None else book)
    return float(1 + correlation * (np.clip(volume, 1, members) - 1))
