"""The PyMC model. Importing this module loads PyMC, which is slow.

    log density = log prior(β, c, γ) + Σ log f₁(y | x; β) + Σ log p(a | x; c) + log evidence(γ)

β are the coefficients of the outcome's law, and c those of the chance of approval. `build` states
the model once, and a `Form` says how its variables and data appear. `Named` is the form that users
see, and `reusable.Reusable` the one that NUTS samples unless a user has added to the model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.inference.transforms import Quantiles, Standardised, interpolate, table_logp
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.specification.beliefs import NORMAL_GRID
from bayes_onesided.specification.likelihood import Likelihood, Rows, row_logp
from bayes_onesided.specification.parameters import STRATUM
from bayes_onesided.specification.spec import Specification


class Form(Protocol):
    """How the model's variables and data are given to PyMC. The methods are called in order."""

    def empty_model(self) -> Any:
        """Return a `pm.Model` with its coordinates."""

    def add_data(self) -> tuple[Likelihood, Rows, Rows]:
        """Return the likelihood, the rows for the outcome's law, and those for approval."""

    def add_parameters(self) -> Any:
        """Add the priors, and return the coefficients as `Likelihood` reads them."""

    def observe(self, outcome_logp: Any, approval_logit: Any) -> None:
        """Add the likelihood, given each row's log f₁(y | x) and logit P(A = 1 | x)."""


def build(form: Form) -> Any:
    """Return the `pm.Model`."""
    with form.empty_model() as model:
        likelihood, outcome_rows, approval_rows = form.add_data()
        coef = form.add_parameters()
        form.observe(
            likelihood.outcome_law(coef, outcome_rows).logp(outcome_rows.encoded),
            likelihood.approval_logit(coef, approval_rows),
        )
    return model


@dataclass(frozen=True, eq=False)
class Named:
    """The whole model, with the variables of `Fit.idata` in the user's units."""

    spec: Specification
    regressions: Regressions
    evidence: Sequence[Evidence]

    def empty_model(self) -> Any:
        spec = self.spec
        coords = {name: labels for name, labels in spec.parameters.coords.items() if labels}
        return pm.Model(coords=coords | {"applicant": spec.row_labels[spec.modelled_rows]})

    def add_data(self) -> tuple[Likelihood, Rows, Rows]:
        # Samplers copy this into their trace, by which the draws can be matched to the table.
        pm.Data("table_summary", self.spec.checksums)
        rows = self._rows()
        return self.spec.likelihood, rows, rows

    def add_parameters(self) -> Any:
        _add_selection(self.spec, self.evidence)
        return _add_coefficients(self.spec, self.regressions)

    def observe(self, outcome_logp: Any, approval_logit: Any) -> None:
        rows = self._rows()
        pm.CustomDist(
            "row",
            approval_logit,
            outcome_logp * rows.in_outcome_regression,
            *(rows.in_approval_regression, rows.weight, rows.approved),
            logp=lambda value, *parameters: row_logp(value, *parameters[:-1]),
            dist=_draw_approval,
            observed=rows.approved,
            dims="applicant",
        )
        self.regressions.follow_up.add_to_model(pm.modelcontext(None))

    def _rows(self) -> Rows:
        return self.regressions.rows[self.spec.modelled_rows]


def _add_selection(spec: Specification, evidence: Sequence[Evidence]) -> None:
    """Give γ its own prior and the scan's evidence, and sample it through their product."""
    dims, group = (STRATUM, slice(None)) if spec.strata else (None, 0)
    if spec.selection_priors.fixed:
        pm.Deterministic("selection", pt.constant(spec.selection_priors.table[group, 0]), dims=dims)
        return
    # A slight tilt gives a density even to a group's fixed value, and to a prior's bounds.
    prior, posterior = (
        table[group] + 1e-8 * spec.default_selection_sd * NORMAL_GRID
        for table in (
            spec.selection_priors.table,
            np.stack([e.density.belief.table for e in evidence]),
        )
    )
    selection = pm.CustomDist(
        "selection",
        prior,
        dist=lambda table, size: interpolate(NORMAL_GRID, table, pm.Normal.dist(size=size)),
        logp=table_logp,
        support_point=lambda *_: pt.constant(posterior[..., len(NORMAL_GRID) // 2]),
        signature="(quantile)->()",
        default_transform=Quantiles(posterior),
        dims=dims,
    )
    pm.Potential("evidence", table_logp(selection, posterior) - table_logp(selection, prior))


def _add_coefficients(spec: Specification, regressions: Regressions) -> Any:
    """Add the coefficients in the user's units, and return them as `Likelihood` reads them."""
    parameters, prior, standardised = spec.parameters, spec.parameters.prior, []
    information, gradient = regressions.diagonal_information
    if parameters.smooths:
        scales = pm.HalfNormal("smooth_scale", prior.smooth_scale, dims="smooth")
    for name, v in parameters.variables.items():
        sd, group = prior.sd[v.index], prior.groups[v.index]
        if (group >= 0).any():
            sd = pt.where(group < 0, sd, scales[group])
        approximate = information[v.index] / v.factor**2, gradient[v.index] / v.factor
        coef = (pm.LogNormal if v.log else pm.Normal)(
            name,
            v.shift + v.factor * prior.mean[v.index],
            v.factor * sd,
            dims=v.dims or None,
            default_transform=Standardised(*approximate, v.log),
        )
        standardised.append((((pt.log(coef) if v.log else coef) - v.shift) / v.factor).ravel())
    order = np.concatenate([np.ravel(v.index) for v in parameters.variables.values()])
    return pt.concatenate(standardised)[np.argsort(order)]


def _draw_approval(logit: Any, _: Any, judged: Any, __: Any, decided: Any, size: Any) -> Any:
    """A rule would decide its rows the same way again."""
    chance = judged * pt.sigmoid(logit) + (1 - judged) * decided
    return pm.Bernoulli.dist(chance, size=size).astype("float64")
