"""Another population, set against the book."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, combine
from bayes_onesided._util.checks import Doubt
from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.evaluation.population.drift import drift_table, out_of_range
from bayes_onesided.evaluation.population.lines import LOOSE, Terms, shared_terms
from bayes_onesided.evaluation.population.table import NewTable, read_new_table
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.regression.links import CHANCE, Link
from bayes_onesided.regression.newton import climb

_MOST_ROWS = 30_000  # of each table, in the classifier that tells them apart
_LEAST_SHARE = 0.1  # of the book, that is in effect like the population


@dataclass(frozen=True, eq=False, kw_only=True)
class Population:
    """`ratio` is how much commoner each of the book's rows is among the new applicants.

    `links` are those of each target's mean. `seed` sets the new rows' bootstrap weights.
    """

    table: NewTable
    terms: Terms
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
    table = read_new_table(data, spec.table)
    terms = shared_terms(influence, table.frame)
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
            *out_of_range(spec, table.own_frame),
            *_unlike(ratio, spec.table.weight),
        ),
        seed=int(rng.integers(2**63)),
    )


def _density_ratio(terms: Terms, old: Floats, new: Floats, rng: np.random.Generator) -> Floats:
    """Return a logistic classifier's odds of being new, capped so that no row rules the rest."""
    here, there = (rng.permutation(len(weight))[:_MOST_ROWS] for weight in (old, new))
    both = [np.c_[a[:, here], b[:, there]] for a, b in zip(terms.book, terms.new, strict=True)]
    is_new = np.r_[np.zeros(len(here)), np.ones(len(there))]
    precision = np.full(len(terms.precision), max(4.0, len(terms.precision) / 10))
    precision[0] = LOOSE
    expand = CHANCE.expansion(both, is_new, np.r_[old[here], new[there]])
    linear = combine(climb(expand, 0 * precision, precision).point, terms.book)
    ratio = np.exp(linear - linear.max())
    ratio = np.minimum(ratio / np.average(ratio, weights=old), np.sqrt(len(old)))
    return ratio / np.average(ratio, weights=old)


def _unlike(ratio: Floats, weight: Floats) -> Iterator[Doubt]:
    share = 1 / np.average(ratio**2, weights=weight)
    if share < _LEAST_SHARE:
        yield Doubt(
            "The population is very unlike the book: in effect only "
            f"{share * len(ratio):,.0f} of the book's {len(ratio):,} rows speak for it, so the "
            "answer leans on the model's form. See drift() for the columns that moved."
        )
