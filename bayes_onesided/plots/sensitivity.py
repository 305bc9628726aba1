"""Answers along a grid of an assumption."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from bayes_onesided._util.display import SAMPLE_DIMS, tail_quantiles
from bayes_onesided.plots.style import GREY, axes, line_style, text

# There is a distinct marker for each of this many benchmarks.
_MAX_BENCHMARKS = 4
_HISTOGRAM_HEIGHT = 0.16  # the share of the axes' height that the histogram takes


def curves(
    draws: xr.DataArray,
    *,
    along: str,
    xlabel: str,
    ylabel: str,
    prob: float,
    marks: Sequence[float],
    fitted: xr.DataArray | None,
    benchmarks: pd.Series | None,
    reference: float | None,
    ax: Axes | None,
) -> Axes:
    """Draw each label's mean and interval against the assumption that `along` names.

    `marks` are the tipping points. `fitted` holds posterior draws of γ, which are shown as a
    histogram beneath the curves. The largest `benchmarks` are marked along the top.
    """
    ax, x = axes(ax, height=4.6), draws[along].to_numpy()
    hue = next((dim for dim in draws.dims if dim not in (*SAMPLE_DIMS, along)), None)
    series = [draws] if hue is None else [draws.isel({hue: i}) for i in range(draws.sizes[hue])]
    legend_entries: list[tuple[Artist, str]] = []
    if reference is not None:
        ax.axhline(reference, color=GREY, linewidth=0.8)
    for i, series_draws in enumerate(series):
        style = line_style(i)
        ends = series_draws.quantile(tail_quantiles(prob), dim=SAMPLE_DIMS).to_numpy()
        ax.fill_between(x, *ends, color=style["color"], alpha=0.15, linewidth=0)
        (line,) = ax.plot(x, series_draws.mean(SAMPLE_DIMS), marker="o", markersize=3, **style)
        if hue is not None:
            legend_entries.append((line, text(series_draws[hue].item())))
    tipping_lines = [
        ax.axvline(position, color="black", linewidth=0.9, linestyle=":") for position in marks
    ]
    legend_entries += [(tipping_line, "best policy changes") for tipping_line in tipping_lines[:1]]
    if fitted is not None and np.ptp(values := fitted.to_numpy()) > 0:
        low, high = ax.get_ylim()
        ax.set_ylim(low - (high - low) * _HISTOGRAM_HEIGHT / (1 - _HISTOGRAM_HEIGHT), high)
        counts, edges = np.histogram(values, 30, np.quantile(values, [0.001, 0.999]).tolist())
        heights, strip = _HISTOGRAM_HEIGHT * counts / counts.max(), ax.get_xaxis_transform()
        bars = ax.stairs(heights, edges, fill=True, color=GREY, alpha=0.5, transform=strip)
        legend_entries.append((bars, "posterior of γ"))
    if benchmarks is not None:
        strongest = benchmarks.sort_values(key=np.abs, ascending=False).head(_MAX_BENCHMARKS)
        for i, (name, position) in enumerate(strongest.items()):
            top = ax.get_xaxis_transform()
            (mark,) = ax.plot(position, 0.97, "vDsP"[i], color="black", markersize=6, transform=top)
            ax.axvline(position, color=GREY, linewidth=0.6, zorder=0)
            legend_entries.append((mark, text(f"as strong as {name}", 40)))
    ax.set(xlabel=text(xlabel, 60), ylabel=f"{text(ylabel, 40)}\n(mean and {prob:.0%} interval)")
    if legend_entries:
        handles, labels = zip(*legend_entries, strict=True)
        ax.legend(handles, labels, frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax
