"""The difference between two groups' means, over every pair of values of their two γs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.arrays import Floats, zero_crossings
from bayes_onesided._util.checks import Answer
from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    Axes,
    Result,
    data_tree,
    intervals,
    reworded,
    tail_quantiles,
)
from bayes_onesided._util.parallel import parallel_map
from bayes_onesided.errors import DataError
from bayes_onesided.estimation.draws import NuisanceDraws
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.solve import draw_nuisance
from bayes_onesided.estimation.totals import add_up
from bayes_onesided.evaluation.values import mean_outcomes
from bayes_onesided.questions.ledgers import population_of
from bayes_onesided.questions.question import Question
from bayes_onesided.sensitivity.answers import Study
from bayes_onesided.sensitivity.grids import read_grid, round_grid

A, B = "selection_a", "selection_b"
_MAX_DRAWS, _MAX_POINTS = 500, 60  # These bound the size of the (draw, γ, γ) array.


@dataclass(frozen=True, eq=False, kw_only=True)
class Contrast(Answer):
    """The record behind `ContrastGrid`.

    `groups` names a and b, and `fitted` holds the fit's own draws of their γs, as (draw, 2).
    """

    idata: xr.DataTree
    groups: tuple[Any, Any]
    outcome: str
    fitted: Floats


def contrast_grid(study: Study, contrast: Any, grid: Any) -> Contrast:
    """Return draws of the difference between two groups' means, for each pair of their γs.

    A group's mean depends on its own γ alone, so each side of the grid is computed only once.
    """
    influence, strata = study.influence, study.influence.spec.strata
    if strata is None:
        raise DataError(
            "contrast= varies two groups' γs apart, and this model has one γ. Fit it with "
            "selection_by= set to the groups' column."
        )
    if study.has_policies or population_of(study.question.ledger) or study.estimator != "debiased":
        raise DataError(
            "contrast= compares the table's mean outcomes by the default estimator, so it cannot "
            "go with policies=, population= or estimator=."
        )
    pair = contrast if isinstance(contrast, tuple | list) else [contrast]
    positions = [strata.position(name, "contrast=") for name in pair]
    if len(set(positions)) != 2 or len(pair) != 2:
        raise DataError(f"contrast= takes two different groups, as in {strata.names[:2]!r}.")
    named_grids = grid.items() if isinstance(grid, Mapping) else [(name, grid) for name in pair]
    grids = {strata.position(name, "grid="): values for name, values in named_grids}
    thinned, group_means = influence.thinned(_MAX_DRAWS), []
    for dim, i in zip((A, B), positions, strict=True):
        points = (
            _default_grid(influence, positions) if grids.get(i) is None else read_grid(grids[i])
        )
        if len(points) > _MAX_POINTS:
            raise ValueError(f"With contrast=, a grid has at most {_MAX_POINTS} values a side.")
        tasks = [(thinned, i, x) for x in points.tolist()]
        label = influence.posterior.progress_label("Sensitivity")
        means, missing_means = zip(*parallel_map(_group_means, tasks, label=label), strict=True)
        shift = np.array(missing_means) - _missing_outcome_mean(
            influence, i, influence.point_estimate(0.0).on(influence.evidence[i].members)
        )
        coords = {dim: points, dim.replace("selection", "delta"): (dim, shift)}
        group_means.append(xr.DataArray(np.transpose(means)[None], coords, (*SAMPLE_DIMS, dim)))
    return Contrast(
        fit=influence.posterior.fingerprint,
        estimator=study.estimator,
        doubts=(),
        idata=data_tree(posterior=xr.Dataset({"difference": group_means[0] - group_means[1]})),
        groups=(strata.names[positions[0]], strata.names[positions[1]]),
        outcome=influence.spec.table.outcome_name,
        fitted=influence.posterior.draws.selection[:, positions],
    )


def _default_grid(influence: InfluenceFunctions, positions: list[int]) -> Floats:
    """Return a round grid over both groups' posteriors, and a default prior SD each side of 0."""
    unit = influence.spec.default_selection_sd
    ends = [
        *np.quantile(influence.posterior.draws.selection[:, positions], [0.005, 0.995]),
        -unit,
        unit,
    ]
    return round_grid(min(ends), max(ends), 18)


