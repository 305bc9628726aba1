"""The mean outcome, as the user gets it."""

import pandas as pd

from bayes_onesided._util.display import Axes, intervals
from bayes_onesided.evaluation.groups import by_name, title_legend
from bayes_onesided.evaluation.population.drift import WithDrift
from bayes_onesided.evaluation.values import Means


class MeanOutcome(WithDrift[Means]):
    """Draws of the mean outcome among all, approved and rejected applicants. Made by `Fit.mean`.

    Attributes
    ----------
    idata
        An ArviZ DataTree whose `posterior` holds `mean`, by `applicants` (and `group`).
    """

    def __init__(self, record: Means) -> None:
        super().__init__(record)
        self.idata, self._title = record.idata, f"Mean of {record.outcome}"
        self._draws = self.idata["posterior"].to_dataset()

    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return each mean's interval, beside the figure if outcomes were missing at random."""
        table = intervals(self._draws["mean"], prob)
        return by_name(table.assign(missing_at_random=self._record.at_random), self._record.by)

    def plot(self, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
        """Draw the three intervals."""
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
