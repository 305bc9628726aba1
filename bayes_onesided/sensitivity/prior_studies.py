"""The answer under other priors, and with the prior and the likelihood raised to a power."""

import logging
import warnings
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.display import SAMPLE, public, tree
from bayes_onesided.errors import DataError
from bayes_onesided.sensitivity.answers import (
    AS_FITTED,
    Fitted,
    Setting,
    Study,
    Variant,
    as_fitted,
    labelled,
    under_priors,
)
from bayes_onesided.sensitivity.results import Comparison, PowerScaling
from bayes_onesided.specification.priors import Priors


@public
def priors(
    fit: Fitted,
    alternatives: Mapping[Hashable, Priors],
    *,
    policies: Any = None,
    payoff: Any = None,
    baseline: Any = None,
    population: Any = None,
    estimator: str = "debiased",
    method: str | None = None,
    executor: Executor | None = None,
) -> Comparison:
    """Return the values, and the best policy, as fitted and under each named `Priors`.

    Another prior on γ or δ needs no refit. For other changes the model is refitted.
    The summary says `how`.

    Parameters
    ----------
    fit
        From `OneSidedModel.fit`.
    alternatives
        A mapping from names to `bo.Priors`.
    policies, payoff, baseline, population, estimator, method, executor
        See `bo.sensitivity`.

    Returns
    -------
    Comparison
        With `summary()` and `plot()`.

    Examples
    --------
    >>> found = bo.sensitivity.priors(fit, {"officer": bo.Priors.from_odds_ratio(1, 5)})
    >>> found.summary()["how"].unique().tolist()
    ['as fitted', 'reweighted']
    """
    study = Study.of(fit, policies, payoff, baseline, population, estimator, method)
    if not isinstance(alternatives, Mapping) or not alternatives:
        raise TypeError("Give the priors by name, such as {'at random': bo.Priors(selection=0)}.")
    settings: list[tuple[Hashable, Setting]] = [(AS_FITTED, as_fitted)]
    for name, given in alternatives.items():
        study.posterior.spec.with_priors(given)  # Refuses what does not suit, before any work.
        settings.append((name, partial(under_priors, given)))
    return study.presented(Comparison, study.run("prior", labelled(settings)))


@public
def power_scale(
    fit: Fitted,
    *,
    powers: Sequence[float] = (0.8, 1.25),
    policies: Any = None,
    payoff: Any = None,
    baseline: Any = None,
    population: Any = None,
    estimator: str = "debiased",
    method: str | None = None,
    executor: Executor | None = None,
) -> PowerScaling:
    """Weaken and strengthen the prior on γ, and the evidence on it, by raising each to `powers`.

    The summary has ArviZ's sensitivities and its diagnosis of conflict (Kallioinen, Paananen,
    Bürkner and Vehtari, 2024).

    Parameters
    ----------
    fit
        From `OneSidedModel.fit`.
    powers
        Numbers from 0.1 to 10.
    policies, payoff, baseline, population, estimator, method, executor
        See `bo.sensitivity`.

    Returns
    -------
    PowerScaling
        With `summary()` and `plot()`.

    Examples
    --------
    >>> bo.sensitivity.power_scale(fit, powers=[0.8]).summary().index.tolist()
    ['selection', 'all', 'rejected']
    """
    study = Study.of(fit, policies, payoff, baseline, population, estimator, method)
    spec = study.posterior.spec
    if spec.selections.fixed:
        raise DataError("γ is fixed, so it has no prior to scale. Use bo.sensitivity.selection.")
    chosen = np.unique(np.asarray(powers, dtype=float))
    if not (chosen.size and np.all((chosen >= 0.1) & (chosen <= 10))):
        raise ValueError(f"powers must be numbers from 0.1 to 10; got {powers!r}.")
    settings: dict[str, Setting] = {AS_FITTED: as_fitted}
    for power in chosen:
        each = [prior.powered(power) for prior in spec.selections]
        powered = dict(zip(spec.strata.names, each, strict=True)) if spec.strata else each[0]
        scaled = replace(spec.priors, selection=powered)
        settings[f"prior^{power:g}"] = partial(under_priors, scaled)
    settings |= {f"likelihood^{p:g}": partial(_tempered, p) for p in chosen}
    return study.presented(
        PowerScaling, study.run("scaling", settings, diagnosis=_diagnosis(study))
    )


def _tempered(power: float, study: Study) -> Variant:
    return Variant(study.influence.under(study.posterior.spec.priors, power=power), "reweighted")


def _diagnosis(study: Study) -> pd.DataFrame:
    """Return ArviZ's table for γ and then each value. The evidence on γ is its likelihood."""
    from arviz_stats import psense_summary

    posterior, answer = study.posterior, study.answer(as_fitted)
    values = answer["value" if study.valued else "mean"].transpose(*SAMPLE, ...)
    quantities, drawn = np.dstack([answer["selection"], values]), posterior.draws.selection
    prior = posterior.spec.selections.log_density(drawn).sum(axis=1)
    total = np.sum([own.log_evidence(drawn[:, own.group]) for own in posterior.evidence], axis=0)
    # ArviZ refuses tied densities, which a flat prior or flat evidence gives.
    nudge = 1e-5 * posterior.rng("ties").random(len(prior))
    prior, total = prior + nudge, total + nudge
    idata = tree(
        posterior=xr.Dataset({"quantity": ((*SAMPLE, "position"), quantities)}),
        log_prior=xr.Dataset({"selection": (SAMPLE, posterior.by_chain(prior))}),
        log_likelihood=xr.Dataset({"all": (SAMPLE, posterior.by_chain(total))}),
    )
    # ArviZ would repeat its diagnosis in a log message, and uses a name that xarray has retired.
    logger = logging.getLogger(psense_summary.__module__)
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            warnings.filterwarnings("ignore", "Number of tail draws")
            return psense_summary(idata)
    finally:
        logger.disabled = was_disabled
