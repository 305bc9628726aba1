"""The γ that answers use: what the prior, each source of evidence, and all together say of it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.checks import Answer
from bayes_onesided._util.display import SAMPLE, Axes, Result, tails, tree
from bayes_onesided.influence.estimators import Influence
from bayes_onesided.influence.scan import Density
from bayes_onesided.specification.description import selection_label

PRIOR, POSTERIOR = "prior", "posterior"


@dataclass(frozen=True, eq=False, kw_only=True)
class Readings(Answer):
    """Distributions of γ by name, and each source's `conflicts` with the others."""

    densities: dict[str, Density]
    conflicts: dict[str, float]
    idata: xr.DataTree
    label: str


def readings(influence: Influence) -> Readings:
    scan, prior, posterior = influence.scan, influence.spec.selection, influence.posterior
    sources = [] if prior.fixed else scan.all_sources
    densities = {name: scan.density(prior, [name]) for name in (PRIOR, *sources)}
    draws = xr.Dataset({"selection": (SAMPLE, posterior.by_chain(influence.selection.copy()))})
    return Readings(
        fit=posterior.fingerprint,
        estimator="debiased",
        doubts=(),
        densities=densities | {POSTERIOR: influence.density},
        conflicts={} if prior.fixed else scan.conflicts(prior),
        idata=tree(posterior=draws),
        label=selection_label(influence.spec),
    )


class Selection(Result[Readings]):
    """What is known of γ, how much approval depended on the outcome. Made by `Fit.selection`.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `posterior` holds `selection`, the γ behind each draw of every
        answer by the default estimator.
    """

    def __init__(self, record: Readings) -> None:
        super().__init__(record)
        self.idata = record.idata

    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for the prior, for each source of evidence, and for the posterior.

        A source's row is the prior updated by that source alone. Its `conflict` is how many
        standard errors it lies from what the other sources say; beyond 2 or so, they disagree.
        """
        rows = {
            name: [density.mean, density.sd, *density.quantile(tails(prob))]
            for name, density in self._record.densities.items()
        }
        table = pd.DataFrame.from_dict(rows, "index", columns=["mean", "sd", "lower", "upper"])
        conflict = pd.Series(self._record.conflicts, dtype=float).abs()
        return table.assign(conflict=conflict).rename_axis("source")

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the prior, what each source of evidence says, and the posterior."""
        from bayes_onesided.plots.selection import densities

        found = self._record.densities
        low, high = np.array([density.quantile([0.002, 0.998]) for density in found.values()]).T
        margin = 2 * (high[1:].max() - low[1:].min()) if len(found) > 1 else 0
        ends = max(low.min(), low[1:].min() - margin), min(high.max(), high[1:].max() + margin)
        edges = np.linspace(*ends, 401)
        heights = [
            np.diff(d.below(edges)) / max(edges[1] - edges[0], 1e-300) for d in found.values()
        ]
        curves = xr.DataArray(
            heights, {"source": list(found), "selection": edges[1:] / 2 + edges[:-1] / 2}
        )
        return densities(curves, self._record.label, ax)

    def _display(self) -> tuple[str, pd.DataFrame]:
        table = self.summary()
        shown = table if table["conflict"].notna().any() else table.drop(columns="conflict")
        return f"{self._record.label}, with 90% intervals", shown
