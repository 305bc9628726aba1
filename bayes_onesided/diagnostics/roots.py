"""Does one γ balance the shadow? If two do, the data cannot tell which is true."""

import numpy as np
import xarray as xr

from bayes_onesided._util.checks import Check, percent
from bayes_onesided._util.display import format_figure
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evaluation.totals import point_values
from bayes_onesided.evidence.scan import Evidence
from bayes_onesided.evidence.shadow import Shadow
from bayes_onesided.questions.question import Question
from bayes_onesided.specification.description import selection_label

_MAX_POLICIES = 4
_PRIOR_REACH_Z = 2.5  # Roots are sought over this many prior SDs each way, at least.
# These are sizes of |t|, in standard errors: nearly zero, within noise, and clearly beyond noise.
_FADED_T, _NEAR_BALANCE_T, _CLEAR_IMBALANCE_T = 0.25, 2.0, 3.0
_MIN_ROOT_MASS = 0.02  # A root with less posterior mass around it hardly moves an interval.
_MEASURE = "values of γ that balance the shadow"
_SHOW_RANGE = "Show the range of answers with bo.sensitivity.selection."
_SIMPLIFY = (
    "This happens when the shadow moves the outcome's spread as well as its mean. If you can, "
    "model a simpler outcome, such as repaid or not, and put the amounts in the payoff."
)


def one_root(influence: InfluenceFunctions, evidence: Evidence, question: Question | None) -> Check:
    """Count the roots in γ of the shadow's statistic t.

    If there are several, the advice gives the policies' values, or the mean outcome, at each.
    """
    spec, shadow = influence.spec, evidence.find(Shadow)
    if evidence.prior.fixed or shadow is None or not spec.table.roles.shadow:
        return Check(_MEASURE, np.nan, "untestable", "No shadow is used to learn γ.")
    ends = np.r_[
        evidence.prior.value([-_PRIOR_REACH_Z, _PRIOR_REACH_Z]),
        evidence.density.quantile([0.001, 0.999]),
    ]
    grid = np.linspace(max(ends.min(), evidence.grid[0]), min(ends.max(), evidence.grid[-1]), 241)
    t = evidence.statistic(shadow, grid)[0]
    plot_data = xr.Dataset(
        {
            "score": ("selection", t[::6]),
            "draws": ("sample", influence.posterior.draws.selection[:, evidence.group]),
        },
        {"selection": grid[::6]},
        {"limit": _NEAR_BALANCE_T, "label": selection_label(spec)},
    )
    abs_t = np.abs(t)
    if abs_t.max() * np.sqrt(shadow.tempering) < _CLEAR_IMBALANCE_T or not shadow.prior_sound:
        advice = (
            "The shadow is not asked for one value of γ."
            if not shadow.prior_sound
            else "The shadow is near balance over the prior's whole range: no γ is ruled out."
        )
        return Check(_MEASURE, np.nan, "untestable", advice, plot_data)

    remedy = _SHOW_RANGE if len(spec.table.levels) == 2 else f"{_SIMPLIFY} {_SHOW_RANGE}"
    before_root = np.flatnonzero(np.diff(t > 0))
    roots = grid[before_root] + np.diff(grid)[before_root] * abs_t[before_root] / (
        abs_t[before_root] + abs_t[before_root + 1]
    )
    if len(roots) > 1:
        mass = np.diff(evidence.density.cdf((roots[1:] + roots[:-1]) / 2), prepend=0, append=1)
        roots, mass = roots[mass > _MIN_ROOT_MASS], mass[mass > _MIN_ROOT_MASS]
    if len(roots) > 1:
        values = "; ".join(
            f"{_describe_values_at(influence, evidence, question, root)}, "
            f"with probability {percent(share)}"
            for root, share in zip(roots[:3], mass, strict=False)
        )
        advice = (
            "The equation for γ has a second root, so the data fit more than one answer: "
            f"{values}. The interval allows for each, but its middle may be neither. {remedy}"
        )
        return Check(_MEASURE, len(roots), "fail", advice, plot_data)
    if len(roots) == 1:
        advice = f"The shadow is in balance at one likely γ, near {roots[0]:.2g}."
        return Check(_MEASURE, 1, "ok", advice, plot_data)

    # Two roots may merge: t then nears zero and turns back.
    lower_side_maximum = np.minimum(
        np.maximum.accumulate(abs_t), np.maximum.accumulate(abs_t[::-1])[::-1]
    )
    dip = np.argmax(lower_side_maximum - abs_t)
    # It may also be turning back just where heavy weights drown it, and so only flatten out.
    # Weights alone take t all the way to zero, which is the fading that is reported below.
    flat = np.abs(np.gradient(t, grid)) < 0.1 * np.abs(np.gradient(t, grid)).max()
    stalls = (
        not spec.table.levels
        and _FADED_T < abs_t.min() < _NEAR_BALANCE_T
        and flat[np.argmin(abs_t)]
    )
    if stalls or (lower_side_maximum[dip] - abs_t[dip] > 0.5 and abs_t[dip] < _CLEAR_IMBALANCE_T):
        values = "; ".join(
            _describe_values_at(influence, evidence, question, x)
            for x in evidence.density.quantile([0.05, 0.95])
        )
        advice = (
            "The shadow nears balance without passing through it. That is a double root, or two "
            f"roots too close to tell apart. The data allow that {values}. {remedy}"
        )
        return Check(_MEASURE, 0, "fail", advice, plot_data)
    if abs_t.min() > _NEAR_BALANCE_T:
        advice = (
            f"The equation for γ has no root from {grid[0]:.2g} to {grid[-1]:.2g}: no such γ "
            "explains how the shadow goes with approval. The shadow may leak, or the prior be "
            "too narrow."
        )
        return Check(_MEASURE, 0, "fail", advice, plot_data)
    advice = (
        f"The shadow's imbalance only fades towards γ = {grid[np.argmin(abs_t)]:.2g}, so the data "
        "bound γ on one side and the prior on the other. Try a wider prior with "
        "bo.sensitivity.priors."
    )
    return Check(_MEASURE, 0, "warn", advice, plot_data)


def _describe_values_at(
    influence: InfluenceFunctions, evidence: Evidence, question: Question | None, selection: float
) -> str:
    """Say what the policies are worth, or what the mean outcome is, at one γ."""
    table = influence.spec.table
    quantities = question or Question.mean(table)
    selections = np.median(influence.posterior.draws.selection, axis=0)
    selections[evidence.group] = selection  # Any other group keeps its own γ.
    values = point_values(influence.point_estimate(selections), quantities)
    if question is None:
        return (
            f"at γ = {selection:.2g} the mean of {table.outcome_name} is {format_figure(values[1])}"
        )
    pairs = list(zip(question.names, values, strict=True))[1 : 1 + _MAX_POLICIES]
    value_phrases = " and ".join(
        f"{name!r} is worth {format_figure(value)}" for name, value in pairs
    )
    return f"at γ = {selection:.2g} {value_phrases}"
