"""The outcome model's terms that can be worked out both for the book and for new applicants."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Stack
from bayes_onesided.data.design import Design
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.questions.tables import NewTable

WEAK_PRECISION = 10.0**-2  # the prior precision of a coefficient that has to follow a cut-off


class SharedTerms(NamedTuple):
    """The terms for the `book` and the `new` rows, as blocks of (term, row).

    `precision` is the prior precision of each term's coefficient.
    """

    book: Stack
    new: Stack
    precision: Floats


def shared_terms(influence: InfluenceFunctions, table: NewTable) -> SharedTerms:
    """Return the terms of those modelled columns that the new table has."""
    spec, absent = influence.spec, table.absent
    # Absent columns' terms are left out below. An absent period keeps the book's mix of periods.
    new = spec.features(table.completed([*absent, table.roles.period]))
    keep = [_without_columns(design, absent) for design in spec.designs[:2]]
    keep[0][-1] &= not spec.instrumented
    book_terms, new_terms = (
        [m if mask.all() else m[mask] for m, mask in zip(rows.outcome_terms, keep, strict=True)]
        for rows in (spec.rows, new)
    )
    return SharedTerms(book_terms, new_terms, influence.model.mean_precision[np.concatenate(keep)])


def _without_columns(design: Design, names: list[Hashable]) -> Bools:
    """Mark the matrix columns that read none of the named columns."""
    terms = tuple(t for t in design.terms if not any(f.encoder.factor.column in names for f in t))
    kept = set(replace(design, terms=terms).labels)
    return np.array([label in kept for label in design.labels], dtype=bool)
