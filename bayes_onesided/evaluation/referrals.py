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
from bayes_onesided.estimation.ledger import Ledger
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
    on_means = underwriters.decisions(actions_of(ledger)[:, REFER])[1]
    if on_means.any():
        means = FittedMeans(
            judged_projections(pseudo, ledger, underwriters), underwriters.terms.book
        )
        yield 1, means.summed(replace(ledger, decisions=on_means), _book_rows(pseudo))


def book_referral_totals(pseudo: NuisanceDraws, ledger: Ledger, action: int) -> Floats:
    """Return the number (`REFER`) or the `COST` of referrals, as (draw, group, policy)."""
    return _book_rows(pseudo).sums(action_on_actual_side(pseudo, ledger, action), ledger)


def action_on_actual_side(pseudo: NuisanceDraws, ledger: Ledger, action: int) -> Floats:
    """Return one action as (policy, row), given each row's actual past decision."""
    if_approved, if_rejected = actions_of(ledger)[:, action].swapaxes(0, 1)
    return np.where(pseudo.rows.approved, if_approved, if_rejected)


def _book_rows(pseudo: NuisanceDraws) -> WeightedRows:
    return WeightedRows(pseudo.rows.weight, pseudo.rows.resampling_unit, pseudo.weights)
