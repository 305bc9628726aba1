"""A ledger's totals in each draw, and the figures per applicant that follow from them.

For policies that decide the book's rows by themselves, the totals are those of `add_up`. Referrals
add terms from `evaluation.referrals`, and `population=` adds terms from `evaluation.population`.
"""

from dataclasses import fields, replace
from functools import partial

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.memo import memoised
from bayes_onesided._util.parallel import side_by_side, single_threaded
from bayes_onesided.estimation.draws import NuisanceDraws
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.ledger import Ledger, Totals
from bayes_onesided.estimation.rare_events import noise_totals
from bayes_onesided.estimation.totals import add_up
from bayes_onesided.evaluation.population import (
    population_corrections,
    population_referral_totals,
    population_sizes,
)
from bayes_onesided.evaluation.referrals import book_referral_totals, referral_corrections
from bayes_onesided.questions.ledgers import (
    PAYOFF,
    PopulationLedger,
    map_ledgers,
    underwriters_of,
)
from bayes_onesided.questions.question import Question
from bayes_onesided.questions.referrals import APPROVE, COST, REFER, ReferralLedger, actions_of


def reweighted_book(pseudo: NuisanceDraws, ledger: Ledger) -> tuple[NuisanceDraws, Ledger]:
    """Return the book alone, with its rows weighted to stand for any population of the ledger.

    The decisions then include the referrals' terms in ψ, so they are all that multiplies ψ.
    """
    plain = Ledger(**{field.name: getattr(ledger, field.name) for field in fields(Ledger)})
    if underwriters := underwriters_of(ledger):
        referred = underwriters.decisions(actions_of(ledger)[:, REFER])[0]
        plain = replace(plain, decisions=plain.decisions + referred)
    if isinstance(ledger, PopulationLedger):
        pseudo = replace(
            pseudo, rows=replace(pseudo.rows, weight=pseudo.rows.weight * ledger.ratio)
        )
    return pseudo, plain


def totals_of(pseudo: NuisanceDraws, ledger: Ledger, label: str | None = None) -> Totals:
    """Return `add_up`'s totals with any referrals, for the new applicants if there are any."""
    return with_valid_bounds(_summed(pseudo, ledger, label), ledger)


def _summed(pseudo: NuisanceDraws, ledger: Ledger, label: str | None) -> Totals:
    totals, underwriters = add_up(*reweighted_book(pseudo, ledger), label), underwriters_of(ledger)
    if isinstance(ledger, PopulationLedger):
        corrections, size = population_corrections(pseudo, ledger), population_sizes(pseudo, ledger)
    elif underwriters:
        corrections, size = referral_corrections(pseudo, ledger, underwriters), totals.everyone
    else:
        return totals
    with single_threaded():
        for sign, sums in corrections:
            totals = Totals(*(x + sign * sums[name] for name, x in totals._asdict().items()))
    if underwriters:
        cost = referral_totals(pseudo, ledger, COST)
        for total in (totals.approved, totals.approved_min, totals.approved_max):
            total[..., PAYOFF] -= cost
    return totals._replace(everyone=size)


def referral_totals(pseudo: NuisanceDraws, ledger: Ledger, action: int) -> Floats:
    """Return the number (`REFER`) or the `COST` of referrals, as (draw, group, policy)."""
    if isinstance(ledger, PopulationLedger):
        return population_referral_totals(pseudo, ledger, action)
    return book_referral_totals(pseudo, ledger, action)


def with_valid_bounds(totals: Totals, ledger: Ledger) -> Totals:
    """Put each pair of bounds in order, and clip the offers to between nobody and everyone.

    Only the corrections for referrals and for a population can make that necessary.
    """
    if not (isinstance(ledger, PopulationLedger) or underwriters_of(ledger)):
        return totals
    approved_bounds = np.sort([totals.approved_min, totals.approved_max], axis=0)
    rejected_bounds = np.sort([totals.rejected_min, totals.rejected_max], axis=0)
    offers = np.clip(totals.approved_offers + totals.rejected_offers, 0, totals.everyone)
    offers_to_approved = np.clip(totals.approved_offers, 0, offers)
    return totals._replace(
        approved_min=approved_bounds[0],
        approved_max=approved_bounds[1],
        approved_offers=offers_to_approved,
        rejected_min=rejected_bounds[0],
        rejected_max=rejected_bounds[1],
        rejected_offers=offers - offers_to_approved,
    )


