"""What the priors imply."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.ticker import FuncFormatter, NullFormatter

from bayes_onesided.plots.style import BLUE, axes, text


def prior_histograms(prior: xr.Dataset, labels: dict[str, str], ax: Any) -> Any:
    """Draw the middle 99% of each labelled variable; the odds ratio goes on a log axis."""
    if ax is None:
        ax = plt.subplots(2, 2, figsize=(8, 5.5), layout="constrained")[1]
    if np.size(ax) not in (1, len(labels)):
        raise ValueError(f"ax must be one Axes, for the odds ratio alone, or {len(labels)}.")
    for panel, (name, label) in zip(np.ravel(ax), labels.items(), strict=False):
        values = prior[name].to_numpy().ravel()
        low, high = np.quantile(values[np.isfinite(values)], [0.005, 0.995])
        if name == "odds_ratio":
            edges = np.geomspace(low / 1.05, high * 1.05, 31)
            panel.set_xscale("log")
            plain = FuncFormatter(lambda value, _: f"{value:g}")
            panel.xaxis.set_major_formatter(plain)
            panel.xaxis.set_minor_formatter(plain if high < 12 * low else NullFormatter())
        else:
            edges = np.linspace(low, high, 31)
        axes(panel).hist(values, bins=edges.tolist(), color=BLUE)
        panel.set(xlabel=text(label, 40), ylabel="Prior draws")
    return ax
