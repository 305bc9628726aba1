"""Carrying a ledger's totals from the book to the applicants of `population=`.

This is the doubly robust estimator under covariate shift. With m(x) a regression's fitted mean of
what an applicant brings, and r(x) the density ratio of the new applicants to the book, a total is

    Σ_book r·ψ + Σ_new m − Σ_book r·m

It is consistent if either m or r is. `evaluation.totals` computes the first sum, and this module
the other two.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.seeds import sampling_units
from bayes_onesided.estimation.draws import NuisanceDraws
from bayes_onesided.evaluation.fitted_means import FittedMeans, WeightedRows, project_process
from bayes_onesided.evaluation.referrals import (
    action_on_actual_side,
    fitted_mean_sums,
    judged_projections,
)
from bayes_onesided.inference.bootstrap import Bootstrap
from bayes_onesided.questions.ledgers import (
    PopulationLedger,
)
from bayes_onesided.questions.referrals import REFER, actions_of


def population_corrections(
    pseudo: NuisanceDraws, ledger: PopulationLedger
) -> Iterator[tuple[int, dict[str, Floats]]]:
    """Yield the sums of fitted means that complete the book's totals, each with its sign."""
    book_rows = WeightedRows(
        pseudo.rows.weight * ledger.ratio, pseudo.rows.resampling_unit, pseudo.weights
    )
    new_rows, population = _new_rows(pseudo, ledger), ledger.population
    terms, rng = population.terms, np.random.default_rng([population.seed, 1])
    projections = project_process(pseudo, ledger.loans, ledger.event, terms, population.links, rng)
    yield 1, FittedMeans(projections, terms.new).summed(ledger.new, new_rows)
    yield -1, FittedMeans(projections, terms.book).summed(ledger, book_rows)
    if not (underwriters := ledger.underwriters):
        return
    terms, projections = underwriters.terms, judged_projections(pseudo, ledger, underwriters)
    # Only the underwriters' approvals earn anything, and those are the first side.
    new_ledger = replace(ledger.new, decisions=actions_of(ledger.new)[:, REFER] * [[1], [0]])
    referred = action_on_actual_side(pseudo, ledger, REFER)[:, None] * [[1], [0]]
    yield 1, FittedMeans(projections, terms.new).summed(new_ledger, new_rows)
    yield (
        -1,
        FittedMeans(projections, terms.book).summed(replace(ledger, decisions=referred), book_rows),
    )
    yield from fitted_mean_sums(projections, ledger, underwriters, book_rows)


def population_sizes(pseudo: NuisanceDraws, ledger: PopulationLedger) -> Floats:
    """Return the weight of the new applicants in each group, as (draw, group, 1, 1)."""
    new_rows = _new_rows(pseudo, ledger)
    return new_rows.sums(np.ones((1, len(new_rows.unit))), ledger.new)[..., None]


def population_referral_totals(
    pseudo: NuisanceDraws, ledger: PopulationLedger, action: int
) -> Floats:
    """Return the number (`REFER`) or the `COST` of new referrals, as (draw, group, policy)."""
    return _new_rows(pseudo, ledger).sums(actions_of(ledger.new)[:, action, 0], ledger.new)


def _new_rows(pseudo: NuisanceDraws, ledger: PopulationLedger) -> WeightedRows:
    """Give the new applicants the book's total weight, and their own Bayesian bootstrap weights."""
    table, rng = ledger.population.table, np.random.default_rng(ledger.population.seed)
    unit, weight = sampling_units(table.cluster, rng), table.weight * len(pseudo.rows) / len(table)
    clustered = table.roles.cluster in table.frame.columns
    return WeightedRows(
        weight, unit, Bootstrap.draw(unit, weight, len(pseudo), clustered, rng).weights
    )
