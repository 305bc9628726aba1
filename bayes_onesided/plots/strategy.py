"""A figure against the cut-off, with its band and the baseline, or over pairs of cut-offs."""

from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from bayes_onesided._util.arrays import Bools, evenly_spaced
from bayes_onesided._util.display import SAMPLE_DIMS, tail_quantiles
from bayes_onesided.plots.style import BLUE, GREY, ORANGE, VERMILION, axes, text

_TICKS, _BARRED = 7, "#E4E4E4"
_STAR: dict[str, Any] = {
    "marker": "*",
    "markersize": 15,
    "color": ORANGE,
    "mec": "black",
    "linestyle": "",
}


class Marks(NamedTuple):
    """The position of the `chosen` candidate, and a mask of those that break a limit."""

    chosen: int
    barred: Bools


def panels(count: int, ax: Any, *, maps: bool = False) -> list[Any]:
    """Return the user's axes, or new ones: above each other, or in two columns for maps."""
    if ax is None and maps:
        ax = plt.subplots(count // 2, 2, figsize=(10, 2 * count), layout="constrained")[1]
    elif ax is None:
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
    label: str,
    percent: bool,
    prob: float,
    legend: bool,
    marks: Marks | None,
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
    if marks:
        if marks.barred.any():
            # Each candidate's shade reaches halfway to its neighbours.
            edges = np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]].repeat(2)[1:-1]
            shade: Any = {"color": GREY, "alpha": 0.15, "linewidth": 0, "label": "Breaks a limit"}
            where = marks.barred.repeat(2).tolist()
            ax.fill_between(edges, 0, 1, where, transform=ax.get_xaxis_transform(), **shade)
        ax.plot(x[marks.chosen], mean[marks.chosen], label="Chosen", **_STAR)
    ax.set(xlabel=text(xlabel, 70), ylabel=text(label, 22))
    if percent:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    if legend:
        ax.legend(frameon=False, ncols=4, loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def pair_map(
    mean: xr.DataArray,
    *,
    doubtful: xr.DataArray,
    xlabel: str,
    ylabel: str,
    label: str,
    percent: bool,
    legend: bool,
    marks: Marks | None,
    ax: Axes | None,
) -> Axes:
    """Colour each pair of a `cutoff` and a `refer_cutoff` by its mean, and dot the `doubtful`.

    The cut-offs are evenly spaced, whatever their values. Pairs that break a limit are grey.
    """
    ax, points = axes(ax, width=6.5, height=5), np.unique(mean["cutoff"])
    x, y = (np.searchsorted(points, mean[name]) for name in ("cutoff", "refer_cutoff"))
    barred = marks.barred if marks else np.zeros(len(x), dtype=bool)
    means, greyed = np.full((2, len(points), len(points)), np.nan)
    means[y, x], greyed[y[barred], x[barred]] = mean, 0
    cells: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "none"}
    ax.imshow(greyed, cmap=ListedColormap([_BARRED]), **cells)
    image = ax.imshow(np.where(np.isnan(greyed), means, np.nan), cmap="viridis", **cells)
    ax.figure.colorbar(image, ax=ax, label=label, format=PercentFormatter(1) if percent else None)
    handles: list[Any] = []
    if mean.name == "gain" and mean.min() < 0 < mean.max() and len(points) > 2:
        ax.contour(np.ma.masked_invalid(means), [0], colors=VERMILION, linewidths=1.2)
        handles += ax.plot([], [], color=VERMILION, linewidth=1.2, label="No gain")
    if (flagged := doubtful.to_numpy()).any():
        handles += ax.plot(x[flagged], y[flagged], ".", ms=2, color=GREY, label="Poor overlap")
    if marks:
        handles += [Patch(color=_BARRED, label="Breaks a limit")] * bool(barred.any())
        handles += ax.plot(x[marks.chosen], y[marks.chosen], label="Chosen", **_STAR)
    ticks = evenly_spaced(len(points), _TICKS)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(ticks, [f"{point:g}" for point in points[ticks]])
    ax.set(xlabel=text(xlabel, 55), ylabel=text(ylabel, 45))
    if legend and handles:  # One half of the square is empty.
        empty_corner: Any = "upper left" if (y <= x).all() else "lower right"
        ax.legend(handles=handles, frameon=False, loc=empty_corner)
    return ax
