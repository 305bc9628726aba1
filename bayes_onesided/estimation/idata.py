"""A posterior as ArviZ expects it."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.arrays import Floats, blocks
from bayes_onesided._util.display import SAMPLE_DIMS, data_tree, intervals
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.inference import sandwich
from bayes_onesided.inference.posterior import Posterior, draw_priors, labelled_draws
from bayes_onesided.inference.predictions import MAX_CELLS, observed_data
from bayes_onesided.specification.parameters import STRATUM


def as_idata(influence: InfluenceFunctions) -> xr.DataTree:
    """Return the draws, the prior's, the log prior and, unless too large, the log likelihood."""
    posterior, spec, run = influence.posterior, influence.spec, influence.posterior.run
    # A copy keeps the user's edits from the fit, and the mark keeps it from being corrected twice.
    draws = posterior.dataset.merge(_approval_model(influence)).merge(run.extras, join="left")
    follow_up = posterior.by_chain(posterior.follow_up_draws)
    draws = draws.merge(posterior.regressions.follow_up.labelled_draws(follow_up)).copy(deep=True)
    draws = draws.assign_attrs({"corrected": 1} if sandwich.is_needed(spec) else {})
    before = draw_priors(spec, len(posterior.draws), rng := posterior.rng("prior"))
    prior = labelled_draws(spec, before, run.chains)
    if "leak" in draws:
        prior["leak"] = SAMPLE_DIMS, spec.leak_prior.value(rng.standard_normal(draws["leak"].shape))
    groups = {
        "posterior": draws,
        "prior": prior,
        "log_prior": log_prior(posterior),
        "observed_data": observed_data(spec),
        **{name: group.copy(deep=True) for name, group in run.stored.items()},
    }
    if run.stats:
        groups["sample_stats"] = run.stats.copy(deep=True)
    coef = posterior.unstretched if sandwich.is_needed(spec) else posterior.draws.coef
    if coef is not None and len(spec.rows) * len(coef) <= MAX_CELLS:
        groups["log_likelihood"] = _log_likelihood(posterior, coef)
    return data_tree(**groups)


def log_prior(posterior: Posterior) -> xr.Dataset:
    """Return the log prior of each variable that is not fixed, up to constants."""
    spec, draws, named = posterior.spec, posterior.draws, posterior.dataset
    coef, scales = spec.parameters.log_prior(draws.coef, draws.scales)
    terms = {name: coef[:, v.index] for name, v in spec.parameters.variables.items()}
    if spec.parameters.smooths:
        terms["smooth_scale"] = scales
    if not spec.selection_priors.fixed:
        terms["selection"] = spec.selection_priors.log_density(draws.selection)
    return xr.Dataset({k: named[k].copy(data=v.reshape(named[k].shape)) for k, v in terms.items()})


def plain_summary(posterior: Posterior, prob: float) -> pd.DataFrame:
    """Return a row for each γ and for each coefficient that is no part of a curve."""
    parameters, tables = posterior.spec.parameters, []
    for name, draws in posterior.dataset.drop_vars("smooth_scale", errors="ignore").items():
        table, variable = _named_intervals(draws, prob), parameters.variables.get(str(name))
        tables.append(table[parameters.group[np.ravel(variable.index)] < 0] if variable else table)
    return pd.concat(tables)


def every_term(posterior: Posterior, prob: float) -> pd.DataFrame:
    """Return a row for every coefficient and scale, the follow-up's and the user's included."""
    follow_up = posterior.by_chain(posterior.follow_up_draws)
    draws = posterior.dataset.merge(posterior.regressions.follow_up.labelled_draws(follow_up))
    draws = draws.merge(posterior.run.extras, join="left")
    return pd.concat([_named_intervals(variable, prob) for variable in draws.values()])


def _named_intervals(draws: xr.DataArray, prob: float) -> pd.DataFrame:
    """Return `intervals`, with rows named as ArviZ names them."""
    table = intervals(draws, prob)
    if draws.ndim > 2:
        parts = (label if isinstance(label, tuple) else (label,) for label in table.index)
        table.index = pd.Index([f"{draws.name}[{', '.join(map(str, part))}]" for part in parts])
    return table


def _log_likelihood(posterior: Posterior, coef: Floats) -> xr.Dataset:
    spec = posterior.spec
    rows, terms = spec.modelled_rows, np.empty((len(coef), len(spec.modelled_rows)))
    for block in blocks(len(rows), 256):
        terms[:, block] = spec.likelihood.pointwise_log_likelihood(
            coef, posterior.regressions.rows[rows[block]]
        )
    values = (*SAMPLE_DIMS, "applicant"), posterior.by_chain(terms)
    return xr.Dataset({"row": values}, {"applicant": spec.row_labels[rows]})


def _approval_model(influence: InfluenceFunctions) -> xr.Dataset:
    """Return η and δ in logit φ = η·B(u) + δz + γy, from the balance at each draw's γ.

    The last term of B is K(−γ | u, z̄). With `identify="formula"` it is 0.
    """
    posterior, spec, width = (
        influence.posterior,
        influence.spec,
        influence.spec.likelihood.widths[2],
    )
    if not spec.likelihood.judged:
        return xr.Dataset()
    coef = np.stack(
        [p.approval.centre + p.approval.deviation for p in influence.group_draws("eif")], 1
    )
    last, gamma, model = coef[..., -1] + 1, posterior.draws.selection, posterior.regressions
    eta = coef[..., :width] * spec.parameters.variables["approval_coef"].factor[:width]
    labels = spec.parameters.coords["approval_term"][:width]
    if (centre := spec.likelihood.outcome_centre) is None:
        eta, labels = np.dstack([eta, last]), [*labels, "K(−γ)"]
    eta[..., 0] += gamma * (last * (model.outcome_centre - (centre or 0.0)) - model.outcome_centre)
    dims, group = ((*SAMPLE_DIMS, STRATUM), slice(None)) if spec.strata else (SAMPLE_DIMS, 0)
    named = {"eta": ((*dims, "eta_term"), posterior.by_chain(eta[:, group]))}
    if spec.priors.leak != 0:  # The balance gives δ a normal prior, whose scores carry over.
        sd = posterior.evidence[0].form.leak_sd
        scores = coef[..., width] / sd if sd else 0 * last
        named["leak"] = dims, posterior.by_chain(spec.leak_prior.value(scores[:, group]))
    return xr.Dataset(named, {"eta_term": labels})
