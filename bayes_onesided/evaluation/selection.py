"""What the prior, each source of evidence, and all together say of γ."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_onesided._util.checks import Answer
from bayes_onesided._util.display import data_tree
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evidence.density import Density
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.specification.description import selection_label

PRIOR, POSTERIOR = "prior", "posterior"


class SelectionEstimate(NamedTuple):
    """Distributions of one γ by name, and each source's `conflicts` with the others.

    `sound` is the posterior chance that a source is sound, for each that another source can test.
    """

    densities: dict[str, Density]
    conflicts: dict[str, float]
    sound: dict[str, float]


@dataclass(frozen=True, eq=False, kw_only=True)
class SelectionEstimates(Answer):
    """What is known of γ in each group of column `by`. A shared γ is under the key None."""

    groups: dict[Any, SelectionEstimate]
    by: Hashable | None
    idata: xr.DataTree
    label: str


def selection_estimates(influence: InfluenceFunctions) -> SelectionEstimates:
    """Compute the record behind `Fit.selection`."""
    posterior, strata = influence.posterior, influence.spec.strata
    return SelectionEstimates(
        fit=posterior.fingerprint,
        estimator="debiased",
        doubts=(),
        groups=dict(
            zip(
                strata.names if strata else [None],
                map(_read_evidence, influence.evidence),
                strict=True,
            )
        ),
        by=strata.column if strata else None,
        idata=_idata(posterior),
        label=selection_label(influence.spec),
    )


def _idata(posterior: Posterior) -> xr.DataTree:
    """Return γ's draws, with the evidence in the place of a likelihood, for power-scaling."""
    priors, selection = posterior.spec.selection_priors, posterior.draws.selection
    normals = posterior.rng("prior of selection").standard_normal(selection.shape)
    groups = {"posterior": selection, "prior": priors.value(normals)}
    if not priors.fixed:
        evidence = [
            group_evidence.log_evidence(selection[:, group_evidence.group])
            for group_evidence in posterior.evidence
        ]
        groups |= {
            "log_prior": priors.log_density(selection),
            "log_likelihood": np.stack(evidence, 1),
        }
    named = {k: posterior.labelled_selection(v).to_dataset() for k, v in groups.items()}
    if not priors.fixed:
        named["log_likelihood"] = named["log_likelihood"].rename(selection="evidence")
    return data_tree(**named)


def _read_evidence(evidence: Evidence) -> SelectionEstimate:
    assumed_sound = (replace(s, prior_sound=float(s.prior_sound > 0)) for s in evidence.sources)
    alone = {
        s.name: evidence.posterior_given([s]) for s in assumed_sound if not evidence.prior.fixed
    }
    densities = {PRIOR: evidence.posterior_given([]), **alone, POSTERIOR: evidence.density}
    return SelectionEstimate(densities, evidence.conflicts, evidence.chances_sound)
