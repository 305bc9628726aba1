"""How strong selection would be if those who decided had known one covariate that we did not."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import brentq
from scipy.special import ndtri

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.display import SAMPLE_DIMS, intervals, reworded, tail_quantiles
from bayes_onesided._util.parallel import progress_bar, single_threaded, using_executor
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evidence.balance import ApprovalForm, Balanced
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.inference.sampling import regress_and_scan
from bayes_onesided.nuisance.regressions import Regressions
from bayes_onesided.sensitivity.answers import Fitted, Study
from bayes_onesided.sensitivity.assumptions import selection_curve
from bayes_onesided.sensitivity.results import Curve
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.spec import with_covariates

_MAX_COVARIATES = 40  # Each one costs a refit.
_BRACKET_ENDS = (0.25, 0.75, 1.5, 3.0)  # These are tried in turn, in default prior SDs.


class Benchmarks(Curve):
    """The curve over γ, with the γ that hiding each covariate would create.

    Made by `bo.sensitivity.benchmarks`. Its plot marks the strongest benchmarks on the curve.

    Attributes
    ----------
    idata
        As for a `Curve`, with `benchmark` by `covariate` in `posterior`.
    """

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each covariate, the strongest first.

        Parameters
        ----------
        prob
            The mass of the intervals.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower` and `upper` describe the γ that hiding the covariate would
            create. With a shadow, `shadow` is how far the shadow's own answer would move. A sound
            shadow moves by about `mean`; a much larger move shows how it would mislead.
        """
        benchmark_draws = self._record.benchmarks
        assert benchmark_draws is not None
        table = intervals(benchmark_draws["benchmark"], prob)
        if "shadow" in benchmark_draws:
            table["shadow"] = benchmark_draws["shadow"].to_numpy()
        return table.sort_values("mean", key=np.abs, ascending=False)

    @reworded
    def priors(self, *, times: float = 1.0, prob: float = 0.9) -> Priors:
        """Return the fit's priors, with γ believed to lie between 0 and the strongest benchmark.

        Parameters
        ----------
        times
            How many times as strong as the strongest covariate the unrecorded knowledge could be.
        prob
            The probability that γ lies in that range. The prior is normal.

        Returns
        -------
        Priors
            To pass to `OneSidedModel` or `bo.sensitivity.priors`.
        """
        if not 0 < times < np.inf:
            raise ValueError(f"times must be a number above 0; got {times!r}.")
        assert self._record.priors is not None
        midpoint = times * self.summary()["mean"].iloc[0] / 2
        belief = Belief.normal(midpoint, abs(midpoint) / ndtri(tail_quantiles(prob)[1]))
        return replace(self._record.priors, selection=belief)

    def _display(self) -> tuple[str, pd.DataFrame]:
        return "γ for selection as strong as each covariate, with 90% intervals", self.summary()


@reworded
def benchmarks(
    fit: Fitted,
    *,
    covariates: Sequence[Any] | None = None,
    policies: Any = None,
    payoff: Any = None,
    baseline: Any = None,
    population: Any = None,
    executor: Executor | None = None,
) -> Benchmarks:
    """Return, for each covariate, the γ that selection as strong as that column amounts to.

    The covariate is hidden and the model fitted again. Its benchmark is the γ at which this smaller
    model expects of the judged rejects what the full model expects if they are missing at random.
    A column that others can stand in for, such as one part of a score, has a small benchmark, so
    hide such columns together.

    Parameters
    ----------
    fit
        From `OneSidedModel.fit`.
    covariates
        The covariates to hide in turn, at most 40. The default is all of them. An entry that is
        itself a list is hidden together.
    policies, payoff, baseline, population
        What the curve over γ values, as for `Fit.evaluate`. The default is the mean outcome.
    executor
        Runs the blocks of work.

    Returns
    -------
    Benchmarks
        With `summary()`, `plot()`, `tipping_points()` and `priors()`.

    Examples
    --------
    >>> found = bo.sensitivity.benchmarks(fit, covariates=["income"])
    >>> found.summary().index.tolist()
    ['income']
    >>> cautious = found.priors(times=2)
    """
    with using_executor(executor):
        study = Study.of(fit, policies, payoff, baseline, population, "debiased", "laplace")
        full, posterior = study.influence, study.posterior
        hidden_sets, spec, form = (
            _read_hidden_sets(full, covariates),
            full.spec,
            full.evidence[0].form,
        )
        rows, target, full_shadow_selection = (
            full.model.rows,
            _rejected_mean_terms(full.model, form, 0.0),
            _shadow_selection(full.evidence),
        )
        draws, shadow_shifts = [], []
        with (
            progress_bar(len(hidden_sets), posterior.progress_label("Hiding covariates")) as bar,
            single_threaded(),
        ):
            for hidden in hidden_sets:
                remaining = [name for name in spec.table.roles.covariates if name not in hidden]
                at_random_spec = replace(spec, priors=replace(spec.priors, selection=0))
                reduced_model, evidence = regress_and_scan(
                    with_covariates(at_random_spec, remaining)
                )
                rejected_terms = partial(_rejected_mean_terms, reduced_model, form)
                selection, slope = _matching_selection(
                    rejected_terms, float(target.sum()), spec.default_selection_sd
                )
                unit_sums = np.bincount(rows.resampling_unit, target - rejected_terms(selection))
                draws.append(selection + full.bootstrap.perturbation(unit_sums) / slope)
                shadow_shifts.append(_shadow_selection(evidence) - full_shadow_selection)
                bar.update()
        benchmark_draws = xr.Dataset(
            {
                "benchmark": (
                    (*SAMPLE_DIMS, "covariate"),
                    posterior.by_chain(np.stack(draws, axis=1)),
                )
            },
            {"covariate": [" + ".join(map(str, hidden)) for hidden in hidden_sets]},
        )
        if np.isfinite(full_shadow_selection):
            benchmark_draws["shadow"] = ("covariate", shadow_shifts)
        curve = selection_curve(
            study, spanning=benchmark_draws["benchmark"].mean(SAMPLE_DIMS).to_numpy().tolist()
        )
        curve.idata["posterior"]["benchmark"] = benchmark_draws["benchmark"]
        return study.presented(
            Benchmarks, replace(curve, benchmarks=benchmark_draws, priors=full.spec.priors)
        )


def _read_hidden_sets(influence: InfluenceFunctions, requested: Any) -> list[tuple[Hashable, ...]]:
    """Return the sets of covariates to hide in turn, checked."""
    roles = influence.spec.table.roles
    hideable = tuple(name for name in roles.covariates if name != roles.selection_by)
    entries = (
        hideable
        if requested is None
        else requested
        if isinstance(requested, list)
        else columns.as_names(requested)
    )
    hidden_sets = list(dict.fromkeys(tuple(e) if isinstance(e, list) else (e,) for e in entries))
    if not influence.model.rows.judged_reject.any():
        raise DataError("Nobody was rejected by judgement, so γ has nothing to be set against.")
    if unknown := [name for hidden in hidden_sets for name in hidden if name not in hideable]:
        raise DataError(
            f"Column {unknown[0]!r} is not a covariate, so it cannot be hidden. Use any of "
            f"{columns.listing(list(hideable))}."
        )
    if not 0 < len(hidden_sets) <= _MAX_COVARIATES:
        raise DataError(
            f"Benchmarks take from 1 to {_MAX_COVARIATES} covariates, each with a refit, and "
            f"there are {len(hidden_sets):,}. Name the most important with covariates=."
        )
    return hidden_sets


@np.errstate(all="ignore")
def _rejected_mean_terms(model: Regressions, form: ApprovalForm, selection: float) -> Floats:
    """Return each row's term of the judged rejects' mean outcome at a γ, as if there were no cell.

    The term is w·judged·ψ_rejected / Σ w·(judged and rejected), where w is the sampling weight.
    """
    balanced, rows = Balanced(model, form, selection), model.rows
    rejected_part = model.outcome_terms[1:] @ np.array(
        balanced.expectation(balanced.pseudo_outcomes_at).rejected
    )
    return rows.weight * rows.judged * rejected_part / (rows.weight @ rows.judged_reject)


def _matching_selection(
    rejected_terms: Callable[[float], Floats], target: float, unit: float
) -> tuple[float, float]:
    """Return the γ at which the rejects' mean is the target, and the mean's derivative there.

    The root is bracketed outwards from 0 and found by Brent's method. If no bracket holds it, the
    end of the widest is returned.
    """
    cache: dict[float, float] = {}

    def excess(selection: float) -> float:
        if selection not in cache:
            cache[selection] = float(rejected_terms(selection).sum()) - target
        return cache[selection]

    side, step = 1 if excess(0.0) > 0 else -1, 0.05 * unit
    for root in (side * reach * unit for reach in _BRACKET_ENDS):
        if side * excess(root) < 0:
            root = brentq(excess, 0.0, root, xtol=step / 20)
            break
    return root, min((excess(root + step) - excess(root)) / step, -1e-12)


def _shadow_selection(evidence: Sequence[Evidence]) -> float:
    """Return γ's posterior median from a trusted shadow alone, under the default prior.

    Several groups are averaged. Without a shadow the result is NaN.
    """
    medians = []
    for group_evidence in evidence:
        if (shadow := group_evidence.find(Shadow)) and len(group_evidence.model.rows.shadow):
            trusted = replace(shadow, prior_sound=1.0)
            shadow_only = replace(
                group_evidence,
                prior=Belief.normal(0, group_evidence.default_sd),
                sources=(trusted,),
                nodes=(),
            )
            medians.append(shadow_only.refined().density.median)
    return float(np.mean(medians)) if medians else np.nan
