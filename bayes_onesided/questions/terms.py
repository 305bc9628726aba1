"""The outcome model's terms that can be worked out both for the book and for new applicants."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats, Stack
from bayes_onesided.estimation.estimators import InfluenceFunctions

WEAK_PRECISION = 10.0**-2  # the prior precision of a coefficient that has to follow a cut-off


class SharedTerms(NamedTuple):
    """The terms for the `book` and the `new` rows, as blocks of (term, row).

    `precision` is the prior precision of each term's coefficient.
    """

    book: Stack
    new: Stack
    precision: Floats


def shared_terms(influence: InfluenceFunctions, frame: pd.DataFrame) -> SharedTerms:
    """Return the terms of the covariates, and of those shadows that the frame has."""
    spec = influence.spec
    book, design = spec.table, spec.designs.shadow
    absent = [n for n in book.frame.columns if n not in frame and n not in book.roles.covariates]
    # Absent shadows' terms are left out below. An absent period keeps the book's mix of periods.
    filler = book.frame[absent].iloc[np.random.default_rng(0).integers(len(book), size=len(frame))]
    new = spec.features(pd.concat([frame, filler.set_axis(frame.index)], axis=1))
    present = tuple(t for t in design.terms if all(p.encoder.factor.column in frame for p in t))
    present_labels = type(design)(present, intercept=False).labels
    keep = np.array([label in present_labels for label in design.labels], dtype=bool)
    precision = influence.model.mean_precision[
        np.r_[np.ones(len(new.covariates), dtype=bool), keep]
    ]
    rows = spec.rows
    return SharedTerms(
        [rows.covariates, rows.shadow[keep]], [new.covariates, new.shadow[keep]], precision
    )
