"""The mean outcome, as the user gets it."""

from typing import Any

import pandas as pd

from bayes_onesided._util.display import Axes, intervals, reworded
from bayes_onesided.data.reader import READER
from bayes_onesided.evaluation.values import MeanDraws
from bayes_onesided.results.drift import WithDrift
from bayes_onesided.results.groups import name_group_level, title_legend


class MeanOutcome(WithDrift[MeanDraws]):
    """Draws of the mean outcome among all, approved and rejected applicants. Made by `Fit.mean`.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `posterior` holds `mean`, by `applicants` (and `group`).
    """

    def __init__(self, record: MeanDraws) -> None:
        super().__init__(record)
        self.idata, self._title = record.idata, f"Mean of {record.outcome}"
        self._draws = self.idata["posterior"].to_dataset()

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return each mean's interval, beside the figure if outcomes were missing at random.

        Parameters
        ----------
        prob
            The mass of the intervals.

        Returns
        -------
        pandas.DataFrame
            A row each for all, approved and rejected applicants, in each group of `by=`.

        Examples
        --------
        >>> fit.mean().summary().index.tolist()
        ['all', 'approved', 'rejected']
        """
        table = intervals(self._draws["mean"], prob)
        return name_group_level(
            table.assign(missing_at_random=self._record.at_random), self._record.by
        )

    @reworded
    def compare(self, a: Any, b: Any, *, prob: float = 0.9) -> pd.Series:
        """Return the mean of group `a` less that of group `b`, seen and unseen rows together.

        Parameters
        ----------
        a, b
            Two groups of `by=`.
        prob
            The mass of the interval.

        Returns
        -------
        pandas.Series
            `mean`, `sd`, `lower` and `upper` describe the paired difference, and `p_greater` is the
            probability that it is above 0. `missing_at_random` is the usual adjusted difference,
            and `complete_case` the plain one among the outcomes that were seen.

        Examples
        --------
        >>> difference = fit.mean(by="home").compare("own", "rent")
        >>> bool(difference["lower"] < difference["mean"] < difference["upper"])
        True
        """
        record, everyone = self._record, self._draws["mean"].sel(applicants="all", drop=True)
        if record.by is None:
            raise ValueError("There are no groups to compare. Ask for them with fit.mean(by=...).")
        i, j = (self._position(name) for name in (a, b))
        difference = everyone.isel(group=i, drop=True) - everyone.isel(group=j, drop=True)
        row = intervals(difference.rename(f"{a} − {b}"), prob).iloc[0].copy()
        row["p_greater"] = float((difference > 0).mean())
        row["missing_at_random"] = record.at_random[i] - record.at_random[j]
        row["complete_case"] = record.complete_case[i] - record.complete_case[j]
        return row

    def _position(self, name: Any) -> int:
        groups = self._draws.get_index("group").tolist()
        for read in (READER.label, READER.level):
            if read(name) in (keys := [read(group) for group in groups]):
                return keys.index(read(name))
        raise KeyError(f"No group is named {name!r}. Use one of {groups!r}.")

    @reworded
    def plot(self, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw the three intervals.

        Parameters
        ----------
        prob
            The mass of the intervals.
        ax
            The Axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> ax = fit.mean().plot()
        """
        from bayes_onesided.plots.forest import forest

        by = self._record.by
        ax = forest(
            self._draws["mean"],
            row="applicants",
            hue=None if by is None else "group",
            xlabel=self._title,
            prob=prob,
            ax=ax,
        )
        return title_legend(ax, by)

    def _display(self) -> tuple[str, pd.DataFrame]:
        return f"{self._title}, with 90% intervals", self.summary()
