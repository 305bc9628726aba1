"""How well a score separates good applicants from bad ones, when each row is partly both."""

from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, ratio


class Ranking(NamedTuple):
    """The order in which a score puts the rows.

    `distinct` holds the distinct scores from the riskiest up. `rank` is each row's index in it, and
    `band_starts` is the index at which each band starts.
    """

    distinct: Floats
    rank: Ints
    band_starts: Ints

    @classmethod
    def of(cls, safety: Floats, weight: Floats, bands: int) -> "Ranking":
        """Cut bands of nearly equal weight, keeping ties together. Higher `safety` is better."""
        distinct, rank = np.unique(safety, return_inverse=True)
        if len(distinct) <= bands:
            return cls(distinct, rank, np.arange(len(distinct)))
        sizes = np.bincount(rank, weight)
        band = ((sizes.cumsum() - sizes / 2) / sizes.sum() * bands).astype(int)
        return cls(distinct, rank, np.unique(band, return_index=True)[1])

    def by_score(self, values: Floats) -> Floats:
        """Sum `values`, (draw, row), over rows with equal scores, to give (draw, distinct)."""
        return np.stack([np.bincount(self.rank, line) for line in values])

    def by_band(self, by_score: Floats) -> Floats:
        """Sum the result of `by_score` within each band, to give (draw, band)."""
        return np.add.reduceat(by_score, self.band_starts, axis=-1)


class Separation(NamedTuple):
    """A score's AUC and KS as (draw,), and its `bad_rate` as (draw, band)."""

    auc: Floats
    ks: Floats
    bad_rate: Floats


def separation(ranking: Ranking, weight: Floats, bad: Floats) -> Separation:
    """Return a score's AUC, Kolmogorov–Smirnov statistic and bad rates, from weighted rows.

    `weight` and its bad part b are (draw, row), and the good part is g = weight − b. The AUC is the
    Mann–Whitney statistic of the scores s, with ties as halves and no row paired with itself:

        AUC = Σ_{i≠j} g_i·b_j·(1[s_i > s_j] + ½·1[s_i = s_j]) / Σ_{i≠j} g_i·b_j
        KS  = max_s |F_bad(s) − F_good(s)|

    A leading axis may split both between past approvals and past rejections. In a band, each side's
    bad part is then clipped to its range, as a policy's is.
    """
    weight, bad = (part.reshape(-1, *part.shape[-2:]) for part in (weight, bad))
    self_pairs = np.einsum("ij,ij->i", (weight - bad).sum(axis=0), bad.sum(axis=0))
    weight, bad = (np.stack([ranking.by_score(side) for side in part]) for part in (weight, bad))
    band_weight = ranking.by_band(weight)
    band_bad = ranking.by_band(bad).clip(0, band_weight)
    good, bad = (weight - bad).sum(axis=0), bad.sum(axis=0)
    cumulative_good, cumulative_bad = good.cumsum(axis=1), bad.cumsum(axis=1)
    all_good, all_bad = cumulative_good[:, -1:], cumulative_bad[:, -1:]
    concordant = np.einsum("ij,ij->i", good, cumulative_bad) - np.einsum("ij,ij->i", good, bad) / 2
    pairs = (all_good * all_bad)[:, 0]
    largest_gap = np.abs(cumulative_bad * all_good - cumulative_good * all_bad).max(axis=1)
    return Separation(
        ratio(concordant - self_pairs / 2, pairs - self_pairs).clip(0, 1),
        ratio(largest_gap, pairs).clip(0, 1),
        ratio(band_bad.sum(axis=0), band_weight.sum(axis=0)),
    )


def debiased_ks(ks: Floats, ks_at_mean: Floats) -> Floats:
    """Remove from draws of KS, (draw, score), the upward bias of the maximum of a noisy curve.

    That bias grows as the noise's variance to the power 2/3 (Chernoff, 1964). `ks_at_mean`,
    (score,), is the KS of the posterior mean curve, and each draw has twice that curve's noise
    variance. So

        bias = max(mean(ks) − ks_at_mean, 0) / (1 − 2^(−2/3))
    """
    excess = np.maximum(ks.mean(axis=0) - ks_at_mean, 0)
    return np.clip(ks - excess / (1 - 2 ** (-2 / 3)), 0, 1)
