"""The ways in which each applicant's loan could end, in the book or in another population."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, linear_predictor
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.estimation.draws import NuisanceDraws
from bayes_onesided.estimation.ledger import Ledger
from bayes_onesided.evaluation.fitted_means import project_process, with_first_level
from bayes_onesided.evaluation.referrals import judged_projections
from bayes_onesided.questions.ledgers import (
    COUNT,
    OUTCOME,
    PAYOFF,
    PopulationLedger,
    underwriters_of,
)
from bayes_onesided.questions.referrals import APPROVE, COST, REFER, actions_of

PROFIT, LOANS, BAD = range(3)
QUANTITIES = [PAYOFF, COUNT, -1]  # in a ledger with a bad count
# These bound the time and memory of the simulation.
_MAX_ROWS, _MAX_CELLS, _POOL_APPLICANTS = 20_000, 5_000_000, 100_000
# A numeric row gets this many outcomes, from the residuals of this many seen rows.
_OUTCOMES_PER_ROW, _NEIGHBOURS = 16, 100


class LoanEndings(NamedTuple):
    """A sample of applicants, and the ways in which their loans could end.

    `weight` sums to 1 over the rows, and `booking` is the chance that an offer is taken up.
    `offers` and `costs` are (policy, row). `amounts` is (quantity, ending, row). `chances` is
    (ending, row), and the `outcomes` of the endings broadcast to that.
    """

    weight: Floats
    booking: Floats
    offers: Floats
    costs: Floats
    amounts: Floats
    chances: Floats
    outcomes: Floats

    def tilted(self, log_odds: Floats | float) -> "LoanEndings":
        """Return the same endings, with `log_odds` added to each row's log odds of a bad one."""
        chances = self.chances * np.exp(np.clip(log_odds, -40, 40) * self.amounts[BAD])
        return self._replace(chances=chances / chances.sum(axis=0))

    @property
    def means(self) -> Floats:
        """What each row's loan brings on average, as (quantity, row)."""
        return np.asarray((self.amounts * self.chances).sum(axis=1))

    @property
    def slopes(self) -> Floats:
        """The derivative of `means` in the log odds of a bad ending: their covariance with one."""
        return np.asarray(
            (self.amounts * self.chances * (self.amounts[BAD] - self.means[BAD])).sum(axis=1)
        )

    @property
    def outcome_slopes(self) -> Floats:
        """The derivative of `means` in a tilt by exp(ε·y): their covariance with the outcome."""
        centred = self.outcomes - (self.outcomes * self.chances).sum(axis=0)
        return np.asarray((self.amounts * self.chances * centred).sum(axis=1))

    def total(self, per_loan: Floats) -> Floats:
        """Add up (..., row) over each policy's loans, per applicant, as (..., policy)."""
        return np.asarray((per_loan * self.weight * self.booking) @ self.offers.T)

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


class _Applicants(NamedTuple):
    """Applicants, each with a past decision, or a verdict if some policy refers them.

    `actions` is (policy, action, row), `terms` are their `QUANTITIES` in the ledger, and `means` is
    (target, row).
    """

    weight: Floats
    verdict: Floats
    booking: Floats
    actions: Floats
    terms: Floats
    means: Floats


def loan_endings(
    pseudo: NuisanceDraws, ledger: Ledger, bad: Any, rng: np.random.Generator
) -> LoanEndings:
    """Return the model's law for the applicants of a ledger that has a bad count."""
    weight, verdict, booking, actions, terms, means = (
        _of_population(pseudo, ledger, rng)
        if isinstance(ledger, PopulationLedger)
        else _of_book(pseudo, ledger, rng)
    )
    offers, costs = actions[:, APPROVE], 0 * actions[:, APPROVE]
    if underwriters_of(ledger):
        offers, costs = offers + actions[:, REFER] * verdict, actions[:, COST]
    if ledger.event is None:
        chances, outcomes = (
            with_first_level(means),
            np.r_[0, ledger.amounts[OUTCOME, 1:, 0]][:, None],
        )
        amounts = np.concatenate([terms[:, :1], terms[:, :1] + terms[:, 1:]], axis=1)
    else:
        outcomes = _residual_outcomes(pseudo, means[0], rng)
        chances, amounts = np.ones_like(outcomes), terms[:, :1] + terms[:, 1:2] * outcomes
        lost = amounts[PROFIT].ravel() < 0 if bad is None else bad(outcomes.ravel())
        amounts[BAD] = np.reshape(lost, outcomes.shape)
    chances = chances / chances.sum(axis=0)
    return LoanEndings(weight / weight.sum(), booking, offers, costs, amounts, chances, outcomes)


