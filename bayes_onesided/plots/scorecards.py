"""A score's measures among all applicants, beside those among the approved."""

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayes_onesided.plots.forest import forest
from bayes_onesided.plots.style import COLOURS, GREY, axes, text


def beside_approved(
    everyone: xr.DataArray, approved: xr.DataArray, *, xlabel: str, prob: float, ax: Axes | None
) -> Axes:
    """Draw two intervals for each `score`."""
    both = xr.concat(
        [everyone, approved], pd.Index(["all applicants", "approved only"], name="among")
    )
    return forest(both, row="score", hue="among", xlabel=xlabel, prob=prob, ax=ax)


def bad_rates(table: pd.DataFrame, *, prob: float, ax: Axes | None) -> Axes:
    """Draw each score's bad rate by band, from a table with a row for each score and band."""
    ax, names = axes(ax, width=8), table.index.unique("score")
    for i, name in enumerate(names):
        bands, colour = table.loc[name], COLOURS[i % len(COLOURS)]
        x = bands.index + 0.4 * (i - (len(names) - 1) / 2) / len(names)
        ax.vlines(x, bands["bad_rate_lower"], bands["bad_rate_upper"], color=colour, linewidth=1.3)
        ax.plot(x, bands["bad_rate"], "o-", color=colour, markersize=4, label=text(name))
        ax.plot(x, bands["approved_bad_rate"], "--", color=colour, linewidth=1)
        ax.plot(x, bands["predicted"], "x", color=colour)
    legend_keys = [Line2D([], [], color=GREY, linestyle="--", linewidth=1, label="approved only")]
    if table["predicted"].notna().any():
        legend_keys.append(
            Line2D([], [], color=GREY, linestyle="", marker="x", label="score's own claim")
        )
    handles = [*ax.get_legend_handles_labels()[0], *legend_keys]
    ax.legend(handles=handles, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_xlabel("Band of the score, from the riskiest")
    ax.set_ylabel(f"Bad rate among all applicants\n(mean and {prob:.0%} interval)")
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax
