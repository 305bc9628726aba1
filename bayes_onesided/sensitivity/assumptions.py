"""The answer under other assumptions: a fixed γ, a leaking shadow, or other covariates."""

from collections.abc import Hashable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayes_onesided._util.display import SAMPLE_DIMS, reworded
from bayes_onesided._util.parallel import using_executor
from bayes_onesided.data import columns
from bayes_onesided.diagnostics.leaks import explaining_leaks
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.sensitivity.answers import (
    AS_FITTED,
    Findings,
    Fitted,
    Setting,
    Study,
    Variant,
    as_fitted,
    by_name,
    refitted,
    under_priors,
)
from bayes_onesided.sensitivity.contrast import ContrastGrid, contrast_grid
from bayes_onesided.sensitivity.grids import read_grid, round_grid
from bayes_onesided.sensitivity.results import Comparison, Curve
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.description import selection_label
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.spec import read_table_and_family, with_covariates

_LEAK_REACH = (0.2, 1.0)  # A default grid of δ aims at a half-width in this range.


@reworded
def selection(
    fit: Fitted,
    *,
    grid: Any = None,
    policies: Any = None,
    payoff: Any = None,
    baseline: Any = None,
    population: Any = None,
    contrast: tuple[Any, Any] | None = None,
    estimator: str = "debiased",
    method: str | None = "laplace",
    executor: Executor | None = None,
) -> Curve | ContrastGrid:
    """Return the values with γ fixed at each point of a grid, and the tipping points.

    The answer does not rely on any evidence about γ.

    Parameters
    ----------
    fit
        From `OneSidedModel.fit`.
    grid
        The values of γ. The default spans 0, which is missing at random, the posterior, and the
        middle of the prior. With `contrast`, it may also map each of the two groups to its values.
    contrast
        Two groups of the model's `selection_by=`. The result is then the first one's mean outcome
        less the second's, for every pair of their γs. Without it, all groups share each γ.
    policies, payoff, baseline, population, estimator, method, executor
        See `bo.sensitivity`.

    Returns
    -------
    Curve or ContrastGrid
        With `summary()`, `plot()` and `tipping_points()`.

    Examples
    --------
    >>> curve = bo.sensitivity.selection(fit, grid=[0, 1, 2])
    >>> rejects = curve.summary().xs("rejected", level="applicants")["mean"]
    >>> rejects.is_monotonic_decreasing
    True
    """
    with using_executor(executor):
        study = Study.of(fit, policies, payoff, baseline, population, estimator, method)
        if contrast is None:
            return study.presented(Curve, selection_curve(study, grid))
        return ContrastGrid(contrast_grid(study, contrast, grid))


@reworded
def shadow_leak(
    fit: Fitted,
    *,
    grid: Sequence[float] | None = None,
    prior: Any = None,
    shadow: Hashable | None = None,
    policies: Any = None,
    payoff: Any = None,
    baseline: Any = None,
    population: Any = None,
    estimator: str = "debiased",
    method: str | None = "laplace",
    executor: Executor | None = None,
) -> Curve | Comparison:
    """Return the values if one SD of a shadow adds δ to the log odds of approval.

    Parameters
    ----------
    grid
        Values of δ, for a curve with its tipping points. The default runs either side of 0, past
        the leak that would explain all of γ.
    prior
        A distribution for δ, in place of a grid. The result then sets the values under it beside
        those as fitted.
    shadow
        The shadow that leaks. The default is the fit's `leaking_shadow`, or else the first.
    policies, payoff, baseline, population, estimator, method, executor
        See `bo.sensitivity`.

    Returns
    -------
    Curve or Comparison
        A curve over δ or, with `prior`, a comparison.

    Examples
    --------
    >>> world = bo.datasets.simulate("binary", 600, random_seed=0)
    >>> model = bo.OneSidedModel(world.data, **world.roles)
    >>> small = model.fit(method="laplace", draws=25, random_seed=0)
    >>> ax = bo.sensitivity.shadow_leak(small, grid=[0, 0.2]).plot()
    """
    with using_executor(executor):
        study = Study.of(fit, policies, payoff, baseline, population, estimator, method)
        if prior is None:
            return study.presented(Curve, leak_curve(study, grid, shadow))
        if grid is not None:
            raise ValueError("Give either grid= or prior=, not both.")
        name, belief = _leaking_shadow(study.posterior, shadow), Belief.of(prior)
        leak_priors = replace(study.posterior.spec.priors, leak=belief, leaking_shadow=name)
        settings: dict[str, Setting] = {
            AS_FITTED: as_fitted,
            repr(belief): partial(under_priors, leak_priors),
        }
        return study.presented(Comparison, study.run("leak", settings))


