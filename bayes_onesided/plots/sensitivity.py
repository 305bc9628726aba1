"""Answers along a grid of an assumption."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from bayes_onesided._util.display import SAMPLE, tails
from bayes_onesided.plots.style import GREY, axes, line_style, text

_MOST_MARKS = 4
_STRIP = 0.16  # the share of the axes' height that the histogram takes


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
    """Draw a line and a band for each label, `marks` as tipping points, and `fitted` beneath."""
    ax, x = axes(ax, height=4.6), draws[along].to_numpy()
    hue = next((dim for dim in draws.dims if dim not in (*SAMPLE, along)), None)
    series = [draws] if hue is None else [draws.isel({hue: i}) for i in range(draws.sizes[hue])]
    shown: list[tuple[Artist, str]] = []
    if reference is not None:
        ax.axhline(reference, color=GREY, linewidth=0.8)
    for i, part in enumerate(series):
        style = line_style(i)
        ends = part.quantile(tails(prob), dim=SAMPLE).to_numpy()
        ax.fill_between(x, *ends, color=style["color"], alpha=0.15, linewidth=0)
        (line,) = ax.plot(x, part.mean(SAMPLE), marker="o", markersize=3, **style)
        if hue is not None:
            shown.append((line, text(part[hue].item())))
    rules = [ax.axvline(at, color="black", linewidth=0.9, linestyle=":") for at in marks]
    shown += [(rule, "best policy changes") for rule in rules[:1]]
    if fitted is not None and np.ptp(values := fitted.to_numpy()) > 0:
        low, high = ax.get_ylim()
        ax.set_ylim(low - (high - low) * _STRIP / (1 - _STRIP), high)
        counts, edges = np.histogram(values, 30, np.quantile(values, [0.001, 0.999]).tolist())
        heights, strip = _STRIP * counts / counts.max(), ax.get_xaxis_transform()
        bars = ax.stairs(heights, edges, fill=True, color=GREY, alpha=0.5, transform=strip)
        shown.append((bars, "posterior of γ"))
    if benchmarks is not None:
        strongest = benchmarks.sort_values(key=np.abs, ascending=False).head(_MOST_MARKS)
        for i, (name, at) in enumerate(strongest.items()):
            top = ax.get_xaxis_transform()
            (mark,) = ax.plot(at, 0.97, "vDsP"[i], color="black", markersize=6, transform=top)
            ax.axvline(at, color=GREY, linewidth=0.6, zorder=0)
            shown.append((mark, text(f"as strong as {name}", 40)))
    ax.set(xlabel=text(xlabel, 60), ylabel=f"{text(ylabel, 40)}\n(mean and {prob:.0%} interval)")
    if shown:
        handles, labels = zip(*shown, strict=True)
        ax.legend(handles, labels, frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax
