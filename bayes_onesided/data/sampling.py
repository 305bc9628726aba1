"""How the rows stand for applicants: counts, weights and clusters."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.data.design.matrix import MOST_CELLS
from bayes_onesided.data.reader import Reader
from bayes_onesided.errors import DataError

MOST_COUNTED = 5_000_000
_LARGEST_CLUSTER = 0.5


def read_counts(reader: Reader, frame: pd.DataFrame, name: Hashable | None) -> Ints:
    """Return how many identical applicants each row is."""
    if name is None:
        return np.ones(len(frame), dtype=int)
    counts = reader.complete(frame[name], "the counts")
    if (wrong := (counts < 0) | (counts != counts.round())).any():
        raise DataError(
            f"Column {name!r} (the counts) has {columns.first(frame[name], wrong)}. A count is a "
            "whole number of identical applicants. For sampling weights, use weights=."
        )
    if counts.sum() > MOST_COUNTED:
        raise DataError(
            f"Column {name!r} (the counts) adds up to {counts.sum():,.0f} applicants, and the "
            f"limit is {MOST_COUNTED:,}. Use a random sample of the applicants."
        )
    if counts.sum() * frame.shape[1] > MOST_CELLS:
        raise DataError(
            f"Column {name!r} (the counts) adds up to {counts.sum():,.0f} applicants. With "
            f"{frame.shape[1]:,} columns that passes the limit of {MOST_CELLS:,} cells. Drop the "
            "columns that you do not need, or use a random sample of the applicants."
        )
    return counts.astype(int)


def read_weights(reader: Reader, frame: pd.DataFrame, name: Hashable | None) -> Floats:
    """Return the sampling weights as they were given."""
    if name is None:
        return np.ones(len(frame))
    weight = reader.complete(frame[name], "the weights")
    if (weight <= 0).any():
        raise DataError(
            f"Column {name!r} (the weights) has {columns.first(frame[name], weight <= 0)}. "
            "A weight is the number of applicants that a row stands for, so it must be positive."
        )
    return weight


def read_clusters(
    reader: Reader, frame: pd.DataFrame, name: Hashable | None, weight: Floats
) -> Ints:
    """Return each row's cluster, numbered from 0."""
    if name is None:
        return np.arange(len(frame))
    series = frame[name]
    codes, labels = reader.factorize(series)
    remedy = "Give each such row an identifier of its own."
    columns.refuse_gaps(series, codes < 0, remedy, "the cluster")
    if len(labels) < 10:
        raise DataError(
            f"Column {name!r} (the cluster) has only {len(labels)} values, too few to measure "
            "how clusters vary; 10 are needed. Use it as a covariate instead."
        )
    if reader.edition > 1 and (message := giant_cluster(series, codes, weight, _LARGEST_CLUSTER)):
        raise DataError(message)
    return codes


def giant_cluster(series: pd.Series, codes: Ints, weight: Floats, most: float) -> str | None:
    """Describe the largest cluster, if it has more than the share `most` of the applicants."""
    shares = np.bincount(codes, weight) / weight.sum()
    if shares.max() <= most:
        return None
    members: Bools = codes == shares.argmax()
    return (
        f"Column {series.name!r} (the cluster) puts {shares.max():.0%} of the applicants in one "
        f"cluster, first {columns.first(series, members)}. Nothing shows how such a cluster "
        "varies, so intervals would be too narrow. If that value means unknown, give each such "
        "row an identifier of its own. Otherwise use smaller clusters, or none."
    )
