"""Advantages of actions, and the gain from mixing in a policy."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayes_onesided._util.display import SAMPLE_DIMS, tail_quantiles
from bayes_onesided.plots.forest import forest
from bayes_onesided.plots.style import GREY, VERMILION, axes, line_style, text

# With more rows or more actions than these, advantages are averaged over observations.
_MAX_FOREST_ROWS = 24
_MAX_ACTIONS_AS_SERIES = 6


def advantages(
    posterior: xr.Dataset, *, along: pd.Series | None, label: str, prob: float, ax: Axes | None
) -> Axes:
    """Draw the advantages in as much detail as fits. `along` is the one continuous column."""
    identified = posterior["advantage"].notnull().any([*SAMPLE_DIMS, "observation", "action"])
    if identified.any():
        posterior = posterior.isel(time=identified.to_numpy())
    advantage, few_actions = (
        posterior["advantage"],
        posterior.sizes["action"] <= _MAX_ACTIONS_AS_SERIES,
    )
    if few_actions and along is not None:
        ax = _curves(advantage.isel(time=0), along, label, prob, ax)
    elif (
        few_actions and posterior.sizes["time"] * posterior.sizes["observation"] <= _MAX_FOREST_ROWS
    ):
        rows = advantage.stack(row=("time", "observation"))
        one_step = posterior.sizes["time"] == 1 and posterior["time"].item() == 0
        names = [seen if one_step else f"step {t}: {seen}" for t, seen in rows["row"].to_numpy()]
        rows = rows.drop_vars(["row", "time", "observation"]).rename(row="observation")
        rows = rows.assign_coords(observation=names)
        ax = forest(
            rows, row="observation", hue="action", xlabel=label, prob=prob, reference=0, ax=ax
        )
    else:
        average, xlabel = posterior["average_advantage"], f"average {label}"
        if few_actions and posterior.sizes["time"] > 1:
            ax = forest(
                average, row="time", hue="action", xlabel=xlabel, prob=prob, reference=0, ax=ax
            )
        else:
            first = average.isel(time=0)
            ax = forest(first, row="action", xlabel=xlabel, prob=prob, reference=0, ax=ax)
            ax.set_title(f"step {first['time'].item()}")
    if not identified.any():
        ax.set_title("Nothing is identified: see diagnose()")
    return ax


def gain_by_step(
    gain: xr.DataArray, *, chosen: float, ylabel: str, prob: float, ax: Axes | None
) -> Axes:
    """Draw the gain's mean and interval against the step."""
    ax = axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
    _band(ax, gain["step"].to_numpy(), gain, prob, 0, f"mean and {prob:.0%} interval")
    verdict = f"recommended: {chosen:.3g}" if chosen else "no step recommended"
    ax.axvline(chosen, color=VERMILION, linestyle="--", label=verdict)
    ax.set_xlabel("step: the probability of consulting the policy")
    ax.set_ylabel(text(ylabel, 40))
    ax.legend(frameon=False)
    return ax


def _curves(
    advantage: xr.DataArray, along: pd.Series, label: str, prob: float, ax: Axes | None
) -> Axes:
    ax = axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
    for i, action in enumerate(advantage["action"].to_numpy()):
        _band(ax, along.to_numpy(), advantage.isel(action=i), prob, i, text(action))
    ax.set_title(f"step {advantage['time'].item()}")
    ax.set_xlabel(text(along.name, 60))
    ax.set_ylabel(text(f"{label} (mean and {prob:.0%} interval)", 42))
    ax.legend(title="action", frameon=False)
    return ax


def _band(
    ax: Axes, x: np.ndarray, draws: xr.DataArray, prob: float, position: int, label: str
) -> None:
    style = line_style(position)
    lower, upper = draws.quantile(tail_quantiles(prob), dim=SAMPLE_DIMS, skipna=False).to_numpy()
    ax.fill_between(x, lower, upper, color=style["color"], alpha=0.2, linewidth=0)
    ax.plot(x, draws.mean(SAMPLE_DIMS), label=label, **style)
