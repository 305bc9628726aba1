"""Does one γ balance the shadow? If two do, the data cannot tell which is true."""

import numpy as np
import xarray as xr

from bayes_onesided._util.checks import Check, percent
from bayes_onesided._util.display import figure
from bayes_onesided.evaluation.question import Question, point_values
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.specification.description import selection_label

_MOST_POLICIES = 4
_REACH = 2.5  # in the prior's normal scores
_FADED, _NEAR, _CLEAR = 0.25, 2.0, 3.0  # in standard errors
_LEAST_MASS = 0.02
_MEASURE = "values of γ that balance the shadow"
_SHOW_RANGE = "Show the range of answers with bo.sensitivity.selection."
_SIMPLIFY = (
    "This happens when the shadow moves the outcome's spread as well as its mean. If you can, "
    "model a simpler outcome, such as repaid or not, and put the amounts in the payoff."
)


def one_root(influence: InfluenceFunctions, scan: Evidence, question: Question | None) -> Check:
    """Count the roots of the shadow's t. At several, value the question or the mean at each."""
    spec, shadow = influence.spec, scan.find(Shadow)
    if scan.prior.fixed or shadow is None or not spec.table.roles.shadow:
        return Check(_MEASURE, np.nan, "untestable", "No shadow is used to learn γ.")
    ends = np.r_[scan.prior.value([-_REACH, _REACH]), scan.density.quantile([0.001, 0.999])]
    grid = np.linspace(max(ends.min(), scan.grid[0]), min(ends.max(), scan.grid[-1]), 241)
    t = scan.statistic(shadow, grid)[0]
    evidence = xr.Dataset(
        {
            "score": ("selection", t[::6]),
            "draws": ("sample", influence.posterior.draws.selection[:, scan.group]),
        },
        {"selection": grid[::6]},
        {"limit": _NEAR, "label": selection_label(spec)},
    )
    size = np.abs(t)
    if size.max() * np.sqrt(shadow.trust) < _CLEAR or not shadow.sound:
        advice = (
            "The shadow is not asked for one value of γ."
            if not shadow.sound
            else "The shadow is near balance over the prior's whole range: no γ is ruled out."
        )
        return Check(_MEASURE, np.nan, "untestable", advice, evidence)

    remedy = _SHOW_RANGE if len(spec.table.levels) == 2 else f"{_SIMPLIFY} {_SHOW_RANGE}"
    left = np.flatnonzero(np.diff(t > 0))
    roots = grid[left] + np.diff(grid)[left] * size[left] / (size[left] + size[left + 1])
    if len(roots) > 1:
        mass = np.diff(scan.density.below((roots[1:] + roots[:-1]) / 2), prepend=0, append=1)
        roots, mass = roots[mass > _LEAST_MASS], mass[mass > _LEAST_MASS]
    if len(roots) > 1:
        values = "; ".join(
            f"{_valued(influence, scan, question, root)}, with probability {percent(share)}"
            for root, share in zip(roots[:3], mass, strict=False)
        )
        advice = (
            "The equation for γ has a second root, so the data fit more than one answer: "
            f"{values}. The interval allows for each, but its middle may be neither. {remedy}"
        )
        return Check(_MEASURE, len(roots), "fail", advice, evidence)
    if len(roots) == 1:
        advice = f"The shadow is in balance at one likely γ, near {roots[0]:.2g}."
        return Check(_MEASURE, 1, "ok", advice, evidence)

    # Two roots may merge: t then nears zero and turns back.
    rims = np.minimum(np.maximum.accumulate(size), np.maximum.accumulate(size[::-1])[::-1])
    dip = np.argmax(rims - size)
    # It may also be turning back just where heavy weights drown it, and so only flatten out.
    # Weights alone take t all the way to zero, which is the fading that is reported below.
    flat = np.abs(np.gradient(t, grid)) < 0.1 * np.abs(np.gradient(t, grid)).max()
    stalls = not spec.table.levels and _FADED < size.min() < _NEAR and flat[np.argmin(size)]
    if stalls or (rims[dip] - size[dip] > 0.5 and size[dip] < _CLEAR):
        values = "; ".join(
            _valued(influence, scan, question, x) for x in scan.density.quantile([0.05, 0.95])
        )
        advice = (
            "The shadow nears balance without passing through it. That is a double root, or two "
            f"roots too close to tell apart. The data allow that {values}. {remedy}"
        )
        return Check(_MEASURE, 0, "fail", advice, evidence)
    if size.min() > _NEAR:
        advice = (
            f"The equation for γ has no root from {grid[0]:.2g} to {grid[-1]:.2g}: no such γ "
            "explains how the shadow goes with approval. The shadow may leak, or the prior be "
            "too narrow."
        )
        return Check(_MEASURE, 0, "fail", advice, evidence)
    advice = (
        f"The shadow's imbalance only fades towards γ = {grid[np.argmin(size)]:.2g}, so the data "
        "bound γ on one side and the prior on the other. Try a wider prior with "
        "bo.sensitivity.priors."
    )
    return Check(_MEASURE, 0, "warn", advice, evidence)


def _valued(
    influence: InfluenceFunctions, scan: Evidence, question: Question | None, selection: float
) -> str:
    table = influence.spec.table
    asked = question or Question.mean(table)
    at = np.median(influence.posterior.draws.selection, axis=0)
    at[scan.group] = selection  # Any other group keeps its own γ.
    values = point_values(influence.point(at), asked)
    if question is None:
        return f"at γ = {selection:.2g} the mean of {table.outcome_name} is {figure(values[1])}"
    pairs = list(zip(question.names, values, strict=True))[1 : 1 + _MOST_POLICIES]
    worth = " and ".join(f"{name!r} is worth {figure(value)}" for name, value in pairs)
    return f"at γ = {selection:.2g} {worth}"
