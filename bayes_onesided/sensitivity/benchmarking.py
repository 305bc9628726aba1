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
from bayes_onesided._util.display import SAMPLE, intervals, public, tails
from bayes_onesided._util.parallel import progress, single_threaded
from bayes_onesided.data import columns
from bayes_onesided.errors import DataError
from bayes_onesided.evidence.balance import Approval, Balanced
from bayes_onesided.evidence.regressions import Regressions
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.inference.sampling import groundwork
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.sensitivity.answers import Fitted, Study
from bayes_onesided.sensitivity.assumptions import selection_curve
from bayes_onesided.sensitivity.results import Curve
from bayes_onesided.specification.beliefs import Belief
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.spec import with_covariates

_MOST_COVARIATES = 40
_REACHES = (0.25, 0.75, 1.5, 3.0)  # in default prior SDs


class Benchmarks(Curve):
    """The curve over γ, with the γ that hiding each covariate would create.

    Made by `bo.sensitivity.benchmarks`. Its plot marks the strongest benchmarks on the curve.

    Attributes
    ----------
    idata
        As for a `Curve`, with `benchmark` by `covariate` in `posterior`.
    """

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
        found = self._record.benchmarks
        assert found is not None
        table = intervals(found["benchmark"], prob)
        if "shadow" in found:
            table["shadow"] = found["shadow"].to_numpy()
        return table.sort_values("mean", key=np.abs, ascending=False)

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
        half = times * self.summary()["mean"].iloc[0] / 2
        belief = Belief.normal(half, abs(half) / ndtri(tails(prob)[1]))
        return replace(self._record.priors, selection=belief)

    def _display(self) -> tuple[str, pd.DataFrame]:
        return "γ for selection as strong as each covariate, with 90% intervals", self.summary()


@public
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
    study = Study.of(fit, policies, payoff, baseline, population, "debiased", "laplace")
    full, posterior = study.influence, study.posterior
    names, spec, form = _chosen(full, covariates), full.spec, full.evidence[0].form
    rows, target, before = (
        full.model.rows,
        _rejects(full.model, form, 0.0),
        _shadow_says(full.evidence),
    )
    draws, moves = [], []
    with progress(len(names), posterior.bar("Hiding covariates")) as bar, single_threaded():
        for hidden in names:
            others = [name for name in spec.table.roles.covariates if name not in hidden]
            fixed = replace(spec, priors=replace(spec.priors, selection=0))
            smaller, evidence = groundwork(with_covariates(fixed, others))
            rejects = partial(_rejects, smaller, form)
            selection, slope = _matching(rejects, float(target.sum()), spec.unit)
            parts = np.bincount(rows.unit, target - rejects(selection))
            draws.append(selection + full.bootstrap.shifts(parts) / slope)
            moves.append(_shadow_says(evidence) - before)
            bar.update()
    found = xr.Dataset(
        {"benchmark": ((*SAMPLE, "covariate"), posterior.by_chain(np.stack(draws, axis=1)))},
        {"covariate": [" + ".join(map(str, hidden)) for hidden in names]},
    )
    if np.isfinite(before):
        found["shadow"] = ("covariate", moves)
    curve = selection_curve(study, spanning=found["benchmark"].mean(SAMPLE).to_numpy().tolist())
    curve.idata["posterior"]["benchmark"] = found["benchmark"]
    return study.presented(Benchmarks, replace(curve, benchmarks=found, priors=full.spec.priors))


def _chosen(influence: InfluenceFunctions, given: Any) -> list[tuple[Hashable, ...]]:
    roles = influence.spec.table.roles
    known = tuple(name for name in roles.covariates if name != roles.selection_by)
    entries = known if given is None else given if isinstance(given, list) else columns.names(given)
    names = list(dict.fromkeys(tuple(e) if isinstance(e, list) else (e,) for e in entries))
    if not influence.model.rows.turned_down.any():
        raise DataError("Nobody was rejected by judgement, so γ has nothing to be set against.")
    if unknown := [name for hidden in names for name in hidden if name not in known]:
        raise DataError(
            f"Column {unknown[0]!r} is not a covariate, so it cannot be hidden. Use any of "
            f"{columns.listing(list(known))}."
        )
    if not 0 < len(names) <= _MOST_COVARIATES:
        raise DataError(
            f"Benchmarks take from 1 to {_MOST_COVARIATES} covariates, each with a refit, and "
            f"there "
            f"are {len(names):,}. Name the most important with covariates=."
        )
    return names


@np.errstate(all="ignore")
def _rejects(model: Regressions, form: Approval, selection: float) -> Floats:
    """Return each row's part of the judged rejects' mean outcome, as if there were no test cell."""
    at, rows = Balanced(model, form, selection), model.rows
    parts = model.outcome_terms[1:] @ np.array(at.pseudo_values.added)
    return rows.weight * rows.judged * parts / (rows.weight @ rows.turned_down)


def _matching(
    rejects: Callable[[float], Floats], target: float, unit: float
) -> tuple[float, float]:
    """Return the γ at which the rejects' mean is the target, and the mean's slope there."""
    known: dict[float, float] = {}

    def excess(selection: float) -> float:
        if selection not in known:
            known[selection] = float(rejects(selection).sum()) - target
        return known[selection]

    side, step = 1 if excess(0.0) > 0 else -1, 0.05 * unit
    for far in (side * reach * unit for reach in _REACHES):
        if side * excess(far) < 0:
            far = brentq(excess, 0.0, far, xtol=step / 20)
            break
    return far, min((excess(far + step) - excess(far)) / step, -1e-12)


def _shadow_says(evidence: Sequence[Evidence]) -> float:
    """Return the γ that the shadow alone points to if it is trusted, under the default prior."""
    found = []
    for own in evidence:
        if (shadow := own.find(Shadow)) and len(own.model.rows.shadow):
            trusted = replace(shadow, sound=1.0)
            alone = replace(own, prior=Belief.normal(0, own.unit), sources=(trusted,), nodes=())
            found.append(alone.covering().density.median)
    return float(np.mean(found)) if found else np.nan