@reworded
def covariates(
    fit: Fitted,
    *,
    add: Sequence[Hashable] = (),
    leave_out: Sequence[Hashable] | None = None,
    policies: Any = None,
    payoff: Any = None,
    baseline: Any = None,
    population: Any = None,
    estimator: str = "debiased",
    method: str | None = "laplace",
    executor: Executor | None = None,
) -> Comparison:
    """Return the values with each covariate left out in turn, and each of `add` added in turn.

    If an added column moves the answer, the shadow was standing in for it. `leave_out` names the
    covariates to try without; the default is all.

    Parameters
    ----------
    fit
        From `OneSidedModel.fit`.
    add
        Further columns of the table to try, one at a time.
    leave_out
        The covariates to try without.
    policies, payoff, baseline, population, estimator, method, executor
        See `bo.sensitivity`.

    Returns
    -------
    Comparison
        With `summary()` and `plot()`.

    Examples
    --------
    >>> found = bo.sensitivity.covariates(fit, leave_out=["income"])
    >>> found.summary().index.unique("covariates").tolist()
    ['as fitted', 'without income']
    """
    with using_executor(executor):
        study = Study.of(fit, policies, payoff, baseline, population, estimator, method)
        spec = study.posterior.spec
        roles, frame = spec.table.roles, spec.table.frame
        settings: list[tuple[Hashable, Setting]] = [(AS_FITTED, as_fitted)]
        removable = [name for name in roles.covariates if name != roles.selection_by]
        for name in removable if leave_out is None else columns.as_names(leave_out):
            if name not in roles.covariates:
                raise DataError(
                    f"Column {name!r} is not a covariate, so it cannot be left out. "
                    f"Use any of {list(roles.covariates)!r}."
                )
            settings.append((f"without {name}", partial(_with_covariate_toggled, name)))
        for name in columns.as_names(add):
            read_table_and_family(
                frame,
                replace(roles, covariates=(*roles.covariates, name)),
                spec.family,
                spec.table.reader,
            )
            settings.append((f"with {name}", partial(_with_covariate_toggled, name)))
        return study.presented(Comparison, study.run("covariates", by_name(settings)))


def selection_curve(
    study: Study,
    grid: Sequence[float] | None = None,
    spanning: Sequence[float] = (),
    steps: int = 10,
) -> Findings:
    """Return the answers along a grid of fixed γ.

    The default grid has about so many `steps`, and also covers `spanning`.
    """
    spec = study.posterior.spec
    selection_draws = study.posterior.draws.selection * (study.estimator != "missing_at_random")
    fitted = xr.DataArray(study.posterior.by_chain(selection_draws.mean(axis=1)), dims=SAMPLE_DIMS)
    if grid is None:
        belief = spec.selection_prior
        if belief.fixed:
            belief = spec.with_priors(replace(spec.priors, selection=None)).selection_prior
        ends = [
            0.0,
            *spanning,
            *np.quantile(selection_draws, [0.005, 0.995]),
            *belief.value([-1.0, 1.0]),
        ]
        points = round_grid(min(ends), max(ends), steps)
    else:
        points = read_grid(grid)
    settings = {x: partial(under_priors, replace(spec.priors, selection=x)) for x in points}
    curve = study.run(
        "selection", settings, axis_label=selection_label(spec), fitted_selection=fitted
    )
    curve.idata["posterior"]["selection_fitted"] = fitted
    return curve


def leak_curve(
    study: Study,
    grid: Sequence[float] | None = None,
    shadow: Hashable | None = None,
    steps: int = 10,
) -> Findings:
    """Return the answers along a grid of fixed δ, which by default has about so many `steps`."""
    spec, name = study.posterior.spec, _leaking_shadow(study.posterior, shadow)
    if grid is None:
        leaks = explaining_leaks(study.examiner.influence)
        reach = float(np.clip(abs(leaks.get(name, 0)), *_LEAK_REACH))
        points = round_grid(-reach, reach, steps)
    else:
        points = read_grid(grid)
    leak_priors = replace(spec.priors, leaking_shadow=name)
    settings = {x: partial(_with_leak, replace(leak_priors, leak=x)) for x in points}
    curve = study.run("leak", settings, axis_label=f"δ: log odds of approval per SD of {name}")
    curve.idata["posterior"].attrs["shadow"] = str(name)
    return curve


def _with_leak(priors: Priors, study: Study) -> Variant:
    """Return the fit under a stated leak, which replaces the doubt about the shadow even at 0."""
    spec = study.posterior.spec.with_priors(priors)
    spec = replace(spec, identify="shadow") if spec.identify == "auto" else spec
    return Variant(InfluenceFunctions(study.posterior.with_spec(spec)), "reweighted")


def _leaking_shadow(posterior: Posterior, shadow: Hashable | None) -> Hashable:
    """Return the shadow that is to leak, having checked that it can."""
    spec = posterior.spec
    if not spec.table.roles.shadow:
        raise DataError("The model has no shadow that could leak. Use bo.sensitivity.selection.")
    choices = (shadow, spec.priors.leaking_shadow, spec.table.roles.shadow[0])
    name = next(choice for choice in choices if choice is not None)
    spec.with_priors(replace(spec.priors, leak=1.0, leaking_shadow=name))
    return name


def _with_covariate_toggled(name: Hashable, study: Study) -> Variant:
    """Refit without a covariate and all its terms, or with a new one and its default terms."""
    spec = study.posterior.spec
    present = spec.table.roles.covariates
    names = [other for other in present if other != name] + [name] * (name not in present)
    return refitted(with_covariates(spec, names), study)
