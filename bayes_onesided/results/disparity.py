"""How a policy treats groups of applicants, as the user gets it."""

import pandas as pd

from bayes_onesided._util.display import Axes, Result, intervals_side_by_side, reworded
from bayes_onesided.evaluation.disparity import Disparities
from bayes_onesided.results.groups import name_group_level

_LABELS = {
    "approval_rate": "Approval rate",
    "approval_ratio": "Approval rate over the reference's",
    "good_declined": "Share of good applicants declined",
    "good_declined_difference": "Share of good applicants declined, less the reference's",
}


class Disparity(Result[Disparities]):
    """Draws of how a policy treats each group. Made by `PolicyValues.disparity`.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `posterior` holds `approval_rate`, `approval_ratio`,
        `good_declined` and `good_declined_difference`, by `group`.

    Examples
    --------
    >>> values = fit.evaluate({"coin": 0.5}, payoff={1: 0.2, 0: -1.0}, by="home")
    >>> values.disparity("coin", reference="own").idata["posterior"]["good_declined"].dims
    ('chain', 'draw', 'group')
    """

    def __init__(self, record: Disparities) -> None:
        super().__init__(record)
        self.idata, self._draws = record.idata, record.idata["posterior"].to_dataset()

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return a row for each group, with each figure's mean and its interval.

        Parameters
        ----------
        prob
            The mass of the intervals, whose ends are the `_lower` and `_upper` columns.

        Returns
        -------
        DataFrame
            `approval_ratio` is the group's `approval_rate` over the reference's. `good_declined`
            is the share of its good applicants whom the policy declines, and
            `good_declined_difference` is that less the reference's. `missing_at_random` is the
            usual estimate of `good_declined`, which takes γ to be 0.

        Examples
        --------
        >>> values = fit.evaluate({"coin": 0.5}, payoff={1: 0.2, 0: -1.0}, by="home")
        >>> values.disparity("coin", reference="own").summary()["good_declined"].round(2).tolist()
        [0.5, 0.5, 0.5]
        """
        table = intervals_side_by_side(self._draws, list(_LABELS), prob)
        return name_group_level(
            table.assign(missing_at_random=self._record.at_random), self._record.by
        )

    @reworded
    def plot(
        self, *, var: str = "good_declined", prob: float = 0.9, ax: Axes | None = None
    ) -> Axes:
        """Draw each group's interval, with a line at the reference group's mean.

        Parameters
        ----------
        var
            One of the variables in `idata`.
        prob
            The mass of the intervals.
        ax
            Where to draw. The default is a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> values = fit.evaluate({"coin": 0.5}, payoff={1: 0.2, 0: -1.0}, by="home")
        >>> ax = values.disparity("status quo", reference="own").plot(var="approval_ratio")
        """
        from bayes_onesided.plots.forest import forest
        from bayes_onesided.plots.style import text

        if var not in _LABELS:
            raise ValueError(f"var must be one of {list(_LABELS)}; got {var!r}.")
        draws, record = self._draws[var], self._record
        line = float(draws.sel(group=record.reference).mean())
        ax = forest(draws, row="group", xlabel=_LABELS[var], prob=prob, reference=line, ax=ax)
        ax.set_ylabel(text(record.by))
        return ax

    def _display(self) -> tuple[str, pd.DataFrame]:
        record = self._record
        ends = ("", "_lower", "_upper")
        shown = [name + end for name in ("approval_ratio", "good_declined") for end in ends]
        title = f"How {record.policy!r} treats each group, against {record.reference!r}"
        return f"{title}, with 90% intervals", self.summary()[["approval_rate", *shown]]
