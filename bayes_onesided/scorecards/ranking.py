"""How well a score separates good applicants from bad ones, when each row is partly both."""

from typing import NamedTuple

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, ratio


class Ranking(NamedTuple):
    """The `distinct` scores from the riskiest, each row's `place` there, and where bands start."""

    distinct: Floats
    place: Ints
    bands: Ints

    @classmethod
    def of(cls, safety: Floats, weight: Floats, bands: int) -> "Ranking":
        """Cut bands of nearly equal weight, without parting equal scores."""
        distinct, place = np.unique(safety, return_inverse=True)
        if len(distinct) <= bands:
            return cls(distinct, place, np.arange(len(distinct)))
        sizes = np.bincount(place, weight)
        band = ((sizes.cumsum() - sizes / 2) / sizes.sum() * bands).astype(int)
        return cls(distinct, place, np.unique(band, return_index=True)[1])

    def by_score(self, values: Floats) -> Floats:
        """Add up each line of `values` over the rows with equal scores."""
        return np.stack([np.bincount(self.place, line) for line in values])

    def by_band(self, by_score: Floats) -> Floats:
        return np.add.reduceat(by_score, self.bands, axis=1)


class Separation(NamedTuple):
    """One entry a draw. `bad_rate` is (draw, band)."""

    auc: Floats
    ks: Floats
    bad_rate: Floats


def separation(ranking: Ranking, weight: Floats, bad: Floats) -> Separation:
    """Measure a score, given each row's `weight` and the part of it that is `bad`, as (draw, row).

    The AUC counts every pair of a good and a bad applicant, with ties as halves. A row is never
    paired with itself.
    """
    good = weight - bad
    own = np.einsum("ij,ij->i", good, bad)
    good, bad = ranking.by_score(good), ranking.by_score(bad)
    goods, bads = ranking.by_band(good), ranking.by_band(bad)
    good_so_far, bad_so_far = good.cumsum(axis=1), bad.cumsum(axis=1)
    all_good, all_bad = good_so_far[:, -1:], bad_so_far[:, -1:]
    ordered = np.einsum("ij,ij->i", good, bad_so_far) - np.einsum("ij,ij->i", good, bad) / 2
    pairs = (all_good * all_bad)[:, 0]
    apart = np.abs(bad_so_far * all_good - good_so_far * all_bad).max(axis=1)
    return Separation(
        ratio(ordered - own / 2, pairs - own).clip(0, 1),
        ratio(apart, pairs).clip(0, 1),
        ratio(bads, goods + bads).clip(0, 1),
    )


def less_its_luck(ks: Floats, at_centre: Floats) -> Floats:
    """Take from draws of KS, as (draw, score), what they gain by being the top of a noisy curve.

    That gain grows as the noise's variance to the power 2/3 (Chernoff, 1964). The table has one
    share of noise and each draw has two, so the step between them tells the whole.
    """
    step = np.maximum(ks.mean(axis=0) - at_centre, 0)
    return np.clip(ks - step / (1 - 2 ** (-2 / 3)), 0, 1)