def draw_totals(influence: InfluenceFunctions, ledger: Ledger, estimator: str) -> Totals:
    """Return the ledger's totals in each draw, not yet clipped to their range."""
    return with_valid_bounds(additive_totals(influence, ledger, estimator), ledger)


@memoised
def mean_totals(influence: InfluenceFunctions, estimator: str) -> Totals:
    """Return the clipped totals of `Question.mean`, which the checks, a report and `save` share."""
    return draw_totals(influence, Question.mean(influence.spec.table).ledger, estimator).clipped()


def additive_totals(influence: InfluenceFunctions, ledger: Ledger, estimator: str) -> Totals:
    """Return `draw_totals` before `with_valid_bounds`, so that they add up over groups exactly."""
    pseudo, label = influence.draws(estimator), influence.posterior.progress_label("Evaluating")
    if influence.model.link.kind == "log":
        ledger = map_ledgers(ledger, lambda old: replace(old, extremes=old.extremes.clip(0)))
    totals, noise = side_by_side(
        partial(_summed, pseudo, ledger, label),
        partial(influence.event_noise, estimator, ledger.event),
        rows=len(pseudo.rows),
    )
    book, book_ledger = reweighted_book(pseudo, ledger)
    with single_threaded():
        for of_event in noise:
            approved, rejected = noise_totals(of_event, book_ledger, book.rows.weight)
            totals = totals._replace(
                approved=totals.approved + approved, rejected=totals.rejected + rejected
            )
        if isinstance(ledger, ReferralLedger) and ledger.timing is not None:
            valued = ledger.new if isinstance(ledger, PopulationLedger) else ledger
            offers = actions_of(valued)[:, :COST].sum(axis=1)
            coef = influence.posterior.follow_up_draws
            approved, rejected = ledger.timing.totals(coef, offers, valued.group, ledger.groups)
            totals.approved[..., PAYOFF] += approved
            totals.rejected[..., PAYOFF] += rejected
    return totals


def gains(totals: Totals, ledger: Ledger, baseline: int) -> Floats:
    """Return each policy's gain per applicant as (draw, group, policy), from unclipped totals."""
    ledgers = [ledger, *([ledger.new] if isinstance(ledger, PopulationLedger) else [])]
    changes = [actions - actions[baseline] for actions in map(actions_of, ledgers)]
    adds = np.any([(change[:, APPROVE] > 0).any(axis=-1) for change in changes], axis=0)
    removes = np.any([(change[:, APPROVE] < 0).any(axis=-1) for change in changes], axis=0)
    # A referral may end either way.
    refers = np.any([change[:, REFER:COST].any(axis=(1, 2, 3)) for change in changes], axis=0)[
        :, None
    ]
    adds, removes = ((flags | refers).T[..., None] for flags in (adds, removes))
    gain = totals.over(totals.policy(baseline), adds, removes)
    return gain[..., PAYOFF] / totals.weight[..., None]


def point_values(pseudo: NuisanceDraws, question: Question) -> Floats:
    """Return each policy's value under a pseudo-outcome of one draw."""
    return per_applicant(totals_of(pseudo, question.ledger).clipped())[0, 0]


def approval_rates(totals: Totals) -> Floats:
    """Return the share of applicants who get an offer, as (draw, group, policy)."""
    return (totals.approved_offers + totals.rejected_offers)[..., 0] / totals.weight[..., None]


def per_applicant(totals: Totals, quantity: int = PAYOFF) -> Floats:
    """Return a quantity's total for each applicant, as (draw, group, policy)."""
    return (totals.approved + totals.rejected)[..., quantity] / totals.weight[..., None]
