"""A figure against the cut-off, with its credible band and the baseline."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayes_onesided._util.display import SAMPLE_DIMS, tail_quantiles
from bayes_onesided.plots.style import BLUE, GREY, ORANGE, axes, text


def panels(count: int, ax: Any) -> list[Any]:
    """Return the user's axes, or new ones above each other."""
    if ax is None:
        ax = plt.subplots(count, sharex=True, figsize=(7, 2.4 * count), layout="constrained")[1]
    if np.size(ax) != count:
        raise ValueError(f"ax must be one Axes or {count}; got {np.size(ax)}.")
    return list(np.ravel(ax))


def curve(
    draws: xr.DataArray,
    *,
    past: xr.DataArray,
    doubtful: xr.DataArray,
    xlabel: str,
    ylabel: str,
    percent: bool,
    prob: float,
    legend: bool,
    ax: Axes | None,
) -> Axes:
    """Draw the mean and interval by `cutoff`, and hatch the cut-offs that are `doubtful`.

    `past` holds the baseline's draws, which are shown as a level line with its own band.
    """
    ax, x = axes(ax), draws["cutoff"].to_numpy()
    lower, upper = draws.quantile(tail_quantiles(prob), dim=SAMPLE_DIMS, skipna=False).to_numpy()
    mean = draws.mean(SAMPLE_DIMS, skipna=False)
    ax.plot(x, mean, color=BLUE, marker="." if len(x) <= 30 else "", label="Mean")
    ax.fill_between(x, lower, upper, color=BLUE, alpha=0.2, lw=0, label=f"{prob:.0%} interval")
    ax.axhline(float(past.mean()), color=ORANGE, linestyle="--", label=str(past.name).capitalize())
    ax.axhspan(*np.quantile(past, tail_quantiles(prob)), color=ORANGE, alpha=0.15, linewidth=0)
    if doubtful.any():
        ax.fill_between(
            x,
            0,
            1,
            where=doubtful.to_numpy().tolist(),
            transform=ax.get_xaxis_transform(),
            facecolor="none",
            edgecolor=GREY,
            alpha=0.4,
            linewidth=0,
            hatch="//",
            label="Poor overlap",
        )
    ax.set(xlabel=text(xlabel, 70), ylabel=text(ylabel, 22))
    if percent:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    if legend:
        ax.legend(frameon=False, ncols=4, loc="lower left", bbox_to_anchor=(0, 1))
    return ax
