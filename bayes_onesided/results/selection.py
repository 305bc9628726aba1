"""What is known of γ, as the user gets it."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.display import Axes, Result, format_figure, reworded, tail_quantiles
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.evaluation.selection import POSTERIOR, PRIOR, SelectionEstimates
from bayes_onesided.evidence.density import Density


class Selection(Result[SelectionEstimates]):
    """What is known of γ, how much approval depended on the outcome. Made by `Fit.selection`.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `posterior` holds `selection`, the γ behind each draw of every
        answer, and whose `prior` holds draws from before the data. With `selection_by=`, both run
        along `selection_group`. Its `log_likelihood` is the evidence on γ, so
        `az.psense_summary` sets the prior on γ against that evidence.
    """

    def __init__(self, record: SelectionEstimates) -> None:
        super().__init__(record)
        self.idata = record.idata

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for the prior, for each source of evidence, and for the posterior.

        Parameters
        ----------
        prob
            The mass of the intervals.

        Returns
        -------
        pandas.DataFrame
            A source's row is the prior updated by that source alone, were it sound. Its `conflict`
            is how many standard errors it lies from the others; beyond 2 or so, they disagree.
            `sound` is the chance that a shadow does not leak, or that risk is smooth across the
            jump, where another source can test that. With `selection_by=`, each group has these
            rows.

        Examples
        --------
        >>> fit.selection().summary().index.tolist()
        ['prior', 'jump', 'test cell', 'posterior']
        """
        tables = {}
        for group, (densities, conflicts, sound) in self._record.groups.items():
            rows = {
                k: [d.mean, d.sd, *d.quantile(tail_quantiles(prob))] for k, d in densities.items()
            }
            table = pd.DataFrame.from_dict(rows, "index", columns=["mean", "sd", "lower", "upper"])
            table["mean"] = table["mean"].where(table["mean"].abs() > 1e-5 * table["sd"], 0.0)
            conflict = pd.Series(conflicts, dtype=float).abs()
            tables[group] = table.assign(
                conflict=conflict, sound=pd.Series(sound, dtype=float)
            ).rename_axis("source")
        by = self._record.by
        return tables[None] if by is None else pd.concat(tables, names=[by])

    @reworded
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the prior, what each source of evidence says, and the posterior.

        With `selection_by=`, draw each group's prior and posterior.

        Parameters
        ----------
        ax
            The Axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> ax = fit.selection().plot()
        """
        from bayes_onesided.plots.selection import by_group, densities

        groups, by = self._record.groups, self._record.by
        if by is None:
            return densities(_density_curves(groups[None].densities), self._record.label, ax)
        both = {(k, g): r.densities[k] for k in (PRIOR, POSTERIOR) for g, r in groups.items()}
        curves = _density_curves(dict(enumerate(both.values())), len(groups))
        return by_group(curves, [f"{by} {group}" for group in groups], self._record.label, ax)

    def _display(self) -> tuple[str, pd.DataFrame]:
        shown = self.summary().dropna(axis=1, how="all")
        return f"{self._record.label}, with 90% intervals", shown


def _density_curves(densities: dict[Any, Density], priors: int = 1) -> xr.DataArray:
    """Return the densities on one grid, which shows the first `priors` only near the rest."""
    low, high = np.array([density.quantile([0.002, 0.998]) for density in densities.values()]).T
    first, last = low[priors:].min(), high[priors:].max()
    margin = last - first
    edges = np.linspace(max(low.min(), first - margin), min(high.max(), last + margin), 401)
    heights = [np.diff(d.cdf(edges)) / max(edges[1] - edges[0], 1e-300) for d in densities.values()]
    return xr.DataArray(
        heights, {"source": list(densities), "selection": edges[1:] / 2 + edges[:-1] / 2}
    )


def describe_selection(influence: InfluenceFunctions) -> dict[str, str]:
    """Return a line about each γ, for a fit's repr."""
    strata, lines = influence.spec.strata, {}
    names = [f"γ for {name}" for name in strata.names] if strata else ["γ"]
    for name, evidence in zip(names, influence.evidence, strict=True):
        low, middle, high = map(format_figure, evidence.density.quantile([0.05, 0.5, 0.95]))
        note = (
            "its prior, as the group is small" if evidence.too_few_rows else "see fit.selection()"
        )
        lines[name] = f"{middle}, with 90% interval {low} to {high} ({note})"
    return lines
