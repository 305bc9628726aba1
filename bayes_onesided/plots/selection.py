"""What the prior and each source of evidence say about γ."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bayes_onesided.plots.style import BLUE, GREY, axes, line_style, text


def densities(curves: xr.DataArray, label: str, ax: Axes | None) -> Axes:
    """Draw a curve for each `source`. The first is the prior, and the last the posterior."""
    ax, x = axes(ax, height=3.8), curves["selection"].to_numpy()
    (prior, *sources, posterior), names = curves.to_numpy(), curves["source"].to_numpy()
    if np.ptp(x) == 0:
        ax.axvline(x[0], color=BLUE, label="fixed value")
    else:
        ax.plot(x, prior, color=GREY, linestyle=":", label=names[0])
        for i, curve in enumerate(sources, start=1):
            ax.plot(x, curve, label=f"prior and {names[i]}", **line_style(i))
        ax.fill_between(x, posterior, color=BLUE, alpha=0.35, linewidth=0, label=names[-1])
    ax.set(xlabel=text(label, 60), ylabel="Density", ylim=(0, None))
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)
    return ax


def by_group(curves: xr.DataArray, names: list[str], label: str, ax: Axes | None) -> Axes:
    """Draw each group's γ. The curves are all the priors, and then all the posteriors."""
    ax, x = axes(ax, height=3.8), curves["selection"].to_numpy()
    priors, posteriors = np.split(curves.to_numpy(), 2)
    shared = np.allclose(priors, priors[0])
    for i, (name, prior, posterior) in enumerate(zip(names, priors, posteriors, strict=True)):
        style = line_style(i)
        if np.count_nonzero(posterior) <= 1:  # This group's γ is fixed.
            ax.axvline(x[posterior.argmax()], label=text(name), **style)
            continue
        ax.plot(x, posterior, label=text(name), **style)
        ax.fill_between(x, posterior, color=style["color"], alpha=0.2, linewidth=0)
        ax.plot(x, prior, color=GREY if shared else style["color"], linestyle=":", linewidth=1)
    ax.plot([], [], color=GREY, linestyle=":", label="prior")
    ax.set(xlabel=text(label, 60), ylabel="Density", ylim=(0, None))
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)
    return ax
