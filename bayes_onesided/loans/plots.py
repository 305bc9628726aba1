"""Defaults against the loans' age."""

from collections.abc import Hashable

import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayes_onesided.plots.style import COLOURS, GREY, axes, text

_MAX_BANDS, _MAX_LABELS = 7, 12


def default_curves(table: pd.DataFrame, by: Hashable | None, prob: float, ax: Axes | None) -> Axes:
    """Draw `mean` from `lower` to `upper`, by age and any group. Under half `known` is dashed."""
    ax = axes(ax)
    groups = [("Mean", table)] if by is None else list(table.groupby("group", sort=False))
    for i, (name, rows) in enumerate(groups):
        age, seen = rows.index.get_level_values("age"), (rows["known"] >= 0.5).to_numpy()
        few = len(groups) <= _MAX_BANDS
        colour = COLOURS[i] if few else colormaps["viridis"](0.9 * i / len(groups))
        label = (
            text(str(name).removesuffix(" 00:00:00"))
            if i % -(-len(groups) // _MAX_LABELS) == 0
            else None
        )
        ax.plot(age, rows["mean"], color=colour, linestyle="--", linewidth=1)
        ax.plot(age[seen], rows["mean"][seen], color=colour, linewidth=2, label=label)
        if few:
            ax.fill_between(age, rows["lower"], rows["upper"], color=colour, alpha=0.15, lw=0)
    ax.plot([], [], color=GREY, linestyle="--", linewidth=1, label="Mostly forecast")
    if len(groups) <= _MAX_BANDS:
        ax.fill_between([], [], color=GREY, alpha=0.15, lw=0, label=f"{prob:.0%} interval")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return _label_axes(ax, "Share of loans that have gone bad", None if by is None else text(by))


def defaults_so_far(table: pd.DataFrame, by: Hashable | None, prob: float, ax: Axes | None) -> Axes:
    """Draw each group's `defaults`, over the number `expected` from `lower` to `upper`."""
    ax = axes(ax)
    for colour, (name, rows) in zip(COLOURS, table.groupby("group", sort=False), strict=False):
        age = rows.index.get_level_values("age")
        label = text(str(name).capitalize() if by is None else name)
        ax.fill_between(age, rows["lower"], rows["upper"], color=colour, alpha=0.2, lw=0)
        ax.plot(age, rows["expected"], color=colour, linestyle="--", linewidth=1)
        ax.plot(age, rows["defaults"], color=colour, marker=".", label=label)
    ax.plot([], [], color=GREY, linestyle="--", linewidth=1, label="Expected")
    ax.fill_between([], [], color=GREY, alpha=0.2, lw=0, label=f"{prob:.0%} range")
    return _label_axes(ax, "Defaults so far", None if by is None else text(by))


def _label_axes(ax: Axes, ylabel: str, title: str | None) -> Axes:
    ax.set(xlabel="Age of the loan, in periods", ylabel=ylabel, xlim=(0, None), ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 3, 6, 10]))
    beside = (1, 1) if len(ax.get_legend_handles_labels()[1]) > _MAX_BANDS else None
    ax.legend(frameon=False, title=title, loc="upper left", bbox_to_anchor=beside, alignment="left")
    return ax
