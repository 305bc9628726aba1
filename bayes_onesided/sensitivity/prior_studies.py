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

from bayes_onesided._util.display import SAMPLE_DIMS, data_tree, reworded
from bayes_onesided._util.parallel import using_executor
from bayes_onesided.errors import DataError
from bayes_onesided.sensitivity.answers import (
    AS_FITTED,
    Fitted,
    Setting,
    Study,
    Variant,
    as_fitted,
    by_name,
    under_priors,
)
from bayes_onesided.sensitivity.results import Comparison, PowerScaling
from bayes_onesided.specification.priors import Priors


@reworded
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
    with using_executor(executor):
        study = Study.of(fit, policies, payoff, baseline, population, estimator, method)
        if not isinstance(alternatives, Mapping) or not alternatives:
            raise TypeError(
                "Give the priors by name, such as {'at random': bo.Priors(selection=0)}."
            )
        settings: list[tuple[Hashable, Setting]] = [(AS_FITTED, as_fitted)]
        for name, alternative in alternatives.items():
            study.posterior.spec.with_priors(
                alternative
            )  # Refuses what does not suit, before any work.
            settings.append((name, partial(under_priors, alternative)))
        return study.presented(Comparison, study.run("prior", by_name(settings)))


@reworded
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
    with using_executor(executor):
        study = Study.of(fit, policies, payoff, baseline, population, estimator, method)
        spec = study.posterior.spec
        if spec.selection_priors.fixed:
            raise DataError(
                "γ is fixed, so it has no prior to scale. Use bo.sensitivity.selection."
            )
        distinct_powers = np.unique(np.asarray(powers, dtype=float))
        if not (
            distinct_powers.size and np.all((distinct_powers >= 0.1) & (distinct_powers <= 10))
        ):
            raise ValueError(f"powers must be numbers from 0.1 to 10; got {powers!r}.")
        settings: dict[str, Setting] = {AS_FITTED: as_fitted}
        for power in distinct_powers:
            group_priors = [prior.powered(power) for prior in spec.selection_priors]
            powered = (
                dict(zip(spec.strata.names, group_priors, strict=True))
                if spec.strata
                else group_priors[0]
            )
            scaled = replace(spec.priors, selection=powered)
            settings[f"prior^{power:g}"] = partial(under_priors, scaled)
        settings |= {
            f"likelihood^{p:g}": partial(_with_powered_evidence, p) for p in distinct_powers
        }
        return study.presented(
            PowerScaling, study.run("scaling", settings, diagnosis=_power_scaling_diagnosis(study))
        )


def _with_powered_evidence(power: float, study: Study) -> Variant:
    """Return the fit with its evidence on γ raised to a power."""
    return Variant(study.influence.under(study.posterior.spec.priors, power=power), "reweighted")


def _power_scaling_diagnosis(study: Study) -> pd.DataFrame:
    """Return ArviZ's power-scaling table for γ and each value, with the evidence as likelihood."""
    from arviz_stats import psense_summary

    posterior, answer = study.posterior, study.answer(as_fitted)
    values = answer["value" if study.has_policies else "mean"].transpose(*SAMPLE_DIMS, ...)
    quantities, selection_draws = (
        np.dstack([answer["selection"], values]),
        posterior.draws.selection,
    )
    log_prior = posterior.spec.selection_priors.log_density(selection_draws).sum(axis=1)
    log_evidence = np.sum(
        [
            evidence.log_evidence(selection_draws[:, evidence.group])
            for evidence in posterior.evidence
        ],
        axis=0,
    )
    # ArviZ refuses tied densities, which a flat prior or flat evidence gives.
    jitter = 1e-5 * posterior.rng("ties").random(len(log_prior))
    log_prior, log_evidence = log_prior + jitter, log_evidence + jitter
    idata = data_tree(
        posterior=xr.Dataset({"quantity": ((*SAMPLE_DIMS, "position"), quantities)}),
        log_prior=xr.Dataset({"selection": (SAMPLE_DIMS, posterior.by_chain(log_prior))}),
        log_likelihood=xr.Dataset({"all": (SAMPLE_DIMS, posterior.by_chain(log_evidence))}),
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