def _of_book(pseudo: NuisanceDraws, ledger: Ledger, rng: np.random.Generator) -> _Applicants:
    sample = np.sort(rng.permutation(len(pseudo.rows))[:_MAX_ROWS])
    rows, actions = pseudo.rows[sample], actions_of(ledger)[..., sample]
    actual = np.where(rows.approved, actions[:, :, 0], actions[:, :, 1])
    # An offer that was not taken up may have no payoff, so the approved keep their own choice.
    booking = np.where(rows.approved, rows.booked, rows.booking if pseudo.booking else 1.0)
    if underwriters := underwriters_of(ledger):
        # A referred row that a rule decided is given a verdict, and is then like any judged row.
        judged = ~underwriters.judged[sample] & actual[:, REFER].any(axis=0)
        verdict = np.where(
            judged, rng.random(len(sample)) < underwriters.chance[sample], rows.approved
        )
        rows = replace(rows, judged=np.maximum(rows.judged, judged), approved=verdict)
    means, terms = replace(pseudo, rows=rows).fitted_means, ledger.amounts[..., sample][QUANTITIES]
    return _Applicants(rows.weight, rows.approved, booking, actual, terms, means)


def _of_population(
    pseudo: NuisanceDraws, ledger: PopulationLedger, rng: np.random.Generator
) -> _Applicants:
    """Take each new applicant as approved and as rejected, weighted by the chance of each."""
    population = ledger.population
    sample = np.sort(rng.permutation(len(population.table))[: _MAX_ROWS // 2])
    terms, actions = (
        [m[:, sample] for m in population.terms.new],
        actions_of(ledger.new)[..., sample],
    )
    middle = pseudo.only(
        np.argsort(pseudo.selection.reshape(len(pseudo), -1).sum(1))[[len(pseudo) // 2]]
    )
    with single_threaded():
        processes = [
            project_process(
                middle, ledger.loans, ledger.event, population.terms, population.links, rng
            )
        ]
        if ledger.underwriters:
            processes.append(judged_projections(middle, ledger, ledger.underwriters))
    fitted = [
        np.array([p.link.mean(linear_predictor(p.coef, terms)) for p in f]) for f in processes
    ]
    approval, *means = np.where(actions[:, REFER:COST].any(axis=(0, 1, 2)), fitted[-1], fitted[0])
    booking = means.pop(0) if len(means) % 2 else np.ones(len(sample))
    weight = population.table.weight[sample]
    return _Applicants(
        weight=np.r_[weight * approval, weight * (1 - approval)],
        verdict=np.repeat([1.0, 0.0], len(sample)),
        booking=np.tile(booking, 2),
        actions=actions.reshape(*actions.shape[:2], -1),
        terms=np.tile(ledger.new.amounts[..., sample][QUANTITIES], 2),
        means=np.hstack([means[::2], means[1::2]]),
    )


def _residual_outcomes(pseudo: NuisanceDraws, means: Floats, rng: np.random.Generator) -> Floats:
    """Return (ending, row): each mean, plus residuals of seen rows whose means are near it."""
    seen: Ints = np.sort(rng.permutation(np.flatnonzero(pseudo.rows.seen))[:_MAX_ROWS])
    seen_means = pseudo.on(seen).fitted_means[0]
    order, neighbours = np.argsort(seen_means), min(_NEIGHBOURS, len(seen))
    # Against midpoints, rounding cannot put a seen row on either side of its own mean.
    nearest = np.searchsorted((seen_means[order[1:]] + seen_means[order[:-1]]) / 2, means)
    first = np.clip(nearest - neighbours // 2, 0, len(seen) - neighbours)
    donors = order[first + rng.integers(neighbours, size=(_OUTCOMES_PER_ROW, len(means)))]
    return np.asarray(means + (pseudo.rows.targets[0, seen] - seen_means)[donors])
