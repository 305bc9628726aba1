"""The checks of overlap. Each is named by its `measure`."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import norm

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.checks import Check

FEW_ROWS = 10
FEW_EFFECTIVE_ROWS = 30
_NEARLY_ALL = 0.9
_LEAST_CHANCE = 0.01
_BALANCE_LEVEL = 0.001
_BALANCE_SLACK = 0.05


def judged(
    name: str,
    figure: float,
    good: bool | np.bool_,
    advice: str,
    *,
    bad: Literal["warn", "fail"] = "warn",
) -> Check:
    return Check(name, float(figure), "ok" if good else bad, "" if good else advice)


def rarity_checks(action: Ints, returns: Floats, counts: Ints, levels: tuple) -> list[Check]:
    """Where nearly all returns are alike, as with clicks, count each action's exceptions.

    Reweighting the log cannot imagine a return that an action was never seen to earn.
    """
    kind = np.unique(returns, return_inverse=True)[1]
    sizes = np.bincount(kind, counts)
    if not len(sizes) or sizes.max() < _NEARLY_ALL * sizes.sum():
        return []
    logged = np.unique(action)
    exceptions = np.bincount(action, counts * (kind != sizes.argmax()))[logged]
    advice = (
        f"Nearly all returns are alike, and action {levels[logged[exceptions.argmin()]]!r} has "
        f"only {exceptions.min():.0f} that differ. Unless its return is fixed, its intervals are "
        "too narrow. Log more episodes or merge actions."
    )
    return [judged("rare returns", exceptions.min(), exceptions.min() >= FEW_ROWS, advice)]


class Balance(NamedTuple):
    """The weights 1{a}/p over some rows, which average 1 if `a` was possible in all of them."""

    n: float
    mean: float
    square: float

    @classmethod
    def of(cls, taken: Bools, chance: Floats, counts: Floats | Ints) -> "Balance":
        n, weighted = float(counts.sum()), counts[taken] / chance[taken]
        return cls(n, weighted.sum() / n, (weighted / chance[taken]).sum() / n)

    @property
    def effective(self) -> float:
        return self.n * self.mean**2 / self.square

    def excess(self, tests: int) -> float:
        """Return how much further the mean is from 1 than chance and rounding explain."""
        variance = max(self.square / min(1, self.mean**2) - 1, 0)
        chance = norm.isf(_BALANCE_LEVEL / 2 / tests) * np.sqrt(variance / self.n)
        return abs(self.mean - 1) - max(_BALANCE_SLACK, chance)


def balance_check(balances: Mapping[str, Balance]) -> Check:
    """Check the mean of each named set of weights."""
    worst = max(balances, key=lambda name: balances[name].excess(len(balances)))
    return judged(
        "mean weight",
        balances[worst].mean,
        balances[worst].excess(len(balances)) <= 0,
        f"The weights for {worst} average {balances[worst].mean:.2f}, not 1. Either the incumbent "
        "never takes it in some states, or the probabilities are not those of the logged action.",
        bad="fail",
    )


def weight_checks(action: Ints, chance: Floats, counts: Floats, levels: tuple) -> list[Check]:
    """Check overlap, given each row's action, its probability and its count."""
    balances = {
        f"action {levels[a]!r}": Balance.of(action == a, chance, counts) for a in np.unique(action)
    }
    thinnest = min(balances, key=lambda name: balances[name].effective)
    effective = balances[thinnest].effective
    return [
        judged(
            "least probability",
            chance.min(),
            chance.min() >= _LEAST_CHANCE,
            f"One row counts {1 / chance.min():,.0f} times over, so intervals may be too narrow.",
        ),
        judged(
            "effective sample size",
            effective,
            effective >= FEW_EFFECTIVE_ROWS,
            f"The value of {thinnest} rests on {effective:.0f} effective rows, so its intervals "
            "may be too narrow. Log more episodes or merge actions.",
        ),
        balance_check(balances),
    ]
