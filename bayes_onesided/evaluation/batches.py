"""The posterior predictive totals of one batch of applications.

In each draw, a total for N applications is

    N·(expected + shift) + √(N/m)·Σ (a simulated applicant's amount − the mean of those amounts)

The expected amount is the estimator's, and the sum runs over m = min(N, 1,000) applicants whom
every policy decides. So the model's law gives only the sampling noise of who applies and who
defaults, and the `shift` under a stress.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.draws import NuisanceDraws
from bayes_onesided.estimation.ledger import Ledger
from bayes_onesided.evaluation.bad_counts import with_bad_count
from bayes_onesided.evaluation.fitted_means import with_first_level
from bayes_onesided.evaluation.totals import draw_totals, reweighted_book
from bayes_onesided.evaluation.values import ValueDraws
from bayes_onesided.questions.ledgers import COUNT, OUTCOME, PAYOFF, underwriters_of
from bayes_onesided.questions.referrals import APPROVE, COST, REFER, actions_of

PROFIT, LOANS, BAD = range(3)
_QUANTITIES = [PAYOFF, COUNT, -1]  # in the ledger
# These bound the time and memory of the simulation, which gives only the noise and the shift.
_MAX_ROWS, _MAX_CELLS, _POOL_APPLICANTS = 20_000, 5_000_000, 100_000
# Enough batches for steady quantiles, and enough applicants that a longer sum is about normal.
_BATCHES, _MAX_SUMMED = 4000, 1000
# A numeric row gets this many outcomes, from the residuals of this many seen rows.
_OUTCOMES_PER_ROW, _NEIGHBOURS = 16, 100


class Batches(NamedTuple):
    """Totals as (draw, repeat, policy, quantity), and what is `expected` in each draw."""

    totals: Floats
    expected: Floats


class _LoanEndings(NamedTuple):
    """A sample of the book's rows, and the ways in which their loans could end.

    `weight` sums to 1 over the rows, and `booking` is the chance that an offer is taken up.
    `offers` and `costs` are (policy, row). `amounts` is (quantity, ending, row), and `chances` is
    (ending, row).
    """

    weight: Floats
    booking: Floats
    offers: Floats
    costs: Floats
    amounts: Floats
    chances: Floats

    def stressed(self, stress: float) -> "_LoanEndings":
        """Return the same endings with the odds of the bad ones multiplied by `stress`."""
        chances = self.chances * stress ** self.amounts[BAD]
        return self._replace(chances=chances / chances.sum(axis=0))

    @property
    def mean(self) -> Floats:
        """What each policy's loans bring per applicant, as (policy, quantity)."""
        per_offer = (self.amounts * self.chances).sum(axis=1) * self.booking
        return np.asarray((self.offers * self.weight) @ per_offer.T)

    @property
    def bad_variance(self) -> float:
        """Σ q·(1 − q) over the offers: the derivative of the bad count in the log odds of q.

        q is a row's chance of ending badly.
        """
        bad = (self.amounts[BAD] * self.chances).sum(axis=0)
        return float((self.weight * self.offers.max(axis=0)) @ (bad * (1 - bad)))

    def simulate_applicants(self, rng: np.random.Generator) -> Floats:
        """Simulate many applicants' amounts, as (applicant, policy, quantity)."""
        count = min(_POOL_APPLICANTS, _MAX_CELLS // len(self.offers))
        row, (u_ending, u_offer, u_booking) = (
            rng.choice(len(self.weight), count, p=self.weight),
            rng.random((3, count)),
        )
        ending = (u_ending > self.chances.cumsum(axis=0)[:-1, row]).sum(axis=0)
        loans = (u_offer < self.offers[:, row]) & (u_booking < self.booking[row])
        amounts = loans.T[..., None] * self.amounts[:, ending, row].T[:, None]
        amounts[..., PROFIT] -= self.costs[:, row].T
        return np.asarray(amounts)


def simulate_batches(
    values: ValueDraws, volume: float, stresses: Sequence[float], bad: Any = None
) -> Iterator[Batches]:
    """Yield the totals of many batches, of all groups together, under each stress."""
    influence, rng = values.influence, values.influence.posterior.rng("batches")
    ledger = with_bad_count(influence, values.question.ungrouped().ledger, bad)
    per_applicant = _expected_per_applicant(values, ledger)
    endings = _loan_endings(influence.draws(values.estimator), ledger, bad, rng)
    repeats, simulated = (
        -(-_BATCHES // len(per_applicant)),
        int(np.clip(round(volume), 1, _MAX_SUMMED)),
    )
    for stress in stresses:
        stressed, expected = endings.stressed(stress), per_applicant
        if stress != 1:
            if not endings.bad_variance:
                raise DataError(
                    "No outcome counts as bad, so there is nothing to stress. Say which outcomes "
                    "are bad with bad=."
                )
            slope = np.where(np.arange(3) == LOANS, 1, stressed.bad_variance / endings.bad_variance)
            centre = per_applicant.mean(axis=0)
            expected = centre + stressed.mean - endings.mean + slope * (per_applicant - centre)
        pool = stressed.simulate_applicants(rng)
        pool = (pool - pool.mean(axis=0)).reshape(len(pool), -1)
        picks = rng.integers(
            len(pool), size=len(per_applicant) * repeats * simulated, dtype=np.int32
        )
        starts = np.arange(0, len(picks) + 1, simulated, dtype=np.int32)
        members = csr_array((np.ones(len(picks)), picks, starts), (len(starts) - 1, len(pool)))
        noise = (members @ pool).reshape(len(per_applicant), repeats, -1, 3) * np.sqrt(
            volume / simulated
        )
        totals = volume * expected[:, None] + noise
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
    return np.asarray(sums[..., _QUANTITIES] / totals.weight[..., None])


def _loan_endings(
    pseudo: NuisanceDraws, ledger: Ledger, bad: Any, rng: np.random.Generator
) -> _LoanEndings:
    sample = np.sort(rng.permutation(len(pseudo.rows))[:_MAX_ROWS])
    rows, actions = reweighted_book(pseudo, ledger)[0].rows[sample], actions_of(ledger)[..., sample]
    actual = np.where(rows.approved, actions[:, :, 0], actions[:, :, 1])
    offers, costs = actual[:, APPROVE], 0 * actual[:, APPROVE]
    # An offer that was not taken up may have no payoff, so the approved keep their own choice.
    booking = np.where(rows.approved, rows.booked, rows.booking if pseudo.booking else 1.0)
    if underwriters := underwriters_of(ledger):
        # A referred row that a rule decided is given a verdict, and is then like any judged row.
        judged = ~underwriters.judged[sample] & actual[:, REFER].any(axis=0)
        verdict = np.where(
            judged, rng.random(len(sample)) < underwriters.chance[sample], rows.approved
        )
        rows = replace(rows, judged=np.maximum(rows.judged, judged), approved=verdict)
        offers, costs = offers + actual[:, REFER] * verdict, actual[:, COST]
    means, terms = replace(pseudo, rows=rows).fitted_means, ledger.amounts[..., sample][_QUANTITIES]
    if ledger.event is None:
        chances = with_first_level(means)
        amounts = np.concatenate([terms[:, :1], terms[:, :1] + terms[:, 1:]], axis=1)
    else:
        outcomes = _residual_outcomes(pseudo, means[0], rng)
        chances, amounts = np.ones_like(outcomes), terms[:, :1] + terms[:, 1:2] * outcomes
        lost = amounts[PROFIT].ravel() < 0 if bad is None else bad(outcomes.ravel())
        amounts[BAD] = np.reshape(lost, outcomes.shape)
    weight = rows.weight / rows.weight.sum()
    return _LoanEndings(weight, booking, offers, costs, amounts, chances / chances.sum(axis=0))


def _residual_outcomes(pseudo: NuisanceDraws, means: Floats, rng: np.random.Generator) -> Floats:
    """Return (ending, row): each mean, plus residuals of seen rows whose means are near it."""
    seen: Ints = np.sort(rng.permutation(np.flatnonzero(pseudo.rows.seen))[:_MAX_ROWS])
    seen_means = pseudo.on(seen).fitted_means[0]
    order, neighbours = np.argsort(seen_means), min(_NEIGHBOURS, len(seen))
    first = np.clip(
        np.searchsorted(seen_means[order], means) - neighbours // 2, 0, len(seen) - neighbours
    )
    donors = order[first + rng.integers(neighbours, size=(_OUTCOMES_PER_ROW, len(means)))]
    return np.asarray(means + (pseudo.rows.targets[0, seen] - seen_means)[donors])
