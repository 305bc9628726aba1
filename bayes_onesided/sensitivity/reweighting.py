"""The model's draws carried to a nearby posterior by importance sampling, where that is safe.

Value draws are never reweighted. The debiasing steps forget where a draw began, so they are
taken again from the resampled draws, under the new prior.
"""

from dataclasses import replace

import numpy as np

from bayes_onesided._util.arrays import Floats, blocks
from bayes_onesided.inference.idata import log_prior
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.sensitivity.answers import Variant, refitted
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.spec import Specification

# Stricter than the usual 0.7: the ends of an interval need the tails, and a refit is cheap.
_MOST_K = 0.5
_LEAST_EFFECTIVE = 1 / 3  # as a share of the draws


def under_priors(priors: Priors, posterior: Posterior, method: str | None) -> Variant:
    """Return the posterior under other priors."""
    old, new = posterior.spec, posterior.spec.with_priors(priors)
    reachable = (
        _covers(old.selection, new.selection, posterior.draws.selection)
        and _covers(old.leak, new.leak, posterior.draws.leak)
        and np.array_equal(old.rows.leak, new.rows.leak)
        # The fast path draws the coefficients at one size of each smooth, so it cannot move them.
        and (posterior.method == "nuts" or old.priors.smooth_scale == priors.smooth_scale)
    )
    if not reachable:
        return refitted(new, posterior, method)
    change = _total_log_prior(replace(posterior, spec=new)) - _total_log_prior(posterior)
    return _moved(new, change, posterior, method)


def under_tempering(
    power: float, total: Floats, posterior: Posterior, method: str | None
) -> Variant:
    """Return the posterior with the likelihood raised to a power, as if each row counted so."""
    spec = posterior.spec
    new = replace(spec, table=replace(spec.table, weight=power * spec.table.weight))
    return _moved(new, (power - 1) * total, posterior, method)


def log_likelihood(posterior: Posterior) -> Floats:
    """Return each draw's log likelihood, summed over the rows."""
    spec, draws = posterior.spec, posterior.draws
    parts = (spec.likelihood.row_terms(draws, spec.rows[b]) for b in blocks(len(spec.rows), 256))
    return np.sum([part.sum(axis=1) for part in parts], axis=0)


def _moved(
    spec: Specification, log_ratio: Floats, posterior: Posterior, method: str | None
) -> Variant:
    from arviz_stats.base import array_stats

    quiet = replace(posterior, spec=spec, progressbar=False)
    if np.ptp(log_ratio) < 1e-8:
        return Variant(quiet, "reweighted")
    try:
        log_weights, k = array_stats.psislw(-log_ratio)  # It negates its input.
    except ValueError:  # The draws are too few, or the ratios tied, to fit a tail.
        return refitted(spec, posterior, method)
    weights, count = np.exp(log_weights), len(log_ratio)
    if not (k <= _MOST_K and 1 / (weights @ weights) >= _LEAST_EFFECTIVE * count):
        return refitted(spec, posterior, method)._replace(pareto_k=float(k))
    # Evenly spaced picks along γ add the least noise where it matters most.
    order = np.argsort(posterior.draws.selection)
    picks = np.searchsorted(np.cumsum(weights[order]), (np.arange(count) + 0.5) / count)
    draws = posterior.draws[np.sort(order[picks])]
    return Variant(replace(quiet, draws=draws), "reweighted", float(k))


def _covers(old: Belief, new: Belief, draws: Floats) -> bool:
    """Tell whether draws made under `old` can reach everywhere that `new` might take them."""
    if old.fixed or new.fixed:
        return old.quantiles == new.quantiles
    margin = 2 * draws.std()
    low, high = old.table[[0, -1]]
    cut_below = new.value(-3.0) < low and draws.min() - margin < low
    cut_above = new.value(3.0) > high and draws.max() + margin > high
    return not (cut_below or cut_above)


def _total_log_prior(posterior: Posterior) -> Floats:
    count = len(posterior.draws)
    terms = log_prior(posterior).values()
    return np.sum([term.to_numpy().reshape(count, -1).sum(axis=1) for term in terms], axis=0)
