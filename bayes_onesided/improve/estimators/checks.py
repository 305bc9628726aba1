"""Checks of overlap and of rare returns. A check's name is its `measure`."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import norm

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.checks import Check

# With fewer rows for each coefficient, or fewer rare returns, bootstrap intervals are too narrow.
MIN_ROWS = 10
# The same limit for the effective sample size of a weighted mean.
MIN_EFFECTIVE_ROWS = 30
# If one value makes up this share of the returns, the other values are rare events.
_DOMINANT_RETURN_SHARE = 0.9
# Below this probability, a single row has a weight of over 100.
_MIN_PROPENSITY = 0.01
# The level is strict because a failure of this test stops any recommendation.
MEAN_WEIGHT_TEST_LEVEL = 0.001


def make_check(
    name: str,
    figure: float,
    passed: bool | np.bool_,
    advice: str,
    *,
    failure_verdict: Literal["warn", "fail"] = "warn",
) -> Check:
    """Return a check, which carries its advice only if it did not pass."""
    return Check(name, float(figure), "ok" if passed else failure_verdict, "" if passed else advice)


def rarity_checks(action: Ints, returns: Floats, counts: Ints, levels: tuple) -> list[Check]:
    """Where nearly all returns are alike, as with clicks, count each action's exceptions.

    The bootstrap gives no variance for a return that an action was never seen to earn.
    """
    return_code = np.unique(returns, return_inverse=True)[1]
    frequencies = np.bincount(return_code, counts)
    if not len(frequencies) or frequencies.max() < _DOMINANT_RETURN_SHARE * frequencies.sum():
        return []
    logged = np.unique(action)
    exceptions = np.bincount(action, counts * (return_code != frequencies.argmax()))[logged]
    advice = (
        f"Nearly all returns are alike, and action {levels[logged[exceptions.argmin()]]!r} has "
        f"only {exceptions.min():.0f} that differ. Unless its return is fixed, its intervals are "
        "too narrow. Log more episodes or merge actions."
    )
    return [make_check("rare returns", exceptions.min(), exceptions.min() >= MIN_ROWS, advice)]


def rounding_error(probabilities: Floats) -> float:
    """Return how far rounding may have moved probabilities, which keep at least two decimals."""
    decimals = next(
        (d for d in range(2, 6) if np.allclose(probabilities, probabilities.round(d), 0, 1e-7)), 6
    )
    return 0.5 * 10.0**-decimals


class WeightMoments(NamedTuple):
    """The first two moments of the inverse-propensity weights 1{a}/p over `n` rows.

    Their `mean` has expectation 1 if action a was possible in every row. The probabilities may be
    off by `rounding`.
    """

    n: float
    mean: float
    mean_square: float
    rounding: float

    @classmethod
    def of(cls, taken: Bools, propensity: Floats, counts: Floats | Ints) -> "WeightMoments":
        n, weighted = float(counts.sum()), counts[taken] / propensity[taken]
        mean_square = (weighted / propensity[taken]).sum() / n
        return cls(n, weighted.sum() / n, mean_square, rounding_error(propensity))

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size, (Σ w)² / Σ w²."""
        return self.n * self.mean**2 / self.mean_square

    def excess(self, n_tests: int) -> float:
        """Return how much further the mean is from 1 than sampling error and rounding explain.

        The margin for sampling error has a Bonferroni correction for `n_tests`.
        """
        variance = max(self.mean_square / min(1, self.mean**2) - 1, 0)
        margin = norm.isf(MEAN_WEIGHT_TEST_LEVEL / 2 / n_tests) * np.sqrt(variance / self.n)
        return abs(self.mean - 1) - max(self.rounding * self.mean_square, margin)


def mean_weight_check(moments: Mapping[str, WeightMoments]) -> Check:
    """Check that each named set of inverse-propensity weights averages 1, and report the worst."""
    worst = max(moments, key=lambda name: moments[name].excess(len(moments)))
    return make_check(
        "mean weight",
        moments[worst].mean,
        moments[worst].excess(len(moments)) <= 0,
        f"The weights for {worst} average {moments[worst].mean:.2f}, not 1. Either the incumbent "
        "never takes it in some states, or the probabilities are not those of the logged action.",
        failure_verdict="fail",
    )


def weight_checks(action: Ints, propensity: Floats, counts: Floats, levels: tuple) -> list[Check]:
    """Check overlap, given each row's action, its probability and its count."""
    moments = {
        f"action {levels[a]!r}": WeightMoments.of(action == a, propensity, counts)
        for a in np.unique(action)
    }
    sparsest = min(moments, key=lambda name: moments[name].effective_size)
    effective = moments[sparsest].effective_size
    return [
        make_check(
            "least probability",
            propensity.min(),
            propensity.min() >= _MIN_PROPENSITY,
            f"One row counts {1 / propensity.min():,.0f} times over, "
            "so intervals may be too narrow.",
        ),
        make_check(
            "effective sample size",
            effective,
            effective >= MIN_EFFECTIVE_ROWS,
            f"The value of {sparsest} rests on {effective:.0f} effective rows, so its intervals "
            "may be too narrow. Log more episodes or merge actions.",
        ),
        mean_weight_check(moments),
    ]
