"""The posterior over the population of episodes, from which every other draw follows."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import Any

import numpy as np

from bayes_onesided.arrays import Floats
from bayes_onesided.improve.log import Log
from bayes_onesided.improve.regression import BLOCK
from bayes_onesided.parallel import spread

_MOST_DRAWS_AT_ONCE = 250


def prior(log: Log) -> float:
    """Return each distinct episode's prior count: none for the Bayesian bootstrap."""
    return 1 / len(log.counts) if log.tabular else 0.0


def pymc_model(log: Log) -> Any:
    """Return the Dirichlet-multinomial model that `over_draws` samples by conjugacy."""
    import pymc as pm

    with pm.Model(coords={"episode": np.arange(len(log.counts))}) as model:
        share = pm.Dirichlet("share", np.full(len(log.counts), prior(log)), dims="episode")
        pm.Multinomial("count", log.counts.sum(), share, observed=log.counts, dims="episode")
    return model


def over_draws[T](
    function: Callable[[Floats], T],
    log: Log,
    draws: int,
    rng: np.random.Generator,
    *,
    executor: Executor | None,
    label: str | None,
) -> Iterator[T]:
    """Yield `function(weights)` for batches of draws. Weights are on the scale of the counts."""
    rows = sum(len(step.episode) for step in log.steps)
    size = int(np.clip(min(BLOCK // len(log.counts), 4 * BLOCK // rows), 1, _MOST_DRAWS_AT_ONCE))
    sizes = np.diff([*range(0, draws, size), draws])
    shape, seeds = log.counts + prior(log), rng.integers(2**63, size=len(sizes))
    tasks = [(function, shape, n, seed) for n, seed in zip(sizes, seeds, strict=True)]
    return spread(_batch, tasks, executor, label=label)


def _batch[T](function: Callable[[Floats], T], shape: Floats, size: int, seed: int) -> T:
    # Episodes are the slow axis in memory, which is what sparse products want.
    gammas = np.random.default_rng(seed).standard_gamma(shape[:, None], (len(shape), size))
    return function(gammas.T)