def _group_means(
    influence: InfluenceFunctions, group: int, selection: float
) -> tuple[Floats, float]:
    """Return draws of a group's mean at one γ, and the estimate for its missing outcomes."""
    fixed_posterior, evidence = (
        influence.posterior.under(replace(influence.spec.priors, selection=selection)),
        influence.evidence[group],
    )
    pseudo = draw_nuisance(fixed_posterior, evidence, evidence.form)
    ledger = Question.mean(influence.spec.table).ledger.on(evidence.members)
    means = mean_outcomes(add_up(pseudo, ledger).clipped())
    return means[:, 0, 0], _missing_outcome_mean(influence, group, pseudo.centred())


def _missing_outcome_mean(
    influence: InfluenceFunctions, group: int, pseudo: NuisanceDraws
) -> float:
    """Return the estimated mean of a group's missing outcomes, from a single pseudo-outcome."""
    ledger = Question.mean(influence.spec.table).ledger.on(influence.evidence[group].members)
    return float(mean_outcomes(add_up(pseudo, ledger).clipped())[0, 0, -1])


class ContrastGrid(Result[Contrast]):
    """Group a's mean outcome less group b's, over a grid of their two γs.

    Made by `bo.sensitivity.selection(fit, contrast=(a, b))`.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `posterior` holds `difference`, by `selection_a` and `selection_b`,
        in at most 500 draws. The coordinates `delta_a` and `delta_b` are as in `summary`.
    """

    def __init__(self, record: Contrast) -> None:
        super().__init__(record)
        self.idata = record.idata
        self._draws = self.idata["posterior"].dataset["difference"]

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each pair of γs.

        Parameters
        ----------
        prob
            The mass of the intervals.

        Returns
        -------
        pandas.DataFrame
            `delta_a` and `delta_b` are how far each γ moves the mean of that group's missing
            outcomes from what missing at random gives. `mean`, `sd`, `lower` and `upper` describe
            the difference, and `p_greater` is the probability that it is above 0.
        """
        draws, table = self._draws, intervals(self._draws, prob)
        for i, name in enumerate(("delta_a", "delta_b")):
            table.insert(
                i, name, draws[name].to_series()[table.index.get_level_values(i)].to_numpy()
            )
        return table.assign(p_greater=(draws > 0).mean(SAMPLE_DIMS).to_numpy().ravel())

    @reworded
    def tipping_points(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return the boundary at which the conclusion changes.

        Parameters
        ----------
        prob
            The mass of the interval that has to exclude 0.

        Returns
        -------
        pandas.DataFrame
            For each γ of group b, the γ of group a at which the difference's `lower` end, `mean` or
            `upper` end is 0, as `what` says, with both deltas.
        """
        table, rows = self.summary(prob=prob), []
        for selection, line in table.groupby(level=B):
            x = np.c_[line.index.get_level_values(A), line["delta_a"]]
            for what in ("lower", "mean", "upper"):
                for _, (at, delta) in zero_crossings(x, line[what].to_numpy()):
                    rows.append((what, at, selection, delta, line["delta_b"].iloc[0]))
        return pd.DataFrame(rows, columns=["what", A, B, "delta_a", "delta_b"])

    @reworded
    def plot(self, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw the difference as a heat map, with the tipping boundary and the posterior on it.

        Parameters
        ----------
        prob
            The mass of the interval whose ends make the boundary.
        ax
            The Axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from bayes_onesided.plots.contrast import heat_map

        record, ends = (
            self._record,
            self._draws.quantile(tail_quantiles(prob), SAMPLE_DIMS).to_numpy(),
        )
        mean = self._draws.mean(SAMPLE_DIMS)
        return heat_map(mean, ends, record.fitted, record.groups, record.outcome, prob, ax)

    def _display(self) -> tuple[str, pd.DataFrame]:
        mean, (a, b) = self._draws.mean(SAMPLE_DIMS), self._record.groups
        shown_points = {dim: slice(None, None, 1 + (mean.sizes[dim] - 1) // 7) for dim in (A, B)}
        table = pd.DataFrame(mean.isel(shown_points).to_pandas())
        title = f"Mean of {self._record.outcome}, {a!r} less {b!r}, by the γ of each"
        return title, table.rename_axis(index=f"γ for {a}", columns=f"γ for {b}")
