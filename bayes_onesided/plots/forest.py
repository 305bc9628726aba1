"""A forest plot: intervals side by side, with a row for each label."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bayes_onesided._util.display import SAMPLE_DIMS, tail_quantiles
from bayes_onesided.plots.style import COLOURS, GREY, axes, text

_MARKERS = "osD^vP"


def forest(
    draws: xr.DataArray,
    *,
    row: str,
    xlabel: str,
    prob: float,
    hue: str | None = None,
    reference: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each label's mean, 50% interval and `prob` interval; `hue` names a second dim."""
    labels = [text(name) for name in draws[row].to_numpy()]
    series = [draws] if hue is None else [draws.isel({hue: i}) for i in range(draws.sizes[hue])]
    lines = max(len(series), *(name.count("\n") + 1 for name in labels))
    ax = axes(ax, height=1.3 + len(labels) * (0.22 + 0.17 * lines))
    if reference is not None:
        ax.axvline(reference, color=GREY, linewidth=0.8, linestyle=":")
    for i, series_draws in enumerate(series):
        y = np.arange(len(labels)) + (i - (len(series) - 1) / 2) * 0.7 / len(series)
        colour = COLOURS[i % len(COLOURS)]
        for width, mass in ((1.3, prob), (3.5, min(prob, 0.5))):
            lower, upper = series_draws.quantile(
                tail_quantiles(mass), dim=SAMPLE_DIMS, skipna=False
            ).to_numpy()
            ax.hlines(y, lower, upper, color=colour, linewidth=width)
        ax.plot(
            series_draws.mean(SAMPLE_DIMS),
            y,
            _MARKERS[i % len(_MARKERS)],
            color=colour,
            markerfacecolor="white",
            label=None if hue is None else text(series_draws[hue].item()),
        )
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.set_xlabel(text(f"{xlabel} (mean, 50% and {prob:.0%} intervals)", 60))
    ax.set_ylabel(text(row))
    if hue is not None:
        ax.legend(title=text(hue), frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
