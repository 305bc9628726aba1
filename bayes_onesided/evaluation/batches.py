"""What one batch of applications will really bring, with the luck of who applies and who defaults.

In each draw, a total for N applications is

    N·(expected + shift) + √(N/m)·Σ (a simulated applicant's amount − the mean of those amounts)

The expected amount is the estimator's, and the sum runs over m = min(N, 1,000) applicants whom
every policy decides. So the model's law gives only the luck, and the `shift` under a stress.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.bad_counts import with_bad
from bayes_onesided.evaluation.population.totals import in_book, underwriters_of
from bayes_onesided.evaluation.question import COUNT, OUTCOME, PAYOFF, draw_totals
from bayes_onesided.evaluation.referrals import APPROVE, COST, REFER, actions_of
from bayes_onesided.evaluation.unseen import with_first_level
from bayes_onesided.evaluation.values import Values
from bayes_onesided.influence.ledger import Ledger
from bayes_onesided.influence.pseudo_outcomes import PseudoOutcome

PROFIT, LOANS, BAD = range(3)
_QUANTITIES = [PAYOFF, COUNT, -1]  # in the ledger
_MOST_ROWS, _MOST_CELLS, _POOL = 20_000, 5_000_000, 100_000
_BATCHES, _MOST_SUMMED = 4000, 1000
_CASES, _NEIGHBOURS = 16, 100  # outcomes for a numeric row, and the seen rows that lend them


class Batches(NamedTuple):
    """Totals as (draw, repeat, policy, quantity), and what is `expected` in each draw."""

    totals: Floats
    expected: Floats


class _Cases(NamedTuple):
    """Some of the book's rows, and the ways in which their loans could end.

    `offers` and `costs` are (policy, row). `amounts` is (quantity, case, row), and `chances` is
    (case, row).
    """

    weight: Floats
    booking: Floats
    offers: Floats
    costs: Floats
    amounts: Floats
    chances: Floats

    def stressed(self, stress: float) -> "_Cases":
        chances = self.chances * stress ** self.amounts[BAD]
        return self._replace(chances=chances / chances.sum(axis=0))

    @property
    def mean(self) -> Floats:
        """What each policy's loans bring per applicant, as (policy, quantity)."""
        each = (self.amounts * self.chances).sum(axis=1) * self.booking
        return np.asarray((self.offers * self.weight) @ each.T)

    @property
    def risk(self) -> float:
        """Σ q·(1 − q) over the loans: how far the bad ones move with their log odds."""
        bad = (self.amounts[BAD] * self.chances).sum(axis=0)
        return float((self.weight * self.offers.max(axis=0)) @ (bad * (1 - bad)))

    def applicants(self, rng: np.random.Generator) -> Floats:
        """Simulate many applicants' amounts, as (applicant, policy, quantity)."""
        count = min(_POOL, _MOST_CELLS // len(self.offers))
        row, (fate, lot, interest) = (
            rng.choice(len(self.weight), count, p=self.weight),
            rng.random((3, count)),
        )
        case = (fate > self.chances.cumsum(axis=0)[:-1, row]).sum(axis=0)
        loans = (lot < self.offers[:, row]) & (interest < self.booking[row])
        found = loans.T[..., None] * self.amounts[:, case, row].T[:, None]
        found[..., PROFIT] -= self.costs[:, row].T
        return np.asarray(found)


def batches(
    values: Values, volume: float, stresses: Sequence[float], bad: Any = None
) -> Iterator[Batches]:
    """Yield the totals of many batches, of all groups together, under each stress."""
    influence, rng = values.influence, values.influence.posterior.rng("batches")
    ledger = with_bad(influence, values.question.ungrouped().ledger, bad)
    drawn = _per_applicant(values, ledger)
    cases = _cases(influence.pseudo_outcome(values.estimator), ledger, bad, rng)
    repeats, summed = -(-_BATCHES // len(drawn)), int(np.clip(round(volume), 1, _MOST_SUMMED))
    for stress in stresses:
        stressed, expected = cases.stressed(stress), drawn
        if stress != 1:
            if not cases.risk:
                raise DataError(
                    "No outcome counts as bad, so there is nothing to stress. Say which outcomes "
                    "are bad with bad=."
                )
            slope = np.where(np.arange(3) == LOANS, 1, stressed.risk / cases.risk)
            centre = drawn.mean(axis=0)
            expected = centre + stressed.mean - cases.mean + slope * (drawn - centre)
        pool = stressed.applicants(rng)
        pool = (pool - pool.mean(axis=0)).reshape(len(pool), -1)
        picks = rng.integers(len(pool), size=len(drawn) * repeats * summed, dtype=np.int32)
        starts = np.arange(0, len(picks) + 1, summed, dtype=np.int32)
        members = csr_array((np.ones(len(picks)), picks, starts), (len(starts) - 1, len(pool)))
        luck = (members @ pool).reshape(len(drawn), repeats, -1, 3) * np.sqrt(volume / summed)
        found = volume * expected[:, None] + luck
        found[..., LOANS] = found[..., LOANS].clip(0, volume)
        found[..., BAD] = found[..., BAD].clip(0, found[..., LOANS])
        yield Batches(found, volume * expected)


def _per_applicant(values: Values, ledger: Ledger) -> Floats:
    """Return the estimator's draws, as (draw, policy, quantity), for a ledger `with_bad`."""
    if len(values.influence.spec.table.levels) == 2:
        # Being bad is then a line in the outcome, whose totals are known already.
        totals = values.totals.merged().held()
        sums, terms = (totals.kept + totals.added)[:, 0], ledger.amounts[..., 0]
        line = np.linalg.solve(terms[[COUNT, OUTCOME]].T, terms[-1])
        sums = np.dstack([sums, sums[..., [COUNT, OUTCOME]] @ line])
    else:
        totals = draw_totals(values.influence, ledger, values.estimator).held()
        sums = (totals.kept + totals.added)[:, 0]
    return np.asarray(sums[..., _QUANTITIES] / totals.weight[..., None])


def _cases(pseudo: PseudoOutcome, ledger: Ledger, bad: Any, rng: np.random.Generator) -> _Cases:
    some = np.sort(rng.permutation(len(pseudo.rows))[:_MOST_ROWS])
    rows, actions = in_book(pseudo, ledger)[0].rows[some], actions_of(ledger)[..., some]
    own = np.where(rows.approved, actions[:, :, 0], actions[:, :, 1])
    offers, costs = own[:, APPROVE], 0 * own[:, APPROVE]
    # An offer that was not taken up may have no payoff, so the approved keep their own choice.
    booking = np.where(rows.approved, rows.booked, rows.booking if pseudo.booking else 1.0)
    if underwriters := underwriters_of(ledger):
        # A referred row that a rule decided is given a verdict, and is then like any judged row.
        judged = ~underwriters.judged[some] & own[:, REFER].any(axis=0)
        verdict = np.where(judged, rng.random(len(some)) < underwriters.chance[some], rows.approved)
        rows = replace(rows, judged=np.maximum(rows.judged, judged), approved=verdict)
        offers, costs = offers + own[:, REFER] * verdict, own[:, COST]
    means, terms = replace(pseudo, rows=rows).guesses, ledger.amounts[..., some][_QUANTITIES]
    if ledger.event is None:
        chances = with_first_level(means)
        amounts = np.concatenate([terms[:, :1], terms[:, :1] + terms[:, 1:]], axis=1)
    else:
        outcomes = _outcomes(pseudo, means[0], rng)
        chances, amounts = np.ones_like(outcomes), terms[:, :1] + terms[:, 1:2] * outcomes
        lost = amounts[PROFIT].ravel() < 0 if bad is None else bad(outcomes.ravel())
        amounts[BAD] = np.reshape(lost, outcomes.shape)
    weight = rows.weight / rows.weight.sum()
    return _Cases(weight, booking, offers, costs, amounts, chances / chances.sum(axis=0))


def _outcomes(pseudo: PseudoOutcome, means: Floats, rng: np.random.Generator) -> Floats:
    """Return (case, row): each mean, plus the residuals of seen rows whose means are near it."""
    seen: Ints = np.sort(rng.permutation(np.flatnonzero(pseudo.rows.seen))[:_MOST_ROWS])
    theirs = pseudo.on(seen).guesses[0]
    order, reach = np.argsort(theirs), min(_NEIGHBOURS, len(seen))
    first = np.clip(np.searchsorted(theirs[order], means) - reach // 2, 0, len(seen) - reach)
    donors = order[first + rng.integers(reach, size=(_CASES, len(means)))]
    return np.asarray(means + (pseudo.rows.targets[0, seen] - theirs)[donors])
