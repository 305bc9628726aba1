"""Another population of applicants, and its density ratio to the book."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, linear_predictor
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.questions.population.drift import drift_table, out_of_range
from bayes_onesided.questions.tables import NewTable, read_new_table
from bayes_onesided.questions.terms import WEAK_PRECISION, SharedTerms, shared_terms
from bayes_onesided.regression.links import LOGIT, Link
from bayes_onesided.regression.newton import newton

_MAX_CLASSIFIER_ROWS = 30_000  # of each table, in the classifier that tells them apart
_MIN_EFFECTIVE_SHARE = 0.1  # of the book, that is in effect like the population


@dataclass(frozen=True, eq=False, kw_only=True)
class Population:
    """The applicants of `population=`, compared with the book.

    `ratio` is the density ratio: how much commoner each of the book's rows is among them. `links`
    are those of each target's mean. `seed` sets the new rows' Bayesian bootstrap weights.
    """

    table: NewTable
    terms: SharedTerms
    links: list[Link]
    ratio: Floats
    drift: pd.DataFrame
    doubts: tuple[Doubt, ...]
    seed: int


def read_population(influence: InfluenceFunctions, data: Any) -> Population | None:
    """Read the user's `population=`."""
    if data is None:
        return None
    spec, rng = influence.spec, influence.posterior.rng("population")
    table = read_new_table(data, spec.table, "population")
    terms = shared_terms(influence, table)
    with single_threaded():
        ratio = _density_ratio(terms, spec.table.weight, table.weight, rng)
    return Population(
        table=table,
        terms=terms,
        links=influence.model.links,
        ratio=ratio,
        drift=drift_table(spec, table),
        doubts=(
            *table.notes,
            *out_of_range(spec, table.user_frame),
            *_doubt_effective_size(ratio, spec.table.weight),
        ),
        seed=int(rng.integers(2**63)),
    )


def _density_ratio(
    terms: SharedTerms, book_weight: Floats, new_weight: Floats, rng: np.random.Generator
) -> Floats:
    """Estimate the density ratio by probabilistic classification, for each of the book's n rows.

        r(x) ∝ P(new | x) / P(book | x)

    The odds are those of a ridge logistic regression. r is scaled to mean 1 in the book, truncated
    at √n (Ionides 2008), and scaled again.
    """
    book_rows, new_rows = (
        rng.permutation(len(weight))[:_MAX_CLASSIFIER_ROWS] for weight in (book_weight, new_weight)
    )
    stacked = [
        np.c_[a[:, book_rows], b[:, new_rows]] for a, b in zip(terms.book, terms.new, strict=True)
    ]
    is_new = np.r_[np.zeros(len(book_rows)), np.ones(len(new_rows))]
    precision = np.full(len(terms.precision), max(4.0, len(terms.precision) / 10))
    precision[0] = WEAK_PRECISION
    expand = LOGIT.expansion(stacked, is_new, np.r_[book_weight[book_rows], new_weight[new_rows]])
    linear = linear_predictor(newton(expand, 0 * precision, precision).point, terms.book)
    ratio = np.exp(linear - linear.max())
    ratio = np.minimum(ratio / np.average(ratio, weights=book_weight), np.sqrt(len(book_weight)))
    return ratio / np.average(ratio, weights=book_weight)


def _doubt_effective_size(ratio: Floats, weight: Floats) -> Iterator[Doubt]:
    """Doubt a population for which Kish's effective share of the book, 1 / E[r²], is small."""
    share = 1 / np.average(ratio**2, weights=weight)
    if share < _MIN_EFFECTIVE_SHARE:
        yield Doubt(
            "The population is very unlike the book: in effect only "
            f"{share * len(ratio):,.0f} of the book's {len(ratio):,} rows speak for it, so the "
            "answer leans on the model's form. See drift() for the columns that moved."
        )
