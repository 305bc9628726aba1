"""The forecast for one batch of applications, as the user gets it."""

import pandas as pd
import xarray as xr

from bayes_onesided._util.display import Axes, Result, gain_table, intervals_side_by_side, reworded
from bayes_onesided.evaluation.forecast import ForecastDraws
from bayes_onesided.questions.policy_words import baseline_phrase

_LABELS = {"value": "Profit", "gain": "Gain", "loans": "Loans", "bad_loans": "Bad loans"}


class Forecast(Result[ForecastDraws]):
    """Draws of what each policy brings in one batch. Made by `PolicyValues.forecast`.

    Attributes
    ----------
    idata
        An ArviZ DataTree. `predictions` holds the batch's total `value`, `gain`, `loans` and
        `bad_loans`, and its `bad_rate`, by `policy`. `posterior` holds the same for the average
        batch, in the long run.

    Examples
    --------
    >>> values = fit.evaluate({"everyone": 1}, payoff={1: 0.2, 0: -1.0})
    >>> values.forecast(1000).idata["predictions"]["gain"].dims
    ('chain', 'draw', 'policy')
    """

    def __init__(self, record: ForecastDraws) -> None:
        super().__init__(record)
        self.idata = record.idata

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each policy, with totals for the batch.

        Parameters
        ----------
        prob
            The share of batches that each range should hold.

        Returns
        -------
        DataFrame
            `mean`, `sd`, `lower` and `upper` describe the profit. `gain`, `loans`, `bad_loans` and
            `bad_rate` each have their own range. `p_better` is the chance of beating the baseline
            in this batch.

        Examples
        --------
        >>> values = fit.evaluate({"everyone": 1}, payoff={1: 0.2, 0: -1.0})
        >>> round(values.forecast(1000).summary().loc["everyone", "loans"])
        1000
        """
        draws = self.idata["predictions"].to_dataset()
        return gain_table(draws, prob).join(
            intervals_side_by_side(draws, ["loans", "bad_loans", "bad_rate"], prob)
        )

    @reworded
    def plot(self, *, var: str = "value", prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw each policy's range for one batch, beside its interval for the long run.

        Parameters
        ----------
        var
            `"value"`, `"gain"`, `"loans"` or `"bad_loans"`.
        prob
            The mass of the ranges.
        ax
            Where to draw. The default is a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> values = fit.evaluate({"everyone": 1}, payoff={1: 0.2, 0: -1.0})
        >>> ax = values.forecast(1000, stress=1.5).plot(var="gain")
        """
        from bayes_onesided.plots.forest import forest

        if var not in _LABELS:
            raise ValueError(f"var must be one of {list(_LABELS)}; got {var!r}.")
        both = [self.idata[group].dataset[var] for group in ("predictions", "posterior")]
        draws = xr.concat(both, pd.Index(["one batch", "the long run"], name="range for"))
        over = f" over {baseline_phrase(self._record.baseline)}" * (var == "gain")
        label, line = f"{_LABELS[var]}{over} {self._batch()}", 0.0 if var == "gain" else None
        if var == "gain" and draws.sizes["policy"] > 1:
            draws = draws.drop_sel(policy=self._record.baseline)
        ax = forest(
            draws, row="policy", hue="range for", xlabel=label, prob=prob, reference=line, ax=ax
        )
        ax.xaxis.set_major_formatter("{x:,.10g}")
        ax.locator_params(axis="x", nbins=5)
        return ax

    def _batch(self) -> str:
        volume, stress = self._record.volume, self._record.stress
        stressed = f", at {stress:g} times the odds of a bad outcome" * (stress != 1)
        return f"on {volume:,.0f} applications{stressed}"

    def _display(self) -> tuple[str, pd.DataFrame]:
        table = self.summary().drop(columns="sd").filter(regex="^(?!.*loans_|bad_rate)")
        title = f"Profit, and gain over {baseline_phrase(self._record.baseline)}, {self._batch()}"
        return f"{title}, with 90% ranges for one batch", table
