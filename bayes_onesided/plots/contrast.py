"""A difference between two groups over a grid of their γs."""

from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from bayes_onesided._util.arrays import Floats
from bayes_onesided.plots.style import axes, text

# Posterior draws are thinned to this many, so that they do not hide the map.
_MAX_DOTS = 300


def heat_map(
    mean: xr.DataArray,
    ends: Floats,
    fitted: Floats,
    groups: tuple[Any, Any],
    outcome: str,
    prob: float,
    ax: Axes | None,
) -> Axes:
    """Draw the mean difference over both groups' γs, with the contours where it crosses zero.

    `mean` and each of the interval's two `ends` are (first group's γ, second group's γ), and the
    first group lies along x. `fitted` holds posterior draws of both γs, as (draw, group).
    """
    ax, (x, y) = axes(ax, height=6.0), (mean[dim].to_numpy() for dim in mean.dims)
    mesh = ax.pcolormesh(x, y, mean.to_numpy().T, cmap="PuOr", norm=CenteredNorm(), alpha=0.85)
    label = text(f"Mean of {outcome}, {groups[0]} less {groups[1]}", 50)
    ax.figure.colorbar(mesh, ax=ax, label=label, location="bottom", shrink=0.7, aspect=35)
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    lines: dict[str, tuple[str, Any]] = {
        "no difference": (":", [mean.to_numpy()]),
        f"{prob:.0%} interval reaches 0": ("-", ends),
    }
    for name, (style, surfaces) in lines.items():
        crossing = [z for z in surfaces if min(z.shape) > 1 and z.min() < 0 < z.max()]
        for z in crossing:
            ax.contour(x, y, z.T, [0], colors="black", linestyles=style, linewidths=1.3)
        if crossing:
            ax.plot([], [], color="black", linestyle=style, label=name)
    a, b = fitted[:: 1 + len(fitted) // _MAX_DOTS].T
    ax.scatter(a, b, s=9, color="black", alpha=0.4, edgecolors="white", lw=0.3, label="posterior")
    ax.plot(0, 0, "X", color="white", markeredgecolor="black", ms=9, label="missing at random")
    ax.set(xlabel=text(f"γ for {groups[0]}"), ylabel=text(f"γ for {groups[1]}"), **limits)
    deltas = mean["delta_a"], mean["delta_b"]
    secondary_axes = ax.secondary_xaxis("top"), ax.secondary_yaxis("right")
    for secondary_axis, values, delta, group in zip(
        secondary_axes, (x, y), deltas, groups, strict=True
    ):
        ticks = slice(None, None, 1 + (len(values) - 1) // 7)
        secondary_axis.set_ticks(
            values[ticks], [f"{d:z.2g}".replace("-", "−") for d in delta.data[ticks]]
        )
        set_label = (
            secondary_axis.set_xlabel
            if secondary_axis is secondary_axes[0]
            else secondary_axis.set_ylabel
        )
        set_label(text(f"Delta: shift in the missing outcomes of {group}", 60))
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1.13), ncols=2)
    return ax
