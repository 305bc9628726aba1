"""A committee's limits, and the best cut-off or pair of cut-offs within them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import Bools, Floats
from bayes_onesided._util.checks import Answer
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation.cutoffs import CutoffDraws
from bayes_onesided.questions.policies import Strategy
from bayes_onesided.questions.scores import ScoreRange

_ROUNDING = 1e-12  # Sums of weights are not exact, so a rate of 1 may pass 1.


class Limit(NamedTuple):
    """A cap or a floor on a rate. `option` is its name in `best`, such as "max_bad_rate"."""

    option: str
    share: float

    @property
    def figure(self) -> str:
        return self.option.partition("_")[2]

    @property
    def is_cap(self) -> bool:
        return self.option.startswith("max")

    @property
    def words(self) -> str:
        """The limit as a phrase, such as "a bad rate of at most 8%"."""
        rate = f"{'an' if self.figure[0] == 'a' else 'a'} {self.figure.replace('_', ' ')}"
        return f"{rate} of at {'most' if self.is_cap else 'least'} {100 * self.share:g}%"

    def excess(self, rates: Floats) -> Floats:
        """Return how far rates lie beyond the limit."""
        return rates - self.share if self.is_cap else self.share - rates

    def chance(self, draws: Floats) -> Floats:
        """Return the share of the draws, along the first axis, in which the limit holds."""
        return np.asarray((self.excess(draws) <= _ROUNDING).mean(axis=0))


@dataclass(frozen=True, eq=False, kw_only=True)
class Choice(Answer):
    """The candidate at a `position` of a `curve`, which was the best of those `allowed`.

    Those meet each of the `limits` with the `probability`. The `binding` limits are those that
    kept out a better candidate. `optimism` is how far the search is expected to flatter its gain.
    """

    curve: CutoffDraws
    position: int
    limits: tuple[Limit, ...]
    probability: float
    allowed: Bools
    binding: tuple[Limit, ...]
    optimism: float

    @property
    def draws(self) -> xr.Dataset:
        return self.curve.idata["posterior"].to_dataset().isel({self.curve.dim: self.position})

    @property
    def policy(self) -> ScoreRange | Strategy:
        """The choice as a policy, which is a `Strategy` if it has a referral band."""
        draws, score = self.draws, self.curve.score
        approve = ScoreRange(score, cutoff := draws["cutoff"].item())
        if (lower := draws.get("refer_cutoff", draws["cutoff"]).item()) == cutoff:
            return approve
        refer = ScoreRange(score, lower, short_of=cutoff)
        return Strategy(approve=approve, refer=refer, refer_cost=self.curve.refer_cost)


def choose(curve: CutoffDraws, stated: dict[str, Any], probability: float) -> Choice:
    """Return the candidate with the greatest mean value among those that meet each limit."""
    if not 0 < probability <= 1:
        raise ValueError(f"probability must lie in (0, 1], such as 0.9; got {probability!r}.")
    limits = tuple(Limit(option, share) for option, share in stated.items() if share is not None)
    _require_meaningful(curve, limits)
    value = _by_candidate(curve, "value").mean(axis=0)
    broken = np.zeros((len(limits), len(value)), dtype=bool)
    for i, limit in enumerate(limits):
        draws, allowed = _by_candidate(curve, limit.figure), ~broken.any(axis=0)
        broken[i] = limit.chance(draws) < probability
        if broken[i, allowed].all():
            raise ValueError(_unmet(limit, limits[:i], draws[:, allowed], probability))
    allowed = ~broken.any(axis=0)
    value_within = np.where(allowed, value, -np.inf)
    # Of pairs that decide the book alike, take the narrowest band.
    tied = np.flatnonzero(np.isclose(value_within, value_within.max(), rtol=1e-10, atol=0))
    ends = curve.idata["posterior"].dataset
    width = abs(ends["cutoff"] - ends.get("refer_cutoff", ends["cutoff"])).to_numpy()
    position = int(tied[width[tied].argmin()])
    # A limit binds if it keeps out a better candidate, of those that break the fewest limits.
    better = broken[:, ~allowed & (value > value[position])]
    nearest = better[:, better.sum(axis=0) == better.sum(axis=0).min(initial=len(limits))]
    return Choice(
        fit=curve.fit,
        estimator=curve.estimator,
        doubts=tuple(curve.doubts_at(position)),
        curve=curve,
        position=position,
        limits=limits,
        probability=probability,
        allowed=allowed,
        optimism=_optimism(curve, limits, probability),
        binding=tuple(limit for limit, kept in zip(limits, nearest, strict=True) if kept.any()),
    )


def _optimism(curve: CutoffDraws, limits: tuple[Limit, ...], probability: float) -> float:
    """Return the bootstrap's estimate of the winner's curse, which is Efron's optimism.

        optimism = the mean over the draws d of gain_d(j_d) − mean gain(j_d)

    j_d is the candidate that would be chosen if draw d were the estimate. Each limit then keeps the
    margin of safety that it has around the mean.
    """
    gain = _by_candidate(curve, "gain")
    allowed = np.ones(gain.shape, dtype=bool)
    for limit in limits:
        excess = np.nan_to_num(limit.excess(_by_candidate(curve, limit.figure)), nan=1)
        margin = np.quantile(excess, probability, axis=0) - excess.mean(axis=0)
        allowed &= excess + margin <= _ROUNDING
    chosen = np.where(allowed, _by_candidate(curve, "value"), -np.inf).argmax(axis=1)
    errors = (gain - gain.mean(axis=0))[np.arange(len(gain)), chosen]
    return max(0.0, float(np.mean(errors * allowed.any(axis=1))))


def _by_candidate(curve: CutoffDraws, figure: str) -> Floats:
    """Return a figure as (draw, candidate)."""
    draws = curve.idata["posterior"].dataset[figure].to_numpy()
    return draws.reshape(-1, draws.shape[-1])


def _require_meaningful(curve: CutoffDraws, limits: tuple[Limit, ...]) -> None:
    draws = curve.idata["posterior"].dataset
    for limit in limits:
        if not 0 <= limit.share <= 1:
            raise ValueError(f"{limit.option} must be a share from 0 to 1; got {limit.share!r}.")
        if limit.figure not in draws:
            raise DataError(
                "These cut-offs refer nobody, so max_referral_rate= would mean nothing. To search "
                "for a referral band, say what a referral costs: fit.cutoffs(..., refer_cost=...)."
            )
        if limit.figure == "bad_rate" and not draws["status_quo_bad_rate"].any():
            raise DataError(
                "No past approval counts as bad, so a cap on the bad rate would mean nothing. "
                "Say which outcomes are bad, with fit.cutoffs(..., bad=...)."
            )


def _unmet(limit: Limit, earlier: tuple[Limit, ...], draws: Floats, probability: float) -> str:
    """Say how far a limit must give, for a candidate that meets the `earlier` ones to meet it."""
    sign = 1 if limit.is_cap else -1
    needed = np.quantile(sign * np.nan_to_num(draws, nan=1), probability, axis=0, method="higher")
    beside = " and ".join(f"{other.option}={other.share!r}" for other in earlier)
    return (
        f"No cut-off meets {limit.option}={limit.share!r} with probability {probability:g}"
        f"{beside and f', together with {beside}'}. The tightest "
        f"{'cap' if limit.is_cap else 'floor'} that one meets is "
        f"{sign * np.ceil(needed.min() * 1e4) / 1e4:zg}. Loosen a limit, or lower probability=."
    )
