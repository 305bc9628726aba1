"""A posterior as ArviZ expects it."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_onesided._util.arrays import blocks
from bayes_onesided._util.display import SAMPLE, tree
from bayes_onesided.inference import sandwich
from bayes_onesided.inference.posterior import Posterior, draw_priors
from bayes_onesided.inference.predictions import MOST_CELLS, observed_data


def as_idata(posterior: Posterior) -> xr.DataTree:
    """Return the draws, the prior's, the log prior and, unless too large, the log likelihood."""
    observed = observed_data(posterior.spec)
    # A copy keeps the user's edits from the fit, and the mark keeps it from being corrected twice.
    draws = posterior.dataset.merge(posterior.extras, join="left").copy(deep=True)
    draws.attrs |= {"corrected": 1} if sandwich.is_needed(posterior.spec) else {}
    groups = {
        "posterior": draws,
        "log_prior": log_prior(posterior),
        "prior": prior_draws(posterior),
    }
    if posterior.stats:
        groups["sample_stats"] = posterior.stats.copy(deep=True)
    rows, count = posterior.spec.rows, len(posterior.draws)
    if len(rows) * count <= MOST_CELLS:
        terms = np.empty((count, len(rows)))
        for block in blocks(len(rows), 256):
            terms[:, block] = posterior.spec.likelihood.row_terms(posterior.draws, rows[block])
        groups["log_likelihood"] = xr.Dataset(
            {"row": ((*SAMPLE, "applicant"), posterior.by_chain(terms))},
            coords={"applicant": observed["applicant"]},
        )
    return tree(**groups, observed_data=observed)


def prior_draws(posterior: Posterior) -> xr.Dataset:
    """Return as many draws of each variable from its prior."""
    spec, count = posterior.spec, len(posterior.draws)
    return replace(posterior, draws=draw_priors(spec, count, posterior.rng("prior"))).dataset


def log_prior(posterior: Posterior) -> xr.Dataset:
    """Return the log prior of each variable that is not fixed, up to constants."""
    spec, draws, named = posterior.spec, posterior.draws, posterior.dataset
    coef, scales = spec.parameters.log_prior(draws.coef, draws.scales)
    terms = {name: coef[:, v.index] for name, v in spec.parameters.variables.items()}
    if spec.parameters.smooths:
        terms["smooth_scale"] = scales
    for name, belief in (("selection", spec.selections), ("leak", spec.leak)):
        if not belief.fixed:
            terms[name] = belief.log_density(getattr(draws, name))
    return xr.Dataset(
        {name: named[name].copy(data=posterior.by_chain(v)) for name, v in terms.items()}
    )
