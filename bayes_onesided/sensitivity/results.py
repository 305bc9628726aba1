"""What the studies return."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided._util.display import (
    SAMPLE_DIMS,
    Axes,
    format_figure,
    gain_table,
    intervals,
    reworded,
)
from bayes_onesided.questions.policies import STATUS_QUO
from bayes_onesided.questions.policy_words import baseline_phrase
from bayes_onesided.results.drift import WithDrift
from bayes_onesided.sensitivity import tipping
from bayes_onesided.sensitivity.answers import AS_FITTED, Findings

_MAX_DRAWN = 6  # More policies than this, beside the baseline, would crowd a plot.


class Comparison(WithDrift[Findings]):
    """The values, or the mean outcome, under each of several settings.

    Attributes
    ----------
    idata
        An ArviZ DataTree. `posterior` has the variables of `PolicyValues.idata` or, without
        policies, the `mean`, with one more dimension for the setting. `selection` is the γ behind
        the values under each.
    """

    def __init__(self, record: Findings) -> None:
        super().__init__(record)
        self.idata, self._dim = record.idata, record.dim
        valued = "value" in self._draws
        self._var, self._row_dim = ("value", "policy") if valued else ("mean", "applicants")

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each setting and policy.

        `mean`, `sd`, `lower` and `upper` describe the value, and `gain` and `p_better` set it
        against the baseline. `best` marks the highest mean in a setting, and `p_best` is the
        probability of being the best. `selection` is the mean of the γ behind the values, and
        `converged` the share of draws whose approval model did. `how` is `reweighted` or
        `refitted`.

        Parameters
        ----------
        prob
            The mass of the intervals.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> curve = bo.sensitivity.selection(fit, grid=[0, 1], policies=1, payoff={1: 1, 0: -2})
        >>> curve.summary().index.names
        FrozenList(['selection', 'policy'])
        """
        draws, stats = self._draws, self.idata["sample_stats"].to_dataset()
        values = draws[self._var]
        table, figures = intervals(values, prob), {}
        if self._row_dim == "policy":
            table = gain_table(draws, prob)
            candidates = self._candidate_values()
            figures["p_best"] = (candidates.idxmax("policy") == values["policy"]).mean(SAMPLE_DIMS)
            figures["best"] = candidates.mean(SAMPLE_DIMS).idxmax("policy") == values["policy"]
        if self._dim != "selection":
            figures["selection"] = draws["selection_debiased"].mean(SAMPLE_DIMS)
        figures |= {"converged": stats["converged"].mean(SAMPLE_DIMS), "how": stats["how"]}
        rows = values.isel(chain=0, draw=0, drop=True)
        for name, column in figures.items():
            table[name] = column.broadcast_like(rows).transpose(*rows.dims).to_numpy().ravel()
        return table

    @reworded
    def plot(self, *, var: str | None = None, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw the intervals under each setting.

        `var` is `"value"`, `"gain"` or, without policies, `"mean"`; or `"selection"` for γ. Of
        many policies, the six that come nearest to being the best are drawn.

        Parameters
        ----------
        var
            `"value"`, `"gain"`, `"mean"` or `"selection"`. The default is the value or the mean.
        prob
            The mass of the intervals.
        ax
            The Axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from bayes_onesided.plots.forest import forest

        draws, label = self._draws_and_label(var)
        hue = self._row_dim if self._row_dim in draws.dims else None
        reference = 0.0 if var in ("gain", "selection") else None
        return forest(
            draws, row=self._dim, hue=hue, xlabel=label, prob=prob, reference=reference, ax=ax
        )

    @property
    def _draws(self) -> xr.Dataset:
        return self.idata["posterior"].to_dataset()

    @property
    def _baseline(self) -> str:
        return str(self._draws.attrs["baseline"])

    def _candidate_values(self) -> xr.DataArray:
        """Return the values that one may choose among. A baseline has replaced the status quo."""
        return self._draws["value"].isel(policy=slice(int(self._baseline != STATUS_QUO), None))

    def _draws_and_label(self, var: str | None) -> tuple[xr.DataArray, str]:
        """Return the draws to plot, for the policies nearest to being the best, and a label."""
        labels = (
            {
                "value": "Payoff per applicant",
                "gain": f"Gain per applicant over {baseline_phrase(self._baseline)}",
            }
            if self._row_dim == "policy"
            else {"mean": f"Mean of {self._record.outcome}"}
        ) | {"selection": self._record.selection_label}
        var = var or self._var
        if var not in labels:
            raise ValueError(f"var must be one of {list(labels)}; got {var!r}.")
        draws = self._draws["selection_debiased" if var == "selection" else var]
        if "policy" in draws.dims:
            means = self._candidate_values().mean(SAMPLE_DIMS)
            shortfall = (means.max("policy") - means).min(self._dim).drop_sel(policy=self._baseline)
            nearest = np.sort(np.argsort(shortfall.to_numpy(), kind="stable")[:_MAX_DRAWN])
            rivals = shortfall["policy"][nearest].to_numpy().tolist()
            draws = draws.sel(policy=rivals if var == "gain" else [self._baseline, *rivals])
        return draws, labels[var]

    def _display(self) -> tuple[str, pd.DataFrame]:
        shown_columns = ["mean", "lower", "upper", "gain", "p_best", "best", "selection", "how"]
        title = f"{self._draws_and_label(None)[1]} by {self._dim}, with 90% intervals"
        title += (
            f", and gain over {baseline_phrase(self._baseline)}"
            if self._row_dim == "policy"
            else ""
        )
        return title, self.summary().filter(shown_columns)


class Curve(Comparison):
    """The values, or the mean outcome, along a grid of γ or of δ.

    Attributes
    ----------
    idata
        As for a `Comparison`. A curve over γ also has `selection_fitted`, the fit's own draws.
    """

    @reworded
    def tipping_points(self) -> pd.DataFrame:
        """Return the points `at` which the best policy changes, or a gain reaches zero.

        `what` says which, and `below` and `above` how things stand on each side. For γ,
        `p_beyond` is the fit's posterior probability of the less likely side.

        Returns
        -------
        pandas.DataFrame
        """
        if self._row_dim != "policy":
            return pd.DataFrame(columns=tipping.COLUMNS)
        means = self._candidate_values().mean(SAMPLE_DIMS)
        grid, names = means[self._dim].to_numpy(), means["policy"].to_numpy().tolist()
        table = tipping.tipping_points(grid, means.to_numpy(), names, names.index(self._baseline))
        if self._record.fitted_selection is not None:
            below = np.array(
                [float((self._record.fitted_selection < at).mean()) for at in table["at"]]
            )
            table["p_beyond"] = np.minimum(below, 1 - below)
        return table

    @reworded
    def plot(self, *, var: str | None = None, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw the curves, their tipping points and γ. `var` is as for a `Comparison`.

        Parameters
        ----------
        var
            `"value"`, `"gain"`, `"mean"` or `"selection"`. The default is the value or the mean.
        prob
            The mass of the intervals.
        ax
            The Axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from bayes_onesided.plots.sensitivity import curves

        (draws, label), marks = self._draws_and_label(var), self._record.benchmarks
        return curves(
            draws,
            along=self._dim,
            xlabel=self._record.axis_label,
            ylabel=label,
            prob=prob,
            marks=self.tipping_points().query("what == 'best policy'")["at"].tolist(),
            fitted=self._record.fitted_selection,
            benchmarks=None if marks is None else marks["benchmark"].mean(SAMPLE_DIMS).to_series(),
            reference=0.0 if var in ("gain", "selection") else None,
            ax=ax,
        )

    def _display(self) -> tuple[str, pd.DataFrame]:
        table = self._draws[self._var].mean(SAMPLE_DIMS).to_pandas()
        title = f"{self._draws_and_label(None)[1]} against {self._record.axis_label}"
        if self._row_dim == "policy":
            changes = [
                f"from {row.below!r} to {row.above!r} at {format_figure(row.at)}"
                for row in self.tipping_points().query("what == 'best policy'").itertuples()
            ]
            title += f". The best policy {'changes ' if changes else 'never changes'}"
            title += ", and ".join(changes)
        return title, pd.DataFrame(table)


class PowerScaling(Comparison):
    """γ and the values, with the prior on γ and the likelihood weakened and strengthened.

    Attributes
    ----------
    idata
        As for a `Comparison`, along the dimension `scaling`.
    """

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for γ, which is `selection`, and for each policy.

        `prior` and `likelihood` are ArviZ's sensitivities; from 0.05 on, they enter its
        `diagnosis`. The interval is as fitted, and the last columns are the mean at each power.

        Parameters
        ----------
        prob
            The mass of the intervals.

        Returns
        -------
        pandas.DataFrame
        """
        draws = self._draws
        selection = draws["selection"].expand_dims({self._row_dim: ["selection"]}, axis=-1)
        joined = xr.concat([selection, draws[self._var]], self._row_dim)
        table = intervals(joined.sel(scaling=AS_FITTED), prob).rename_axis("quantity")
        means = joined.drop_sel(scaling=AS_FITTED).mean(SAMPLE_DIMS)
        table[means["scaling"].to_numpy().tolist()] = means.to_numpy().T
        assert self._record.diagnosis is not None
        return pd.concat([self._record.diagnosis.set_axis(table.index), table], axis=1)

    def _display(self) -> tuple[str, pd.DataFrame]:
        title = "Power-scaling: sensitivities, and the mean at each power"
        return title, self.summary().drop(columns=["sd", "lower", "upper"])
