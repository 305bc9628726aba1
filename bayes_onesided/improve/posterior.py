"""The posterior over the population of episodes, from which every other draw follows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints
from bayes_onesided._util.parallel import parallel_map
from bayes_onesided.improve.data.log import Log
from bayes_onesided.improve.estimators.regression import MAX_BLOCK_ENTRIES

# Even a small log is drawn in several batches, so that they can run in parallel.
_MAX_DRAWS_PER_BATCH = 250
# Stick-breaking stops after this many breaks, when about e⁻⁶⁰ of the stick is left.
_STICK_BREAKS = 60


def pymc_model(log: Log) -> Any:
    """Return the Dirichlet-multinomial model that `map_weight_draws` samples by conjugacy."""
    import pymc as pm

    n_episodes = len(log.counts)
    with pm.Model(coords={"episode": np.arange(n_episodes)}) as model:
        share = pm.Dirichlet("share", np.full(n_episodes, 1 / n_episodes), dims="episode")
        pm.Multinomial("count", log.counts.sum(), share, observed=log.counts, dims="episode")
    return model


def map_weight_draws[T](
    function: Callable[[Floats], T],
    log: Log,
    draws: int,
    rng: np.random.Generator,
    *,
    label: str | None,
) -> Iterator[T]:
    """Yield `function(weights)` for batches of posterior draws of the episodes' weights.

        weight ~ Gamma(count + α),    independently for each of the K distinct episodes

    The weights are (draw, episode), and once normalised they are Dirichlet. A tabular log has α =
    1/K, the prior of `pymc_model`. Any other has α = 0: the Bayesian bootstrap (Rubin, 1981).
    """
    rows = sum(len(step.episode) for step in log.steps)
    batch_size = int(
        np.clip(
            min(MAX_BLOCK_ENTRIES // len(log.counts), 4 * MAX_BLOCK_ENTRIES // rows),
            1,
            _MAX_DRAWS_PER_BATCH,
        )
    )
    sizes = np.diff([*range(0, draws, batch_size), draws])
    seeds = rng.integers(2**63, size=len(sizes))
    tasks = [
        (function, log.counts, log.tabular, *size_and_seed)
        for size_and_seed in zip(sizes, seeds, strict=True)
    ]
    return parallel_map(_run_batch, tasks, label=label)


def _run_batch[T](
    function: Callable[[Floats], T], counts: Ints, with_prior: bool, size: int, seed: int
) -> T:
    """Draw `size` sets of weights, and apply `function` to them."""
    rng, repeated = np.random.default_rng(seed), counts > 1
    # Episodes are the slow axis in memory, which is what sparse products want.
    weights = rng.standard_exponential((len(counts), size))
    weights[repeated] = rng.standard_gamma(counts[repeated, None], (repeated.sum(), size))
    if with_prior:
        # Breaking one Gamma(1) stick over random episodes gives each a Gamma(1/K), and is far
        # quicker than K such draws.
        stick_factors = np.vstack(
            [rng.standard_exponential(size), rng.random((_STICK_BREAKS, size))]
        )
        recipients = rng.integers(len(counts), size=(_STICK_BREAKS, size))
        np.add.at(
            weights, (recipients, np.arange(size)), -np.diff(stick_factors.cumprod(axis=0), axis=0)
        )
    return function(weights.T)
