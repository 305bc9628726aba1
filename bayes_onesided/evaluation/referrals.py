"""The part of a ledger's totals that comes from referrals, in the book.

The formula is in `questions.referrals`. Its terms in ψ are ordinary decisions, which `add_up` sums.
This module sums its terms in the fitted means, and counts the referrals.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.memo import memoised
from bayes_onesided.estimation.draws import NuisanceDraws
from bayes_onesided.estimation.ledger import Ledger, Totals
from bayes_onesided.evaluation.fitted_means import FittedMeans, WeightedRows, project_process
from bayes_onesided.evaluation.projections import Projection
from bayes_onesided.questions.referrals import REFER, Underwriters, actions_of
from bayes_onesided.questions.terms import SharedTerms
from bayes_onesided.regression.links import Link


def judged_projections(
    pseudo: NuisanceDraws, ledger: Ledger, underwriters: Underwriters
) -> list[Projection]:
    """Regress the verdict, and the outcome given the verdict, on the terms of the judged rows."""
    terms, links, seed = underwriters.terms, underwriters.links, underwriters.seed
    if ledger.event is None and not terms.new:
        return _book_projections(pseudo, ledger.loans, tuple(terms.precision), tuple(links), seed)
    rng = np.random.default_rng(seed)
    return project_process(pseudo, ledger.loans, ledger.event, terms, links, rng, judged=True)


@memoised
def _book_projections(
    pseudo: NuisanceDraws,
    loans: bool,
    precision: tuple[float, ...],
    links: tuple[Link, ...],
    seed: int,
) -> list[Projection]:
    """Return the regressions on the book's own terms, which are the same for every question."""
    terms = SharedTerms(pseudo.rows.outcome_terms, [], np.array(precision))
    rng = np.random.default_rng(seed)
    return project_process(pseudo, loans, None, terms, links, rng, judged=True)


def referral_corrections(
    pseudo: NuisanceDraws, ledger: Ledger, underwriters: Underwriters
) -> Iterator[tuple[int, dict[str, Floats]]]:
    """Yield what referred rows that a rule decided add to each total, if any, with its sign."""
    if underwriters.decisions(actions_of(ledger)[:, REFER])[1].any():
        projections = judged_projections(pseudo, ledger, underwriters)
        yield from fitted_mean_sums(projections, ledger, underwriters, _book_rows(pseudo))


def fitted_mean_sums(
    projections: list[Projection], ledger: Ledger, underwriters: Underwriters, rows: WeightedRows
) -> Iterator[tuple[int, dict[str, Floats]]]:
    """Yield the sums of the referrals' terms in the fitted means, each with its sign.

    A row of a kind that was never judged has terms on both sides, which nearly cancel with its ψ.
    They are all counted on the side of its past decision, where ψ is. Apart, they would lie outside
    the sides' ranges, and would be clipped.
    """
    means = FittedMeans(projections, underwriters.terms.book)
    on_means = underwriters.decisions(actions_of(ledger)[:, REFER])[1]
    crossing = on_means * (underwriters.ruled[::-1] & underwriters.never_judged)
    yield 1, means.summed(replace(ledger, decisions=on_means - crossing), rows)
    if crossing.any():
        sums = means.summed(replace(ledger, decisions=crossing), rows)
        for name in (name for name in Totals._fields if name.startswith("approved")):
            other = name.replace("approved", "rejected")
            sums[name], sums[other] = sums[other], sums[name]
        yield 1, sums


def book_referral_totals(pseudo: NuisanceDraws, ledger: Ledger, action: int) -> Floats:
    """Return the number (`REFER`) or the `COST` of referrals, as (draw, group, policy)."""
    return _book_rows(pseudo).sums(action_on_actual_side(pseudo, ledger, action), ledger)


def action_on_actual_side(pseudo: NuisanceDraws, ledger: Ledger, action: int) -> Floats:
    """Return one action as (policy, row), given each row's actual past decision."""
    if_approved, if_rejected = actions_of(ledger)[:, action].swapaxes(0, 1)
    return np.where(pseudo.rows.approved, if_approved, if_rejected)


def _book_rows(pseudo: NuisanceDraws) -> WeightedRows:
    return WeightedRows(pseudo.rows.weight, pseudo.rows.resampling_unit, pseudo.weights)
