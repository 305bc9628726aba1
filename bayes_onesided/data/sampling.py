"""Reading how the rows stand for applicants: counts, sampling weights and clusters."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.data import columns
from bayes_onesided.data.design.matrix import MAX_DESIGN_CELLS
from bayes_onesided.data.reader import Reader
from bayes_onesided.errors import DataError

# Counts are expanded to one entry for each applicant, so their total is limited by memory.
MAX_COUNTED_APPLICANTS = 5_000_000
# A cluster with more than this share of the applicants is refused, since intervals would be too
# narrow.
_MAX_CLUSTER_SHARE = 0.5


def read_counts(reader: Reader, frame: pd.DataFrame, name: Hashable | None) -> Ints:
    """Return how many identical applicants each row is."""
    if name is None:
        return np.ones(len(frame), dtype=int)
    counts = reader.complete_numbers(frame[name], "the counts")
    if (wrong := (counts < 0) | (counts != counts.round())).any():
        raise DataError(
            f"Column {name!r} (the counts) has {columns.describe_first_cell(frame[name], wrong)}. "
            "A count is a whole number of identical applicants. For sampling weights, use "
            "weights=."
        )
    if counts.sum() > MAX_COUNTED_APPLICANTS:
        raise DataError(
            f"Column {name!r} (the counts) adds up to {counts.sum():,.0f} applicants, and the "
            f"limit is {MAX_COUNTED_APPLICANTS:,}. Use a random sample of the applicants."
        )
    if counts.sum() * frame.shape[1] > MAX_DESIGN_CELLS:
        raise DataError(
            f"Column {name!r} (the counts) adds up to {counts.sum():,.0f} applicants. With "
            f"{frame.shape[1]:,} columns that passes the limit of {MAX_DESIGN_CELLS:,} cells. Drop "
            "the columns that you do not need, or use a random sample of the applicants."
        )
    return counts.astype(int)


def read_weights(reader: Reader, frame: pd.DataFrame, name: Hashable | None) -> Floats:
    """Return the sampling weights as they were given."""
    if name is None:
        return np.ones(len(frame))
    weight = reader.complete_numbers(frame[name], "the weights")
    if (weight <= 0).any():
        raise DataError(
            f"Column {name!r} (the weights) has "
            f"{columns.describe_first_cell(frame[name], weight <= 0)}. A weight is the number of "
            "applicants that a row stands for, so it must be positive."
        )
    return weight


def read_clusters(reader: Reader, frame: pd.DataFrame, name: Hashable | None) -> Ints:
    """Return each row's cluster, numbered from 0."""
    if name is None:
        return np.arange(len(frame))
    codes = reader.factorize(frame[name])[0]
    remedy = "Give each such row an identifier of its own."
    columns.refuse_gaps(frame[name], codes < 0, remedy, "the cluster")
    return codes


def require_usable_clusters(reader: Reader, series: pd.Series, codes: Ints, weight: Floats) -> None:
    """Refuse clusters that are too few, or too uneven, to be resampled."""
    if (count := codes.max() + 1) < 10:
        raise DataError(
            f"Column {series.name!r} (the cluster) has only {count} values, too few to measure "
            "how clusters vary; 10 are needed. Use it as a covariate instead."
        )
    if reader.edition > 1 and (
        message := oversized_cluster_message(series, codes, weight, _MAX_CLUSTER_SHARE)
    ):
        raise DataError(message)


def oversized_cluster_message(
    series: pd.Series, codes: Ints, weight: Floats, max_share: float
) -> str | None:
    """Return a message if the largest cluster has more than `max_share` of the applicants."""
    shares = np.bincount(codes, weight) / weight.sum()
    if shares.max() <= max_share:
        return None
    members: Bools = codes == shares.argmax()
    return (
        f"Column {series.name!r} (the cluster) puts {shares.max():.0%} of the applicants in one "
        f"cluster, first {columns.describe_first_cell(series, members)}. Nothing shows how such a "
        "cluster varies, so intervals would be too narrow. If that value means unknown, give each "
        "such row an identifier of its own. Otherwise use smaller clusters, or none."
    )
