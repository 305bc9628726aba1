"""A fit under other priors, without a refit where that is safe.

For the default estimator, another prior on γ or δ is only another weight on the scan. The other
estimators use the model's own draws, which importance sampling carries to a nearby posterior.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats, blocks
from bayes_onesided.inference.idata import log_prior
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.influence.estimators import FROM_THE_SCAN, Influence
from bayes_onesided.sensitivity.answers import Study, Variant, refitted
from bayes_onesided.specification.beliefs import Belief, Beliefs
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.spec import Specification

# Stricter than the usual 0.7: the ends of an interval need the tails, and a refit is cheap.
_MOST_K = 0.5
_LEAST_EFFECTIVE = 1 / 3  # as a share of the draws


def under_priors(priors: Priors, study: Study) -> Variant:
    """Return the fit under other priors."""
    posterior = study.posterior
    old, new = posterior.spec, posterior.spec.with_priors(priors)
    scanned = ("selection", "leak", "leaking_shadow")
    if (
        study.estimator in FROM_THE_SCAN
        and replace(old.priors, **{n: getattr(priors, n) for n in scanned}) == priors
    ):
        return Variant(
            study.influence.under(priors), "reweighted", _tail(study.influence, new.selection)
        )
    reachable = (
        _covers(old.selections, new.selections, posterior.draws.selection)
        and _covers(old.leak, new.leak, posterior.draws.leak)
        and np.array_equal(old.rows.leak, new.rows.leak)
        # The fast path draws the coefficients at one size of each smooth, so it cannot move them.
        and (posterior.method == "nuts" or old.priors.smooth_scale == priors.smooth_scale)
    )
    if not reachable:
        return refitted(new, study)
    change = _total_log_prior(replace(posterior, spec=new)) - _total_log_prior(posterior)
    return _moved(new, change, study)


def under_tempering(power: float, total: Floats, study: Study) -> Variant:
    """Return the fit with the likelihood raised to a power, as if each row counted so."""
    spec = study.posterior.spec
    if study.estimator in FROM_THE_SCAN:
        return Variant(study.influence.under(spec.priors, power=power), "reweighted")
    new = replace(spec, table=replace(spec.table, weight=power * spec.table.weight))
    return _moved(new, (power - 1) * total, study)


def log_likelihood(posterior: Posterior) -> Floats:
    """Return each draw's log likelihood, summed over the rows."""
    spec, draws = posterior.spec, posterior.draws
    parts = (spec.likelihood.row_terms(draws, spec.rows[b]) for b in blocks(len(spec.rows), 256))
    return np.sum([part.sum(axis=1) for part in parts], axis=0)


def _tail(influence: Influence, new: Belief) -> float:
    """Return Pareto k of the two priors' ratio over the fit's γs: how far the new one lies."""
    from arviz_stats.base import array_stats

    if influence.grouped or new.fixed or (old := influence.spec.selection).fixed:
        return np.nan
    change = new.log_density(influence.selection) - old.log_density(influence.selection)
    try:
        with np.errstate(all="ignore"):
            return float(array_stats.psislw(-change.clip(change.max() - 700))[1])
    except ValueError:  # The draws are too few, or the ratios tied, to fit a tail.
        return np.nan


def _moved(spec: Specification, log_ratio: Floats, study: Study) -> Variant:
    from arviz_stats.base import array_stats

    posterior = study.posterior
    quiet = replace(posterior, spec=spec, progressbar=False)
    if np.ptp(log_ratio) < 1e-8:
        return Variant(Influence(quiet), "reweighted")
    try:
        log_weights, k = array_stats.psislw(-log_ratio)  # It negates its input.
    except ValueError:  # The draws are too few, or the ratios tied, to fit a tail.
        return refitted(spec, study)
    weights, count = np.exp(log_weights), len(log_ratio)
    if not (k <= _MOST_K and 1 / (weights @ weights) >= _LEAST_EFFECTIVE * count):
        return refitted(spec, study)._replace(pareto_k=float(k))
    # Evenly spaced picks along γ add the least noise where it matters most.
    order = np.argsort(posterior.draws.selection.reshape(count, -1).sum(axis=1))
    picks = np.searchsorted(np.cumsum(weights[order]), (np.arange(count) + 0.5) / count)
    draws = posterior.draws[np.sort(order[picks])]
    return Variant(Influence(replace(quiet, draws=draws)), "reweighted", float(k))


def _covers(old: Any, new: Any, draws: Floats) -> bool:
    """Tell whether draws made under `old` can reach everywhere that `new` might take them."""
    if isinstance(old, Beliefs):
        return all(map(_covers, old, new, draws.T))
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
