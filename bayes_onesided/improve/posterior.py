"""The posterior over the population of episodes, from which every other draw follows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.parallel import spread
from bayes_onesided.improve.data.log import Log
from bayes_onesided.improve.estimators.regression import BLOCK

_MOST_DRAWS_AT_ONCE = 250
_BREAKS = 60  # of a stick, after which about e⁻⁶⁰ of it is left


def pymc_model(log: Log) -> Any:
    """Return the Dirichlet-multinomial model that `over_draws` samples by conjugacy."""
    import pymc as pm

    kinds = len(log.counts)
    with pm.Model(coords={"episode": np.arange(kinds)}) as model:
        share = pm.Dirichlet("share", np.full(kinds, 1 / kinds), dims="episode")
        pm.Multinomial("count", log.counts.sum(), share, observed=log.counts, dims="episode")
    return model


def over_draws[T](
    function: Callable[[Floats], T],
    log: Log,
    draws: int,
    rng: np.random.Generator,
    *,
    label: str | None,
) -> Iterator[T]:
    """Yield `function(weights)` for batches of draws. Weights are on the scale of the counts.

    A tabular log has the prior of `pymc_model`. Any other has none: the Bayesian bootstrap.
    """
    rows = sum(len(step.episode) for step in log.steps)
    size = int(np.clip(min(BLOCK // len(log.counts), 4 * BLOCK // rows), 1, _MOST_DRAWS_AT_ONCE))
    sizes = np.diff([*range(0, draws, size), draws])
    seeds = rng.integers(2**63, size=len(sizes))
    tasks = [(function, log.counts, log.tabular, *own) for own in zip(sizes, seeds, strict=True)]
    return spread(_batch, tasks, label=label)


def _batch[T](
    function: Callable[[Floats], T], counts: Ints, prior: bool, size: int, seed: int
) -> T:
    rng, repeated = np.random.default_rng(seed), counts > 1
    # Episodes are the slow axis in memory, which is what sparse products want.
    weights = rng.standard_exponential((len(counts), size))
    weights[repeated] = rng.standard_gamma(counts[repeated, None], (repeated.sum(), size))
    if prior:
        # Breaking one Gamma(1) stick over random episodes gives each a Gamma(1/K), and is far
        # quicker than K such draws.
        cuts = np.vstack([rng.standard_exponential(size), rng.random((_BREAKS, size))])
        owners = rng.integers(len(counts), size=(_BREAKS, size))
        np.add.at(weights, (owners, np.arange(size)), -np.diff(cuts.cumprod(axis=0), axis=0))
    return function(weights.T)
