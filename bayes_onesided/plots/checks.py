"""Plots of the evidence behind the checks. `PLOTS` finds each by its check's name."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bayes_onesided.plots.forest import forest
from bayes_onesided.plots.style import BLUE, GREY, ORANGE, VERMILION, axes, text

# Only the largest imbalances are drawn, so that their labels stay legible.
_MAX_TERMS = 12


def _prior(evidence: xr.Dataset, ax: Axes | None) -> Axes:
    """Draw the posterior of γ as a histogram, with its prior density."""
    ax = axes(ax, height=3.4)
    ax.hist(evidence["draws"], bins=30, density=True, color=BLUE, label="posterior")
    ax.plot(evidence["selection"], evidence["density"], color=ORANGE, linewidth=2, label="prior")
    ax.set(xlabel=text(evidence.attrs["label"], 60), ylabel="Density")
    return _legend(ax)


def _imbalances(evidence: xr.Dataset, ax: Axes | None) -> Axes:
    """Draw the terms in which weighted approvals and rejections differ most, in standard errors."""
    imbalance, limit = evidence["score"], evidence.attrs["limit"]
    shown = imbalance[np.argsort(-np.abs(imbalance.to_numpy()), kind="stable")[:_MAX_TERMS]]
    labels = [text(name) for name in shown["term"].to_numpy()]
    lines = max(name.count("\n") + 1 for name in labels)
    ax = axes(ax, height=1.6 + len(labels) * (0.12 + 0.17 * lines))
    ax.axvspan(-limit, limit, color=GREY, alpha=0.15, linewidth=0, label="within chance")
    ax.barh(range(len(shown)), shown, 0.6, color=np.where(abs(shown) > limit, VERMILION, BLUE))
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.set_xlabel("Weighted approvals less rejections (standard errors)")
    ax.set_ylabel("Term" if len(shown) == len(imbalance) else f"Largest of {len(imbalance)} terms")
    return _legend(ax)


def _imbalance_by_selection(evidence: xr.Dataset, ax: Axes | None) -> Axes:
    """Draw the shadow's imbalance against γ. A root is where it crosses zero."""
    ax, limit = axes(ax, height=3.6), evidence.attrs["limit"]
    ax.axhspan(-limit, limit, color=GREY, alpha=0.15, linewidth=0, label="near zero")
    ax.axhline(0, color=GREY, linewidth=0.8)
    low, high = np.quantile(evidence["draws"], [0.05, 0.95])
    ax.axvspan(low, high, color=ORANGE, alpha=0.3, linewidth=0, label="posterior's 90% interval")
    ax.plot(evidence["selection"], evidence["score"], "o-", color=BLUE, markersize=3)
    ax.set(
        xlabel=text(evidence.attrs["label"], 60), ylabel="The shadow's imbalance (standard errors)"
    )
    return _legend(ax)


def _implied_means(evidence: xr.Dataset, ax: Axes | None) -> Axes:
    """Draw the mean outcomes that the fit implies, beside those if missing at random."""
    label = f"Mean of {evidence.attrs['outcome']}"
    ax = forest(evidence["mean"], row="applicants", xlabel=label, prob=0.9, ax=ax)
    at_random = evidence["at_random"]
    ax.plot(at_random, range(len(at_random)), "x", color=VERMILION, label="if missing at random")
    return _legend(ax)


def _overlap(evidence: xr.Dataset, ax: Axes | None) -> Axes:
    """Draw histograms of the past chance of approval, for the approved and the rejected."""
    ax, edges = axes(ax, height=3.4), np.append(evidence["chance"], 1)
    ax.stairs(evidence["approved"], edges, fill=True, color=BLUE, alpha=0.6, label="approved")
    ax.stairs(evidence["rejected"], edges, color=VERMILION, linewidth=1.8, label="rejected")
    limit = evidence.attrs["limit"]
    ax.axvline(limit, color=GREY, linestyle=":", label=f"{limit:.0%} chance")
    ax.set(xlabel="Past chance of approval", ylabel="Applicants")
    return _legend(ax)


def _ranks(evidence: xr.Dataset, ax: Axes | None) -> Axes:
    """Draw the histogram of outcomes' ranks, which is flat if the family is right."""
    ax, count = axes(ax, height=3.4), evidence["count"]
    expected = float(count.mean())
    margin = 2.58 * np.sqrt(expected * (1 - 1 / len(count)))
    ax.stairs(count, np.append(evidence["rank"], 1), fill=True, color=BLUE, label="observed")
    ends = max(0, expected - margin), expected + margin
    ax.axhspan(
        *ends, color=ORANGE, alpha=0.4, linewidth=0, label="99% range if the family is right"
    )
    ax.set(xlabel="Rank of the outcome among simulated ones", ylabel="Approved applicants")
    return _legend(ax)


def _legend(ax: Axes) -> Axes:
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)
    return ax


PLOTS: dict[str, Callable[[xr.Dataset, Axes | None], Axes]] = {
    "prior": _prior,
    "shadow assumption": _imbalances,
    "one root": _imbalance_by_selection,
    "plausibility": _implied_means,
    "overlap": _overlap,
    "outcome fit": _ranks,
}
